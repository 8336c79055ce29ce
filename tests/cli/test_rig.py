from pathlib import Path

import pytest
from click.testing import CliRunner
from support.toy_head import toy_head

from gmapkit import Mesh, read_mesh, read_morph_targets, write_mesh
from gmapkit.mesh.io.gltf import Gltf
from gmapkit_cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("face.obj", "face.glb"):
        write_mesh(toy_head().face, name)
    write_mesh(Mesh(toy_head().face.vertices), "cloud.ply")
    Path("take.csv").write_text("frame,jawOpen\n0,0\n30,1\n")
    return lambda line: CliRunner().invoke(main, ["rig", *line.split()], catch_exceptions=False)


def test_a_face_gets_keys_and_an_animation(run):
    result = run("face.obj -o out.glb --animate take.csv --fps 30")
    assert (result.exit_code, result.stdout) == (0, "out.glb\n")
    assert "nothing to move for tongueOut" in result.stderr
    assert len(read_morph_targets(read_mesh("out.glb"))) == 52
    assert len(Gltf.parse(Path("out.glb").read_bytes()).json["animations"]) == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("face.obj -o out.obj", "Only a .glb"),
        ("face.obj -o face.glb", "--force"),
        ("face.glb -o face.glb --force", "is an input"),
        ("face.obj --like face.glb -o face.glb --force", "is an input"),
        ("face.obj --like face.glb -o out.glb", "no shape keys"),
        ("face.obj --animate take.csv -o out.glb", "--fps"),
        ("face.obj --rigid hat -o out.glb", "No part or material"),
        ("cloud.ply -o out.glb", "point cloud"),
    ],
)
def test_mistakes_stop_the_run_before_it_writes(run, line, message):
    result = run(line)
    assert result.exit_code == 1
    assert message in result.stderr
    assert not list(Path().glob("out*"))
