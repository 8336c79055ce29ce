"""From columns of text to a schema, and to label rows."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from gmapkit.data.schema import Attribute, Categorical, Numeric, Schema, name_key
from gmapkit.errors import InputError

MAX_VALUES = 256
MAX_WIDTH = 1024
_HIGHEST_CODE = 32
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?")
_THOUSANDS_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
# Names of columns whose whole numbers are amounts, and not codes.
AGE = re.compile(r"(^|[\W_])(ages?|years?|yrs)($|[\W_])(?!group|band|class|range|cat)")
ACTION_UNIT = re.compile(r"^(au|action_unit)_?\d")
_AMOUNT = re.compile(
    r"(^|[\W_])(amount|degree|intensity|rating|score|severity|strength)s?($|[\W_])"
)

Columns = Mapping[str, Sequence[str]]


def infer_schema(
    columns: Columns,
    categorical: Iterable[str] = (),
    numeric: Iterable[str] = (),
    ignore: Iterable[str] = (),
) -> Schema:
    """An attribute for each column that has two values or more and is not ignored.

    Numbers are numeric, unless they are codes: all the whole numbers from 0 or 1 up to at most
    32, in a column whose name does not mark them as amounts. Anything else is categorical. The
    three lists of names override that.
    """
    kinds: dict[str, str] = {}
    for kind, names in (("categorical", categorical), ("numeric", numeric), ("ignore", ignore)):
        for name in names:
            if name_key(name) not in columns:
                raise InputError(
                    f"--{kind} names no column: {name!r}. Choose from: {', '.join(columns)}."
                )
            if kinds.setdefault(name_key(name), kind) != kind:
                raise InputError(f"{name} is both --{kinds[name_key(name)]} and --{kind}.")
    found = (_infer(name, cells, kinds.get(name)) for name, cells in columns.items())
    schema = Schema(tuple(filter(None, found)))
    if schema.width > MAX_WIDTH:
        raise InputError(
            f"The attributes have {schema.width} values in all, and the limit is {MAX_WIDTH}. "
            "Leave some out with --ignore."
        )
    return schema


def encode_columns(columns: Columns, count: int, schema: Schema) -> np.ndarray:
    """(count, L) float32 rows. Attributes and values that only one side has are unknown."""
    rows = np.full((count, schema.width), np.nan, np.float32)
    for attribute, place in schema.places():
        cells = columns.get(name_key(attribute.name), [""] * count)
        index = {text: i for i, text in enumerate(dict.fromkeys(cells))}
        entries = np.full((len(index), attribute.width), np.nan, np.float32)
        if isinstance(attribute, Numeric):
            for text, number in _numbers(attribute.name, filter(None, index)).items():
                entries[index[text]] = attribute.scale(np.array(number))
        else:
            known = {name_key(value) for value in attribute.values}
            for text, i in index.items():
                if _value_key(text) in known:
                    entries[i] = attribute.encode(_value_key(text))
        rows[:, place] = entries[[index[text] for text in cells]]
    return rows


def cell_number(text: str) -> float | None:
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def _infer(name: str, cells: Sequence[str], kind: str | None) -> Attribute | None:
    texts = [text for text in dict.fromkeys(cells) if text]
    if kind == "ignore" or len(texts) < 2:
        return None
    number_count = sum(bool(_NUMBER.fullmatch(text)) for text in texts)
    # A few words among many numbers are slips, which `_numbers` reports, and not categories.
    if kind == "numeric" or (kind is None and number_count > max(len(texts) / 2, 1)):
        numbers = sorted(set(_numbers(name, texts).values()))
        if len(numbers) < 2:
            return None
        start = numbers[0]
        codes = start in (0, 1) and numbers == [start + step for step in range(len(numbers))]
        if len(numbers) > 2 and any(names.search(name) for names in (AGE, ACTION_UNIT, _AMOUNT)):
            codes = False
        if kind == "numeric" or not codes or numbers[-1] > _HIGHEST_CODE:
            return Numeric(name, numbers[0], numbers[-1])
    values = sorted({_value_key(text) for text in texts}, key=_natural_order)
    if len(values) > MAX_VALUES or (kind is None and len(values) == len(cells) > 64):
        raise InputError(
            f"Column {name} has {len(values)} different values, such as {texts[0]!r}: too many "
            f"for categories. Leave it out with --ignore {name}."
        )
    return Categorical(name, tuple(values)) if len(values) > 1 else None


def _numbers(name: str, texts: Iterable[str]) -> dict[str, float]:
    texts = list(texts)
    for text in texts:
        if not _NUMBER.fullmatch(text):
            raise InputError(
                f"Column {name} holds numbers, but also {text!r}. Correct or empty that cell, "
                f"or pass --categorical {name} or --ignore {name}."
            )
    with_comma = [text for text in texts if "," in text]
    if with_comma and all(map(_THOUSANDS_OR_DECIMAL.fullmatch, with_comma)):
        raise InputError(
            f"In column {name}, the comma in {with_comma[0]!r} could mark decimals or thousands. "
            "Write numbers with a decimal point and no thousands separator."
        )
    return {text: float(text.replace(",", ".")) for text in texts}


def _value_key(text: str) -> str:
    """One spelling for a category. Spreadsheets write the code 1 as 1.0 or 01 too."""
    code = re.fullmatch(r"\+?0*(\d+)([.,]0{1,2})?", text)
    return code[1] if code else name_key(text)


def _natural_order(value: str) -> tuple[float, str]:
    return (float(value) if value.isdecimal() else np.inf, value)
