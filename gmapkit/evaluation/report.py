"""An evaluation's scores: their collection, their JSON and their table."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gmapkit.evaluation.metrics import pooled
from gmapkit.evaluation.tables import COLUMNS, ERROR, INTERVAL, METHODS, Summary, describe_scores
from gmapkit.training.losses_by_subject import Losses, margin

FORMAT_VERSION = 1
SUBJECT = "subject"
"""Beside the metrics, whose face each edit was of."""

Key = tuple[str, str, str]
"""Attribute, label and method."""


@dataclass
class Report:
    """`facts` says what was scored. `scores` has a number for each edit, by key and metric."""

    facts: dict[str, Any]
    scores: dict[Key, dict[str, list[float]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(list))
    )
    summed_errors: dict[Key, np.ndarray] = field(default_factory=dict)
    """(N,) vertex errors, summed over the edits."""
    back: "Report | None" = None
    """The same for the opposite edits, from each true result to its input."""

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
            section = attributes[attribute] = self._section(keys) | {"labels": labels}
            if (half_width := interval(self.errors(attribute))) is not None:
                section["methods"]["model"][INTERVAL] = half_width
        for attribute, section in (self.back.to_json()["attributes"] if self.back else {}).items():
            attributes[attribute]["back"] = section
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

    def errors(self, attribute: str, method: str = "model") -> dict[tuple[str, int], float]:
        """The mean vertex error of each label and subject."""
        found = defaultdict(list)
        for key, scores in self.scores.items():
            if key[::2] == (attribute, method):
                for subject, error in zip(scores[SUBJECT], scores.get(ERROR, ()), strict=False):
                    found[key[1], int(subject)].append(error)
        return {case: float(np.mean(errors)) for case, errors in found.items()}

    def describe(self, *, details: bool = False) -> str:
        """A row for each attribute; with `details`, a table of all its scores and its labels."""
        return describe_scores(self.to_json(), details)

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
                for metric in COLUMNS:
                    values = np.array([v for key in own for v in self.scores[key].get(metric, ())])
                    if len(values) and np.isfinite(values).all():
                        methods[method][metric] = round(pooled(metric, values), 5)
        return {"edits": edits, "methods": methods}


def interval(errors: dict[tuple[str, int], float]) -> float | None:
    """Half the width of the 95% confidence interval of their mean, over subjects."""
    subjects = np.array([subject for _, subject in errors])
    if len(np.unique(subjects)) < 2:
        return None
    values = np.array([*errors.values()])[:, None]
    return round(margin(Losses(values, subjects), Losses(0 * values, subjects), 0.975), 5)
