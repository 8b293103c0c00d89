import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from boostkit.data.schema import Schema
from boostkit.inputs.conversion import prepare_prediction_data


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", ["C", "F"])
def test_floats_are_not_copied(dtype, order):
    X = np.ones((3, 2), dtype, order)
    assert np.shares_memory(prepare_prediction_data(X, Schema(2)), X)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, ">f8", object])
def test_other_dtypes_convert_to_native_floats(dtype):
    matrix = prepare_prediction_data(np.eye(2).astype(dtype), Schema(2))
    assert matrix.dtype in (np.float32, np.float64)
    assert_array_equal(matrix, np.eye(2))


@pytest.mark.parametrize("schema", [Schema(2), Schema(2, categories={1: (0, 1)})])
def test_masked_cells_are_missing(schema):
    X = np.ma.array([[5, 0], [6, 1]], mask=[[True, False], [False, True]])
    assert_array_equal(prepare_prediction_data(X, schema), [[np.nan, 0], [6, np.nan]])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([1, 2], "two-dimensional"),
        ([[1, 2], [3]], "equal length"),
        ([[1, 2, 3]], "3 columns.*fitted on 2"),
        ([["a", "b"]], "data frame"),
        ([[1j, 2]], "real numbers"),
        ([[2**60, 0], [2**60 + 1, 0]], "cannot distinguish"),
    ],
)
def test_invalid_array_error_names_cause(X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        prepare_prediction_data(X, Schema(2))


def test_array_input_imports_no_dataframe_library():
    script = """
import sys
from boostkit.data.schema import Schema
from boostkit.inputs.conversion import prepare_prediction_data
prepare_prediction_data([["a"]], Schema(1, categories={0: ("a",)}))
assert not {"narwhals", "pandas", "polars", "pyarrow"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
