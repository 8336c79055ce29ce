"""How the skull and jaw move when the skin does.

An anchor is (N,) weights of the skin points over a bone. Offsets are (V, K, 3), for K edits.
"""

import numpy as np

from gmapkit.mesh.face.anatomy import JAW_HINGE, NOSE_BRIDGE, softmax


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
