"""Redraw the paper's Tables 1 and 2, on equal numbers of steps and with several seeds.

    python benchmarks/paper_tables.py TRAIN TEST -o DIR --steps 1500 --seeds 3

Each of TEST's subjects is edited from rest to its other meshes. TEST may be TRAIN, whose held-out
subjects are then scored. `--recipe paper` puts the published networks in the GAN's place. Repeat
the command to resume. DIR/faces.png shows the first seed's GAN.
"""

import argparse
import json
import sys
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from pix2pix import train_pix2pix

import gmapkit
from gmapkit.data.dataset import open_dataset
from gmapkit.data.sample import Sample, true_edits
from gmapkit.evaluation import metrics
from gmapkit.evaluation.faces import Faces
from gmapkit.mesh.normals import vertex_normals
from gmapkit.models import baselines
from gmapkit.pictures.heat import heat_colours
from gmapkit.pictures.render import View, render
from gmapkit.pictures.sheet import contact_sheet, save_picture
from gmapkit.training.folder import RunFolder
from gmapkit.training.settings import ABLATIONS, RECIPES

GAN = "GAN alone, no pairs"
TABLES = (
    ("no edit", "mean offset", "ridge", "linear stage", "pix2pix", GAN, "default"),
    (*(f"without {part}" for part in ABLATIONS), GAN),
)
COLUMNS = ("vertex_mean_mm", "vertex_rms_mm", "normal_mean_deg", "normal_rms_deg")
BATCH = 32
SHOWN, HEAT_LIMIT_MM = 6, 3


class Seed:
    """One split of the subjects, and every method trained on it."""

    def __init__(self, args, seed):
        self.args, self.seed, self.folder = args, seed, args.out / f"seed-{seed}"

    def train(self, name, **options):
        return gmapkit.train(
            self.args.train,
            self.folder / name,
            seed=self.seed,
            device=self.args.device,
            report=lambda message: print(f"{self.seed}, {name}: {message}", file=sys.stderr),
            **options,
        )

    def gan(self, *without):
        own = {name: getattr(self.args, name) for name in ("recipe", "steps", "width", "map_size")}
        alone = ("linear",) if self.args.recipe == "residual" else ()
        return self.train(
            "-".join(("gan", *without)), without=alone + without, unpaired=True, **own
        )

    @cached_property
    def default(self):
        return self.train("default", steps=self.args.steps)

    @cached_property
    def data(self):
        """The training sample, the test faces, and (P, 2) rows of their inputs and true results."""
        model = self.default
        train, test = (
            Faces(open_dataset(path, schema=model.schema), model)
            for path in (self.args.train, self.args.test)
        )
        digests = RunFolder(self.folder / "default").recorded_digests()
        unseen = np.flatnonzero(~np.isin(test.dataset.digests, digests))
        pairs = true_edits(model.schema, test.labels, test.subjects, unseen)
        if not len(pairs):
            sys.exit(f"No unseen subject in {self.args.test} has two meshes to compare.")
        # Equal edits side by side, so that each ridge regression is fitted once.
        pairs = np.array(sorted(pairs, key=lambda pair: test.labels[pair].tobytes()))
        return Sample(train, np.flatnonzero(np.isin(train.dataset.digests, digests))), test, pairs

    def method(self, name):
        """The edit, and the test faces in its frame."""
        (sample, test, _), model = self.data, self.default
        if name == "no edit":
            return baselines.unchanged, test
        if name in ("mean offset", "ridge"):
            linear = baselines.LinearRegression(sample)
            ridge = baselines.IdentityRidge(sample, model.schema, linear)
            return ridge if name == "ridge" else linear, test
        if name == "pix2pix":
            steps = self.args.pix2pix_steps or self.args.steps
            arguments = (sample, model.schema, model.gmap, steps, self.seed, model.device)
            return train_pix2pix(*arguments), test
        if name in TABLES[1]:
            model = self.gan(*(part for part in ABLATIONS if name == f"without {part}"))
        model.editor.use_network = name != "linear stage"

        @torch.no_grad()
        def edit(*arrays):
            inputs = (torch.from_numpy(each).to(model.device) for each in arrays)
            return model.editor.edit(*inputs).cpu().numpy()

        return edit, Faces(test.dataset, model)

    def scores(self, name):
        file = self.folder / f"{name}.json"
        if not file.exists():
            (edit, test), pairs, batches = self.method(name), self.data[2], []
            for start in range(0, len(pairs), BATCH):
                before, after = pairs[start : start + BATCH].T
                results, truth = edit(test[before], *test.labels[[before, after]]), test[after]
                normals = vertex_normals(truth, test.triangles)
                batches.append(metrics.compare(results, truth, normals, test.triangles)[0])
            means = {c: metrics.pooled(c, np.concatenate([b[c] for b in batches])) for c in COLUMNS}
            file.write_text(json.dumps(means))
        return list(json.loads(file.read_text()).values())

    def picture(self):
        """Edits at even steps through the list."""
        (edit, test), pairs = self.method(GAN), self.data[2]
        before, after = pairs[np.linspace(0, len(pairs) - 1, SHOWN).astype(int)].T
        inputs, truth = test[before], test[after]
        results = metrics.fitted(edit(inputs, *test.labels[[before, after]]), truth)
        view = View.around([inputs, truth], yaw=15)
        cells = [render(x, test.triangles, 260, view=view) for x in (*inputs, *results, *truth)]
        heats = heat_colours(metrics.distances(results, truth), HEAT_LIMIT_MM)
        cells += [
            render(x, test.triangles, 260, colours=heat, view=view)
            for x, heat in zip(results, heats, strict=True)
        ]
        titles = ("input", "GAN", "truth", "error")
        cells = [cell[:, 30:-30] for cell in cells]  # faces are taller than wide
        return contact_sheet(
            cells, columns=SHOWN, row_titles=titles, heat_scale=(HEAT_LIMIT_MM, "mm")
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("-o", "--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--seeds", type=int, default=3, help="how many")
    parser.add_argument("--recipe", choices=RECIPES, default=RECIPES[0])
    for option in ("--width", "--map-size", "--pix2pix-steps"):
        parser.add_argument(option, type=int)
    parser.add_argument("--device")
    args = parser.parse_args()

    scores = {name: [] for table in TABLES for name in table}
    for number in range(args.seeds):
        seed = Seed(args, number)
        for name, rows in scores.items():
            rows.append(seed.scores(name))
        if number == 0:
            save_picture(seed.picture(), args.out / "faces.png")
    for number, table in enumerate(TABLES, 1):
        print(f"\n| Table {number} | {' | '.join(COLUMNS)} |\n" + "|---" * (1 + len(COLUMNS)) + "|")
        for name in table:
            cells = (
                f"{np.mean(each):.3f} ± {np.std(each, ddof=args.seeds > 1):.3f}"
                for each in zip(*scores[name], strict=True)
            )
            print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
