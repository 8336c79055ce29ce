import json

import numpy as np
import pytest
import trimesh
from click.testing import CliRunner
from PIL import Image
from support.sculpts import mask

from gmapkit import GeometricMap, Mesh, read_mesh, write_mesh
from gmapkit_cli.main import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_mesh(mask(25), "face.obj")
    return tmp_path


def build_map(arguments):
    return CliRunner().invoke(
        main, ["build-map", "--size", "32", *arguments.split()], catch_exceptions=False
    )


def test_it_writes_a_map_report_picture_and_a_layout_that_imports_again(folder):
    result = build_map("face.obj -o face.gmap --export-obj layout.obj")
    assert result.exit_code == 0
    assert "flips       0 of" in result.stdout
    gmap, report = (
        GeometricMap.load("face.gmap"),
        json.loads((folder / "face.gmap.json").read_text()),
    )
    assert (report["size"], report["flips"], report["vertices"]) == ([32, 32], 0, len(gmap.uv))

    # The middle panel is the map: dark in its holes, and skin elsewhere.
    panel = np.array(Image.open("face.gmap.png").crop((512, 0, 1024, 512)).convert("L"))
    centres = np.linspace(0, 511, 32).round().astype(int)
    brightness = panel[np.ix_(centres, centres)]
    assert np.median(brightness[~gmap.mask]) < 50 < 120 < np.median(brightness[gmap.mask])

    assert build_map("face.obj -o again.gmap --layout layout.obj").exit_code == 0
    again = GeometricMap.load("again.gmap")
    np.testing.assert_allclose(again.uv, gmap.uv, atol=1e-5)
    assert again.mask.equal(gmap.mask)
    assert again.mirror.equal(gmap.mirror)
    assert again.tables.align_corners
    assert (
        build_map("face.obj -o again.gmap --layout layout.obj --texel-centres --force").exit_code
        == 0
    )
    assert not GeometricMap.load("again.gmap").tables.align_corners


def test_a_dataset_is_averaged(folder):
    face = read_mesh("face.obj")
    for k in range(4):
        write_mesh(face.with_vertices(face.vertices * (1 + k / 100)), f"data/{k}.ply")
    (folder / "data/labels.csv").write_text(
        "path,mood\n0.ply,calm\n1.ply,calm\n2.ply,glad\n3.ply,glad\n"
    )
    result = build_map("data -o face.gmap")
    assert "Averaged 4 meshes" in result.stderr
    assert len(GeometricMap.load("face.gmap").uv) == len(face.vertices)


def test_crop_and_axes_flags(folder):
    vertices = read_mesh("face.obj").vertices
    np.savetxt("crop.txt", np.flatnonzero(vertices[:, 1] > -70))
    assert build_map("face.obj -o face.gmap --crop crop.txt --up +y --forward +z").exit_code == 0
    assert -70 < vertices[GeometricMap.load("face.gmap").vertex_ids, 1].min() < -55


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("face.obj -o old.gmap", "--force"),
        ("face.obj -o face.obj --force", "named like a mesh"),
        ("face.obj -o a.gmap --export-obj face.obj --force", "is an input"),
        ("face.obj -o a.gmap --export-obj a.ply", ".obj"),
        ("face.obj -o . --force", "is a folder"),
        ("face.obj -o a.gmap --tile 1002", "needs --layout"),
        ("face.obj -o a.gmap --layout face.obj --method paper", "--method"),
        ("face.obj -o a.gmap --crop missing.txt", "missing.txt"),
        ("missing.obj -o a.gmap", "missing.obj"),
    ],
)
def test_mistakes_are_explained_and_change_nothing(folder, arguments, cause):
    (folder / "old.gmap").write_text("kept")
    before = {file: file.read_bytes() for file in folder.iterdir()}
    result = build_map(arguments)
    assert result.exit_code == 1
    assert cause in result.stderr
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


def test_a_mesh_with_no_face_is_named(folder):
    torus = trimesh.creation.torus(3, 1)
    write_mesh(Mesh(torus.vertices, torus.faces), folder / "ring.ply")
    result = build_map("ring.ply -o ring.gmap")
    assert result.exit_code == 1
    assert "Cannot map ring.ply" in result.output
