"""Whether a mesh is registered to a template, however it was exported."""

import numpy as np

from gmapkit.mesh.mesh import Mesh

# A registered mesh's edges are about as long as the template's, relative to its size. With its
# vertices in any other order, the same edges are many times as long.
MAX_EDGE_STRETCH = 1.6
# A point is lost if most of its edges are this many times as long, plus this share of the size.
# Lips and lids stretch only the few that cross them. So many lost points are no mere spikes.
LOST_STRETCH, LOST_SLACK, MIN_LOST = 3.0, 0.04, 4


def same_topology(mesh: Mesh, template: Mesh) -> bool:
    """Whether vertex i of `mesh` is vertex i of `template`.

    Triangle order, winding and quad diagonals may differ. Points with no triangles, as in an array,
    pass if the template's neighbours are neighbours among them too.
    """
    if len(mesh.vertices) != len(template.vertices):
        return False
    if len(mesh.faces) == 0 or len(template.faces) == 0:
        faces = mesh.faces if len(mesh.faces) else template.faces
        if len(faces) == 0:
            return True
        stretch = _edge_scale(mesh.vertices, faces), _edge_scale(template.vertices, faces)
        alike = 0 < max(stretch) <= MAX_EDGE_STRETCH * min(stretch)
        cloud, whole = (template, mesh) if len(mesh.faces) else (mesh, template)
        return alike and not _has_lost_points(cloud.vertices, whole)
    return _same_surface(mesh.faces, template.faces, len(mesh.vertices))


def match_vertices(mesh: Mesh, template: Mesh) -> np.ndarray | None:
    """The template vertex that each vertex of `mesh` is, or None if it is not registered.

    Beyond `same_topology`, this follows exporters that split vertices at seams or renumber
    them, and finds a template that is the first part of a larger mesh. The rest are -1.
    """
    count, size = len(template.vertices), len(mesh.vertices)
    if same_topology(mesh, template):
        return np.arange(count)
    if size < count or len(mesh.faces) < len(template.faces):
        return None
    first, welded = weld(mesh.vertices)
    if mesh.faces.shape == template.faces.shape:
        renumbered = np.full(size, -1)
        renumbered[mesh.faces] = template.faces
        place = np.full(count, -1)
        place[template.faces] = welded[mesh.faces]
        if (
            np.array_equal(renumbered[mesh.faces], template.faces)
            and np.array_equal(place[template.faces], welded[mesh.faces])
            and place.min() >= 0
        ):
            return renumbered
    copies_last = np.concatenate([np.arange(count), first[welded[count:]]])
    for numbers in (np.arange(size), copies_last, welded):
        faces = numbers[mesh.faces]
        inside = faces[(faces < count).all(axis=1)]
        # Cutting a part out of a larger mesh may drop triangles between its border vertices.
        is_part = len(inside) < len(faces)
        if numbers.max() >= count - 1 and _same_surface(inside, template.faces, count, is_part):
            return np.where(numbers < count, numbers, -1)
    return None


def weld(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group equal rows: (first, group) with `rows[first][group] == rows`, and `first` rising."""
    exact = np.ascontiguousarray(rows + 0.0, np.float64)  # adding zero makes -0.0 into 0.0
    # Sorting one 64-bit hash a row is ten times as fast as sorting the rows.
    keys = np.zeros(len(exact), np.uint64)
    for column in exact.view(np.uint64).T:
        keys ^= column
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            keys ^= keys >> np.uint64(31)
            keys *= np.uint64(multiplier)
    distinct, group = np.unique(keys, return_inverse=True)
    earliest = np.full(len(distinct), len(keys))
    np.minimum.at(earliest, group, np.arange(len(keys)))
    is_first = earliest[group] == np.arange(len(keys))
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[earliest[group]]


def _edge_scale(vertices: np.ndarray, faces: np.ndarray) -> float:
    """The usual edge's length over the usual distance between unrelated vertices."""
    some = faces[:: 1 + len(faces) // 1000]
    starts = vertices[some[:, 0]]
    edges = np.linalg.norm(vertices[some[:, 1]] - starts, axis=1).mean()
    spread = np.linalg.norm(starts - starts.mean(axis=0), axis=1).mean()
    return float(edges / spread) if spread > 0 else 0.0


def _has_lost_points(points: np.ndarray, template: Mesh) -> bool:
    """Whether a few of them are out of order, which the usual edge does not show."""
    size, own_size = (
        np.sqrt(v[:: 1 + len(v) // 500].var(axis=0).sum()) for v in (template.vertices, points)
    )

    def are_torn(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        usual, own = (
            v.take(starts, axis=0) - v.take(ends, axis=0) for v in (template.vertices, points)
        )
        usual, own = (np.sqrt(np.einsum("ij,ij->i", edges, edges)) for edges in (usual, own))
        return own * size > own_size * (LOST_STRETCH * usual + LOST_SLACK * size)

    starts, ends, count = template.faces.ravel(), template.faces[:, [1, 2, 0]].ravel(), len(points)
    neighbours = np.arange(count)
    neighbours[starts] = ends
    if not are_torn(np.arange(count), neighbours).any():  # one edge each is quicker
        return False
    torn = are_torn(starts, ends)
    votes = np.bincount(starts, torn - 0.7, count) + np.bincount(ends, torn - 0.7, count)
    return bool((votes > 0).sum() >= MIN_LOST)


def _same_surface(faces: np.ndarray, other: np.ndarray, count: int, or_more: bool = False) -> bool:
    """Whether each edge of either is an edge of the other, or crosses one of its quads."""
    if np.array_equal(faces, other):
        return True
    if len(faces) == 0:
        return False
    edges, diagonals = _edges_and_diagonals(faces, count)
    other_edges, other_diagonals = _edges_and_diagonals(other, count)
    has_all = _within(other_edges, edges, diagonals)
    return has_all and (or_more or _within(edges, other_edges, other_diagonals))


def _edges_and_diagonals(faces: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    def keys(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.minimum(a, b) * count + np.maximum(a, b)

    start, end, across = (np.roll(faces, -shift, axis=1).ravel() for shift in range(3))
    edges = keys(start, end)
    order = np.argsort(edges)
    order = order[(start != end)[order]]
    edges, across = edges[order], across[order]
    shared = edges[1:] == edges[:-1]
    return edges, keys(across[1:][shared], across[:-1][shared])


def _within(keys: np.ndarray, *allowed: np.ndarray) -> bool:
    known = np.sort(np.concatenate([*allowed, [np.iinfo(np.int64).max]]))
    return np.array_equal(known[np.searchsorted(known, keys)], keys)
