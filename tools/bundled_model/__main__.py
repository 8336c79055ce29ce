"""Makes the bundled model from scan-derived sources, in two steps.

    python -m tools.bundled_model train SOURCES WORK
    python -m tools.bundled_model read SOURCES WORK

`train` draws a population on the present model's template, and trains on it. `read` registers
faces of other topologies, with the new model as the prior, and teaches it to read those. Each
step replaces gmapkit/assets/model.safetensors. docs/bundled-model.md lists what SOURCES holds.
"""

import argparse
import csv
import os
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import gmapkit
from gmapkit.data.synthetic import EXPRESSIONS
from gmapkit.mesh.face.learned_shapes import BUNDLED_MODEL
from gmapkit.models.residual.editor import ResidualEditor
from tools.bundled_model.foreign import register_examples
from tools.bundled_model.population import Population
from tools.bundled_model.reading import learn_to_read

PEOPLE, EXPRESSIONS_EACH = 900, 5
REGISTERED_FACES = 1800
DESCRIPTION = (
    "a synthetic population drawn from scan-derived sources: ICT-FaceKit, Google GNM and "
    "facefuns' averages (see NOTICE)"
)


def train(sources: Path, work: Path) -> None:
    previous, rng = gmapkit.load_model(), np.random.default_rng(0)
    population = Population(sources, previous)
    actions = [name for name in EXPRESSIONS if name != "neutral"]
    rows: list[tuple[object, ...]] = [("path", "subject", "expression", "gender", "age")]
    for subject in range(PEOPLE):
        person = population.person(rng)
        for name in ("neutral", *rng.choice(actions, EXPRESSIONS_EACH, replace=False)):
            face = population.face(person, population.performance(name, rng))
            file = f"{subject}_{name}.ply"
            gmapkit.write_mesh(previous.template.with_vertices(face), work / "data" / file)
            rows.append((file, subject, name, person.gender, person.age))
    with (work / "data" / "labels.csv").open("w", newline="") as table:
        csv.writer(table).writerows(rows)
    model = gmapkit.train(
        work / "data",
        work / "run",
        gmap=previous.gmap,
        steps=0,
        force=True,
        provenance={"data": DESCRIPTION},
        report=print,
    )
    model.save(BUNDLED_MODEL)


def read(sources: Path, work: Path) -> None:
    processes = os.cpu_count() or 1
    shares = np.array_split(np.arange(REGISTERED_FACES), processes)
    with get_context("spawn").Pool(processes) as pool:
        parts = pool.starmap(register_examples, [(sources, work, seeds) for seeds in shares])
    examples = [example for part in parts for example in part]
    model = gmapkit.load_model(work / "run")
    assert isinstance(model.editor, ResidualEditor)
    learn_to_read(model.editor, examples)
    model.provenance["estimates learned on"] = f"{len(examples):,} registered synthetic faces"
    model.save(BUNDLED_MODEL)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("step", choices=("train", "read"))
    parser.add_argument("sources", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    {"train": train, "read": read}[arguments.step](arguments.sources, arguments.work)
