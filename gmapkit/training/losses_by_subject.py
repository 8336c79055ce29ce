"""Comparing two models on held-out cases, of which one person's are not independent."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit


class Losses(NamedTuple):
    values: np.ndarray
    """(cases, directions), where lower is better."""
    subjects: np.ndarray
    """(cases,)."""

    def by_subject(self) -> np.ndarray:
        people = np.unique(self.subjects, return_inverse=True)[1]
        return np.bincount(people, self.values.mean(1)) / np.bincount(people)

    def mean(self) -> float:
        return float(self.by_subject().mean())


def margin(before: Losses, after: Losses, confidence: float) -> float:
    """How far the mean loss must fall for that to be a gain, by Student's t over subjects."""
    gains = before.by_subject() - after.by_subject()
    if len(gains) < 2:
        return 2 * float(abs(gains[0]))  # one person proves nothing
    return float(stdtrit(len(gains) - 1, confidence) * gains.std(ddof=1) / len(gains) ** 0.5)
