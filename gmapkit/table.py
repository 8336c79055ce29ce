"""Read CSV tables and lists of vertices as spreadsheets save them and people type them."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from gmapkit.errors import InputError

MAX_BYTES = 256 << 20
MAX_VERTEX_ROWS = 5_000_000
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 50
_CELL = re.compile(r"[^\s,;\[\]\"]+", re.ASCII)
# A spreadsheet's errors, such as #DIV/0! and #N/A, begin like a comment.
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A).*")
_GROUPED = re.compile(r"[-+]?\d{1,3}([., '])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")


def read_table(
    file: Path, column: str, example: str, spellings: re.Pattern[str] | None = None
) -> Iterator[tuple[int, list[str]]]:
    """Line numbers and trimmed cells of the header, then of each row that is not empty.

    The header is the first row that names `column`, or one of its `spellings` in lower case.
    `example` is a header to suggest.
    """
    names_it = (spellings or re.compile(re.escape(column))).fullmatch
    text = read_text(file)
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
    return bool(_COMMENT.match(cells[0]))


def read_vertex_table(
    file: Path, columns: tuple[str, ...], max_rows: int = MAX_VERTEX_ROWS, first: str = "vertex"
) -> list[list[float]]:
    """The numbers in the column `first` and then in `columns`. Other columns are ignored."""
    table = []
    for where, cells in read_columns(file, (first, *columns), max_rows):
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


def read_vertex_list(file: Path) -> np.ndarray:
    """Every number in the file as (K,), or (K, 2) if its rows are a vertex and its weight.

    With a header, the vertices are in the column `vertex` or `index`, and any weights in `weight`.
    """
    text = _COMMENT.sub("", read_text(file))
    words = {cell.strip(' "') for cell in re.split(f"[\n{_SEPARATORS}]", text.casefold())}
    if name := next((each for each in ("vertex", "index") if each in words), None):
        weighted = "weight" in words
        table = np.array(read_vertex_table(file, ("weight",) * weighted, first=name))
        return table if weighted else table[:, 0]
    lines = [(k, line.strip(' \t"')) for k, line in enumerate(text.splitlines(), 1) if line.strip()]
    title = ""
    while len(lines) > 1 and lines[0][0] <= _ROWS_ABOVE_HEADER and _is_title(*lines[:2]):
        title = lines.pop(0)[1]
    text = "\n".join(line for _, line in lines)
    if "," in text and all(re.fullmatch(r"[01](,\d+)?", word) for word in text.split()):
        raise InputError(f"{file} needs a point, not a comma, for decimals.")
    if "," in text and all(re.fullmatch(r"\d{1,3}(,\d{3})?", line) for _, line in lines):
        number, line = next(each for each in lines if "," in each[1])
        raise InputError(
            f"{file}, line {number}: {line} could be one vertex or two. Leave out the comma, or "
            "give each vertex a line."
        )
    rows = [
        [read_number(cell, f"{file}, line {number}") for cell in _cells(line)]
        for number, line in lines
    ]
    rows = [row for row in rows if row]
    pairs = len(rows) > 1 and all(len(row) == 2 and 0 <= row[1] <= 1 for row in rows)
    if pairs and max(row[0] for row in rows) > 1:
        return np.array(rows)
    if len(rows) > 2 and all(len(row) == 2 and row[0] == k for k, row in enumerate(rows)):
        return np.array(rows)[:, 1]  # pandas numbers its rows
    columns = len(re.split(f"[{_SEPARATORS}]", title))
    if len(rows) > 1 and columns > 1 and all(len(row) == columns for row in rows):
        raise InputError(f"{file} has {columns} columns. Name the one with the vertices `vertex`.")
    return np.array([number for row in rows for number in row])


def _is_title(line: tuple[int, str], following: tuple[int, str]) -> bool:
    """Words with no number, or with an empty row after them; or the header that pandas writes."""
    number, text = line
    if re.fullmatch(r"(?i)nan|inf|n/?a|#.*", text):
        return False
    is_apart = text[:1].isalpha() and following[0] > number + 1
    return is_apart or text == ",0" or not re.search(r"(?<![\w.])\d", text)


def _cells(line: str) -> list[str]:
    with_decimal_comma = re.fullmatch(r"(\d+)[;\t] *([01],\d+)", line)
    return list(with_decimal_comma.groups() if with_decimal_comma else _CELL.findall(line))


def read_text(file: Path) -> str:
    """As editors and spreadsheets save it: UTF-8, UTF-16 or Windows-1252."""
    from ftfy import guess_bytes

    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is larger than the limit of {MAX_BYTES >> 20} MB.")
    try:
        text = guess_bytes(file.read_bytes())[0]
    except UnicodeDecodeError as error:
        raise InputError(f'{file} is not text. Save it as "CSV UTF-8".') from error
    return io.StringIO(text.removeprefix("\ufeff"), newline=None).read()


def read_number(cell: str, where: str) -> float:
    text = unicodedata.normalize("NFKC", cell).replace("−", "-")
    if grouped := _GROUPED.fullmatch(text):  # with decimals too, so the thousands are sure
        text = text.replace(grouped[1], "")
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{where}: {cell[:40]!r} is not a number. Mend or remove the row.")
    return number
