"""The skin of a scan near a posed face model."""

from dataclasses import replace

import numpy as np

from gmapkit.mesh.alignment import Similarity
from gmapkit.mesh.face.anatomy import FEATURES
from gmapkit.mesh.face.shape_fit import ShapeModel
from gmapkit.mesh.neighbours import PointTree
from gmapkit.mesh.normals import dot, vertex_normals
from gmapkit.mesh.scan import Samples, Scan

COVER_MM = 15.0


class ScanRegion:
    """The part of a scan that a posed model can reach, seen from the model's frame."""

    def __init__(self, model: ShapeModel, scan: Scan, pose: Similarity) -> None:
        self._model, self._scan = model, scan
        self._inwards, self._millimetre = pose.inverse(), float(pose.scale)
        centres = self._inwards.apply(scan.centres)
        low, high = model.mean.min(axis=0) - [25, 50, 25], model.mean.max(axis=0) + 25
        self._within = ((low < centres) & (centres < high)).all(axis=1)

    def rim(self, skin: Samples) -> PointTree | None:
        if not len(self._scan.rim_edges):
            return None
        points, pieces = self._scan.rim_points(0.4 * self._millimetre)
        points = points[np.isin(pieces, skin.pieces)]
        return PointTree(self._inwards.apply(points)) if len(points) else None

    def skin(self, spacing: float, vertices: np.ndarray) -> tuple[Samples, bool]:
        """Samples without eyeballs, teeth and lashes, and whether the scan is inside out.

        Their normals are flipped to agree with those of the model's `vertices`.
        """
        samples = self._scan.sample(spacing * self._millimetre, self._within).moved(self._inwards)
        normals, probes = vertex_normals(vertices, self._model.faces), self._model.probes[:2000]
        nearest = samples.tree.nearest(vertices[probes])[1]
        on_nose = FEATURES["nose"].holds(self._model.mean[probes])
        voted = _uncovered(samples, samples.pieces[nearest], vertices[probes], on_nose)
        votes = np.bincount(voted, minlength=samples.pieces.max() + 1)
        agreement = dot(samples.normals[nearest], normals[probes])
        if self._scan.is_wound:
            signs = np.bincount(samples.pieces[nearest], agreement, len(votes))[samples.pieces]
        else:
            around = PointTree(vertices).neighbours(samples.points, 3)[1]
            signs = dot(samples.normals, normals[around].sum(axis=1))
        samples = replace(samples, normals=np.where(signs[:, None] < 0, -1, 1) * samples.normals)
        large = votes > 0.1 * len(probes)
        if votes[large].sum() > 0.6 * len(probes):  # otherwise the skin itself is in patches
            samples = samples.take(large[samples.pieces])
        return samples, bool(agreement.sum() < 0)


def _uncovered(
    samples: Samples, pieces: np.ndarray, points: np.ndarray, on_nose: np.ndarray
) -> np.ndarray:
    """The `pieces` nearest to `points`, but the nose's wherever that runs on under a beard."""
    if not on_nose.any() or not np.ptp(pieces):
        return pieces
    main = np.bincount(pieces[on_nose]).argmax()
    skin, others = samples.take(samples.pieces == main), np.flatnonzero(pieces != main)
    distance, nearest = skin.tree.nearest(points[others])
    pieces = pieces.copy()
    pieces[others[(distance < COVER_MM) & ~skin.at_rim[nearest]]] = main
    return pieces
