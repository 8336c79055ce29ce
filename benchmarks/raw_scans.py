"""From raw scans to a model: `register`, with and without shared identities, and then `train`.

python benchmarks/raw_scans.py TRUTH TEMPLATE WORK [--people 40] [--expressions ...] [--minutes 1]

TRUTH is a registered dataset in millimetres with the columns subject and expression, and TEMPLATE
a mesh of its topology. Each face is remeshed and randomly posed, which makes a synthetic scan.
A fifth of the people are held out of training. A second run in WORK resumes the first.
"""

import argparse
import csv
import time
from pathlib import Path

import igl
import numpy as np
from scipy.spatial.transform import Rotation

import gmapkit
from gmapkit import Mesh, read_mesh, write_mesh
from gmapkit.evaluation.run import evaluate
from gmapkit.jobs.registration_files import register_files
from gmapkit.mesh.alignment import Similarity

EXPRESSIONS = ["neutral", "smile", "mouth_stretch", "anger", "lip_puckerer", "brow_raiser"]
TRIANGLES = 10_000
Rows = list[dict[str, str]]


def read_rows(path: Path) -> Rows:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write_rows(rows: Rows, path: Path) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def make_scans(truth: Path, rows: Rows, raw: Path) -> dict[str, Similarity]:
    """Returns each one's pose."""
    rng, poses = np.random.default_rng(0), {}
    for row in rows:
        name = row["path"]
        poses[name] = Similarity(Rotation.random(None, rng).as_matrix(), rng.normal(0, 100, 3))
        if not (raw / name).exists():
            face = read_mesh(truth / name)
            triangles = TRIANGLES + len(poses)  # so that no two have one topology
            vertices, faces = igl.qslim(face.vertices, face.faces.astype(np.int32), triangles)[:2]
            write_mesh(Mesh(poses[name].apply(vertices), faces), raw / name)
    write_rows(rows, raw / "labels.csv")
    return poses


def displacement_errors(truth: Path, fits: Path, poses: dict[str, Similarity]) -> dict[str, list]:
    """By expression, each person's mean error in the movement from neutral."""
    misses = {}
    for row in read_rows(fits / "labels.csv"):
        fit = poses[row["path"]].inverse().apply(read_mesh(fits / row["path"]).vertices)
        misses[row["subject"], row["expression"]] = fit - read_mesh(truth / row["path"]).vertices
    errors: dict[str, list] = {}
    for (subject, expression), miss in misses.items():
        if expression != "neutral" and (subject, "neutral") in misses:
            error = np.linalg.norm(miss - misses[subject, "neutral"], axis=1).mean()
            errors.setdefault(expression, []).append(error)
    return errors


def train_and_score(fits: Path, run: Path, minutes: float) -> None:
    rows = read_rows(fits / "labels.csv")
    held_out = sorted({row["subject"] for row in rows})[::5]
    train, test = (
        write_rows([row for row in rows if (row["subject"] in held_out) == held], fits / name)
        for name, held in (("train.csv", False), ("test.csv", True))
    )
    model = gmapkit.train(train, run, minutes=minutes, force=True)
    print(evaluate(model, test, train=train).describe())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("truth", "template", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--people", type=int, default=40)
    parser.add_argument("--expressions", nargs="+", default=EXPRESSIONS)
    parser.add_argument("--minutes", type=float, default=1)
    arguments = parser.parse_args()
    truth, work = arguments.truth, arguments.work
    rows = read_rows(truth / "labels.csv")
    people = sorted({row["subject"] for row in rows})[: arguments.people]
    rows = [r for r in rows if r["subject"] in people and r["expression"] in arguments.expressions]
    poses = make_scans(truth, rows, work / "raw")

    for name, shared in (("shared", True), ("separate", False)):
        started = time.process_time()
        outcomes = register_files(
            [work / "raw"], work / name, template=arguments.template, shared_identity=shared
        )
        seconds, errors = (
            time.process_time() - started,
            displacement_errors(truth, work / name, poses),
        )
        print(
            f"{name} identities: {np.concatenate([*errors.values()]).mean():.3f} mm",
            *(f"{expression} {np.mean(each):.3f}" for expression, each in errors.items()),
            f"{sum(bool(each.error) for each in outcomes)} of {len(outcomes)} refused",
            f"{seconds:.0f} s CPU",
            sep=", ",
            flush=True,
        )
        if shared:
            train_and_score(work / name, work / "run", arguments.minutes)


if __name__ == "__main__":
    main()
