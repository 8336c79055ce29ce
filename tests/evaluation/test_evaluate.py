import json

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy import stats
from scipy.spatial.transform import Rotation
from support import sheet_faces as toy
from support.sheet_model import toy_model

from gmapkit.data.dataset import open_dataset
from gmapkit.data.schema import Categorical, Schema
from gmapkit.errors import InputError
from gmapkit.evaluation import figures, metrics
from gmapkit.evaluation.cases import choose_cases
from gmapkit.evaluation.comparison import compare
from gmapkit.evaluation.run import OUTPUTS, evaluate
from gmapkit.evaluation.tables import ERROR, INTERVAL
from gmapkit.mesh.normals import vertex_normals
from gmapkit.training.folder import RunFolder

TEST_PEOPLE = toy.people(6, seed=1, personal=True)


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    return toy.write_people(tmp_path_factory.mktemp("train"), toy.people(60, personal=True))


@pytest.fixture(scope="module")
def test(tmp_path_factory):
    turn = Rotation.from_rotvec([1, 2, 3])
    rows = [(turn.apply(vertices) / 10, *labels) for vertices, *labels in TEST_PEOPLE]
    return toy.write_people(tmp_path_factory.mktemp("test"), rows)


@pytest.fixture(scope="module")
def scores(train, test):
    return evaluate(toy_model(), test, train=train).to_json()


def test_vertex_errors_match_trimeshs_procrustes(scores):
    neutral = {subject: v for v, subject, name, _ in TEST_PEOPLE if name == "neutral"}
    errors = []
    for truth, subject, name, _ in TEST_PEOPLE:
        if name == "open":
            _, moved, _ = trimesh.registration.procrustes(
                neutral[subject], truth, scale=False, reflection=False
            )
            errors.append(np.linalg.norm(moved - truth, axis=1))
    unchanged = scores["attributes"]["expression"]["labels"]["open"]["methods"]["unchanged"]
    assert unchanged["vertex_mean_mm"] == pytest.approx(np.mean(errors), abs=1e-3)
    assert unchanged["vertex_rms_mm"] == pytest.approx(
        np.sqrt(np.mean(np.square(errors))), abs=1e-3
    )
    assert (scores["subjects"], scores["overall"]["edits"], scores["no_change_mm"]) == (6, 18, 0)


def test_the_interval_is_students_over_subjects_and_both_directions_are_scored(train, test):
    report = evaluate(toy_model(0.5), test, train=train)
    section = report.to_json()["attributes"]["expression"]
    errors = report.errors("expression")
    means = [np.mean([e for (_, own), e in errors.items() if own == s]) for s in range(6)]
    low, high = stats.ttest_1samp(means, 0).confidence_interval()
    assert section["methods"]["model"][INTERVAL] == pytest.approx((high - low) / 2, abs=1e-4)
    there, back = (each["methods"]["unchanged"][ERROR] for each in (section, section["back"]))
    assert back == pytest.approx(there, abs=1e-3)
    assert 0.3 < section["back"]["methods"]["model"][ERROR] / back < 0.7
    assert len(report.describe().splitlines()) < 15


def test_models_are_compared_on_the_same_edits(train, test, tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "_plot_clusters", lambda *_: None)
    monkeypatch.setattr(figures, "_POINTS", 4)
    models = {"timid": toy_model(0.5), "bold": toy_model(), "again": toy_model(0.5)}
    comparison = compare(models, test, train=train, out=tmp_path)
    scores = json.loads((tmp_path / "comparison.json").read_text())
    timid, bold, again = scores["attributes"]["expression"]["models"].values()
    assert again["less_first"] == {ERROR: 0, INTERVAL: 0}
    assert bold["less_first"][ERROR] == pytest.approx(bold[ERROR] - timid[ERROR], abs=1e-4)
    assert bold["less_first"][ERROR] + bold["less_first"][INTERVAL] < 0
    assert f"{bold['less_first'][ERROR]:+.3f} ±" in comparison.describe()
    assert (tmp_path / "3" / OUTPUTS[0]).exists()


def test_the_normal_error_of_a_tilted_plane_is_its_tilt():
    plane = toy.MEAN[None] * [1, 1, 0]
    tilted = plane @ Rotation.from_euler("x", 7, degrees=True).as_matrix()
    angles = metrics.normal_angles(tilted, vertex_normals(plane, toy.FACES), toy.FACES)
    np.testing.assert_allclose(angles, 7, atol=1e-4)


def test_each_baseline_finds_what_it_can_know(scores):
    methods = scores["attributes"]["expression"]["methods"]
    error = {name: row.get("vertex_mean_mm") for name, row in methods.items()}
    # Strength is linear in the face's shape: only the ridge regression can follow it.
    assert error["linear"] == pytest.approx(error["model"], rel=0.3)
    assert error["ridge"] < 0.1 * error["linear"]
    assert error["transfer"] < 0.5 * error["unchanged"]
    assert methods["model"]["cycle_mm"] < 1e-4
    assert methods["linear"]["identity_drift_mm"] == 0 < methods["unchanged"]["identity_drift_mm"]


def test_the_classifier_sees_real_edits_and_not_timid_ones(scores, train, test):
    assert scores["attributes"]["expression"]["methods"]["model"]["target_seen"] == 1
    timid = evaluate(toy_model(0.1), test, train=train).to_json()["attributes"]
    assert timid["expression"]["methods"]["model"]["target_seen"] == 0
    age = scores["attributes"]["age"]["methods"]
    assert "vertex_mean_mm" not in age["model"]
    assert "ridge" not in age
    assert age["model"]["target_error"] < 2 < 10 < timid["age"]["methods"]["model"]["target_error"]


def test_training_subjects_are_never_scored(train):
    digests = open_dataset(train).digests[::4]  # one mesh of each subject
    scores = evaluate(toy_model(trained_on=digests[:57]), train).to_json()
    assert scores["subjects"] == 3
    assert "fitted on 228 meshes" in scores["baselines"]
    with pytest.raises(InputError, match="trained on every subject"):
        evaluate(toy_model(trained_on=digests), train)


def test_other_meshes_of_a_training_subject_are_known_by_name(train, tmp_path):
    model = toy_model(trained_on=open_dataset(train).digests[:8])
    rows = [(vertices + 1, *labels) for vertices, *labels in toy.people(3, personal=True)]
    moved = toy.write_people(tmp_path, rows)
    assert evaluate(model, moved, train=train).to_json()["subjects"] == 1
    assert evaluate(model, moved, train=train, all_subjects=True).to_json()["subjects"] == 3


def test_baselines_never_see_the_scored_subjects(test):
    for options in ({}, {"train": test}):
        scores = evaluate(toy_model(), test, **options).to_json()
        assert "cross-validated" in scores["baselines"]
        assert scores["overall"]["methods"]["linear"]["vertex_mean_mm"] > 0.1


def test_baselines_use_the_models_training_data_while_it_exists(train, test, tmp_path):
    model, run = toy_model(trained_on=open_dataset(train).digests), RunFolder(tmp_path)
    model.path = run.model
    found = {train: "fitted on 240 meshes", tmp_path: "cross-validated", test: "cross-validated"}
    for folder, expected in found.items():
        run.data = folder
        run.write_record({})
        assert expected in evaluate(model, test).to_json()["baselines"]


def test_one_subject_with_an_unknown_age_is_scored_without_baselines(tmp_path):
    data = toy.write_people(tmp_path, [(*row[:3], "") for row in toy.people(1)])
    report = evaluate(toy_model(), data, estimate_source=True)
    methods = report.to_json()["overall"]["methods"]
    assert list(methods) == ["model", "unchanged"]
    assert methods["model"]["vertex_mean_mm"] < 0.05 * methods["unchanged"]["vertex_mean_mm"]
    assert "4 meshes have no age" in report.describe()


def test_a_model_with_absurd_results_is_refused(test):
    with pytest.raises(InputError, match="not faces"):
        evaluate(toy_model(strength=1e30), test)


def test_another_topology_is_refused(tmp_path):
    toy.write_obj(tmp_path / "a.obj", toy.MEAN[:-1], toy.FACES[:-2])
    (tmp_path / "labels.csv").write_text("path,expression\na.obj,smile\n")
    with pytest.raises(InputError, match="model's topology"):
        evaluate(toy_model(), tmp_path)


def test_outputs_are_written_and_not_replaced(train, test, tmp_path, monkeypatch):
    pytest.importorskip("sklearn")
    monkeypatch.setattr(figures, "_POINTS", 40)
    report = evaluate(toy_model(), test, train=train, out=tmp_path)
    assert json.loads((tmp_path / OUTPUTS[0]).read_text()) == report.to_json()
    for name in OUTPUTS[1:]:
        with Image.open(tmp_path / name) as picture:
            assert np.ptp(np.array(picture.convert("RGB")), axis=2).max() > 100
    with pytest.raises(InputError, match="--force"):
        evaluate(toy_model(), test, out=tmp_path)


@pytest.mark.parametrize("name", ["neutral", "Rest", "none"])
def test_edits_start_from_the_face_at_rest_whatever_it_is_called(name):
    schema = Schema([Categorical("expression", ("smile", name))])
    cases = choose_cases(schema, np.eye(2), np.zeros(2, int), np.arange(2))
    assert [(case.row, case.truth) for case in cases] == [(1, 0)]


def test_a_runs_folder_knows_its_training_subjects_and_a_copied_model_says_it_cannot(
    train, tmp_path
):
    model, run = toy_model(), RunFolder(tmp_path)
    model.path, model.provenance["trained on"] = run.model, "57 subjects"
    assert "pass --train" in "".join(evaluate(model, train).to_json()["notes"])
    run.write_digests(open_dataset(train).digests[::4][:57])
    assert evaluate(model, train).to_json()["subjects"] == 3
