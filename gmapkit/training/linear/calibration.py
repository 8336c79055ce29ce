"""Making the estimates exactly as sure as they prove to be on other people."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gmapkit.data.schema import Categorical
from gmapkit.models.residual.estimator import Estimator, resting_evidence
from gmapkit.models.residual.linear import LinearModel

ACTION_SHARPNESS = (1.0, 0.5, 0.25, 0.1)
TRAIT_SHARPNESS = (0.0, *(2 ** (step / 2) for step in range(13)))


def calibrate(model: LinearModel, folds: Sequence[tuple[LinearModel, Tensor, Tensor]]) -> Estimator:
    """Each fold is a model, with faces and labels of people that it was not fitted to."""
    estimator, terms = Estimator(model.schema.width, calibrated=True), model.terms
    traits = [each for each in model.schema.places() if each[0].name not in terms.rest]
    if not folds:
        for _, place in traits:
            estimator.sharpness[place] = 0
        return estimator
    seen = [(fitted, fitted.evidence(faces)) for fitted, faces, _ in folds]
    labels = torch.cat([truth for _, _, truth in folds])

    def brier_score(sharpness: float) -> float:
        estimator.sharpness[terms.action_entries] = sharpness
        found = [estimator.detect(model, each) for _, each in seen]
        misses = torch.cat(found) - terms.actions(labels)
        return round(float(misses.square().nansum()), 2)

    estimator.sharpness[terms.action_entries] = min(ACTION_SHARPNESS, key=brier_score)
    scores = [
        fitted.label_scores(resting_evidence(fitted, each, estimator.detect(fitted, each)))
        for fitted, each in seen
    ]
    for attribute, place in traits:
        known = ~labels[:, place.start].isnan()
        own, truth = torch.cat(scores)[known, place], labels[known, place]
        if isinstance(attribute, Categorical):
            estimator.sharpness[place] = likeliest_sharpness(own, truth)
        elif known.any():
            # A regression that does not hold up is drawn back to the mean.
            own, truth = own - model.label_mean[place], truth - model.label_mean[place]
            slope = ((own * truth).sum() / (own.square().sum() + 1e-9)).clamp(0, 1)
            model.label_covariance[:, place] *= slope
            estimator.standard_errors[place] = (slope * own - truth).square().mean().sqrt()
    return estimator


def likeliest_sharpness(scores: Tensor, truth: Tensor) -> float:
    """The factor whose softmax of (B, values) `scores` best foretells the one-hot `truth`."""
    # As in Platt scaling, B examples cannot justify more certainty than B to 1.
    softened = (truth * len(truth) + 1) / (len(truth) + truth.shape[1])
    return max(
        TRAIT_SHARPNESS,
        key=lambda factor: float((softened * (factor * scores).log_softmax(1)).sum()),
    )
