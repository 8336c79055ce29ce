"""`register`, from a scan and a template to a judged fit."""

import os
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from gmapkit.atomic import PathLike
from gmapkit.errors import InputError
from gmapkit.mesh.alignment import rigid_fit
from gmapkit.mesh.correspondence import NO_LANDMARKS, Landmarks
from gmapkit.mesh.face.finder import face_near, find_face
from gmapkit.mesh.face.prior import bundled_prior, scan_size
from gmapkit.mesh.face.search import Hints
from gmapkit.mesh.face.units import MAX_SIZE_RATIO, millimetres_per_unit, named_unit
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.registration.landmarks import (
    checked_landmarks,
    on_template,
    read_landmarks,
    span_a_face,
)
from gmapkit.mesh.registration.report import judge
from gmapkit.mesh.registration.result import PoorFit, Registration
from gmapkit.mesh.registration.stages import fit_to_scan
from gmapkit.mesh.registration.template import prepare
from gmapkit.mesh.scan import Scan
from gmapkit.mesh.threads import together


def register(
    scan: Mesh,
    template: Mesh,
    landmarks: PathLike | Mapping[str, ArrayLike] | tuple[np.ndarray, np.ndarray] | None = None,
    *,
    units: str | None = None,
    accept_poor: bool = False,
    same_person: Registration | None = None,
) -> Registration:
    """Fit `template` to `scan`, a mesh or point cloud. Both may have any pose and units.

    `landmarks` is a CSV file, {name: point on the scan}, or (template vertices, their points).
    `units` names the scan's, where they are known. A fit that fails the report's checks raises
    `PoorFit`, unless `accept_poor`. `same_person` is this template's fit to another scan of the
    person, best one at rest. Its identity is kept, so that points correspond between the two.
    """
    known_unit = None if units is None else named_unit(units)
    surface, hints = Scan(scan), Hints(known_unit)
    if isinstance(landmarks, str | os.PathLike):
        landmarks = read_landmarks(landmarks)
    given, names = NO_LANDMARKS, dict[int, str]()
    if isinstance(landmarks, Mapping):
        landmarks, names = on_template(landmarks, prepare(template))
    if landmarks is not None:
        vertices, points = landmarks
        given = checked_landmarks(vertices, points, len(template.vertices), surface, names)
    face = None
    if landmarks is None:
        bundled_prior()  # both need it, and would each make it
        prepared, face = together(lambda: prepare(template), lambda: find_face(surface, hints))
    else:
        prepared = prepare(template)
    model, folds = prepared.model, prepared.folds
    marks = Landmarks(prepared.slots[given.vertices], given.points)
    if len(inner := given.vertices[marks.vertices < 0]):
        raise InputError(f"Vertex {inner[0]} is not on the template's outer skin. Leave it out.")

    marked = []
    if span_a_face(model.mean[marks.vertices]):
        marked.append(rigid_fit(model.mean[marks.vertices], marks.points, scale=True))
    face = face or find_face(surface, hints, marked)
    if marked and not face.is_human:
        face = face_near(surface, marked[0])._replace(pose=marked[0])
    pose = face.pose
    fitted = fit_to_scan(
        same_person.model_for(prepared) if same_person else model, surface, pose, marks
    )
    fitted = fitted._replace(vertices=folds.undo(fitted.vertices))

    usual = scan_size() * model.mean
    unit = known_unit or millimetres_per_unit(pose.apply(fitted.vertices), reference=usual)
    if not 1 / MAX_SIZE_RATIO < pose.scale * unit < MAX_SIZE_RATIO and face.is_human:
        raise InputError(
            f"In {units}, the face would be {pose.scale * unit:.3g} times the usual size. "
            "Name the scan's real units, or leave them to be inferred."
        )
    report = judge(model, fitted, folds, face.likeness, given, unit, names)
    registration = Registration(prepared, surface, fitted, report)
    if report.problems and not accept_poor:
        raise PoorFit(registration)
    return registration
