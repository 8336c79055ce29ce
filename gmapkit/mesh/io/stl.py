"""STL, binary or ASCII. It has no vertex list, so equal corners become one vertex."""

import re

import numpy as np

from gmapkit.errors import InputError
from gmapkit.mesh.io.limits import check_claim
from gmapkit.mesh.io.patching import Fields, PatchedFile
from gmapkit.mesh.io.text import scan_words
from gmapkit.mesh.matching import weld
from gmapkit.mesh.mesh import Mesh

TITLE_BYTES, HEADER_BYTES = 80, 84
FACET = np.dtype([("vectors", "<f4", (4, 3)), ("attribute", "<u2")])
# "facet normal x y z outer loop vertex x y z vertex x y z vertex x y z endloop endfacet"
FACET_WORDS, VECTOR_WORDS = 21, np.array([2, 8, 12, 16])


def read(data: bytes) -> Mesh:
    # Binary files may begin with "solid" too, but their count has a zero byte or fits their size.
    count = int.from_bytes(data[TITLE_BYTES:HEADER_BYTES], "little")
    binary = len(data) == HEADER_BYTES + count * FACET.itemsize or b"\0" in data[:HEADER_BYTES]
    values, offsets, dtypes = _binary_facets(data, count) if binary else _text_facets(data)
    positions = Fields(values[:, 1:].reshape(-1, 3), offsets[:, 1:].reshape(-1, 3), dtypes)
    first, corners = weld(positions.values)
    normals, facet_of = Fields(values[:, 0], offsets[:, 0], dtypes), np.arange(len(corners)) // 3
    patch = PatchedFile(data, positions, normals, corners, facet_of.reshape(-1, 3))
    return Mesh(positions.values[first], corners.reshape(-1, 3)).with_document(".stl", patch)


def encode(mesh: Mesh) -> bytes:
    import trimesh  # slow to load, and only a conversion to STL needs it

    if len(mesh.faces) == 0:
        raise InputError("STL cannot hold points without triangles. Write a .ply file.")
    return trimesh.exchange.stl.export_stl(
        trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    )


def _binary_facets(data: bytes, count: int) -> Fields:
    if len(data) < HEADER_BYTES:
        raise InputError("It is too short for an STL file.")
    check_claim(count, (len(data) - HEADER_BYTES) // FACET.itemsize, "triangles")
    with np.errstate(invalid="ignore"):  # signalling NaNs
        values = np.frombuffer(data, FACET, count, HEADER_BYTES)["vectors"].astype(np.float64)
    starts = HEADER_BYTES + FACET.itemsize * np.arange(count)
    offsets = starts[:, None, None] + 4 * np.arange(12).reshape(4, 3)
    return Fields(values, offsets, (np.dtype("<f4"),) * 3)


def _text_facets(data: bytes) -> Fields:
    lower = data.lower()
    if not re.match(rb"(\xef\xbb\xbf)?\s*solid", lower) or b"endsolid" not in lower[-1000:]:
        raise InputError("It is not an STL file, or is cut short: copy or export it again.")
    words = scan_words(data, 0)
    # A solid's name may be any words, but only "facet" lines begin with an f.
    initials = np.frombuffer(lower, np.uint8)[words.offsets[words.line_starts]]
    facets = words.line_starts[initials == ord("f")]
    if (np.diff(facets, append=len(words.values)) < FACET_WORDS).any():
        raise InputError("One of its facets lacks a normal or a vertex. Export it again.")
    places = facets[:, None, None] + VECTOR_WORDS[:, None] + np.arange(3)
    words.numbers(places[:, 1:])
    return Fields(words.values[places], words.offsets[places])
