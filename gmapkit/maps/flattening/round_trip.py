"""The error of mesh -> image -> mesh as a function of the layout, with its gradient."""

import numpy as np
import torch

from gmapkit import ops
from gmapkit.maps.flattening.outline import half_extent
from gmapkit.mesh.topology import triangle_areas

# The loss is sqrt(d² + ROUNDING) + OUTLIER_WEIGHT d², of a distance d in `unit`s.
ROUNDING = 0.1
OUTLIER_WEIGHT = 0.04


class RoundTripError:
    """The mean over vertices of a loss on their distance from where they come back."""

    def __init__(self, points: np.ndarray, faces: np.ndarray, size: tuple[int, int]) -> None:
        self.size = size
        self.unit = 1.0
        """A typical distance."""
        self._half = half_extent(size)
        self._stranded = np.float32(4 * triangle_areas(points, faces).sum() / (size[0] * size[1]))
        self._faces = torch.from_numpy(faces)
        self._corners = np.ascontiguousarray(faces.T)
        self._points = np.ascontiguousarray(points.T, dtype=np.float32)
        self._origin, b, c = self._points[:, self._corners].transpose(1, 0, 2)
        self._b, self._c = b - self._origin, c - self._origin

    def distances(self, layout: np.ndarray) -> np.ndarray:
        return self._evaluate(layout)[0]

    def __call__(self, layout: np.ndarray) -> tuple[float, np.ndarray]:
        return self._evaluate(layout)[1:]

    def _evaluate(self, layout: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        height, width = self.size
        count, pixels = len(layout), layout + self._half
        found = ops.coverage(torch.from_numpy(pixels / (2 * self._half)), self._faces, self.size)
        triangle = found[0].numpy().ravel().astype(np.intp)
        covered = triangle >= 0
        weights = np.ascontiguousarray(found[1].numpy().reshape(-1, 3).T, dtype=np.float32)
        b, c = self._b.take(triangle, axis=1), self._c.take(triangle, axis=1)
        image = self._origin.take(triangle, axis=1) + weights[1] * b + weights[2] * c

        # Bilinear sampling, with the weights shared out among the covered pixels.
        cell = np.clip(pixels.T, 0, [[width - 2], [height - 2]]).astype(np.intp)
        right, upper = (pixels.T - cell).astype(np.float32)
        left, lower = 1 - right, 1 - upper
        taps = cell[1] * width + cell[0] + np.array([[0], [1], [width], [width + 1]])
        usable = covered[taps]
        share = np.stack([left * lower, right * lower, left * upper, right * upper]) * usable
        total = share.sum(axis=0)
        scale = (total > 1e-4) / np.maximum(total, 1e-4)
        share *= scale
        offsets = image.take(taps, axis=1) - self._points[:, None]
        error = np.einsum("dkn,kn->dn", offsets, share)

        # With no covered pixel around it, a vertex reads the nearest one, a few pixels away.
        squared = np.einsum("dn,dn->n", error, error) + (scale == 0) * self._stranded
        squared /= self.unit**2
        length = np.sqrt(squared + ROUNDING)
        value = float(np.mean(length + OUTLIER_WEIGHT * squared, dtype=np.float64))
        pull = error * ((1 / length + 2 * OUTLIER_WEIGHT) / (self.unit**2 * count))

        # A vertex that moves samples elsewhere...
        gain = np.einsum("dkn,dn->kn", offsets, pull) - np.einsum("dn,dn->n", error, pull)
        gain *= usable * scale
        gradient = np.empty((count, 2))
        gradient[:, 0] = (gain[1] - gain[0]) * lower + (gain[3] - gain[2]) * upper
        gradient[:, 1] = (gain[2] - gain[0]) * left + (gain[3] - gain[1]) * right

        # ...and drags the surface past the pixels of its triangles.
        flat = taps.ravel()
        on_pixels = np.stack([np.bincount(flat, (share * d).ravel(), len(covered)) for d in pull])
        along_b, along_c = np.einsum("dp,dp->p", on_pixels, b), np.einsum("dp,dp->p", on_pixels, c)
        corners = self._corners.take(triangle, axis=1)
        x, y = np.ascontiguousarray(layout.T).take(corners, axis=1)
        bx, cx, by, cy = x[1] - x[0], x[2] - x[0], y[1] - y[0], y[2] - y[0]
        area = bx * cy - by * cx
        for axis, slope in enumerate([along_b * cy - along_c * by, along_c * bx - along_b * cx]):
            gradient[:, axis] -= np.bincount(
                corners.ravel(), (weights * (slope / area)).ravel(), count
            )
        return np.sqrt(squared) * self.unit, value, gradient
