"""The bundled model on faces that it was not made from: the sample faces, and real ones."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import gmapkit
from gmapkit.data.synthetic import EXPRESSIONS, FaceGenerator
from gmapkit.mesh.alignment import rigid_fit
from gmapkit.mesh.face.learned_shapes import BUNDLED_MODEL, load_learned_shapes


@pytest.fixture(scope="module")
def model():
    return gmapkit.load_model()


@pytest.fixture(scope="module")
def generator():
    return FaceGenerator()


@pytest.fixture(scope="module")
def person(generator):
    return generator.identity(np.random.default_rng(12345))


def error(face, truth):
    return np.linalg.norm(rigid_fit(face, truth).apply(face) - truth, axis=-1).mean()


def test_it_is_small_and_keeps_its_template_and_names(model, generator):
    assert BUNDLED_MODEL.stat().st_size <= 10_000_000
    assert "synthetic" in model.describe()
    assert np.array_equal(model.template.faces, generator.faces)
    expression, gender, age = model.schema.attributes
    assert set(expression.values) == set(EXPRESSIONS)
    assert (gender.values, age.low, age.high) == (("female", "male"), 18, 70)


@pytest.mark.parametrize("name", ["smile", "mouth_stretch", "mouth_left", "eye_closed"])
def test_a_sculpted_expression_is_seen_and_mostly_removed(model, generator, person, name):
    neutral, acted = generator.face(person), generator.face(person, name)
    assert name in model.estimate(acted)["expression"].amounts
    moves = np.linalg.norm(acted - neutral, axis=1)
    left = np.linalg.norm(model.translate(acted, {"expression": "neutral"}) - neutral, axis=1)
    assert left[moves > moves.max() / 2].mean() < 0.6 * moves[moves > moves.max() / 2].mean()


def test_its_own_edits_are_estimated_with_their_confidence(model):
    start = {"expression": "neutral", "gender": {"male": 0.5, "female": 0.5}, "age": 44}
    to = {"expression": {"smile": 1, "eye_closed": 1}, "gender": "female", "age": 68}
    (seen,) = model.estimate(
        torch.tensor(model.translate(model.template.vertices, to, start))[None]
    )
    assert seen["expression"].amounts == pytest.approx({"smile": 1, "eye_closed": 1}, abs=0.35)
    assert (seen["gender"].value, seen["gender"].confidence > 0.8) == ("female", True)
    assert abs(seen["age"].value - 68) < 2 * seen["age"].standard_error < 20


def test_registrations_prior_reads_the_same_shapes_as_the_model(model):
    learned, linear = load_learned_shapes(3), model.editor.linear
    offsets = linear.offsets[: len(EXPRESSIONS) - 1] @ linear.basis.values
    np.testing.assert_allclose(learned.expressions, offsets.unflatten(1, (-1, 3)), atol=1e-3)
    coordinates = linear.project(torch.tensor(learned.mean + learned.identities))[0]
    np.testing.assert_allclose((coordinates / linear.variances.sqrt())[:, :3], np.eye(3), atol=0.01)


def test_shut_eyes_are_found_on_a_mesh_of_another_topology(model, generator, person):
    igl = pytest.importorskip("igl")
    for name in ("eye_closed", "neutral"):
        finer = igl.upsample(generator.face(replace(person, age=30), name), generator.faces)
        assert model.estimate(gmapkit.Mesh(*finer))["expression"].value == name


def test_a_real_scan_is_seen_as_a_man_with_shut_eyes(model, reference_data):
    seen = model.estimate(reference_data / "meshes/closed_eye_scan/head.glb")
    assert (seen["expression"].value, seen["gender"].value) == ("eye_closed", "male")


def test_real_smiles_are_made_and_removed(model, reference_data):
    london = np.load(reference_data / "real/london_faces.npz")
    for start, end in (("neutral", "smile"), ("smile", "neutral")):
        meshes = [gmapkit.Mesh(face, london["faces"]) for face in london[start][::12]]
        results = [model.translate(mesh, {"expression": end}).vertices for mesh in meshes]
        truths = london[end][::12]
        assert error(np.array(results), truths) < 0.9 * error(london[start][::12], truths)
