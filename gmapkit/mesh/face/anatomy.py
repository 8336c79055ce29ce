"""Rough places on a face, and how the bones under the skin move when the skin does.

Points are in the face frame, in millimetres from the nose tip. Offsets are (V, K, 3): K edits.
"""

import numpy as np

USUAL_MOUTH_HEIGHT = -34.0
JAW_HINGE = np.array([0.0, 10.0, -110.0])


def nose_tip(skin: np.ndarray) -> np.ndarray:
    """The foremost point near the middle of (N, 3) skin in the face frame, put on x = 0."""
    low, high = np.quantile(skin[:, 1], [0.3, 0.8])
    off_centre = np.maximum(np.abs(skin[:, 0]) - 10, 0)
    off_centre += np.abs(skin[:, 1] - skin[:, 1].clip(low, high))
    return _softmax(skin[:, 2] - 3 * off_centre) @ skin * (0, 1, 1)


def ramp(values: np.ndarray, zero: float, one: float) -> np.ndarray:
    """A smooth step from 0, where `values` reach `zero`, to 1, where they reach `one`."""
    share = ((values - zero) / (one - zero)).clip(0, 1)
    return share * share * (3 - 2 * share)


def near_lips(points: np.ndarray) -> np.ndarray:
    x, y, z = points.T
    return (np.abs(x) < 42) & (y > -75) & (y < -19) & (z > -60)


def in_mouth(points: np.ndarray) -> np.ndarray:
    x, y, z = points.T
    return (np.abs(x) < 50) & (y > -100) & (y < 5) & (z > -140)


def is_eyeball(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Which (P, 3) boxes hold an eyeball, cornea or iris. Lashes and brows are not round."""
    (x, y, z), (width, height, _) = (low + high).T / 2, (high - low).T
    placed = (np.abs(x) > 18) & (np.abs(x) < 50) & (y > 12) & (y < 58) & (z > -70)
    return placed & (width > 3) & (width < 45) & (np.abs(width - height) < 0.15 * width)


# An anchor is (N,) weights of skin points. They are soft, since a choice of the nearest few
# would jump with the last digit of a symmetric mesh.


def eye_anchor(skin: np.ndarray, front: np.ndarray) -> np.ndarray:
    """Skin over the bone on both sides of the eye whose foremost point is `front`."""
    outwards = np.array([np.sign(front[0]), 1, 1])
    inner, outer = front + outwards * [[-24, 0, 8], [25, 0, -14]]
    return (_around(skin, inner) + _around(skin, outer)) / 2


def skull_anchor(skin: np.ndarray) -> np.ndarray:
    """The bony bridge of the nose."""
    return _around(skin, np.array([0, 24, -13]))


def chin_anchor(skin: np.ndarray, mouth_height: float) -> np.ndarray:
    """The underside of the chin, which the lips pull least."""
    x, y, z = skin.T
    # Lower still, the throat of a bust would reach farther than its chin.
    reach = 0.5 * z - 0.87 * np.maximum(y, mouth_height - 50) - np.abs(x) / 2
    return _softmax(reach - np.maximum(y - mouth_height + 20, 0))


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
    return _softmax(-np.linalg.norm(skin - place, axis=1))


def _softmax(millimetres: np.ndarray) -> np.ndarray:
    weights = np.exp(millimetres - millimetres.max())
    return weights / weights.sum()
