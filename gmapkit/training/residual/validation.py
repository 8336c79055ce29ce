"""What the generator adds on held-out subjects, attribute by attribute, with or without pairs."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gmapkit.models.layers import flat_pixels
from gmapkit.models.residual.editor import ResidualEditor
from gmapkit.training.examples import Examples
from gmapkit.training.losses_by_subject import Losses, margin
from gmapkit.training.pairs import Partners

CASES = 256
BATCH = 32
MIN_GAIN = 0.01
SURE, LIKELY = 0.995, 0.84
"""Confidences in a gain. The first is high, since every validation gives a new chance.

The energy score of a few dozen people never reaches it, so one standard error has to do there.
"""
PEOPLE_FOR_LIKELY = 12
FEATURE_STRIDE = 5
LABEL_BANDWIDTH = 0.25
"""Labels count as alike within about this distance. Two categories are 1.4 apart."""
MIN_GAP = 0.02


class Comparison(NamedTuple):
    start: Losses
    whole: Losses
    scale: float
    """What a gain is a share of."""


class Check(NamedTuple):
    figure: str
    entries: np.ndarray
    """(L,) bool: the label entries that it vouches for."""
    compare: Callable[[], Comparison | None]
    confidence: float
    words: str


class Validation:
    """Checks on the same cases at every call.

    Attributes that pairs show, whose entries are `shown` (L,), are checked together by the mean
    vertex error. Each other one is checked by the energy score (Gneiting and Raftery, 2007) of
    other people, edited to a mesh's value, as a forecast of that mesh.
    """

    def __init__(self, editor: ResidualEditor, examples: Examples, shown: np.ndarray) -> None:
        self._editor, self._examples = editor, examples
        self._checks: list[Check] = []
        self.verdict = ""
        """The last run's result, in words."""
        rng, rows = np.random.default_rng(0), examples.validation
        partners = Partners(examples, rows, editor.linear.terms.action_entries)
        shown = shown & (len(partners.paired_rows) > 0)
        if shown.any():
            sources = np.resize(rng.permutation(partners.paired_rows), CASES)
            pairs = np.unique(np.stack([sources, partners.draw(sources, rng)]), axis=1)
            words = "the error between meshes of one person is {:.3f} mm, from {:.3f} ({:+.0%})"
            compare = partial(self._errors, *pairs)
            self._checks.append(Check("paired_mm", shown, compare, SURE, words))

        labels = examples.labels.cpu().numpy()
        for name, place in examples.schema.slices.items():
            entries = np.isin(np.arange(len(shown)), np.arange(len(shown))[place])
            known = rng.permutation(rows[~np.isnan(labels[rows, place.start])])[:CASES]
            people = len(np.unique(examples.people[known]))
            if shown[place].any() or people < 3 or len(np.unique(labels[known, place], axis=0)) < 2:
                continue
            confidence = LIKELY if people >= PEOPLE_FOR_LIKELY else SURE
            words = "the energy score is {:.3f}, from {:.3f} ({:+.0%} of the edit's effect)"
            energies = partial(self._energies, known, place)
            self._checks.append(Check(f"energy/{name}", entries, energies, confidence, words))

    def run(self) -> dict[str, float]:
        """Sets what the generator is trusted with. "score" is minus the sum of those gains."""
        editor, schema = self._editor, self._examples.schema
        assert editor.generator is not None
        trust = editor.generator.trust.fill_(1)
        figures, lines, score = {}, {}, 0.0
        trusted = np.full(len(trust), not editor.linear_edits)
        for check in self._checks:
            if (comparison := check.compare()) is None:
                continue
            start, whole, scale = comparison
            gain = (start.mean() - whole.mean()) / scale
            figures[check.figure] = whole.mean()
            needed = max(margin(start, whole, check.confidence) / scale, MIN_GAIN)
            # With no linear edit to fall back on, there is nothing to be sure of.
            if not (editor.linear_edits and gain <= needed):
                trusted |= check.entries
                score -= gain
                names = [name for name, place in schema.slices.items() if check.entries[place][0]]
                lines[", ".join(names)] = check.words.format(whole.mean(), start.mean(), -gain)
        trust.copy_(torch.from_numpy(trusted))
        idle = [name for name, place in schema.slices.items() if not trusted[place][0]]
        lines |= {", ".join(idle): "no sure gain, so it is left out"} if idle else {}
        self.verdict = "; ".join(f"for {names}, {words}" for names, words in lines.items())
        return figures | {"score": score}

    def _errors(self, rows: np.ndarray, truths: np.ndarray) -> Comparison:
        examples, errors = self._examples, []
        for part, _, _, results in self._edits(rows, examples.labels[truths]):
            truth = examples.faces(truths[part])
            misses = [self._editor.linear.without_rigid(each - truth) for each in results]
            errors.append(torch.stack([each.norm(dim=-1).mean(1) for each in misses]))
        start, whole = (_losses(each, examples.people[rows]) for each in torch.cat(errors, 1))
        return Comparison(start, whole, max(start.mean(), 1e-6))

    def _energies(self, rows: np.ndarray, place: slice) -> Comparison | None:
        """None if too few people have values alike."""
        examples, editor = self._examples, self._editor
        values = examples.labels[rows, place]
        unlike = 1 - _likeness(values, values).cpu().double()
        sources = np.resize(np.arange(len(rows)), CASES)
        seeded = torch.Generator().manual_seed(0)
        wanted = values[torch.multinomial(unlike[sources] + 1e-9, 1, generator=seeded)[:, 0]]
        targets = examples.labels[rows[sources]]
        targets[:, place] = wanted

        features = []
        for _, faces, source, results in self._edits(rows[sources], targets):
            # The other attributes are evened out, so that any two faces can be compared.
            usual = editor.linear.label_mean.repeat(len(faces), 1)
            usual[:, place] = source[:, place]
            evening = editor.linear.displacement(editor.read(faces, source), source, usual)
            features.append(
                torch.stack([self._features(each + evening) for each in (faces, *results)])
            )
        unedited, start, whole = torch.cat(features, 1)

        people, real = examples.people[rows], unedited[: len(rows)]
        none, before, after = (
            _energy(real, values, people, each, wanted, people[sources])
            for each in (unedited, start, whole)
        )
        ideal = _energy(real, values, people, real, values, people)
        if not (len(none.subjects) and len(ideal.subjects)):
            return None
        gap = max(none.mean() - ideal.mean(), MIN_GAP * none.mean(), 1e-6)
        return Comparison(before, after, gap)

    def _features(self, faces: Tensor) -> Tensor:
        editor = self._editor
        assert editor.generator is not None
        no_label = faces.new_zeros(1, editor.schema.width)
        contrast = flat_pixels(editor.generator.contrast(editor.image(faces), no_label))
        return contrast[:, ::FEATURE_STRIDE] / (contrast.shape[1] / FEATURE_STRIDE) ** 0.5

    def _edits(
        self, rows: np.ndarray, targets: Tensor
    ) -> Iterator[tuple[slice, Tensor, Tensor, tuple[Tensor, Tensor]]]:
        """By batches: the place, faces, their labels, and results before and with the generator."""
        editor, examples = self._editor, self._examples
        for first in range(0, len(rows), BATCH):
            part = slice(first, first + BATCH)
            faces = examples.faces(rows[part])
            source, target = editor.complete(faces, examples.labels[rows[part]], targets[part])
            start = editor.start(faces, source, target)
            yield part, faces, source, (start, start + editor.correction(faces, source, target))


def _energy(
    real: Tensor,
    values: Tensor,
    people: np.ndarray,
    forecasts: Tensor,
    forecast_values: Tensor,
    forecast_people: np.ndarray,
) -> Losses:
    """Each real face is forecast by those of other people, as far as their values are like its."""
    strangers = torch.as_tensor(people[:, None] != forecast_people, device=real.device)
    apart = torch.as_tensor(forecast_people[:, None] != forecast_people).to(real)
    weights = _likeness(values, forecast_values) * strangers
    pairs = ((weights @ apart) * weights).sum(1)
    misses = (weights * torch.cdist(real, forecasts)).sum(1) / weights.sum(1)
    spread = ((weights @ (torch.cdist(forecasts, forecasts) * apart)) * weights).sum(1) / pairs
    usable = (pairs > 1e-3).cpu().numpy()
    return _losses((misses - spread / 2)[usable], people[usable])


def _likeness(values: Tensor, others: Tensor) -> Tensor:
    return (-((torch.cdist(values, others) / LABEL_BANDWIDTH) ** 2) / 2).exp()


def _losses(values: Tensor, people: np.ndarray) -> Losses:
    return Losses(values.cpu().numpy()[:, None], people)
