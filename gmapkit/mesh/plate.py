"""A surface as a thin plate on springs, which continues given values without a crease."""

import numpy as np
from scipy import sparse

from gmapkit.mesh import topology
from gmapkit.mesh.cholesky import Cholesky
from gmapkit.mesh.laplacian import laplacian

# Factorizing grows faster than the mesh, so a larger plate is solved on a coarser copy.
MAX_FACTORIZED = 20_000
SMOOTHING_SWEEPS = 12


class Plate:
    """Finds values at the `free` (V,) bool vertices from those at all the others.

    They minimize |(1 - decay² Δ) u|², so they leave the fixed values with the same slope, and fall
    off like (a + b s) exp(-s / decay) with the distance s.
    """

    def __init__(
        self, points: np.ndarray, faces: np.ndarray, free: np.ndarray, decay: float
    ) -> None:
        self._free = np.flatnonzero(free)
        self.stiffness, self.areas = laplacian(points, faces)
        self._coarse: Plate | None = None
        if len(self._free) > MAX_FACTORIZED:
            self._coarsen(points, faces, free, decay)
        if len(self._free) and self._coarse is None:
            screened = (sparse.diags_array(self.areas) + decay**2 * self.stiffness).tocsr()
            rows = screened[self._free] @ sparse.diags_array(1 / self.areas) @ screened
            self._pull = rows @ sparse.diags_array((~free).astype(float))
            self._factors = Cholesky(rows[:, self._free])

    def fill(self, values: np.ndarray, rest: np.ndarray) -> None:
        """Set the free rows of `values` (V, C). The springs pull towards `rest` (V, C)."""
        if self._coarse is not None:
            coarse = self._average @ values
            self._coarse.fill(coarse, self._average @ rest)
            values[self._free] = coarse[self._clusters[self._free]]
            for _ in range(SMOOTHING_SWEEPS):
                values[self._free] -= self._smoothing @ values
        elif len(self._free):
            springs = self.areas[self._free, None] * rest[self._free]
            values[self._free] = self._factors.solve(springs - self._pull @ values)

    def _coarsen(
        self, points: np.ndarray, faces: np.ndarray, free: np.ndarray, decay: float
    ) -> None:
        """Merge vertices that share a cell and are joined within it, which keeps lips apart."""
        cells = np.floor(points / (2 * np.sqrt(np.median(self.areas[self._free]))))
        edges = np.stack(sparse.triu(self.stiffness, 1).coords, axis=1)
        start, end = edges.T
        inside = (cells[start] == cells[end]).all(axis=1) & (free[start] == free[end])
        self._clusters = clusters = topology.group_labels(edges[inside], len(points))
        sizes = np.bincount(clusters)
        self._average = sparse.csr_array((1 / sizes[clusters], (clusters, np.arange(len(points)))))
        coarse_free = np.bincount(clusters, free) > 0
        if coarse_free.sum() < 0.8 * len(self._free):
            self._coarse = Plate(
                self._average @ points,
                topology.without_collapsed(clusters[faces]),
                coarse_free,
                decay,
            )
            steps = sparse.diags_array(0.8 / self.stiffness.diagonal()[self._free].clip(1e-9))
            self._smoothing = steps @ self.stiffness[self._free]
