from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from support.toy_head import EXPRESSIONS, face_model, toy_head

from gmapkit import read_mesh, read_morph_targets, write_mesh
from gmapkit.mesh.io.gltf import Gltf
from gmapkit_cli.main import main

SMILE = "--to expression=smile"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the command with the toy model, in a folder with a/face.ply and a wider b/face.ply."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gmapkit.models.model.load_model", lambda path: face_model())
    face = toy_head().face
    write_mesh(face, "a/face.ply")
    write_mesh(face.with_vertices(face.vertices * 1.1), "b/face.ply")
    return lambda line: CliRunner().invoke(
        main, ["translate", *line.split()], catch_exceptions=False
    )


def shows(path, expression="smile", size=1.0):
    toy = toy_head()
    expected = size * (toy.face.vertices + toy.offsets[EXPRESSIONS.index(expression)])
    unit = 1000 if path.endswith(".glb") else 1
    return np.allclose(unit * read_mesh(path).vertices, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("out", "written"),
    [
        ("x.obj", "x.obj"),
        ("new", "new/face.ply"),
        ("v1.2/", "v1.2/face.ply"),
        ("new --format GLB", "new/face.glb"),
    ],
)
def test_one_file(run, out, written):
    result = run(f"a/face.ply {SMILE} -o {out}")
    assert (result.exit_code, result.stdout) == (0, f"{Path(written)}\n")
    assert shows(written)
    assert "taken to be expression=neutral (" in result.stderr


def test_a_sweep_has_a_folder_for_each_value_and_names_do_not_collide(run):
    result = run("a/face.ply b/face.ply ./a/face.ply --to expression=all -o out --preview p.png")
    assert len(result.stdout.split()) == 8
    for expression in EXPRESSIONS:
        assert shows(f"out/{expression}/a/face.ply", expression)
        assert shows(f"out/{expression}/b/face.ply", expression, 1.1)
    cells = np.array_split(np.asarray(Image.open("p.png"), int)[:300], 5, axis=1)
    assert [np.abs(cell - cells[0]).max() > 50 for cell in cells[1:]] == [False, True, True, True]


def test_folders_keep_their_tree_and_earlier_results_are_not_inputs(run):
    write_mesh(read_mesh("b/face.ply"), "a/face.obj")
    for _ in range(2):
        result = run(f". {SMILE} -o out --format off --force")
        assert result.stdout.split() == [
            str(Path("out", name)) for name in ("face.off", "face_2.off", "b/face.off")
        ]
    assert shows("out/face_2.off")


def test_a_bad_file_is_reported_and_the_rest_are_done(run):
    Path("a/broken.obj").write_text("v 1 2")
    result = run(f"a missing.ply {SMILE} -o out")
    assert result.exit_code == 1
    assert "2 of 3 inputs" in result.stderr
    assert "broken.obj. Line 1" in result.stderr
    assert "missing.ply does not exist" in result.stderr
    assert shows("out/face.ply")


def test_outputs_are_replaced_only_with_force_and_inputs_never(run):
    assert "--force" in run(f"a/face.ply {SMILE} -o b").stderr
    write_mesh(replace(toy_head().face, colors=np.ones((7440, 3), "u1")), "mask.ply")
    Path("link").symlink_to("a")
    for line in ("a/face.ply -o a/face.ply", "a -o link", "a/face.ply --mask mask.ply -o mask.ply"):
        assert "is an input" in run(f"{line} {SMILE} --force").stderr
    assert shows("a/face.ply", "neutral")
    assert shows("b/face.ply", "neutral", 1.1)
    assert run(f"a/face.ply {SMILE} -o b --force").exit_code == 0
    assert shows("b/face.ply")


def test_a_sweep_into_a_glb_gives_named_morph_targets(run):
    assert run("a/face.ply --to expression=smile,eye_closed -o keys.glb").exit_code == 0
    assert shows("keys.glb", "neutral")
    gltf = Gltf.parse(Path("keys.glb").read_bytes())
    (mesh,) = gltf.json["meshes"]
    assert mesh["extras"]["targetNames"] == ["smile", "eye_closed"]
    offsets = [1000 * gltf.read(target["POSITION"]) for target in mesh["primitives"][0]["targets"]]
    assert np.allclose(offsets, toy_head().offsets[[1, 3]], atol=1e-3)


def test_morph_targets_take_names_and_leave_out_what_moves_nothing(run):
    sweep = "a/face.ply --to expression=neutral,smile -o keys.glb --name"
    assert "2 different names" in run(f"{sweep} joy").stderr
    assert "moves nothing: calm" in run(f"{sweep} calm,joy").stderr
    assert list(read_morph_targets(read_mesh("keys.glb"))) == ["joy"]


def test_like_and_same_person(run):
    toy = toy_head()
    write_mesh(toy.face.with_vertices(toy.face.vertices + toy.offsets[1]), "smiling.ply")
    write_mesh(toy.face.with_vertices(toy.face.vertices + toy.offsets[3]), "a/later.ply")
    assert run("a --like smiling.ply --same-person -o out").exit_code == 0
    assert shows("out/face.ply")
    moved = read_mesh("out/later.ply").vertices - toy.face.vertices
    assert np.allclose(moved, toy.offsets[1] + toy.offsets[3], atol=0.05)
    assert "is an input" in run("a/face.ply --like smiling.ply -o smiling.ply --force").stderr


def test_normalizing_is_reported(run):
    write_mesh(toy_head().face.with_vertices(toy_head().face.vertices / 3), "small.npy")
    assert "small.npy: its size" in run(f"small.npy {SMILE} -o out").stderr
    assert shows("out/small.npy", size=1 / 3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a --to expression=grin -o out", "neutral, smile"),
        (f"a b {SMILE} -o out.obj", "need a folder"),
        ("a/face.ply --to age=20..70 -o out.obj", "morph targets"),
        (f"a/face.ply {SMILE} -o out.fbx", "Blender converts"),
        ("a -o out", "--like MESH"),
        (f"a/face.ply {SMILE} -o out.obj --rigid hat", "No part or material"),
        (f"a {SMILE} -o out --units feet", "cm, mm"),
        (f"a {SMILE} -o out --preview p.txt", ".png"),
        (f"a {SMILE} -o out --device gpu", "cuda"),
    ],
)
def test_mistakes_stop_the_run_before_it_writes(run, line, message):
    result = run(line)
    assert result.exit_code == 1
    assert message in result.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["a", "b"]
