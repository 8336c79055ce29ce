"""A labelled folder of synthetic scans becomes a dataset."""

import csv
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from support.scans import generator, remeshed, true_face

from gmapkit import InputError, Mesh, read_mesh, register, write_mesh
from gmapkit.data.dataset import open_dataset
from gmapkit.mesh.registration import PoorFit
from gmapkit_cli.main import main

LABELS = """path;Subject;expression
a/smile.obj;Ann;smile
a/broken.obj;Ann;neutral
a/rest.stl;Ann;neutral
gone.obj;Bob;neutral
"""


def run(folder, *options, out="fits"):
    template = ["--template", str(folder / "template.obj")]
    line = ["register", str(folder / "raw"), "-o", str(folder / out), *template, *options]
    return CliRunner().invoke(main, line, catch_exceptions=False)


def rows(path):
    return list(csv.reader(path.read_text().splitlines()))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.*")}


def paint(vertices):
    return np.rint(128 + vertices).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def registered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    write_mesh(generator().template, folder / "template.obj")
    write_mesh(remeshed(true_face()), folder / "raw/a/rest.stl")
    smile = remeshed(true_face("smile"), 5000)
    write_mesh(replace(smile, colors=paint(smile.vertices)), folder / "raw/a/smile.obj")
    (folder / "raw/a/broken.obj").write_text("nothing")
    (folder / "raw/labels.csv").write_text(LABELS)
    assert "1 of 3 scans" in run(folder).stderr
    return folder


@pytest.fixture
def folder(registered, tmp_path):
    return Path(shutil.copytree(registered, tmp_path / "copy"))


def test_the_fits_open_as_a_dataset_and_the_rest_are_listed(folder):
    assert rows(folder / "fits/labels.csv") == [
        ["path", "subject", "expression"],
        ["a/smile.ply", "Ann", "smile"],
        ["a/rest.ply", "Ann", "neutral"],
    ]
    left_out = [Path(scan).name for scan, _ in rows(folder / "fits/left_out.csv")[1:]]
    assert left_out == ["broken.obj", "gone.obj"]
    dataset = open_dataset(folder / "fits")
    assert (len(dataset), dataset.subject_names, dataset.problems) == (2, ["Ann"], [])


def test_colours_are_carried(folder):
    fit = read_mesh(folder / "fits/a/smile.ply")
    assert np.abs(fit.colors[:, :3].astype(int) - paint(fit.vertices)).mean() < 1


def test_one_identity_keeps_points_from_sliding(folder):
    assert run(folder, "--no-shared-identity", out="apart").exit_code == 1

    def error(out):
        rest, smile = (read_mesh(folder / out / f"a/{n}.ply").vertices for n in ("rest", "smile"))
        return np.linalg.norm(smile - rest - (true_face("smile") - true_face()), axis=1).mean()

    assert error("fits") < 0.9 * error("apart")


def test_a_scan_that_its_subjects_identity_does_not_suit_is_fitted_by_itself(folder, monkeypatch):
    def choosy(*arguments, same_person=None, **options):
        if same_person:
            raise PoorFit(same_person)
        return register(*arguments, **options)

    monkeypatch.setattr("gmapkit.jobs.registration_files.register", choosy)
    assert "smile.obj: it did not fit with its subject's" in run(folder, "--force").stderr
    assert len(rows(folder / "fits/labels.csv")) == 3


def test_a_second_run_finishes_an_interrupted_one(folder):
    before, whole = (folder / "fits/a/rest.ply").stat().st_mtime_ns, contents(folder / "fits/a")
    for name in ("a/smile.ply", "a/smile.ply.png", "labels.csv"):
        (folder / "fits" / name).unlink()
    assert "rest.ply: already registered" in run(folder).stdout
    assert (folder / "fits/a/rest.ply").stat().st_mtime_ns == before
    assert contents(folder / "fits/a") == whole
    assert len(rows(folder / "fits/labels.csv")) == 3


def test_the_fit_of_another_scan_is_neither_kept_as_done_nor_replaced(folder):
    write_mesh(remeshed(true_face("smile"), 4000), folder / "raw/a/smile.obj")
    before = contents(folder / "fits/a")
    assert "smile.ply exists" in run(folder).stderr
    assert contents(folder / "fits/a") == before


@pytest.mark.parametrize(
    ("out", "options", "message"), [("fits", [], "pass --force"), ("raw", ["--force"], "an input")]
)
def test_a_users_labels_are_not_replaced(folder, out, options, message):
    (folder / "fits/labels.csv").write_text("path,age\na/rest.ply,30\n")
    before = contents(folder)
    assert message in run(folder, *options, out=out).stderr
    assert contents(folder) == before


def test_opening_raw_scans_as_a_dataset_names_the_command(folder):
    with pytest.raises(InputError, match="gmapkit register"):
        open_dataset(folder / "raw")


def test_one_person_needs_one_template():
    scan, template = remeshed(true_face()), generator().template
    other = Mesh(true_face(seed=1), template.faces)
    with pytest.raises(InputError, match="another template"):
        register(scan, other, same_person=register(scan, template))
