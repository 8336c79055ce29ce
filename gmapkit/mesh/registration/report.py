"""Measures a fit, and decides whether it can be trusted.

Surface distance cannot decide: a template can lie on a scan with every point in the wrong place.
So the smooth face model must match the scan too, before the detail fit presses it on.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gmapkit.mesh import topology
from gmapkit.mesh.correspondence import Landmarks, Matcher
from gmapkit.mesh.face.anatomy import FACE, FEATURES
from gmapkit.mesh.face.finder import MIN_LIKENESS
from gmapkit.mesh.face.shape_fit import ShapeModel, feature_match
from gmapkit.mesh.face.units import unit_name
from gmapkit.mesh.normals import dot, vertex_normals
from gmapkit.mesh.registration.detail_fit import Folds
from gmapkit.mesh.registration.stages import Fitted
from gmapkit.mesh.surface import Surface, nearest_blend

MIN_LIKENESS_WITH_LANDMARKS, MIN_LIKENESS_WITH_NAMES = 0.45, 0.3  # names are for stylized heads
MIN_FEATURE_MATCH = 0.5
MIN_COVERAGE = 0.35
MAX_DISTANCE_MM = 1.0
MAX_LANDMARK_MM = 8.0
MAX_FOLDS_PER_TRIANGLE = 0.003  # lips that press into each other leave a few
MAX_STRAINED = 0.05
REACH_MM = 10.0  # what lies farther from the fit is not the face


@dataclass(frozen=True)
class Report:
    """`problems` is empty for a fit that can be trusted. docs/registration.md has the checks."""

    millimetres_per_unit: float
    median_mm: float
    p95_mm: float
    coverage: float
    likeness: float
    features: dict[str, float | None]  # None: not on the scan
    strained: float
    folds: int
    landmark_mm: dict[int, float]  # by template vertex
    problems: tuple[str, ...]

    def __str__(self) -> str:
        missing = [name for name, match in self.features.items() if match is None]
        return (
            f"median distance {self.median_mm:.2f} mm, {self.coverage:.0%} of the face on the scan"
            + (f", inferred: {', '.join(missing)}" if missing else "")
            + (" (a poor fit)" if self.problems else "")
        )

    def describe(self) -> str:
        features = (
            f"{name} {'not on the scan' if match is None else format(match, '.2f')}"
            for name, match in self.features.items()
        )
        lines = {
            "Fit": f"poor: {'; '.join(self.problems)}" if self.problems else "good",
            "Units": unit_name(self.millimetres_per_unit) or "unknown; usual size assumed",
            "Scan to fit": f"median {self.median_mm:.3f} mm, 95% within {self.p95_mm:.2f} mm",
            "Coverage": f"{self.coverage:.0%} of the face is on the scan; the rest is inferred",
            "Likeness": f"{self.likeness:.2f}",
            "Features": ", ".join(features),
            "Mesh": f"{self.folds} folds, {self.strained:.1%} strained",
        }
        if errors := list(self.landmark_mm.values()):
            lines["Landmarks"] = (
                f"{len(errors)}, from where the rest puts each by {np.mean(errors):.1f} mm "
                f"on average and {max(errors):.1f} at most"
            )
        return "\n".join(f"{name:<13}{text}" for name, text in lines.items())


def judge(
    model: ShapeModel,
    fitted: Fitted,
    folds: Folds,
    likeness: float,
    landmarks: Landmarks,
    millimetres_per_unit: float,
    names: Mapping[int, str],
) -> Report:
    to_mm = float(fitted.pose.scale) * millimetres_per_unit
    matcher = Matcher(fitted.skin.take(slice(None, None, 2)), 6)
    features: dict[str, float | None] = {}
    in_view = vertex_normals(model.mean, model.faces)[:, 2] > 0
    for name, box in FEATURES.items():
        match, seen = feature_match(
            model, fitted.smooth, matcher, box.holds(model.mean) & in_view, 2
        )
        features[name] = match if seen > 0.3 else None
    distances = _distances(model, fitted) * to_mm
    median, p95 = np.quantile(distances if len(distances) else [REACH_MM], [0.5, 0.95])

    areas = topology.triangle_areas(model.mean, model.faces)
    areas *= FACE.holds(model.mean)[model.faces[:, 0]]
    on_scan = np.isfinite(scan_gaps(model, fitted))
    coverage = np.average(on_scan[model.faces].mean(axis=1), weights=areas)
    growth = topology.triangle_areas(fitted.vertices, model.faces) / (areas + 1e-9)
    strained = np.average((growth < 1 / 4) | (growth > 4), weights=areas)
    fold_count = folds.find(fitted.vertices).shape[1]
    errors = fitted.fit.landmark_misses * to_mm

    problems = []
    least = MIN_LIKENESS_WITH_NAMES if names else MIN_LIKENESS_WITH_LANDMARKS
    if likeness < (least if len(errors) > 4 else MIN_LIKENESS):
        problems.append(f"no face was found on the scan (likeness {likeness:.2f})")
    else:
        unmatched = [n for n, m in features.items() if m is not None and m < MIN_FEATURE_MATCH]
        if unmatched:
            problems.append(f"the scan is unlike the fit at the {', '.join(unmatched)}")
        if coverage < MIN_COVERAGE:
            problems.append(f"only {coverage:.0%} of the face is on the scan")
        if median > MAX_DISTANCE_MM * to_mm:
            problems.append(f"half of the scan is more than {median:.1f} mm from the fit")
        if strained > MAX_STRAINED or fold_count > MAX_FOLDS_PER_TRIANGLE * len(model.faces):
            problems.append(f"the fit is distorted ({strained:.0%} strained, {fold_count} folds)")
    if missed := np.count_nonzero(errors > MAX_LANDMARK_MM * to_mm):
        worst = landmarks.vertices[errors.argmax()]
        problems.append(
            f"{missed} of {len(errors)} landmarks disagree with the rest, most of all that of "
            f"{names.get(worst, f'vertex {worst}')}, by {errors.max():.0f} mm"
        )
    return Report(
        millimetres_per_unit,
        float(median),
        float(p95),
        float(coverage),
        likeness,
        features,
        float(strained),
        fold_count,
        dict(zip(landmarks.vertices.tolist(), errors.tolist(), strict=True)),
        tuple(problems),
    )


def scan_gaps(model: ShapeModel, fitted: Fitted) -> np.ndarray:
    """Each vertex's distance from the scan's surface, or NaN where it does not lie on the scan."""
    skin = fitted.skin
    distance, nearest = skin.tree.nearest(fitted.vertices)
    planes = skin.normals[nearest]
    on_scan = distance < 1.5 + skin.spacing
    on_scan &= dot(vertex_normals(fitted.vertices, model.faces), planes) > 0
    return np.where(on_scan, np.abs(dot(skin.points[nearest] - fitted.vertices, planes)), np.nan)


def _distances(model: ShapeModel, fitted: Fitted) -> np.ndarray:
    """From the scan's skin to the fit, where it lies over the fit and not beside or behind it."""
    skin = fitted.skin.take(slice(None, None, 1 + len(fitted.skin.points) // 8000))
    surface = Surface(fitted.vertices, model.faces)
    blend = nearest_blend(surface, skin.points)
    distances = np.linalg.norm(blend @ fitted.vertices - skin.points, axis=1)
    facing = dot(blend @ vertex_normals(fitted.vertices, model.faces), skin.normals) > 0
    return distances[facing & (blend @ model.at_rim < 0.99) & (distances < REACH_MM)]
