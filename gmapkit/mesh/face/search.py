"""Proposes where a face may be on a scan, by laying a rigid upper face on its bumps."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from gmapkit.mesh.alignment import Similarity, rotation_matrices
from gmapkit.mesh.face.anatomy import NOSTRILS, nose_tip
from gmapkit.mesh.face.model import load_face_model
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.normals import dot, unit_vectors
from gmapkit.mesh.scan import Samples, Scan
from gmapkit.mesh.symmetry import MirrorPlane
from gmapkit.mesh.threads import each

# The square root of a scan's area, from part of a face to a whole body.
SIZES_MM = np.geomspace(120, 1400, 9)
HEAD_MM, EARLY_POSES = 600, 2  # a head with shoulders is smaller
ROLLS = 10
BUMP_SPACING_MM = 16
UNSEEN_SCORE = 0.3  # of a point beyond the scan's edge, which is no evidence either way
# From a start on the mirror plane, stylized faces score more than this, and most solids less.
MIN_MIRRORED_SCORE = 0.35
POSES_PER_SIZE, MAX_POSES = 3, 14
# The rigid face is the skin within this distance of the middle of the nose.
PROBE_CENTRE, PROBE_RADIUS_MM = (0, 18, -15), 58
LEVER_MM = 40  # weighs a step's turn and growth against its shift

Scored = tuple[float, Similarity]


class Hints(NamedTuple):
    """What is known of a scan. Each hint narrows the search."""

    millimetres_per_unit: float | None = None
    plane: MirrorPlane | None = None
    """The face's mirror plane."""
    rotation: np.ndarray | None = None
    """(3, 3): roughly the face frame's axes, as columns."""


def likely_poses(scan: Scan, hints: Hints) -> Iterator[Similarity]:
    """Motions from the face frame to the scan: at its likeliest size first, and then at any."""
    size, likeliest = np.sqrt(scan.area), hints.millimetres_per_unit
    if likeliest is None or not 50 < size * likeliest < 5000:
        likeliest = 10 ** np.ceil(np.log10(100 / size))
    # On a mirror plane all sizes are cheap to try, and then the units cannot sway the result.
    if not hints.plane:
        yield from _best(_search(scan, likeliest, hints))

    def at_sizes(sizes: np.ndarray) -> list[Scored]:
        searches = each(lambda scale: _search(scan, scale, hints), list(sizes / size))
        return [scored for found in searches for scored in found]

    # A search takes time in step with the area, so a head's sizes are tried before a body's.
    found = at_sizes(SIZES_MM[SIZES_MM < HEAD_MM])
    early = [] if hints.plane else _best(found)[:EARLY_POSES]
    yield from early
    found += at_sizes(SIZES_MM[SIZES_MM >= HEAD_MM])
    yield from (pose for pose in _best(found) if pose not in early)


def _best(found: list[Scored]) -> list[Similarity]:
    return [pose for _, pose in sorted(found, key=lambda scored: -scored[0])[:MAX_POSES]]


def _search(scan: Scan, scale: float, hints: Hints) -> list[Scored]:
    """Try the nose on every bump, in every roll, and keep the best distinct poses."""
    to_mm = Similarity(np.eye(3), np.zeros(3), scale)
    plane = hints.plane and MirrorPlane(hints.plane.normal, hints.plane.offset * scale)
    tips, frames = _bumps(scan.sample(5.5 / scale).moved(to_mm), plane)
    count, floor = (2, MIN_MIRRORED_SCORE) if plane else (ROLLS, 0)
    if hints.rotation is not None:
        frames, count, floor = np.broadcast_to(hints.rotation, frames.shape), 1, 0
    rolls = rotation_matrices(np.outer(np.arange(count), [0, 0, 2 * np.pi / count]))
    rotation = (frames[:, None] @ rolls).reshape(-1, 3, 3)
    poses = Similarity(rotation, tips.repeat(count, axis=0), np.ones(len(rotation)))
    samples = scan.sample(3 / scale).moved(to_mm)
    poses, scores = _refine(poses, samples, 48, (12, 8, 6, 5))
    poses = _take(poses, np.argsort(-scores)[:MAX_POSES])
    poses, scores = _refine(poses, samples, 200, (6, 5, 5, 4, 4, 4))
    placed = poses.apply(_upper_face().points[:20])
    found: list[Scored] = []
    while len(found) < POSES_PER_SIZE and scores[best := scores.argmax()] > floor:
        found.append((float(scores[best]), _take(poses, best).then(to_mm.inverse())))
        scores[np.linalg.norm(placed - placed[best], axis=2).mean(axis=1) < 10] = 0
    return found


def _take(poses: Similarity, index: np.ndarray | np.intp) -> Similarity:
    return Similarity(poses.rotation[index], poses.translation[index], np.take(poses.scale, index))


def _bumps(samples: Samples, plane: MirrorPlane | None) -> tuple[np.ndarray, np.ndarray]:
    """The points that stand out most, and for each a rotation that takes +z to its direction.

    With a mirror plane, they lie on it, and each rotation takes +x to its normal.
    """
    points, normals = samples.points, samples.normals
    if plane:
        gaps = np.abs(points @ plane.normal - plane.offset)
        near = gaps < gaps.min() + 0.7 * samples.spacing
        points, normals = (points + plane.reflect(points))[near] / 2, normals[near]
    neighbours = samples.tree.neighbours(points, min(50, len(samples.points)))[1]
    outwards = points - np.stack([axis[neighbours].mean(axis=1) for axis in samples.points.T], 1)
    heights = np.abs(dot(outwards, normals))
    tips = []
    for _ in range(min(8 + len(samples.points) // 600, 40)):
        tips.append(heights.argmax())
        apart = points - points[tips[-1]]
        heights[dot(apart, apart) < BUMP_SPACING_MM**2] = -1
    sideways = np.cross(samples.points[neighbours[tips, -1]] - points[tips], outwards[tips])
    across = np.broadcast_to(plane.normal, sideways.shape) if plane else unit_vectors(sideways)
    up = unit_vectors(np.cross(outwards[tips], across))
    return points[tips], np.stack([across, up, np.cross(across, up)], axis=2)


def _refine(
    poses: Similarity, samples: Samples, count: int, widths: tuple[float, ...]
) -> tuple[Similarity, np.ndarray]:
    """Robust point-to-plane steps on all poses at once, and their scores."""
    probe = _upper_face()
    points, normals = probe.points[:count], probe.normals[:count]
    for width in widths:
        scale = np.asarray(poses.scale)
        placed = poses.apply(points)
        distance, nearest = samples.tree.nearest(placed, reach=30)
        found = np.isfinite(distance)
        nearest = np.where(found, nearest, 0)
        planes = samples.normals[nearest] @ poses.rotation
        gap = dot((samples.points[nearest] - placed) @ poses.rotation, planes) / scale[:, None]
        facing = dot(planes, normals) ** 2
        seen = found & ~samples.at_rim[nearest]
        weights = seen * facing / (1 + (distance / width) ** 2)
        rows = np.concatenate(
            [
                np.cross(points, planes) / LEVER_MM,
                planes,
                dot(points, planes)[..., None] / LEVER_MM,
            ],
            axis=2,
        )
        weighted = rows.mT * weights[:, None]
        damping = np.diag([1, 1, 1, 1, 1, 1, 4]) * count / 400
        pull = weighted @ gap[..., None]
        pull[:, 6, 0] -= damping[6, 6] * LEVER_MM * np.log(scale)
        step = np.linalg.solve(weighted @ rows + damping, pull)[..., 0]
        turn = rotation_matrices(step[:, :3] / LEVER_MM)
        poses = Similarity(turn, step[:, 3:6], np.exp(step[:, 6] / LEVER_MM)).then(poses)
    matched = found * facing**2 / (1 + (gap / (0.8 * width)) ** 2 + (distance / (3 * width)) ** 4)
    return poses, np.where(found & ~seen, UNSEEN_SCORE, matched).mean(axis=1)


@cache
def _upper_face() -> Samples:
    """The nose, eyes, brows and cheeks, which expressions move least, from the nose tip."""
    model = load_face_model()
    vertices = model.subdivision @ model.mean
    samples = Scan(Mesh(vertices - nose_tip(vertices), model.faces)).sample(2)
    distance = np.linalg.norm(samples.points - PROBE_CENTRE, axis=1)
    chosen = np.flatnonzero(
        (distance < PROBE_RADIUS_MM) & (samples.points[:, 1] > NOSTRILS.low[1] - 3)
    )
    # Shuffled, with the nose drawn more often, so that any prefix is a fair sample.
    sampling_keys = np.random.default_rng(0).exponential(size=len(chosen))
    return samples.take(chosen[np.argsort(sampling_keys * (10 + distance[chosen]) ** 2)])
