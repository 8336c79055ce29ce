"""Which actions a face shows and how it performs them, by Bayes' rule on its coordinates.

A face is taken to be a resting face with independent normal coordinates, plus, for each action
that it shows, `strength × offset + manner @ variations`. Strength is normal around 1, and the
manner is standard normal.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

STRENGTH_SPREAD = 0.3
"""The standard deviation expected of an action's strength."""
MAX_ACTIONS_AT_ONCE = 3
FURTHER_ACTION_ODDS = 0.1
"""Before looking, a face is as likely at rest as not, and each further action has these odds."""
IMPOSSIBLE = 1e-3
"""A step this improbable ends the search."""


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


def read_performance(evidence: Evidence, actions: Tensor, spread: Tensor) -> tuple[Tensor, Tensor]:
    """For faces known to show `actions` (B, A): the strengths (B, A) and manners (B, A, V)."""
    coordinates, precision, offsets, variations = evidence
    shown = actions[..., None] * offsets
    # A face shows few of the actions, so only its own enter its system.
    own = actions.abs().topk(int(actions.count_nonzero(1).max())).indices
    faces = torch.arange(len(actions), device=own.device)[:, None]
    varied = actions[faces, own, None, None] * variations[own]
    loadings = torch.cat([spread * shown[faces, own, None], varied], 2)
    scale = precision.sqrt()[:, None]
    design = loadings.flatten(1, 2) * scale
    residual = ((coordinates - shown.sum(1))[:, None] * scale).mT
    # Two forms of one posterior mean, of which the smaller system is solved.
    if design.shape[1] <= design.shape[2]:
        solved = torch.cholesky_solve(design @ residual, _factor(design @ design.mT))
    else:
        solved = design @ torch.cholesky_solve(residual, _factor(design.mT @ design))
    latent = actions.new_zeros(*actions.shape, loadings.shape[2])
    latent[faces, own] = solved.view(loadings.shape[:3])
    return 1 + spread * latent[..., 0], latent[..., 1:]


def detect_actions(
    evidence: Evidence, groups: Iterable[slice], frequencies: Tensor, sharpness: Tensor | None
) -> Tensor:
    """(B, A): the probability that each face shows each action.

    A group's actions are found one after another. Each step is a choice of one more action or
    none, weighed by its probability, given those found so far. `frequencies` (A,) say how common
    each is in its group, and `sharpness` (A,) scales the log odds. Without that, a group has one
    step, which takes the likeliest choice.
    """
    groups = [group for group in groups if group.stop > group.start]
    nothing = evidence.coordinates.new_zeros(len(evidence.coordinates), len(evidence.offsets))
    found: list[list[Tensor]] = [[] for _ in groups]
    # With several groups, a second pass decides each given the later ones.
    for group, steps in [*zip(groups, found, strict=True)] * min(len(groups), 2):
        steps.clear()
        size, going_on = group.stop - group.start, 1 + nothing[:, :1]
        for rank in range(1 if sharpness is None else min(size, MAX_ACTIONS_AT_ONCE)):
            known = [step for each in found for step in each]
            odds, forwards = _log_odds(evidence, group, known)
            if sharpness is not None:
                # No action is performed backwards, or twice.
                unused = (1 - sum(steps, nothing)[:, group]).clamp_min(0)
                odds = sharpness[group] * (odds + forwards) + unused.log()
            prior = FURTHER_ACTION_ODDS**rank * frequencies[group] / frequencies[group].sum()
            odds = nn.functional.pad(odds + prior.log(), (1, 0))
            likeliest = nn.functional.one_hot(odds.argmax(1), 1 + size)
            shares = going_on * (likeliest if sharpness is None else odds.softmax(1))[:, 1:]
            going_on = shares.sum(1, keepdim=True)
            if going_on.max() < IMPOSSIBLE:
                break
            steps.append(nn.functional.pad(shares, (group.start, nothing.shape[1] - group.stop)))
    return sum((step for each in found for step in each), nothing).clamp_max(1)


def _log_odds(evidence: Evidence, group: slice, known: list[Tensor]) -> tuple[Tensor, Tensor]:
    """For each action of the group, (B, size): its log odds beside the `known` shares (B, A).

    Also the log probability that its strength is positive. Strengths and manners, also those of
    the known actions, are integrated out.
    """
    coordinates, precision, offsets, variations = evidence
    all_loadings = torch.cat([STRENGTH_SPREAD * offsets[:, None], variations], 1)
    loadings, scale = all_loadings[group], precision.sqrt()
    residual = (coordinates - sum(known, torch.zeros_like(offsets[:, 0])) @ offsets) * scale
    design = loadings * scale[:, None, None]
    gram, pulls = design @ design.mT, (design @ residual[:, None, :, None])[..., 0]
    if known:
        others = torch.cat([torch.tensordot(shares, all_loadings, 1) for shares in known], 1)
        others = others * scale[:, None]
        factor = _factor(others @ others.mT)
        others = torch.linalg.solve_triangular(factor, others, upper=False)
        overlap = (design.flatten(1, 2) @ others.mT).unflatten(1, loadings.shape[:2])
        gram = gram - overlap @ overlap.mT
        pulls = pulls - (overlap @ (others @ residual[..., None])[:, None])[..., 0]

    # The first loading is the offset itself, scaled.
    at_usual_strength = (pulls[..., 0] - gram[..., 0, 0] / STRENGTH_SPREAD / 2) / STRENGTH_SPREAD
    pulls = pulls - gram[..., 0] / STRENGTH_SPREAD
    along = _along_offsets(loadings, offsets[group]).expand_as(pulls)
    factor = _factor(gram)
    whitened = torch.linalg.solve_triangular(factor, torch.stack([pulls, along], 3), upper=False)
    pulls, along = whitened.unbind(3)
    odds = at_usual_strength + pulls.square().sum(2) / 2 - factor.diagonal(0, 2, 3).log().sum(2)
    forwards = (1 + (pulls * along).sum(2)) / along.norm(dim=2).clamp_min(1e-6)
    return odds, torch.special.log_ndtr(forwards)


def measure_amounts(evidence: Evidence, actions: Tensor) -> Tensor:
    """(B, A): how far along its offset each of `actions` goes, where 1 is as usual."""
    strengths, manner = read_performance(evidence, actions, torch.tensor(STRENGTH_SPREAD))
    return strengths + (manner * _along_offsets(evidence.variations, evidence.offsets)).sum(2)


def _along_offsets(loadings: Tensor, offsets: Tensor) -> Tensor:
    return (loadings @ offsets[..., None])[..., 0] / (offsets.square().sum(1, keepdim=True) + 1e-9)


def _factor(gram: Tensor) -> Tensor:
    """The Cholesky factor of `gram` plus the identity, which grows where float32 would lose it."""
    diagonal = gram.diagonal(0, -2, -1)
    return torch.linalg.cholesky_ex(gram + torch.diag_embed(1 + 1e-6 * diagonal.abs())).L
