"""Removing from an action's offset the identities of the people who happened to show it.

Without pairs, an offset is a difference between the means of different people. Its error lies
along the directions in which people differ, which span the whole face, while the true offset is
smooth and leaves much of the face still. The still parts thus reveal the error everywhere.
"""

import numpy as np
from scipy.spatial.distance import cdist

from gmapkit.models.residual.linear import RIGID

ANCHORS = 400
CORRELATION_MM = 20.0
ROUGHNESS = 0.05
ENVELOPE_BLUR_MM = 6.0
STILL_MM = 0.01
PRIOR_WEIGHT = 0.5
"""Below 1, as the envelope is estimated from the very offset that it judges."""
SWEEPS = 8


class LocalityPrior:
    """Offsets as a Gaussian process, scaled by an envelope that each offset has for itself."""

    def __init__(self, mean: np.ndarray, basis: np.ndarray) -> None:
        anchors = _spread_out(mean, ANCHORS)
        distances = cdist(mean[anchors], mean[anchors])
        correlation = (1 - ROUGHNESS) * np.exp(-distances / CORRELATION_MM)
        correlation += ROUGHNESS * np.eye(len(anchors))
        self._whitener = np.linalg.inv(np.linalg.cholesky(correlation)).T * PRIOR_WEIGHT**0.5
        self._blur = np.exp(-0.5 * (distances / ENVELOPE_BLUR_MM) ** 2)
        self._blur /= self._blur.sum(1, keepdims=True)
        # (RIGID + R, 3, anchors)
        self._basis = basis.reshape(len(basis), -1, 3)[:, anchors].mT.astype(np.float64, order="C")

    def denoise(self, offsets: np.ndarray, mixing: np.ndarray, people: np.ndarray) -> np.ndarray:
        """The posterior mean of offsets (T, RIGID + R), by expectation-maximization.

        Their errors have the covariance `mixing` (T, T) ⊗ `people.T @ people`, where `people` is
        (K, RIGID + R). Each offset may also be off by any rigid motion.
        """
        directions = np.concatenate([np.eye(RIGID, offsets.shape[1]), people])
        fields = np.tensordot(directions, self._basis, 1)
        observed = np.tensordot(offsets, self._basis, 1)
        coupling = np.linalg.inv(mixing + 1e-9 * np.eye(len(mixing)))
        random = np.arange(len(directions)) >= RIGID
        errors = np.zeros((len(offsets), len(directions)))
        posterior_variance = np.diag(mixing)[:, None] * np.square(fields[RIGID:]).sum(0).mean(0)
        for _ in range(SWEEPS):
            for term, own in enumerate(np.diag(coupling)):
                estimate = observed[term] - np.tensordot(errors[term], fields, 1)
                envelope = self._envelope(np.square(estimate).mean(0) + posterior_variance[term])
                design = self._whiten(fields, envelope)
                target = self._whiten(observed[term, None], envelope)[0]
                covariance = np.linalg.inv(design @ design.T + np.diag(own * random + 1e-12))
                others = (coupling[term] @ errors - own * errors[term]) * random
                errors[term] = covariance @ (design @ target - others)
                posterior_variance[term] = (
                    (np.tensordot(covariance, fields, 1) * fields).sum(0).mean(0)
                )
        return offsets - errors @ directions

    def settle(self, changes: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """Changes (K, RIGID + R) to an offset, moved rigidly so that its still parts stay still."""
        envelope = self._envelope(np.square(np.tensordot(offset, self._basis, 1)).mean(0))
        weighted = (self._basis / envelope).reshape(len(self._basis), -1).T
        motions = np.linalg.lstsq(weighted[:, :RIGID], weighted @ changes.T)[0]
        return changes - motions.T @ np.eye(RIGID, changes.shape[1])

    def _envelope(self, squares: np.ndarray) -> np.ndarray:
        return np.sqrt(self._blur @ squares + STILL_MM**2)

    def _whiten(self, fields: np.ndarray, envelope: np.ndarray) -> np.ndarray:
        scaled = (fields / envelope).reshape(-1, len(envelope))
        return (scaled @ self._whitener).reshape(len(fields), -1)


def _spread_out(points: np.ndarray, count: int) -> np.ndarray:
    """Indices of up to `count` points, each the farthest from those before it."""
    chosen, gaps = [0], np.full(len(points), np.inf)
    for _ in range(min(count, len(points)) - 1):
        gaps = np.minimum(gaps, cdist(points[chosen[-1:]], points)[0])
        chosen.append(int(gaps.argmax()))
    return np.array(chosen)
