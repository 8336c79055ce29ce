"""Which actions a face shows and how it performs them, by Bayes' rule on its coordinates.

A face is taken to be a resting face with independent normal coordinates, plus, for each action
that it shows, `strength × offset + manner @ variations`. Strength is normal around 1, and the
manner is standard normal.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

STRENGTH_SPREAD = 0.3
"""The standard deviation expected of an action's strength."""
MAX_ACTIONS_AT_ONCE = 3
FURTHER_ACTION_ODDS = 0.1
"""Before looking, a face is as likely at rest as not, and each further action has these odds."""


class Evidence(NamedTuple):
    coordinates: Tensor
    """(B, R)."""
    precision: Tensor
    """(B, R): the inverse variance of each coordinate among faces at rest."""
    offsets: Tensor
    """(A, R). `read_performance` also takes (B, A, R), adapted to each face."""
    variations: Tensor
    """(A, V, R)."""

    def take(self, rows: Any) -> "Evidence":
        return self._replace(coordinates=self.coordinates[rows], precision=self.precision[rows])


class Shown(NamedTuple):
    probabilities: Tensor
    """(B, A): that the face shows each action."""
    strengths: Tensor
    """(B, A): of each action, if it is shown."""


def read_performance(evidence: Evidence, actions: Tensor, spread: Tensor) -> tuple[Tensor, Tensor]:
    """For faces known to show `actions` (B, A): the strengths (B, A) and manners (B, A, V)."""
    coordinates, precision, offsets, variations = evidence
    shown, active = actions[..., None] * offsets, actions.any(0)
    varied = actions[:, active, None, None] * variations[active]
    loadings = torch.cat([spread * shown[:, active, None], varied], 2)
    scale = precision.sqrt()[:, None]
    design = loadings.flatten(1, 2) * scale
    residual = ((coordinates - shown.sum(1))[:, None] * scale).mT
    # Two forms of one posterior mean, of which the smaller system is solved.
    if design.shape[1] <= design.shape[2]:
        solved = torch.linalg.solve_ex(_plus_identity(design @ design.mT), design @ residual).result
    else:
        solved = design @ torch.linalg.solve_ex(_plus_identity(design.mT @ design), residual).result
    latent = actions.new_zeros(*actions.shape, loadings.shape[2])
    latent[:, active] = solved.view(loadings.shape[:3])
    return 1 + spread * latent[..., 0], latent[..., 1:]


def detect_actions(evidence: Evidence, groups: Iterable[slice], sharpness: Tensor | None) -> Shown:
    """Explain the faces as a sum of single effects (Wang, Sarkar, Carbonetto and Stephens, 2020).

    Each group of actions has a few effects, and each effect is one action or none, weighed by its
    probability. `sharpness` (A,) scales the log odds. Without it, a group has one effect, which
    takes the likeliest choice.
    """
    single, count = _SingleAction(evidence), len(evidence.offsets)
    ranks = 1 if sharpness is None else MAX_ACTIONS_AT_ONCE
    effects = [
        (each, rank) for each in groups for rank in range(min(each.stop - each.start, ranks))
    ]
    shares = evidence.coordinates.new_zeros(len(effects), len(evidence.coordinates), count)
    strengths = torch.zeros_like(shares)
    explained = shares.new_zeros(len(effects), *evidence.coordinates.shape)
    # A second pass decides each effect with the later ones taken out.
    for index, (group, rank) in [*enumerate(effects)] * min(len(effects), 2):
        shares[index], explained[index] = 0, 0
        odds, latent = single.posterior(evidence.coordinates - explained.sum(0))
        strengths[index] = single.strengths(latent)
        if sharpness is not None:
            # No action is performed backwards, or twice.
            forwards = torch.special.log_ndtr(strengths[index] / single.strength_deviations)
            odds = sharpness * (odds + forwards) + (1 - shares.sum(0)).clamp_min(0).log()
        prior = math.log(FURTHER_ACTION_ODDS**rank / (group.stop - group.start))
        odds = nn.functional.pad(odds[:, group] + prior, (1, 0))
        likeliest = nn.functional.one_hot(odds.argmax(1), odds.shape[1])
        shares[index, :, group] = (likeliest if sharpness is None else odds.softmax(1))[:, 1:]
        explained[index] = single.displacement(shares[index], latent)
    total = shares.sum(0)
    return Shown(total.clamp_max(1), (shares * strengths).sum(0) / total.clamp_min(1e-30))


class _SingleAction:
    """The posterior under each hypothesis that a face shows one action alone.

    Its latent variables (B, A, 1 + V) are the standardized strength, and the manner.
    """

    def __init__(self, evidence: Evidence) -> None:
        _, self._precision, self._offsets, variations = evidence
        offsets = self._offsets
        loadings = torch.cat([STRENGTH_SPREAD * offsets[:, None], variations], 1)
        self._loadings = loadings.flatten(0, 1)
        gram = (loadings * self._precision[:, None, None]) @ loadings.mT
        factor = torch.linalg.cholesky_ex(_plus_identity(gram)).L
        self._covariance = torch.cholesky_inverse(factor)
        self._offset_pulls = gram[..., 0] / STRENGTH_SPREAD
        self._costs = self._precision @ offsets.square().T / 2
        self._costs += factor.diagonal(dim1=-2, dim2=-1).log().sum(-1)
        self._along_offset = loadings @ offsets[..., None]
        self._along_offset /= offsets.square().sum(1)[:, None, None] + 1e-9
        variances = self._along_offset.mT @ self._covariance @ self._along_offset
        self.strength_deviations = variances[..., 0, 0].clamp_min(1e-12).sqrt()

    def posterior(self, coordinates: Tensor) -> tuple[Tensor, Tensor]:
        """The log odds (B, A) against a face at rest, and the expected latent variables."""
        weighted = coordinates * self._precision
        pulls = (weighted @ self._loadings.T).view_as(self._offset_pulls) - self._offset_pulls
        latent = (self._covariance * pulls[..., None, :]).sum(-1)
        return weighted @ self._offsets.T + (pulls * latent).sum(-1) / 2 - self._costs, latent

    def strengths(self, latent: Tensor) -> Tensor:
        return 1 + (latent * self._along_offset[..., 0]).sum(-1)

    def displacement(self, shares: Tensor, latent: Tensor) -> Tensor:
        return shares @ self._offsets + (shares[..., None] * latent).flatten(1) @ self._loadings


def _plus_identity(matrices: Tensor) -> Tensor:
    return matrices + torch.eye(matrices.shape[-1], device=matrices.device)
