"""Where things are on a typical adult face.

Everything is in the face frame: millimetres from the nose tip, with +x to the face's own left,
+y up and +z out of the face. A paired place is given for the left side.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

MIRROR = np.array([-1, 1, 1])

NOSE_TIP = np.zeros(3)
NOSE_WING = np.array([16.0, -2, -18])
NOSE_BRIDGE = np.array([0.0, 24, -13])
BROW = np.array([28.0, 51, -22])
EYE = np.array([32.0, 31, -31])
MOUTH = np.array([0.0, -34, -21])
JAW_HINGE = np.array([0.0, 10, -110])
OPENINGS = {"left eye": EYE, "right eye": EYE * MIRROR, "mouth": MOUTH}


class Box(NamedTuple):
    low: tuple[float, float, float]
    high: tuple[float, float, float]

    def holds(self, points: np.ndarray) -> np.ndarray:
        return np.all((points > self.low) & (points < self.high), axis=-1)


FACE = Box((-60, -80, -65), (60, 70, 20))
UPPER_FACE = Box((-55, -25, -55), (55, 60, 20))  # which expressions move least
FEATURES = {
    "nose": Box((-20, -14, -35), (20, 25, 20)),
    "right eye": Box((-52, 18, -55), (-12, 55, 0)),
    "left eye": Box((12, 18, -55), (52, 55, 0)),
    "mouth": Box((-35, -50, -40), (35, -16, 10)),
    "chin": Box((-30, -85, -45), (30, -50, 10)),
}
LIDS = Box((15, 21, -55), (45, 41, 0))
EYES_AND_MOUTH = Box((-60, -60, -60), (60, 70, 20))
BEHIND_EYES_AND_MOUTH = Box((-62, -85, -np.inf), (62, 60, -8))
NOSTRILS = Box((-np.inf, -19, -np.inf), (np.inf, 16, np.inf))
LIPS = Box((-42, -75, -60), (42, -19, np.inf))
MIDDLE_OF_LIPS = Box((-20, -60, -60), (20, -19, np.inf))
INSIDE_MOUTH = Box((-50, -100, -140), (50, 5, np.inf))
EYEBALL_CENTRES = Box((18, 12, -70), (50, 58, np.inf))
ORBIT = Box((2, 5, -75), (70, 60, 10))
UNDER_GLASSES = Box((-1, 2, -50), (19, 44, 20))  # where their bridge and pads rest
FACE_HAIR = Box((-72, -110, -100), (72, 70, 30))
BEARD = Box((-100, -400, -135), (100, 55, 100))
BACK_OF_HEAD = Box((-np.inf, -np.inf, -np.inf), (np.inf, np.inf, -140))

# The parts to which an edit can be confined, as weights from 0 to 1 at (N, 3) points.
REGIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "upper": lambda points: ramp(points[:, 1], -5, 20),
    "lower": lambda points: ramp(points[:, 1], 20, -5),
    "left": lambda points: ramp(points[:, 0], -20, 20),
    "right": lambda points: ramp(points[:, 0], 20, -20),
    "brows": lambda points: ramp(points[:, 1], EYE[1] + 5, BROW[1] - 1),
    "eyes": lambda points: _oval(points, EYE[0], EYE[1] + 2, 22, 13),
    "nose": lambda points: _oval(points, 0, 8, 20, 20),
    "mouth": lambda points: _oval(points, 0, MOUTH[1] - 2, 40, 22),
}


def nose_tip(skin: np.ndarray) -> np.ndarray:
    """The foremost point near the middle of a face's (N, 3) skin, put on x = 0.

    The skin must be upright, in millimetres and centred on x = 0. Its y and z may start anywhere.
    """
    low, high = np.quantile(skin[:, 1], [0.3, 0.8])
    off_centre = np.maximum(np.abs(skin[:, 0]) - 10, 0)
    off_centre += np.abs(skin[:, 1] - skin[:, 1].clip(low, high))
    return softmax(skin[:, 2] - 3 * off_centre) @ skin * (0, 1, 1)


def distance_from_face(points: np.ndarray) -> np.ndarray:
    """(V,): below 1 from the hairline to under the chin, and back to just before the ears."""
    x, y, z = points.T
    return np.cbrt(np.abs(x / 157) ** 3 + np.abs(y / 98) ** 3 + (np.maximum(-z, 0) / 86) ** 3)


def one_side(points: np.ndarray) -> np.ndarray:
    """(N, 3) points with those of the right side mirrored onto the left."""
    return np.column_stack([np.abs(points[:, 0]), points[:, 1:]])


def ramp(values: np.ndarray, zero: float, one: float) -> np.ndarray:
    """A smooth step from 0, where `values` reach `zero`, to 1, where they reach `one`."""
    share = ((values - zero) / (one - zero)).clip(0, 1)
    return share * share * (3 - 2 * share)


def softmax(millimetres: np.ndarray) -> np.ndarray:
    """Weights that pick the largest values. A hard choice would jump with a rounding error."""
    weights = np.exp(millimetres - millimetres.max())
    return weights / weights.sum()


def _oval(points: np.ndarray, x: float, y: float, width: float, height: float) -> np.ndarray:
    radius = np.hypot((np.abs(points[:, 0]) - x) / width, (points[:, 1] - y) / height)
    return ramp(radius, 1.6, 1.0)
