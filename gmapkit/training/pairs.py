"""Finding other meshes of the same person."""

import numpy as np
from torch import Tensor

from gmapkit.training.examples import Examples

MIN_PAIRED_SHARE = 0.25


class Partners:
    """Draws, for a mesh, another of its subject's among `rows`.

    A mesh that lacks one of the label entries `needed` has no partner and is nobody's.
    """

    def __init__(
        self, examples: Examples, rows: np.ndarray, needed: Tensor | slice = slice(0)
    ) -> None:
        known = ~examples.labels[:, needed].isnan().any(1).cpu().numpy()
        rows = rows[known[rows]]
        self._rows = rows[np.argsort(examples.subjects[rows], kind="stable")]
        subjects = examples.subjects[self._rows]
        self._first = np.searchsorted(subjects, subjects)
        self._count = np.searchsorted(subjects, subjects, side="right") - self._first
        self._place = np.full(len(known), -1)
        self._place[self._rows] = np.where(self._count > 1, np.arange(len(rows)), -1)
        self.paired_rows = self._rows[self._count > 1]

        labels = examples.labels.cpu().numpy()[self._rows]
        differs = np.abs(labels - labels[self._first]) > 0
        self.shown_entries = np.zeros(labels.shape[1], bool)
        """(L,): those of the attributes that vary within a fair share of the subjects."""
        for place in examples.schema.slices.values():
            varied = np.unique(subjects[differs[:, place].any(1)])
            self.shown_entries[place] = len(varied) > MIN_PAIRED_SHARE * len(np.unique(subjects))

    def draw(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A random partner of each row, or the row itself where it has none."""
        partners, paired = rows.copy(), self._place[rows] >= 0
        place = self._place[rows[paired]]
        first, count = self._first[place], self._count[place]
        partners[paired] = self._rows[first + (place - first + rng.integers(1, count)) % count]
        return partners
