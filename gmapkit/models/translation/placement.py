"""Finding a model's face on a user's mesh, and the way back from it to the user's vertices."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

from gmapkit.errors import InputError
from gmapkit.mesh.alignment import Similarity, rigid_fit, stable_fit
from gmapkit.mesh.face.units import MAX_SIZE_RATIO, millimetres_per_unit, unit_name
from gmapkit.mesh.matching import match_vertices
from gmapkit.mesh.mesh import Mesh
from gmapkit.models.contents import Contents

if TYPE_CHECKING:
    from gmapkit.mesh.face.extension import Extension

# Between a face and the template, in their best alignment.
MIN_CORRELATION = 0.8


@dataclass(frozen=True, eq=False)
class Placement:
    """A mesh as a model sees it."""

    mesh: Mesh
    face: np.ndarray
    """(N, 3): the map's vertices on this mesh, in the face frame."""
    to_face_frame: Similarity
    carry: Callable[[np.ndarray], np.ndarray]
    """From (K, N, 3) offsets of `face` to (K, V, 3) offsets of the mesh, in the mesh's frame."""
    warning: str = ""
    registration: str = ""
    """How well the template was fitted, where it had to be."""


def place(
    model: Contents, mesh: Mesh, units: str | None = None, landmarks: Any = None
) -> Placement:
    """Place a mesh of any pose, unit and topology. One that is not registered is registered."""
    placement = place_registered(model, mesh, units)
    return placement or _place_scan(model, mesh, units, landmarks)


def place_registered(model: Contents, mesh: Mesh, units: str | None = None) -> Placement | None:
    """Place a mesh that has the topology of the model's template, or of its map's part of it."""
    if not np.isfinite(mesh.vertices).all():
        raise InputError("The mesh has vertices that are not finite. Remove or mend them.")
    template = _template_of(model)
    ids = match_vertices(mesh, template.mesh)
    if (
        ids is None
        and template.is_cropped
        and (on_crop := match_vertices(mesh, template.crop)) is not None
    ):
        ids = np.where(on_crop >= 0, template.map_ids[on_crop], -1)
    if ids is None and model.host:
        ids = model.host.match(mesh, template.mesh)
    if ids is None:
        return None

    own = np.full(len(template.mesh.vertices) + 1, -1)
    own[ids] = np.arange(len(ids))
    present = np.flatnonzero(own[:-1] >= 0)
    to_face_frame, warning = template.fit(mesh.vertices[own[present]], present, units)
    slots = template.slots[ids]
    back = to_face_frame.inverse()

    def carry(offsets: np.ndarray) -> np.ndarray:
        if slots.min() >= 0:
            offsets = offsets.take(slots, axis=1)
        elif len(present) == len(template.mesh.vertices) and ids.min() >= 0:
            offsets = template.extend(offsets).take(ids, axis=1)
        else:
            points = to_face_frame.apply(mesh.vertices)
            offsets = _extension(points, mesh.faces, slots >= 0).apply(offsets[:, slots])
        return back.apply_to_vectors(offsets)

    face = to_face_frame.apply(mesh.vertices[own[template.map_ids]])
    return Placement(mesh, face, to_face_frame, carry, warning)


def _place_scan(model: Contents, mesh: Mesh, units: str | None, landmarks: Any) -> Placement:
    from gmapkit.mesh.registration import register

    template = _template_of(model)
    registration = register(mesh, template.mesh, landmarks, units=units)
    # Only the face is sure to lie on the scan: the rest of a template may be inferred.
    points = registration.vertices[template.map_ids]
    to_face_frame, warning = template.fit(points, template.map_ids, units)
    back = to_face_frame.inverse()

    def carry(offsets: np.ndarray) -> np.ndarray:
        return registration.carry(back.apply_to_vectors(template.extend(offsets)))

    report = f"registered to the model's face ({registration.report})"
    face = torch.from_numpy(to_face_frame.apply(points)).to(model.device, torch.float32)
    return Placement(
        mesh, model.editor.settle(face).cpu().numpy(), to_face_frame, carry, warning, report
    )


class _Template:
    """What placing needs of a model, worked out once."""

    def __init__(self, model: Contents) -> None:
        self.mesh, self._weights = model.template, model.stable_weights
        self.map_ids = model.gmap.vertex_ids.cpu().numpy().astype(np.int64)
        self.crop = Mesh(self.mesh.vertices[self.map_ids], model.gmap.faces.cpu().numpy())
        self.is_cropped = len(self.map_ids) < len(self.mesh.vertices)
        # Each vertex's place among the map's, or -1. The last entry serves the vertex "-1".
        self.slots = np.full(len(self.mesh.vertices) + 1, -1)
        self.slots[self.map_ids] = np.arange(len(self.map_ids))
        self._extension: Extension | None = None
        self._lock = threading.Lock()

    def extend(self, offsets: np.ndarray) -> np.ndarray:
        """From (K, N, 3) offsets of the map's vertices to (K, V, 3) offsets of the template."""
        offsets = offsets.take(self.slots[:-1], axis=1)
        if not self.is_cropped:
            return offsets
        with self._lock:
            if self._extension is None:
                known = self.slots[:-1] >= 0
                self._extension = _extension(self.mesh.vertices, self.mesh.faces, known)
        return self._extension.apply(offsets)

    def fit(self, points: np.ndarray, ids: np.ndarray, units: str | None) -> tuple[Similarity, str]:
        """The motion into the face frame of `points`, which are the template's vertices `ids`."""
        target = self.mesh.vertices[ids]
        inferred = millimetres_per_unit(points, None, target)
        scale = inferred if units is None else millimetres_per_unit(points, units)
        if not 1 / MAX_SIZE_RATIO < scale / inferred < MAX_SIZE_RATIO:
            raise InputError(
                f"In {units}, this face is about {scale / inferred:.2g} times the size of a real "
                "one. Check --units, or leave it out to have the unit inferred."
            )
        warning = ""
        if unit_name(scale) is None:
            warning = (
                "its size is plausible in no metric unit, so it was edited as if of average size "
                "(--units gives the unit)."
            )
        # Exports between left- and right-handed programs mirror a mesh, which no rotation undoes.
        centred = points - points.mean(axis=0)
        overlap = centred.T @ target
        mirrored = np.linalg.det(overlap) < 0
        sizes = np.linalg.norm(centred) * np.linalg.norm(target - target.mean(axis=0))
        if np.linalg.norm(overlap, "nuc") < MIN_CORRELATION * sizes:
            raise InputError(
                "It has the model's topology, but not the shape of a face. "
                "Check that its vertices were not reordered without its faces."
            )
        start = Similarity(np.diag([-1.0 if mirrored else 1.0, 1, 1]), np.zeros(3), scale)
        if self._weights is None:
            return start.then(stable_fit(start.apply(points), target)), warning
        return start.then(rigid_fit(start.apply(points), target, self._weights[ids])), warning


_TEMPLATES: WeakKeyDictionary[Contents, _Template] = WeakKeyDictionary()


def _template_of(model: Contents) -> _Template:
    if model not in _TEMPLATES:
        _TEMPLATES[model] = _Template(model)
    return _TEMPLATES[model]


def _extension(points: np.ndarray, faces: np.ndarray, known: np.ndarray) -> Extension:
    # scipy takes longer to load than a face to edit.
    from gmapkit.mesh.face.extension import Extension

    return Extension(points, faces, known)
