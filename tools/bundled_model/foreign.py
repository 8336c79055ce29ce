"""The population as users' meshes arrive: in other topologies, and then registered."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import gmapkit
from gmapkit.data.synthetic import ASYMMETRY_SPREAD, EXPRESSIONS, TRAIT_SPREAD
from gmapkit.mesh.alignment import rigid_fit
from gmapkit.mesh.face.model import load_face_model
from gmapkit.mesh.mesh import Mesh
from gmapkit.models.residual.editor import ResidualEditor
from gmapkit.models.translation.placement import place
from tools.bundled_model.binding import Binding
from tools.bundled_model.population import ICT_AGE, Performance, Person, Population
from tools.bundled_model.reading import Example
from tools.bundled_model.traits import terms

STYLE_BLUR_MM = 4.0
SIZE_SPREAD = 0.05
"""Many meshes have been scaled to some nominal size."""
# Most faces that users bring are at rest or smiling.
REGISTERED_EXPRESSIONS = (*EXPRESSIONS, *["neutral"] * 4, *["smile"] * 3)

Carrier = Callable[[Person, Performance, np.random.Generator], Mesh]


def register_examples(sources: Path, work: Path, seeds: np.ndarray) -> list[Example]:
    """One for each seed, on one core, in the coordinates of the model in `work`."""
    torch.set_num_threads(1)
    threadpool_limits(1)
    model = gmapkit.load_model(work / "run")
    assert isinstance(model.editor, ResidualEditor)
    population = Population(sources, model)
    makers, examples = _carriers(population, sources), []
    for seed in seeds:
        rng = np.random.default_rng([1, seed])
        name, person = str(rng.choice(REGISTERED_EXPRESSIONS)), population.person(rng)
        performance = population.performance(name, rng)
        try:
            registered = place(model, makers[seed % len(makers)](person, performance, rng)).face
        except gmapkit.InputError:
            continue  # a user would be refused too
        true = population.at_rest(person) + population.offset(performance)
        true = rigid_fit(true, model.template.vertices, model.stable_weights).apply(true)
        both = model.editor.linear.project(torch.tensor(np.array([registered, true])).float())[0]
        labels = {"expression": name, "gender": person.gender, "age": person.age}
        examples.append(Example(both[0].numpy(), both[1].numpy(), model.schema.encode(labels)))
    return examples


def _carriers(population: Population, folder: Path) -> list[Carrier]:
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
