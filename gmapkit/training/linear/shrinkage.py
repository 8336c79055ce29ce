"""Shrinking the offsets of traits, which reshape the whole face, towards what the data supports."""

import numpy as np
from scipy.special import softmax

from gmapkit.models.residual.linear import MIN_NOISE, RIGID

SCALES = np.logspace(-6, 2, 33)
EXPONENTS = np.linspace(0, 1, 5)
EVIDENT_COMPONENTS = 100
CERTAIN_SIGMAS = 4


def shrink(
    offsets: np.ndarray, mixing: np.ndarray, variances: np.ndarray, axes: np.ndarray
) -> np.ndarray:
    """The empirical Bayes estimate of offsets (T, RIGID + R).

    Along each of the `axes` on which people vary, their errors have the covariance `mixing`
    (T, T) times that axis's variance. The prior variance of an offset is a power of the same
    variances, whose scale and exponent are averaged over by their likelihood. A term without any
    effect, as squares and products often are, shrinks to nothing.
    """
    variances = variances + MIN_NOISE
    observed, noise = offsets @ axes.T, np.diag(mixing)[:, None] * variances
    shapes = (variances / variances[0]) ** EXPONENTS[:, None]
    candidates = (SCALES[:, None, None] * variances[0] * shapes).reshape(-1, len(variances))
    total = candidates + noise[:, None]
    deviance = (np.log(total) + observed[:, None] ** 2 / total)[..., :EVIDENT_COMPONENTS].sum(-1)
    prior = softmax(-deviance / 2, axis=1) @ candidates
    # What stands far out of the noise is real, even in a direction in which people hardly vary.
    prior = np.maximum(prior, observed**2 - CERTAIN_SIGMAS**2 * noise)
    systems = prior.T[..., None] * np.eye(len(offsets)) + variances[:, None, None] * mixing
    shrunk = prior * np.linalg.solve(systems, observed.T[..., None])[..., 0].T
    return np.concatenate([offsets[:, :RIGID], shrunk @ axes[:, RIGID:]], axis=1)
