"""Which part of a head is the face. Positions are in a `FacePose`'s millimetres."""

import numpy as np

from gmapkit.mesh import topology
from gmapkit.mesh.face.pose import EYE, MOUTH
from gmapkit.mesh.normals import triangle_normals, vertex_normals
from gmapkit.mesh.surface import Surface, spiral_directions

OPENINGS = {"left eye": EYE, "right eye": EYE * (-1, 1, 1), "mouth": MOUTH}
"""Where each opening lies. Left is the face's own left, +x."""

MIN_CAVITY_MM2 = 150


def is_whole_head(points: np.ndarray, faces: np.ndarray) -> bool:
    """Whether the skin goes on round the back of the skull. A mask with ears and neck does not."""
    behind = points[faces, 2].mean(axis=1) < -140
    return triangle_normals(points, faces[behind])[:, 2].clip(max=0).sum() / 2 < -3000


def distance_from_face(points: np.ndarray) -> np.ndarray:
    """(V,): below 1 from the hairline to under the chin, and back to just before the ears."""
    x, y, z = points.T
    return np.cbrt(np.abs(x / 160) ** 3 + np.abs(y / 100) ** 3 + (np.maximum(-z, 0) / 88) ** 3)


def find_rims(points: np.ndarray, loops: list[np.ndarray]) -> dict[str, int]:
    """The index in `loops` of each of the `OPENINGS` that has a hole."""
    longest: dict[str, tuple[float, int]] = {}
    for index, loop in enumerate(loops):
        length = topology.loop_steps(points, loop).sum()
        if len(loop) >= 4 and 20 < length < 280:
            name = _opening_at(topology.loop_middle(points, loop))
            if name:
                longest[name] = max(longest.get(name, (0, 0)), (length, index))
    return {name: index for name, (_, index) in longest.items()}


def find_cavities(
    points: np.ndarray, faces: np.ndarray, all_faces: np.ndarray, openings: set[str]
) -> np.ndarray:
    """(V,): the vertices of `faces` that lie out of sight behind one of `openings`.

    `all_faces` includes the eyeballs and teeth that hide them.
    """
    x, y, z = points.T
    in_skin = np.bincount(faces.ravel(), minlength=len(points)) > 0
    behind_features = (np.abs(x) < 62) & (y > -85) & (y < 60) & (z < -8)
    # Hair, beards and glasses hide skin too, so only pieces that lie wholly in there count.
    piece = topology.piece_labels(all_faces)
    reaches_out = np.bincount(piece, ~behind_features[all_faces].all(axis=1)) > 0
    scene = np.concatenate([faces, all_faces[~reaches_out[piece]]])
    hidden = _hidden(points, faces, scene, in_skin & behind_features)
    graph = topology.adjacency(faces, len(points))
    share = hidden.astype(float)
    for _ in range(2):  # a ragged rim would have to be forced onto a straight line
        share = (share + graph @ share) / (1 + graph.sum(axis=1))
    hidden = share > 0.55

    edges = topology.half_edges(faces)
    region = topology.group_labels(edges[hidden[edges].all(axis=1)], len(points))
    inside = faces[hidden[faces].all(axis=1)]
    area = np.bincount(region[inside[:, 0]], topology.triangle_areas(points, inside), len(points))
    borders_on_sight = hidden & (graph @ (in_skin & ~hidden) > 0)
    cavities = np.zeros(len(points), dtype=bool)
    for label in np.flatnonzero(area > MIN_CAVITY_MM2):
        entrance = points[borders_on_sight & (region == label)]
        if len(entrance):
            front = entrance[entrance[:, 2] >= np.median(entrance[:, 2])]
            if _opening_at(front.mean(axis=0)) in openings:
                cavities |= region == label
    return cavities


def trim_dangling_triangles(faces: np.ndarray) -> np.ndarray:
    """The indices of the faces left after trimming those that hang on by one edge."""
    kept = np.arange(len(faces))
    for _ in range(3):
        kept = kept[(topology.twins(faces[kept]).reshape(-1, 3) >= 0).sum(axis=1) >= 2]
    return kept


def _opening_at(point: np.ndarray) -> str | None:
    if -19 < point[1] < 16:  # the nostrils
        return None
    reach = {name: np.linalg.norm((point - at) / (25, 28, 35)) for name, at in OPENINGS.items()}
    name = min(reach, key=reach.__getitem__)
    return name if reach[name] < 1 else None


def _hidden(
    points: np.ndarray, faces: np.ndarray, all_faces: np.ndarray, suspect: np.ndarray
) -> np.ndarray:
    """(V,): the suspects that can be seen from hardly any direction in front of the face."""
    scene, normals = Surface(points, all_faces), vertex_normals(points, faces)
    hidden, views = suspect.copy(), np.zeros(len(points), dtype=int)
    for direction in spiral_directions(32, lowest=0.1):
        asked = np.flatnonzero(hidden & (normals @ direction > 0))
        origins = points[asked] + 0.05 * normals[asked]
        views[asked] += ~scene.blocks(origins, np.tile(direction, (len(asked), 1)))
        hidden &= views < 3
    return hidden
