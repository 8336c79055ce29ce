import numpy as np
import pytest

from gmapkit.data.columns import encode_columns, infer_schema
from gmapkit.data.schema import Categorical, Numeric, Schema
from gmapkit.errors import InputError
from gmapkit.models.translation.targets import parse_targets


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["smile", "", "jaw left", "jaw_left"], Categorical("x", ("jaw_left", "smile"))),
        (["31", "", "58", "19"], Numeric("x", 19, 58)),
        (["31,5", "58", "1,9e1"], Numeric("x", 19, 58)),
        (["0", "0.5", "1"], Numeric("x", 0, 1)),
        (["1", "0", "1.0"], Categorical("x", ("0", "1"))),
        ([str(k) for k in range(20, 0, -1)], Categorical("x", tuple(map(str, range(1, 21))))),
        ([str(k) for k in range(80)], Numeric("x", 0, 79)),
    ],
)
def test_the_kind_is_inferred(cells, expected):
    assert infer_schema({"x": cells}) == Schema([expected])


def test_overrides_and_constant_columns():
    columns = {"level": ["1", "2"], "year": ["2001", "2020"], "note": ["a", "b"], "site": ["a", ""]}
    schema = infer_schema(columns, categorical=["Year"], numeric=["level"], ignore=["note"])
    assert schema == Schema([Numeric("level", 1, 2), Categorical("year", ("2001", "2020"))])


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["31", "45", "5o"], {}, "but also '5o'"),
        (["1,234", "900", "12"], {}, "decimals or thousands"),
        ([f"note {k}" for k in range(100)], {}, "--ignore x"),
        (["a", "b"], {"numeric": ["x"]}, "but also 'a'"),
        (["a", "b"], {"ignore": ["y"]}, "Choose from: x"),
        (["a", "b"], {"ignore": ["x"], "numeric": ["x"]}, "both"),
    ],
)
def test_a_doubtful_column_is_refused(cells, options, message):
    with pytest.raises(InputError, match=message):
        infer_schema({"x": cells}, **options)


def test_what_the_schema_or_the_columns_lack_is_unknown():
    schema = Schema(
        [Categorical("mood", ("glad", "sad")), Numeric("age", 20, 60), Numeric("y", 0, 1)]
    )
    rows = encode_columns({"age": ["", "30"], "mood": ["sad", "bored"]}, 2, schema)
    np.testing.assert_array_equal(rows, [[0, 1, np.nan, np.nan], [np.nan, np.nan, -0.5, np.nan]])


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("age", 1, 30), ("au12", 0, 5), ("au_4_r", 0, 5), ("smile_intensity", 1, 3)],
)
def test_whole_numbers_that_are_named_as_amounts_are_numeric(name, low, high):
    cells = [str(k) for k in range(low, high + 1)]
    assert infer_schema({name: cells}) == Schema([Numeric(name, low, high)])


@pytest.mark.parametrize("name", ["smile", "age_group", "stage", "expression"])
def test_other_whole_numbers_can_be_asked_for_in_between(name):
    schema = infer_schema({name: ["0", "1", "2", "3"]})
    (target,) = parse_targets(schema, [f"{name}=1.25"])
    for attributes in (target.attributes, {name: 1.25}):
        np.testing.assert_allclose(schema.encode(attributes), [0, 0.75, 0.25, 0])
    with pytest.raises(InputError, match="Choose from: 0, 1, 2, 3"):
        schema.encode({name: 3.5})
