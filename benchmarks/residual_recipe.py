"""Train the default recipe on a benchmark folder, and put every expression on its test neutrals.

    python benchmarks/residual_recipe.py DATA OUT --minutes 2 [--scorer ict_benchmark.py]

DATA holds train/ and test/. Results go to OUT/<variant>/<expression>/<the input's name>:

    given        told that the input is neutral, as by `--from expression=neutral`
    estimated    not told
    network_off  told, with the linear model alone
    ridge        the baseline, where there are pairs: cross-validated ridge on the neutral face

With a scorer, `python SCORER score DATA OUT/<variant>` is run for each. The other options are those
of `gmapkit train`.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import gmapkit
from gmapkit.data.dataset import open_dataset
from gmapkit.mesh.alignment import rigid_fit
from gmapkit.regression import fit_ridge


def rows_with(dataset, expression):
    attribute = dataset.schema.attribute("expression")
    entries = dataset.labels[:, dataset.schema.slices[attribute.name]]
    return np.flatnonzero(entries[:, attribute.index(expression)] == 1)


def model_results(model, meshes, expressions, source, use_network):
    model.editor.use_network = use_network
    targets = [{"expression": expression} for expression in expressions]
    for name, mesh in meshes.items():
        results = model.translate(mesh, targets, source=source)
        yield from ((e, name, result) for e, result in zip(expressions, results, strict=True))


def ridge_results(train, meshes, expressions):
    neutral = {train.subjects[row]: row for row in rows_with(train, "neutral")}
    vertices = np.stack([mesh.vertices for mesh in meshes.values()])
    inputs = rigid_fit(vertices, train.mean_mesh.vertices, train.stable_weights).apply(vertices)
    for expression in expressions:
        rows = [row for row in rows_with(train, expression) if train.subjects[row] in neutral]
        before = train.vertices[[neutral[train.subjects[row]] for row in rows]]
        offsets = (train.vertices[rows] - before).reshape(len(rows), -1)
        weigh = fit_ridge(before.reshape(len(rows), -1), offsets).weights
        results = inputs + (weigh(inputs.reshape(len(inputs), -1)) @ offsets).reshape(inputs.shape)
        for (name, mesh), result in zip(meshes.items(), results, strict=True):
            yield expression, name, mesh.with_vertices(result)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--device")
    parser.add_argument("--scorer", type=Path)
    parser.add_argument("--recipe", default="residual")
    parser.add_argument("--without", action="append", default=[])
    parser.add_argument("--unpaired", action="store_true")
    args = parser.parse_args()

    wall, cpu = time.monotonic(), time.process_time()
    passed_on = ("minutes", "device", "recipe", "without", "unpaired")
    options = {name: getattr(args, name) for name in passed_on}
    gmapkit.train(args.data / "train", args.out / "run", force=True, report=print, **options)
    print(f"trained in {time.monotonic() - wall:.0f} s, {time.process_time() - cpu:.0f} s of CPU")
    file = args.out / "run" / "model.safetensors"
    model = gmapkit.load_model(file)
    print(f"{file.stat().st_size / 1e6:.1f} MB, {model.provenance}")

    train, test = (open_dataset(args.data / split) for split in ("train", "test"))
    paths = [test.paths[row] for row in rows_with(test, "neutral")]
    meshes = {path.name: gmapkit.read_mesh(path) for path in paths}
    expressions = [e for e in model.schema.attribute("expression").values if e != "neutral"]
    neutral = {"expression": "neutral"}
    variants = {
        "given": model_results(model, meshes, expressions, neutral, use_network=True),
        "estimated": model_results(model, meshes, expressions, None, use_network=True),
        "network_off": model_results(model, meshes, expressions, neutral, use_network=False),
    }
    if len(train.subject_names) < len(train) and not args.without:
        variants["ridge"] = ridge_results(train, meshes, expressions)
    if "linear" in args.without or args.recipe != "residual":
        variants = {"given": variants["given"]}
    for variant, results in variants.items():
        for expression, name, mesh in results:
            (args.out / variant / expression).mkdir(parents=True, exist_ok=True)
            gmapkit.write_mesh(mesh, args.out / variant / expression / name)
        print(variant, end=" " if args.scorer else "\n", flush=True)
        if args.scorer:
            command = [sys.executable, args.scorer, "score", args.data, args.out / variant]
            subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
