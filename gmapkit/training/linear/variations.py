"""The ways in which people's performances of one action differ, which no face at rest foretells."""

import numpy as np

from gmapkit.models.residual.linear import RIGID
from gmapkit.training.linear.decomposition import MIN_PAIRS, Decomposition, principal_axes

MIN_SIGNAL_TO_NOISE = 3


def fit_variations(
    parts: Decomposition, expected: np.ndarray, count: int, floor: float
) -> np.ndarray:
    """(actions, count, RIGID + R), each as long as its standard deviation.

    They are what is left beyond the offsets, the adaptations and the `expected` strengths
    (M, actions). `floor` is the least variance of a resting face along any axis.
    """
    variations = np.zeros((parts.actions.shape[1], count, parts.faces.shape[1]))
    beyond_others, unexplained = parts.beyond_others(expected), parts.unexplained(parts.strengths)
    variances, axes = principal_axes(unexplained[parts.surest_at_rest])
    for action, modes in enumerate(variations):
        shown = parts.actions[:, action] > 0
        if len(np.unique(parts.subjects[shown & parts.paired])) >= MIN_PAIRS:
            found = _from_pairs(beyond_others[shown & parts.paired])
        elif shown.sum() >= MIN_PAIRS:
            found = _from_excess(unexplained[shown], np.sqrt(variances + floor)[:, None], axes)
        else:
            continue
        modes[: len(found)] = found[:count]
    return variations


def _from_pairs(differences: np.ndarray) -> np.ndarray:
    """Principal components, with the rigid motion that goes with each and keeps the rest still."""
    centred = differences - differences.mean(0)
    scores = np.linalg.svd(centred[:, RIGID:], full_matrices=False).U
    return scores.T @ centred / np.sqrt(len(centred))


def _from_excess(faces: np.ndarray, spreads: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """How those who show an action vary more than resting faces, whose `spreads` are on `axes`."""
    whitened = (faces - faces.mean(0)) @ (axes / spreads).T
    _, values, directions = np.linalg.svd(whitened / np.sqrt(len(faces)), full_matrices=False)
    # Up to the Marchenko-Pastur edge, a variance is only the sample's own chance.
    excess = values**2 - (1 + np.sqrt(len(axes) / len(faces))) ** 2
    modes = np.sqrt(excess.clip(0))[:, None] * directions @ (axes * spreads)
    # Each mode also carries this much of the identities that it was found among.
    contamination = np.square(spreads).sum() / len(faces)
    return modes[np.square(modes).sum(1) > MIN_SIGNAL_TO_NOISE * contamination]
