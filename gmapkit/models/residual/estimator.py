"""The labels that a face appears to have, with what is uncertain left in between."""

import torch
from torch import Tensor, nn

from gmapkit.data.schema import Categorical
from gmapkit.models.editor import Belief
from gmapkit.models.residual.inference import Evidence, detect_actions, measure_amounts
from gmapkit.models.residual.linear import LinearModel

FAINT = 0.08
"""An action weaker than this is noise. It counts in full from twice this."""
NEGLIGIBLE = 0.02
"""A probability below this counts as 0, so that a clear face is not moved at all."""
MIN_TOLERANCE, TOLERANCE_SPREADS = 0.05, 1.3
FACES_AT_ONCE = 32
MAIN_VARIATIONS = 10
"""The rest hardly change an estimate, and would double its time."""


class Estimator(nn.Module):
    """Holds what cross-validation found out about the linear model's estimates.

    One that is not `calibrated` cannot weigh its evidence, and takes the likeliest values.
    """

    frequencies: Tensor
    """(L,): how common each action is among users' faces, relative to the others."""
    sharpness: Tensor
    """(L,): the factor on the log odds of a categorical value."""
    standard_errors: Tensor
    """(L,): of numeric attributes, as label entries."""

    def __init__(self, width: int, calibrated: bool) -> None:
        super().__init__()
        self.calibrated = calibrated
        self.register_buffer("frequencies", torch.ones(width))
        self.register_buffer("sharpness", torch.ones(width))
        self.register_buffer("standard_errors", torch.ones(width))

    def forward(self, linear: LinearModel, evidence: Evidence) -> Belief:
        evidence = _with_main_variations(evidence)
        terms, probabilities = linear.terms, self.detect(linear, evidence)
        scores = linear.label_scores(resting_evidence(linear, evidence, probabilities))
        present = measured = chances = probabilities
        if self.calibrated:
            # An uncertain action is measured as if it were there, and then weighed.
            strengths = measure_amounts(evidence, (probabilities / NEGLIGIBLE - 1).clamp(0, 1))
            chances = probabilities * (strengths / FAINT - 1).clamp(0, 1)
            # Within the range of strengths that reading measures, an action is simply there.
            tolerance = (TOLERANCE_SPREADS * linear.strength_spread).clamp_min(MIN_TOLERANCE)
            present = _decided(chances) * (strengths / (1 - tolerance)).clamp(0, 1)
            measured = _decided(chances) * strengths

        labels, amounts = scores.clamp(-1, 1), scores.clamp(-1, 1)
        certainty = self.standard_errors.repeat(len(scores), 1)
        for attribute, place in linear.schema.places():
            if not isinstance(attribute, Categorical):
                continue
            if attribute.name in terms.rest:
                rest = attribute.index(terms.rest[attribute.name])
                group = terms.action_groups[attribute.name]
                at_rest, surely = 1 - present[:, group].sum(1), (1 - chances[:, group]).prod(1)
                labels[:, place] = _inserted(present[:, group], rest, at_rest)
                amounts[:, place] = _inserted(measured[:, group], rest, at_rest.clamp_min(0))
                certainty[:, place] = _inserted(chances[:, group], rest, surely)
            else:
                certainty[:, place] = (scores[:, place] * self.sharpness[place]).softmax(1)
                likely = (certainty[:, place] - 2 * NEGLIGIBLE / attribute.width).clamp_min(0)
                if not self.calibrated:
                    likely = nn.functional.one_hot(scores[:, place].argmax(1), attribute.width)
                labels[:, place] = amounts[:, place] = likely / likely.sum(1, keepdim=True)
        return Belief(labels, amounts, certainty if self.calibrated else certainty * torch.nan)

    def detect(self, linear: LinearModel, evidence: Evidence) -> Tensor:
        entries, groups = linear.terms.action_entries, linear.terms.action_groups.values()
        sharpness = self.sharpness[entries] if self.calibrated else None
        evidence = _with_main_variations(evidence)
        chunks = torch.arange(len(evidence.coordinates)).split(FACES_AT_ONCE)
        frequencies = self.frequencies[entries]
        return torch.cat(
            [detect_actions(evidence.take(rows), groups, frequencies, sharpness) for rows in chunks]
        )


def resting_evidence(linear: LinearModel, evidence: Evidence, probabilities: Tensor) -> Evidence:
    """With the actions taken out, so that a smile does not pass for a trait."""
    actions = _decided(probabilities)
    return linear.at_rest(evidence, linear.read(evidence, actions), actions)


def _with_main_variations(evidence: Evidence) -> Evidence:
    return evidence._replace(variations=evidence.variations[:, :MAIN_VARIATIONS])


def _decided(probabilities: Tensor) -> Tensor:
    return ((probabilities - NEGLIGIBLE) / (1 - 2 * NEGLIGIBLE)).clamp(0, 1)


def _inserted(columns: Tensor, place: int, column: Tensor) -> Tensor:
    return torch.cat([columns[:, :place], column[:, None], columns[:, place:]], 1)
