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
import torch
from threadpoolctl import threadpool_limits

import gmapkit
from gmapkit.data.synthetic import EXPRESSIONS
from gmapkit.mesh.alignment import rigid_fit
from gmapkit.mesh.face.model import BUNDLED_MODEL
from gmapkit.models.model import Model
from gmapkit.models.residual.editor import ResidualEditor
from gmapkit.models.translation.placement import place
from tools.bundled_model.foreign import carriers
from tools.bundled_model.population import Population
from tools.bundled_model.reading import Example, learn_to_read

PEOPLE, EXPRESSIONS_EACH = 900, 5
REGISTERED_FACES = 1800
# Most faces that users bring are at rest or smiling.
REGISTERED_EXPRESSIONS = (*EXPRESSIONS, *["neutral"] * 4, *["smile"] * 3)
DESCRIPTION = (
    "a synthetic population drawn from scan-derived sources: ICT-FaceKit, Google GNM and "
    "facefuns' averages (see NOTICE)"
)


def train(sources: Path, work: Path) -> None:
    previous, rng = gmapkit.load_model(), np.random.default_rng(0)
    population = _population(sources, previous)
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
    np.savez(work / "registered.npz", *zip(*examples, strict=True))
    model = gmapkit.load_model(work / "run")
    assert isinstance(model.editor, ResidualEditor)
    learn_to_read(model.editor, examples)
    model.provenance["estimates learned on"] = f"{len(examples):,} registered synthetic faces"
    model.save(BUNDLED_MODEL)


def register_examples(sources: Path, work: Path, seeds: np.ndarray) -> list[Example]:
    torch.set_num_threads(1)
    threadpool_limits(1)
    model = gmapkit.load_model(work / "run")
    assert isinstance(model.editor, ResidualEditor)
    population = _population(sources, model)
    makers, examples = carriers(population, sources), []
    for seed in seeds:
        rng = np.random.default_rng([1, seed])
        name, person = str(rng.choice(REGISTERED_EXPRESSIONS)), population.person(rng)
        performance = population.performance(name, rng)
        try:
            registered = place(model, makers[seed % len(makers)](person, performance, rng)).face
        except gmapkit.InputError:
            continue  # a user would be refused too
        true = population.at_rest(person) + population.offset(performance)
        true = rigid_fit(true, model.template.vertices, model.stable_weights).apply(true)
        both = model.editor.linear.project(torch.tensor(np.array([registered, true])).float())[0]
        labels = {"expression": name, "gender": person.gender, "age": person.age}
        examples.append(Example(both[0].numpy(), both[1].numpy(), model.schema.encode(labels)))
    return examples


def _population(sources: Path, model: Model) -> Population:
    return Population(sources, model.template, model.gmap.mirror.numpy())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("step", choices=("train", "read"))
    parser.add_argument("sources", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    {"train": train, "read": read}[arguments.step](arguments.sources, arguments.work)
