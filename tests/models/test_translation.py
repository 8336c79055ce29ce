import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from support.toy_head import face_model, head_model, toy_head

from gmapkit import InputError, Mesh, load_model, read_mesh, write_mesh

SMILE = {"expression": "smile"}
TURN = Rotation.from_rotvec([2.0, -1.0, 0.5]).as_matrix()


@pytest.fixture(scope="module")
def model():
    return face_model()


@pytest.fixture(scope="module")
def toy():
    return toy_head()


def movement(model, mesh, *arguments, **options):
    return model.translate(mesh, *arguments, **options).vertices - mesh.vertices


@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize("per_mm", [1e-3, 0.1, 1, 1e3])
def test_any_pose_and_unit_gives_the_same_face_in_its_own_frame(model, toy, per_mm, mirror):
    linear = TURN * (mirror, 1, 1) * per_mm
    mesh = toy.face.with_vertices((1.1 * toy.face.vertices + 700) @ linear)
    moved = movement(model, mesh, SMILE) @ np.linalg.inv(linear)
    assert np.abs(moved - 1.1 * toy.offsets[1]).max() < 1e-3
    with pytest.warns(
        UserWarning, match="moves nothing, as the face is taken to be expression=neutral"
    ):
        assert not movement(model, mesh, {"expression": "neutral"}).any()


def test_an_edit_that_moves_nothing_is_reported_at_the_callers_line(model, toy):
    faces = toy.face.vertices + np.array([0, 1, 1])[:, None, None] * toy.offsets[1]
    with pytest.warns(UserWarning, match="moves nothing on 2 of 3 faces") as seen:
        model.translate(faces, SMILE)
    with pytest.warns(UserWarning, match="within the mask") as masked:
        model.translate(toy.face, {"expression": "mouth_stretch"}, strength=0.05, mask="brows")
    assert seen[0].filename == masked[0].filename == __file__


def test_an_implausible_size_is_normalized_with_a_warning(model, toy):
    inches = toy.face.with_vertices(toy.face.vertices / 25.4)
    assert np.allclose(movement(model, inches, SMILE, units="in") * 25.4, toy.offsets[1], atol=1e-3)
    with pytest.warns(UserWarning, match="average size"):
        small = toy.face.with_vertices(toy.face.vertices / 3)
        assert np.allclose(movement(model, small, SMILE) * 3, toy.offsets[1], atol=1e-3)
    with pytest.raises(InputError, match="39 times"):
        model.translate(inches, SMILE, units="m")


@pytest.mark.parametrize(
    ("to", "options", "weights"),
    [
        ({"expression": "mouth_stretch"}, {}, [0, -1, 1, 0, 0]),
        ({"Age": 57.5}, {}, [0, 0, 0, 0, 0.5]),
        ({"age": 70}, {"source": {"age": 20}}, [0, 0, 0, 0, 2]),
        ({"expression": "eye_closed"}, {"source": {"expression": "neutral"}}, [0, 0, 0, 1, 0]),
        ({"expression": {"eye_closed": 0.25}}, {}, [0, -0.25, 0, 0.25, 0]),
        ({"expression": "neutral"}, {"strength": 0.5}, [0, -0.5, 0, 0, 0]),
        (SMILE, {"source": {"expression": {"neutral": 0.5}, "age": 45}}, [0, 0.5, 0, 0, 0]),
    ],
)
def test_what_is_asked_of_a_smiling_face_changes_and_nothing_else(model, toy, to, options, weights):
    smiling = toy.face.with_vertices(toy.face.vertices + toy.offsets[1])
    size = smiling.vertices[:, 2].std() / toy.face.vertices[:, 2].std()
    expected = size * np.tensordot(weights, toy.offsets, 1)
    assert np.abs(movement(model, smiling, to, **options) - expected).max() < 0.05


def test_given_attributes_are_not_estimated(model, toy):
    before = model.editor.estimates
    model.translate(toy.face, SMILE, source={"expression": "neutral", "age": 30})
    assert model.editor.estimates == before


def test_arrays_and_tensors_come_back_as_their_own_type(toy, device):
    model = face_model().to(device)
    batch = np.stack([toy.face.vertices @ np.linalg.matrix_power(TURN, n) for n in range(18)])
    expected = batch + [toy.offsets[1] @ np.linalg.matrix_power(TURN, n) for n in range(18)]
    single = model.translate(batch[1].astype("f4"), SMILE)
    assert single.dtype == "f4"
    assert np.allclose(single, expected[1], atol=1e-3)
    tensor = torch.tensor(batch, device=device, requires_grad=True)
    same, smiling = model.translate(tensor, [{}, SMILE])
    assert torch.equal(same, tensor)
    torch.testing.assert_close(smiling, torch.tensor(expected, device=device), atol=1e-3, rtol=0)
    assert model.translate(batch[:0], SMILE).shape == batch[:0].shape


def test_bad_requests_name_the_remedy(model, toy):
    points = toy.face.vertices
    for mesh, to, options, message in [
        (points, {"expression": "grin"}, {}, "neutral, smile"),
        (points, {"mood": "good"}, {}, "expression, age"),
        (points, "smile", {}, "name: value"),
        (points, SMILE, {"strength": np.nan}, "strength"),
        (points, SMILE, {"mask": "ears"}, "upper, lower"),
        (points, SMILE, {"mask": [10**6]}, "indices from 0 to 7,439"),
        (points[:-1], SMILE, {}, "7,440 vertices"),
        (np.random.default_rng(0).permutation(points), SMILE, {}, "model's order"),
        (toy.face.with_vertices(points[::-1]), SMILE, {}, "not the shape of a face"),
        (points.T, SMILE, {}, r"\(V, 3\)"),
        (points * np.nan, SMILE, {}, "not finite"),
    ]:
        with pytest.raises(InputError, match=message):
            model.translate(mesh, to, **options)


def test_a_head_and_its_face_crop_get_the_same_edit(toy):
    model = head_model()
    ids = model.gmap.vertex_ids.numpy()
    head = toy.head.with_vertices(toy.head.vertices @ TURN / 10)
    crop = Mesh(head.vertices[ids], model.gmap.faces.numpy())
    opened = {"expression": "mouth_stretch"}
    moved = movement(model, head, opened) @ TURN.T * 10
    assert np.allclose(moved[ids], toy.offsets[2, ids], atol=1e-3)
    assert np.allclose(movement(model, crop, opened) @ TURN.T * 10, moved[ids], atol=1e-3)
    assert moved[toy.parts["lower_teeth"], 1].max() < -10
    assert not movement(model, head, {"expression": "neutral"}).any()


def test_a_model_of_the_face_edits_a_head_that_begins_with_it(model, toy):
    moved = movement(model, toy.head, {"expression": "mouth_stretch"}, contact=False)
    assert np.allclose(moved[: len(toy.face.vertices)], toy.offsets[2], atol=1e-3)
    assert moved[toy.parts["lower_teeth"], 1].max() < -10


def test_split_vertices_move_together(model, toy):
    corners = toy.face.faces.ravel()
    soup = Mesh(toy.face.vertices[corners], np.arange(len(corners)).reshape(-1, 3))
    assert np.array_equal(movement(model, soup, SMILE), movement(model, toy.face, SMILE)[corners])


def test_a_region_keeps_its_part_of_the_edit(model, toy):
    both = {"expression": {"mouth_stretch": 1, "eye_closed": 1}}
    height = toy.face.vertices[:, 1]
    whole, upper = (movement(model, toy.face, both, mask=mask) for mask in (None, "Upper"))
    assert np.array_equal(upper[height > 25], whole[height > 25])
    assert not upper[height < -10].any()
    assert np.allclose(movement(model, toy.face, both, mask="upper, lower"), whole, atol=1e-5)
    eyes = movement(model, toy.face, {"expression": "eye_closed"}, mask="eyes")
    assert np.abs(eyes - toy.offsets[3]).max() < 0.1 * np.abs(toy.offsets[3]).max()


def test_vertex_masks_in_every_form(model, toy, tmp_path):
    across = toy.face.vertices[:, 0]
    chosen, indices = across > 0, np.flatnonzero(across > 0)
    expected = movement(model, toy.face, SMILE, mask=chosen)
    assert not expected[~chosen].any()
    assert np.allclose(expected[across > 12], toy.offsets[1, across > 12], atol=1e-3)
    assert np.abs(expected[across < 2]).max() < 0.3 * np.abs(toy.offsets[1, abs(across) < 2]).max()

    np.save(tmp_path / "a.npy", chosen)
    (tmp_path / "a.txt").write_text("\ufeff# left\r\n" + "\r\n".join(map(str, indices)) + "\r\n")
    (tmp_path / "b.txt").write_text(str(indices.tolist()))
    painted = Mesh(toy.face.vertices, colors=np.outer(chosen, [255, 255, 255]).astype("u1"))
    write_mesh(painted, tmp_path / "a.ply")
    for mask in (indices, *tmp_path.iterdir()):
        assert np.array_equal(movement(model, toy.face, SMILE, mask=mask), expected)
    halved = movement(model, toy.face, SMILE, mask=chosen / 2)
    assert np.allclose(halved, toy.offsets[1] * chosen[:, None] / 2, atol=1e-3)
    (tmp_path / "a.txt").write_text("0,5\n1\n" * 3720)
    with pytest.raises(InputError, match="comma"):
        model.translate(toy.face, SMILE, mask=tmp_path / "a.txt")


def test_rows_of_index_and_weight_are_a_mask_and_too_few_weights_are_none(model, toy, tmp_path):
    weights = (toy.face.vertices[:, 0] > 0) / 2
    rows = "".join(f"{index},{weights[index]}\n" for index in np.flatnonzero(weights))
    (tmp_path / "a.csv").write_text(rows)
    listed, dense = (
        movement(model, toy.face, SMILE, mask=m) for m in (tmp_path / "a.csv", weights)
    )
    assert np.array_equal(listed, dense)
    with pytest.raises(InputError, match=r"7,439 numbers.*7,440 weights"):
        model.translate(toy.face, SMILE, mask=2 * weights[1:])


def test_masks_intersect(model, toy):
    x, y, _ = toy.face.vertices.T
    both = {"expression": {"smile": 1, "eye_closed": 1}}
    whole, corner = (movement(model, toy.face, both, mask=m) for m in (None, "left & mouth"))
    inside = (x > 20) & (x < 30) & (np.abs(y + 35) < 8)
    assert np.allclose(corner[inside], whole[inside])
    assert not corner[(x < -20) | (y > 10)].any()
    assert np.array_equal(movement(model, toy.face, both, mask=["left", "mouth"]), corner)


def test_an_arrays_selection_is_feathered_like_a_meshs(model, toy):
    chosen = np.flatnonzero(toy.face.vertices[:, 0] > 0)
    mesh, array = (model.translate(v, SMILE, mask=chosen) for v in (toy.face, toy.face.vertices))
    assert np.allclose(array, mesh.vertices)


def test_left_is_the_side_that_a_mirrored_mesh_shows(model, toy):
    mirrored = toy.face.with_vertices(toy.face.vertices * (-1, 1, 1))
    moved = movement(model, mirrored, SMILE, mask="left")
    assert np.abs(moved[mirrored.vertices[:, 0] > 20]).max() > 3
    assert not moved[mirrored.vertices[:, 0] < -21].any()


def test_like_copies_another_faces_expression_and_not_its_age(model, toy):
    other = toy.face.with_vertices((toy.face.vertices + toy.offsets[2] + toy.offsets[4]) @ TURN)
    assert np.abs(movement(model, toy.face, like=other) - toy.offsets[2]).max() < 0.05
    with pytest.raises(InputError, match="gives the expression"):
        model.translate(toy.face, SMILE, like=other)
    with pytest.raises(InputError, match="what to change"):
        model.translate(toy.face)


def test_frames_of_one_person_get_one_edit_wherever_the_head_turns(model, toy):
    turns = [np.linalg.matrix_power(TURN, k) for k in range(5)]
    frames = np.stack([(toy.face.vertices + k / 4 * toy.offsets[2]) @ turns[k] for k in range(5)])
    expected = frames + [toy.offsets[1] @ turn for turn in turns]
    assert np.abs(model.translate(frames, SMILE) - expected).max() > 10
    assert np.abs(model.translate(frames, SMILE, same_person=True) - expected).max() < 0.1
    meshes = model.translate(list(map(toy.face.with_vertices, frames)), SMILE, same_person=True)
    assert np.abs([mesh.vertices for mesh in meshes] - expected).max() < 0.1


def test_another_topology_is_registered_and_edited_on_its_own_vertices(model, toy):
    face, count = toy.face, len(toy.face.vertices)
    centres = count + np.arange(len(face.faces))
    fans = np.stack([face.faces, np.roll(face.faces, -1, 1), np.tile(centres, (3, 1)).T], -1)
    points, expected = (np.r_[v, v[face.faces].mean(1)] for v in (face.vertices, toy.offsets[1]))
    mesh = Mesh(points @ TURN / 10, fans.reshape(-1, 3))
    same, smiling = model.translate(mesh, [{"expression": "neutral"}, SMILE])
    assert np.array_equal(same.vertices, mesh.vertices)
    error = np.linalg.norm((smiling.vertices - mesh.vertices) @ TURN.T * 10 - expected, axis=1)
    assert error.mean() < 0.15 * np.linalg.norm(expected, axis=1).mean()


def test_the_bundled_model_makes_a_real_head_smile(reference_data, tmp_path):
    path = reference_data / "meshes" / "ict_generic_neutral_mesh.obj"
    head = read_mesh(path)
    smiling = load_model().translate(head, SMILE)
    write_mesh(smiling, tmp_path / "smile.obj")
    lines = zip(*(p.read_bytes().splitlines() for p in (path, tmp_path / "smile.obj")), strict=True)
    assert {old[:2] for old, new in lines if old != new} == {b"v "}
    moved, mouth_corners = (smiling.vertices - head.vertices) * 10, [5708, 6213]
    assert (moved[mouth_corners, 1] > 3).all()
    assert not moved[head.vertices[:, 2] < -8].any()
