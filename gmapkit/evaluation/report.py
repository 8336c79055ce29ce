"""An evaluation's scores: their collection, their JSON and their table."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from io import StringIO
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from gmapkit.evaluation.metrics import pooled

FORMAT_VERSION = 1
METHODS = {
    "model": "model",
    "unchanged": "unchanged input",
    "linear": "linear regression",
    "ridge": "ridge on identity",
    "transfer": "deformation transfer",
    "real": "real faces",
}
_COLUMNS = {
    "vertex_mean_mm": ("vertex mm\nmean", ".3f"),
    "vertex_rms_mm": ("\nRMS", ".3f"),
    "normal_mean_deg": ("normal deg\nmean", ".2f"),
    "normal_rms_deg": ("\nRMS", ".2f"),
    "identity_drift_mm": ("identity\ndrift mm", ".3f"),
    "cycle_mm": ("cycle\nmm", ".3f"),
    "target_seen": ("target\nseen", ".1%"),
    "target_error": ("target\nerror", ".1f"),
}

Key = tuple[str, str, str]
"""Attribute, label and method."""
Summary = dict[str, dict[str, float]]


@dataclass
class Report:
    """`facts` says what was scored. `scores` has a number for each edit, by key and metric."""

    facts: dict[str, Any]
    scores: dict[Key, dict[str, list[float]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(list))
    )
    summed_errors: dict[Key, np.ndarray] = field(default_factory=dict)
    """(N,) vertex errors, summed over the edits."""

    def add(self, key: Key, scores: dict[str, np.ndarray], errors: np.ndarray | None) -> None:
        for metric, values in scores.items():
            self.scores[key][metric] += values.tolist()
        if errors is not None:
            self.summed_errors[key] = self.summed_errors.get(key, 0) + errors.sum(axis=0)

    def discard(self, attribute: str, method: str) -> None:
        for key in [key for key in self.scores if key[::2] == (attribute, method)]:
            del self.scores[key]
            self.summed_errors.pop(key, None)

    def mean_errors(self, keys: Iterable[Key]) -> np.ndarray:
        """(N,) each vertex's mean error over the edits of those keys."""
        keys = list(keys)
        return np.sum([self.summed_errors[key] for key in keys], axis=0) / self._count(keys)

    def to_json(self) -> dict[str, Any]:
        """Plain data: scores by method, over all edits with a truth, by attribute and by label."""
        attributes = {}
        for attribute in dict.fromkeys(key[0] for key in self.scores):
            keys = [key for key in self.scores if key[0] == attribute]
            labels = {
                label: self._section([key for key in keys if key[1] == label])
                for label in dict.fromkeys(key[1] for key in keys)
            }
            attributes[attribute] = self._section(keys) | {"labels": labels}
        overall = self._section(list(self.summed_errors))
        for scores in overall["methods"].values():
            for metric in ("target_seen", "target_error"):
                scores.pop(metric, None)
        return {
            "format": FORMAT_VERSION,
            **self.facts,
            "overall": overall,
            "attributes": attributes,
        }

    def describe(self, *, per_label: bool = True) -> str:
        data = self.to_json()
        blocks = [
            f"{data['subjects']:,} subjects that the model was not trained on, "
            f"{data['vertices']:,} vertices\n"
            f"baselines and classifier: {data['baselines']}\n"
            f"asked to change nothing, the model moves a face {data['no_change_mm']:.3f} mm"
            + "".join(f"\n{note}" for note in data["notes"])
        ]
        for attribute, section in data["attributes"].items():
            answered = "vertex_mean_mm" in section["methods"]["model"]
            title = f"{attribute}: {section['edits']:,} edits"
            blocks.append(
                (title if answered else f"{title}, with no true result in the data")
                + "\n"
                + _method_table(section["methods"])
            )
            if per_label and answered and len(section["labels"]) > 1:
                blocks.append(_label_table(section["labels"]))
        if len({key[0] for key in self.summed_errors}) > 1:
            title = f"all {data['overall']['edits']:,} edits with a true result"
            blocks.append(f"{title}\n{_method_table(data['overall']['methods'])}")
        return "\n\n".join(blocks)

    def _count(self, keys: Iterable[Key]) -> int:
        return sum(max(map(len, self.scores[key].values()), default=0) for key in keys)

    def _section(self, keys: list[Key]) -> dict[str, Any]:
        """Each method's means. One that did not do all of the model's edits is left out."""
        edits = self._count(key for key in keys if key[2] == "model")
        methods: Summary = {}
        for method in METHODS:
            own = [key for key in keys if key[2] == method]
            if own and self._count(own) == edits:
                methods[method] = {}
                for metric in _COLUMNS:
                    values = np.array([v for key in own for v in self.scores[key].get(metric, ())])
                    if len(values) and np.isfinite(values).all():
                        methods[method][metric] = round(pooled(metric, values), 5)
        return {"edits": edits, "methods": methods}


def _method_table(methods: Summary) -> str:
    metrics = [metric for metric in _COLUMNS if any(metric in row for row in methods.values())]
    rows = [[METHODS[name], *(_number(row, m) for m in metrics)] for name, row in methods.items()]
    return _table(["", *(_COLUMNS[metric][0] for metric in metrics)], rows)


def _label_table(labels: dict[str, Any]) -> str:
    methods = [m for m in next(iter(labels.values()))["methods"] if m != "real"]
    rows = [
        [label, *(_number(section["methods"].get(m, {}), "vertex_mean_mm") for m in methods)]
        for label, section in labels.items()
    ]
    return _table(["mean vertex mm", *methods], rows)


def _number(scores: dict[str, float], metric: str) -> str:
    return format(scores[metric], _COLUMNS[metric][1]) if metric in scores else "-"


def _table(headers: list[str], rows: list[list[str]]) -> str:
    table = Table(headers[0], *(Column(each, justify="right") for each in headers[1:]), box=None)
    for row in rows:
        table.add_row(*map(Text, row))  # the user's labels are text, and no markup
    Console(file=(text := StringIO()), width=1000, color_system=None, force_jupyter=False).print(
        table
    )
    return text.getvalue().rstrip()
