"""The eyes and mouth of a mesh: holes with a rim, or cavities. Points are in the face frame."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from gmapkit.mesh import topology
from gmapkit.mesh.alignment import Similarity, rigid_fit
from gmapkit.mesh.face.anatomy import BEHIND_EYES_AND_MOUTH, NOSTRILS, OPENINGS
from gmapkit.mesh.normals import vertex_normals
from gmapkit.mesh.surface import Surface, spiral_directions
from gmapkit.mesh.symmetry import MirrorPlane

RIM_LENGTHS_MM = (20, 280)
OPENING_REACH_MM = (25, 28, 35)  # how far one may lie from its usual place, along x, y and z
MAX_HOLES_TRIED = 12
MIN_CAVITY_MM2 = 150
# A vertex is hidden unless it can be seen from this many of the directions in front of the face.
MIN_VIEWS, VIEWS = 3, 32


def poses_from_holes(
    surface: Surface, loops: list[np.ndarray], plane: MirrorPlane
) -> Iterator[Similarity]:
    """A pose for each central hole that lies like a mouth below a mirrored pair of eye holes."""
    vertices, normal = surface.vertices, plane.normal
    holes = [
        (topology.loop_steps(vertices, loop).sum(), topology.loop_middle(vertices, loop))
        for loop in loops
    ]
    holes = sorted(holes, key=lambda hole: -hole[0])[:MAX_HOLES_TRIED]
    for (eye_length, eye), (mouth_length, mouth) in product(holes, holes):
        twin, half_span = plane.reflect(eye), eye @ normal - plane.offset
        bridge = (eye + twin) / 2
        if (
            0.6 * half_span < eye_length < 4.5 * half_span
            and 1.2 * half_span < mouth_length < 7 * half_span
            and 1.2 * half_span < np.linalg.norm(bridge - mouth) < 3.5 * half_span
            and abs(mouth @ normal - plane.offset) < 0.4 * half_span
            and any(np.linalg.norm(other - twin) < 0.3 * half_span for _, other in holes)
            # Ear holes have the whole skull between them.
            and np.linalg.norm(surface.nearest(bridge)[0] - bridge) < 0.7 * half_span
        ):
            # A mask faces along its mean normal, and a closed head away from its centre.
            outwards = np.average(surface.normals, axis=0, weights=surface.areas)
            outwards += (mouth - surface.centre) / surface.radius
            is_left = np.cross(normal, bridge - mouth) @ outwards > 0
            places = [eye, twin, mouth] if is_left else [twin, eye, mouth]
            yield rigid_fit(list(OPENINGS.values()), places, scale=True)


def find_rims(points: np.ndarray, loops: list[np.ndarray]) -> dict[str, int]:
    """The index in `loops` of each of the `OPENINGS` that has a hole."""
    longest: dict[str, tuple[float, int]] = {}
    for index, loop in enumerate(loops):
        length = topology.loop_steps(points, loop).sum()
        if len(loop) >= 4 and RIM_LENGTHS_MM[0] < length < RIM_LENGTHS_MM[1]:
            name = _opening_at(topology.loop_middle(points, loop))
            if name:
                longest[name] = max(longest.get(name, (0, 0)), (length, index))
    return {name: index for name, (_, index) in longest.items()}


def find_cavities(points: np.ndarray, faces: np.ndarray, all_faces: np.ndarray) -> np.ndarray:
    """(V,): the vertices of `faces` that lie out of sight behind an opening with no rim.

    `all_faces` includes the eyeballs and teeth that hide them.
    """
    closed = set(OPENINGS) - set(find_rims(points, topology.boundary_loops(faces)))
    cavities = np.zeros(len(points), dtype=bool)
    if not closed:
        return cavities
    in_skin = np.bincount(faces.ravel(), minlength=len(points)) > 0
    behind_features = BEHIND_EYES_AND_MOUTH.holds(points)
    # Hair, beards and glasses hide skin too, so only pieces wholly behind the face may hide it.
    piece = topology.piece_labels(all_faces)
    reaches_out = np.bincount(piece, ~behind_features[all_faces].all(axis=1)) > 0
    scene = np.concatenate([faces, all_faces[~reaches_out[piece]]])
    hidden = _hidden(points, faces, scene, in_skin & behind_features)
    graph = topology.adjacency(faces, len(points))
    share = hidden.astype(float)
    for _ in range(2):  # smoothing, since the cut becomes a rim that a map lays straight
        share = (share + graph @ share) / (1 + graph.sum(axis=1))
    hidden = share > 0.55

    edges = topology.half_edges(faces)
    region = topology.group_labels(edges[hidden[edges].all(axis=1)], len(points))
    inside = faces[hidden[faces].all(axis=1)]
    area = np.bincount(region[inside[:, 0]], topology.triangle_areas(points, inside), len(points))
    borders_on_sight = hidden & (graph @ (in_skin & ~hidden) > 0)
    for label in np.flatnonzero(area > MIN_CAVITY_MM2):
        entrance = points[borders_on_sight & (region == label)]
        if len(entrance):
            front = entrance[entrance[:, 2] >= np.median(entrance[:, 2])]
            if _opening_at(front.mean(axis=0)) in closed:
                cavities |= region == label
    return cavities


def _opening_at(point: np.ndarray) -> str | None:
    if NOSTRILS.holds(point):
        return None
    reach = {name: np.linalg.norm((point - at) / OPENING_REACH_MM) for name, at in OPENINGS.items()}
    name = min(reach, key=reach.__getitem__)
    return name if reach[name] < 1 else None


def _hidden(
    points: np.ndarray, faces: np.ndarray, all_faces: np.ndarray, suspect: np.ndarray
) -> np.ndarray:
    """(V,): the suspects that can be seen from hardly any direction in front of the face."""
    scene, normals = Surface(points, all_faces), vertex_normals(points, faces)
    hidden, views = suspect.copy(), np.zeros(len(points), dtype=int)
    for direction in spiral_directions(VIEWS, lowest=0.1):
        asked = np.flatnonzero(hidden & (normals @ direction > 0))
        origins = points[asked] + 0.05 * normals[asked]
        views[asked] += ~scene.blocks(origins, np.tile(direction, (len(asked), 1)))
        hidden &= views < MIN_VIEWS
    return hidden
