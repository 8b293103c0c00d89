"""The compact lowering of array subscripts, compared with NumPy."""

import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boostkit.runtime.jit import jit

MATRIX = np.arange(60.0).reshape(6, 10)


@jit
def take_subscripts(matrix, index, start, stop):
    return matrix[index, -1], matrix[index], matrix[start:stop], matrix[start:, index]


@pytest.mark.parametrize("matrix", [MATRIX, MATRIX.T, MATRIX[::-1, ::2]], ids=["C", "F", "strided"])
@given(index=st.integers(-5, 4), start=st.integers(-12, 12), stop=st.integers(-12, 12))
def test_subscripts_match_numpy(matrix, index, start, stop):
    arguments = matrix, index, start, stop
    np.testing.assert_equal(take_subscripts(*arguments), take_subscripts.py_func(*arguments))


def test_views_keep_their_base_alive_and_release_it():
    matrix = MATRIX.copy()
    reference_count = sys.getrefcount(matrix)
    views = take_subscripts(matrix, 1, 2, 4)
    assert sys.getrefcount(matrix) > reference_count
    del views
    assert sys.getrefcount(matrix) == reference_count


@jit
def assign_elements(integers, flags, value):
    integers[-1, np.uint8(1)], flags[-2] = value, value


def test_assignment_wraps_negative_index_and_casts_value():
    integers, flags = np.zeros((2, 2), np.int16), np.zeros(3, bool)
    assign_elements(integers, flags, 2.75)
    assert (integers.tolist(), flags.tolist()) == ([[0, 0], [0, 2]], [False, True, False])
