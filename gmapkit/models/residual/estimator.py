"""The labels that a face appears to have, with what is uncertain left in between."""

import torch
from torch import Tensor, nn

from gmapkit.data.schema import Categorical
from gmapkit.models.editor import Belief
from gmapkit.models.residual.inference import Evidence, Shown, detect_actions
from gmapkit.models.residual.linear import RIGID, LinearModel

FAINT = 0.08
"""An action weaker than this is noise. It counts in full from twice this."""
NEGLIGIBLE = 0.02
"""A probability below this counts as 0, so that a clear face is not moved at all."""
MIN_TOLERANCE, TOLERANCE_SPREADS = 0.05, 1.3


class Estimator(nn.Module):
    """Holds what cross-validation found out about the linear model's estimates.

    One that is not `calibrated` cannot weigh its evidence, and takes the likeliest values.
    """

    sharpness: Tensor
    """(L,): the factor on the log odds of a categorical value."""
    standard_errors: Tensor
    """(L,): of numeric attributes, as label entries."""

    def __init__(self, width: int, calibrated: bool) -> None:
        super().__init__()
        self.calibrated = calibrated
        self.register_buffer("sharpness", torch.ones(width))
        self.register_buffer("standard_errors", torch.ones(width))

    def forward(self, linear: LinearModel, evidence: Evidence) -> Belief:
        shown = self.detect(linear, evidence)
        return self.belief(linear, shown, label_scores(linear, evidence, shown))

    def detect(self, linear: LinearModel, evidence: Evidence) -> Shown:
        terms = linear.terms
        sharpness = self.sharpness[terms.action_entries] if self.calibrated else None
        return detect_actions(evidence, terms.action_groups.values(), sharpness)

    def belief(self, linear: LinearModel, shown: Shown, scores: Tensor) -> Belief:
        """From the actions found, and the (B, L) regression of the labels on the resting face."""
        terms = linear.terms
        labels, certainty = scores.clamp(-1, 1), self.standard_errors.repeat(len(scores), 1)
        chances = shown.probabilities * (shown.strengths / FAINT - 1).clamp(0, 1)
        # Within the range of strengths that reading measures, an action is simply there.
        tolerance = (TOLERANCE_SPREADS * linear.strength_spread).clamp_min(MIN_TOLERANCE)
        actions = _decided(chances) * (shown.strengths / (1 - tolerance)).clamp(0, 1)
        if not self.calibrated:
            actions = shown.probabilities
        for attribute, place in linear.schema.places():
            if not isinstance(attribute, Categorical):
                continue
            if attribute.name in terms.rest:
                rest = attribute.index(terms.rest[attribute.name])
                group = terms.action_groups[attribute.name]
                labels[:, place] = _inserted(actions[:, group], rest, 1 - actions[:, group].sum(1))
                certainty[:, place] = _inserted(
                    chances[:, group], rest, (1 - chances[:, group]).prod(1)
                )
            elif self.calibrated:
                certainty[:, place] = (scores[:, place] * self.sharpness[place]).softmax(1)
                likely = (certainty[:, place] - 2 * NEGLIGIBLE / attribute.width).clamp_min(0)
                labels[:, place] = likely / likely.sum(1, keepdim=True)
            else:
                labels[:, place] = nn.functional.one_hot(
                    scores[:, place].argmax(1), attribute.width
                )
        return Belief(labels, certainty if self.calibrated else certainty * torch.nan)


def label_scores(linear: LinearModel, evidence: Evidence, shown: Shown) -> Tensor:
    """(B, L): the regression of the labels on the face with its actions taken out."""
    actions = _decided(shown.probabilities)
    resting = (
        evidence.coordinates - linear.shown(linear.read(evidence, actions), actions)[:, RIGID:]
    )
    return linear.label_mean + (resting * evidence.precision) @ linear.label_covariance


def _decided(probabilities: Tensor) -> Tensor:
    return ((probabilities - NEGLIGIBLE) / (1 - 2 * NEGLIGIBLE)).clamp(0, 1)


def _inserted(columns: Tensor, place: int, column: Tensor) -> Tensor:
    return torch.cat([columns[:, :place], column[:, None], columns[:, place:]], 1)
