"""Maps from layouts that exist already, and a map's layout as a mesh."""

from collections.abc import Callable
from typing import Any

import igl
import numpy as np
import torch

from gmapkit.atomic import PathLike
from gmapkit.errors import InputError
from gmapkit.maps.geometric_map import GeometricMap
from gmapkit.mesh import repair
from gmapkit.mesh.face.region import MAX_ASYMMETRY
from gmapkit.mesh.io import read_mesh
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.surface import Surface
from gmapkit.mesh.symmetry import mirror_planes
from gmapkit.mesh.symmetry_pairs import mirror_pairs
from gmapkit.mesh.topology import compact, piece_labels, triangle_areas
from gmapkit.ops import coverage
from gmapkit.ops.checks import Size

FIRST_TILE = 1001
_PROBE_SIZE = 1024


def map_from_mesh(
    mesh: PathLike | Mesh, size: Size = 128, tile: int = FIRST_TILE, *, align_corners: bool = True
) -> GeometricMap:
    """The map of one UDIM tile of a mesh's own UVs, seams included.

    A triangle belongs to the tile that holds its middle. Of islands that lie on top of each other,
    as those of different materials often do, the one with the most surface stays. `vertex_ids`
    lists the vertices that remain. Pass `align_corners=False` to line up with textures, whose 0 and
    1 are the image's outer edges.
    """
    mesh = mesh if isinstance(mesh, Mesh) else read_mesh(mesh)
    layout = mesh.layout()
    if layout is None:
        raise InputError(
            "The mesh has no UVs, or not on every polygon. `build_map` makes a layout."
        )
    uv, uv_faces = layout
    if not np.isfinite(uv[uv_faces]).all():
        raise InputError("The mesh has UVs that are NaN or infinite. Unwrap those polygons again.")
    middle = uv[uv_faces].mean(axis=1)
    # Tiles count ten to a row, and their rows run up, against v.
    column, row = np.floor(middle[:, 0]), np.floor(1 - middle[:, 1])
    tiles = np.where((column >= 0) & (column < 10) & (row >= 0), FIRST_TILE + column + 10 * row, 0)
    if tile < FIRST_TILE or tile not in tiles:
        present = ", ".join(f"{number:.0f}" for number in np.unique(tiles[tiles > 0])[:20])
        raise InputError(f"The mesh has no UVs in tile {tile}. Its tiles are: {present or 'none'}.")
    rows_up, columns_right = divmod(tile - FIRST_TILE, 10)
    uv, chosen = uv + np.array([-columns_right, rows_up]), np.flatnonzero(tiles == tile)
    areas = np.nan_to_num(triangle_areas(mesh.vertices, mesh.faces[chosen]))
    chosen = chosen[~_in_buried_islands(np.nan_to_num(uv), uv_faces[chosen], areas)]
    vertex_ids, faces = compact(mesh.faces[chosen])
    corners, uv_faces = compact(uv_faces[chosen])
    return GeometricMap.from_uv(
        uv[corners].astype(np.float32),
        faces,
        size,
        uv_faces,
        align_corners=align_corners,
        vertex_ids=vertex_ids,
    )


def _in_buried_islands(uv: np.ndarray, uv_faces: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """(F,) bool: the triangles of islands that lie mostly under islands with more surface."""
    island = piece_labels(uv_faces)
    rank = np.argsort(np.argsort(-np.bincount(island, areas)))[island]
    order = np.argsort(rank, kind="stable")
    on_top, _ = coverage(torch.from_numpy(uv), torch.from_numpy(uv_faces[order]), _PROBE_SIZE)
    column, row = (uv[uv_faces].mean(axis=1).clip(0, 1) * (_PROBE_SIZE - 1)).round().astype(int).T
    buried = np.append(rank[order], rank.max())[on_top.numpy()[row, column]] < rank
    # An island of a few pixels could seem buried by its neighbours alone.
    pixels = np.bincount(island, abs(igl.doublearea(uv * _PROBE_SIZE, uv_faces)) / 2)
    return ((np.bincount(island, buried) > np.bincount(island) / 2) & (pixels > 100))[island]


def import_layout(
    template: PathLike | Mesh,
    layout: PathLike | Mesh,
    size: Size = 128,
    tile: int = FIRST_TILE,
    *,
    align_corners: bool = True,
    note: Callable[[str], object] | None = None,
) -> GeometricMap:
    """A face's map from an existing layout, with the mirror pairs and mirror axis found for it.

    `layout` has the template's vertices, in its order. Either it is flat, with x along columns and
    y down rows at any scale (the authors' 2D_template.ply), or it has UVs.
    """
    template, layout = (m if isinstance(m, Mesh) else read_mesh(m) for m in (template, layout))
    if len(layout.vertices) != len(template.vertices):
        raise InputError(
            f"The layout has {len(layout.vertices):,} vertices and the template "
            f"{len(template.vertices):,}. They must be the same vertices, in the same order."
        )
    faces = layout.faces if len(layout.faces) else template.faces
    for mesh in (template, layout):
        repair.require_surface(mesh.vertices, faces)
    used = layout.vertices[faces].reshape(-1, 3)
    low, extent = used.min(axis=0), np.ptp(used, axis=0)
    if layout.layout() is None and extent[2] < 1e-4 * extent.max():
        uv = (layout.vertices - low)[:, :2] / extent.max()
        layout = Mesh(layout.vertices, faces).with_layout(uv)
    gmap = map_from_mesh(layout, size, tile, align_corners=align_corners)

    points, faces = template.vertices[gmap.vertex_ids.numpy()], gmap.faces.numpy()
    plane = mirror_planes(Surface(points, faces))[0]
    if plane.asymmetry > MAX_ASYMMETRY:
        if note:
            note("The mapped surface has no mirror symmetry, so no vertex has a partner.")
        return gmap
    mirror = mirror_pairs(points, faces, plane)
    uv = gmap.uv.numpy()
    across, down = np.abs(uv - uv[mirror])[mirror >= 0].sum(axis=0)
    changes: dict[str, Any] = {"mirror": mirror, "mirror_axis": -1 if across >= down else -2}
    return GeometricMap(**vars(gmap.tables) | changes)


def layout_mesh(template: Mesh, gmap: GeometricMap) -> Mesh:
    """The mapped triangles with the map's layout as UVs. Every vertex keeps its index."""
    tables = gmap.tables
    mesh = Mesh(template.vertices, tables.vertex_ids[tables.faces].numpy())
    return mesh.with_layout(tables.layout_uv.numpy(), tables.uv_faces.numpy())
