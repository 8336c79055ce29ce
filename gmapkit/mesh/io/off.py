"""Geomview OFF, with its variants for normals, colours and texture coordinates."""

import re

import numpy as np

from gmapkit.errors import InputError
from gmapkit.mesh.io.conventions import byte_colors, flip_v
from gmapkit.mesh.io.limits import check_claim
from gmapkit.mesh.io.patching import Fields, PatchedFile
from gmapkit.mesh.io.text import (
    Words,
    decimals_for,
    describe_line,
    format_polygons,
    format_rows,
    scan_words,
)
from gmapkit.mesh.mesh import Mesh, Polygons

# The keyword is optional, and some writers put the counts right behind it.
KEYWORD = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\r\n]*)*+(?:((?:ST|C|N){0,3})OFF)?", re.I)


def read(data: bytes) -> Mesh:
    keyword = KEYWORD.match(data)
    assert keyword is not None
    prefix = (keyword[1] or b"").upper()
    has_uv, has_colors, has_normals = (mark in prefix for mark in (b"ST", b"C", b"N"))
    words = scan_words(data, keyword.end())
    starts, widths = words.line_starts, np.diff(words.line_starts, append=len(words.values))
    if len(starts) == 0 or widths[0] < 2 or not np.isfinite(words.values[:2]).all():
        raise InputError("It does not begin with OFF and two counts. Only 3D text OFF is read.")
    vertex_count, face_count = words.integers(np.arange(2)).tolist()
    check_claim(vertex_count, len(starts) - 1, "vertices")
    check_claim(face_count, len(starts) - 1 - vertex_count, "faces")
    vertex_lines = slice(1, 1 + vertex_count)
    face_lines = slice(vertex_lines.stop, vertex_lines.stop + face_count)

    first, width = starts[vertex_lines, None], widths[vertex_lines, None]
    _check_widths(words, first, width < 3 + 3 * has_normals + 3 * has_colors + 2 * has_uv)
    sizes = words.integers(starts[face_lines])
    _check_widths(words, starts[face_lines], (widths[face_lines] <= sizes) | (sizes < 0))
    corners = np.repeat(starts[face_lines] + 1 - (np.cumsum(sizes) - sizes), sizes)
    corners = words.integers(corners + np.arange(len(corners)))

    xyz = first + np.arange(3)
    mesh = Mesh.from_polygons(words.numbers(xyz), Polygons(sizes, corners))
    colour, normal = xyz + 3 + 3 * has_normals, xyz + 3
    if b"NC" in prefix:  # MeshLab's keyword. Unlike Geomview, it writes the colour first.
        colour, normal = xyz + 3, xyz + width - 3 - 2 * has_uv
    if has_colors:
        mesh.colors = byte_colors(words.values[colour])
    if has_uv and face_count:
        uv = words.values[first + width + np.arange(-2, 0)]
        mesh.set_file_layout(flip_v(uv), mesh.current_polygons().corners)
    normals = Fields(words.values[normal], words.offsets[normal]) if has_normals else None
    positions = Fields(mesh.vertices, words.offsets[xyz])
    return mesh.with_document(".off", PatchedFile(data, positions, normals))


def encode(mesh: Mesh) -> bytes:
    sizes, corners = mesh.current_polygons()
    keyword, rows = "OFF", mesh.vertices
    if mesh.colors is not None:
        keyword, rows = "COFF", np.c_[rows, mesh.colors, np.full(len(rows), 255)][:, :7]
    faces = format_polygons(sizes, lambda size: f"{size}{' %d' * size}", corners)
    header = f"{keyword}\n{len(rows)} {len(sizes)} 0\n"
    return header.encode() + format_rows("", rows, decimals_for(mesh.vertices)) + faces


def _check_widths(words: Words, line_starts: np.ndarray, short: np.ndarray) -> None:
    if short.any():
        line = describe_line(words.data, words.offsets[line_starts[short][0]])
        raise InputError(f"{line} has too few numbers. Check the counts in the header.")
