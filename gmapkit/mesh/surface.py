"""Nearest points, rays and even samples on a triangle mesh."""

import igl
import numpy as np

from gmapkit.mesh.normals import triangle_normals


class Surface:
    """A mesh prepared for queries. `radius` is its RMS distance from `centre`, by area."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray) -> None:
        self.vertices = np.ascontiguousarray(vertices, dtype=np.float64)
        self.faces = np.ascontiguousarray(faces, dtype=np.int64)
        normals = triangle_normals(self.vertices, self.faces) / 2
        self.areas = np.linalg.norm(normals, axis=1)
        self.normals = normals / np.maximum(self.areas, np.finfo(float).tiny)[:, None]
        middles = self.vertices[self.faces].mean(axis=1)
        self.centre = np.average(middles, axis=0, weights=self.areas)
        self.covariance = np.cov(middles.T, aweights=self.areas, ddof=0)
        self.radius = float(np.sqrt(np.trace(self.covariance)))
        self._tree = igl.AABB()
        self._tree.init(self.vertices, self.faces)

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (..., 3) nearest points on the surface, and the (...) faces that they lie in."""
        _, face, found = self._tree.squared_distance(
            self.vertices, self.faces, np.ascontiguousarray(points.reshape(-1, 3))
        )
        return found.reshape(points.shape), face.reshape(points.shape[:-1])

    def blocks(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """(R,): whether each of the (R, 3) rays meets the surface."""
        rays = np.ascontiguousarray(origins), np.ascontiguousarray(directions)
        return self._tree.intersect_ray_first(self.vertices, self.faces, *rays)[0] >= 0

    def samples(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """(count, 3) points spread by area, the same on every call, and their normals."""
        random = np.random.default_rng(0)
        face = random.choice(len(self.faces), count, p=self.areas / self.areas.sum())
        weights = random.dirichlet(np.ones(3), count)
        return np.einsum("nk,nkd->nd", weights, self.vertices[self.faces[face]]), self.normals[face]


def spiral_directions(count: int, lowest: float = 0.0) -> np.ndarray:
    """(count, 3) unit vectors spread evenly over the part of the sphere with z above `lowest`."""
    z = 1 - (1 - lowest) * (np.arange(count) + 0.5) / count
    turn = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.stack([np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z], axis=1)
