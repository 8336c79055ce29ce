"""Nearest points, rays and even samples on a triangle mesh."""

from functools import cached_property

import numpy as np
from scipy import sparse

from gmapkit import _mesh_native
from gmapkit.mesh.normals import triangle_normals
from gmapkit.mesh.sampling import sample_counts, sample_triangles
from gmapkit.mesh.threads import thread_count


class Surface:
    """A mesh prepared for queries. `radius` is its RMS distance from `centre`, by area."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray) -> None:
        self.vertices = np.ascontiguousarray(vertices, dtype=np.float64)
        self.faces = np.ascontiguousarray(faces, dtype=np.int64)
        normals = triangle_normals(self.vertices, self.faces) / 2
        self.areas = np.linalg.norm(normals, axis=1)
        self.normals = normals / np.maximum(self.areas, np.finfo(float).tiny)[:, None]

    @cached_property
    def centre(self) -> np.ndarray:
        return np.average(self._middles, axis=0, weights=self.areas)

    @cached_property
    def covariance(self) -> np.ndarray:
        return np.cov(self._middles.T, aweights=self.areas, ddof=0)

    @property
    def radius(self) -> float:
        return float(np.sqrt(np.trace(self.covariance)))

    @cached_property
    def _middles(self) -> np.ndarray:
        return self.vertices[self.faces].mean(axis=1)

    @cached_property
    def _tree(self) -> _mesh_native.TriangleTree:
        return _mesh_native.TriangleTree(self.vertices, self.faces)

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (..., 3) nearest points on the surface, and the (...) triangles that they lie in."""
        found, face = self._tree.nearest(points.reshape(-1, 3), thread_count())
        return found.reshape(points.shape), face.reshape(points.shape[:-1])

    def blocks(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """(R,): whether each of the (R, 3) rays meets the surface."""
        return np.isfinite(self.hit_distances(origins, directions))

    def hit_distances(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """(R,): how far each of the (R, 3) rays runs to the surface; infinite where it misses."""
        return self._tree.hit_distances(origins, directions, thread_count())

    def samples(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """About `count` points spread evenly, in a shuffled order, and their normals."""
        counts = sample_counts(count * self.areas / self.areas.sum())
        points, triangle, rank = sample_triangles(self.vertices, self.faces, counts)
        order = np.argsort(rank)
        return points[order], self.normals[triangle[order]]


def nearest_weights(surface: Surface, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (P,) triangles and (P, 3) barycentric weights of the surface's nearest points."""
    nearest, face = surface.nearest(points)
    # Unlike libigl's and trimesh's barycentrics, these stay finite on a scan's collapsed triangles.
    a, b, c = surface.vertices[surface.faces[face].T] - nearest
    opposite = np.linalg.norm(np.cross([b, c, a], [c, a, b]), axis=2).T + 1e-12
    return face, opposite / opposite.sum(axis=1, keepdims=True)


def nearest_blend(surface: Surface, points: np.ndarray) -> sparse.csr_array:
    """(P, V): `nearest_weights` as a matrix."""
    face, weights = nearest_weights(surface, points)
    entries = weights.ravel(), surface.faces[face].ravel(), np.arange(0, weights.size + 1, 3)
    return sparse.csr_array(entries, shape=(len(points), len(surface.vertices)))


def spiral_directions(count: int, lowest: float = 0.0) -> np.ndarray:
    """(count, 3) unit vectors spread evenly over the part of the sphere with z above `lowest`."""
    z = 1 - (1 - lowest) * (np.arange(count) + 0.5) / count
    turn = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.stack([np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z], axis=1)
