"""Low-discrepancy samples of a surface.

They depend on each triangle's index and area alone, so they move with the surface: its pose and
units change nothing that follows. trimesh's samplers are random, so theirs clump, and all change
when one triangle is left out.
"""

import numpy as np

# Multiples of these, modulo 1, fill a line and a square evenly.
GOLDEN, PLASTIC = 0.6180339887498949, (0.7548776662466927, 0.5698402909980532)


def sample_counts(expected: np.ndarray) -> np.ndarray:
    """Round each element's expected number of samples up or down, keeping the total."""
    return (expected + _fraction(np.arange(len(expected)) * GOLDEN)).astype(int)


def sample_triangles(
    vertices: np.ndarray, faces: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`counts` (F,) points in each triangle, their triangles, and their ranks, uniform in 0..1."""
    triangle, place = runs(counts)
    steps = 101 * triangle + place
    a, b, rank = (_fraction(steps * step) for step in (*PLASTIC, np.sqrt(2)))
    a, b = np.where(a + b > 1, [1 - a, 1 - b], [a, b])
    weights = np.stack([a, b, 1 - a - b], axis=1)
    return (
        np.einsum("nk,nkd->nd", weights, vertices.take(faces.take(triangle, 0), 0)),
        triangle,
        rank,
    )


def _fraction(values: np.ndarray) -> np.ndarray:
    return values - np.floor(values)  # ten times as fast as `% 1`


def runs(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each index as often as it is counted, and 0, 1, 2... along each such run."""
    index = np.arange(len(counts)).repeat(counts)
    return index, np.arange(len(index)) - (np.cumsum(counts) - counts)[index]
