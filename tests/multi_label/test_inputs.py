"""The forms of multi-label y, and the errors for invalid ones."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import boostkit

NAMES = ["rock", "jazz", "pop", "folk"]


@pytest.mark.parametrize(
    ("convert", "expected_classes"),
    [
        (lambda y: y.astype(bool), [0, 1, 2, 3]),
        (lambda y: np.asfortranarray(y, np.float32), [0, 1, 2, 3]),
        (np.ndarray.tolist, [0, 1, 2, 3]),
        (list, [0, 1, 2, 3]),
        (sparse.csr_array, [0, 1, 2, 3]),
        (sparse.coo_matrix, [0, 1, 2, 3]),
        (pd.DataFrame, [0, 1, 2, 3]),
        (lambda y: pd.DataFrame(y, columns=NAMES).astype({"rock": bool, "pop": "Int8"}), NAMES),
        (lambda y: pl.DataFrame(y, NAMES).cast({"jazz": pl.Boolean}), NAMES),
        (lambda y: pl.DataFrame(y, NAMES).to_arrow(), NAMES),
    ],
)
def test_forms_of_y_give_the_same_model(problem, convert, expected_classes):
    X, y = problem
    expected = boostkit.fit(X, y, n_rounds=5).decision_function(X)
    for arguments in [(X, convert(y)), (boostkit.Dataset(X, convert(y)),)]:
        model = boostkit.fit(*arguments, n_rounds=5)
        assert model.is_multi_label
        assert model.classes.tolist() == expected_classes
        assert_array_equal(model.decision_function(X), expected)
    assert y.flags.writeable


def test_single_column_is_two_classes(problem):
    X, y = problem
    model = boostkit.fit(X, y[:, :1], n_rounds=5)
    assert not model.is_multi_label
    assert model.predict(X).shape == (300,)


def test_columns_of_later_y_are_matched_by_name(problem):
    X, y = problem
    frame = pd.DataFrame(y, columns=NAMES)
    model = boostkit.fit(X, frame, n_rounds=5, eval_set=(X, frame[NAMES[::-1]]))
    assert_allclose(model.history.eval_error, model.history.train_error)
    assert_array_equal(model.weights(X, frame[NAMES[::-1]]), model.weights(X, y))
    with pytest.raises(ValueError, match=r"no column for the model's labels \['pop'\]"):
        model.weights(X, frame.rename(columns={"pop": "soul"}))
    with pytest.raises(ValueError, match="y has 3 columns, but the model has 4 labels"):
        boostkit.fit(X, y[:, :3], resume=model)
    with pytest.raises(ValueError, match="the model is multi-label"):
        boostkit.fit(X, y, eval_set=(X, y[:, 0]))
    with pytest.raises(ValueError, match="one value for each row"):
        boostkit.fit(X, y[:, 0], eval_set=(X, y))


@pytest.mark.parametrize("algorithm", ["discrete", "real", "gentle"])
@pytest.mark.parametrize("learner", ["stump", "tree"])
def test_constant_labels_are_predicted(problem, algorithm, learner):
    X, y = problem
    y[:, 1], y[:, 2] = 0, 1
    for columns in (slice(None), slice(1, 3)):
        model = boostkit.fit(X, y[:, columns], algorithm=algorithm, learner=learner, n_rounds=30)
        is_constant = np.ptp(y[:, columns], axis=0) == 0
        assert_array_equal(model.predict(3 * X)[:, is_constant], y[:, 1:3])


@pytest.mark.parametrize("value", [np.nan, np.inf, -1, 2, 0.5])
def test_invalid_value_is_located_unless_its_row_has_no_weight(problem, value):
    X, y = problem
    frame = pd.DataFrame(y, columns=NAMES, dtype=float)
    frame.loc[7, "pop"] = value
    weights = np.arange(300)
    for function in (boostkit.fit, boostkit.Dataset):
        with pytest.raises(ValueError, match=f"column 'pop' has {value:g} in row 7"):
            function(X, frame, sample_weight=weights)
    weights[7] = 0
    assert boostkit.fit(X, frame, sample_weight=weights, n_rounds=2).n_rounds == 2


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([[0, 1], [1]], "MultiLabelBinarizer"),
        ([["a", "b"], ["b", "a"]], "non-numeric"),
        ([[0, 1], [1, None]], "column 1 has nan in row 1"),
        (np.ma.masked_equal([[0, 1], [1, 1]], 0), "column 0 has nan in row 0"),
        (pd.DataFrame({"a": [0, 1], "b": [1, None]}, dtype="Int8"), "column 'b' has nan in row 1"),
        (pl.DataFrame({"a": [False, True], "b": [True, None]}), "column 'b' has nan in row 1"),
        (pd.DataFrame(np.eye(2), columns=["a", "a"]), "several columns named 'a'"),
        (np.eye(3), "X has 2 rows but y has 3"),
    ],
)
def test_malformed_y_is_rejected(y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        boostkit.fit([[0.0], [1.0]], y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithm": "samme"}, "use one of discrete, real, gentle"),
        ({"algorithm": "logit"}, "use one of discrete, real, gentle"),
        ({"algorithm": "mada"}, "use one of discrete, real, gentle"),
        ({"algorithm": "l2"}, "one value for each row"),
        ({"algorithm": "r2"}, "one value for each row"),
        ({"class_weight": "balanced"}, "class_weight does not apply to multi-label"),
        ({"subsample": "balanced"}, "does not support multi-label"),
    ],
)
def test_unsupported_options_are_rejected(problem, options, message):
    with pytest.raises(ValueError, match=message):
        boostkit.fit(problem[0], problem[1][:, :2], **options)
