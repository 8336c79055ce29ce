"""A judge of edited faces that is fitted on real ones alone and shares nothing with the model."""

from collections.abc import Callable

import numpy as np
import torch

from gmapkit.data.sample import Sample, sketch
from gmapkit.data.schema import Attribute, Categorical, Schema
from gmapkit.models.baselines import LinearRegression
from gmapkit.regression import principal_components

SHAPE_COMPONENTS, IDENTITY_COMPONENTS = 200, 20
# Candidates for the RMS millimetres of noise that the classifier is made to tolerate along each
# component. Without any it would trust differences far below the accuracy of a scan.
_NOISE_LEVELS = (1.0, 0.3, 0.1, 0.03, 0.01)
_FOLDS = 4

Predictor = Callable[[np.ndarray], np.ndarray]


class Judge:
    """Linear discriminants for categories and ridge regressions for numbers, on shape axes."""

    def __init__(self, sample: Sample, schema: Schema, linear: LinearRegression) -> None:
        self._template, self._linear = sample.faces.template, linear
        labels, folds = sample.labels, sample.subjects % _FOLDS
        shapes, plain = [], []
        for place, faces in sample.chunks():
            shapes.append(sketch(faces, self._template))
            plain.append(sketch(linear(faces, labels[place], linear.mean_labels), self._template))
        sketches, identities = np.concatenate(shapes), np.concatenate(plain)
        self._identity_axes = _principal_axes(identities - identities.mean(0), IDENTITY_COMPONENTS)
        self._centre = sketches.mean(axis=0)
        sketches -= self._centre
        self._components = _principal_axes(sketches, SHAPE_COMPONENTS)
        features = (sketches @ self._components).astype(np.float64)

        self._predictors = {}
        for attribute, place in schema.places():
            known = ~np.isnan(labels[:, place.start])
            if known.any():
                self._predictors[attribute.name] = _cross_validated(
                    attribute, features[known], labels[known, place], folds[known]
                )

    def miss(self, attribute: Attribute, faces: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """(B,) how far the faces are from the attribute's entries `wanted`; NaN if it cannot say.

        That is 0 or 1 for a category, and the difference for a number, in label entries.
        """
        if attribute.name not in self._predictors:
            return np.full(len(faces), np.nan)
        features = (sketch(faces, self._template) - self._centre) @ self._components
        return _miss(attribute, self._predictors[attribute.name](features), wanted)

    def identity_drift(
        self, results: np.ndarray, inputs: np.ndarray, source: np.ndarray, target: np.ndarray
    ) -> np.ndarray:
        """(B,) RMS mm that edits move along the axes of identity, beyond the mean edit."""
        expected = self._linear(inputs, source, target)
        unexplained = sketch(results, self._template) - sketch(expected, self._template)
        return np.linalg.norm(unexplained @ self._identity_axes, axis=1)


def _principal_axes(centred: np.ndarray, count: int) -> np.ndarray:
    return principal_components(torch.from_numpy(centred), count)[1].numpy().T


def _cross_validated(
    attribute: Attribute, features: np.ndarray, entries: np.ndarray, folds: np.ndarray
) -> Predictor:
    fit = _discriminant if isinstance(attribute, Categorical) else _regression
    splits = [folds == fold for fold in np.unique(folds) if (folds != fold).any()]

    def error(noise: float) -> float:
        return sum(
            _miss(
                attribute, fit(features[~out], entries[~out], noise)(features[out]), entries[out]
            ).sum()
            for out in splits
        )

    return fit(features, entries, min(_NOISE_LEVELS, key=error))


def _discriminant(features: np.ndarray, entries: np.ndarray, noise: float) -> Predictor:
    counts = entries.sum(axis=0)
    means = entries.T @ features / counts.clip(1)[:, None]
    weights = _solve_covariance(features - entries @ means, means.T, noise)
    biases = np.where(counts > 0, -(means.T * weights).sum(axis=0) / 2, -np.inf)
    return lambda new: new @ weights + biases


def _regression(features: np.ndarray, entries: np.ndarray, noise: float) -> Predictor:
    centre, level = features.mean(axis=0), entries.mean(axis=0)
    centred = features - centre
    weights = _solve_covariance(centred, centred.T @ (entries - level) / len(entries), noise)
    return lambda new: (new - centre) @ weights + level


def _solve_covariance(centred: np.ndarray, right: np.ndarray, noise: float) -> np.ndarray:
    covariance = centred.T @ centred / len(centred)
    return np.linalg.solve(covariance + noise**2 * np.eye(len(covariance)), right)


def _miss(attribute: Attribute, seen: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    if isinstance(attribute, Categorical):
        return (seen.argmax(axis=1) != wanted.argmax(axis=1)).astype(float)
    return np.abs(seen - wanted)[:, 0]
