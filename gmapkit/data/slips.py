"""Labels that cannot be trained on as they stand: a second spelling, or a code for "unknown"."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from gmapkit.data.columns import ACTION_UNIT, AGE, Columns, cell_number

MAX_AGE = 120
MIN_OTHER_NUMBERS = 4
# A number stands apart if its gap to the others is so many times their whole range.
STRAY_GAPS, STRAY_CODE_GAPS = 10, 2
UNSCORED_ACTION_UNIT, MAX_ACTION_UNIT = 9, 5  # as FACS coders write them
_UNKNOWN_CODE = re.compile(r"-?9{2,}|-9")
_SYNONYMS = (("female", "woman", "women", "fem", "f", "w"), ("male", "man", "men", "m"))
_GENDER = re.compile(r"(^|_)(gender|sex)($|_)")


def mend_columns(
    columns: Columns, exempt: Collection[str]
) -> tuple[dict[str, list[str]], list[str]]:
    """The columns with such cells respelled or emptied, and a note on each."""
    mended, notes = {}, []
    for name, cells in columns.items():
        counts = Counter(filter(None, cells))
        changes = _respellings(name, list(counts)) | dict.fromkeys(_impossible(name, counts), "")
        changes = {} if name in exempt else changes
        mended[name] = [changes.get(cell, cell) for cell in cells]
        for old, new in changes.items():
            outcome = f"is read as {new!r}" if new else "is no real value, and is read as unknown"
            rows = f"{counts[old]:,} row{'s' * (counts[old] > 1)}"
            notes.append(f"{name} {old!r} ({rows}) {outcome}")
    return mended, notes


def _respellings(name: str, values: Sequence[str]) -> dict[str, str]:
    """Words for one gender become the fullest of them, and an initial becomes its one word."""
    changes: dict[str, str] = {}
    for synonyms in _SYNONYMS:
        present = [word for word in synonyms if word in values]
        if _GENDER.search(name) or synonyms[0] in present:
            changes |= dict.fromkeys(present[1:], next(iter(present), ""))
    initials = [value for value in values if len(value) == 1 and value.isalpha()]
    words = {initial: [v for v in values if v[1:] and v[0] == initial] for initial in initials}
    # Where letters are values of their own, as in a, b, c and "closed", some have no word.
    if all(len(found) == 1 for found in words.values()):
        changes = {initial: found[0] for initial, found in words.items()} | changes
    return {old: changes.get(new, new) for old, new in changes.items()}


def _impossible(name: str, counts: Counter[str]) -> list[str]:
    numbers = {text: n for text in counts if (n := cell_number(text)) is not None}
    if len(numbers) < 2:
        return []
    values = np.array(list(numbers.values()))
    stray = np.zeros(len(values), bool)
    if AGE.search(name):
        stray = values < 0
        # Unless the ages are in months or days.
        if np.median(values) <= MAX_AGE and not re.search("month|week|day", name):
            stray |= values > MAX_AGE
    elif (
        ACTION_UNIT.search(name)
        and (values[values != UNSCORED_ACTION_UNIT] <= MAX_ACTION_UNIT).all()
    ):
        stray = values == UNSCORED_ACTION_UNIT
    coded = np.array([bool(_UNKNOWN_CODE.fullmatch(f"{value:.15g}")) for value in values])
    stray |= coded & _apart(values, values[~coded & ~stray], STRAY_CODE_GAPS)
    usual = np.sort(values[~stray])
    if len(usual) > MIN_OTHER_NUMBERS:
        stray |= _apart(values, usual[:-1], STRAY_GAPS) | _apart(values, usual[1:], STRAY_GAPS)
    return [text for text, wrong in zip(numbers, stray, strict=True) if wrong]


def _apart(values: np.ndarray, others: np.ndarray, gaps: float) -> np.ndarray:
    if len(others) < 2:
        return np.zeros(len(values), bool)
    reach = gaps * np.ptp(others)
    return (values > others.max() + reach) | (values < others.min() - reach)
