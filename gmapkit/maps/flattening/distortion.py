"""How far a layout's triangles are from the shapes that they should have."""

import numpy as np
from scipy import sparse

from gmapkit.mesh import topology
from gmapkit.mesh.normals import vertex_normals

# The weight of a change in area against one in shape.
AREA_SHARE = 0.3
# A bend of one radian gets as many pixels as this length of flat skin.
TURN_MM = 3.85
# 0 spreads the pixels by area, and 1 gives every triangle as many.
EVENNESS = 0.75


def _metrics(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(3, F): the products b.b, b.c and c.c of the edges b and c from each first corner."""
    b, c = points[faces[:, 1:].T] - points[faces[:, 0]]
    return np.stack([(b * b).sum(axis=1), (b * c).sum(axis=1), (c * c).sum(axis=1)])


def _areas(metrics: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(metrics[0] * metrics[2] - metrics[1] ** 2, 0))


def wanted_metrics(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(3, F): triangle shapes that give room to dense and curved regions, at any common scale.

    A vertex's sampling error grows with the curvature and with the square of the pixel's size.
    """
    metrics = _metrics(points, faces)
    metrics += TURN_MM**2 * _metrics(vertex_normals(points, faces), faces)
    # Slivers and collapsed triangles get a little of an equilateral one.
    extent = metrics[0] + metrics[2]
    metrics += np.outer([1, 0.5, 1], 0.005 * extent + 1e-3 * np.median(extent))
    graph = topology.adjacency(faces, len(points))
    sums = np.bincount(faces.ravel(), np.repeat(np.log(_areas(metrics)), 3))
    room = sums / np.bincount(faces.ravel())
    for _ in range(10):
        room = (room + graph @ room) / (1 + graph.sum(axis=1))
    return metrics * np.exp(-EVENNESS * room[faces].mean(axis=1))


class Distortion:
    """A mean over triangles of their change in shape and in area, infinite for a flipped one.

    With `softness` above 0 a flipped triangle costs a finite amount that falls as it unfolds
    (Garanzha et al., "Foldover-free maps in 50 lines of code", 2021).
    """

    def __init__(
        self, faces: np.ndarray, metrics: np.ndarray, total_area: float, importance: np.ndarray
    ) -> None:
        self.softness = 0.0
        areas = _areas(metrics)
        self._rest_area = areas * (2 * total_area / areas.sum())
        # The squared norm of a triangle's Jacobian is a quadratic form in its two edges.
        self._form = metrics[::-1] * np.array([[1], [-1], [1]]) / (areas * self._rest_area)
        self._weight = importance * np.sqrt(areas) / np.sqrt(areas).sum()
        count, size = len(faces), 2 * (int(faces.max()) + 1)
        # Rows: x of every edge b, then their y, then the same for the edges c.
        ends = (2 * faces.T[[1, 1, 2, 2]] + [[0], [1], [0], [1]]).ravel()
        origins = (2 * faces[:, 0] + [[0], [1], [0], [1]]).ravel()
        self._edges = sparse.csr_array(
            (
                np.tile([1.0, -1.0], 4 * count),
                np.stack([ends, origins], axis=1).ravel().astype(np.int32),
                np.arange(0, 8 * count + 1, 2, dtype=np.int32),
            ),
            shape=(4 * count, size),
        )
        self._spread = self._edges.T.tocsr()

    def area_ratios(self, layout: np.ndarray) -> np.ndarray:
        """(F,): each triangle's signed area over the area that it should have."""
        return self._terms(layout)[0]

    def __call__(self, layout: np.ndarray) -> tuple[float, np.ndarray]:
        """The energy and its (N, 2) gradient."""
        ratio, ratio_slope, stretch, stretch_slope = self._terms(layout)
        if not self.softness and ratio.min() <= 0:
            return np.inf, np.zeros_like(layout)
        soft, soft_slope = self._softened(ratio)
        cost = ((1 - AREA_SHARE) * stretch + AREA_SHARE * (ratio**2 + 1)) / soft
        share = self._weight / soft
        stretch_slope *= (1 - AREA_SHARE) * share
        ratio_slope *= (2 * AREA_SHARE * ratio - cost * soft_slope) * share
        stretch_slope += ratio_slope
        return float(self._weight @ cost), (self._spread @ stretch_slope.ravel()).reshape(-1, 2)

    def curvature(self, layout: np.ndarray) -> sparse.csr_array:
        """(2N, 2N): the positive part of the energy's Hessian."""
        ratio, ratio_slope, stretch, stretch_slope = self._terms(layout)
        soft, soft_slope = self._softened(ratio)
        rate = soft_slope / soft
        numerator = (1 - AREA_SHARE) * stretch + AREA_SHARE * (ratio**2 + 1)
        along_ratio = 2 * AREA_SHARE * (1 - 2 * ratio * rate) + 2 * numerator * rate**2
        mixed = along_ratio / 2 * ratio_slope - (1 - AREA_SHARE) * rate * stretch_slope
        blocks = ratio_slope[:, None] * mixed
        blocks = blocks + blocks.transpose(1, 0, 2)
        bb, bc, cc = 2 * (1 - AREA_SHARE) * self._form
        for axis in (0, 1):
            blocks[axis::2, axis::2] += [[bb, bc], [bc, cc]]
        blocks *= self._weight / soft
        count = len(ratio)
        columns = np.tile(np.arange(4 * count, dtype=np.int32).reshape(4, count).T.ravel(), 4)
        starts = np.arange(0, 16 * count + 1, 4, dtype=np.int32)
        inner = sparse.csr_array((blocks.transpose(0, 2, 1).ravel(), columns, starts))
        return self._spread @ inner @ self._edges

    def _terms(self, layout: np.ndarray) -> tuple[np.ndarray, ...]:
        """The Jacobians' determinants and squared norms, each with its (4, F) gradient by edges."""
        edges = (self._edges @ layout.ravel()).reshape(4, -1)
        bx, by, cx, cy = edges
        bb, bc, cc = self._form
        ratio_slope = np.stack([cy, -cx, -by, bx]) / self._rest_area
        half = np.stack(
            [bb * bx + bc * cx, bb * by + bc * cy, bc * bx + cc * cx, bc * by + cc * cy]
        )
        ratio = bx * ratio_slope[0] + by * ratio_slope[1]
        return ratio, ratio_slope, np.einsum("kf,kf->f", half, edges), 2 * half

    def _softened(self, ratio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A positive substitute for each area ratio, and its derivative."""
        if not self.softness:
            return ratio, np.ones_like(ratio)
        root = np.hypot(ratio, self.softness)
        soft = np.where(ratio > 0, root + ratio, self.softness**2 / (root + np.abs(ratio))) / 2
        return soft, soft / root
