"""A scaffold: extra triangles that make the face a disk, which Tutte's embedding cannot flip.

They stay while the layout improves, so that no rim or border can cross itself.
"""

from typing import NamedTuple

import numpy as np

from gmapkit.maps.flattening.outline import Sides, chord_ends
from gmapkit.mesh import topology
from gmapkit.mesh.face.region import FaceRegion
from gmapkit.mesh.normals import vertex_normals


class Scaffold(NamedTuple):
    """The region's vertices and triangles, followed by the scaffold's."""

    points: np.ndarray
    faces: np.ndarray
    mirror: np.ndarray
    border: Sides


def scaffold(region: FaceRegion, border: Sides) -> Scaffold:
    """Cap every hole with a fan, and fill the notches of a ragged border."""
    points, loop = region.points, region.border
    # A triangle with all its corners on one side would have no area. So the ends of its chord stay
    # inside, and scaffold vertices take their places on the square.
    graph = topology.adjacency(region.faces, len(points))
    on_chord = chord_ends(graph, [border], region.mirror)[loop]
    notches, outer = loop[on_chord], np.arange(len(points))
    outer[notches] = len(points) + np.arange(len(notches))
    ahead, behind = np.roll(loop, -1), np.roll(loop, 1)
    outwards = np.cross(points[ahead] - points[behind], vertex_normals(points, region.faces)[loop])
    fillers = (
        np.stack([ahead, loop, outer[loop]], axis=1)[on_chord],
        np.stack([ahead, outer[loop], outer[ahead]], axis=1)[np.roll(on_chord, -1)],
    )
    twins = np.where(np.isin(region.mirror[notches], notches), outer[region.mirror[notches]], -1)

    holes, count = [*region.rims.values(), *region.other_holes], len(points) + len(notches)
    caps = (topology.cap(hole, count + k) for k, hole in enumerate(holes))
    middles = (points[hole].mean(axis=0) for hole in holes)
    return Scaffold(
        np.vstack([points, (points[loop] + 0.15 * outwards)[on_chord], *middles]),
        np.vstack([region.faces, *fillers, *caps]),
        np.concatenate([region.mirror, twins, np.full(len(holes), -1)]),
        {side: outer[run] for side, run in border.items()},
    )
