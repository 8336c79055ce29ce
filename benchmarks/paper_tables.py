"""The paper's Table 2: its recipe in full, and without each of four parts, on equal budgets.

    python benchmarks/ablations.py TRAIN TEST -o DIR --steps 20000 --width 32 --map-size 64

TEST needs several meshes of each subject; it may be TRAIN, whose held-out subjects are then
scored. Repeat the command to resume. The paper's own budget is --steps 800000.
"""

import argparse
import sys
from pathlib import Path

import gmapkit
from gmapkit.evaluation.run import evaluate
from gmapkit.training.settings import ABLATIONS

COLUMNS = ("vertex_mean_mm", "vertex_rms_mm", "normal_mean_deg", "normal_rms_deg")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("-o", "--out", type=Path, required=True)
    budget = parser.add_mutually_exclusive_group(required=True)
    budget.add_argument("--steps", type=int)
    budget.add_argument("--minutes", type=float, help="for each of the five runs")
    for option in ("--width", "--map-size", "--batch-size"):
        parser.add_argument(option, type=int)
    parser.add_argument("--learning-rate", type=float)
    parser.add_argument("--validation-share", type=float, default=0.1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--small-start", action="store_true")
    parser.add_argument("--device")
    options = vars(parser.parse_args())
    train, test, out = (options.pop(name) for name in ("train", "test", "out"))

    rows = {}
    for part in (*ABLATIONS, None):
        name = f"without-{part}" if part else "full"
        model = gmapkit.train(
            train,
            out / name,
            recipe="paper",
            without=[part] if part else [],
            report=lambda message, name=name: print(f"{name}: {message}", file=sys.stderr),
            **options,
        )
        methods = evaluate(model, test).to_json()["overall"]["methods"]
        if "model" not in methods:
            sys.exit(f"No subject in {test} has two meshes, so there is no truth to compare with.")
        rows[name] = methods["model"]
    rows |= {name: methods[name] for name in ("unchanged", "linear") if name in methods}
    print(f"| method | {' | '.join(COLUMNS)} |\n" + "|---" * (1 + len(COLUMNS)) + "|")
    for name, scores in rows.items():
        print(f"| {name} | {' | '.join(f'{scores[column]:.3f}' for column in COLUMNS)} |")


if __name__ == "__main__":
    main()
