import datetime as dt
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import boostkit
from boostkit.inputs.conversion import prepare_prediction_data
from tests.support.conversion import convert_training_data

pytestmark = pytest.mark.filterwarnings("error")


def infer_schema(values, categorical=None):
    return convert_training_data(pd.DataFrame({"c": values}), categorical)[1]


def encode_values(values, schema):
    return prepare_prediction_data(pd.DataFrame({"c": values}), schema)[:, 0]


@pytest.mark.parametrize(
    ("fitted", "variant"),
    [
        ("Yes", "yes"),
        ("Yes", " Yes\N{NO-BREAK SPACE}"),
        ("Café", "Cafe\N{COMBINING ACUTE ACCENT}"),
        ("True", "TRUE"),
        ("101", "101.0"),
        ("101.0", "101"),
    ],
)
def test_values_match_after_normalization(fitted, variant):
    schema = infer_schema([fitted, "~"])
    assert_array_equal(encode_values([variant, fitted, "new", None], schema), [0, 0, -1, np.nan])
    old_schema = replace(schema, other_is_missing=True)
    assert_array_equal(encode_values([variant, fitted], old_schema), [np.nan, 0])


def test_different_codes_do_not_match():
    assert_array_equal(encode_values(["7", "v1.0", "10.5"], infer_schema(["007", "v1", "10"])), -1)


def test_pruned_or_pooled_level_is_not_captured_by_a_listed_one():
    schema = infer_schema(["us", "us", "US", *map("id{}".format, range(40))])
    assert schema.categories == {0: ("us",)}
    assert_array_equal(encode_values(["us", "US"], schema), [0, -1])


def test_schema_fields_survive_saving(tmp_path):
    frame = pd.DataFrame({"c": ["us", "US"] * 2, "constant": 1})
    model = boostkit.fit(frame, [0, 1] * 2)
    model.save(tmp_path / "model.json")
    for restored in (boostkit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert restored.schema.exact_match == restored.schema.low_cardinality == {0}
        assert restored.schema.ignored == {1: "constant"}


@pytest.mark.parametrize("text", ["2021-03-04 10:00:00", "04/03/2021", "2021-03-04T00:00:00"])
def test_dates_are_rejected_for_a_column_fitted_on_text(text):
    with pytest.raises(TypeError, match=r"column 'c' held text.*now holds dates"):
        encode_values([dt.datetime(2021, 3, 4, 10)], infer_schema([text] * 2))


def test_dates_match_iso_dates():
    schema = infer_schema(["2021-03-04", "2021-03-05"])
    assert_array_equal(encode_values(pd.to_datetime(["2021-03-05", "2022-01-01"]), schema), [1, -1])


def test_large_batch_without_a_known_value_warns():
    schema = infer_schema(["Yes", "No"])
    with pytest.warns(UserWarning, match="no value of column 'c'.*'Y'") as records:
        encode_values(["Y", "N", None] * 50, schema)
    assert records[0].filename == __file__
    for values in (["Y"] * 99, ["Y"] * 200 + ["No"], [None] * 200 + ["Y"]):
        assert encode_values(values, schema).shape == (len(values),)


def test_new_values_of_a_high_cardinality_column_do_not_warn():
    schema = infer_schema([f"user{row % 40}" for row in range(80)])
    pruned = replace(schema, categories={0: schema.categories[0][:3]})
    assert_array_equal(encode_values(["user99"] * 200, pruned), -1)


@pytest.mark.parametrize("bins", [[0, 5, 10, 20], [0.5, 5.25, 10, np.inf]])
@pytest.mark.parametrize("right", [True, False])
def test_intervals_fitted_in_pandas_match_in_arrow(bins, right):
    frame = pd.DataFrame({"c": pd.cut([12, 1, 7, np.nan], bins, right=right)})
    expected, schema = convert_training_data(frame)
    assert_array_equal(expected[:, 0], [2, 0, 1, np.nan])
    assert_array_equal(prepare_prediction_data(pa.table(frame), schema), expected)
    with pytest.raises(TypeError, match="column 'c'"):
        prepare_prediction_data(pl.DataFrame({"c": [{"left": 0, "right": 5}]}), schema)
