"""A template made ready for fitting: placed in the face frame, with the prior carried onto it."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse

from gmapkit.errors import InputError
from gmapkit.mesh import repair, topology
from gmapkit.mesh.alignment import rigid_fit
from gmapkit.mesh.face.extension import Extension
from gmapkit.mesh.face.finder import find_face
from gmapkit.mesh.face.landmarks import Outline, outlines
from gmapkit.mesh.face.openings import find_cavities
from gmapkit.mesh.face.prior import scan_prior, transfer_prior
from gmapkit.mesh.face.search import Hints
from gmapkit.mesh.face.shape_fit import ShapeModel
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.registration.detail_fit import Folds
from gmapkit.mesh.registration.stages import fit_to_scan
from gmapkit.mesh.scan import Scan
from gmapkit.mesh.surface import Surface, nearest_blend

MAX_VERTICES = 200_000
MIN_PIECE_SHARE = 0.05  # of the largest piece's area, for a piece to count as skin


@dataclass(frozen=True, eq=False)
class Template:
    """Only the outer skin is fitted. Eyeballs, teeth and the mouth cavity follow it."""

    model: ShapeModel
    folds: Folds
    vertices: np.ndarray  # (V, 3): all of them, in the model's frame
    faces: np.ndarray
    slots: np.ndarray  # (V,): the model's vertex for each, or -1 off the outer skin
    sample: sparse.csr_array  # where each vertex of the sample face is, as a blend of the model's

    @cached_property
    def _extension(self) -> Extension:
        return Extension(self.vertices, self.faces, self.slots >= 0, worn_follows=True)

    def completed(self, skin: np.ndarray) -> np.ndarray:
        """All V vertices, given the model's."""
        if self.slots.min() >= 0:
            return skin[self.slots]
        return self.vertices + self._extension.apply((skin - self.model.mean)[self.slots])

    def outlines(self, skin: np.ndarray) -> dict[str, Outline]:
        """Rough lines around the eyes and mouth, given the model's vertices."""
        points = self.sample @ skin
        return {name: Outline(points[up], points[low]) for name, (up, low) in outlines().items()}

    def on_skin(self, values: np.ndarray) -> np.ndarray:
        """From (..., V, 3) values to those of the model's vertices."""
        return values[..., np.unique(self.slots, return_index=True)[1][-len(self.model.mean) :], :]


def prepare(template: Mesh) -> Template:
    """The last result is kept, since a batch of scans shares its template."""
    if not len(template.faces) or not np.isfinite(template.vertices).all():
        raise InputError("The template must be a mesh with faces and finite vertices.")
    if len(template.vertices) > MAX_VERTICES:
        raise InputError(
            f"The template has {len(template.vertices):,} vertices; the limit is "
            f"{MAX_VERTICES:,}. Decimate it, or check that scan and template are not swapped."
        )
    return _prepare(template.vertices.tobytes(), template.faces.tobytes())


@lru_cache(maxsize=1)
def _prepare(vertex_bytes: bytes, face_bytes: bytes) -> Template:
    vertices = np.frombuffer(vertex_bytes).reshape(-1, 3)
    faces = np.frombuffer(face_bytes, np.int64).reshape(-1, 3)
    prior = scan_prior()
    if len(vertices) == len(prior.mean) and np.array_equal(faces, prior.faces):
        model = _on_own_topology(prior, vertices)
        slots, same = np.arange(len(vertices)), sparse.eye_array(len(vertices), format="csr")
        return Template(model, Folds(model.mean, faces), model.mean, faces, slots, same)
    return _on_other_topology(prior, Mesh(vertices, faces))


def _on_own_topology(prior: ShapeModel, vertices: np.ndarray) -> ShapeModel:
    mean = rigid_fit(vertices, prior.mean, scale=True).apply(vertices)
    some = prior.probes[:1000]
    rows = prior.modes[some, :, : prior.coarse].reshape(-1, prior.coarse).astype(float)
    ridge = 100 * np.eye(prior.coarse)
    weights = np.linalg.solve(rows.T @ rows + ridge, (mean - prior.mean)[some].ravel() @ rows)
    return replace(prior, mean=mean, resting=weights[: len(prior.actions)].clip(0, 1))


def _on_other_topology(prior: ShapeModel, mesh: Mesh) -> Template:
    surface = Scan(mesh, "template")
    found = find_face(surface, Hints())
    if not found.is_human:
        raise InputError(
            "No face was found on the template. It must be a human face or head, with its nose "
            "and eyes."
        )
    fitted = fit_to_scan(prior, surface, found.pose, lengths=(4.0,))
    vertices = fitted.fit.pose.then(found.pose).inverse().apply(surface.vertices)
    faces = surface.faces[:, ::-1] if fitted.inside_out else surface.faces
    face = fitted.fit.pose.inverse().apply(fitted.vertices)

    # Pieces are told apart before welding, since lashes may share positions with the lids.
    stitched = repair.seam_representatives(mesh.vertices, mesh.faces)[mesh.faces]
    piece = repair.smooth_pieces(mesh.vertices, stitched)
    is_fitted = np.isin(surface.vertex_pieces[faces[:, 0]], fitted.skin.pieces)
    areas = np.bincount(piece, surface.areas * is_fitted)
    skin = faces[areas[piece] > MIN_PIECE_SHARE * areas.max()]
    cut = find_cavities(vertices, skin, faces)[skin].all(axis=1)
    kept, skin_faces = topology.compact(skin[~cut])
    slots = np.full(len(vertices), -1)
    slots[kept] = np.arange(len(kept))
    model = transfer_prior(vertices[kept], skin_faces, face, fitted.fit.weights)
    # Where the cavities were cut away there is a rim, but no opening.
    on_cut = np.isin(kept, skin[cut])
    model = replace(model, openings=model.openings[~on_cut[model.openings]])
    folds, welded = Folds(model.mean, model.faces), surface.welded
    # Where a template has copies of a vertex, the first of them stands for all in `faces`.
    first = np.unique(welded, return_index=True)[1]
    sample = nearest_blend(Surface(model.mean, model.faces), face)
    return Template(model, folds, vertices[welded], first[faces], slots[welded], sample)
