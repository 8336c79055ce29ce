"""Finding the tongue among the parts in a mouth, and sticking it out."""

import numpy as np

from gmapkit.mesh import topology
from gmapkit.mesh.face.anatomy import MIDDLE_OF_LIPS, ramp
from gmapkit.mesh.face.extension import Extension
from gmapkit.mesh.face.parts import Kind
from gmapkit.mesh.surface import Surface

BEHIND_LIPS_MM, PAST_LIPS_MM = 32.0, 16.0
REACH_MM = (35.0, 60.0)  # along its surface, from the middle of its back
STRETCHING_MM = (15.0, 55.0)  # from its tip


def tongue_out(head: Extension) -> np.ndarray:
    """(V, 3) offsets, which are zero where the mouth holds no tongue."""
    points, offsets = head.points, np.zeros_like(head.points)
    lower = (head.kinds == Kind.TEETH) & (head.jaw_share > 0.3)
    faces = head.faces[lower[head.faces].all(axis=1)]
    lips = points[head.known & MIDDLE_OF_LIPS.holds(points), 2]
    if not (len(lips) and topology.triangle_areas(points, faces).any()):
        return offsets[head.place]
    # Teeth and gums stand in an arch, so what lies in its middle is the tongue.
    surface, down = Surface(points, faces), np.array([[0, -1.0, 0]])
    above = np.array([[0.1, head.mouth_height + 12, lips.max() - BEHIND_LIPS_MM]])
    if (drop := surface.hit_distances(above, down)[0]) > 35:
        return offsets[head.place]
    back = above + drop * down
    graph, seeds = topology.edge_lengths(points, faces), faces[surface.nearest(back)[1][0]]
    along = topology.distances_from(seeds, graph, REACH_MM[1])
    near = points[along < REACH_MM[0]]
    tip = near[(near[:, 2] - np.abs(near[:, 0])).argmax()]
    forwards = ramp(tip[2] - points[:, 2], *STRETCHING_MM[::-1]) * ramp(along, *REACH_MM[::-1])
    offsets[:, 2] = forwards * (lips.max() + PAST_LIPS_MM - tip[2])
    # It rises over the lower teeth, and droops once it is past the lips.
    droop = 0.02 * (points[:, 2] + offsets[:, 2] - lips.max()).clip(0) ** 2
    offsets[:, 1] = forwards * (head.mouth_height - 1 - tip[1] - droop)
    return offsets[head.place]
