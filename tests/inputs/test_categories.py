import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import boostkit
from boostkit.data.targets import validate_targets
from boostkit.inputs.conversion import infer_categories, prepare_prediction_data
from boostkit.inputs.schema_inference import infer_schema, read_columns, summarize_partition
from boostkit.inputs.sources import open_source
from tests.support.conversion import convert_training_data
from tests.support.public_datasets import read_frame


def summarize_values(values, y, weights=None, regression=False):
    source = open_source(pd.DataFrame({"c": values}))
    targets = validate_targets(y, weights, len(y), regression=regression)
    return summarize_partition(source, read_columns(source, ["c"]), targets)


def infer_levels(*args, **options):
    return infer_schema([summarize_values(*args, **options)]).categories[0]


def test_tiny_table_still_splits():
    frame = pd.DataFrame({"c": list("aabb")})
    assert boostkit.fit(frame, [0, 0, 1, 1]).stop_reason == "perfect"


@pytest.mark.parametrize(("single_count", "expected_count"), [(32, 33), (33, 1)])
def test_single_row_levels_are_pooled_above_32(single_count, expected_count):
    values = ["a", "a", None, *map("id{}".format, range(single_count))]
    assert len(infer_levels(values, np.arange(len(values)) % 2)) == expected_count


def test_heavy_weights_do_not_make_categories_of_ids():
    y = np.random.default_rng(0).integers(2, size=2000)
    assert infer_levels(np.arange(2000), y, np.full(2000, 300)) == ()


def test_partitions_add_up_to_the_whole():
    levels = np.random.default_rng(0).integers(600, size=5000)
    parts = [summarize_values(part, part % 2) for part in np.array_split(levels, 7)]
    assert infer_schema(parts).categories[0] == infer_levels(levels, levels % 2) != ()


@pytest.mark.parametrize("repeat_count", [1, 5])
def test_id_column_changes_no_prediction(repeat_count):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(2000, 2)), columns=["u", "v"])
    y = frame["u"] + random.normal(size=2000) > 0
    frame, y = pd.concat([frame] * repeat_count), pd.concat([y] * repeat_count)
    with_ids = frame.assign(id=[f"id{row}" for row in frame.index])
    expected = boostkit.fit(frame, y).decision_function(frame)
    assert_array_equal(boostkit.fit(with_ids, y).decision_function(with_ids), expected)


def test_columns_of_an_array_can_be_declared():
    X = np.tile([10.0, 20.0, 30.0, np.nan], 5)[:, None]
    model = boostkit.fit(X, np.tile([1, 0, 1, 0], 5), categorical=[0])
    assert model.schema.categories == {0: (10, 20, 30)}
    assert model.n_rounds == 1
    assert model.predict([[30], [20], [10], [None]]).tolist() == [1, 0, 1, 0]


def test_declaring_an_unknown_column_is_an_error():
    with pytest.raises(ValueError, match="categorical names the column 'town'"):
        boostkit.fit(pd.DataFrame({"c": [0, 1]}), [0, 1], categorical="town")


def test_number_that_could_mean_two_columns_is_an_error():
    with pytest.raises(ValueError, match="write '2' or '1'"):
        boostkit.fit(pd.DataFrame({1: [0, 1], 2: [0, 1]}), [0, 1], categorical=[1])


@pytest.mark.parametrize("heavier", [0, 1])
@pytest.mark.parametrize("values", [["a", "a", "b", "b"], [1.0, 1.0, 2.0, 2.0]])
def test_if_training_had_none_a_missing_value_follows_the_heavier_side(values, heavier):
    y = np.array([0, 0, 1, 1])
    model = boostkit.fit(pd.DataFrame({"c": values}), y, sample_weight=1 + (y == heavier))
    assert model.predict(pd.DataFrame({"c": [None]})).tolist() == [heavier]


@pytest.mark.parametrize("dtypes", [(np.float32, np.float64), (np.float64, np.float32)])
def test_fractional_categories_of_another_precision_are_refused(dtypes):
    X, y = np.array([[0.1], [0.7], [0.5]] * 20), [0, 1, 1] * 20
    model = boostkit.fit(X.astype(dtypes[0]), y, categorical=[0])
    assert model.predict(X.astype(dtypes[0])).tolist() == y
    assert model.predict(np.array([[0.5], [0.3]], dtypes[1]))[0] == 1
    with pytest.raises(TypeError, match=r"near 0.1 .* precision"):
        model.predict(X.astype(dtypes[1]))


@pytest.mark.parametrize("repeat_count", [2, 5, 32])
def test_ids_of_repeated_rows_are_pooled(repeat_count):
    frame, _ = read_frame("german_credit")
    expected = convert_training_data(frame)[1].categories
    frame = frame.assign(id=[f"id{row}" for row in range(len(frame))])
    schema = convert_training_data(pd.concat([frame] * repeat_count))[1]
    assert schema.categories == {**expected, 20: ()}
    assert schema.ignored == {20: "ids"}


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_repeated_rows_with_missing_values_are_pooled_unless_declared(convert):
    X = np.c_[np.arange(100), np.random.default_rng(0).normal(size=(100, 2))]
    X[::3, 1] = np.nan
    X = np.tile(X, (3, 1))
    X[7, 2] += 1
    assert len(convert_training_data(convert(X), [0])[1].categories[0]) == 100
    columns = {"id": [f"id{value:g}" for value in X[:, 0]], "u": X[:, 1], "v": X[:, 2]}
    assert convert_training_data(columns)[1].categories == {0: ("id7",)}


@pytest.mark.parametrize("other_column", [None, "noise", "function of the code"])
def test_product_codes_are_not_ids(other_column):
    codes = np.arange(6000) % 600
    frame = pd.DataFrame({"code": [f"P{code}" for code in codes]})
    if other_column:
        noise = np.random.default_rng(0).normal(size=6000)
        frame["x"] = noise if other_column == "noise" else codes % 7
    assert len(convert_training_data(frame)[1].categories[0]) == 600


def test_levels_without_weight_are_not_listed():
    assert infer_levels(list("abc"), [0, 1, 1], [1, 0, 1]) == ("a", "c")


@pytest.mark.parametrize("level_count", [60, 4000])
def test_rare_and_unseen_levels_are_not_missing(level_count):
    agents = [f"agent{row % level_count}" for row in range(4000)] + [None] * 4000
    frame = pd.DataFrame({"agent": agents})
    model = boostkit.fit(frame, frame["agent"].notna())
    assert model.predict({"agent": ["agent1", "new", None]}).tolist() == [True, True, False]
    assert_array_equal(model.predict(frame), frame["agent"].notna())


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table])
def test_ordered_categorical_splits_by_its_declared_order(convert):
    levels = [f"level{index}" for index in np.random.default_rng(0).permutation(101)]
    column = pd.Categorical(levels[:100] * 3, levels, ordered=True)
    frame, y = convert(pd.DataFrame({"c": column})), column.codes >= 50
    model = boostkit.fit(frame, y, learner=boostkit.make_learner("stump", monotone={"c": 1}))
    assert (model.n_rounds, model.schema.categories) == (1, {0: tuple(levels)})
    assert_array_equal(model.predict(frame), y)
    assert np.isnan(prepare_prediction_data({"c": "new"}, model.schema)).all()


def test_polars_enum_is_unordered():
    schema = convert_training_data(pl.DataFrame({"c": ["b", "a"]}, {"c": pl.Enum(["b", "a"])}))[1]
    assert (schema.categories, schema.ordered) == ({0: ("a", "b")}, set())


def test_partitions_with_different_orders_are_rejected():
    columns = [pd.Categorical(list("ab"), list(order), ordered=True) for order in ("ab", "ba")]
    with pytest.raises(TypeError, match="'c' differs between partitions"):
        infer_schema([summarize_values(column, [0, 1]) for column in columns])


def test_infer_categories_omits_matched_and_zero_weight_levels():
    schema = convert_training_data({"c": ["Yes", "No"]})[1]
    targets = validate_targets([0, 1] * 3, [1, 1, 1, 1, 1, 0], 6, regression=False)
    new_data = {"c": ["Yes", "no", "maybe", "Maybe", None, "never"]}
    assert infer_categories(new_data, schema, targets) == {0: ("Maybe",)}


@pytest.mark.parametrize(
    "categorical", [[False, True], np.array([False, True]), ("b", 2), [("b", 2)]]
)
def test_categorical_accepts_masks_and_multiindex_tuples(categorical):
    frame = pd.DataFrame({("a", 1): [1, 2], ("b", 2): [3, 4]})
    assert convert_training_data(frame, categorical)[1].categories == {1: (3, 4)}


def test_mask_of_wrong_length_is_rejected():
    with pytest.raises(ValueError, match="categorical is a Boolean mask of length 1"):
        convert_training_data(np.eye(2), [True])
