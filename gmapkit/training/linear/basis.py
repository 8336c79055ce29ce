"""The directions in which the training faces differ: few enough not to hold the people."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gmapkit.models.residual.linear import RIGID
from gmapkit.regression import principal_components

STORED_NUMBERS = 5_400_000
"""The basis takes one byte a number, and most of a model file."""
COMPONENT_LIMITS = (160, 256)
PEOPLE_PER_COMPONENT, UNHELD_PEOPLE = 2, 4
"""The basis has one component for every so many people beyond the first few."""
MAX_STRANGER_RATIO = 1.65
"""The basis may miss strangers by this many times what it misses its own people by."""
FOLDS = 10
ROUNDING_MM = 0.01
"""A component whose coordinate varies less than this is dropped."""


class Basis(NamedTuple):
    mean: Tensor
    """(N, 3)."""
    axes: Tensor
    """(RIGID + R, 3N), orthonormal. The first are the mean's rigid motions."""
    strangers_left_over: float
    """The sum of squares that it is expected to miss of another person's face."""


def fit_basis(faces: Tensor, subjects: np.ndarray, regression: np.ndarray) -> Basis:
    """For faces (S, N, 3), which are overwritten.

    It spans the actions' offsets, which are `regression` (A, S) times the faces, and as many
    principal components of the rest as `_private_count` allows.
    """
    mean = faces.mean(0)
    motions = _rigid_motions(mean)
    data = faces.sub_(mean).flatten(1)
    limit = int(np.clip(STORED_NUMBERS // data.shape[1] - RIGID, *COMPONENT_LIMITS))
    limit = min(limit, data.shape[1] - RIGID)

    data.addmm_(data @ motions.T, motions, alpha=-1)
    values, offsets = principal_components(torch.from_numpy(regression).to(data) @ data, limit // 2)
    offsets = offsets[values > ROUNDING_MM]
    data.addmm_(data @ offsets.T, offsets, alpha=-1)

    values, components = principal_components(data, COMPONENT_LIMITS[1])
    components = components[: max(1, int((values > len(data) ** 0.5 * ROUNDING_MM).sum()))]
    coordinates = (data @ components.T).cpu().double().numpy()
    beyond = max(
        float(data.norm(dim=1).double().square().mean()) - np.square(coordinates).sum(1).mean(), 0
    )
    rounding = len(mean) * ROUNDING_MM**2
    count, left_over = _private_count(coordinates, subjects, beyond, rounding, limit - len(offsets))
    # Faces that are all alike still get one direction, and QR makes it a sound one.
    axes = torch.cat([motions, offsets, components[: max(count, not len(offsets))]])
    return Basis(mean, torch.linalg.qr(axes.T).Q.T, left_over)


def _private_count(
    coordinates: np.ndarray, subjects: np.ndarray, beyond: float, rounding: float, limit: int
) -> tuple[int, float]:
    """The most components that fit their own people little better than strangers.

    Also what they miss of a stranger. `beyond` is what even all the coordinates miss.
    """
    people = np.unique(subjects, return_inverse=True)[1]
    limit = min(
        limit,
        max(people.max() + 1 - UNHELD_PEOPLE, 0) // PEOPLE_PER_COMPONENT,
        coordinates.shape[1],
    )
    if people.max() == 0:
        return 0, beyond + np.square(coordinates).sum(1).mean()
    own, strangers = np.zeros((2, limit + 1))
    folds = people % FOLDS
    for fold in np.unique(folds):
        centred = coordinates - coordinates[folds != fold].mean(0)
        inside, outside = centred[folds != fold], centred[folds == fold]
        axes = np.linalg.eigh(inside.T @ inside)[1][:, ::-1]
        for missed, part in ((own, inside), (strangers, outside)):
            tails = np.r_[np.square(part @ axes).mean(0)[::-1].cumsum()[::-1], 0]
            missed += (tails[: limit + 1] + beyond) * len(outside) / len(folds)
    private = strangers + rounding <= MAX_STRANGER_RATIO**2 * (own + rounding)
    count = int(np.flatnonzero(private).max(initial=0))
    return count, float(strangers[count])


def _rigid_motions(vertices: Tensor) -> Tensor:
    axes = torch.eye(3, device=vertices.device)[:, None].expand(-1, len(vertices), -1)
    turns = torch.linalg.cross(axes, (vertices - vertices.mean(0))[None])
    return torch.linalg.qr(torch.cat([axes, turns]).flatten(1).T).Q.T
