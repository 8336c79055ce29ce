"""What a dataset says it holds, before any mesh is read."""

import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

ProblemKind = Literal["missing", "unreadable", "wrong topology", "outlier"]


class Problem(NamedTuple):
    """A mesh that is left out, and why."""

    path: str
    kind: ProblemKind
    reason: str


@dataclass
class Listing:
    """One entry for each mesh in `paths`, `subjects` and every column. "" stands for unknown.

    Paths are relative to `root`, or absolute. `absent` holds meshes that the dataset is known to
    be without, which say nothing about the health of the rest.
    """

    root: Path
    paths: list[str]
    subjects: list[str]
    columns: dict[str, list[str]]
    absent: list[Problem] = field(default_factory=list)
    subject_column: str = ""
    notes: list[str] = field(default_factory=list)
    """On labels that were not taken as they stand."""


_UNKNOWN = {"-", "--", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "unknown"}  # noqa: RUF001


def clean_label(cell: str) -> str:
    """A label in lower case with single spaces, or "" for the usual ways to write unknown."""
    label = " ".join(unicodedata.normalize("NFKC", cell).lower().split()).rstrip(".")
    return "" if label in _UNKNOWN else label
