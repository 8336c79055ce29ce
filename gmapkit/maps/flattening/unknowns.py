"""A layout's degrees of freedom, given its fixed coordinates and its mirror pairs."""

import numpy as np
from scipy import sparse

from gmapkit.mesh.laplacian import factorize

FLIP = np.array([-1.0, 1.0])


def compatible_pairs(mirror: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """The pairs whose two vertices are fixed alike, at mirrored places."""
    alike = np.isclose(fixed * FLIP, fixed[mirror], equal_nan=True).all(axis=1)
    return np.where((mirror >= 0) & alike, mirror, -1)


def without_pairs(mirror: np.ndarray, vertices: np.ndarray) -> np.ndarray:
    """`mirror`, with the vertices of an (N,) bool mask and their partners unpaired."""
    return np.where(vertices | vertices[mirror], -1, mirror)


class Unknowns:
    """The layouts `basis @ unknowns + offset`: all that mirror their pairs and keep `fixed`.

    `fixed` is (N, 2), NaN where a coordinate is free. Only compatible pairs count.
    """

    def __init__(self, mirror: np.ndarray, fixed: np.ndarray) -> None:
        self.mirror, self.fixed = compatible_pairs(mirror, fixed), fixed
        own = np.arange(len(mirror))
        follows = self.mirror > own
        leader = 2 * np.where(follows, self.mirror, own)[:, None] + (0, 1)
        sign = np.where(follows[:, None], FLIP, 1) * np.isnan(fixed)
        sign[self.mirror == own, 0] = 0
        moving = np.flatnonzero(sign)
        leaders, column = np.unique(leader.ravel()[moving], return_inverse=True)
        entries = sign.ravel()[moving], (moving.astype(np.int32), column.astype(np.int32))
        self.basis = sparse.csr_array(entries, shape=(fixed.size, len(leaders)))
        self.axes = leaders % 2
        """Whether each unknown is an x or a y."""
        self.offset = np.nan_to_num(fixed).ravel()

    def layout(self, unknowns: np.ndarray) -> np.ndarray:
        return (self.basis @ unknowns + self.offset).reshape(-1, 2)

    def nearest(self, layout: np.ndarray) -> np.ndarray:
        """The unknowns of the allowed layout that is nearest to any layout."""
        return self.basis.T @ layout.ravel() / np.bincount(self.basis.indices)

    def project(self, layout: np.ndarray) -> np.ndarray:
        return self.layout(self.nearest(layout))

    def forbidden(self) -> sparse.csr_array:
        """(2N, 2N): the projection onto the moves that these layouts do not allow."""
        allowed = (
            self.basis @ sparse.diags_array(1 / np.bincount(self.basis.indices)) @ self.basis.T
        )
        return sparse.eye_array(self.fixed.size, format="csr") - allowed

    def harmonic(self, laplacian: sparse.sparray) -> np.ndarray:
        """The allowed layout of least energy under an (N, N) Laplacian."""
        both = self.basis.T @ sparse.kron(laplacian, sparse.eye_array(2), format="csr")
        return self.layout(factorize(both @ self.basis).solve(-both @ self.offset))
