import numpy as np
import pytest
import trimesh
from support.scans import face_mesh, joined

from gmapkit import Mesh, load_model, read_mesh, write_mesh, write_morph_targets
from gmapkit.data.dataset import open_dataset
from gmapkit.mesh.face.units import plausible_unit, unit_name
from gmapkit.mesh.io.morph_targets import read_morph_targets
from gmapkit.models.translation.files import translate_files


def bust():
    """A face above a body, which makes it twice as large."""
    body = trimesh.creation.icosphere(2, 90).apply_translation((0, -200, -110))
    return joined(face_mesh(), Mesh(body.vertices, body.faces))


@pytest.mark.parametrize(
    ("usual", "name"), [(1.2, "mm"), (8, "cm"), (24, "in"), (37, None), (4, None), (900, "m")]
)
def test_the_unit_that_gives_a_face_a_plausible_size(usual, name):
    assert unit_name(plausible_unit(usual)) == name


@pytest.mark.parametrize(("unit", "said"), [(25.4, "in"), (37, "none plausible"), (10, "cm")])
def test_a_datasets_unit_is_judged_by_its_faces(tmp_path, unit, said):
    mesh = bust()
    for number in range(3):
        scaled = mesh.with_vertices(mesh.vertices * (1 + number / 100) / unit)
        write_mesh(scaled, tmp_path / f"{number}.ply")
    (tmp_path / "labels.csv").write_text("path,age\n0.ply,20\n1.ply,30\n2.ply,40\n")
    dataset = open_dataset(tmp_path)
    assert f"units: {said}" in dataset.describe()
    height = np.ptp(dataset.mean_mesh.vertices[:, 1])
    assert height == pytest.approx(np.ptp(mesh.vertices[:, 1]), rel=0.1)


@pytest.mark.parametrize("unit", [1, 25.4, 1000])
def test_a_head_goes_into_gltf_in_metres(tmp_path, unit):
    metres = bust().vertices / 1000
    mesh = bust().with_vertices(metres * 1000 / unit)
    write_mesh(mesh, tmp_path / "a.glb")
    np.testing.assert_allclose(
        trimesh.load_mesh(tmp_path / "a.glb").extents, np.ptp(metres, 0), 1e-5
    )
    write_morph_targets(mesh, {"wide": 1.5 * mesh.vertices}, tmp_path / "b.gltf")
    offsets = read_morph_targets(read_mesh(tmp_path / "b.gltf"))["wide"]
    np.testing.assert_allclose(offsets, metres / 2, atol=1e-6)


def test_numbers_stay_where_there_is_no_face_or_they_are_said_to_be_metres(tmp_path):
    ball = trimesh.creation.icosphere(2, 90)
    for mesh, units in [(Mesh(ball.vertices, ball.faces), None), (face_mesh(), "m")]:
        write_mesh(mesh, tmp_path / "a.glb", units=units)
        write_mesh(read_mesh(tmp_path / "a.glb"), tmp_path / "b.glb")
        np.testing.assert_allclose(read_mesh(tmp_path / "b.glb").vertices, mesh.vertices, atol=1e-4)


def test_a_face_in_inches_is_translated_as_in_millimetres(tmp_path):
    face, model = face_mesh(), load_model()
    for name, unit in [("mm", 1), ("in", 25.4)]:
        write_mesh(face.with_vertices(face.vertices / unit), source := tmp_path / f"{name}.obj")
        translate_files(model, [source], tmp_path / f"{name}.glb", ["expression=smile"])
    expected = model.translate(face, {"expression": "smile"}).vertices / 1000
    for name in ("mm", "in"):
        np.testing.assert_allclose(
            read_mesh(tmp_path / f"{name}.glb").vertices, expected, atol=1e-5
        )
