"""Parts of a dataset that are small enough to fit on: some of its rows, or of its vertices."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gmapkit.data.schema import Schema
from gmapkit.mesh.alignment import rigid_fit

_SKETCH_VERTICES = 1200


class LabelledFaces(Protocol):
    """Aligned faces in millimetres, with (M, L) labels, (M,) subjects and an (N, 3) mean."""

    labels: np.ndarray
    subjects: np.ndarray
    template: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        """(B, N, 3) float32."""


@dataclass(frozen=True)
class Sample:
    """The rows of `faces` that a baseline or classifier is fitted on."""

    faces: LabelledFaces
    rows: np.ndarray

    def chunks(self, size: int = 64) -> Iterator[tuple[slice, np.ndarray]]:
        """Places in `rows`, and the faces there."""
        for start in range(0, len(self.rows), size):
            place = slice(start, start + size)
            yield place, self.faces[self.rows[place]]

    @property
    def labels(self) -> np.ndarray:
        return self.faces.labels[self.rows]

    @property
    def subjects(self) -> np.ndarray:
        """Numbered from 0 without gaps."""
        return np.unique(self.faces.subjects[self.rows], return_inverse=True)[1]


def sketched_vertices(count: int) -> slice:
    """An even selection of `count` vertices."""
    return slice(None, None, 1 + count // _SKETCH_VERTICES)


def sketch(faces: np.ndarray, onto: np.ndarray | None = None) -> np.ndarray:
    """(B, D): the sketched vertices, scaled so that distance is RMS millimetres.

    With `onto`, they are first fitted rigidly to that face.
    """
    chosen = sketched_vertices(faces.shape[1])
    some = faces[:, chosen]
    if onto is not None:
        some = rigid_fit(some, onto[chosen]).apply(some).astype(np.float32)
    return some.reshape(len(faces), -1) / np.float32(np.sqrt(some.shape[1]))


def some_subjects(subjects: np.ndarray, rows: np.ndarray, max_meshes: int) -> np.ndarray:
    """The `rows` of a repeatable random choice of whole subjects: at least one."""
    present, counts = np.unique(subjects[rows], return_counts=True)
    order = np.random.default_rng(0).permutation(len(present))
    enough = max(1, int(np.searchsorted(counts[order].cumsum(), max_meshes, "right")))
    return rows[np.isin(subjects[rows], present[order[:enough]])][: max(max_meshes, 2)]


def rows_by_subject(subjects: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    ordered = rows[np.argsort(subjects[rows], kind="stable")]
    return np.split(ordered, np.flatnonzero(np.diff(subjects[ordered])) + 1)


def starting_rows(schema: Schema, labels: np.ndarray, meshes: list[np.ndarray]) -> list[int]:
    """For each subject's rows, its first mesh at rest, or else its first."""
    resting = schema.resting_entries
    return [int(own[(labels[own][:, resting] == 1).sum(axis=1).argmax()]) for own in meshes]


def true_edits(
    schema: Schema, labels: np.ndarray, subjects: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """(P, 2) rows: each subject's starting mesh, and one of its meshes with other labels."""
    meshes = rows_by_subject(subjects, rows) if len(rows) else []
    pairs = [
        (start, row)
        for start, own in zip(starting_rows(schema, labels, meshes), meshes, strict=True)
        for row in own.tolist()
        if schema.changed(labels[start], labels[row])
        and np.array_equal(np.isnan(labels[start]), np.isnan(labels[row]))
    ]
    return np.array(pairs, np.int64).reshape(-1, 2)
