"""Wavefront OBJ."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from itertools import pairwise

import numpy as np

from gmapkit import _mesh_native
from gmapkit.errors import InputError
from gmapkit.mesh.io.conventions import byte_colors, flip_v
from gmapkit.mesh.io.patching import Fields, PatchedFile
from gmapkit.mesh.io.text import decimals_for, describe_line, finite, format_polygons, format_rows
from gmapkit.mesh.mesh import Mesh, Polygons


def read(data: bytes) -> Mesh:
    if b"\0" in data[:16]:
        raise InputError("It is not plain text. Save it as ASCII or UTF-8.")
    found = _mesh_native.scan_obj(data)
    if found["bad_line"] >= 0:
        raise InputError(
            f"{describe_line(data, found['bad_line'])} is malformed or cut short: `v` and `vn` "
            "take three numbers with spaces between them, and `f` three or more indices."
        )
    if len(found["positions"]) == 0:
        raise InputError("It has no `v` lines, so it is not an OBJ mesh.")
    offsets = found["position_offsets"].reshape(-1, 3)
    vertices = finite(found["positions"].reshape(-1, 3), offsets, data)
    polygons = Polygons(found["sizes"], found["corners"])
    mesh = Mesh.from_polygons(vertices, polygons)

    uv, uv_corners = found["uvs"].reshape(-1, 2), found["uv_corners"]
    if len(uv_corners) and uv_corners.min() >= 0 and uv_corners.max() < len(uv):
        mesh.set_file_layout(flip_v(uv), uv_corners)
    if found["colors"].size == vertices.size:
        mesh.colors = byte_colors(found["colors"].reshape(-1, 3))

    normals, users = found["normals"].reshape(-1, 3), found["normal_corners"]
    corner_normals = stored_normals = None
    if len(users):
        corner_normals = polygons.triangulate(np.where(users < len(normals), users, -1))
    # Many writers give each vertex a normal without naming it in the polygons.
    if len(normals) and (len(users) or len(normals) == len(vertices)):
        stored_normals = Fields(normals, found["normal_offsets"].reshape(-1, 3))
    patch = PatchedFile(
        data, Fields(vertices, offsets), stored_normals, corner_normals=corner_normals
    )
    return mesh.with_document(".obj", patch, partial(_names, data, polygons.sizes))


def triangles_by_name(data: bytes, sizes: np.ndarray, keyword: str) -> dict[str, np.ndarray]:
    """The triangles under each `o`, `g` or `usemtl` statement, for polygons of these `sizes`."""
    # A pattern that starts with a fixed byte is found many times as fast as one with a choice.
    lines = b"\n" + data.replace(b"\r", b"\n")
    before, *rest = re.split(rb"\n[ \t]*" + keyword.encode() + rb"(?![^ \t\n])([^\n]*)", lines)
    if not rest:
        return {}
    counts = [len(re.findall(rb"\n[ \t]*f[ \t]", text)) for text in [before, *rest[1::2]]]
    ends = np.r_[0, np.cumsum(sizes - 2)][np.cumsum(counts).clip(max=len(sizes))]
    runs = defaultdict(list)
    for name, first, end in zip(rest[::2], ends, ends[1:], strict=False):
        if end > first and name.strip():
            runs[name.decode(errors="replace").strip()].append(np.arange(first, end))
    return {name: np.concatenate(each) for name, each in runs.items()}


def _names(data: bytes, sizes: np.ndarray) -> dict[str, np.ndarray]:
    names: dict[str, np.ndarray] = {}
    for keyword in ("o", "g", "usemtl"):
        for name, triangles in triangles_by_name(data, sizes, keyword).items():
            names[name] = np.union1d(names.get(name, triangles), triangles)
    return names


def encode(
    mesh: Mesh, slots: np.ndarray | None = None, names: Mapping[int, str] | None = None
) -> bytes:
    """With (F,) `slots`, each triangle uses the material that `names` has for it."""
    columns = [mesh.vertices]
    if mesh.colors is not None:
        columns.append(np.round(mesh.colors[:, :3] / 255, 4))
    parts = [format_rows("v ", np.hstack(columns), decimals_for(mesh.vertices))]

    polygons = mesh.current_polygons()
    indices, corner = polygons.corners[:, None] + 1, " %d"
    if layout := mesh.layout():
        parts.append(format_rows("vt ", flip_v(layout[0]), 9))
        indices, corner = np.c_[indices, polygons.per_corner(layout[1]) + 1], " %d/%d"
    sizes, first_corners = polygons.sizes, np.r_[0, np.cumsum(polygons.sizes)]
    own = np.zeros(len(sizes)) if slots is None else slots[np.cumsum(sizes - 2) - 1]
    for begin, end in pairwise([*np.flatnonzero(np.diff(own, prepend=-1)), len(sizes)]):
        if names:
            parts.append(f"usemtl {names[own[begin]]}\n".encode(errors="replace"))
        corners = indices[first_corners[begin] : first_corners[end]]
        parts.append(format_polygons(sizes[begin:end], lambda n: f"f{corner * n}", corners))
    return b"".join(parts)
