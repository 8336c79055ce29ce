import errno
import os
import shutil

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.sheet_faces import (
    EXPRESSIONS,
    FACES,
    JAW,
    MEAN,
    MIRROR,
    people,
    write_obj,
    write_people,
)

from gmapkit.data import ingest
from gmapkit.data.asymmetry import measure_asymmetry
from gmapkit.data.cache import cache_folder
from gmapkit.data.dataset import open_dataset
from gmapkit.errors import InputError
from gmapkit.mesh.alignment import rigid_fit


def scattered(rows, seed=0):
    """The same meshes, all but the first in a random pose."""
    rng = np.random.default_rng(seed)
    moved = [(Rotation.random(rng=rng).apply(v) + rng.normal(0, 50, 3), *rest) for v, *rest in rows]
    return rows[:1] + moved[1:]


def test_labels_and_subjects_follow_the_meshes(tmp_path):
    rows = people(4)
    dataset = open_dataset(write_people(tmp_path, rows))
    assert isinstance(dataset.vertices, np.memmap)
    assert dataset.paths == [tmp_path / f"{number}.obj" for number in range(16)]
    np.testing.assert_array_equal(dataset.mean_mesh.faces, FACES)
    np.testing.assert_allclose(dataset.mean_mesh.vertices, dataset.vertices.mean(0), atol=1e-3)
    for row, (vertices, subject, expression, age) in enumerate(rows):
        stored = dataset.vertices[row]
        np.testing.assert_allclose(rigid_fit(stored, vertices).apply(stored), vertices, atol=1e-3)
        assert dataset.subject_names[dataset.subjects[row]] == subject
        labels = dataset.schema.decode(dataset.labels[row])
        assert labels == {"expression": expression, "age": pytest.approx(age)}
    assert "jaw_left 4, neutral 4, open 4, smile 4" in dataset.describe()


@pytest.mark.parametrize(("count", "per_subject", "tolerance"), [(6, None, 0.05), (200, 1, 0.5)])
def test_an_open_jaw_does_not_tilt_the_head(tmp_path, count, per_subject, tolerance):
    dataset = open_dataset(
        write_people(tmp_path, scattered(people(count, per_subject=per_subject)))
    )
    opened, still = MEAN + EXPRESSIONS["open"], JAW[:, 0] == 0

    def brow_error(weights):
        return np.abs(rigid_fit(opened, MEAN, weights).apply(opened) - MEAN)[still].max()

    assert brow_error(None) > 4
    assert brow_error(dataset.stable_weights) < tolerance
    again = rigid_fit(dataset.vertices, dataset.mean_mesh.vertices, dataset.stable_weights)
    np.testing.assert_allclose(again.apply(dataset.vertices), dataset.vertices, atol=0.03)


def test_units_are_inferred_for_each_mesh(tmp_path):
    rows = people(3)
    factors = [0.1] * 10 + [1e-3, 1e3]
    mixed = [(v * factor, *rest) for (v, *rest), factor in zip(rows, factors, strict=True)]
    plain, converted = (
        open_dataset(write_people(tmp_path / n, r)) for n, r in [("a", rows), ("b", mixed)]
    )
    np.testing.assert_allclose(converted.vertices, plain.vertices, atol=1e-3)
    assert "units: cm; 2 meshes in other units" in converted.describe()


def test_bad_meshes_are_named_and_left_out(tmp_path):
    rng, rows = np.random.default_rng(0), people(8)
    write_people(tmp_path, rows)
    spike = MEAN.copy()
    spike[80, 2] += 150
    write_obj(tmp_path / "0.obj", MEAN[:-1], FACES[:-2])
    write_obj(tmp_path / "1.obj", MEAN, rng.permutation(len(MEAN))[FACES])
    write_obj(tmp_path / "2.obj", spike)
    write_obj(tmp_path / "3.obj", MEAN + rng.normal(0, 6, MEAN.shape))
    write_obj(tmp_path / "4.obj", MEAN * 2.5)
    write_obj(tmp_path / "5.obj", MEAN * 0)
    (tmp_path / "6.obj").write_text("v 1 2\nf 1 2 3")
    (tmp_path / "7.obj").unlink()
    dataset = open_dataset(tmp_path)
    kinds = ["wrong topology"] * 2 + ["outlier"] * 4 + ["unreadable", "missing"]
    assert sorted(p[:2] for p in dataset.problems) == [(f"{n}.obj", k) for n, k in enumerate(kinds)]
    assert dataset.subject_names == [row[1] for row in rows[8::4]]
    assert "0.obj: wrong topology: 168 vertices, where the others have 169" in dataset.describe()

    for number in range(8, 11):
        (tmp_path / f"{number}.obj").unlink()
    with pytest.raises(InputError, match=r"(?s)11 of the 32 meshes.*9.obj: missing"):
        open_dataset(tmp_path)


def test_one_persons_rare_expression_is_no_outlier(tmp_path):
    rows = [(MEAN, "ann", "neutral", 30)] * 9 + [(MEAN + EXPRESSIONS["open"], "ann", "open", 30)]
    assert len(open_dataset(write_people(tmp_path, rows))) == 10


def test_meshes_are_read_once_and_again_when_one_changes(tmp_path, monkeypatch):
    reads, read_mesh = [], ingest.read_mesh
    monkeypatch.setattr(ingest, "read_mesh", lambda path: reads.append(path) or read_mesh(path))
    first = open_dataset(write_people(tmp_path, people(10)))
    labels = tmp_path / "labels.csv"
    labels.write_text(labels.read_text().replace("smile", "grin"))
    relabelled = open_dataset(tmp_path)
    assert len(reads) == 40
    assert "grin" in relabelled.schema.attributes[0].values

    # The same size and modification time, as a careful copy would leave them.
    file = tmp_path / "5.obj"
    before = file.stat()
    file.write_text(file.read_text().replace("v -", "v +", 1))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    changed = open_dataset(tmp_path)
    assert [problem.path for problem in changed.problems] == ["5.obj"]
    assert len({first.fingerprint, relabelled.fingerprint, changed.fingerprint}) == 3


def test_the_cache_mends_itself_and_forgets_deleted_datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("GMAPKIT_CACHE", str(tmp_path / "cache"))
    original = open_dataset(write_people(tmp_path / "a", people(3)))
    vertices = np.array(original.vertices)
    (tmp_path / "a").rename(tmp_path / "b")
    assert open_dataset(tmp_path / "b").fingerprint == original.fingerprint
    for pattern in ("*/*.float32", "*/*.npz"):
        (file,) = cache_folder().glob(pattern)
        file.write_bytes(file.read_bytes()[:100])
        np.testing.assert_array_equal(open_dataset(tmp_path / "b").vertices, vertices)


def test_the_cache_is_private_and_every_open_forgets_an_emptied_dataset(tmp_path, monkeypatch):
    monkeypatch.setenv("GMAPKIT_CACHE", str(tmp_path / "cache"))
    kept, emptied = (write_people(tmp_path / name, people(3)) for name in "ab")
    open_dataset(kept)
    assert cache_folder().stat().st_mode & 0o077 == 0
    open_dataset(emptied)
    cache_folder().chmod(0o755)
    for file in emptied.iterdir():
        file.unlink()
    open_dataset(kept)
    assert len([*cache_folder().glob("*/*.float32")]) == 1
    assert cache_folder().stat().st_mode & 0o077 == 0


def test_a_complete_cache_is_only_read(tmp_path, monkeypatch):
    def read_only(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    fingerprint = open_dataset(write_people(tmp_path, people(3))).fingerprint
    monkeypatch.setattr("gmapkit.data.cache.locked", read_only)
    for name in ("mkdir", "chmod"):
        monkeypatch.setattr(type(tmp_path), name, read_only)
    assert open_dataset(tmp_path).fingerprint == fingerprint


@pytest.mark.parametrize("opened", ["", "TU-Model", "TU-Model/001_100"])
def test_the_newest_info_list_is_found_from_any_part_of_a_download(tmp_path, opened):
    for subject, (face, *_) in enumerate(people(1)[:2], 1):
        write_obj(tmp_path / f"TU-Model/001_100/{subject}/models_reg/1_neutral.obj", face)
    (tmp_path / "TU-Model/001_100/info_list_v1.txt").write_text("1 f 90 1\n2 f 99 1\n")
    (tmp_path / "Information").mkdir()
    (tmp_path / "Information/Info_list_v2.txt").write_text("1 m 30 1\n2 f 40 1\n")
    dataset = open_dataset(tmp_path / opened)
    assert dataset.schema.decode(dataset.labels[0]) == {"gender": "male", "age": 30}


def test_a_facescape_download_needs_no_labels_file(tmp_path):
    rows = iter(people(4))
    for part, subject in [("001_100", 2), ("001_100", 10), ("101_200", 101)]:
        for name in ("1_neutral", "2_smile", "5_jaw_left"):
            file = tmp_path / part / str(subject) / "models_reg" / f"{name}.obj"
            write_obj(file, next(rows)[0])
            shutil.copy(file, f"{file}.mtl")
    (tmp_path / "001_100/10/models_reg/2_smile.obj").unlink()
    (tmp_path / "info_list_v1.txt").write_text("2 f 99 1\n")
    (tmp_path / "info_list_v2.txt").write_text(
        "2 m 30 11\r\n3 f 9 11\r\n10 f - 01\r\n101 - 50 11\r\n"
    )
    dataset = open_dataset(tmp_path)
    assert dataset.subject_names == ["2", "10", "101"]
    assert [dataset.schema.decode(row) for row in dataset.labels[[1, 4, 5]]] == [
        {"expression": "smile", "gender": "male", "age": 30},
        {"expression": "jaw_left", "gender": "female"},
        {"expression": "neutral", "age": 50},
    ]
    assert [p[:2] for p in dataset.problems] == [("001_100/10/models_reg/2_smile.obj", "missing")]


def test_a_folder_without_labels_points_to_those_below_it(tmp_path):
    write_people(tmp_path / "train", people(1))
    with pytest.raises(InputError, match=r"These have one: .*train"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(("count", "per_subject"), [(30, None), (120, 1)])
def test_asymmetric_values_are_measured_in_any_pose(tmp_path, count, per_subject):
    turn = Rotation.from_rotvec([0.3, 1.0, -2.0])
    rows = [(turn.apply(v), *rest) for v, *rest in people(count, per_subject=per_subject)]
    dataset = open_dataset(write_people(tmp_path, rows))
    schema = measure_asymmetry(dataset, np.arange(len(MEAN)), MIRROR)
    assert schema.attributes[0].asymmetric == ("jaw_left",)
