import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from support.scans import cropped, generator, remeshed, true_face

from gmapkit import Mesh, read_mesh, write_mesh
from gmapkit_cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_mesh(generator().template, "template.obj")
    write_mesh(remeshed(true_face()), "scans/face.stl")
    return lambda line: CliRunner().invoke(
        main, ["register", *line.split()], catch_exceptions=False
    )


def error_mm(path):
    return np.linalg.norm(read_mesh(path).vertices - true_face(), axis=1).mean()


def test_a_fit_comes_with_its_report_and_picture(run):
    result = run("scans/face.stl --template template.obj -o fit.obj")
    assert result.exit_code == 0
    assert result.stdout.startswith("Fit          good")
    assert error_mm("fit.obj") < 1
    report = json.loads(Path("fit.obj.json").read_text())
    assert (report["version"], report["problems"]) == (1, [])
    assert np.asarray(Image.open("fit.obj.png")).std() > 20


def test_one_bad_scan_does_not_stop_a_folder(run):
    Path("scans/broken.obj").write_text("nothing")
    Path("scans/face.stl").unlink()
    write_mesh(Mesh(true_face()), "scans/cloud.ply")
    result = run("scans -o fits")
    assert result.exit_code == 1
    assert "1 of 2 scans" in result.stderr
    assert error_mm("fits/cloud.ply") < 1


def test_a_scan_past_the_limit_is_refused_unread(run):
    with Path("huge.ply").open("wb") as file:
        file.truncate(1 << 40)  # sparse, and hours of reading
    result = run("huge.ply --template template.obj -o fit.ply")
    Path("huge.ply").unlink()
    assert "huge.ply. It has 1,099,511,627,776 bytes; the limit" in result.stderr


def test_a_poor_fit_is_shown_but_not_written(run):
    face = Mesh(true_face(), generator().faces)
    write_mesh(cropped(face, face.vertices[:, 1] > 55), "brow.ply")
    result = run("brow.ply --template template.obj -o fit.ply")
    assert result.exit_code == 1
    assert "The fit is poor" in result.stderr
    assert [path.name for path in Path().glob("fit*")] == ["fit.ply.poor.png"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o template.obj --force", "is an input"),
        ("-o old.ply", "pass --force"),
        ("-o fit.stl", "no vertex order"),
        ("-o fit.ply --model x", "not both"),
        ("-o fit.ply --landmarks missing.csv", "missing.csv"),
        ("-o fit.ply --units m", "times the usual size"),
    ],
)
def test_mistakes_lose_nothing(run, options, message):
    Path("old.ply").write_text("mine")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    result = run(f"scans/face.stl --template template.obj {options}")
    assert result.exit_code == 1
    assert message in result.stderr
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before
