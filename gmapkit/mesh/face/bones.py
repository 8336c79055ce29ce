"""How the skull and jaw move when the skin does.

An anchor is (N,) weights of the skin points over a bone. Offsets are (V, K, 3), for K edits.
"""

from typing import NamedTuple

import numpy as np

from gmapkit.mesh.alignment import rotation_matrices
from gmapkit.mesh.face.anatomy import JAW_HINGE, NOSE_BRIDGE, softmax

MAX_TURNING_RADIUS_MM = 20.0


class Pose(NamedTuple):
    """What the bones do in K edits."""

    jaw: np.ndarray
    """(K,): 1 where the jaw goes with the chin, and 0 where only the chin's skin moves."""
    gaze: np.ndarray
    """(K, 2, 3): rotation vectors of the left and the right eyeball."""
    skull: np.ndarray | None = None
    """(K, V, 3): the part of the face's offsets that the skull shares. An expression has none."""


class Eyeball(NamedTuple):
    ids: np.ndarray
    centre: np.ndarray
    radius: float
    anchor: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, ids: np.ndarray, skin: np.ndarray) -> "Eyeball":
        """It may be a whole ball, or only the cap of one."""
        own = points[ids]
        low, high = own.min(axis=0), own.max(axis=0)
        half = float((high - low)[:2].min()) / 2
        front = np.r_[(low + high)[:2] / 2, high[2]]
        own = front + (own - front) * np.r_[2 * half / (high - low)[:2], 1]
        # Only the outside counts: a modelled iris and lens crowd the front with vertices.
        across = np.linalg.norm(own[:, :2] - front[:2], axis=1)
        outer = own[across > 0.6 * half] if np.ptp(own[across > 0.6 * half, 2]) > 0.1 else own
        squares = np.square(outer - front).sum(axis=1)
        depth, rest = np.linalg.lstsq(np.c_[2 * (front - outer)[:, 2], squares**0], squares)[0]
        depth = depth if depth > 0.5 * half else half
        radius = float(np.sqrt(max(depth**2 + rest, half**2)))
        return cls(ids, front - (0, 0, depth), radius, eye_anchor(skin, front))

    def turning(self, points: np.ndarray, rotations: np.ndarray) -> np.ndarray:
        """(P, K, 3) offsets. A flat cap turns less, or its iris would leave the opening."""
        rotations = rotations * min(1, MAX_TURNING_RADIUS_MM / self.radius)
        turns = rotation_matrices(rotations) - np.eye(3)
        width, height = np.ptp(points[self.ids, :2], axis=0)
        if not 0.9 < height / width < 1.1:  # an oval eye turns within its own outline
            axes = np.array([width, height, min(width, height)])
            turns = turns * axes[:, None] / axes
        return np.einsum("kij,pj->pki", turns, points[self.ids] - self.centre)


def eye_anchor(skin: np.ndarray, front: np.ndarray) -> np.ndarray:
    """Skin over the bone on both sides of the eye whose foremost point is `front`."""
    outwards = np.array([np.sign(front[0]), 1, 1])
    inner, outer = front + outwards * [[-24, 0, 8], [25, 0, -14]]
    return (_around(skin, inner) + _around(skin, outer)) / 2


def skull_anchor(skin: np.ndarray) -> np.ndarray:
    """The bony bridge of the nose."""
    return _around(skin, NOSE_BRIDGE)


def chin_anchor(skin: np.ndarray, mouth_height: float) -> np.ndarray:
    """The underside of the chin, which the lips pull least."""
    x, y, z = skin.T
    # Lower still, the throat of a bust would reach farther than its chin.
    reach = 0.5 * z - 0.87 * np.maximum(y, mouth_height - 50) - np.abs(x) / 2
    return softmax(reach - np.maximum(y - mouth_height + 20, 0))


def jaw_offsets(points: np.ndarray, chin: np.ndarray, chin_offsets: np.ndarray) -> np.ndarray:
    """(P, K, 3) offsets of points on a jaw that turns and slides on its hinge to move the chin."""
    arm = chin - JAW_HINGE
    moved_arm = arm + chin_offsets
    length, moved_length = np.linalg.norm(arm), np.linalg.norm(moved_arm, axis=1, keepdims=True)
    axis = np.cross(arm, chin_offsets) / (length * moved_length)
    cosine = moved_arm @ arm / (length * moved_length[:, 0])

    def turning(vectors: np.ndarray) -> np.ndarray:
        once = np.cross(axis, vectors)
        return once + np.cross(axis, once) / np.maximum(1 + cosine, 1e-6)[:, None]

    return chin_offsets + turning((points - chin)[:, None])


def _around(skin: np.ndarray, place: np.ndarray) -> np.ndarray:
    return softmax(-np.linalg.norm(skin - place, axis=1))
