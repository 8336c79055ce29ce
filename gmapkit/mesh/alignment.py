"""Rigid fits between point sets that correspond one to one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

STABLE_FIT_POINTS = 1000
STABLE_FIT_ROUNDS = 12


@dataclass(frozen=True, eq=False)
class Similarity:
    """x -> scale * rotation @ x + translation, of shapes (..., 3, 3), (..., 3) and (...)."""

    rotation: np.ndarray
    translation: np.ndarray
    scale: np.ndarray | float = 1.0

    def apply(self, points: ArrayLike) -> np.ndarray:
        """Move points of shape (..., P, 3)."""
        return self.apply_to_vectors(points) + self.translation[..., None, :]

    def apply_to_vectors(self, vectors: ArrayLike) -> np.ndarray:
        """Turn and scale displacements of shape (..., P, 3). Zero stays exactly zero."""
        linear = self.rotation * np.asarray(self.scale)[..., None, None]
        return np.asarray(vectors) @ np.ascontiguousarray(linear.mT)

    def inverse(self) -> "Similarity":
        moved_origin = self.translation[..., None, :] @ self.rotation
        translation = -moved_origin[..., 0, :] / np.asarray(self.scale)[..., None]
        return Similarity(self.rotation.mT, translation, 1 / self.scale)

    def then(self, other: "Similarity") -> "Similarity":
        """This motion, followed by `other`."""
        translation = other.apply(self.translation[..., None, :])[..., 0, :]
        return Similarity(other.rotation @ self.rotation, translation, other.scale * self.scale)


IDENTITY = Similarity(np.eye(3), np.zeros(3))


def rotation_matrices(turns: np.ndarray) -> np.ndarray:
    """(..., 3, 3) rotations about the (..., 3) `turns`, each by its length in radians."""
    cross = np.zeros((*turns.shape, 3))
    cross[..., [2, 0, 1], [1, 2, 0]] = turns
    cross = cross - cross.mT
    half_turns = np.linalg.norm(turns, axis=-1)[..., None, None] / np.pi
    return (
        np.eye(3) + np.sinc(half_turns) * cross + np.sinc(half_turns / 2) ** 2 / 2 * cross @ cross
    )


def rigid_fit(
    source: ArrayLike, target: ArrayLike, weights: ArrayLike | None = None, scale: bool = False
) -> Similarity:
    """The least-squares motion of `source` onto `target`, both (..., P, 3); never a reflection.

    `weights` is (..., P). Leading axes broadcast. With `scale`, a uniform scale is fitted too.
    """
    source, target = np.asarray(source, np.float64), np.asarray(target, np.float64)
    share = np.ones(source.shape[-2]) if weights is None else np.asarray(weights, np.float64)
    share = (share / share.sum(-1, keepdims=True))[..., None, :]
    source_centre, target_centre = share @ source, share @ target
    centred = source - source_centre
    weighted = centred.mT * share
    u, spread, vt = np.linalg.svd(weighted @ (target - target_centre))
    handedness = np.sign(np.linalg.det(u @ vt))
    u[..., 2] *= handedness[..., None]
    spread[..., 2] *= handedness
    rotation = (u @ vt).mT
    factor = np.ones(handedness.shape)
    if scale:
        factor = spread.sum(-1) / np.einsum("...ip,...pi->...", weighted, centred)
    translation = target_centre - factor[..., None, None] * source_centre @ rotation.mT
    return Similarity(rotation, translation[..., 0, :], factor)


def stable_fit(
    source: ArrayLike, target: ArrayLike, weights: ArrayLike | None = None, scale: bool = False
) -> Similarity:
    """Like `rigid_fit`, but parts that moved, such as an open jaw, hardly count.

    Least squares is reweighted with the Geman-McClure loss, whose width follows the residuals
    of the best-fitting points, so the result depends on neither pose nor units. `weights` says
    which points are expected to keep still.
    """
    source, target = np.asarray(source), np.asarray(target)
    prior = np.ones(source.shape[-2]) if weights is None else np.asarray(weights, np.float64)
    chosen = np.flatnonzero(prior.reshape(-1, prior.shape[-1]).any(axis=0))
    if len(chosen) > STABLE_FIT_POINTS:
        chosen = chosen[np.linspace(0, len(chosen) - 1, STABLE_FIT_POINTS).astype(int)]
    source, target = (np.asarray(p[..., chosen, :], np.float64) for p in (source, target))
    prior = prior[..., chosen]

    fit = rigid_fit(source, target, prior, scale)
    typical = len(chosen) // 3
    for _ in range(STABLE_FIT_ROUNDS):
        residual = fit.apply(source) - target
        squared = np.einsum("...i,...i->...", residual, residual)
        width = 4 * np.partition(squared, typical, axis=-1)[..., typical, None] + 1e-30
        fit = rigid_fit(source, target, prior * (width / (width + squared)) ** 2, scale)
    return fit
