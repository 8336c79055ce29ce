"""Connectivity of triangle meshes: edges, pieces, boundary loops and handles.

Half-edge `3 * f + k` runs from corner `k` of triangle `f` to its next corner.
"""

import numpy as np
from scipy import sparse

from gmapkit import _mesh_native
from gmapkit.mesh.normals import triangle_normals


def half_edges(faces: np.ndarray) -> np.ndarray:
    """(3F, 2): the start and end vertex of every half-edge."""
    return np.stack([faces.ravel(), faces[:, [1, 2, 0]].ravel()], axis=1)


def edge_table(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (E, 2) distinct edges, each half-edge's (3F,) edge, and (E,) counts of triangles."""
    edges, edge_of = _mesh_native.edge_table(faces, int(faces.max(initial=0)) + 1)
    return edges, edge_of, np.bincount(edge_of)


def twins(faces: np.ndarray) -> np.ndarray:
    """(3F,): the other half-edge on the same edge, or -1 unless exactly two triangles share it."""
    _, edge_of, counts = edge_table(faces)
    own = np.arange(faces.size)
    other = np.bincount(edge_of, own).astype(np.int64)[edge_of] - own
    return np.where(counts[edge_of] == 2, other, -1)


def boundary_edges(faces: np.ndarray) -> np.ndarray:
    """(B, 2): the edges that only one triangle has."""
    edges, _, counts = edge_table(faces)
    return edges[counts == 1]


def link_graph(links: np.ndarray, count: int) -> sparse.csr_array:
    """The symmetric 0/1 matrix of `count` nodes joined by (L, 2) links."""
    rows, columns = np.concatenate([links, links[:, ::-1]]).astype(np.int32).T
    graph = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(count, count))
    graph.data[:] = 1
    return graph


def adjacency(faces: np.ndarray, vertex_count: int) -> sparse.csr_array:
    """(V, V): 1 where two vertices share an edge."""
    return link_graph(half_edges(faces), vertex_count)


def group_labels(links: np.ndarray, count: int) -> np.ndarray:
    """(count,): a number that nodes share if a chain of (L, 2) links joins them."""
    return _mesh_native.group_labels(links, count)


def piece_labels(faces: np.ndarray) -> np.ndarray:
    """(F,): a number that triangles share if edges with exactly two triangles join them."""
    twin = twins(faces)
    inner = np.flatnonzero(twin >= 0)
    return group_labels(np.stack([inner // 3, twin[inner] // 3], axis=1), len(faces))


def fan_labels(faces: np.ndarray) -> np.ndarray:
    """(F, 3): a number that corners share if they lie in one unbroken fan around their vertex.

    The triangles must be wound consistently.
    """
    twin = twins(faces)
    inner = np.flatnonzero(twin >= 0)
    same_vertex = twin[inner] // 3 * 3 + (twin[inner] + 1) % 3
    return group_labels(np.stack([inner, same_vertex], axis=1), faces.size).reshape(-1, 3)


def boundary_loops(faces: np.ndarray) -> list[np.ndarray]:
    """Each boundary's vertices in the order of its half-edges, for a wound, manifold mesh."""
    following = dict(half_edges(faces)[twins(faces) < 0].tolist())
    loops = []
    while following:
        loop, vertex = [], next(iter(following))
        while vertex in following:
            loop.append(vertex)
            vertex = following.pop(vertex)
        loops.append(np.array(loop))
    return loops


def loop_steps(vertices: np.ndarray, loop: np.ndarray) -> np.ndarray:
    """The distance from each vertex of a loop to the next."""
    return np.linalg.norm(vertices[np.roll(loop, -1)] - vertices[loop], axis=1)


def loop_middle(vertices: np.ndarray, loop: np.ndarray) -> np.ndarray:
    """The centre of a loop's length, which crowded vertices do not pull aside."""
    steps = loop_steps(vertices, loop) + np.finfo(float).tiny
    return np.average(vertices[loop], axis=0, weights=steps + np.roll(steps, 1))


def compact(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vertices that the triangles use, ascending, and the triangles renumbered into them."""
    used, renumbered = np.unique(faces, return_inverse=True)
    return used, renumbered.reshape(faces.shape)


def triangle_areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    return np.linalg.norm(triangle_normals(vertices, faces), axis=1) / 2


def vertex_areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(V,): a third of the area of each vertex's triangles."""
    return np.bincount(faces.ravel(), triangle_areas(vertices, faces).repeat(3) / 3, len(vertices))


def handle_count(faces: np.ndarray) -> int:
    """The genus of a connected, wound, manifold mesh."""
    euler = len(np.unique(faces)) - len(edge_table(faces)[0]) + len(faces)
    return (2 - euler - len(boundary_loops(faces))) // 2


def vertex_on_handle(faces: np.ndarray) -> int:
    """A vertex on a short loop around a handle, for a mesh that has one and no unused vertex."""
    from scipy.sparse import csgraph  # slow to load

    # Capping the boundaries leaves the handles as the only loops that cannot shrink.
    count = int(faces.max()) + 1
    loops = boundary_loops(faces)
    faces = np.concatenate([faces, *(cap(loop, count + k) for k, loop in enumerate(loops))])
    graph, twin = adjacency(faces, count + len(loops)), twins(faces)
    start, end = half_edges(faces).T
    root = 0
    for _ in range(6):
        # Tree-cotree: an edge in neither spanning tree closes a loop through a handle. Keeping the
        # longest loops in the cotree leaves the shortest; starting again from there tightens it.
        depth, parent = csgraph.dijkstra(graph, indices=root, return_predecessors=True)
        spare = np.flatnonzero((start < end) & (parent[start] != end) & (parent[end] != start))
        length = depth[start[spare]] + depth[end[spare]]
        dual = (spare // 3).astype(np.int32), (twin[spare] // 3).astype(np.int32)
        weights = sparse.csr_array((1 / length, dual), shape=(len(faces), len(faces)))
        left_over = sparse.csr_array(csgraph.minimum_spanning_tree(weights))[dual] == 0
        root = int(start[spare[left_over][length[left_over].argmin()]])
    return root


def cap(loop: np.ndarray, centre: int) -> np.ndarray:
    """The fan of triangles about a new vertex `centre` that closes a boundary loop."""
    return np.stack([np.full(len(loop), centre), np.roll(loop, -1), loop], axis=1)


def edge_lengths(points: np.ndarray, faces: np.ndarray) -> sparse.csr_array:
    """(V, V): each edge's length, once, as a graph for distances over the surface."""
    edges = edge_table(faces)[0].T.astype(np.int32)
    lengths = np.linalg.norm(points[edges[0]] - points[edges[1]], axis=1)
    return sparse.csr_array((lengths, edges), shape=(len(points), len(points)))


def distances_from(
    sources: np.ndarray, graph: sparse.csr_array, limit: float = np.inf
) -> np.ndarray:
    """(V,): to the nearest of `sources` along links either way, or infinity beyond `limit`."""
    links = graph.tocoo()
    start, end = np.r_[links.row, links.col], np.r_[links.col, links.row]
    # Each direction gets a column of its own, so that no two are added and no zero is dropped.
    rows = sparse.csr_array(
        (np.tile(links.data, 2), (start, np.arange(len(start)))), (graph.shape[0], len(start))
    )
    return _mesh_native.graph_distances(rows.indptr, end[rows.indices], rows.data, sources, limit)


def without_collapsed(faces: np.ndarray) -> np.ndarray:
    """The triangles that have three different vertices."""
    a, b, c = faces.T
    return faces[(a != b) & (b != c) & (c != a)]
