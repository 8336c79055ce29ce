"""Minimizes an energy of layouts, subject to fixed coordinates and mirror pairs."""

from collections import deque
from collections.abc import Callable

import numpy as np
from scipy import sparse

from gmapkit.maps.flattening.unknowns import Unknowns
from gmapkit.mesh.laplacian import factorize

# With more unknowns than this, x and y are factored apart, which is several times as fast.
MAX_COUPLED = 40_000

Energy = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""From a layout to a value, infinite where that layout is forbidden, and its gradient."""


def descend(
    energy: Energy, curvature: sparse.sparray, unknowns: Unknowns, layout: np.ndarray, steps: int
) -> np.ndarray:
    """L-BFGS that starts from an estimate of the Hessian and backs away from forbidden layouts.

    scipy's L-BFGS-B can do neither.
    """
    gather = unknowns.basis.T.tocsr()
    estimate = (gather @ curvature @ unknowns.basis).tocoo()
    if len(unknowns.axes) > MAX_COUPLED:
        estimate.data *= unknowns.axes[estimate.row] == unknowns.axes[estimate.col]
        estimate.eliminate_zeros()
    factors = factorize(estimate)
    history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=8)
    position = unknowns.nearest(layout)
    value, gradient = energy(unknowns.layout(position))
    slope, length = gather @ gradient.ravel(), 1.0
    for _ in range(steps):
        direction, shares = slope.copy(), []
        for step, change, product in reversed(history):
            shares.append(step @ direction / product)
            direction -= shares[-1] * change
        direction = factors.solve(direction)
        for (step, change, product), share in zip(history, reversed(shares), strict=True):
            direction += (share - change @ direction / product) * step
        length = min(1.0, 2 * length)
        for halvings in range(20):
            step = -length * direction
            new_value, gradient = energy(unknowns.layout(position + step))
            # The round-trip error jumps where a rim crosses a pixel. That must not stop the rest.
            if new_value < value * (1 if halvings < 4 else 1.01):
                break
            length /= 2
        else:
            break
        change = gather @ gradient.ravel() - slope
        if step @ change > 0:
            history.append((step, change, step @ change))
        position, value, slope = position + step, new_value, slope + change
    return unknowns.layout(position)
