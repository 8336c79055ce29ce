"""Training and the bundled model, scored on real people.

    python benchmarks/real_faces.py london DATA [--splits 3] [--steps 0]
    python benchmarks/real_faces.py subsets DATA [--count 200]
    python benchmarks/real_faces.py privacy DATA
    python benchmarks/real_faces.py bundled DATA
    python benchmarks/real_faces.py neutral FACES [--people 20]
    python benchmarks/real_faces.py traits DATA

DATA holds real/london_faces.npz and real/age_gender_averages.npz; docs/real-faces.md describes
them. FACES is a dataset in which each subject has a neutral mesh and others, in any topology.
"""

import argparse
import csv
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch

import gmapkit
from gmapkit import Mesh
from gmapkit.mesh.alignment import rigid_fit
from gmapkit.models.translation.placement import place
from gmapkit.regression import fit_ridge

EXPRESSIONS = ("neutral", "smile")
DIRECTIONS = (EXPRESSIONS, EXPRESSIONS[::-1])
FOLDS = 4
MOVING_SHARE = 0.05
RELIABLE_MM = 75


def error(faces, truths):
    """The mean vertex distance after a rigid fit."""
    return np.linalg.norm(rigid_fit(faces, truths).apply(faces) - truths, axis=-1).mean()


class London:
    def __init__(self, data):
        self.file = dict(np.load(data / "real" / "london_faces.npz"))
        self.count, self._map = len(self.file["neutral"]), None
        # Each mesh is aligned by itself: in the file, a smile's pose tells of its neutral face.
        mean = self.file["neutral"].mean(0)
        self.faces = {e: rigid_fit(self.file[e], mean).apply(self.file[e]) for e in EXPRESSIONS}

    def mesh(self, expression, person):
        return Mesh(self.faces[expression][person], self.file["faces"])

    def train(self, shown, steps=0, own_map=False, without=()):
        """On `shown`, {expression: people}."""
        with tempfile.TemporaryDirectory() as name:
            folder, rows = Path(name), [("path", "subject", "expression")]
            for expression, people in shown.items():
                for person in people:
                    rows.append((f"{person}_{expression}.ply", person, expression))
                    gmapkit.write_mesh(self.mesh(expression, person), folder / rows[-1][0])
            with (folder / "labels.csv").open("w", newline="") as table:
                csv.writer(table).writerows(rows)
            gmap = None if own_map else self._map
            options = {"gmap": gmap, "steps": steps, "without": without, "report": len}
            model = gmapkit.train(folder, folder / "run", **options)
        self._map = model.gmap
        return model

    def errors(self, model, shown, people):
        """{method: (to a smile, back)} on `people`."""
        errors = {"mean offset": [], "model": [], "model, not told": []}
        for start, end in DIRECTIONS:
            faces, truths = self.faces[start][people], self.faces[end][people]
            before, after = (self.faces[each][shown[each]] for each in (start, end))
            results = {
                "mean offset": faces + after.mean(0) - before.mean(0),
                "model": model.translate(faces, {"expression": end}, {"expression": start}),
                "model, not told": model.translate(faces, {"expression": end}),
            }
            if model.provenance["steps"] and model.editor.linear_edits:
                model.editor.use_network = False
                results["network off"] = model.translate(
                    faces, {"expression": end}, {"expression": start}
                )
                model.editor.use_network = True
            if np.array_equal(shown[start], shown[end]):
                flat, offsets = before.reshape(len(before), -1), after - before
                ridge = fit_ridge(flat, offsets.reshape(len(before), -1))
                weights = ridge.weights(faces.reshape(len(faces), -1))
                results["ridge"] = faces + np.tensordot(weights, offsets, 1)
            for name, result in results.items():
                errors.setdefault(name, []).append(error(result, truths))
        return {name: np.array(pair) for name, pair in errors.items()}


def with_pairs(people):
    return dict.fromkeys(EXPRESSIONS, people)


def one_mesh_each(people):
    return {"neutral": people[::2], "smile": people[1::2]}


def london(args):
    data = London(args.data)
    for layout in (with_pairs, one_mesh_each):
        for seed in range(args.seed, args.seed + args.splits):
            order, folds = np.random.default_rng(seed).permutation(data.count), []
            for held_out in np.array_split(order, args.folds):
                shown = layout(order[~np.isin(order, held_out)])
                model = data.train(shown, args.steps, without=args.without)
                folds.append(data.errors(model, shown, held_out))
            means = {name: np.mean([fold[name] for fold in folds], 0) for name in folds[0]}
            base = means.pop("mean offset")
            shares = "; ".join(f"{name} {(each / base).round(3)}" for name, each in means.items())
            print(f"{layout.__name__}, split {seed}: mean offset {base.round(2)} mm; {shares}")


def subsets(args):
    data, rng, shares = London(args.data), np.random.default_rng(args.seed), []
    for index in range(args.count):
        people = rng.permutation(data.count)[: rng.integers(4, data.count + 1)]
        shown = (with_pairs, one_mesh_each)[index % 2](people)
        # With few left over, some of the training people make up the number.
        scored = np.argsort(np.isin(np.arange(data.count), people), kind="stable")
        errors = data.errors(data.train(shown), shown, scored[: max(data.count - len(people), 12)])
        shares.append(errors["model"] / errors["mean offset"])
        print(len(people), "people,", ("pairs", "no pairs")[index % 2], shares[-1].round(2))
    print("of the mean offset's error, to a smile and back: median, 95th percentile, worst")
    print(np.quantile(shares, [0.5, 0.95, 1], axis=0).round(3))


def privacy(args):
    data = London(args.data)
    order = np.random.default_rng(args.seed).permutation(data.count)
    for count in (13, 34, data.count):
        model = data.train(with_pairs(order[:count]))
        faces = [[place(model, data.mesh(e, p)).face for e in EXPRESSIONS] for p in order]
        faces = torch.tensor(np.array(faces), dtype=torch.float32)
        linear = model.editor.linear
        misses = linear.project(faces.flatten(0, 1))[1].div(faces.shape[2]).sqrt().view(-1, 2)
        # The run's validation subjects are strangers too, and are the worst reproduced.
        trained = int(model.provenance["trained on"].split()[3])
        own = misses[:count].mean(1).sort().values
        strangers = torch.cat([own[trained:], misses[count:].mean(1)]).mean()
        print(
            f"{count} people, {len(linear.variances)} components: "
            f"own {own[:trained].mean():.2f} mm, strangers {strangers:.2f} mm, "
            f"ratio {strangers / own[:trained].mean():.2f}"
        )


def bundled(args):
    data, model = London(args.data), gmapkit.load_model()
    targets = [{"expression": name} for name in EXPRESSIONS]
    results, estimates = {}, {}
    for start in EXPRESSIONS:
        meshes = [data.mesh(start, person) for person in range(data.count)]
        edited = [[each.vertices for each in model.translate(mesh, targets)] for mesh in meshes]
        results |= {(start, end): np.array(edited)[:, k] for k, end in enumerate(EXPRESSIONS)}
        estimates[start] = [model.estimate(mesh) for mesh in meshes]
    for name, people in (("all", slice(None)), ("the last 34", slice(34, None))):
        base = error(data.faces["neutral"][people], data.faces["smile"][people])
        shares = (
            f"{start} to {end} {error(faces[people], data.faces[end][people]) / base:.3f}"
            for (start, end), faces in results.items()
        )
        print(f"{name}: no edit {base:.2f} mm; as shares of that: {', '.join(shares)}")
    genders = {e: np.array([each["gender"].value for each in estimates[e]]) for e in EXPRESSIONS}
    for e in EXPRESSIONS:
        seen = np.mean([each["expression"].value == e for each in estimates[e]])
        right = np.mean(genders[e] == data.file["gender"])
        sure = np.mean([each["gender"].confidence for each in estimates[e]])
        ages = np.array([each["age"].value for each in estimates[e]])
        print(
            f"{e}: seen as such {seen:.0%}; gender right {right:.0%}"
            f", at a mean confidence of {sure:.0%}; age off by "
            f"{np.nanmean(np.abs(ages - data.file['age'])):.1f} years"
        )
    print(f"the same gender with both expressions: {np.mean(np.equal(*genders.values())):.0%}")


def neutral(args):
    model, left = gmapkit.load_model(), {}
    with (args.data / "labels.csv").open(newline="") as table:
        paths = {(row["subject"], row["expression"]): row["path"] for row in csv.DictReader(table)}
    people = list(dict.fromkeys(subject for subject, _ in paths))[-args.people :]
    for (subject, expression), path in paths.items():
        if subject not in people or expression == "neutral":
            continue
        mesh = gmapkit.read_mesh(args.data / path)
        rest = gmapkit.read_mesh(args.data / paths[subject, "neutral"]).vertices
        moves = np.linalg.norm(mesh.vertices - rest, axis=1)
        most = moves >= np.quantile(moves, 1 - MOVING_SHARE)
        try:
            result = model.translate(mesh, {"expression": "neutral"}).vertices
        except gmapkit.InputError as refusal:
            print(f"{path} counts as unedited: {refusal}")
            result = mesh.vertices
        share = np.linalg.norm(result - rest, axis=1)[most].mean() / moves[most].mean()
        left.setdefault(expression, []).append(share)
    for expression, shares in left.items():
        print(f"{expression}: {np.mean(shares):.0%} left, and {max(shares):.0%} at worst")


def traits(args):
    model, file = gmapkit.load_model(), np.load(args.data / "real" / "age_gender_averages.npz")
    shapes, triangles = file["vertices"].astype(float), file["faces"]
    mean = shapes.mean((0, 1))
    reliable = np.linalg.norm(mean - mean[mean[:, 2].argmax()], axis=1) < RELIABLE_MM

    def cosine(start, end, to):
        edited = model.translate(Mesh(start, triangles), to).vertices
        a, b = (
            (
                rigid_fit(x[reliable], start[reliable], scale=True).apply(x[reliable])
                - start[reliable]
            ).ravel()
            for x in (edited, end)
        )
        return f"{a @ b / np.linalg.norm(a) / np.linalg.norm(b):.2f}"

    for own, (name, other) in enumerate((("female", "male"), ("male", "female"))):
        faces, others, to = shapes[own], shapes[1 - own], {"gender": other}
        bands = " ".join(cosine(a, b, to) for a, b in zip(faces, others, strict=True))
        print(
            f"{name} to {other}: {cosine(faces.mean(0), others.mean(0), to)}; by age band {bands}"
        )
        older, younger = (
            cosine(faces[0], faces[-1], {"age": 70}),
            cosine(faces[-1], faces[0], {"age": 21}),
        )
        print(f"{name}, youngest to oldest and back: {older} {younger}")
        for face, low, high in zip(faces, file["age_from"], file["age_to"], strict=True):
            seen = model.estimate(Mesh(face, triangles))
            print(f"  {name}, {low} to {high}: {'; '.join(map(str, seen.values()))}")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (london, subsets, privacy, bundled, neutral, traits)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=jobs)
    parser.add_argument("data", type=Path)
    defaults = {"seed": 0, "splits": 3, "folds": FOLDS, "steps": 0, "count": 200, "people": 20}
    for option, default in defaults.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("--without", action="append", default=[], help="for london")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*moves nothing")
    jobs[arguments.job](arguments)
