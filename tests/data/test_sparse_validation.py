import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import boostkit
from boostkit.data.validation import to_numeric_matrix
from boostkit.sklearn import AdaBoostClassifier

X = np.arange(1.0, 25.0).reshape(6, 4)
Y = [0, 0, 0, 1, 1, 1]


def set_items(items):
    def corrupt(values):
        values = values.copy()
        for index, value in items.items():
            values[index] = value
        return values

    return corrupt


def drop_last(values):
    return values[:-1]


COMPRESSED_CASES = [
    ("indptr", set_items({1: 10**8, -1: 0})),
    ("indptr", set_items({-1: 0})),
    ("indptr", set_items({-1: 10**8})),
    ("indptr", set_items({1: -1})),
    ("indptr", set_items({0: 1})),
    ("indptr", drop_last),
    ("indices", set_items({1: 10**8})),
    ("indices", set_items({1: -1})),
    ("indices", drop_last),
    ("indices", lambda values: values + 0.5),
    ("data", lambda values: values[None]),
]
CASES = [
    *((layout, *case) for layout in ("csr", "csc", "bsr") for case in COMPRESSED_CASES),
    ("coo", "row", set_items({1: 6})),
    ("coo", "col", set_items({1: -1})),
    ("coo", "col", drop_last),
    ("dia", "offsets", drop_last),
    ("dia", "offsets", set_items({0: 0})),
    ("dia", "offsets", set_items({0: 2**31 - 1})),
    ("lil", "rows", set_items({1: [0, 1, 2, 10**8]})),
    ("lil", "rows", set_items({1: [0]})),
    ("lil", "rows", drop_last),
]


@pytest.mark.parametrize("categorical", [None, [0]])
@pytest.mark.parametrize(("layout", "name", "corrupt"), CASES)
def test_invalid_array_is_named_in_fit_and_predict(layout, name, corrupt, categorical):
    matrix = sparse.csr_array(X).asformat(layout)
    setattr(matrix, name, corrupt(getattr(matrix, name)))
    estimator = AdaBoostClassifier(n_estimators=1, categorical=categorical).fit(X, Y)
    for call in (
        lambda: boostkit.fit(matrix, Y, categorical=categorical),
        lambda: boostkit.fit(X, Y, categorical=categorical, eval_set=(matrix, Y)),
        lambda: estimator.model_.predict(matrix),
        lambda: estimator.predict(matrix),
        lambda: estimator.fit(matrix, Y),
    ):
        with pytest.raises(ValueError, match=rf"X\.{name} "):
            call()


@pytest.mark.parametrize("dense", [X, np.zeros((6, 4))])
@pytest.mark.parametrize("layout", ["csr", "csc", "bsr", "coo", "dia", "lil", "dok"])
def test_valid_matrix_is_accepted(layout, dense):
    assert_array_equal(to_numeric_matrix(sparse.csr_array(dense).asformat(layout)).toarray(), dense)
