"""Ridge regression and principal components, for the models, the baselines and the judge."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_PENALTIES = 10.0 ** np.arange(-6, 4.1, 0.5)
_OVERSAMPLING = 32


class Ridge(NamedTuple):
    """A prediction is a blend of the n outputs, so a few columns can stand for a wider output."""

    centre: np.ndarray
    solution: np.ndarray
    """(D, n): the slopes are `solution @ outputs`."""

    def weights(self, inputs: np.ndarray) -> np.ndarray:
        """(B, D) -> (B, n)."""
        blend = (inputs - self.centre) @ self.solution + 1 / self.solution.shape[1]
        return blend.astype(np.float32)


def fit_ridge(inputs: np.ndarray, outputs: np.ndarray) -> Ridge:
    """Fit (n, K) outputs on (n, D) inputs and an intercept, at the least leave-one-out error."""
    centre = inputs.mean(axis=0, dtype=np.float64)
    centred = inputs - centre
    left, energies = _left_singular(centred)
    targets, target_energies = _left_singular(outputs - outputs.mean(axis=0, dtype=np.float64))
    targets *= np.sqrt(target_energies)
    projected = left.T @ targets

    def left_out_error(penalty: float) -> float:
        kept = energies / (energies + penalty)
        leverage = 1 / len(inputs) + left**2 @ kept
        return np.square((targets - (left * kept) @ projected) / (1 - leverage)[:, None]).sum()

    penalty = min(_PENALTIES * (energies.sum() / min(inputs.shape) + 1e-12), key=left_out_error)
    return Ridge(centre, centred.T @ (left / (energies + penalty)) @ left.T)


def principal_components(centred: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Up to `count` singular values (R,) of (S, D) rows, and their axes (R, D).

    By the randomized method of Halko, Martinsson and Tropp (2011), with the same draw every time.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        rank = min(count + _OVERSAMPLING, *centred.shape)
        _, values, axes = torch.svd_lowrank(centred.cpu(), rank, niter=1)
    return values[:count].to(centred.device), axes.T[:count].to(centred.device)


def _left_singular(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The left singular vectors and squared singular values that are not zero."""
    wide = rows.shape[1] > len(rows)
    energies, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    present = energies > 1e-11 * energies[-1] + 1e-20
    energies, vectors = energies[present], vectors[:, present]
    return vectors if wide else rows @ vectors / np.sqrt(energies), energies
