"""Read CSV tables and lists of vertices as spreadsheets save them and people type them."""

import csv
import io
import math
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from gmapkit.errors import InputError

MAX_BYTES = 256 << 20
MAX_VERTEX_ROWS = 5_000_000
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 50


def read_table(
    file: Path, column: str, example: str, spellings: re.Pattern[str] | None = None
) -> Iterator[tuple[int, list[str]]]:
    """Line numbers and trimmed cells of the header, then of each row that is not empty.

    The header is the first row that names `column`, or one of its `spellings` in lower case.
    `example` is a header to suggest.
    """
    names_it = (spellings or re.compile(re.escape(column))).fullmatch
    _check_size(file)
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f'{file} is not UTF-8 text. Save it as "CSV UTF-8".') from error

    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        rows = ([cell.strip() for cell in row] for row in reader)
        try:
            candidates = islice(rows, _ROWS_ABOVE_HEADER)
            header = next((r for r in candidates if any(names_it(c.casefold()) for c in r)), None)
            if header is None:
                continue
            yield reader.line_num, header
            for cells in filter(any, rows):
                if "\n" in "".join(cells) and text.count('"') % 2:
                    raise csv.Error("a quotation mark above this line is never closed")
                yield reader.line_num, cells
            return
        except csv.Error as error:
            raise InputError(f"{file}, line {reader.line_num}: {error}.") from error
    raise InputError(
        f"{file} has no header with a {column!r} column. Begin it with a row like: {example}"
    )


def is_comment(cells: list[str]) -> bool:
    """A spreadsheet's errors, such as #DIV/0! and #N/A, begin like one."""
    return cells[0].startswith("#") and not re.fullmatch(r"#[A-Z/0]+[!?]|#N/A", cells[0])


def read_vertex_table(
    file: Path, columns: tuple[str, ...], max_rows: int = MAX_VERTEX_ROWS
) -> list[list[float]]:
    """The numbers in the column `vertex` and then in `columns`. Other columns are ignored."""
    table = []
    for where, cells in read_columns(file, ("vertex", *columns), max_rows):
        table.append([read_number(cell, where) for cell in cells])
        if not re.fullmatch(r"\+?[0-9]{1,9}([.,]00?)?", cells[0]):  # 7.000 may be 7000
            raise InputError(
                f"{where}: {cells[0][:40]!r} is not a vertex number. Write a whole number "
                "from 0, without a separator."
            )
    return table


def read_columns(
    file: Path, wanted: tuple[str, ...], max_rows: int
) -> Iterator[tuple[str, list[str]]]:
    """Where each row is, for a message, and its cells in the `wanted` columns."""
    rows = read_table(file, wanted[0], ",".join(wanted))
    _, header = next(rows)
    names = [cell.casefold() for cell in header]
    for name in wanted:
        if names.count(name) != 1:
            raise InputError(
                f"{file} needs exactly one column {name!r}, among the columns {', '.join(wanted)}."
            )
    places, count = [names.index(name) for name in wanted], 0
    for line, cells in rows:
        if cells == header or is_comment(cells):
            continue
        where = f"{file}, line {line}"
        if any(cells[len(names) :]):
            raise InputError(
                f"{where}: {len(cells)} cells under a header of {len(names)}. "
                "Write decimals with a point, or separate the columns with semicolons."
            )
        cells += [""] * len(names)
        yield where, [cells[place] for place in places]
        if (count := count + 1) > max_rows:
            raise InputError(f"{file} has more than the limit of {max_rows:,} rows.")
    if not count:
        raise InputError(f"{file} has a header and no rows. Add a row for each {wanted[0]}.")


def read_vertex_list(file: Path) -> list[float]:
    """Vertex indices or weights: a table's `vertex` column, or else every number in the file."""
    _check_size(file)
    text = re.sub(r"#.*", "", file.read_text("utf-8-sig", "replace"))
    if "vertex" in text.casefold():
        return [vertex for (vertex,) in read_vertex_table(file, ())]
    if "," in text and all(re.fullmatch(r"[01](,\d+)?", word) for word in text.split()):
        raise InputError(f"{file} needs a point, not a comma, for decimals.")
    return [
        read_number(cell, f"{file}, line {number}")
        for number, line in enumerate(text.splitlines(), 1)
        for cell in re.findall(r"[^\s,;\[\]\"]+", line)
    ]


def _check_size(file: Path) -> None:
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is larger than the limit of {MAX_BYTES >> 20} MB.")


def read_number(cell: str, where: str) -> float:
    try:
        number = float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{where}: {cell[:40]!r} is not a number. Mend or remove the row.")
    return number
