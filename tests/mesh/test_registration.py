from functools import cache

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from support.dressed import SIDES, avatar
from support.scans import cropped, generator, joined, moved, random_motion, remeshed, true_face
from support.toy_head import toy_head

from gmapkit import InputError, Mesh, read_mesh
from gmapkit.mesh.registration import PoorFit, read_landmarks, register
from gmapkit.mesh.registration.detail_fit import Folds
from gmapkit.mesh.surface import Surface

TEMPLATE = generator().template


def distances(a, b):
    return np.linalg.norm(a - b, axis=-1)


@cache
def plain_fit():
    scan = remeshed(true_face())
    return scan, register(scan, TEMPLATE)


@pytest.mark.parametrize(("expression", "scale"), [("mouth_stretch", 1e-3), ("smile", 1 / 270)])
def test_the_true_points_are_found_in_any_pose_and_size(expression, scale):
    truth, motion = true_face(expression, 1), random_motion(1, scale)
    fit = register(moved(remeshed(truth), motion), TEMPLATE)
    assert distances(motion.inverse().apply(fit.vertices), truth).mean() < 1.2
    assert fit.report.folds == 0
    assert fit.report.median_mm < 0.1


@settings(max_examples=2)
@given(st.integers(0, 100), st.sampled_from([1e-3, 0.1, 1e3]))
def test_pose_and_units_change_nothing(seed, scale):
    (scan, fit), motion = plain_fit(), random_motion(seed, scale)
    other = register(moved(scan, motion), TEMPLATE)
    assert other.report.millimetres_per_unit == pytest.approx(1 / scale)
    assert distances(motion.inverse().apply(other.vertices), fit.vertices).max() < 0.01
    smile = true_face("smile") - true_face()
    carried = motion.inverse().apply_to_vectors(other.carry(motion.apply_to_vectors(smile)))
    assert distances(carried, fit.carry(smile)).max() < 0.01


def noisy_cloud(scan, rng):
    points = Surface(scan.vertices, scan.faces).samples(20_000)[0]
    strays = rng.uniform(-150, 150, (200, 3))
    return Mesh(np.vstack([points + rng.normal(0, 0.2, points.shape), strays, [np.nan] * 3]))


def holed_and_miswound(scan, rng):
    centres = scan.vertices[rng.choice(len(scan.vertices), 6)]
    scan = cropped(scan, distances(scan.vertices[:, None], centres).min(axis=1) > 6)
    turned = rng.random((len(scan.faces), 1)) < 0.5
    return Mesh(scan.vertices, np.where(turned, scan.faces[:, ::-1], scan.faces))


def inside_out_with_shoulders(scan, rng):
    bust = joined(scan, trimesh.creation.box((420, 200, 200)).apply_translation((0, -220, -110)))
    return Mesh(bust.vertices, bust.faces[:, ::-1])


@pytest.mark.parametrize("spoil", [noisy_cloud, holed_and_miswound, inside_out_with_shoulders])
def test_raw_scans_register(spoil):
    fit = register(spoil(plain_fit()[0], np.random.default_rng(0)), TEMPLATE)
    assert distances(fit.vertices, true_face()).mean() < 1.5


def test_half_a_face_is_completed_and_the_report_says_so():
    scan, truth = plain_fit()[0], true_face()
    fit = register(cropped(scan, scan.vertices[:, 0] > -10), TEMPLATE)
    assert distances(fit.vertices, truth).mean() < 2.5
    assert np.isnan(fit.distances[truth[:, 0] < -20]).all()
    assert np.nanmedian(fit.distances[truth[:, 0] > 0]) < 0.2
    assert "inferred: right eye" in str(fit.report)


def test_a_fit_that_lies_on_something_else_is_refused():
    ball = trimesh.creation.icosphere(4)
    with pytest.raises(PoorFit, match="no face was found") as refusal:
        register(Mesh(ball.vertices * (75, 110, 95), ball.faces), TEMPLATE)
    assert refusal.value.registration.report.median_mm < 0.1


def test_landmarks_are_followed_and_a_wrong_one_is_named():
    scan, truth = plain_fit()[0], true_face()
    ids = np.random.default_rng(0).choice(len(truth), 12, replace=False)
    fit = register(scan, TEMPLATE, (ids, truth[ids]))
    assert distances(fit.vertices[ids], truth[ids]).max() < 0.3
    points = truth[ids]
    points[4, 1] += 25
    with pytest.raises(PoorFit, match=f"vertex {ids[4]}, by"):
        register(scan, TEMPLATE, (ids, points))


@pytest.mark.parametrize("expression", ["mouth_stretch", "eye_closed"])
def test_carry_keeps_lips_and_lids_apart(expression):
    scan, fit = plain_fit()
    truth, offsets = true_face(), true_face(expression) - true_face()
    result = scan.vertices + fit.carry(np.stack([offsets, 0 * offsets]))
    assert np.array_equal(result[1], scan.vertices)
    on_truth = Surface(truth + offsets, TEMPLATE.faces).nearest(result[0])[0]
    assert distances(on_truth, result[0]).max() < 3


def test_carry_moves_seam_copies_together_and_leaves_loose_parts_off_the_skin():
    toy = toy_head()
    corners = toy.head.faces.ravel()
    split = Mesh(toy.head.vertices[corners], np.arange(len(corners)).reshape(-1, 3))
    fit = register(split, TEMPLATE)
    carried = np.zeros_like(toy.head.vertices)
    carried[corners] = on_copies = fit.carry(toy.offsets[2])
    assert np.array_equal(carried[corners], on_copies)
    assert not fit.covered[corners >= len(TEMPLATE.vertices)].any()
    assert distances(carried[: len(TEMPLATE.vertices)], toy.offsets[2]).mean() < 0.5
    assert not carried[toy.parts["badge"]].any()


def test_a_template_of_another_topology_and_pose_brings_its_teeth():
    toy = toy_head()
    fit = register(
        remeshed(toy.face.vertices + toy.offsets[2]), moved(toy.head, random_motion(3, 0.1))
    )
    shift = fit.vertices - toy.head.vertices
    assert distances(shift[: len(TEMPLATE.vertices)], toy.offsets[2]).mean() < 1.5
    assert shift[toy.parts["lower_teeth"], 1].max() < -10
    assert np.abs(shift[toy.parts["upper_teeth"]]).max() < 4


def test_folds_are_found_and_opened():
    folds, vertices = Folds(TEMPLATE.vertices, TEMPLATE.faces), TEMPLATE.vertices.copy()
    cheek = distances(vertices, (45, -10, -35)).argmin()
    vertices[cheek, 1] += 8
    assert folds.find(vertices).size
    opened = folds.undo(vertices)
    assert not folds.find(opened).size
    assert np.count_nonzero(distances(opened, vertices)) < 40


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scan": Mesh(np.eye(3))}, "3 distinct points"),
        ({"scan": Mesh(TEMPLATE.vertices, [[0, 0, 1]])}, "no surface"),
        ({"template": Mesh(TEMPLATE.vertices)}, "mesh with faces"),
        ({"template": Mesh(np.zeros((200_001, 3)), [[0, 1, 2]])}, "limit is 200,000"),
        ({"units": "furlong"}, "Unknown unit"),
        ({"landmarks": ([7440], [[0, 0, 0]])}, "0 to 7439"),
        ({"landmarks": ([5], [[0, 0, 900]])}, "far from the scan"),
        ({"landmarks": ([5, 5], [[0, 0, 0], [0, 1, 0]])}, "two different"),
        ({"landmarks": ([1, 2, 3], np.eye(3) / 100)}, "one spot"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        register(**{"scan": TEMPLATE, "template": TEMPLATE, **change})


@pytest.mark.parametrize(
    "text",
    [
        "vertex,x,y,z\n7,1.5,-2,3\n9,4,5,6e1\n",
        "\ufeffPoints\r\n\r\nName;Z;Y;X;Vertex\r\nnose;3;-2;1,5;7\r\n;;;;\r\nchin;60;5;4;9\r\n",
        "vertex\tx\ty\tz\n# by eye\n7.0\t 1.5\t−2\t3\n9\t4\t5\t60",
    ],
)
def test_landmarks_are_read_as_people_save_them(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    vertices, points = read_landmarks(tmp_path / "a.csv")
    assert vertices.tolist() == [7, 9]
    assert points.tolist() == [[1.5, -2, 3], [4, 5, 60]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("7,1,2,3\n", "no header"),
        ("vertex,x,y\n7,1,2\n", "one column 'z'"),
        ("vertex,x,y,z\n", "no rows"),
        ("vertex,x,y,z\n7,1,5,2,3\n", "line 2: 5 cells"),
        ("vertex,x,y,z\n7,1,nan,3\n", "line 2: 'nan' is not a number"),
        ("vertex;x;y;z\n7,000;1;2;3\n", "not a vertex number"),
        ("vertex;x;y;z\n7.000;1;2;3\n", "not a vertex number"),
    ],
)
def test_unclear_landmark_files_are_refused(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_landmarks(tmp_path / "a.csv")


def test_a_real_scan_with_its_mouth_open_needs_no_landmarks(reference_data):
    scan = read_mesh(reference_data / "meshes/partial_scan.ply")
    template = read_mesh(reference_data / "published/3D_template.ply")
    ids, points = read_landmarks(reference_data / "meshes/partial_scan_landmarks.csv")
    vertices = register(scan, template).vertices
    assert distances(vertices[ids], points).mean() < 5
    nearest = Surface(vertices, template.faces).nearest(scan.vertices)[0]
    assert np.median(distances(nearest, scan.vertices)) < 0.12


def test_lips_that_overlap_still_part(reference_data):
    model = np.load(reference_data / "ict_face_model.npz")
    shapes = dict(zip(model["expression_names"], model["expression"].astype(float), strict=True))
    vertices = model["neutral"] + 0.6 * shapes["mouthShrugLower"]
    fit = register(Mesh(vertices, model["quads"][:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)), TEMPLATE)
    drop = -fit.carry(true_face("mouth_stretch") - true_face())[:, 1]
    lips = (np.abs(vertices - vertices[4857] - (0, -36, -20)) < (16, 12, 20)).all(axis=1)
    assert np.array_equal(drop[lips] > 12, shapes["jawOpen"][lips, 1] < -15)


def stylized(points):
    """Large eyes, a small nose and a short chin. `points` are in mm from the nose tip."""
    result = points.copy()
    swellings = [(avatar().eye * side - (0, 0, 10), (0.6, 1, 0.3)) for side in SIDES]
    for centre, growth in [*swellings, ((0, 2, -22), -0.8)]:
        away = np.linalg.norm(points - centre, axis=1, keepdims=True)
        result += (points - centre) * growth * np.exp(-((away / 29) ** 3))
    result[:, 1] -= 0.33 * result[:, 1].clip(max=0)
    return result


def test_a_stylized_face_is_fitted_with_the_five_landmarks_that_its_refusal_names(tmp_path):
    skin, marks = avatar().pieces["Skin"], avatar().marks
    scan = skin.with_vertices(stylized(skin.vertices))
    truth = dict(zip(marks, stylized(np.array(list(marks.values()))), strict=True))
    with pytest.raises(PoorFit) as refusal:
        register(scan, TEMPLATE)
    five = [name for name in marks if name in str(refusal.value)]
    assert len(five) == 5
    rows = (";".join([name.replace("_", " ").title(), *map(str, truth[name])]) for name in five)
    (tmp_path / "a.csv").write_text("\n".join(["Name;X;Y;Z", *rows]))
    found = register(scan, TEMPLATE, tmp_path / "a.csv").landmarks
    assert np.mean([distances(found[n], truth[n]) for n in marks if n not in five]) < 6
    with pytest.raises(InputError, match=r"'ear' is not a landmark.*nose_tip"):
        register(scan, TEMPLATE, {"ear": (0, 0, 0)})
