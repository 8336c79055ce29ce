"""The population as users' meshes arrive: in other topologies, and then registered."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

import gmapkit
from gmapkit.data.synthetic import ASYMMETRY_SPREAD, TRAIT_SPREAD
from gmapkit.mesh.face.model import load_face_model
from gmapkit.mesh.mesh import Mesh
from tools.bundled_model.binding import Binding
from tools.bundled_model.population import ICT_AGE, Performance, Person, Population
from tools.bundled_model.traits import terms

STYLE_BLUR_MM = 4.0
SIZE_SPREAD = 0.05
"""Many meshes have been scaled to some nominal size."""

Carrier = Callable[[Person, Performance, np.random.Generator], Mesh]


def carriers(population: Population, folder: Path) -> list[Carrier]:
    """Functions that make a face of each kind of mesh, repeated as often as they are wanted."""
    canonical = gmapkit.read_mesh(folder / "meshes" / "mediapipe_canonical_face_model.obj")
    averages, coarse = population.averages, Mesh(canonical.vertices * 10, canonical.faces)
    coarse_binding = Binding(coarse, population.template, frame=population.mean)
    open_face = _ict_carrier(population)
    whole_head = _carrier(population, population.gnm.mesh, population.gnm.binding)
    closed_scan = _carrier(population, averages.mesh, averages.binding, averages.ages.mean())
    coarse_mask = _carrier(population, coarse, coarse_binding)
    return [open_face, whole_head, coarse_mask, closed_scan, open_face, coarse_mask, closed_scan]


def _ict_carrier(population: Population) -> Carrier:
    """ICT's modes and actions as they are, on its own mesh."""
    ict = population.ict

    def make(person: Person, performance: Performance, rng: np.random.Generator) -> Mesh:
        vertices = ict.mesh.vertices + np.tensordot(person.ict_weights, ict.identities, 1)
        vertices += np.tensordot(performance.ict_weights, ict.actions, 1)
        vertices += ict.binding.to_source(person.trait_offset + performance.gnm_offset)
        return Mesh(vertices * rng.normal(1, SIZE_SPREAD), ict.mesh.faces)

    return make


def _carrier(population: Population, mesh: Mesh, binding: Binding, age: float = ICT_AGE) -> Carrier:
    """Another mesh, which keeps some of its own shape, at `age`, and gets traits that ICT lacks."""
    # Blurred through space, so that both lips move alike and a resting mouth stays shut.
    blur = np.exp(-cdist(population.mean, population.mean, "sqeuclidean") / STYLE_BLUR_MM**2 / 2)
    usual = population.mean + np.tensordot(
        terms(0.5, age) - terms(0.5, ICT_AGE), population.traits.fields, 1
    )
    style = blur @ (binding.shape - usual) / blur.sum(1, keepdims=True)
    sculpts = load_face_model()

    def make(person: Person, performance: Performance, rng: np.random.Generator) -> Mesh:
        oddities = sum(
            np.tensordot(rng.normal(0, spread, len(shapes)), shapes, 1)
            for spread, shapes in (
                (TRAIT_SPREAD, sculpts.traits),
                (ASYMMETRY_SPREAD, sculpts.asymmetries),
            )
        )
        face = population.at_rest(person) + population.offset(performance)
        face += rng.uniform(0, 1.2) * style + rng.uniform(0, 1) * (sculpts.subdivision @ oddities)
        face -= rng.uniform(0, 1) * population.traits.restored_folds(person.age)
        vertices = mesh.vertices + binding.to_source(face - binding.shape)
        return Mesh(vertices * rng.normal(1, SIZE_SPREAD), mesh.faces)

    return make
