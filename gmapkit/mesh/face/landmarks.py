"""Named points of the face, and the lines of its lids and lips, as vertices of the sample face."""

from functools import cache
from typing import NamedTuple

import numpy as np

from gmapkit.mesh import topology
from gmapkit.mesh.face import anatomy
from gmapkit.mesh.face.model import load_face_model
from gmapkit.mesh.face.openings import find_rims

FIRST_FIVE = (
    "nose_tip",
    "left_eye_outer",
    "right_eye_outer",
    "left_mouth_corner",
    "right_mouth_corner",
)
"""The landmarks to ask of a user: they give a face's pose and proportions."""
# How many rings of vertices out from the sample face's rims its lids meet, and its corners show.
MARGIN_RING, CORNER_RING = 2, 5


class Outline(NamedTuple):
    """An opening's upper and lower line, each from the face's right to its left."""

    upper: np.ndarray
    lower: np.ndarray


@cache
def outlines() -> dict[str, Outline]:
    """The vertices where each of `anatomy.OPENINGS` closes. The lower lip ends there."""
    lines = _rings(MARGIN_RING)
    return lines | {"mouth": lines["mouth"]._replace(lower=_rings(0)["mouth"].lower)}


def _rings(ring: int) -> dict[str, Outline]:
    points, faces = _sample_face()
    loops, graph = topology.boundary_loops(faces), topology.adjacency(faces, len(points))
    found = {}
    for name, index in find_rims(points, loops).items():
        hops = topology.distances_from(loops[index], graph)
        band = faces[((hops >= ring) & (hops <= ring + 2))[faces].all(axis=1)]
        loop = next(loop for loop in topology.boundary_loops(band) if (hops[loop] == ring).all())
        loop = np.roll(loop, -points[loop, 0].argmin())
        turn = points[loop, 0].argmax()
        lines = loop[: turn + 1], np.r_[loop[0], loop[: turn - 1 : -1]]
        found[name] = Outline(*sorted(lines, key=lambda line: -points[line, 1].mean()))
    return found


@cache
def named_vertices() -> dict[str, int]:
    """Left and right are the face's own."""
    points, _ = _sample_face()
    x, y, z = points.T
    lines = _rings(CORNER_RING)

    def middle(line: np.ndarray) -> int:
        return line[np.abs(x[line] - x[line[[0, -1]]].mean()).argmin()]

    def nearest(place: np.ndarray) -> int:
        return int(np.linalg.norm(points - place, axis=1).argmin())

    off_centre = 10 * np.abs(x)
    named = {
        "nose_tip": nearest(anatomy.NOSE_TIP),
        "nose_bridge": (z + off_centre + 1000 * (np.abs(y - anatomy.EYE[1] - 5) > 10)).argmin(),
        "chin": (z - 0.6 * y - off_centre - 100 * (y > -55)).argmax(),
        "upper_lip": middle(lines["mouth"].upper),
        "lower_lip": middle(lines["mouth"].lower),
    }
    for side, end in (("left", -1), ("right", 0)):
        eye = lines[f"{side} eye"]
        named |= {
            f"{side}_eye_outer": eye.upper[end],
            f"{side}_eye_inner": eye.upper[-1 - end],
            f"{side}_eye_top": middle(eye.upper),
            f"{side}_eye_bottom": middle(eye.lower),
            f"{side}_mouth_corner": lines["mouth"].upper[end],
        }
    return {name: int(vertex) for name, vertex in named.items()}


def _sample_face() -> tuple[np.ndarray, np.ndarray]:
    model = load_face_model()
    points = model.subdivision @ model.mean
    return points - anatomy.nose_tip(points), model.faces
