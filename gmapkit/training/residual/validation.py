"""Scoring a residual editor on held-out subjects, with or without pairs."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from gmapkit.models.residual.editor import ResidualEditor
from gmapkit.training.examples import Examples
from gmapkit.training.losses_by_subject import Losses, margin
from gmapkit.training.pairs import Partners

PAIRS = 256
UNPAIRED_TARGETS = 128
BATCH = 32
CONFIDENCE = 0.995
"""High, since the network has a new chance at every validation."""

Measure = Callable[[ResidualEditor, Examples, np.ndarray], Tensor]


def validate(editor: ResidualEditor, examples: Examples) -> dict[str, float]:
    """Figures in millimetres, on the same cases at every call. "score" is their sum.

    paired_mm: the mean vertex error against another mesh of the same subject.
    energy_mm: where pairs leave some attribute unchecked, the energy score (Gneiting and
        Raftery, 2007) of other people edited to a mesh's labels, as a forecast of that mesh.
    margin_mm: how much of what the network changes in those could be chance. So it is kept only
        if it surely beats the linear model.
    """
    rng = np.random.default_rng(0)
    measures: dict[str, tuple[Measure, np.ndarray]] = {}
    partners = Partners(examples, examples.validation, editor.linear.terms.action_entries)
    if len(partners.paired_rows):
        rows = np.resize(rng.permutation(partners.paired_rows), PAIRS)
        cases = np.unique(np.stack([rows, partners.draw(rows, rng)], 1), axis=0)
        measures["paired_mm"] = _paired_errors, cases
    if not measures or editor.linear.terms.trait_count:
        rows = rng.permutation(examples.validation)[:UNPAIRED_TARGETS]
        cases = np.stack([rows, np.roll(rows, 1), np.roll(rows, 2)], 1)
        measures["energy_mm"] = _energy_scores, cases

    linear_only = copy.copy(editor)
    linear_only.use_network = False
    figures, chance = {}, 0.0
    for name, (measure, cases) in measures.items():
        whole, linear = (
            Losses(
                measure(each, examples, cases).cpu().numpy()[:, None], examples.people[cases[:, 0]]
            )
            for each in (editor, linear_only)
        )
        figures[name] = whole.mean()
        chance += margin(linear, whole, CONFIDENCE)
    return {**figures, "margin_mm": chance, "score": sum(figures.values()) + chance}


def _distances(editor: ResidualEditor, faces: Tensor, others: Tensor) -> Tensor:
    """(B,) mean vertex distances, less the rigid motion between the faces."""
    return editor.linear.without_rigid(faces - others).norm(dim=-1).mean(1)


def _paired_errors(editor: ResidualEditor, examples: Examples, cases: np.ndarray) -> Tensor:
    errors = [
        _distances(editor, _edit(editor, examples, source, target), examples.faces(target))
        for source, target in _batches(cases)
    ]
    return torch.cat(errors)


def _energy_scores(editor: ResidualEditor, examples: Examples, cases: np.ndarray) -> Tensor:
    scores = []
    for target, *sources in _batches(cases):
        real = examples.faces(target)
        one, other = (_edit(editor, examples, source, target) for source in sources)
        misses = _distances(editor, one, real) + _distances(editor, other, real)
        scores.append((misses - _distances(editor, one, other)) / 2)
    return torch.cat(scores)


def _edit(
    editor: ResidualEditor, examples: Examples, rows: np.ndarray, target_rows: np.ndarray
) -> Tensor:
    return editor.edit(examples.faces(rows), examples.labels[rows], examples.labels[target_rows])


def _batches(cases: np.ndarray) -> list[np.ndarray]:
    return [cases[start : start + BATCH].T for start in range(0, len(cases), BATCH)]
