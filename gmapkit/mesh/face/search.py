"""Finds a face on a scan of any pose, size and extent, with no symmetry or openings assumed."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from gmapkit.mesh.alignment import Similarity
from gmapkit.mesh.face.model import load_face_model
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.normals import unit_vectors
from gmapkit.mesh.scan import Samples, Scan, dot

# The square root of a scan's area, from part of a face to a whole body.
SIZES_MM = np.geomspace(120, 1400, 9)
ROLLS = 10
UNSEEN_SCORE = 0.3  # of a point beyond the scan's edge, which speaks neither for nor against
POSES_PER_SIZE, MAX_POSES = 3, 14


def likely_poses(scan: Scan, millimetres_per_unit: float | None = None) -> Iterator[Similarity]:
    """Motions from the face frame to the scan: at its likeliest size first, and then at any."""
    size = np.sqrt(scan.area)
    if millimetres_per_unit is None or not 50 < size * millimetres_per_unit < 5000:
        millimetres_per_unit = 10 ** np.ceil(np.log10(100 / size))
    for _, pose in _search(scan, millimetres_per_unit):
        yield pose
    found = [scored for scale in SIZES_MM / size for scored in _search(scan, scale)]
    for _, pose in sorted(found, key=lambda scored: -scored[0])[:MAX_POSES]:
        yield pose


def _search(scan: Scan, scale: float) -> list[tuple[float, Similarity]]:
    """Try the nose on every bump, in every roll, and keep the best distinct poses."""
    to_mm = Similarity(np.eye(3), np.zeros(3), scale)
    tips, frames = _bumps(scan.sample(5.5 / scale).moved(to_mm))
    samples = scan.sample(3 / scale).moved(to_mm)
    rolls = Rotation.from_rotvec(np.outer(np.arange(ROLLS), [0, 0, 2 * np.pi / ROLLS])).as_matrix()
    rotation = (frames[:, None] @ rolls).reshape(-1, 3, 3)
    poses = Similarity(rotation, tips.repeat(ROLLS, axis=0), np.ones(len(rotation)))
    poses, scores = _refine(poses, samples, 48, (12, 8, 6, 5))
    poses, scores = _refine(
        _take(poses, np.argsort(-scores)[:14]), samples, 200, (6, 5, 5, 4, 4, 4)
    )
    placed = poses.apply(_upper_face().points[:20])
    found: list[tuple[float, Similarity]] = []
    while len(found) < POSES_PER_SIZE and scores[best := scores.argmax()] > 0:
        found.append((float(scores[best]), _take(poses, best).then(to_mm.inverse())))
        scores[np.linalg.norm(placed - placed[best], axis=2).mean(axis=1) < 10] = 0
    return found


def _take(poses: Similarity, index: np.ndarray | np.intp) -> Similarity:
    return Similarity(poses.rotation[index], poses.translation[index], np.take(poses.scale, index))


def _bumps(samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    """The points that stand out most, and for each a rotation that takes +z to its direction."""
    points = samples.points
    neighbours = samples.tree.query(points, min(50, len(points)))[1]
    outwards = points - points[neighbours].mean(axis=1)
    heights = np.abs(dot(outwards, samples.normals))
    tips = []
    for _ in range(min(8 + len(points) // 600, 40)):
        tips.append(heights.argmax())
        heights[np.linalg.norm(points - points[tips[-1]], axis=1) < 16] = -1
    forwards = unit_vectors(outwards[tips])
    across = unit_vectors(np.cross(points[neighbours[tips, -1]] - points[tips], forwards))
    return points[tips], np.stack([across, np.cross(forwards, across), forwards], axis=2)


def _refine(
    poses: Similarity, samples: Samples, count: int, widths: tuple[float, ...]
) -> tuple[Similarity, np.ndarray]:
    """Robust point-to-plane steps on all poses at once, and their scores."""
    probe = _upper_face()
    points, normals = probe.points[:count], probe.normals[:count]
    for width in widths:
        scale = np.asarray(poses.scale)
        placed = poses.apply(points)
        distance, nearest = samples.tree.query(placed, distance_upper_bound=30)
        found = np.isfinite(distance)
        nearest = np.where(found, nearest, 0)
        planes = samples.normals[nearest] @ poses.rotation
        gap = dot((samples.points[nearest] - placed) @ poses.rotation, planes) / scale[:, None]
        facing = dot(planes, normals) ** 2
        seen = found & ~samples.at_rim[nearest]
        weights = seen * facing / (1 + (distance / width) ** 2)
        rows = np.concatenate(
            [np.cross(points, planes) / 40, planes, dot(points, planes)[..., None] / 40], axis=2
        )
        weighted = rows.mT * weights[:, None]
        damping = np.diag([1, 1, 1, 1, 1, 1, 4]) * count / 400
        pull = weighted @ gap[..., None]
        pull[:, 6, 0] -= damping[6, 6] * 40 * np.log(scale)
        step = np.linalg.solve(weighted @ rows + damping, pull)[..., 0]
        turn = Rotation.from_rotvec(step[:, :3] / 40).as_matrix()
        poses = Similarity(turn, step[:, 3:6], np.exp(step[:, 6] / 40)).then(poses)
    matched = found * facing**2 / (1 + (gap / (0.8 * width)) ** 2 + (distance / (3 * width)) ** 4)
    return poses, np.where(found & ~seen, UNSEEN_SCORE, matched).mean(axis=1)


@cache
def _upper_face() -> Samples:
    """The nose, eyes, brows and cheeks, which expressions move least, from the nose tip."""
    model = load_face_model()
    vertices = model.subdivision @ model.mean
    samples = Scan(Mesh(vertices - vertices[vertices[:, 2].argmax()], model.faces)).sample(2)
    distance = np.linalg.norm(samples.points - [0, 18, -15], axis=1)
    chosen = np.flatnonzero((distance < 58) & (samples.points[:, 1] > -22))
    # Shuffled, with the nose drawn more often, so that any leading part will do.
    sampling_keys = np.random.default_rng(0).exponential(size=len(chosen))
    return samples.take(chosen[np.argsort(sampling_keys * (10 + distance[chosen]) ** 2)])
