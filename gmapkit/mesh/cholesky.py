"""Solves the symmetric positive definite systems of a surface, such as its Laplacian's."""

import numpy as np
from scipy import sparse

from gmapkit import _mesh_native


class Cholesky:
    """Twice as fast as SuperLU on these, and may be made in one thread and freed in another."""

    def __init__(self, matrix: sparse.sparray) -> None:
        # The mean has a symmetric pattern even where rounding left a zero on one side.
        rows = sparse.csr_array(matrix + matrix.T)
        self._factors = _mesh_native.Cholesky(rows.indptr, rows.indices, rows.data / 2)

    def solve(self, given: np.ndarray) -> np.ndarray:
        """For (N,) or (N, C) right-hand sides."""
        return self._factors.solve(given[:, None] if given.ndim == 1 else given).reshape(
            given.shape
        )
