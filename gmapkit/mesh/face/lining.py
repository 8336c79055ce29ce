"""The mouth's lining, which a lip that turns outwards would otherwise swing through the skin."""

import numpy as np
from scipy import sparse

from gmapkit.mesh.face.anatomy import ramp
from gmapkit.mesh.neighbours import PointTree

LIP_MM = 5.0  # skin this near the line of the lips could be of either one
THICKNESS_MM = (4.0, 30.0)
NEIGHBOURS = 12
MAX_SQUEEZE = 0.4


class Lining:
    """The `cavity` (V,) bool vertices, each with the skin of the `face` that lies over it."""

    def __init__(
        self,
        points: np.ndarray,
        face: np.ndarray,
        cavity: np.ndarray,
        jaw_share: np.ndarray,
        mouth_height: float,
    ) -> None:
        self._sides = []
        height = points[face, 1] - mouth_height
        for skin, share in (
            (face[height > LIP_MM], 1 - jaw_share),
            (face[height < -LIP_MM], jaw_share),
        ):
            ids = np.flatnonzero(cavity & (share > 0.5))
            if not len(ids) or len(skin) < NEIGHBOURS:
                continue
            distances, nearest = PointTree(points[skin]).neighbours(points[ids], NEIGHBOURS)
            # The farthest neighbour has no weight, so that none jumps in or out.
            weights = distances[:, -1:] - distances + 1e-9
            weights /= weights.sum(axis=1, keepdims=True)
            entries = weights.ravel(), skin[nearest].ravel(), NEIGHBOURS * np.arange(len(ids) + 1)
            over = sparse.csr_array(entries, shape=(len(ids), len(points)))
            flesh = over @ points - points[ids]
            thickness = np.linalg.norm(flesh, axis=1, keepdims=True).clip(1e-6)
            sure = ramp(share[ids, None], 0.5, 0.9) * ramp(thickness, 0, THICKNESS_MM[0])
            sure *= ramp(thickness, THICKNESS_MM[1], THICKNESS_MM[1] - 10)
            self._sides.append((ids, over, flesh / thickness, MAX_SQUEEZE * thickness, sure))

    def hold(self, moved: np.ndarray) -> None:
        """Correct the (V, K, 3) offsets."""
        for ids, over, outwards, allowed, sure in self._sides:
            skin = (over @ moved.reshape(len(moved), -1)).reshape(len(ids), -1, 3)
            squeeze = np.einsum("vki,vi->vk", moved[ids] - skin, outwards)
            moved[ids] -= (sure * (squeeze - allowed).clip(0))[..., None] * outwards[:, None]
