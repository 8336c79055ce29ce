"""The methods that a model has to beat.

Each is called with faces (B, N, 3) and their source and target labels (B, L), and returns the
edited faces. Attributes that are NaN stay as they are.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice, product

import numpy as np

from gmapkit.data.sample import Sample, rows_by_subject, sketch
from gmapkit.data.schema import Categorical, Schema
from gmapkit.mesh.deformation_transfer import DeformationTransfer
from gmapkit.regression import fit_ridge

Method = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

MIN_PAIRS, MAX_PAIRS = 4, 512
_MIN_FOR_ESTIMATE, _MESHES_FOR_ESTIMATE = 4, 8
# Differences between people count only for what differences within a person leave open.
_BETWEEN_SUBJECTS = 1e-4


def unchanged(faces: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    return faces


class LinearRegression:
    """Adds one offset for each label, fitted by least squares.

    Where subjects have several values of an attribute, that is their mean offset; where they do
    not, it is the difference between the means of the classes, with other attributes held fixed.
    """

    def __init__(self, sample: Sample) -> None:
        labels, subjects = sample.labels.astype(np.float64), sample.subjects
        known = ~np.isnan(labels)
        self.mean_labels = np.nansum(labels, axis=0) / known.sum(axis=0).clip(1)
        centred = np.nan_to_num(labels - self.mean_labels)
        sums, counts = np.zeros((2, subjects.max() + 1, labels.shape[1]))
        np.add.at(sums, subjects, centred)
        np.add.at(counts, subjects, known)
        within = np.where(known, centred - (sums / counts.clip(1))[subjects], 0)
        between = centred - within
        gram = within.T @ within + _BETWEEN_SUBJECTS * between.T @ between
        shares = (
            np.linalg.pinv(gram, 1e-11, hermitian=True) @ (within + _BETWEEN_SUBJECTS * between).T
        )
        shares = np.vstack([shares, np.full(len(labels), 1 / len(labels))]).astype(np.float32)

        template = sample.faces.template
        fitted = np.zeros((len(shares), *template.shape), np.float32)
        for place, faces in sample.chunks():
            fitted += np.tensordot(shares[:, place], faces - template, 1)
        self.offsets, self.mean_face = fitted[:-1], template + fitted[-1]

    def displacement(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return np.tensordot(np.nan_to_num(target - source).astype(np.float32), self.offsets, 1)

    def __call__(self, faces: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return faces + self.displacement(source, target)


class IdentityRidge:
    """Predicts the offset between two values of a category from the shape of the input face.

    There is one ridge regression for each ordered pair of values, on the subjects that have
    both, with its strength chosen by leaving one out. A missing neutral face is estimated from
    the subject's other meshes. Other edits are left to `linear`.
    """

    def __init__(self, sample: Sample, schema: Schema, linear: LinearRegression) -> None:
        self._sample, self._schema, self._linear = sample, schema, linear
        self._meshes = rows_by_subject(sample.faces.subjects, sample.rows)
        self._resting = schema.resting_entries
        self._fit = lru_cache(maxsize=2)(self._fit_pairs)
        self.attributes: set[str] = set()
        """Those for which it has found enough pairs so far."""

    def __call__(self, faces: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        edited = self._linear(faces, source, target)
        for chosen, change in _equal_changes(source, target):
            changed = self._schema.changed(np.zeros_like(change), change)
            single = len(changed) == 1 and isinstance(changed[0], Categorical)
            if single and (predict := self._fit(change.tobytes())):
                edited[chosen] = faces[chosen] + predict(faces[chosen])
                self.attributes.add(changed[0].name)
        return edited

    def _fit_pairs(self, change: bytes) -> Callable[[np.ndarray], np.ndarray] | None:
        wanted, template = np.frombuffer(change, np.float32), self._sample.faces.template
        found = (self._pair(rows, wanted) for rows in self._meshes)
        pairs = list(islice(filter(None, found), MAX_PAIRS))
        if len(pairs) < MIN_PAIRS:
            return None
        inputs, offsets = map(np.array, zip(*pairs, strict=True))
        offsets -= inputs
        ridge = fit_ridge(sketch(inputs, template), sketch(offsets))
        return lambda new: np.tensordot(ridge.weights(sketch(new, template)), offsets, 1)

    def _pair(self, rows: np.ndarray, change: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """One subject's face before and after the change."""
        faces = self._sample.faces
        labels, leaves, enters = faces.labels[rows], change.argmin(), change.argmax()
        before, after = (np.flatnonzero(labels[:, entry] == 1) for entry in (leaves, enters))
        for first, second in product(before, after):
            if np.array_equal(np.nan_to_num(labels[second] - labels[first]), change):
                return faces[rows[[first]]][0], faces[rows[[second]]][0]

        def estimated(target: np.ndarray) -> np.ndarray:
            some = slice(_MESHES_FOR_ESTIMATE)
            shift = self._linear.displacement(labels[some].mean(axis=0), target)
            return faces[rows[some]].mean(axis=0) + shift

        if len(rows) >= _MIN_FOR_ESTIMATE:
            if leaves in self._resting and len(after):
                return estimated(labels[after[0]] - change), faces[rows[after[:1]]][0]
            if enters in self._resting and len(before):
                return faces[rows[before[:1]]][0], estimated(labels[before[0]] + change)
        return None


class Transfer:
    """Deformation transfer of `linear`'s edit of the mean face with the labels `usual`.

    Where a category changes, that mean face takes the input's value of it.
    """

    def __init__(
        self, linear: LinearRegression, schema: Schema, triangles: np.ndarray, usual: np.ndarray
    ) -> None:
        self._linear, self._schema, self._triangles, self._usual = linear, schema, triangles, usual
        self._solver = lru_cache(maxsize=32)(self._factorize)

    def __call__(self, faces: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        edited = np.empty_like(faces)
        for chosen, change in _equal_changes(source, target):
            labels = self._usual.astype(np.float32)
            for attribute in self._schema.changed(np.zeros_like(change), change):
                if isinstance(attribute, Categorical):
                    place = self._schema.slices[attribute.name]
                    labels[place] = change[place] < 0
            rest, transfer = self._solver(labels.tobytes())
            deformed = rest + self._linear.displacement(np.zeros_like(change), change)
            edited[chosen] = transfer.apply(deformed, faces[chosen])
        return edited

    def _factorize(self, labels: bytes) -> tuple[np.ndarray, DeformationTransfer]:
        linear = self._linear
        rest = linear(linear.mean_face, linear.mean_labels, np.frombuffer(labels, np.float32))
        return rest, DeformationTransfer(rest, self._triangles)


def _equal_changes(
    source: np.ndarray, target: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each distinct change of labels, after a mask of the faces that undergo it."""
    changes = np.nan_to_num(target - source).astype(np.float32)
    for change in np.unique(changes, axis=0):
        yield (changes == change).all(axis=1), change
