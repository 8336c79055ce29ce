"""The linear model against a population whose true edits are known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.acted_faces import ACTIONS, SCHEMA, People, population, recipe_for

from gmapkit.data.schema import Categorical, Schema
from gmapkit.evaluation.metrics import distances, fitted
from gmapkit.progress import silent
from gmapkit.training.linear import cross_validation

STRANGERS = People.draw(24, seed=99)


def fit_editor(*data, **options):
    return recipe_for(*data, validation_share=0, **options).fit(silent)


def error(faces, truth):
    return distances(fitted(np.asarray(faces), truth.numpy()), truth.numpy()).mean()


def edit_error(editor, source, target):
    (x, source_labels), (truth, target_labels) = source, target
    return error(editor.edit(x, source_labels, target_labels), truth)


def regression_error(data, source, target):
    """The baseline: least squares of the vertices on the labels."""
    vertices, labels, _ = data
    weights = np.linalg.lstsq(labels.astype(float), vertices.reshape(len(labels), -1), 1e-6)[0]
    change = (target[1] - source[1]).numpy() @ weights
    return error(source[0].numpy() + change.reshape(source[0].shape), target[0])


@pytest.fixture(scope="module")
def paired():
    return fit_editor(*population(80, 3))


def test_pairs_give_each_face_its_own_strength(paired):
    neutral, smile = STRANGERS.batch(), STRANGERS.batch("smile")
    best_constant = error(neutral[0].numpy() + ACTIONS["smile"], smile[0])
    assert edit_error(paired, neutral, smile) < 0.3 * best_constant


def test_without_pairs_the_offsets_lose_their_sampling_noise():
    data = population(200, 1)
    neutral, smile = STRANGERS.batch(), STRANGERS.batch("smile")
    baseline = regression_error(data, neutral, smile)
    assert edit_error(fit_editor(*data), neutral, smile) < 0.3 * baseline


def test_an_expression_is_removed_at_the_strength_that_it_was_shown(paired):
    neutral, faint = STRANGERS.batch(), STRANGERS.batch("smile", effort=0.5)
    assert edit_error(paired, faint, neutral) < 0.15 * error(faint[0], neutral[0])


@pytest.mark.parametrize(
    ("before", "after"), [({"gender": "female"}, {"gender": "male"}), ({"age": 20}, {"age": 45})]
)
def test_traits_beat_linear_regression(paired, before, after):
    source, target = STRANGERS.batch(**before), STRANGERS.batch(**after)
    baseline = regression_error(population(80, 3), source, target)
    assert edit_error(paired, source, target) < 0.7 * baseline


@pytest.mark.parametrize("expression", ACTIONS)
def test_labels_are_estimated(paired, expression):
    x, labels = STRANGERS.batch(expression)
    estimate = paired.estimate(x)
    torch.testing.assert_close(estimate[:, 1:], labels[:, 1:], atol=0.15, rtol=0)
    assert (estimate[:, 0] - labels[:, 0]).abs().mean() < 0.25


def test_missing_labels_are_not_taken_for_values():
    vertices, labels, subjects = population(80, 3)
    labels[subjects % 4 == 0, SCHEMA.slices["age"]] = np.nan
    labels[subjects % 5 == 0, SCHEMA.slices["gender"]] = np.nan
    labels[::7, SCHEMA.slices["expression"]] = np.nan
    editor = fit_editor(vertices, labels, subjects)
    complete = ~np.isnan(labels).any(1)
    known = vertices[complete], labels[complete], subjects[complete]
    female = STRANGERS.batch(gender="female")
    for truth in STRANGERS.batch("smile", gender="female"), STRANGERS.batch(gender="male"):
        assert edit_error(editor, female, truth) < 0.8 * regression_error(known, female, truth)


def test_a_face_of_another_kind_is_not_mistaken_for_an_action(paired):
    x, labels = STRANGERS.batch()
    high_brows = 0.6 * torch.tensor(ACTIONS["frown"]).float()
    expression = SCHEMA.slices["expression"]
    assert paired.estimate(x + high_brows)[:, 1].min() > 0.8
    foreign = x + high_brows + 0.7 * torch.randn_like(x)
    assert (paired.estimate(foreign) - labels)[:, expression].abs().mean(0).max() < 0.35


def test_actions_shown_together_are_each_measured_and_removed(paired):
    (neutral, labels), (smile, _) = STRANGERS.batch(), STRANGERS.batch("smile")
    both = smile + 0.4 * torch.tensor(ACTIONS["frown"]).float()
    belief = paired.believe(both)
    assert belief.amounts[:, 1].mean() == pytest.approx(0.4, abs=0.05)
    assert belief.certainty[:, [1, 3]].min() > 0.95
    target = torch.cat([belief.labels[:, :1], labels[:, 1:5], belief.labels[:, 5:]], 1)
    assert error(paired.edit(both, belief.labels, target), neutral) < 0.1 * error(both, neutral)


def test_a_growing_smile_gives_results_without_a_jump(paired):
    faces = [STRANGERS.face(0, "smile", effort=effort)[0] for effort in np.linspace(0, 1, 101)]
    x = torch.tensor(np.array(faces)).float()
    source = paired.estimate(x)
    for name in ("neutral", "smile", "frown"):
        target = torch.tensor(SCHEMA.encode({"expression": name}, source.numpy()))
        steps = paired.edit(x, source, target).diff(dim=0).norm(dim=2).amax(1)
        assert steps.max() < 0.08 * (x[-1] - x[0]).norm(dim=1).max()


def test_two_attributes_may_both_be_actions():
    people, rng = People.draw(16, 0), np.random.default_rng(0)
    schema = Schema((Categorical("brow", ("a", "b")), Categorical("mouth", ("none", "smirk"))))

    def face(group, who, brow, mouth):
        vertices = group.face(who)[0] + brow * ACTIONS["frown"] + mouth * ACTIONS["smirk"]
        return vertices, [1 - brow, brow, 1 - mouth, mouth]

    def arrays(faces):
        return [np.array(part, np.float32) for part in zip(*faces, strict=True)]

    subjects = np.arange(16).repeat(4)
    data = arrays([face(people, who, *rng.integers(2, size=2)) for who in subjects])
    editor = fit_editor(*data, subjects, schema=schema)
    source, target = (
        [torch.tensor(part) for part in arrays([face(STRANGERS, i, *state) for i in range(8)])]
        for state in ((1, 0), (0, 1))
    )
    assert editor.settings["rest"].keys() == {"brow", "mouth"}
    assert edit_error(editor, source, target) < 0.1 * error(source[0], target[0])


def test_a_large_dataset_is_fitted_from_a_bounded_part(monkeypatch):
    monkeypatch.setattr(cross_validation, "MAX_MESHES", 30)
    recipe = recipe_for(*population(200, 3))
    read, faces = set(), recipe.examples.faces
    monkeypatch.setattr(recipe.examples, "faces", lambda rows: read.update(rows) or faces(rows))
    editor = recipe.fit(silent)
    assert len(read) < 100
    assert read <= set(recipe.examples.training)
    neutral, smile = STRANGERS.batch(), STRANGERS.batch("smile")
    assert edit_error(editor, neutral, smile) < 0.4 * error(neutral[0], smile[0])


@settings(max_examples=20)
@given(
    subjects=st.integers(1, 5),
    per_subject=st.integers(1, 4),
    names=st.lists(st.sampled_from(SCHEMA.names), min_size=1, unique=True),
    unknown=st.sampled_from([0, 0.4]),
    identical=st.booleans(),
)
def test_tiny_datasets_give_bounded_edits(subjects, per_subject, names, unknown, identical):
    vertices, labels, who = population(subjects, per_subject)
    if identical:
        vertices[:] = vertices[0]
    rng = np.random.default_rng(0)
    for place in SCHEMA.slices.values():
        labels[rng.random(len(labels)) < unknown, place] = np.nan
    columns = np.r_[tuple(SCHEMA.slices[name] for name in names)]
    schema = replace(SCHEMA, attributes=[SCHEMA.attribute(name) for name in names])
    editor = fit_editor(vertices, labels[:, columns], who, schema=schema)
    x, target = STRANGERS.batch()[0], STRANGERS.batch("smile", age=70, gender="male")[1]
    moved = editor.edit(x, editor.estimate(x), target[:, columns]) - x
    assert moved.norm(dim=-1).max() < 60
    assert editor.features(x).isfinite().all()
