"""The weights of shape keys over time, from Live Link Face's CSV export or any such table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gmapkit.atomic import PathLike
from gmapkit.errors import InputError
from gmapkit.rigging.keys import shape_key
from gmapkit.table import is_comment, read_number, read_table

MAX_ROWS, MAX_COLUMNS = 250_000, 1000
MAX_WEIGHT, MAX_SECONDS = 5.0, 86_400
FRAME_RATES = (24, 25, 30, 50, 60, 120)
# A time column's names, the most exact first, with the seconds that its unit lasts.
TIME_COLUMNS = {
    r"(time(stamp)?|t)[ _(\[]*(ms|millis(econds)?)[)\]]?|ms|milliseconds": 0.001,
    r"(time(stamp)?|t)([ _(\[]*(s|secs?|seconds)[)\]]?)?|secs?|seconds|time[ _]?code": 1.0,
    r"frames?([ _]?(number|index|id))?": None,
}
TIME_COLUMN = re.compile("|".join(TIME_COLUMNS))
CLOCK = re.compile(r"(?:(\d{1,3}):)?(\d\d?):(\d\d?)(?:([.,]\d+)|[:;](\d{1,3}(?:[.,]\d+)?))?")
BOOKKEEPING = {"blendshapecount"}
NAMES_LISTED = 12


@dataclass(frozen=True, eq=False)
class Curves:
    name: str
    times: np.ndarray
    """(T,) seconds, rising from 0."""
    lines: list[int]
    columns: dict[str, Sequence[str]]
    """Cells as they were written. Only those that name a key need to be numbers."""
    notes: list[str]

    def of_keys(self, keys: Sequence[str]) -> tuple[dict[str, np.ndarray], list[str]]:
        """The (T,) weights of those `keys` that have a column, in any spelling, and notes."""
        spelled = {shape_key(name): name for name in self.columns}
        sources = {key: key if key in self.columns else spelled.get(shape_key(key)) for key in keys}
        weights = {key: self._numbers(name) for key, name in sources.items() if name}
        unused = [name for name in self.columns if name not in sources.values()]
        listed = ", ".join(unused[:NAMES_LISTED]) + " and more" * (len(unused) > NAMES_LISTED)
        if not weights:
            raise InputError(
                f"No column of {self.name} names a shape key. It has: {listed or 'only the time'}. "
                f"The keys have names such as {', '.join(sorted(keys)[:3])}."
            )
        notes = self.notes + [f"these columns name no key, and are unused: {listed}."] * bool(
            unused
        )
        largest = {key: np.abs(curve).max() for key, curve in weights.items()}
        if (most := max(largest.values())) > MAX_WEIGHT:
            # One stray value must not turn a whole take into percentages.
            values = np.abs(np.concatenate(list(weights.values())))
            if most > 100 * 2 or np.mean(values[values > 0] > 1.5) < 0.2:
                key = max(largest, key=largest.__getitem__)
                line = self.lines[np.abs(weights[key]).argmax()]
                raise InputError(
                    f"{self.name}, line {line}: {key} is {most:g}. Weights lie from 0 to 1, or "
                    "all from 0 to 100."
                )
            weights = {key: curve / 100 for key, curve in weights.items()}
            notes.append(f"the weights reach {most:g}, so they are read as percentages.")
        return weights, notes

    def _numbers(self, column: str) -> np.ndarray:
        """An empty cell has no keyframe, so it lies between its neighbours."""
        cells = self.columns[column]
        given = [row for row, cell in enumerate(cells) if cell]
        values = [
            read_number(cells[row].removesuffix("%"), f"{self.name}, line {self.lines[row]}")
            / (100 if cells[row].endswith("%") else 1)
            for row in given
        ]
        return np.interp(self.times, self.times[given], values) if given else 0 * self.times


def read_curves(path: PathLike, fps: float | None = None) -> Curves:
    """`fps` is the rate of frame numbers and timecodes. That of timecodes is otherwise inferred."""
    file = Path(path)
    if fps is not None and not 1 <= fps <= 1000:
        raise InputError(f"The frame rate must lie between 1 and 1,000, not {fps:g}.")
    rows = read_table(file, "time", "time,jawOpen,eyeBlinkLeft", TIME_COLUMN)
    _, header = next(rows)
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{file} has more than the limit of {MAX_COLUMNS:,} columns.")
    clock, unit = next(
        (index, unit)
        for pattern, unit in TIME_COLUMNS.items()
        for index, name in enumerate(header)
        if re.fullmatch(pattern, name.casefold())
    )
    used = [
        index
        for index, name in enumerate(header)
        if name
        and not TIME_COLUMN.fullmatch(name.casefold())
        and shape_key(name) not in BOOKKEEPING
    ]
    keys = [shape_key(header[index]) for index in used]
    if twice := next(
        (header[i] for i, key in zip(used, keys, strict=True) if keys.count(key) > 1), ""
    ):
        raise InputError(f"{file} has two columns for {twice}. Keep one.")
    lines, table = [], []
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(
                f"{file}, line {line}: {len(cells)} cells under a header of {len(header)}. "
                "Write decimals with a point, or separate the columns with semicolons."
            )
        cells += [""] * (len(header) - len(cells))
        # Live Link Face writes a row without weights while it sees no face.
        if cells != header and not is_comment(cells) and any(cells[i] for i in used):
            lines.append(line)
            table.append(cells)
        if len(table) > MAX_ROWS:
            raise InputError(f"{file} has more than the limit of {MAX_ROWS:,} rows.")
    if not table:
        raise InputError(f"{file} has no row of weights under its header. Add one for each frame.")

    if unit is None and fps is None:
        raise InputError(f"{file} counts frames. Give their rate with --fps, or add a time column.")
    times, notes = _seconds(file, lines, [row[clock] for row in table], unit, fps)
    if (steps := np.diff(times)).min(initial=0) < 0:
        line = lines[int((steps < 0).argmax()) + 1]
        raise InputError(f"{file}, line {line}: the time goes back. Sort the rows, or check --fps.")
    if times[-1] > MAX_SECONDS:
        raise InputError(
            f"{file} lasts more than a day. If it counts milliseconds, name it time_ms."
        )
    kept = np.flatnonzero(np.diff(times.astype(np.float32), append=np.inf) > 0).tolist()
    columns: dict[str, Sequence[str]] = {header[i]: [table[row][i] for row in kept] for i in used}
    return Curves(file.name, times[kept], [lines[row] for row in kept], columns, notes)


def _seconds(
    file: Path, lines: list[int], cells: list[str], unit: float | None, fps: float | None
) -> tuple[np.ndarray, list[str]]:
    """From the first row. A cell is a number, a clock's reading, or a timecode HH:MM:SS:FF.sub."""
    seconds, frames, notes = np.zeros(len(cells)), np.zeros(len(cells)), []
    for row, (line, cell) in enumerate(zip(lines, cells, strict=True)):
        if clock := CLOCK.fullmatch(cell):
            h, m, s, fraction, frames[row] = (float(n.replace(",", ".")) for n in clock.groups("0"))
            seconds[row] = 3600 * h + 60 * m + s + fraction
        elif unit is None:
            frames[row] = read_number(cell, f"{file}, line {line}")
        else:
            seconds[row] = unit * read_number(cell, f"{file}, line {line}")
    if fps is None and frames.any():
        # Only a take that passes a whole second shows its last frame number.
        least = frames.max() if np.ptp(seconds) else max(frames.max(), 59)
        fps = next((rate for rate in FRAME_RATES if rate > least), np.floor(least) + 1)
        notes.append(f"the timecodes are read at {fps:g} frames a second (--fps says otherwise).")
    times = seconds + frames / (fps or 1)
    times += MAX_SECONDS * np.cumsum(np.diff(times, prepend=0) < 60 - MAX_SECONDS)  # midnight
    return times - times[0], notes
