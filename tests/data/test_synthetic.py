import csv
from dataclasses import replace

import igl
import numpy as np
import pytest
from bake_face_model import catmull_clark
from scipy.spatial import KDTree

from gmapkit import InputError, read_mesh
from gmapkit.data.synthetic import EXPRESSIONS, FaceGenerator, write_dataset
from gmapkit.mesh.face.model import MODEL_FILE


@pytest.fixture(scope="module")
def generator():
    return FaceGenerator()


def test_the_template_is_a_symmetric_face_with_three_openings(generator):
    vertices, faces = generator.template.vertices, generator.faces
    distance, mirror = KDTree(vertices).query(vertices * [-1, 1, 1])
    assert distance.max() < 0.15
    assert set(map(frozenset, mirror[faces].tolist())) == set(map(frozenset, faces.tolist()))
    assert len(igl.boundary_loop_all(faces)) == 4
    assert igl.per_vertex_normals(vertices, faces)[vertices[:, 2].argmax(), 2] > 0.95
    assert MODEL_FILE.stat().st_size < 3e6


def test_expressions_depend_on_the_face(generator):
    rng = np.random.default_rng(0)
    person = generator.identity(rng)
    opening = [
        np.linalg.norm(generator.face(p, "mouth_stretch") - generator.face(p), axis=1).max()
        for p in (person, replace(person, size=1.2 * person.size))
    ]
    assert 15 < opening[0] < 45
    assert 1.1 < opening[1] / opening[0] < 1.21


def test_only_the_left_and_right_expressions_are_lopsided(generator):
    vertices = generator.template.vertices
    mirror = KDTree(vertices).query(vertices * [-1, 1, 1])[1]
    person = generator.identity(np.random.default_rng(1))
    person = replace(person, asymmetries=0 * person.asymmetries)
    faces = {name: generator.face(person, name) for name in EXPRESSIONS}
    lopsided = [n for n, v in faces.items() if np.abs(v - v[mirror] * [-1, 1, 1]).mean() > 0.3]
    assert lopsided == ["jaw_left", "jaw_right", "mouth_left", "mouth_right"]


def test_labels_outside_the_model_are_refused(generator):
    person = generator.identity(np.random.default_rng(0))
    with pytest.raises(InputError, match="smile"):
        generator.face(person, "smirk")
    with pytest.raises(InputError, match="18 to 70"):
        generator.face(replace(person, age=5))


def test_the_test_split_holds_each_subjects_true_edits(tmp_path, generator):
    train, test = write_dataset(tmp_path, 3, per_subject=2, test_subjects=1, seed=4)
    tables = [
        list(csv.DictReader((f / "labels.csv").read_text().splitlines())) for f in (train, test)
    ]
    assert [row["expression"] == "neutral" for row in tables[0]] == [True, False] * 3
    assert [row["expression"] for row in tables[1][:20]] == list(EXPRESSIONS)

    person = generator.identity(np.random.default_rng(4).spawn(2)[1])
    edits = tables[1][20:]
    assert edits[0]["gender"] != person.gender
    assert [row["age"] for row in edits[1:]] == ["20", "45", "70"]
    for row in edits:
        truth = generator.face(replace(person, gender=row["gender"], age=int(row["age"])))
        np.testing.assert_allclose(read_mesh(test / row["path"]).vertices, truth, atol=1e-4)


def test_catmull_clark_moves_a_cubes_corners_to_five_ninths():
    cube = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], float)
    quads = np.array(
        [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
    )
    matrix, finer = catmull_clark(quads)
    points = matrix @ cube
    np.testing.assert_allclose(points[:8], cube * 5 / 9)
    np.testing.assert_allclose(np.sort(np.abs(points[8:20])), [[0, 0.75, 0.75]] * 12)
    assert finer.shape == (24, 4)
