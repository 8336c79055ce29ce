"""A Laplacian that a scan's slivers cannot spoil, and the solver for systems built on it."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from gmapkit.mesh.topology import triangle_areas, vertex_areas

if TYPE_CHECKING:
    from scipy.sparse.linalg import SuperLU


def laplacian(points: np.ndarray, faces: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """Cotangent stiffness with positive, bounded weights, and vertex areas. Points are in mm."""
    corners, areas = points[faces], triangle_areas(points, faces)
    ahead, behind = np.roll(corners, -1, axis=1) - corners, np.roll(corners, 1, axis=1) - corners
    cotangents = np.einsum("fci,fci->fc", ahead, behind) / (2 * areas[:, None] + 1e-12)
    ends = np.roll(faces, -1, axis=1).ravel(), np.roll(faces, 1, axis=1).ravel()
    shape = (len(points), len(points))
    weights = sparse.csr_array((cotangents.ravel().clip(-20, 20) / 2, ends), shape=shape)
    weights = weights + weights.T
    weights.data = weights.data.clip(0.01)
    stiffness = sparse.diags_array(weights.sum(axis=1)) - weights
    return stiffness.tocsr(), vertex_areas(points, faces).clip(1e-3)


def factorize(matrix: sparse.sparray) -> "SuperLU":
    """Factor any matrix that needs no pivoting. For a surface's own, `Cholesky` is faster."""
    from scipy.sparse.linalg import splu  # slow to load

    options = {"SymmetricMode": True}
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
