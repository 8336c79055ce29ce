"""Exact nearest neighbours. On oriented points, this is several times as fast as scipy's tree."""

import numpy as np

from gmapkit import _mesh_native
from gmapkit.mesh.threads import thread_count


class PointTree:
    """Finite (N, D) `points`, where D is 2, 3, 4 or 6."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self._tree = getattr(_mesh_native, f"PointTree{points.shape[1]}")(points)

    def nearest(self, points: np.ndarray, reach: float = np.inf) -> tuple[np.ndarray, np.ndarray]:
        """The (...) distances and indices for (..., D) points; infinity and N beyond `reach`."""
        distances, ids = self.neighbours(points, 1, reach)
        return distances[..., 0], ids[..., 0]

    def neighbours(
        self, points: np.ndarray, count: int, reach: float = np.inf
    ) -> tuple[np.ndarray, np.ndarray]:
        """Like `nearest`, but (..., count) of each, nearest first."""
        rows, shape = points.reshape(-1, points.shape[-1]), (*points.shape[:-1], count)
        distances, ids = self._tree.query(rows, count, reach, thread_count())
        return distances.reshape(shape), ids.reshape(shape)
