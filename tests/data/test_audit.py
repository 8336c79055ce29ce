from types import SimpleNamespace

import numpy as np
import pytest
from support.acted_faces import SCHEMA, population
from support.toy_faces import toy_map, write_toy_dataset

import gmapkit
from gmapkit.data.audit import audit_labels
from gmapkit.data.dataset import open_dataset
from gmapkit.data.schema import Numeric
from gmapkit.training import monitor

AGE, EXPRESSION, GENDER = SCHEMA.slices.values()
SMILE, MALE = EXPRESSION.start + 2, GENDER.start + 1


class Faces(SimpleNamespace):
    def __len__(self):
        return len(self.labels)


def audit(vertices, labels, subjects, rows=slice(None)):
    faces = Faces(
        vertices=vertices[rows], labels=labels[rows], subjects=subjects[rows], schema=SCHEMA
    )
    return "\n".join(audit_labels(faces))


@pytest.mark.parametrize("per_subject", [1, 3])
def test_sound_labels_raise_nothing(per_subject):
    vertices, labels, subjects = population(80, per_subject)
    vertices[:, :, 2] += 3 * labels[:, AGE] * np.cos(vertices[:, :, 0] / 20)
    assert audit(vertices, labels, subjects) == ""


def test_smilers_who_are_all_women_are_named():
    vertices, labels, subjects = population(80, 3)
    notes = audit(vertices, labels, subjects, labels[:, SMILE] * labels[:, MALE] == 0)
    assert "expression=smile occurs only with gender=female" in notes


def test_men_who_are_all_old_are_named():
    vertices, labels, subjects = population(160, 1)
    notes = audit(vertices, labels, subjects, labels[:, 0] * (2 * labels[:, MALE] - 1) > 0.2)
    assert "age and gender are confounded" in notes


@pytest.mark.parametrize("per_subject", [1, 3])
@pytest.mark.parametrize("name", ["expression", "gender"])
def test_shuffled_labels_are_named(name, per_subject):
    vertices, labels, subjects = population(80, per_subject)
    rng, place = np.random.default_rng(5), SCHEMA.slices[name]
    by_subject = labels[:, place].reshape(80, per_subject, -1)
    shuffled = rng.permutation(by_subject if name == "gender" else labels[:, place])
    labels[:, place] = shuffled.reshape(len(labels), -1)
    assert f"{name} explains the faces no better than shuffled" in audit(vertices, labels, subjects)


def test_a_value_of_three_people_is_named():
    vertices, labels, subjects = population(80, 4)
    notes = audit(vertices, labels, subjects, (labels[:, SMILE] == 0) | (subjects < 3))
    assert "fewer than 5 people: expression=smile (3)" in notes


@pytest.fixture
def data(tmp_path):
    return write_toy_dataset(tmp_path / "data", subjects=4)


def rewrite(data, old, new):
    (data / "labels.csv").write_text((data / "labels.csv").read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    "header", ["Subject ID", "subject_id", "SubjectID", "Participant No.", "person", "ID", "subj #"]
)
def test_the_subject_is_found_under_its_usual_names(data, header):
    rewrite(data, "subject", header)
    for options in ({}, {"ignore": [header]}):
        dataset = open_dataset(data, **options)
        assert (len(dataset.subject_names), dataset.schema.names) == (4, ["expression", "age"])
    assert len(open_dataset(data, categorical=[header]).schema.names) == 3


def test_python_callers_are_warned_and_an_impossible_age_is_not_trained_on(
    data, tmp_path, monkeypatch
):
    monkeypatch.setattr(monitor, "PICTURE_SIZE", 16)
    rewrite(data, (data / "labels.csv").read_text().splitlines()[1].split(",")[-1], "999")
    with pytest.warns(UserWarning) as seen:
        model = gmapkit.train(data, tmp_path / "run", gmap=toy_map(), steps=0)
    text = "".join(str(each.message) for each in seen)
    assert "age '999' (1 row)" in text
    assert "fewer than 5 people" in text
    age = model.schema.attribute("age")
    assert isinstance(age, Numeric)
    assert age.high < 70
