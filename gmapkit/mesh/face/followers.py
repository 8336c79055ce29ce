"""Loose parts that go with the skin on which they grow: lashes, brows and beards."""

import numpy as np
from scipy import sparse

from gmapkit.mesh import topology
from gmapkit.mesh.cholesky import Cholesky
from gmapkit.mesh.face.anatomy import ramp
from gmapkit.mesh.neighbours import PointTree
from gmapkit.mesh.surface import Surface, nearest_blend

FADE_MM = (8.0, 50.0)
LID_RADIUS_MM = 16.0


class Followers:
    """Moves the vertices `ids` with the skin. Those marked in `lashes` also turn with their lid.

    A vertex near the skin copies it. One that stands off is led by its own piece's roots, so a
    lash's tip does not go with the brow above it, nor a moustache with the lower lip.
    """

    def __init__(
        self,
        points: np.ndarray,
        faces: np.ndarray,
        skin_faces: np.ndarray,
        ids: np.ndarray,
        lashes: np.ndarray,
    ) -> None:
        self._ids, self._lashes = ids, np.flatnonzero(lashes)
        if len(skin_faces):
            self._nearest = nearest_blend(Surface(points, skin_faces), points[ids])
        else:
            others = np.setdiff1d(np.arange(len(points)), ids)
            nearest = others[PointTree(points[others]).nearest(points[ids])[1]]
            self._nearest = sparse.eye_array(len(points), format="csr")[nearest]
        roots = self._nearest @ points
        distance = np.linalg.norm(roots - points[ids], axis=1)

        lengths = topology.edge_lengths(points, faces[np.isin(faces, ids).all(axis=1)])[ids][:, ids]
        lengths.data = 1 / lengths.data.clip(0.05) ** 2
        links = lengths + lengths.T
        # The length over which a vertex is led by its neighbours. A thick beard has no roots.
        led = np.where(lashes, np.minimum(distance, 12) ** 2 / 2, distance)
        self._hold = 1 / (0.2 + led)[:, None] ** 2
        self._solver = Cholesky(sparse.diags_array(links.sum(axis=1) + self._hold[:, 0]) - links)
        self._fade = self._spread(ramp(distance, *FADE_MM[::-1])[:, None])
        self._arms = (points[ids] - self._spread(roots))[self._lashes, None]

    def fill(self, moved: np.ndarray) -> None:
        """Set their rows of the (V, K, 3) offsets."""
        own = self._fade * self._spread(self._nearest @ moved.reshape(len(moved), -1))
        own = own.reshape(len(own), -1, 3)
        angles = (-own[self._lashes, :, 1] / LID_RADIUS_MM).clip(-1, 1)
        y, z = self._arms[..., 1], self._arms[..., 2]
        own[self._lashes, :, 1] += y * (np.cos(angles) - 1) - z * np.sin(angles)
        own[self._lashes, :, 2] += z * (np.cos(angles) - 1) + y * np.sin(angles)
        moved[self._ids] = own

    def _spread(self, values: np.ndarray) -> np.ndarray:
        return self._solver.solve(self._hold * values)
