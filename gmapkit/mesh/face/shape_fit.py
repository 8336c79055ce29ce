"""Fits a linear model of identity and expression, with its pose, to a scan."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gmapkit import _mesh_native
from gmapkit.mesh.alignment import IDENTITY, Similarity, rotation_matrices
from gmapkit.mesh.correspondence import NO_LANDMARKS, Landmarks, Matcher, Pairs
from gmapkit.mesh.face.search import UNSEEN_SCORE
from gmapkit.mesh.neighbours import PointTree
from gmapkit.mesh.normals import dot, vertex_normals
from gmapkit.mesh.threads import together

OBSERVATIONS = 120  # the errors of neighbouring pairs are correlated, so all count as this many
LANDMARK_MM = 0.6
ACTION_SPREAD = 0.25
SCALE_SPREAD = 0.05
RIM_WEIGHT = 20
BEND_MM = 8  # see `Matcher`
# A rough fit: the misfit in mm that each step still trusts, and the vertices that it matches.
COARSE_WIDTHS, COARSE_PROBES = (8, 6, 5, 4, 3, 3), 600


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """A face is `mean + modes @ weights`, in the face frame.

    The first modes are the facial actions `actions`, of which the mean already has `resting`. The
    rest have weights of unit variance, and the first `coarse` modes suffice for a rough fit.
    Weights may go on past the modes, to W `warps` along each of x, y and z. Those are numbers for
    each vertex: the first row serves x, and the second both y and z.
    """

    mean: np.ndarray  # (V, 3)
    faces: np.ndarray
    modes: np.ndarray  # (V, 3, K) float32
    warps: np.ndarray  # (V, 2, W) float32
    actions: tuple[str, ...]
    resting: np.ndarray
    coarse: int
    at_rim: np.ndarray  # (V,)
    openings: np.ndarray  # the vertices on the rims of eyes and mouth
    probes: np.ndarray  # vertices in random order: any leading part is spread over the face

    @property
    def weight_count(self) -> int:
        return self.modes.shape[2] + 3 * self.warps.shape[2]

    def shape(self, weights: np.ndarray) -> np.ndarray:
        count = self.modes.shape[2]
        own, warping = np.split(weights.astype(np.float32), [count])
        offsets = (self.modes.reshape(-1, count)[:, : len(own)] @ own).reshape(-1, 3)
        if len(warping):
            for axis, part in enumerate(warping.reshape(3, -1)):
                offsets[:, axis] += self.warps[:, min(axis, 1)] @ part
        return self.mean + offsets


class Fit(NamedTuple):
    pose: Similarity
    weights: np.ndarray
    score: float = 0.0  # the share of the face that lies on the scan
    landmark_misses: np.ndarray = np.empty(0)


class Target(NamedTuple):
    """The scan in mm, roughly in the face frame."""

    matcher: Matcher
    rim: PointTree | None
    landmarks: Landmarks


def fit_shape(
    model: ShapeModel, target: Target, fit: Fit, widths: tuple[float, ...], probes: int
) -> Fit:
    """One Gauss-Newton step for each of `widths`, the misfit in mm that is still trusted.

    As many modes take part as `fit` has weights.
    """
    ids = model.probes[:probes]
    for width in widths:
        shape = model.shape(fit.weights)
        points = fit.pose.apply(shape)
        normals = vertex_normals(points, model.faces)
        forward, off_edge = target.matcher.onto_scan(ids, points, normals, width)
        backward = target.matcher.onto_template(probes, points, normals, model.at_rim, width)
        pairs = forward.joined(backward).times(OBSERVATIONS / (2 * len(ids)))
        pairs = pairs.joined(_rim_pairs(model, target, points, width)).times((2.5 / width) ** 2)
        pins = target.landmarks.pairs(points, 3 * width).times(LANDMARK_MM**-2)
        fit, system = _step(model, shape, fit, pairs.joined(pins))
    score = float(np.where(off_edge, UNSEEN_SCORE, forward.weights).mean())
    return fit._replace(score=score, landmark_misses=_left_out_misses(model, fit, pins, system))


def fit_roughly(model: ShapeModel, target: Target, actions: Mapping[str, float]) -> Fit:
    """Fit the coarse modes, starting from the mean with these facial actions."""
    weights = np.zeros(model.coarse)
    for name, weight in actions.items():
        index = model.actions.index(name)
        weights[index] = weight - model.resting[index]
    return fit_shape(model, target, Fit(IDENTITY, weights), COARSE_WIDTHS, COARSE_PROBES)


def feature_match(
    model: ShapeModel, vertices: np.ndarray, matcher: Matcher, part: np.ndarray, width: float
) -> tuple[float, float]:
    """How well part of the face matches the scan, from 0 to 1, and the share that the scan has."""
    ids = model.probes[part[model.probes]][:800]
    if not len(ids):
        return 0.0, 0.0
    pairs, _ = matcher.onto_scan(ids, vertices, vertex_normals(vertices, model.faces), width)
    seen = ~matcher.samples.at_rim[matcher.samples.tree.nearest(vertices[ids])[1]]
    seen |= pairs.weights > 0
    return float(pairs.weights.mean() / (0.9 * seen.mean() + 0.1)), float(seen.mean())


def _rim_pairs(model: ShapeModel, target: Target, points: np.ndarray, width: float) -> Pairs:
    """Draws the rims of the eyes and mouth to those of the scan, where it has such openings."""
    ids = model.openings
    if target.rim is None or not len(ids):
        return NO_LANDMARKS.pairs(points, width)
    pairs = Landmarks(ids, target.rim.points[target.rim.nearest(points[ids])[1]]).pairs(
        points, width
    )
    return pairs.times(pairs.weights * RIM_WEIGHT / len(ids))


def _jacobian(
    model: ShapeModel, shape: np.ndarray, count: int, ids: np.ndarray, planes: np.ndarray
) -> np.ndarray:
    """How each vertex moves along its plane's normal, by turn, shift, scale and `count` modes."""
    return _mesh_native.shape_jacobian(shape, model.modes, model.warps, count, ids, planes)


def _step(model: ShapeModel, shape: np.ndarray, fit: Fit, pairs: Pairs) -> tuple[Fit, np.ndarray]:
    """The next fit, and its parameters' precision matrix."""
    pose, weights = fit.pose, fit.weights
    ids, targets, planes, trust = (part[pairs.weights > 1e-6] for part in pairs)
    planes = planes @ pose.rotation * np.sqrt(trust)[:, None]
    gaps = dot(pose.inverse().apply(targets) - shape[ids], planes)

    def normal_equations(part: slice) -> tuple[np.ndarray, np.ndarray]:
        rows = _jacobian(model, shape, len(weights), ids[part], planes[part])
        return rows.T @ rows, gaps[part].astype(np.float32) @ rows

    if len(weights) > model.coarse:
        halves = (partial(normal_equations, np.s_[start::2]) for start in (0, 1))
        precision, drive = map(np.add, *together(*halves))
    else:
        precision, drive = normal_equations(np.s_[:])

    # Reweighting gives actions a Laplace prior, which rises steeply outside their range.
    stiffness = np.concatenate([[10, 10, 10, 0.01, 0.01, 0.01, SCALE_SPREAD**-2], weights * 0 + 1])
    actions = weights[: len(model.actions)]
    allowed = actions.clip(-model.resting, 1.6 - model.resting)
    sparse = 1 / (ACTION_SPREAD * (np.abs(actions) + 0.1))
    wall = 600.0 * (actions != allowed)
    stiffness[7 : 7 + len(actions)] = sparse + wall
    pull = np.concatenate([np.zeros(6), [np.log(pose.scale) / SCALE_SPREAD**2], weights])
    pull[7 : 7 + len(actions)] = sparse * actions + wall * (actions - allowed)

    # Not scipy's Cholesky: its BLAS has threads of its own, which fight numpy's for the cores.
    system = precision + np.diag(stiffness)
    step = np.linalg.solve(system, drive - pull)
    motion = Similarity(rotation_matrices(step[:3]), step[3:6], np.exp(step[6]))
    return Fit(motion.then(pose), weights + step[7:]), system


def _left_out_misses(model: ShapeModel, fit: Fit, pins: Pairs, system: np.ndarray) -> np.ndarray:
    """How far each landmark would be missed if the scan and the others alone had led the fit."""
    if not len(pins.vertices):
        return np.empty(0)
    shape, count = model.shape(fit.weights), len(fit.weights)
    rows = _jacobian(model, shape, count, pins.vertices, pins.normals @ fit.pose.rotation)
    responses = np.linalg.solve(system, rows.T).T * pins.weights[:, None]
    leverage = rows.reshape(-1, 3, 7 + count) @ responses.reshape(-1, 3, 7 + count).mT
    misses = dot(pins.points - fit.pose.apply(shape[pins.vertices]), pins.normals)
    left_out = np.linalg.solve(np.eye(3) - leverage, misses.reshape(-1, 3, 1))
    return np.linalg.norm(left_out[..., 0], axis=1)
