"""A template made ready for fitting: placed in the face frame, with the prior carried onto it."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy.spatial import KDTree

from gmapkit.errors import InputError
from gmapkit.mesh import topology
from gmapkit.mesh.alignment import rigid_fit
from gmapkit.mesh.face.extension import Extension
from gmapkit.mesh.face.prior import bundled_prior, transfer_prior
from gmapkit.mesh.face.search import likely_poses
from gmapkit.mesh.face.shape_fit import ShapeModel
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.normals import vertex_normals
from gmapkit.mesh.registration.detail_fit import Folds
from gmapkit.mesh.registration.report import MIN_LIKENESS
from gmapkit.mesh.registration.stages import best_pose, fit_to_scan
from gmapkit.mesh.scan import Scan
from gmapkit.mesh.surface import Surface

MAX_VERTICES = 200_000


@dataclass(frozen=True, eq=False)
class Template:
    """Only the outer skin is fitted. Eyeballs, teeth and the mouth cavity follow it."""

    model: ShapeModel
    folds: Folds
    vertices: np.ndarray  # (V, 3): all of them, in the model's frame
    faces: np.ndarray
    slots: np.ndarray  # (V,): the model's vertex for each, or -1 off the outer skin

    @cached_property
    def _extension(self) -> Extension:
        return Extension(self.vertices, self.faces, self.slots >= 0)

    def completed(self, skin: np.ndarray) -> np.ndarray:
        """All V vertices, given the model's."""
        if self.slots.min() >= 0:
            return skin[self.slots]
        return self.vertices + self._extension.apply((skin - self.model.mean)[self.slots])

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
    prior = bundled_prior()
    if len(vertices) == len(prior.mean) and np.array_equal(faces, prior.faces):
        model = _on_own_topology(prior, vertices)
        return Template(
            model, Folds(model.mean, faces), model.mean, faces, np.arange(len(vertices))
        )
    return _on_other_topology(prior, Scan(Mesh(vertices, faces), "template"))


def _on_own_topology(prior: ShapeModel, vertices: np.ndarray) -> ShapeModel:
    mean = rigid_fit(vertices, prior.mean, scale=True).apply(vertices)
    some = prior.probes[:1000]
    rows = prior.modes[some, :, : prior.coarse].reshape(-1, prior.coarse).astype(float)
    ridge = 100 * np.eye(prior.coarse)
    weights = np.linalg.solve(rows.T @ rows + ridge, (mean - prior.mean)[some].ravel() @ rows)
    return replace(prior, mean=mean, resting=weights[: len(prior.actions)].clip(0, 1))


def _on_other_topology(prior: ShapeModel, surface: Scan) -> Template:
    likeness, pose = best_pose(surface, likely_poses(surface))
    if likeness < MIN_LIKENESS:
        raise InputError(
            "No face was found on the template. It must be a human face or head, with its nose "
            "and eyes."
        )
    fitted = fit_to_scan(prior, surface, pose, lengths=(4.0,))
    vertices = fitted.fit.pose.then(pose).inverse().apply(surface.vertices)
    faces = surface.faces[:, ::-1] if fitted.inside_out else surface.faces
    face = fitted.fit.pose.inverse().apply(fitted.vertices)

    outer = np.isin(surface.vertex_pieces, fitted.skin.pieces) & ~_hidden(vertices, faces, face)
    kept, skin_faces = topology.compact(faces[outer[faces].all(axis=1)])
    slots = np.full(len(vertices), -1)
    slots[kept] = np.arange(len(kept))
    model = transfer_prior(vertices[kept], skin_faces, face, fitted.fit.weights)
    # Where the hidden parts were cut away there is a rim, but no opening.
    on_cut = np.isin(kept, faces[~outer[faces].all(axis=1)])
    model = replace(model, openings=model.openings[~on_cut[model.openings]])
    folds, welded = Folds(model.mean, model.faces), surface.welded
    # Where a template has copies of a vertex, the first of them stands for all in `faces`.
    first = np.unique(welded, return_index=True)[1]
    return Template(model, folds, vertices[welded], first[faces], slots[welded])


def _hidden(vertices: np.ndarray, faces: np.ndarray, face: np.ndarray) -> np.ndarray:
    """The eye sockets and the mouth cavity: behind the fitted `face`, and open in no direction."""
    x, y, z = vertices.T
    hidden = (np.abs(x) < 55) & (y > -75) & (y < 60) & (z > -130)
    hidden[hidden] = KDTree(face).query(vertices[hidden])[0] > 2.5
    surface, normals = Surface(vertices, faces), vertex_normals(vertices, faces)
    for directions in (normals, np.broadcast_to([0.0, 0, 1], normals.shape)):
        hidden[hidden] = surface.blocks((vertices + 0.05 * normals)[hidden], directions[hidden])
    if hidden.mean() < 0.06:  # only nostrils and the insides of the lips, which are worth fitting
        return np.zeros_like(hidden)
    # Rays escape through the openings, and leave islands that are just as hidden.
    edges = topology.edge_table(faces)[0]
    regions = topology.group_labels(edges[~hidden[edges].any(axis=1)], len(vertices))
    return hidden | (np.bincount(regions)[regions] < 0.02 * len(vertices))
