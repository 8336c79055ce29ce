"""The stages of one fit, once the face is found: expression, then identity, then detail."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gmapkit.mesh.alignment import Similarity
from gmapkit.mesh.correspondence import NO_LANDMARKS, Landmarks, Matcher
from gmapkit.mesh.face.lids import try_shut_lids
from gmapkit.mesh.face.scan_region import ScanRegion
from gmapkit.mesh.face.shape_fit import BEND_MM, Fit, ShapeModel, Target, fit_roughly, fit_shape
from gmapkit.mesh.registration.detail_fit import fit_detail
from gmapkit.mesh.scan import Samples, Scan
from gmapkit.mesh.threads import each

# Expressions so far from rest that closest points would not lead there.
STARTS: tuple[dict[str, float], ...] = (
    {},
    {"jawOpen": 0.4},
    {"jawOpen": 0.8},
    {"jawOpen": 1.2},
    {"mouthSmile": 0.8, "jawOpen": 0.1},
    {"mouthPucker": 0.7},
)
DETAIL_BEND_MM = 2
GUIDED_WIDTHS, FINE_WIDTHS = (4, 4, 3, 3, 3, 2.5), (2.5, 2, 2, 2, 1.5, 1.5)  # see `fit_shape`
FINE_PROBES = 2000
DETAIL_MM = (5.0, 2.5, 1.2, 0.6)  # see `fit_detail`


class Fitted(NamedTuple):
    """Positions are in mm, in the frame that `pose` takes to the scan."""

    pose: Similarity
    fit: Fit
    smooth: np.ndarray  # the vertices as the shape model explains them
    vertices: np.ndarray
    skin: Samples
    inside_out: bool


def fit_to_scan(
    model: ShapeModel,
    scan: Scan,
    pose: Similarity,
    landmarks: Landmarks = NO_LANDMARKS,
    lengths: tuple[float, ...] = DETAIL_MM,
) -> Fitted:
    """Fit the model, which `pose` lays roughly on the scan."""
    region = ScanRegion(model, scan, pose)
    landmarks = Landmarks(landmarks.vertices, pose.inverse().apply(landmarks.points))
    target = Target(Matcher(region.skin(2.5, model.mean)[0], BEND_MM), None, landmarks)
    fit = max(each(partial(fit_roughly, model, target), STARTS), key=lambda fit: fit.score)

    samples, inside_out = region.skin(1.5, fit.pose.apply(model.shape(fit.weights)))
    target = Target(Matcher(samples, BEND_MM), region.rim(samples), landmarks)
    fit = fit._replace(weights=np.pad(fit.weights, (0, model.weight_count - model.coarse)))
    fit = fit_shape(model, target, fit, GUIDED_WIDTHS, FINE_PROBES)
    # Rims lead lids and lips to their places, but each mesh cuts its rims at another depth.
    target = target._replace(rim=None)
    fit = fit_shape(model, target, fit, FINE_WIDTHS, FINE_PROBES)
    samples = region.skin(1.0, fit.pose.apply(model.shape(fit.weights)))[0]
    fit = try_shut_lids(model, target, fit, samples)

    smooth = fit.pose.apply(model.shape(fit.weights))
    vertices = fit_detail(model, smooth, Matcher(samples, DETAIL_BEND_MM), landmarks, lengths)
    return Fitted(pose, fit, smooth, vertices, samples, inside_out)
