"""Finding a model's face on a user's mesh, and the way back from it to the user's vertices."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np
import torch

from gmapkit.errors import InputError
from gmapkit.mesh.alignment import Similarity, rigid_fit, stable_fit
from gmapkit.mesh.face.anatomy import UPPER_FACE, nose_tip
from gmapkit.mesh.face.units import MAX_SIZE_RATIO, millimetres_per_unit, unit_name
from gmapkit.mesh.matching import match_vertices
from gmapkit.mesh.mesh import Mesh
from gmapkit.models.contents import Contents

if TYPE_CHECKING:
    from gmapkit.mesh.face.extension import Extension
    from gmapkit.mesh.face.head import Head
    from gmapkit.mesh.face.landmarks import Outline
    from gmapkit.mesh.face.parts import PartNames
    from gmapkit.mesh.registration.template import Template

# Between a face and the template, in their best alignment.
MIN_CORRELATION = 0.8


@dataclass(frozen=True)
class Handling:
    """How an edit reaches the rest of a mesh. `rigid` and `follow` name parts or materials."""

    rigid: Sequence[str] = ()
    follow: Sequence[str] = ()
    contact: bool | None = None
    """None: on, except where the mesh is the model's own, whose lids and lips it has learned."""

    def names(self, mesh: Mesh) -> PartNames:
        from gmapkit.mesh.face.parts import PartNames

        return PartNames(mesh.named_parts(), self.rigid, self.follow)


USUAL = Handling()
Skull = Callable[[], np.ndarray]


class Carry(Protocol):
    def __call__(
        self, offsets: np.ndarray, skull: Skull | None = None, start: np.ndarray | None = None
    ) -> np.ndarray:
        """From (K, N, 3) offsets of the face to (K, V, 3) offsets of the mesh, in its frame.

        `skull` gives the part of them that is not expression, where eyeballs and teeth need it.
        `start` (V, 3) is how far a later frame, to which they are added, is from the mesh.
        """


@dataclass(frozen=True, eq=False)
class Placement:
    """A mesh as a model sees it."""

    mesh: Mesh
    face: np.ndarray
    """(N, 3): the map's vertices on this mesh, in the face frame."""
    to_face_frame: Similarity
    carry: Carry
    triangles: np.ndarray
    """The mesh's own, or the model's where it is a bare array of the model's vertices."""
    warning: str = ""
    registration: str = ""
    """How well the template was fitted, where it had to be."""
    contact_notes: Callable[[], list[str]] = list

    @property
    def is_mirrored(self) -> bool:
        """Whether the model sees the mesh in a mirror, with left for right."""
        return bool(np.linalg.det(self.to_face_frame.rotation) < 0)

    def later_frame(self, mesh: Mesh) -> Placement | None:
        """Another mesh of this person, which takes this one's edit. None for another topology."""
        own = self.mesh
        if mesh.vertices.shape != own.vertices.shape or not np.array_equal(mesh.faces, own.faces):
            return None
        _check_finite(mesh)
        still = UPPER_FACE.holds(self.to_face_frame.apply(own.vertices) - nose_tip(self.face))
        motion = stable_fit(mesh.vertices, own.vertices, still if still.sum() > 3 else None)
        start, back = motion.apply(mesh.vertices) - own.vertices, motion.inverse()

        def carry(
            offsets: np.ndarray, skull: Skull | None = None, start: Any = start
        ) -> np.ndarray:
            return back.apply_to_vectors(self.carry(offsets, skull, start))

        return replace(
            self,
            mesh=mesh,
            to_face_frame=motion.then(self.to_face_frame),
            carry=carry,
            warning="",
            registration="",
            contact_notes=list,
        )


def place(
    model: Contents,
    mesh: Mesh,
    units: str | None = None,
    landmarks: Any = None,
    handling: Handling = USUAL,
    first: Placement | None = None,
) -> Placement:
    """Place a mesh of any pose, unit and topology. One that is not registered is registered.

    If it shows the same person as the mesh that `first` placed, the model sees that face again.
    """
    if isinstance(landmarks, str | Path) and not Path(landmarks).is_file():
        raise InputError(f"There is no landmarks file {landmarks}.")
    if first and (frame := first.later_frame(mesh)):
        return frame
    placement = place_registered(model, mesh, units, handling)
    placement = placement or _place_scan(model, mesh, units, landmarks, handling)
    return replace(placement, face=first.face) if first else placement


def place_registered(
    model: Contents, mesh: Mesh, units: str | None = None, handling: Handling = USUAL
) -> Placement | None:
    """Place a mesh that has the topology of the model's template, or of its map's part of it."""
    _check_finite(mesh)
    template = _template_of(model)
    ids = match_vertices(mesh, template.mesh)
    if (
        ids is None
        and template.is_cropped
        and (on_crop := match_vertices(mesh, template.crop)) is not None
    ):
        ids = np.where(on_crop >= 0, template.map_ids[on_crop], -1)
    is_host = ids is None  # the whole head from which the model's own faces were cut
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
    face = to_face_frame.apply(mesh.vertices[own[template.map_ids]])
    is_whole = len(present) == len(template.mesh.vertices)
    triangles = mesh.faces
    if not len(triangles):
        triangles = own[template.mesh.faces if is_whole else template.map_ids[template.crop.faces]]
    is_own = slots.min() >= 0 or (is_whole and ids.min() >= 0)
    contact = not (is_own or is_host) if handling.contact is None else handling.contact

    if is_own and not (contact or handling.rigid or handling.follow):

        def carry(offsets: np.ndarray, skull: Any = None, start: Any = None) -> np.ndarray:
            if slots.min() >= 0:
                return back.apply_to_vectors(offsets.take(slots, axis=1))
            return back.apply_to_vectors(template.extend(offsets).take(ids, axis=1))

        return Placement(mesh, face, to_face_frame, carry, triangles, warning)

    @cache
    def head() -> Head:
        from gmapkit.mesh.face.head import Head

        points = to_face_frame.apply(mesh.vertices)
        outlines = template.outlines(face) if contact else {}
        return Head(_extension(points, triangles, slots >= 0, handling.names(mesh), outlines))

    carry = partial(_through, head, back, lambda offsets: offsets[:, slots])
    return Placement(mesh, face, to_face_frame, carry, triangles, warning, "", lambda: head().notes)


def _place_scan(
    model: Contents, mesh: Mesh, units: str | None, landmarks: Any, handling: Handling
) -> Placement:
    from gmapkit.mesh.registration import register

    template, names = _template_of(model), handling.names(mesh)
    registration = register(mesh, template.mesh, landmarks, units=units)
    # Only the face is sure to lie on the scan: the rest of a template may be inferred.
    points = registration.vertices[template.map_ids]
    to_face_frame, warning = template.fit(points, template.map_ids, units)
    to_fit = to_face_frame.inverse().then(registration.pose.inverse())
    head = cache(partial(registration.head, names, handling.contact is not False))

    def on_skin(offsets: np.ndarray) -> np.ndarray:
        return registration.on_covered(to_fit.apply_to_vectors(template.extend(offsets)))

    def on_cloud(offsets: np.ndarray, skull: Any = None, start: Any = None) -> np.ndarray:
        return registration.pose.apply_to_vectors(on_skin(offsets))

    report = f"registered to the model's face ({registration.report})"
    face = torch.from_numpy(to_face_frame.apply(points)).to(model.device, torch.float32)
    settled = model.editor.settle(face).cpu().numpy()
    placement = Placement(mesh, settled, to_face_frame, on_cloud, mesh.faces, warning, report)
    if not len(mesh.faces):
        return placement
    carry = partial(_through, head, registration.pose, on_skin)
    return replace(placement, carry=carry, contact_notes=lambda: head().notes)


def _through(
    head: Callable[[], Head],
    to_mesh: Similarity,
    on_skin: Callable[[np.ndarray], np.ndarray],
    offsets: np.ndarray,
    skull: Skull | None = None,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """A `Carry` by way of a head, which is prepared only once it is needed."""
    from gmapkit.mesh.face.bones import Pose

    pose, count = None, len(offsets)
    if skull and head().extension.has_bones:
        shared = skull()
        pose = Pose(
            np.ones(count), np.zeros((count, 2, 3)), on_skin(shared) if shared.any() else None
        )
    start = None if start is None else to_mesh.inverse().apply_to_vectors(start)
    return to_mesh.apply_to_vectors(head().move(on_skin(offsets), pose, start=start))


def _check_finite(mesh: Mesh) -> None:
    if not np.isfinite(mesh.vertices).all():
        raise InputError("The mesh has vertices that are not finite. Remove or mend them.")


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

    def outlines(self, face: np.ndarray) -> dict[str, Outline]:
        """Around the eyes and mouth of the map's (N, 3) vertices. Empty for no human face."""
        with self._lock:
            prepared = self._prepared
        return prepared.outlines(prepared.on_skin(face)) if prepared else {}

    @cached_property
    def _prepared(self) -> Template | None:
        from gmapkit.mesh.registration.template import prepare

        try:
            return prepare(self.crop)
        except InputError:
            return None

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
                "its size is plausible in no unit, so it was edited as if of average size "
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


def _extension(*arguments: Any) -> Extension:
    # scipy takes longer to load than a face to edit.
    from gmapkit.mesh.face.extension import Extension

    return Extension(*arguments)
