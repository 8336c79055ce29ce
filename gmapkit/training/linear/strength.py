"""Learning how strongly a face performs each action from its shape at rest."""

import numpy as np
import torch
from torch import Tensor

from gmapkit.models.residual.linear import COMMITTEE
from gmapkit.models.residual.linear_parts import StrengthRegressor

WEIGHT_DECAYS = (2e-2, 4e-3, 8e-4, 1.6e-4)
"""Relative to the strengths' standard deviation."""
ITERATIONS = 300
MIN_SUBJECTS = 20
MAX_EXAMPLES = 6000


def fit_strength(
    codes: np.ndarray,
    actions: np.ndarray,
    strengths: np.ndarray,
    subjects: np.ndarray,
    rng: np.random.Generator,
) -> StrengthRegressor:
    """Regress strengths (M, actions), where `actions` is 1, on identity codes (M, K).

    Cross-validation over subjects sets the weight decay, and then scales the prediction down to
    what held up: to nothing, where strength is a matter of chance and not of shape.
    """
    rows, columns = np.nonzero(actions == 1)
    chosen = rng.permutation(len(rows))[:MAX_EXAMPLES]
    rows, columns = rows[chosen], columns[chosen]
    people, person_of = np.unique(subjects[rows], return_inverse=True)
    shape = (COMMITTEE, codes.shape[1], actions.shape[1])
    if len(people) < MIN_SUBJECTS:
        return StrengthRegressor(*shape)

    excess = torch.from_numpy(strengths[rows, columns] - 1).float()
    spread = float(excess.square().mean().sqrt()) + 1e-6
    inputs, targets = torch.from_numpy(codes[rows]).float(), excess / spread
    which = torch.from_numpy(columns).expand(COMMITTEE, -1)[..., None]
    held_out = torch.from_numpy(person_of % COMMITTEE == np.arange(COMMITTEE)[:, None])

    def random(*size: int) -> Tensor:
        return torch.from_numpy(rng.normal(0, 0.2, size)).float()

    def train(decay: float, used: Tensor) -> tuple[StrengthRegressor, Tensor]:
        regressor = StrengthRegressor(*shape, fill=random)
        weights = (regressor.narrow, regressor.hidden, regressor.output)
        optimizer = torch.optim.LBFGS(
            regressor.parameters(),
            max_iter=ITERATIONS,
            history_size=10,
            line_search_fn="strong_wolfe",
        )

        def objective() -> Tensor:
            optimizer.zero_grad()
            errors = (regressor(inputs).gather(2, which)[..., 0] - targets).square()
            loss = (errors * used).sum() / used.sum() * COMMITTEE
            loss = loss + decay * sum(weight.square().sum() for weight in weights)
            loss.backward()
            return loss

        optimizer.step(objective)
        return regressor.requires_grad_(False), regressor(inputs).gather(2, which)[..., 0]

    least_error, best_decay, trust = 1.0, None, 0.0
    for decay in WEIGHT_DECAYS:
        predicted = (train(decay, ~held_out)[1] * held_out).sum(0)
        slope = float((predicted @ targets / (predicted @ predicted + 1e-9)).clamp(0, 1))
        error = float((slope * predicted - targets).square().mean())
        if error >= least_error:
            break
        least_error, best_decay, trust = error, decay, slope
    if best_decay is None:
        return StrengthRegressor(*shape)
    regressor, _ = train(best_decay, torch.ones_like(held_out))
    regressor.output.mul_(trust * spread)
    regressor.output_bias.mul_(trust * spread)
    return regressor
