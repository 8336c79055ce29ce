"""The structure of a PLY file: its header, and where each element's values lie."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gmapkit.errors import InputError
from gmapkit.mesh.io.limits import check_claim
from gmapkit.mesh.io.patching import at_every_byte
from gmapkit.mesh.io.text import scan_words

MAX_HEADER_BYTES = 2**20
BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
TYPES = {
    **{"char": "i1", "short": "i2", "int": "i4", "float": "f4", "double": "f8"},
    **{"uchar": "u1", "ushort": "u2", "uint": "u4"},
    **{f"{kind}{8 * n}": f"{kind[0]}{n}" for kind in ("int", "uint") for n in (1, 2, 4, 8)},
    **{"float32": "f4", "float64": "f8"},
}


class Property(NamedTuple):
    name: str
    dtype: np.dtype
    length_dtype: np.dtype | None  # set for a list


class Column(NamedTuple):
    """Where one property's values start in each record, and how long each list is.

    Nearly always the records are equally long, and then `starts` is a range.
    """

    dtype: np.dtype
    starts: np.ndarray | range
    lengths: np.ndarray | None


@dataclass
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)


class PlyRecords:
    """`elements[element][property]` is a `Column`. Places count bytes, or in text, words."""

    def __init__(self, data: bytes) -> None:
        encoding, declared, body = _header(data)
        self.data = data
        self.words = scan_words(data, body) if encoding == "ascii" else None
        place, self._end = (0, len(self.words.values)) if self.words else (body, len(data))
        self.elements: dict[str, dict[str, Column]] = {}
        for element in declared:
            if element.count and element.properties:
                self.elements[element.name], place = self._locate(element, place)
        if self.words and place < self._end:
            raise InputError(
                f"It has {self._end - place:,} more values than its header declares. "
                "Mend the header's counts and properties, or export it again."
            )

    def values(self, column: Column) -> np.ndarray:
        """A property's values as they are stored, lists one after another."""
        source = self._source(column.dtype)
        if not isinstance(column.starts, range):
            return source[self.places(column)]
        shape = len(column.starts), 1 if column.lengths is None else column.lengths[0]
        steps = np.array([column.starts.step, self._width(column.dtype)]) * source.strides[0]
        return as_strided(source[column.starts.start :], shape, steps, writeable=False).reshape(-1)

    def integers(self, column: Column) -> np.ndarray:
        values = self.values(column)
        with np.errstate(invalid="ignore"):
            whole = values.astype(np.int32)
        if not np.array_equal(whole, values):
            if self.words:
                self.words.integers(self.places(column))  # names the line
            raise InputError("Its faces hold numbers that are not vertex indices.")
        return whole

    def places(self, column: Column) -> np.ndarray:
        """The place of each of `values(column)`."""
        _, starts, lengths = column
        if isinstance(starts, range):
            starts = np.arange(starts.start, starts.stop, starts.step)
        if lengths is None:
            return starts
        step = self._width(column.dtype)
        firsts = starts - step * (np.cumsum(lengths) - lengths)
        return np.repeat(firsts, lengths) + step * np.arange(lengths.sum())

    def _source(self, dtype: np.dtype) -> np.ndarray:
        return self.words.values if self.words else at_every_byte(self.data, dtype)

    def _width(self, dtype: np.dtype) -> int:
        return 1 if self.words else dtype.itemsize

    def _locate(self, element: Element, start: int) -> tuple[dict[str, Column], int]:
        min_size = sum(
            self._width(dtype if length is None else length)
            for _, dtype, length in element.properties
        )
        check_claim(element.count, (self._end - start) // min_size, f"{element.name!r} records")
        stride = self._walk(element, start, 1)[1] - start
        end = start + stride * element.count
        if end <= self._end and (columns := self._even_columns(element, start, stride)):
            return columns, end
        *starts, end = self._walk(element, start, element.count)
        return self._uneven_columns(element, np.array(starts)), end

    def _even_columns(self, element: Element, at: int, stride: int) -> dict[str, Column] | None:
        """The columns, if each record's lists are as long as the first record's."""
        columns, span = {}, stride * element.count
        for name, dtype, length_dtype in element.properties:
            length, lengths = 1, None
            if length_dtype is not None:
                stored = self._source(length_dtype)[at : at + span : stride]
                if not (stored == stored[0]).all():
                    return None
                length, at = int(stored[0]), at + self._width(length_dtype)
                lengths = np.broadcast_to(length, element.count)
            columns[name] = Column(dtype, range(at, at + span, stride), lengths)
            at += self._width(dtype) * length
        return columns

    def _uneven_columns(self, element: Element, at: np.ndarray) -> dict[str, Column]:
        columns = {}
        for name, dtype, length_dtype in element.properties:
            lengths = None
            if length_dtype is not None:
                lengths = self._source(length_dtype)[at].astype(np.int64)
                at = at + self._width(length_dtype)
            columns[name] = Column(dtype, at, lengths)
            at = at + self._width(dtype) * (1 if lengths is None else lengths)
        return columns

    def _walk(self, element: Element, at: int, count: int) -> list[int]:
        """Where each of `count` records starts, and where the last one ends."""
        steps = [
            (None, 0, self._width(dtype))
            if length_dtype is None
            else (self._source(length_dtype).item, self._width(length_dtype), self._width(dtype))
            for _, dtype, length_dtype in element.properties
        ]
        starts = [at]
        try:
            for _ in range(count):
                for length_at, head, width in steps:
                    length = 1 if length_at is None else int(length_at(at))
                    if length < 0:
                        raise ValueError(length)
                    at += head + length * width
                starts.append(at)
        except (IndexError, ValueError, OverflowError):
            at = self._end + 1
        if at > self._end:
            raise InputError(
                f"Its {element.name!r} records are cut short or damaged: copy or export it again."
            )
        return starts


def _header(data: bytes) -> tuple[str, list[Element], int]:
    head = data[:MAX_HEADER_BYTES]
    if not re.match(rb"(\xef\xbb\xbf)?\s*ply\s", head, re.IGNORECASE):
        raise InputError("It does not begin with `ply`, so it is not a PLY file.")
    last = re.search(rb"[\r\n][ \t]*end_header[ \t]*(\r\n|\r|\n)", head, re.IGNORECASE)
    if last is None:
        raise InputError("Its header has no `end_header` line. It is cut short or damaged.")
    declared = re.search(rb"[\r\n][ \t]*format\s+(\w+)", head[: last.start()], re.IGNORECASE)
    encoding = declared[1].decode().lower() if declared else ""
    if encoding not in BYTE_ORDERS:
        raise InputError(f"Its header needs a `format` line: {', '.join(BYTE_ORDERS)}.")
    order, elements = BYTE_ORDERS[encoding], []
    for line in head[: last.start()].splitlines():
        try:
            match line.decode("latin-1").lower().split():
                case ["element", name, count]:
                    elements.append(Element(name, int(count)))
                case ["property", "list", length, kind, name]:
                    types = (np.dtype(order + TYPES[t]) for t in (kind, length))
                    elements[-1].properties.append(Property(name, *types))
                case ["property", kind, name]:
                    elements[-1].properties.append(
                        Property(name, np.dtype(order + TYPES[kind]), None)
                    )
                case ["element" | "property", *_]:
                    raise ValueError(line)
        except (LookupError, ValueError):
            text = line[:60].decode("latin-1")
            raise InputError(f"The header line {text!r} is not valid PLY here.") from None
    return encoding, elements, last.end()
