"""A toy population whose true edits are known, held in memory, for the residual recipe's tests."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import torch
from support.toy_faces import grid, toy_face, toy_map

from gmapkit.data.schema import Categorical, Numeric, Schema
from gmapkit.mesh.mesh import Mesh
from gmapkit.progress import silent
from gmapkit.training.examples import Examples
from gmapkit.training.recipe import Step
from gmapkit.training.residual.recipe import ResidualRecipe
from gmapkit.training.settings import Settings
from gmapkit.training.world import World

EXPRESSIONS = ("frown", "neutral", "smile", "smirk")
SCHEMA = Schema(
    (
        Numeric("age", 20, 70),
        Categorical("expression", EXPRESSIONS),
        Categorical("gender", ("female", "male")),
    )
)
X, Y = ((grid(13)[0] - 0.5) * [2, -2]).T
_WAVES = np.random.default_rng(1).normal(size=(12, 6))
MODES = np.array([np.outer(np.cos(2 * a * X + 2 * b * Y + c), way) for a, b, c, *way in _WAVES])


def bump(x, y, direction):
    return np.outer(np.exp(-((X - x) ** 2 + (Y - y) ** 2) / 0.09), direction)


ACTIONS = {
    "frown": bump(0, 0.6, (0, -5, 2)),
    "neutral": 0,
    "smile": bump(0.4, -0.5, (4, 7, 0)) + bump(-0.4, -0.5, (-4, 7, 0)),
    "smirk": bump(0.4, -0.5, (6, 0, -4)),
}


@dataclass
class People:
    shapes: np.ndarray
    ages: np.ndarray
    genders: np.ndarray

    @classmethod
    def draw(cls, count, seed):
        rng = np.random.default_rng(seed)
        genders = rng.permutation(np.resize(["female", "male"], count))
        return cls(rng.normal(size=(count, len(MODES))), rng.uniform(20, 70, count), genders)

    def face(self, who, expression="neutral", *, age=None, gender=None, effort=1.0):
        """Vertices and label row. How far a person acts depends on the first shape mode."""
        age, gender = age or self.ages[who], gender or self.genders[who]
        vertices = toy_face((0, 0, 0)) + np.tensordot(self.shapes[who], MODES, 1)
        vertices += (gender == "male") * bump(0, -0.9, (0, -4, 5))
        vertices += ((age - 20) / 50) ** 2 * bump(-0.5, 0.2, (0, -3, -3))
        vertices += effort * (1 + 0.4 * np.tanh(self.shapes[who, 0])) * ACTIONS[expression]
        return vertices, SCHEMA.encode({"age": age, "expression": expression, "gender": gender})

    def batch(self, expression="neutral", **changes):
        faces = [self.face(who, expression, **changes) for who in range(len(self.ages))]
        return tuple(torch.tensor(np.array(part)).float() for part in zip(*faces, strict=True))


def population(subjects, per_subject, seed=0):
    """(vertices, labels, subjects), each subject with `per_subject` different expressions."""
    people = People.draw(subjects, seed)
    who = np.arange(subjects).repeat(per_subject)
    shown = (who + np.tile(np.arange(per_subject), subjects)) % len(EXPRESSIONS)
    faces = [people.face(person, EXPRESSIONS[k]) for person, k in zip(who, shown, strict=True)]
    vertices, labels = (np.array(part, np.float32) for part in zip(*faces, strict=True))
    return vertices, labels, who


def recipe_for(vertices, labels, subjects, schema=SCHEMA, device="cpu", **settings):
    """A residual recipe on these arrays, which are in the face frame already."""
    dataset = SimpleNamespace(
        vertices=vertices,
        labels=labels,
        subjects=subjects,
        schema=schema,
        mean_mesh=Mesh(toy_face((0, 0, 0)), grid(13)[1]),
    )
    chosen, device = Settings(**{"width": 4, "batch_size": 8} | settings), torch.device(device)
    examples = Examples(dataset, toy_map(), chosen, device, dataset.mean_mesh)
    return ResidualRecipe(examples, chosen, World(device))


def started(*data, **options):
    torch.manual_seed(0)
    recipe = recipe_for(*data, **options)
    recipe.start(recipe.fit(silent).to(recipe.world.device))
    return recipe


def run_steps(recipe, count):
    return [recipe.step(Step(i, i / count, np.random.default_rng(i))) for i in range(count)]
