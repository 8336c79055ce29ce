"""Teaching a trained model to read faces that went through registration."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gmapkit.data.schema import Categorical
from gmapkit.models.residual.editor import ResidualEditor
from gmapkit.models.residual.estimator import resting_evidence
from gmapkit.models.residual.inference import Evidence
from gmapkit.models.residual.linear import RIGID, LinearModel
from gmapkit.models.residual.registration_noise import RegistrationNoise
from gmapkit.regression import fit_ridge
from gmapkit.training.linear.calibration import likeliest_sharpness

OFFSET_BIAS_PRIOR = 10
"""In examples: how many it takes to believe half of an action's own bias."""
SHRINKAGE = 0.1
LOUD_VARIATIONS = 3
ACTION_SHARPNESS = 0.25
"""Far less than the examples bear out, since real faces are stranger than any made here."""
SMILE_FREQUENCY = 10.0
"""Over that of any other action. So a third of the faces that are not at rest smile."""
STRAY_ACTIONS, STRAY_WARPS_MM = 0.6, ((60.0, 2.0), (20.0, 0.7))
"""What the estimates of traits must not heed: amounts of every action, and smooth warps.

A warp has a length and a standard deviation.
"""
COPIES, FOLDS = 4, 5


class Example(NamedTuple):
    """The model's coordinates of a face as registered and as it truly is, and its label row."""

    registered: np.ndarray
    true: np.ndarray
    labels: np.ndarray


def learn_to_read(editor: ResidualEditor, examples: Sequence[Example]) -> None:
    """Give the editor, in place, its `RegistrationNoise` and its estimates of traits."""
    linear, estimator = editor.linear, editor.estimator
    registered, true, labels = (
        torch.tensor(np.array(each)).float() for each in zip(*examples, strict=True)
    )
    offsets = linear.offsets[: linear.terms.action_count, RIGID:]
    variations = linear.variations[..., RIGID:]
    linear.noise = _noise(
        registered - true, linear.terms.actions(labels), linear.variances, offsets, variations
    )
    editor.settings["registered"] = True
    estimator.sharpness[linear.terms.action_entries] = ACTION_SHARPNESS
    smile = torch.from_numpy(linear.schema.encode({"expression": "smile"})) == 1
    estimator.frequencies[smile] = SMILE_FREQUENCY

    evidence = linear.noise.evidence(registered, offsets, variations)
    resting = resting_evidence(linear, evidence, estimator.detect(linear, evidence))
    seen = (resting.coordinates * resting.precision.clamp_max(1)).repeat(COPIES, 1)
    inputs = (seen + _strangeness(linear, evidence, len(seen))).numpy()
    folds, labels = np.tile(np.arange(len(labels)) % FOLDS, COPIES), labels.repeat(COPIES, 1)
    for attribute, place in linear.schema.places():
        if attribute.name in linear.terms.rest:
            continue
        truth = labels[:, place].numpy()
        ridge = fit_ridge(inputs, truth)
        slopes = ridge.solution @ truth
        linear.label_covariance[:, place] = torch.tensor(slopes)
        linear.label_mean[place] = torch.tensor(truth.mean(0) - ridge.centre @ slopes)
        held_out = np.empty_like(truth)
        for fold in range(FOLDS):
            known = folds != fold
            held_out[~known] = (
                fit_ridge(inputs[known], truth[known]).weights(inputs[~known]) @ truth[known]
            )
        if isinstance(attribute, Categorical):
            estimator.sharpness[place] = likeliest_sharpness(
                torch.tensor(held_out), labels[:, place]
            )
        else:
            estimator.standard_errors[place] = float(np.sqrt(np.square(held_out - truth).mean()))


def _strangeness(linear: LinearModel, evidence: Evidence, count: int) -> Tensor:
    """(count, R) random changes to the evidence, of kinds that say nothing of gender or age."""
    assert linear.noise is not None
    actions = torch.cat([evidence.offsets, evidence.variations.flatten(0, 1)])
    covariance = STRAY_ACTIONS**2 * actions.T @ actions
    squares = torch.cdist(linear.mean, linear.mean).square()
    kernel = sum(spread**2 * (-squares / length**2).exp() for length, spread in STRAY_WARPS_MM)
    modes = (linear.noise.whitening.T @ linear.basis.values[RIGID:]).unflatten(1, (-1, 3))
    covariance += sum(axis @ kernel @ axis.T for axis in modes.unbind(2))
    rng = np.random.default_rng(0)
    drawn = rng.multivariate_normal(
        np.zeros(len(covariance)), covariance.double(), count, check_valid="ignore"
    )
    return torch.from_numpy(drawn).float()


def _noise(
    errors: Tensor, actions: Tensor, variances: Tensor, offsets: Tensor, variations: Tensor
) -> RegistrationNoise:
    noise = RegistrationNoise(len(variances), len(offsets))
    noise.bias.copy_(errors.mean(0))
    errors = errors - noise.bias
    noise.offset_biases.copy_(actions.T @ errors / (actions.sum(0) + OFFSET_BIAS_PRIOR)[:, None])
    covariance = (errors - actions @ noise.offset_biases).T.cov().double()
    covariance = covariance.lerp(covariance.diag().diag(), SHRINKAGE) + variances.diag()
    values, axes = torch.linalg.eigh(covariance)
    whitening = axes / values.sqrt()
    # Turned so that the coordinates that actions move come first.
    loud = torch.cat([offsets + noise.offset_biases, variations[:, :LOUD_VARIATIONS].flatten(0, 1)])
    whitening = whitening @ torch.linalg.svd(loud.double() @ whitening).Vh.T
    noise.whitening.copy_(whitening)
    noise.colouring.copy_(whitening.inverse())
    return noise
