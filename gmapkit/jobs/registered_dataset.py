"""Makes the fits of a labelled folder of scans a dataset: who is who, and the new labels.csv."""

import csv
import io
import os
from collections.abc import Sequence
from pathlib import Path

from gmapkit.atomic import PathLike, atomic_path
from gmapkit.data.labels_csv import LABELS, find_labels_csv, read_labels_csv
from gmapkit.data.schema import RESTING_NAMES
from gmapkit.errors import InputError
from gmapkit.mesh.io.batch import Outcome, Task
from gmapkit.outputs import OutputGuard, identity

LEFT_OUT = "left_out.csv"


class ScanLabels:
    """The labels.csv of a folder of scans, whose fits go into `out`."""

    def __init__(self, file: Path, tasks: list[Task], out: Path) -> None:
        self.file, self._tasks, self._out = file, tasks, out
        self._listing = listing = read_labels_csv(file)
        by_file = {identity(task.input): task for task in tasks}
        self._listed = [by_file.get(identity(listing.root / path)) for path in listing.paths]
        self._columns = dict(listing.columns)
        if listing.subject_column:
            self._columns = {listing.subject_column: listing.subjects, **self._columns}

    @classmethod
    def of(cls, scans: Sequence[PathLike], tasks: list[Task], out: Path) -> "ScanLabels | None":
        """None unless `scans` is one folder, which has labels."""
        if len(scans) != 1 or not Path(scans[0]).is_dir():
            return None
        file = find_labels_csv(Path(scans[0]))
        return cls(file, tasks, out) if file else None

    def people(self) -> list[list[Task]]:
        """All the tasks by subject. The scan that is most at rest leads each."""
        people: dict[str | Path, list[Task]] = {}
        placed = set()
        for row in sorted(range(len(self._listed)), key=self._activity):
            if (task := self._listed[row]) and task.input not in placed:
                placed.add(task.input)
                people.setdefault(self._listing.subjects[row] or task.input, []).append(task)
        return [*people.values(), *([task] for task in self._tasks if task.input not in placed)]

    def check(self, guard: OutputGuard) -> None:
        """Refuse to replace tables that hold anything but what an earlier run of this wrote."""
        labels, left_out = self._out / LABELS, self._out / LEFT_OUT
        if identity(labels) == identity(self.file):
            raise InputError(
                f"{labels} is an input, which is never overwritten. Choose another -o."
            )
        ours = {tuple(row) for row in self._rows({task.input for task in self._tasks})}
        if not (labels.is_file() and {tuple(row) for row in _read(labels)} <= ours):
            guard.check(labels)
        if not (left_out.is_file() and _read(left_out)[:1] == [["scan", "reason"]]):
            guard.check(left_out)

    def write(self, outcomes: list[Outcome]) -> None:
        fitted = {outcome.input for outcome in outcomes if not outcome.error}
        _write(self._rows(fitted), self._out / LABELS)
        listed = {task.input for task in self._listed if task}
        left_out = [
            [_as_text(outcome.input), outcome.error or f"It has no row in {self.file}."]
            for outcome in outcomes
            if outcome.error or outcome.input not in listed
        ]
        left_out += [
            [_as_text(self._listing.root / path), "There is no such mesh in the folder."]
            for path, task in zip(self._listing.paths, self._listed, strict=True)
            if task is None
        ]
        _write([["scan", "reason"], *left_out], self._out / LEFT_OUT)

    def _rows(self, fitted: set[Path]) -> list[list[str]]:
        rows = [["path", *self._columns]]
        for row, task in enumerate(self._listed):
            if task and task.input in fitted:
                path = Path(os.path.relpath(task.outputs[0], self._out)).as_posix()
                rows.append([_as_text(path), *(cells[row] for cells in self._columns.values())])
        return rows

    def _activity(self, row: int) -> tuple[int, int]:
        """Least for a scan that is called neutral, or else has the most action units at zero."""
        cells = [cells[row] for cells in self._listing.columns.values()]
        zeros = sum(bool(cell) and not cell.strip("0.,") for cell in cells)
        return -sum(cell in RESTING_NAMES for cell in cells), -zeros


def _as_text(path: PathLike) -> str:
    """The same file, under a name that a spreadsheet does not take for a formula."""
    return f"./{path}" if str(path).startswith(("=", "+", "-", "@")) else str(path)


def _read(path: Path) -> list[list[str]]:
    try:
        return list(csv.reader(io.StringIO(path.read_text("utf-8", "replace"))))
    except csv.Error:
        return [[]]


def _write(rows: list[list[str]], path: Path) -> None:
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
