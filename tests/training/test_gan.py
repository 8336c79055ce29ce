"""The default recipe's GAN: what it learns, when it is trusted, and when a run stops."""

from functools import partial

import numpy as np
import pytest
import torch
from support.acted_faces import SCHEMA, People, bump, population, run_steps, started
from support.toy_faces import toy_map, write_toy_dataset

import gmapkit
from gmapkit.errors import InputError
from gmapkit.models.residual.generator import Generator
from gmapkit.training import loop, monitor
from gmapkit.training.linear import strength
from gmapkit.training.recipe import Step
from gmapkit.training.residual.recipe import ResidualRecipe

STRANGERS = People.draw(12, seed=99)
EDITS = {"expression": {"expression": "smile"}, "gender": {"gender": "male"}, "age": {"age": 70}}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(strength, "MIN_SUBJECTS", 10**6)
    monkeypatch.setattr(monitor, "PICTURE_SIZE", 16)


def error_share(editor, **change):
    """Of no edit's error, on strangers."""
    (x, source), (truth, target) = STRANGERS.batch(), STRANGERS.batch(**change)
    misses = (editor.edit(x, source, target) - truth, x - truth)
    edited, unedited = (editor.linear.without_rigid(each).norm() for each in misses)
    return edited / unedited


def trusted(recipe):
    trust = recipe.editor.generator.trust
    return {name for name, place in SCHEMA.slices.items() if trust[place].all()}


def test_the_gan_alone_learns_categories_and_numbers_without_pairs():
    recipe = started(*population(400, 1), without=["linear"], width=8, precision="float32")
    assert all(error_share(recipe.editor, **change) == 1 for change in EDITS.values())
    run_steps(recipe, 400)
    shares = {name: error_share(recipe.editor, **change) for name, change in EDITS.items()}
    assert max(shares.values()) < 0.8, shares


@pytest.mark.parametrize("per_subject", [1, 4])
def test_it_mends_a_fault_of_the_linear_model_with_or_without_pairs(per_subject):
    data = population(400 // per_subject, per_subject)
    recipe = started(*data, validation_share=0.2, width=8, precision="float32")
    editor, (x, source), (_, target) = recipe.editor, STRANGERS.batch(), STRANGERS.batch("smile")
    sound = editor.edit(x, source, target)
    editor.linear.details.values[1] += torch.tensor(bump(0, 0.4, (0, 0, 12))).flatten()

    def fault():
        return editor.linear.without_rigid(editor.edit(x, source, target) - sound).norm()

    fault_before = fault()
    assert recipe.validate()["score"] == 0
    run_steps(recipe, 300)
    assert recipe.validate()["score"] < 0
    assert "expression" in trusted(recipe)
    assert fault() < 0.7 * fault_before


@pytest.mark.parametrize("unpaired", [False, True])
def test_a_harmful_network_is_left_out(unpaired):
    recipe = started(*population(60, 2), validation_share=0.3, unpaired=unpaired)
    torch.nn.init.normal_(recipe.editor.generator.fine, std=1)
    figures = recipe.validate()
    assert ("paired_mm" in figures) != unpaired
    assert (figures["score"], trusted(recipe)) == (0, set())


@pytest.mark.parametrize("sign", [1, -1])
def test_a_network_that_helps_one_validation_person_is_not_trusted(sign):
    recipe = started(*population(8, 4), validation_share=0.1)
    fault = torch.tensor(bump(0, 0.4, (0, 0, 3))).float()
    recipe.editor.linear.details.values[1] += fault.flatten()
    smile = SCHEMA.slices["expression"].start + 2
    drawn = recipe.editor.network_map.rasterize(sign * fault[None] / 3)[0]
    recipe.editor.generator.fine[smile] = drawn.movedim(0, -1)
    assert (recipe.validate()["score"], trusted(recipe)) == (0, set())


@pytest.mark.parametrize("people", [2, 3, 4, 5])
@pytest.mark.parametrize("without", [[], ["linear"]], ids=str)
def test_a_few_validation_people_give_a_finite_score(people, without):
    recipe = started(*population(2 * people, 1, people), validation_share=0.5, without=without)
    assert np.isfinite([*recipe.validate().values()]).all()


def test_a_generator_moves_only_what_it_is_trusted_with():
    torch.manual_seed(0)
    generator = Generator((20, 12), 3, 2).requires_grad_(False)
    for weight in generator.parameters():
        weight.normal_()
    generator.trust[:2] = 1
    contrast, source = torch.randn(3, 9, 20, 12), torch.rand(3, 3)
    moved = generator(contrast, source, source + torch.eye(3)).flatten(1).any(1)
    assert moved.tolist() == [True, True, False]


def test_targets_have_the_batchs_own_labels_in_another_order():
    recipe = started(*population(100, 1), batch_size=16)
    batches = [recipe._draw(Step(i, 0, np.random.default_rng(i))) for i in range(20)]
    for batch in batches:
        assert sorted(batch.given.tolist()) == sorted(batch.wanted.tolist())
        assert (batch.given != batch.wanted).any(1).all()
        assert not len(batch.paired)


def test_a_pair_is_one_person_and_unpaired_runs_use_none():
    data = population(20, 4)
    first = Step(0, 0, np.random.default_rng(0))
    batch = started(*data, batch_size=32)._draw(first)
    ages = dict(zip(map(bytes, data[0]), data[1][:, 0], strict=True))  # no two people's are alike
    for row, truth in zip(batch.paired, batch.truths, strict=True):
        nearest = data[0][np.abs(data[0] - truth.numpy()).sum((1, 2)).argmin()]
        assert batch.given[row, 0] == batch.wanted[row, 0] == ages[bytes(nearest)]
    assert len(batch.paired)
    assert not len(started(*data, batch_size=32, unpaired=True)._draw(first).paired)


@pytest.mark.parametrize("part", ["pyramid", "symmetry", "reconstruction"])
def test_each_ablation_changes_what_is_learned(part):
    data, weights = population(12, 1), []
    for without in ([], [], [part]):
        recipe = started(*data, without=["linear", *without], precision="float32")
        run_steps(recipe, 4)
        weights.append(recipe.editor.generator.fine)
    assert torch.equal(*weights[:2])
    assert not torch.equal(*weights[1:])


def test_leaving_out_the_linear_regression_keeps_the_loss_of_that_name():
    assert started(*population(12, 1), without=["regression"]).update.weights["regression"] > 0


def test_the_gan_alone_is_stored_and_translates(tmp_path):
    data = write_toy_dataset(tmp_path / "data")
    options = {"steps": 3, "width": 2, "gmap": toy_map(), "device": "cpu"}
    model = gmapkit.train(data, tmp_path / "run", without=["linear", "pyramid"], **options)
    face, to = gmapkit.read_mesh(data / "0_neutral.ply"), {"expression": "smile"}
    edited = gmapkit.load_model(tmp_path / "run").translate(face, to).vertices
    np.testing.assert_array_equal(edited, model.translate(face, to).vertices)
    assert 0 < np.abs(edited - face.vertices).max() < 1
    with pytest.raises(InputError, match="no linear part"):
        gmapkit.train(data, tmp_path / "paper", recipe="paper", without=["linear"])


def test_the_gan_alone_keeps_its_last_weights_whatever_they_score(tmp_path, monkeypatch):
    scores = iter(range(9))
    monkeypatch.setattr(ResidualRecipe, "validate", lambda _: {"score": next(scores)})
    data = write_toy_dataset(tmp_path / "data")
    gmapkit.train(data, tmp_path / "run", gmap=toy_map(), without=["linear"], steps=3, width=2)
    assert gmapkit.load_model(tmp_path / "run").editor.generator.fine.any()


def test_a_model_file_holds_no_network_that_never_runs(tmp_path):
    data = write_toy_dataset(tmp_path / "data")
    model = gmapkit.train(data, tmp_path / "run", gmap=toy_map(), steps=0)
    assert "left out" in model.provenance["network"]
    assert gmapkit.load_model(tmp_path / "run").editor.generator is None


@pytest.mark.parametrize(
    ("score_at", "steps", "kept"),
    [
        (lambda step: 0, 10, 10),
        (lambda step: step / 100 if step > 4 else 0, 10, 4),
        (lambda step: -min(step, 15) / 10, 30, 30),
    ],
)
def test_a_run_with_no_budget_goes_on_while_it_gains(tmp_path, monkeypatch, score_at, steps, kept):
    done = []
    monkeypatch.setattr(loop, "Position", partial(loop.Position, horizon=10))
    monkeypatch.setattr(ResidualRecipe, "step", lambda _, step: done.append(step) or {})
    monkeypatch.setattr(ResidualRecipe, "validate", lambda _: {"score": score_at(len(done))})
    data = write_toy_dataset(tmp_path / "data")
    for _ in range(2):
        provenance = gmapkit.train(data, tmp_path / "run", gmap=toy_map(), width=2).provenance
        assert (len(done), provenance["weights from step"]) == (steps, kept)
