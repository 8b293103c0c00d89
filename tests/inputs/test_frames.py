import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import boostkit
from boostkit.inputs.conversion import prepare_prediction_data
from boostkit.inputs.string_encoding import MAX_DISTINCT_STRINGS, MIN_ROWS, factorize_strings
from tests.support.conversion import convert_training_data

NAN = np.nan
LIBRARIES = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow in chunks": lambda columns: pa.Table.from_batches(pa.table(columns).to_batches(1)),
}
NOON = dt.datetime(1970, 1, 2, 12)
UTC_PLUS_6 = dt.timezone(dt.timedelta(hours=6))
# Two values, the numbers that they become, and the column's entry in Schema.temporal.
KINDS = {
    "floats": ([0.1, -2.0], [0.1, -2], None),
    "integers": ([2**40 + 1, -3], [2**40 + 1, -3], None),
    "booleans": ([True, False], [1, 0], None),
    "decimals": ([Decimal("1.5"), Decimal("2.0")], [1.5, 2], None),
    "text": (["é", ""], [1, 0], None),
    "dates": ([dt.date(1970, 1, 3), dt.date(1969, 12, 31)], [2, -1], "datetime"),
    "datetimes": ([NOON, dt.datetime(1969, 12, 31, 18)], [1.5, -0.25], "datetime"),
    "zoned": ([NOON.replace(tzinfo=UTC_PLUS_6)] * 2, [1.25, 1.25], "datetime"),
    "durations": ([dt.timedelta(hours=36), dt.timedelta(hours=-6)], [1.5, -0.25], "duration"),
    "times": ([dt.time(6), dt.time(18)], [0.25, 0.75], "time"),
}


@pytest.fixture(params=LIBRARIES)
def create_frame(request):
    return LIBRARIES[request.param]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_missing", [0, 1])
def test_column_conversion_is_library_independent(create_frame, kind, n_missing):
    values, numbers, temporal = KINDS[kind]
    frame = create_frame({"c": values * 2 + [None] * n_missing})
    matrix, schema = convert_training_data(frame)
    assert_array_equal(matrix[:, 0], numbers * 2 + [NAN] * n_missing)
    assert schema.temporal.get(0) == temporal
    assert_array_equal(prepare_prediction_data(frame, schema), matrix)
    assert prepare_prediction_data(frame[:0], schema).shape == (0, 1)
    assert np.isnan(prepare_prediction_data(create_frame({"c": [None, None]}), schema)).all()


@pytest.mark.parametrize("kind", KINDS)
def test_declared_categories_are_library_independent_scalars(create_frame, kind):
    columns = {"c": KINDS[kind][0] * 2 + [None]}
    expected, expected_schema = convert_training_data(pa.table(columns), ["c"])
    matrix, schema = convert_training_data(create_frame(columns), ["c"])
    assert schema == expected_schema
    assert {type(value) for value in schema.categories[0]} <= {str, int, float, bool}
    assert_array_equal(np.isnan(matrix[:, 0]), [False] * 4 + [True])
    assert_array_equal(matrix, expected)


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_datetime_conversion_is_unit_independent(unit):
    timestamps = pd.Series(pd.date_range("2021-03-04 05:06:07", periods=50, freq="1001s"))
    expected, schema = convert_training_data(pd.DataFrame({"c": timestamps.astype(object)}))
    assert_array_equal(
        prepare_prediction_data(timestamps.dt.as_unit(unit).to_frame("c"), schema), expected
    )


def test_category_codes_in_another_order_give_the_same_matrix():
    values = ["b", "a", None, "c", "a", "b", "c"]
    expected, schema = convert_training_data(pd.DataFrame({"c": values}))
    chunks = [pa.array(chunk).dictionary_encode() for chunk in (values[:3], values[3:])]
    for frame in (
        pd.DataFrame({"c": pd.Categorical(values, ["unused", "c", "b", "a"])}),
        pl.DataFrame({"c": values}, {"c": pl.Enum(["c", "unused", "b", "a"])}),
        pl.DataFrame({"c": values}, {"c": pl.Categorical}),
        pa.table({"c": pa.chunked_array(chunks)}),
        pa.table({"c": pa.array(values, pa.string_view())}),
    ):
        assert convert_training_data(frame)[1] == schema
        assert_array_equal(prepare_prediction_data(frame, schema), expected)


def test_nan_among_declared_codes_is_missing(create_frame):
    matrix, schema = convert_training_data(
        create_frame({"c": [7.0, 7.0, 3.0, 3.0, NAN, NAN, None]}), ["c"]
    )
    assert schema.categories == {0: (3, 7)}
    assert_array_equal(matrix[:, 0], [1, 1, 0, 0, NAN, NAN, NAN])
    assert_array_equal(prepare_prediction_data(create_frame({"c": [7, 3]}), schema), [[1], [0]])


def test_intervals_are_categories():
    _, schema = convert_training_data(pd.DataFrame({"c": pd.cut([1, 1, 7, 7], [0, 5, 10])}))
    assert schema.categories == {0: ("(0, 5]", "(5, 10]")}


def test_columns_are_matched_by_name_and_unseen_categories_have_other_code(create_frame):
    _, schema = convert_training_data(create_frame({"n": [1, 2, 3, 4], "t": list("aabb")}))
    new_data = create_frame({"extra": [[1], [2]], "t": ["b", "new"], "n": [5, 6]})
    assert_array_equal(prepare_prediction_data(new_data, schema), [[5, 1], [6, -1]])
    with pytest.warns(UserWarning, match="valid feature names"):
        matrix = prepare_prediction_data([[5, "b"], [6, None]], schema)
    assert_array_equal(matrix, [[5, 1], [6, NAN]])
    with pytest.raises(ValueError, match=r"lacks.*'t'"):
        prepare_prediction_data(create_frame({"n": [1]}), schema)


@pytest.mark.parametrize(
    ("fitted", "new_data"), [(1.5, "1.5"), ("1", 1), (NOON, 1.5), (1.5, NOON), (NOON, "1970-01-02")]
)
def test_changed_column_kind_error_names_column(create_frame, fitted, new_data):
    _, schema = convert_training_data(create_frame({"age": [fitted] * 4}))
    with pytest.raises(TypeError, match="column 'age' held"):
        prepare_prediction_data(create_frame({"age": [new_data]}), schema)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame([[1, 2]] * 2, columns=["twice", "twice"]), "twice"),
        (pa.table([[1, 2], [1, 2]], names=["twice", "twice"]), "twice"),
        (pd.DataFrame([[1, 2]] * 2, columns=[1, "1"]), "named '1'"),
        (pd.DataFrame({"c": [1.5, "?"]}), "'c' mixes"),
        (pd.DataFrame({"c": [[1], [2]]}), "'c' must hold"),
        (pl.DataFrame({"c": [[1], [2]]}), "'c' must hold"),
        (pd.DataFrame({"c": [1j, 2j]}), "'c' must hold"),
        (pl.DataFrame({"c": [2**60, 2**60 + 1, None]}), "'c' holds integers beyond"),
        (pl.LazyFrame({"c": [1, 2]}), "collect"),
        (pd.DataFrame({"c": []}), "no rows"),
    ],
)
def test_invalid_frame_error_names_cause(frame, message):
    with pytest.raises((TypeError, ValueError), match=message):
        convert_training_data(frame)


def test_fit_accepts_string_columns_and_native_label_series(create_frame):
    frame = create_frame({"t": list("abcabc"), "none": [None] * 6})
    labels = ["yes", "no", "yes"] * 2
    model = boostkit.fit(frame, create_frame({"y": labels})["y"])
    assert model.feature_names == ("t", "none")
    assert model.hypotheses[0].categories in (("a", "c"), ("b",))
    assert model.predict(frame).tolist() == labels


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
@pytest.mark.parametrize("missing_values", [[], [None]])
@pytest.mark.parametrize("last", ["", "é", "x" * 9])
def test_factorize_strings_round_trips(kind, missing_values, last):
    # Strings of every length that differ in one byte, wherever it is.
    pool = [
        "x" * index + "\0" + "x" * (size - index) for size in range(40) for index in range(size + 1)
    ]
    pool += ["x" * size for size in range(40)] + missing_values
    values = [*missing_values, *np.random.default_rng(0).choice(np.array(pool, object), 4000), last]
    single_chunk = pa.chunked_array([values], kind)
    for chunks in (
        single_chunk,
        single_chunk[3:],
        pa.chunked_array([values[:50], values[50:]], kind),
    ):
        distinct, positions, *_ = factorize_strings(chunks)
        assert [[*distinct, None][index] for index in positions] == chunks.to_pylist()
        assert len(set(distinct)) == len(distinct)


@pytest.mark.parametrize("n_rare", [0, MAX_DISTINCT_STRINGS])
def test_long_string_column_conversion_is_library_independent(create_frame, n_rare):
    rare = [f"id{row}" for row in range(n_rare)]
    matrix, schema = convert_training_data(create_frame({"c": [None, "b", "a"] * MIN_ROWS + rare}))
    assert schema.categories == {0: ("a", "b")}
    assert_array_equal(matrix[:, 0], [NAN, 1, 0] * MIN_ROWS + [-1] * n_rare)


def test_pandas_na_is_missing_in_an_array_of_objects():
    values = pd.DataFrame({"a": pd.array([1, None]), "b": [0.5, 2]}).to_numpy()
    assert_array_equal(convert_training_data(values)[0], [[1, 0.5], [NAN, 2]])


def test_integers_of_128_bits_are_numbers():
    frame = pl.DataFrame({"a": pl.Series([1, None, -2], dtype=pl.Int128)})
    assert_array_equal(convert_training_data(frame)[0][:, 0], [1, NAN, -2])


def test_out_of_range_integer_is_matched_as_column_name():
    frame = pd.DataFrame({2020: [1, 2] * 2, 2021: [3, 4] * 2})
    assert convert_training_data(frame, categorical=[2021])[1].categories == {1: (3, 4)}


@pytest.mark.parametrize("labels", [[(1, 2), (3, 4)], [("a",), ("a", "b")], [-1, 2**63 + 1]])
def test_object_labels_round_trip_without_coercion(labels):
    X = [[0], [1]]
    assert boostkit.fit(X, pd.Series(labels, dtype=object)).predict(X).tolist() == labels


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("first", ["int8", "uint8", "int64", "uint64", "float32"])
@pytest.mark.parametrize("second", ["int16", "float16", "float64"])
def test_scores_are_independent_of_column_dtype_and_order(first, second):
    frame = pd.DataFrame(np.random.default_rng(0).integers(100, size=(200, 2)), columns=["a", "b"])
    model = boostkit.fit(frame, frame["a"] + 2 * frame["b"] > 150, n_rounds=10)
    expected = model.decision_function(frame.astype(float))
    mixed = frame.astype({"a": first, "b": second})
    assert_array_equal(model.decision_function(mixed), expected)
    assert_array_equal(model.decision_function(mixed[["b", "a"]]), expected)
