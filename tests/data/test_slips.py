import pytest

from gmapkit.data.slips import mend_columns

AGES = ["21", "34", "40", "58", "63"]


@pytest.mark.parametrize(
    ("name", "others", "cell", "mended"),
    [
        ("gender", ["female", "male"], "f", "female"),
        ("sex", ["woman", "man"], "f", "woman"),
        ("gender", ["female", "male", "m"], "man", "male"),
        ("expression", ["neutral", "smile"], "n", "neutral"),
        ("age", AGES, "999", ""),
        ("age", ["30", "31"], "999.0", ""),
        ("age_(years)", AGES, "-1", ""),
        ("age", AGES, "1987", ""),
        ("bmi", ["19.5", "24", "31"], "-99", ""),
        ("height", ["158", "165", "171", "180", "190"], "1750", ""),
        ("au12", ["0", "1", "5"], "9", ""),
    ],
)
def test_a_slip_is_mended_and_named(name, others, cell, mended):
    columns, notes = mend_columns({name: [*others, cell]}, ())
    assert columns[name][-1] == mended
    assert f"{name} '{cell}' (1 row)" in "".join(notes)
    assert mend_columns({name: [*others, cell]}, [name]) == ({name: [*others, cell]}, [])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("gender", ["f", "m", "nonbinary"]),
        ("expression", ["smile", "sad", "s"]),
        ("viseme", ["a", "c", "o", "closed"]),
        ("age", [*AGES, "99", "0"]),
        ("age_months", ["3", "12", "60", "200"]),
        ("weight", ["55", "70", "99", "140"]),
        ("au12", ["0", "9", "40", "100"]),
    ],
)
def test_sound_labels_stay(name, cells):
    assert mend_columns({name: cells}, ()) == ({name: cells}, [])
