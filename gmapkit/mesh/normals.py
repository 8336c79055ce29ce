"""Surface normals, and how a file's own normals and tangents follow an edit."""

import numpy as np

from gmapkit import _mesh_native
from gmapkit.mesh.matching import weld
from gmapkit.mesh.neighbours import PointTree

CLOUD_NEIGHBOURS = 12


def triangle_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(..., F, 3) normals of `vertices` (..., V, 3), each twice its triangle's area long."""
    return np.moveaxis(_area_vectors(vertices, faces), 0, -1)


def vertex_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(..., V, 3) area-weighted unit normals; zero at a vertex that no triangle uses."""
    vertices = np.asarray(vertices)
    if vertices.ndim > 2:
        return np.stack([vertex_normals(one, faces) for one in vertices])
    return _mesh_native.shared_normals(vertices, faces, faces, len(vertices))


def unit_vectors(vectors: np.ndarray) -> np.ndarray:
    """(..., 3) vectors at length 1; zero stays zero."""
    return _unit(vectors.T).T


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(...) dot products of (..., 3) vectors."""
    return np.einsum("...i,...i->...", a, b)


def normal_users(
    normals: np.ndarray, vertices: np.ndarray, faces: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The `groups` and `users` of per-vertex normals: smooth across seams, where they were."""
    groups = weld(np.c_[vertices, normals])[1]
    return groups, groups[faces]


def turned_normals(
    normals: np.ndarray,
    groups: np.ndarray,
    users: np.ndarray,
    faces: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
) -> np.ndarray:
    """Turn each of `normals` (K, 3) as its surface turned when `before` moved to `after`.

    Normals with one number in `groups` (K,) turn as one, with the corners of `faces` that have
    that number in `users` (F, 3). Turning them, where most tools compute them anew, keeps hard
    edges and hand-made shading, and changes nothing far from an edit.
    """
    moved = (before != after).any(axis=1)
    if not len(faces) and moved.any() and normals.shape == before.shape:
        return _turned_in_cloud(normals, before, after, moved)
    touched = np.zeros(len(normals) + 1, bool)  # the last is for corners without a normal
    users = np.where(users < 0, len(normals), users)
    touched[users[_any_corner(moved, faces)]] = True
    near = _any_corner(touched, users)
    old, new = (
        _mesh_native.shared_normals(vertices, faces[near], users[near], len(touched)).T.take(
            groups, axis=1
        )
        for vertices in (before, after)
    )
    halfway = _unit(old + new)
    # Two reflections make the smallest rotation from old to new. At a half turn, one is enough.
    turned = normals.T - 2 * old * _dot(old, normals.T)
    turned -= 2 * halfway * _dot(halfway, turned)
    changed = (old != new).any(axis=0) & old.any(axis=0) & new.any(axis=0)
    return np.where(changed & np.isfinite(turned).all(axis=0), turned, normals.T).T


def _turned_in_cloud(
    normals: np.ndarray, before: np.ndarray, after: np.ndarray, moved: np.ndarray
) -> np.ndarray:
    """Each turns with the plane across it, as the point's nearest neighbours carry that along."""
    turned, count = normals.copy(), min(CLOUD_NEIGHBOURS, len(before))
    rows = np.flatnonzero(moved & np.isfinite(normals).all(axis=1))
    tree, shifts = PointTree(before), after - before
    for ids in np.array_split(rows, 1 + len(rows) // 50_000):
        near, own = tree.neighbours(before[ids], count)[1], unit_vectors(normals[ids])
        u = unit_vectors(np.cross(own, np.eye(3)[np.abs(own).argmin(axis=1)]))
        axes = np.stack([u, np.cross(own, u)], axis=1)
        places = (before[near] - before[ids, None]) @ axes.mT
        moves = shifts[near] - shifts[ids, None]
        spread = places.mT @ places
        # Along a scan line, nothing is known of the other direction.
        spread += (1e-4 * spread.trace(axis1=1, axis2=2) + 1e-300)[:, None, None] * np.eye(2)
        axes += np.linalg.solve(spread, places.mT @ moves)
        new = unit_vectors(np.cross(axes[:, 0], axes[:, 1]))
        turned[ids] = new * np.linalg.norm(normals[ids], axis=1, keepdims=True)
    return np.where(np.isfinite(turned), turned, normals)


def turned_tangents(
    tangents: np.ndarray,
    normals: np.ndarray,
    faces: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
) -> np.ndarray:
    """Carry (V, 3) tangents as if drawn on the surface, to lie across its new `normals`."""
    touched = np.zeros(len(before), bool)
    touched[faces[_any_corner((before != after).any(axis=1), faces)]] = True
    faces = faces[_any_corner(touched, faces)]
    (a, b), new_edges = (
        (v[faces[:, 1:]] - v[faces[:, :1]]).swapaxes(0, 1) for v in (before, after)
    )
    across = unit_vectors(np.cross(a, b))
    # How far each corner's tangent runs along either edge, times twice the triangle's area.
    duals = np.stack([np.cross(b, across), np.cross(across, a)], axis=2)
    carried = np.zeros_like(tangents)
    np.add.at(carried, faces, tangents[faces] @ duals @ new_edges.swapaxes(0, 1))
    normals = unit_vectors(normals)
    turned = unit_vectors(carried - normals * dot(carried, normals)[:, None])
    usable = touched & turned.any(axis=1) & np.isfinite(turned).all(axis=1)
    return np.where(usable[:, None], turned, tangents)


def _any_corner(flags: np.ndarray, faces: np.ndarray) -> np.ndarray:
    corners = flags[faces]
    return corners[:, 0] | corners[:, 1] | corners[:, 2]


# These work on (3, ...) arrays, which numpy runs through several times as fast as (..., 3).


def _area_vectors(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    coordinates = np.ascontiguousarray(np.moveaxis(vertices, -1, 0))
    origin, a, b = (coordinates.take(corner, axis=-1) for corner in faces.T)
    a -= origin
    b -= origin
    for axis, (i, j) in enumerate([(1, 2), (2, 0), (0, 1)]):
        origin[axis] = a[i] * b[j] - a[j] * b[i]
    return origin


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _unit(vectors: np.ndarray) -> np.ndarray:
    length = np.sqrt(_dot(vectors, vectors))
    return vectors / np.where(length > 0, length, 1)
