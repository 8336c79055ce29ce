"""The stages of one fit: pose, then expression, then identity, then detail."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from gmapkit.mesh.alignment import Similarity
from gmapkit.mesh.correspondence import NO_LANDMARKS, Landmarks, Matcher
from gmapkit.mesh.face.prior import bundled_prior
from gmapkit.mesh.face.shape_fit import Fit, ShapeModel, Target, fit_shape
from gmapkit.mesh.normals import vertex_normals
from gmapkit.mesh.registration.detail_fit import fit_detail
from gmapkit.mesh.scan import Samples, Scan, dot

# Expressions so far from rest that closest points would not lead there.
STARTS: tuple[dict[str, float], ...] = (
    {},
    {"jawOpen": 0.4},
    {"jawOpen": 0.8},
    {"jawOpen": 1.2},
    {"mouthSmile": 0.8, "jawOpen": 0.1},
    {"mouthPucker": 0.7},
)
COARSE_BEND_MM, FINE_BEND_MM, DETAIL_BEND_MM = 8, 8, 2
# The misfit in mm that each step still trusts.
COARSE = (8, 6, 5, 4, 3, 3)
FINE = (4, 4, 3, 3, 3, 2.5, 2.5, 2, 2, 2, 2, 2, 1.5, 1.5)
DETAIL_MM = (5.0, 2.5, 1.2, 0.6)
CONVINCING = 0.62
UPPER_FACE = (-55, -25, -55), (55, 60, 20)
STILL = Similarity(np.eye(3), np.zeros(3))


class Fitted(NamedTuple):
    """Positions are in mm, in the frame that `pose` takes to the scan."""

    pose: Similarity
    fit: Fit
    smooth: np.ndarray  # the vertices as the shape model explains them
    vertices: np.ndarray
    skin: Samples
    inside_out: bool


def best_pose(scan: Scan, poses: Iterable[Similarity]) -> tuple[float, Similarity]:
    """The first pose from which the bundled model fits convincingly, or else the best.

    A rigid face cannot tell: it suits an ear or a shoulder about as well as an unusual face.
    """
    model, best = bundled_prior(), (-1.0, STILL)
    for pose in poses:
        samples = _Region(model, scan, pose).skin(2.5, model.mean)[0]
        target = Target(Matcher(samples, COARSE_BEND_MM), None, NO_LANDMARKS)
        fit = fit_shape(model, target, Fit(STILL, np.zeros(model.coarse)), COARSE, 600)
        vertices = fit.pose.apply(model.shape(fit.weights))
        score = feature_match(model, vertices, target.matcher, model.inside(UPPER_FACE), 3)[0]
        if score > best[0]:
            best = score, fit.pose.then(pose)
        if score > CONVINCING:
            break
    return best


def feature_match(
    model: ShapeModel, vertices: np.ndarray, matcher: Matcher, part: np.ndarray, width: float
) -> tuple[float, float]:
    """How well part of the face matches the scan, from 0 to 1, and the share that the scan has."""
    ids = model.probes[part[model.probes]][:800]
    if not len(ids):
        return 0.0, 0.0
    pairs, _ = matcher.onto_scan(ids, vertices, vertex_normals(vertices, model.faces), width)
    seen = ~matcher.samples.at_rim[matcher.samples.tree.query(vertices[ids])[1]]
    seen |= pairs.weights > 0
    return float(pairs.weights.mean() / (0.9 * seen.mean() + 0.1)), float(seen.mean())


def fit_to_scan(
    model: ShapeModel,
    scan: Scan,
    pose: Similarity,
    landmarks: Landmarks = NO_LANDMARKS,
    lengths: tuple[float, ...] = DETAIL_MM,
) -> Fitted:
    """Fit the model, which `pose` lays roughly on the scan."""
    region = _Region(model, scan, pose)
    landmarks = Landmarks(landmarks.vertices, pose.inverse().apply(landmarks.points))
    target = Target(Matcher(region.skin(2.5, model.mean)[0], COARSE_BEND_MM), None, landmarks)
    fits = []
    for start in STARTS:
        weights = np.zeros(model.coarse)
        for name, weight in start.items():
            index = model.actions.index(name)
            weights[index] = weight - model.resting[index]
        fits.append(fit_shape(model, target, Fit(STILL, weights), COARSE, 600))
    fit = max(fits, key=lambda fit: fit.score)

    samples, inside_out = region.skin(1.5, fit.pose.apply(model.shape(fit.weights)))
    target = Target(Matcher(samples, FINE_BEND_MM), region.rim(), landmarks)
    fit = fit._replace(weights=np.pad(fit.weights, (0, model.modes.shape[2] - model.coarse)))
    fit = fit_shape(model, target, fit, FINE, 2000)

    smooth = fit.pose.apply(model.shape(fit.weights))
    samples = region.skin(1.0, smooth)[0]
    vertices = fit_detail(model, smooth, Matcher(samples, DETAIL_BEND_MM), landmarks, lengths)
    return Fitted(pose, fit, smooth, vertices, samples, inside_out)


class _Region:
    """The part of a scan that a posed model can reach, seen from the model's frame."""

    def __init__(self, model: ShapeModel, scan: Scan, pose: Similarity) -> None:
        self._model, self._scan = model, scan
        self._inwards, self._millimetre = pose.inverse(), float(pose.scale)
        centres = self._inwards.apply(scan.centres)
        low, high = model.mean.min(axis=0) - [25, 50, 25], model.mean.max(axis=0) + 25
        self._within = ((low < centres) & (centres < high)).all(axis=1)

    def rim(self) -> KDTree | None:
        if not len(self._scan.rim_edges):
            return None
        return KDTree(self._inwards.apply(self._scan.rim_points(0.4 * self._millimetre)))

    def skin(self, spacing: float, vertices: np.ndarray) -> tuple[Samples, bool]:
        """Samples less eyeballs, teeth and lashes, facing as the fit does; and if they turned."""
        samples = self._scan.sample(spacing * self._millimetre, self._within).moved(self._inwards)
        normals, probes = vertex_normals(vertices, self._model.faces), self._model.probes[:2000]
        nearest = samples.tree.query(vertices[probes])[1]
        votes = np.bincount(samples.pieces[nearest], minlength=samples.pieces.max() + 1)
        agreement = dot(samples.normals[nearest], normals[probes])
        if self._scan.is_wound:
            signs = np.bincount(samples.pieces[nearest], agreement, len(votes))[samples.pieces]
        else:
            around = KDTree(vertices).query(samples.points, 3)[1]
            signs = dot(samples.normals, normals[around].sum(axis=1))
        samples = replace(samples, normals=np.where(signs[:, None] < 0, -1, 1) * samples.normals)
        large = votes > 0.1 * len(probes)
        if votes[large].sum() > 0.6 * len(probes):  # otherwise the skin itself is in patches
            samples = samples.take(large[samples.pieces])
        return samples, bool(agreement.sum() < 0)
