import re

import numpy as np
import pytest
import torch
from support.acted_faces import SCHEMA, People, population, run_steps, started
from support.toy_faces import toy_map, write_toy_dataset

import gmapkit
from gmapkit.models.editor import restore_editor
from gmapkit.training import monitor
from gmapkit.training.linear import strength
from gmapkit.training.pairs import Partners

STRANGERS = People.draw(6, seed=99)


@pytest.fixture(autouse=True)
def no_strength_regression(monkeypatch):
    """It takes most of a small fit's time, and has its own tests."""
    monkeypatch.setattr(strength, "MIN_SUBJECTS", 10**6)


@pytest.fixture
def trained(device):
    vertices, labels, subjects = population(12, 3)
    labels[::5, SCHEMA.slices["age"]] = labels[::7, SCHEMA.slices["expression"]] = np.nan
    recipe = started(
        vertices, labels, subjects, device=device, learning_rate=0.1, validation_share=0
    )
    assert all(loss.isfinite() for losses in run_steps(recipe, 3) for loss in losses.values())
    return recipe.editor


def strangers(device, *args, **changes):
    return [part.to(device) for part in STRANGERS.batch(*args, **changes)]


def test_an_unchanged_or_unknown_label_moves_no_vertex(trained, device):
    x, source = strangers(device, "smile")
    target = strangers(device, "frown", age=30)[1]
    target[0], target[1] = source[0], torch.nan
    edited = trained.edit(x, source, target)
    assert torch.equal(edited[:2], x[:2])
    assert (edited - x)[2:].flatten(1).abs().amax(1).min() > 1


def test_a_slight_change_of_label_moves_the_face_slightly(trained, device):
    x, source = strangers(device, "smile")
    target = source.lerp(strangers(device, "frown", age=30)[1], 1e-3)
    assert (trained.edit(x, source, target) - x).abs().max() < 0.03


def test_a_blend_lies_between_its_ends(trained, device):
    trained.use_network = False
    (x, source), (_, smile) = strangers(device), strangers(device, "smile")
    half, whole = (trained.edit(x, source, source.lerp(smile, share)) for share in (0.5, 1.0))
    torch.testing.assert_close(half, (x + whole) / 2, atol=1e-3, rtol=0)


def test_the_switch_leaves_out_exactly_the_networks_share(trained, device):
    (x, source), (_, target) = strangers(device), strangers(device, "smile")
    whole = trained.edit(x, source, target)
    trained.use_network = False
    linear = trained.edit(x, source, target)
    assert (whole - linear).abs().max() > 1e-4
    trained.use_network = True
    trained.generator.trust.zero_()
    assert torch.equal(trained.edit(x, source, target), linear)


def test_fine_detail_survives(trained, device):
    (x, source), (_, target) = strangers(device), strangers(device, "smile")
    wrinkles = 0.3 * torch.randn_like(x)
    kept = trained.edit(x + wrinkles, source, target) - trained.edit(x, source, target)
    assert (kept - wrinkles).norm() < 0.3 * wrinkles.norm()


def test_a_stored_editor_edits_alike(trained, device):
    (x, source), (_, target) = strangers(device), strangers(device, "smile", age=60)
    copy = restore_editor("residual", toy_map(), SCHEMA, trained.settings, trained.state_dict())
    assert torch.equal(copy.to(device).edit(x, source, target), trained.edit(x, source, target))


def test_partners_are_the_other_labelled_meshes_of_the_subject():
    vertices, labels, _ = population(7, 1)
    labels[6, SCHEMA.slices["expression"]] = np.nan
    recipe = started(vertices, labels, np.array([0, 1, 0, 2, 1, 0, 2]), validation_share=0)
    partners = Partners(recipe.examples, np.arange(7), recipe.editor.linear.terms.action_entries)
    drawn = np.array([partners.draw(np.arange(7), np.random.default_rng(i)) for i in range(20)])
    assert [set(column) for column in drawn.T] == [{2, 5}, {4}, {0, 5}, {3}, {1}, {0, 2}, {6}]


def test_it_is_the_default_and_its_model_file_translates(tmp_path, monkeypatch, device):
    monkeypatch.setattr(monitor, "PICTURE_SIZE", 16)
    data = write_toy_dataset(tmp_path / "data", unknown_ages=2)
    gmapkit.train(data, tmp_path / "run", gmap=toy_map(), steps=3, width=2, device=device)
    model = gmapkit.load_model(tmp_path / "run")
    neutral, smile = (gmapkit.read_mesh(data / f"0_{name}.ply") for name in ("neutral", "smile"))
    edited = model.translate(neutral, {"expression": "smile"})
    miss, change = (np.abs(each.vertices - smile.vertices).max() for each in (edited, neutral))
    assert miss < 0.1 * change


def test_a_run_ends_with_the_held_out_errors_also_when_repeated(tmp_path, monkeypatch):
    monkeypatch.setattr(monitor, "PICTURE_SIZE", 16)
    data = write_toy_dataset(tmp_path / "data")
    for _ in range(2):
        messages = []
        gmapkit.train(data, tmp_path / "run", gmap=toy_map(), steps=0, report=messages.append)
        figures = dict(re.findall(r"(model|mean offset|ridge|no edit) ([\d.]+) and", messages[-1]))
        assert len(figures) == 4
        assert float(figures["model"]) <= float(figures["mean offset"]) < float(figures["no edit"])
