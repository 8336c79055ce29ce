"""Numbers in text files."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gmapkit import _mesh_native
from gmapkit.errors import InputError

SIGNIFICANT_DIGITS = 9


class Words(NamedTuple):
    """A text's words: their values (NaN if no number), first bytes, and which begin a line."""

    data: bytes
    values: np.ndarray
    offsets: np.ndarray
    line_starts: np.ndarray

    def numbers(self, indices: np.ndarray) -> np.ndarray:
        return finite(self.values[indices], self.offsets[indices], self.data)

    def integers(self, indices: np.ndarray) -> np.ndarray:
        values = self.values[indices]
        whole = (values == np.rint(values)) & (np.abs(values) < 2**31)
        if not whole.all():
            line = describe_line(self.data, self.offsets[indices[~whole][0]])
            raise InputError(f"{line} lacks a whole number where a count or an index belongs.")
        return values.astype(np.int64)


def scan_words(data: bytes, begin: int) -> Words:
    return Words(data, *_mesh_native.scan_words(data, begin))


def finite(values: np.ndarray, offsets: np.ndarray, data: bytes) -> np.ndarray:
    """`values`, read at `offsets` of `data`, unless one of them is not a finite number."""
    good = np.isfinite(values)
    if not good.all():
        raise InputError(
            f"{describe_line(data, offsets[~good][0])} lacks a finite number where a coordinate "
            "belongs. Numbers need spaces between them and a point, not a comma, for decimals."
        )
    return values


def describe_line(data: bytes, offset: int) -> str:
    start = max(data.rfind(b"\n", 0, offset), data.rfind(b"\r", 0, offset)) + 1
    number = 1 + max(data.count(b"\n", 0, start), data.count(b"\r", 0, start))
    text = re.split(rb"[\r\n]", data[start : start + 60])[0].decode(errors="replace")
    return f"Line {number} ({text!r})"


def decimals_for(values: np.ndarray) -> int:
    """Decimal places that resolve a billionth of the values' range, whatever their unit."""
    extent = float(np.ptp(np.ascontiguousarray(values.T), axis=1).max())
    return min(max(SIGNIFICANT_DIGITS - math.ceil(math.log10(extent or 1)), 0), 18)


def format_rows(prefix: str, rows: np.ndarray, decimals: int) -> bytes:
    """One line for each of `rows`: the prefix, then its numbers."""
    line = (prefix + " ".join("0" * rows.shape[1]) + "\n").encode()
    columns = len(prefix) + 2 * np.arange(rows.shape[1])
    offsets = len(line) * np.arange(len(rows))[:, None] + columns
    return _mesh_native.replace_words(line * len(rows), offsets, rows, np.full(rows.size, decimals))


def format_polygons(sizes: np.ndarray, line: Callable[[int], str], values: np.ndarray) -> bytes:
    """One line for each polygon: the %-format `line(size)`, filled from `values` in turn."""
    lines = {size: line(size) + "\n" for size in np.unique(sizes).tolist()}
    return (
        "".join(map(lines.__getitem__, sizes.tolist())) % tuple(values.ravel().tolist())
    ).encode()
