"""Stanford PLY: ASCII or binary, with polygons, triangle strips or points alone."""

from collections.abc import Sequence

import numpy as np

from gmapkit.errors import InputError
from gmapkit.mesh.io.conventions import byte_colors, flip_v, strip_triangles
from gmapkit.mesh.io.patching import Fields, PatchedFile
from gmapkit.mesh.io.ply_records import Column, PlyRecords
from gmapkit.mesh.io.text import decimals_for, finite, format_polygons, format_rows
from gmapkit.mesh.matching import weld
from gmapkit.mesh.mesh import Mesh, Polygons

POSITION, NORMAL = ("x", "y", "z"), ("nx", "ny", "nz")
CHANNELS = ("red", "green", "blue", "alpha")
COLOUR_NAMES = (CHANNELS, tuple(f"diffuse_{name}" for name in CHANNELS), ("r", "g", "b", "a"))
UV_NAMES = (("s", "t"), ("u", "v"), ("texture_u", "texture_v"))
# Coarser than this, relative to the mesh's extent, and positions are written as doubles.
FLOAT_TOLERANCE = 1e-6


def read(data: bytes) -> Mesh:
    records = PlyRecords(data)
    vertex = records.elements.get("vertex", {})
    positions = _fields(records, POSITION)
    if positions is None:
        raise InputError("It has no vertices with the properties x, y and z.")
    if records.words:
        finite(positions.values, positions.offsets, data)
    mesh = Mesh.from_polygons(positions.values, _polygons(records))
    _read_layout(records, mesh)
    names = next((names for names in COLOUR_NAMES if names[0] in vertex), CHANNELS)
    colors = _table(records, names if names[3] in vertex else names[:3])
    if colors is not None:
        dtype = vertex[names[0]].dtype
        if dtype.str[1:] == "u2" and colors.max() > 255:
            colors /= 257
        mesh.colors = byte_colors(colors, None if dtype.kind == "f" else 255)

    if not _are_floats(vertex, POSITION):
        return mesh
    normals = _fields(records, NORMAL) if _are_floats(vertex, NORMAL) else None
    return mesh.with_document(".ply", PatchedFile(data, positions, normals))


def encode(mesh: Mesh, comments: Sequence[str] = ()) -> bytes:
    polygons = mesh.current_polygons()
    rounding = np.abs(mesh.vertices.astype("<f4") - mesh.vertices).max()
    single = rounding <= FLOAT_TOLERANCE * np.ptp(mesh.vertices, axis=0).max()
    colors = np.empty((len(mesh.vertices), 0)) if mesh.colors is None else mesh.colors
    lists = {"int vertex_indices": polygons.corners.astype("<i4")[:, None]}
    if layout := mesh.layout():
        lists["float texcoord"] = flip_v(layout[0])[polygons.per_corner(layout[1])].astype("<f4")
    sizes = np.unique(polygons.sizes)
    short = 2 * sizes.max(initial=0) < 256
    # Common readers, trimesh among them, take polygons of mixed sizes only from ASCII files.
    binary = len(sizes) <= 1 and short
    header = [
        "ply",
        f"format {'binary_little_endian' if binary else 'ascii'} 1.0",
        *comments,
        f"element vertex {len(mesh.vertices)}",
        *(f"property {'float' if single else 'double'} {axis}" for axis in "xyz"),
        *(f"property uchar {name}" for name in CHANNELS[: colors.shape[1]]),
    ]
    if len(sizes):
        header.append(f"element face {len(polygons.sizes)}")
        header += [f"property list {'uchar' if short else 'uint'} {name}" for name in lists]
    if binary:
        positions = mesh.vertices.astype("<f4" if single else "<f8", order="C")
        vertices = np.hstack([positions.view(np.uint8), colors.astype(np.uint8)]).tobytes()
        faces = _binary_faces(len(polygons.sizes), list(lists.values()))
    else:
        vertices = format_rows("", np.c_[mesh.vertices, colors], decimals_for(mesh.vertices))
        faces = _text_faces(polygons.sizes, list(lists.values()))
    return "\n".join([*header, "end_header\n"]).encode(errors="surrogateescape") + vertices + faces


# Each of `lists` is (corners, values a corner). A face's record has a length before each list.


def _binary_faces(count: int, lists: list[np.ndarray]) -> bytes:
    columns = []
    for values in lists:
        rows = np.ascontiguousarray(values).reshape(count, values.size // max(count, 1))
        columns += [np.full((count, 1), rows.shape[1], np.uint8), rows.view(np.uint8)]
    return np.hstack(columns).tobytes()


def _text_faces(sizes: np.ndarray, lists: list[np.ndarray]) -> bytes:
    widths = [values.shape[1] for values in lists]
    face_of_value = np.concatenate([np.repeat(np.arange(len(sizes)), sizes * n) for n in widths])
    values = np.concatenate(lists, axis=None)[np.argsort(face_of_value, kind="stable")]
    return format_polygons(
        sizes, lambda size: " ".join(f"{size * n}{' %.9g' * size * n}" for n in widths), values
    )


def _table(records: PlyRecords, names: tuple[str, ...]) -> np.ndarray | None:
    """The vertices' values of these properties, if they have them all."""
    vertex = records.elements.get("vertex", {})
    if any(name not in vertex or vertex[name].lengths is not None for name in names):
        return None
    with np.errstate(invalid="ignore"):  # signalling NaNs
        return np.stack([records.values(vertex[name]) for name in names], 1, dtype=np.float64)


def _fields(records: PlyRecords, names: tuple[str, ...]) -> Fields | None:
    if (values := _table(records, names)) is None:
        return None
    columns = [records.elements["vertex"][name] for name in names]
    places = np.stack([records.places(column) for column in columns], axis=1)
    if records.words:
        return Fields(values, records.words.offsets[places])
    return Fields(values, places, tuple(column.dtype for column in columns))


def _are_floats(element: dict[str, Column], names: tuple[str, ...]) -> bool:
    """Whether new values fit where these stand. Integers would round an edit away."""
    return all(name in element and element[name].dtype.kind == "f" for name in names)


def _index_lists(records: PlyRecords, element: str) -> Polygons:
    columns = records.elements.get(element)
    if columns is None:
        return Polygons(np.empty(0, np.int64), np.empty(0, np.int64))
    column = columns.get("vertex_indices") or columns.get("vertex_index")
    if column is None or column.lengths is None:
        raise InputError(f"Its {element!r} records have no list named vertex_indices.")
    return Polygons(column.lengths, records.integers(column))


def _polygons(records: PlyRecords) -> Polygons:
    faces, strips = _index_lists(records, "face"), _index_lists(records, "tristrips")
    if len(strips.sizes) == 0:
        return faces
    triangles = strip_triangles(np.insert(strips.corners, np.cumsum(strips.sizes), -1))
    return Polygons(
        np.r_[faces.sizes, np.full(len(triangles), 3)], np.r_[faces.corners, triangles.ravel()]
    )


def _read_layout(records: PlyRecords, mesh: Mesh) -> None:
    assert mesh.polygons is not None
    corners = mesh.polygons.corners
    wedges = records.elements.get("face", {}).get("texcoord")
    if wedges and wedges.lengths is not None and wedges.lengths.sum() == 2 * len(corners) > 0:
        with np.errstate(invalid="ignore"):
            uv = records.values(wedges).reshape(-1, 2).astype(np.float64)
        first, uv_corners = weld(np.c_[corners, uv])
        mesh.set_file_layout(flip_v(uv[first]), uv_corners)
        return
    for names in UV_NAMES:
        if len(corners) and (per_vertex := _table(records, names)) is not None:
            mesh.set_file_layout(flip_v(per_vertex), corners)
