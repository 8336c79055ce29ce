"""Choose the edits to score: those whose true result is in the data, and others where none is."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gmapkit.data.sample import rows_by_subject, starting_rows, true_edits
from gmapkit.data.schema import Attribute, Categorical, Schema

NO_TRUTH = -1
_EDITS_WITHOUT_TRUTH = 200


class Case(NamedTuple):
    """Edit the mesh at `row` to the labels `target`. The right answer is at row `truth`."""

    attribute: str
    label: str
    row: int
    target: np.ndarray
    truth: int


def choose_cases(
    schema: Schema, labels: np.ndarray, subjects: np.ndarray, rows: np.ndarray
) -> list[Case]:
    """Edit each subject's first mesh at rest, or else its first, into each of its other meshes.

    An attribute that no subject's meshes differ in is edited too, without a true answer.
    """
    cases = []
    for start, row in true_edits(schema, labels, subjects, rows).tolist():
        source, target = labels[start], labels[row]
        changed = schema.changed(source, target)
        name = " + ".join(attribute.name for attribute in changed)
        label = _label(schema, changed[0], source, target) if len(changed) == 1 else name
        cases.append(Case(name, label, start, target, row))
    starts = starting_rows(schema, labels, rows_by_subject(subjects, rows))
    answered = {case.attribute for case in cases}
    for attribute in schema.attributes:
        if attribute.name not in answered:
            cases += _cases_without_truth(schema, attribute, labels, starts)
    return cases


def opposite_cases(cases: list[Case], labels: np.ndarray) -> list[Case]:
    """From each true result back to its input. Each keeps the label of the edit that it undoes."""
    return [
        case._replace(row=case.truth, target=labels[case.row], truth=case.row)
        for case in cases
        if case.truth != NO_TRUTH
    ]


def _cases_without_truth(
    schema: Schema, attribute: Attribute, labels: np.ndarray, starts: list[int]
) -> Iterator[Case]:
    place = schema.slices[attribute.name]
    choices = np.eye(attribute.width) if isinstance(attribute, Categorical) else [[-0.8], [0.8]]
    starts = [row for row in starts if not np.isnan(labels[row, place]).any()]
    for turn, row in enumerate(starts):
        others = [
            entries for entries in choices if np.abs(entries - labels[row, place]).max() > 0.2
        ]
        count = min(-(-_EDITS_WITHOUT_TRUTH // len(starts)), len(others))
        for step in range(count):
            target = labels[row].copy()
            target[place] = others[(turn * count + step) % len(others)]
            label = _label(schema, attribute, labels[row], target)
            yield Case(attribute.name, label, row, target, NO_TRUTH)


def _label(schema: Schema, attribute: Attribute, source: np.ndarray, target: np.ndarray) -> str:
    place = schema.slices[attribute.name]
    if isinstance(attribute, Categorical):
        return attribute.decode(target[place])
    return f"{attribute.name} {'up' if target[place] > source[place] else 'down'}"
