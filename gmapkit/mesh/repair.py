"""Safe repairs that leave a clean surface, and refusals where none is safe."""

import numpy as np

from gmapkit.errors import InputError
from gmapkit.mesh import topology
from gmapkit.mesh.matching import weld
from gmapkit.mesh.normals import triangle_normals

# The share of a face's triangles that a repair may remove.
MAX_LOST = 0.05
# Well short of where areas overflow.
MAX_COORDINATE = 1e30


def describe_vertex(vertices: np.ndarray, vertex: int) -> str:
    x, y, z = vertices[vertex]
    return f"vertex {vertex} (counting from 0) at ({x:.4g}, {y:.4g}, {z:.4g})"


def require_surface(vertices: np.ndarray, faces: np.ndarray) -> None:
    """Refuse a point cloud, and positions that are not numbers."""
    if not len(faces):
        raise InputError(
            "The mesh is a point cloud: it has no triangles. Register it to a template with "
            "`gmapkit register`, and build the map from that template."
        )
    broken = faces[~(np.abs(vertices) < MAX_COORDINATE).all(axis=1)[faces]]
    if len(broken):
        raise InputError(
            f"The mesh has NaN, infinite or absurd coordinates, first in "
            f"{describe_vertex(vertices, broken.min())}. Mend or delete such vertices."
        )


def seam_representatives(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(V,): for each vertex, the one that stands for all its copies along a UV or shading seam.

    Copies are boundary vertices at one position in different pieces. Within one piece, such
    vertices are the two sides of closed lips or lids, which must stay apart.
    """
    representative = np.arange(len(vertices))
    edges, _, counts = topology.edge_table(faces)
    on_boundary = np.unique(edges[counts == 1])
    first, place = weld(vertices[on_boundary])
    piece = topology.group_labels(edges, len(vertices))[on_boundary]
    shared = np.isin(place, place[piece != piece[first][place]])
    representative[on_boundary[shared]] = on_boundary[first][place[shared]]
    return representative


def stitched_pieces(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(F,): each triangle's piece. Seams join pieces, but lashes that touch a lid stay apart."""
    stitched = seam_representatives(vertices, faces)[faces] if len(faces) else faces
    return topology.group_labels(topology.half_edges(stitched), len(vertices))[stitched[:, 0]]


def distinct_triangles(faces: np.ndarray) -> np.ndarray:
    """The indices of the triangles that have three different corners and repeat no earlier one."""
    corners = np.sort(faces, axis=1)
    first = weld(corners)[0]
    return first[(np.diff(corners[first], axis=1) > 0).all(axis=1)]


def smooth_pieces(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(F,): a number that the triangles of one piece share.

    Of several triangles on one edge, the two that run on most smoothly are joined. So a fin or an
    inner wall is a piece of its own, and does not cut the skin in two.
    """
    _, edge_of, counts = topology.edge_table(faces)
    piece = topology.piece_labels(faces)
    start, end = vertices[topology.half_edges(faces).T]
    links = [np.empty((0, 2), dtype=int)]
    for count in range(3, min(counts.max(), 6) + 1):
        halves = np.flatnonzero(counts[edge_of] == count)
        sharing = halves[np.argsort(edge_of[halves], kind="stable")].reshape(-1, count)
        along = (end - start)[sharing]
        reach = vertices[faces[sharing // 3, (sharing + 2) % 3]] - start[sharing]
        wings = np.cross(np.cross(along, reach), along)
        wings /= np.linalg.norm(wings, axis=2, keepdims=True) + np.finfo(float).tiny
        straightest = np.divmod((wings @ wings.mT).reshape(-1, count * count).argmin(axis=1), count)
        links.append(piece[np.take_along_axis(sharing, np.stack(straightest, axis=1), axis=1) // 3])
    return topology.group_labels(np.concatenate(links), piece.max() + 1)[piece]


def wind_outwards(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """One piece's triangles, all wound alike, with normals that point away from its centre."""
    twin, start = topology.twins(faces), faces.ravel()
    if ((twin >= 0) & (start[twin] == start)).any():
        import igl  # slow to load

        faces = igl.bfs_orient(faces)[0]
    normals, middles = triangle_normals(vertices, faces), vertices[faces].mean(axis=1)
    centre = np.average(middles, axis=0, weights=np.linalg.norm(normals, axis=1))
    return faces if np.vdot(normals, middles - centre) >= 0 else faces[:, [0, 2, 1]]


def largest_sheet(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The indices of the largest piece's triangles, less those that only touch it at a vertex."""
    kept = np.arange(len(faces))
    while True:
        piece = topology.piece_labels(faces[kept])
        areas = np.bincount(piece, topology.triangle_areas(vertices, faces[kept]))
        kept = kept[piece == areas.argmax()]
        fan = topology.fan_labels(faces[kept])
        rank = np.bincount(fan.ravel())[fan] * fan.size + fan
        best = np.zeros(len(vertices), dtype=rank.dtype)
        np.maximum.at(best, faces[kept], rank)
        in_main_fans = (rank == best[faces[kept]]).all(axis=1)
        if in_main_fans.all() or not in_main_fans.any():
            return kept
        kept = kept[in_main_fans]


def manifold_sheet(vertices: np.ndarray, faces: np.ndarray, notes: list[str]) -> np.ndarray:
    """The `largest_sheet`, unless that loses much of the face or has only one side."""
    sheet = faces[largest_sheet(vertices, faces)]
    if lost := len(faces) - len(sheet):
        uses = np.bincount(sheet.ravel(), minlength=len(vertices))
        torn = (uses < np.bincount(faces.ravel(), minlength=len(vertices))) + 0.5 * (uses > 0)
        place = describe_vertex(vertices, int(torn.argmax()))
        if lost > MAX_LOST * len(faces) and torn.max() > 1:
            raise InputError(
                f"The face has non-manifold edges or vertices, first at {place}, and mending them "
                f"would cost {lost:,} triangles. Separate the surfaces that meet there, or leave "
                "them out with --crop."
            )
        notes.append(f"Left out {lost:,} loose or non-manifold triangles, the first at {place}.")
    edges, edge_of, _ = topology.edge_table(sheet)
    start, end = topology.half_edges(sheet).T
    twisted = np.abs(np.bincount(edge_of, np.sign(end - start))) > 1
    if twisted.any():
        raise InputError(
            f"The face's surface twists onto its own back near "
            f"{describe_vertex(vertices, edges[twisted][0, 0])}. Mend the triangles there."
        )
    return sheet


def require_no_handles(vertices: np.ndarray, faces: np.ndarray) -> None:
    if handles := topology.handle_count(faces):
        used, renumbered = topology.compact(faces)
        place = describe_vertex(vertices, used[topology.vertex_on_handle(renumbered)])
        raise InputError(
            f"The face has handles or tunnels ({handles}), so it cannot lie flat. One is near "
            f"{place}. Remove it, or leave it out with --crop."
        )


def trim_dangling_triangles(faces: np.ndarray) -> np.ndarray:
    """The indices of the triangles left after trimming those that hang on by one edge."""
    kept = np.arange(len(faces))
    for _ in range(3):
        kept = kept[(topology.twins(faces[kept]).reshape(-1, 3) >= 0).sum(axis=1) >= 2]
    return kept
