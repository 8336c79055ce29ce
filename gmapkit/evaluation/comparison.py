"""Several models side by side, on the edits and subjects that all of them were scored on."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gmapkit.atomic import PathLike, write_json
from gmapkit.errors import InputError
from gmapkit.evaluation.report import FORMAT_VERSION, Report, interval
from gmapkit.evaluation.run import OUTPUTS, evaluate
from gmapkit.evaluation.tables import BACK, ERROR, INTERVAL, table, with_interval
from gmapkit.models.model import Model
from gmapkit.outputs import OutputGuard

COMPARISON = "comparison.json"


@dataclass
class Comparison:
    reports: dict[str, Report]

    def to_json(self) -> dict[str, Any]:
        """Each model's own report, and by attribute its error and its difference from the first."""
        back = {name: report.back or Report({}) for name, report in self.reports.items()}
        return {
            "format": FORMAT_VERSION,
            "attributes": _paired(self.reports),
            "back": _paired(back),
            "models": {name: report.to_json() for name, report in self.reports.items()},
        }

    def describe(self, *, details: bool = False) -> str:
        data, count = self.to_json(), len(self.reports)
        legend = [
            f"{number}: {name}, on {own['vertices']:,} vertices"
            + "".join(f"\n   {note}" for note in own["notes"])
            for number, (name, own) in enumerate(data["models"].items(), 1)
        ]
        numbers = range(1, count + 1)
        headers = ["", "subjects", *map(str, numbers), *(f"{k} less 1" for k in numbers[1:])]
        blocks = ["\n".join(legend)]
        for title, part in (
            ("mean vertex error in mm, ± 95% over subjects", data["attributes"]),
            (BACK, data["back"]),
        ):
            rows = [_row(name, section) for name, section in part.items()]
            blocks.append(f"{title}\n{table(headers, rows)}")
        if details:
            blocks += [f"{n}\n{each.describe(details=True)}" for n, each in self.reports.items()]
        return "\n\n".join(blocks)


def compare(
    models: Mapping[str, Model],
    data: PathLike,
    *,
    out: PathLike | None = None,
    force: bool = False,
    **options: Any,
) -> Comparison:
    """`evaluate` each of the named models, with its outputs in `out`/1, `out`/2 and so on."""
    folders = [None if out is None else Path(out, str(k + 1)) for k in range(len(models))]
    if out is not None:
        own = [folder / name for folder in folders if folder for name in OUTPUTS]
        OutputGuard([], force).check(Path(out, COMPARISON), *own)
    comparison = Comparison(
        {
            name: evaluate(model, data, out=folder, force=force, **options)
            for (name, model), folder in zip(models.items(), folders, strict=True)
        }
    )
    scores = comparison.to_json()
    if not scores["attributes"]:
        raise InputError(
            f"{data} has no true edit of a subject that none of these models was trained on. "
            "Compare them on a separate test set, with several meshes of each subject."
        )
    if out is not None:
        write_json(scores, Path(out, COMPARISON))
    return comparison


def _paired(reports: Mapping[str, Report]) -> dict[str, Any]:
    sections = {}
    for attribute in dict.fromkeys(key[0] for each in reports.values() for key in each.scores):
        errors = {name: report.errors(attribute) for name, report in reports.items()}
        first, *others = errors.values()
        if not (cases := sorted(set(first).intersection(*others))):
            continue
        sections[attribute] = {
            "subjects": len({subject for _, subject in cases}),
            "models": {
                name: _mean({case: own[case] for case in cases})
                | {"less_first": _mean({case: own[case] - first[case] for case in cases})}
                for name, own in errors.items()
            },
        }
    return sections


def _mean(errors: dict[tuple[str, int], float]) -> dict[str, Any]:
    return {ERROR: round(float(np.mean([*errors.values()])), 5), INTERVAL: interval(errors)}


def _row(attribute: str, section: dict[str, Any]) -> list[str]:
    scores = list(section["models"].values())
    differences = [each["less_first"] for each in scores[1:]]
    return [
        attribute,
        f"{section['subjects']:,}",
        *(with_interval(each[ERROR], each[INTERVAL]) for each in scores),
        *(with_interval(each[ERROR], each[INTERVAL], "+") for each in differences),
    ]
