"""Which actions a face shows and how it performs them, by Bayes' rule on its coordinates.

The model of a face is: a resting face with independent normal coordinates, plus for each action
that it shows `strength × offset + weights @ variations`, where strength is normal around 1 and the
weights are standard normal.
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
    """(A, R), or (B, A, R) where they are adapted to each face."""
    variations: Tensor
    """(A, V, R)."""

    def take(self, rows: Any) -> "Evidence":
        return self._replace(coordinates=self.coordinates[rows], precision=self.precision[rows])


class Shown(NamedTuple):
    probabilities: Tensor
    """(B, A): that the face shows each action."""
    strengths: Tensor
    """(B, A): of each action, if it is shown."""
    explained: Tensor
    """(B, R): the expected part of the coordinates that comes from actions."""


def read_performance(evidence: Evidence, actions: Tensor, spread: Tensor) -> tuple[Tensor, Tensor]:
    """For faces known to show `actions` (B, A): the strengths (B, A) and weights (B, A, V)."""
    coordinates, precision, offsets, variations = evidence
    shown = actions[..., None] * offsets
    active = actions.any(0)
    loadings = torch.cat(
        [spread * shown[:, active, None], actions[:, active, None, None] * variations[active]], 2
    )
    scale = precision.sqrt()[:, None]
    design = loadings.flatten(1, 2) * scale
    residual = ((coordinates - shown.sum(1))[:, None] * scale).mT
    # Two forms of one posterior mean; the smaller system is solved.
    if design.shape[1] <= design.shape[2]:
        solved = _solve_with_identity(design @ design.mT, design @ residual)
    else:
        solved = design @ _solve_with_identity(design.mT @ design, residual)
    latent = actions.new_zeros(*actions.shape, loadings.shape[2])
    latent[:, active] = solved.view(loadings.shape[:3])
    return 1 + spread * latent[..., 0], latent[..., 1:]


def detect_actions(evidence: Evidence, groups: Iterable[slice], sharpness: Tensor | None) -> Shown:
    """Explain the faces as a sum of single effects (Wang, Sarkar, Carbonetto and Stephens, 2020).

    Each group of actions has a few effects, and each effect is one action or none, weighed by its
    probability. `sharpness` (A,) scales the log odds. Without it, a group has one effect, which
    takes the likeliest choice.
    """
    coordinates, precision, offsets, variations = evidence
    loadings = torch.cat([STRENGTH_SPREAD * offsets[:, None], variations], 1)
    gram = (loadings * precision[:, None, None]) @ loadings.mT
    factor = torch.linalg.cholesky_ex(gram + torch.eye(gram.shape[-1], device=gram.device)).L
    covariance = torch.cholesky_inverse(factor)
    occam = factor.diagonal(dim1=-2, dim2=-1).log().sum(-1)
    sizes, offset_pulls = precision @ offsets.square().T, gram[..., 0] / STRENGTH_SPREAD
    along_offset = (loadings @ offsets[..., None])[..., 0] / (
        offsets.square().sum(1)[:, None] + 1e-9
    )

    effects = [
        (group, rank)
        for group in groups
        for rank in range(min(group.stop - group.start, MAX_ACTIONS_AT_ONCE))
        if sharpness is not None or rank == 0
    ]
    chosen = sizes.new_zeros(len(effects), *sizes.shape)
    strengths = torch.zeros_like(chosen)
    explained = sizes.new_zeros(len(effects), *coordinates.shape)
    # A second pass decides each effect with the later ones taken out.
    for index, (group, rank) in [*enumerate(effects)] * min(len(effects), 2):
        chosen[index], explained[index] = 0, 0
        weighted = (coordinates - explained.sum(0)) * precision
        pulls = (weighted @ loadings.flatten(0, 1).T).view_as(offset_pulls) - offset_pulls
        latent = (covariance @ pulls[..., None])[..., 0]
        odds = weighted @ offsets.T - sizes / 2 + (pulls * latent).sum(-1) / 2 - occam
        prior = math.log(FURTHER_ACTION_ODDS**rank / (group.stop - group.start))
        strengths[index] = 1 + (latent * along_offset).sum(-1)
        if sharpness is None:
            best = nn.functional.pad(odds[:, group] + prior, (1, 0)).argmax(1)
            chosen[index, :, group] = torch.eye(len(offsets) + 1).to(odds)[
                best, 1 : 1 + len(offsets[group])
            ]
        else:
            # No action is performed backwards, or twice.
            deviation = (
                ((covariance @ along_offset[..., None])[..., 0] * along_offset).sum(-1).sqrt()
            )
            odds = odds + torch.special.log_ndtr(strengths[index] / (deviation + 1e-6))
            odds = sharpness * odds + prior + (1 - chosen.sum(0)).clamp_min(0).log()
            chosen[index, :, group] = nn.functional.pad(odds[:, group], (1, 0)).softmax(1)[:, 1:]
        share = chosen[index]
        explained[index] = share @ offsets + (share[..., None] * latent).flatten(
            1
        ) @ loadings.flatten(0, 1)
    total = chosen.sum(0)
    return Shown(
        total.clamp_max(1), (chosen * strengths).sum(0) / total.clamp_min(1e-30), explained.sum(0)
    )


def _solve_with_identity(gram: Tensor, right: Tensor) -> Tensor:
    identity = torch.eye(gram.shape[-1], device=gram.device)
    return torch.linalg.solve_ex(gram + identity, right).result
