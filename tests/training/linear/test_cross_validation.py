"""The fit on people as real ones are: noisy, few, and each with a smile of their own."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.acted_faces import ACTIONS, X, Y, bump, recipe_for
from support.toy_faces import toy_face

from gmapkit.data.schema import Categorical, Schema
from gmapkit.mesh.alignment import rigid_fit
from gmapkit.models.residual.linear_terms import Terms
from gmapkit.progress import silent
from gmapkit.training.linear import strength
from gmapkit.training.linear.fit import Fit, Weights

SCHEMA = Schema((Categorical("expression", ("neutral", "smile")),))
_WAVES = np.random.default_rng(2).normal(size=(150, 6))
MODES = np.array(
    [
        np.outer(np.cos(3 * a * X + 3 * b * Y + c), way) * 2 / (rank + 2)
        for rank, (a, b, c, *way) in enumerate(_WAVES)
    ]
)
MANNERS = np.array([0.4 * ACTIONS["smile"], bump(0, -0.7, (0, -5, 0)), bump(0, 0.5, (0, 3, 0))])


@pytest.fixture(autouse=True)
def quick_strength_regression(monkeypatch):
    monkeypatch.setattr(strength, "ITERATIONS", 20)


def people(count, seed, noise=0.15):
    """(count, neutral | smile, N, 3)."""
    rng = np.random.default_rng(seed)
    neutral = toy_face((0, 0, 0)) + np.tensordot(rng.normal(size=(count, len(MODES))), MODES, 1)
    smile = neutral + ACTIONS["smile"] + np.tensordot(rng.normal(size=(count, 3)), MANNERS, 1)
    faces = np.stack([neutral, smile], 1)
    return (faces + rng.normal(0, noise, faces.shape)).astype(np.float32)


STRANGERS = people(60, seed=999)


def recipe(faces, paired=True):
    rows = np.arange(2 * len(faces))
    rows = rows if paired else rows[rows % 2 == rows // 2 % 2]
    data = faces.reshape(-1, *faces.shape[2:])[rows], np.eye(2, dtype=np.float32)[rows % 2]
    means = [data[0][rows % 2 == k].mean(0) for k in (0, 1)]
    return recipe_for(*data, rows // 2, SCHEMA, validation_share=0), means[1] - means[0]


def shares_of_the_mean_offsets_error(faces, paired=True):
    """To a smile, and back."""
    training, offset = recipe(faces, paired)
    editor, labels, shares = training.fit(silent), torch.eye(2)[:, None].expand(-1, 60, -1), []
    for start, end in ((0, 1), (1, 0)):
        x, truth = STRANGERS[:, start], STRANGERS[:, end]
        results = (
            editor.edit(torch.tensor(x), labels[start], labels[end]),
            x + (end - start) * offset,
        )
        model, plain = (
            np.linalg.norm(rigid_fit(r, truth).apply(r) - truth, axis=2) for r in results
        )
        shares.append(model.mean() / plain.mean())
    return shares


@pytest.mark.parametrize(("paired", "back"), [(True, 0.7), (False, 0.95)])
def test_a_smile_that_nothing_foretells_is_added_plainly_and_removed_as_performed(paired, back):
    shares = shares_of_the_mean_offsets_error(people(68, seed=0), paired)
    assert shares[0] < 1.02
    assert shares[1] < back


@settings(max_examples=12)
@given(st.integers(2, 40), st.integers(0, 99), st.sampled_from([0, 0.15, 1]), st.booleans())
def test_no_few_or_noisy_people_make_it_much_worse_than_the_mean_offset(count, seed, noise, paired):
    assert max(shares_of_the_mean_offsets_error(people(count, seed, noise), paired)) < 1.15


def test_with_no_weight_on_any_part_the_edit_is_the_mean_offset():
    training, offset = recipe(people(9, seed=0))
    examples, terms = training.examples, Terms(SCHEMA, {"expression": "neutral"}, curved=False)
    model = Fit(examples, examples.training, terms, 0).model(Weights())
    smile, neutral = torch.eye(2)[[1]], torch.eye(2)[[0]]
    reading = model.read(model.evidence(torch.tensor(STRANGERS[:1, 1])), terms.actions(smile))
    moved = model.displacement(reading, smile, neutral)[0]
    np.testing.assert_allclose(moved.norm(dim=1), np.linalg.norm(offset, axis=1), atol=2e-3)


@pytest.mark.parametrize("count", [5, 13, 68])
@pytest.mark.parametrize("noise", [0, 0.15])
def test_the_basis_reproduces_its_own_people_little_better_than_strangers(count, noise):
    own, others = people(count, 0, noise), people(60, 1, noise)
    training, _ = recipe(own)
    linear = training.fit(silent).linear
    misses = [linear.project(torch.tensor(x[:, 0]))[1].sqrt().mean() for x in (own, others)]
    assert misses[1] < 2 * misses[0]
    assert len(linear.variances) <= count // 2 + 1
