"""Filters for small regular grids. Importing scipy.ndimage takes longer than all their work."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def blurred(values: np.ndarray, deviation: float) -> np.ndarray:
    """A Gaussian filter along the last axis, whose end values continue outwards."""
    radius, size = int(4 * deviation + 0.5), values.shape[-1]
    steps = np.arange(-radius, radius + 1)
    weights = np.exp(-0.5 * (steps / deviation) ** 2)
    windows = (np.arange(size)[:, None] + steps).clip(0, size - 1)
    return values[..., windows] @ (weights / weights.sum())


def nearest_marked(marked: np.ndarray) -> np.ndarray:
    """(N,): the index of the nearest true entry of (N,) `marked`."""
    ids = np.flatnonzero(marked)
    return ids[np.abs(np.arange(len(marked))[:, None] - ids).argmin(axis=1)]


def interpolated(grid: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Bilinear values of an (H, W) grid at (2, P) rows and columns, and zero outside it."""
    last = np.array(grid.shape)[:, None] - 1
    inside = ((places >= 0) & (places <= last)).all(axis=0)
    places = np.where(inside, places, 0)
    row, column = low = np.minimum(places.astype(int), last - 1)
    down, across = places - low
    upper, lower = (
        grid[at, column] * (1 - across) + grid[at, column + 1] * across for at in (row, row + 1)
    )
    return inside * (upper * (1 - down) + lower * down)


def dilated(grid: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """About each cell, the greatest sum of the grid and the symmetric, odd square `heights`."""
    windows = sliding_window_view(np.pad(grid, len(heights) // 2, "symmetric"), grid.shape)
    result = np.full(grid.shape, -np.inf)
    for step in np.ndindex(heights.shape):
        np.maximum(result, windows[step] + heights[step], out=result)
    return result
