import io
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import arff

import boostkit
from boostkit.inputs.conversion import prepare_prediction_data
from boostkit.sklearn import AdaBoostClassifier
from tests.support.conversion import convert_training_data

FRAME = pd.DataFrame({"x": np.arange(40.0), "z": np.arange(40.0) % 3})
Y = FRAME["x"] > 20
ARFF = "@relation r\n@attribute x numeric\n@attribute c {a,b}\n@attribute y {p,n}\n@data\n"


def test_dicts_are_matched_by_name():
    schema = convert_training_data(pd.DataFrame({"n": [1, 2], "t": ["a", "b"]}))[1]
    rows = [{"t": "b", "n": 5, "extra": [1]}, {"n": None, "t": "a"}]
    for X in (rows, {"t": ["b", "a"], "n": np.array([5, np.nan])}):
        assert_array_equal(prepare_prediction_data(X, schema), [[5, 1], [np.nan, 0]])
    assert_array_equal(prepare_prediction_data({"t": "b", "n": 5}, schema), [[5, 1]])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"x0": 1}, "lacks.*'x1'"),
        ({"b": 1, "a": 2}, "lacks.*'x0'"),
        ([{"x0": 1, "x1": 2}, {"x0": 1}], "row 1 of X lacks 'x1'"),
        ({"x0": [1, 2], "x1": [3]}, "'x1' has shape"),
    ],
)
def test_invalid_dict_error_names_column(X, message):
    with pytest.raises(ValueError, match=message):
        prepare_prediction_data(X, convert_training_data(np.eye(2))[1])


def test_arff_array_is_read_as_a_frame():
    data = arff.loadarff(io.StringIO(ARFF + "1,a,p\n?,b,n\n3,a,?\n"))[0]
    matrix, schema = convert_training_data(data[["x", "c"]])
    assert (schema.names, schema.categories) == (("x", "c"), {1: ("a", "b")})
    assert_array_equal(matrix, [[1, 0], [np.nan, 1], [3, 0]])
    for y in (data["y"], pd.DataFrame(data)["y"]):
        with pytest.raises(ValueError, match=r"label b'\?'"):
            boostkit.fit(data[["x", "c"]], y)


@pytest.mark.parametrize("dense_columns", [{}, {"town": ["a", "b", None, "c"] * 25, "age": 7.5}])
def test_frame_of_sparse_columns_stays_sparse(dense_columns):
    values = sparse.random_array((100, 6), density=0.1, rng=0).toarray()
    dense = pd.DataFrame(values, columns=list("abcdef")).assign(flag=values[:, 0] > 0)
    frame = dense.astype(
        dict.fromkeys("abcdef", pd.SparseDtype(float, 0)) | {"flag": "Sparse[bool]"}
    )
    dense, frame = dense.assign(**dense_columns), frame.assign(**dense_columns)
    expected, expected_schema = convert_training_data(dense)
    matrix, schema = convert_training_data(frame)
    assert schema == expected_schema
    assert_array_equal(matrix.toarray(), expected)
    reordered = frame.assign(extra="text").iloc[:, ::-1]
    assert_array_equal(prepare_prediction_data(reordered, schema).toarray(), expected)


def test_nan_fill_value_is_missing():
    frame = pd.DataFrame({"a": pd.arrays.SparseArray([1, np.nan, 0])})
    assert_array_equal(convert_training_data(frame)[0][:, 0], [1, np.nan, 0])


def test_shuffled_index_is_rejected():
    shuffled = FRAME.sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="y has the index labels of X in another order"):
        boostkit.fit(shuffled, Y)
    with pytest.raises(ValueError, match="sample_weight has the index labels of X"):
        boostkit.fit(FRAME, Y, sample_weight=shuffled["x"])
    with pytest.raises(ValueError, match="eval_set: y has the index labels"):
        boostkit.fit(FRAME, Y, eval_set=(shuffled, Y))
    model = boostkit.fit(shuffled, Y.loc[shuffled.index])
    for method in (model.margins, model.weights):
        with pytest.raises(ValueError, match="index labels"):
            method(shuffled, Y)


def test_unrelated_indexes_and_estimators_match_by_position():
    assert_array_equal(boostkit.fit(FRAME, Y.set_axis(Y.index + 1)).predict(FRAME), Y)
    estimator = AdaBoostClassifier().fit(FRAME, Y.set_axis(Y.index[::-1]))
    assert_array_equal(estimator.predict(FRAME), Y)


@pytest.mark.parametrize("fit", [boostkit.fit, AdaBoostClassifier().fit])
@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, sparse.csr_array])
@pytest.mark.parametrize(("names", "expected_count"), [(["x", "z"], 1), ([0, 1], 0)])
def test_array_after_frame_warns_once(fit, convert, names, expected_count):
    model = fit(FRAME.set_axis(names, axis=1), Y)
    with warnings.catch_warnings(record=True, action="always") as records:
        assert_array_equal(model.predict(convert(FRAME.to_numpy())), Y)
    assert ["valid feature names" in str(r.message) for r in records] == [True] * expected_count


def test_repr_lists_ignored_columns():
    frame = FRAME.assign(id=[f"id{row}" for row in range(40)], one=1, town="a", nan=np.nan, no=None)
    frame["late"] = np.arange(40) == 39
    assert [line.strip() for line in repr(boostkit.fit(frame, Y)).splitlines()[4:8]] == [
        "ignored: 'id' (each level is one row or its copies: ids)",
        "ignored: 'one', 'town' (constant)",
        "ignored: 'nan', 'no' (all missing)",
        "ignored: 'z', 'late' (used by no split)",
    ]
