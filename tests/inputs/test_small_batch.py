"""A few rows of a frame, dict or CSR matrix get the same scores as in a large batch."""

import numpy as np
import pytest

import boostkit
from boostkit.inputs.conversion import prepare_prediction_data
from boostkit.inputs.small_batch import convert_small_batch

pd, sparse = pytest.importorskip("pandas"), pytest.importorskip("scipy.sparse")


def create_frame(n_rows=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "float": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
            "float32": rng.normal(size=n_rows).astype(np.float32),
            "integer": rng.integers(-5, 5, n_rows),
            "flag": rng.random(n_rows) < 0.5,
            "text": rng.choice(np.array(["red", "green", "blue", None]), n_rows),
            "code": pd.Categorical(rng.choice([10, 20, 30], n_rows)),
            "size": pd.Categorical(rng.choice(["S", "M", "L"], n_rows), ["S", "M", "L"], True),
            "id": [f"id{row}" if row % 7 else None for row in range(n_rows)],
            "empty": None,
        }
    )
    return X, rng.random(n_rows) < 0.5


@pytest.mark.parametrize("n_columns", [2, 3, 4, 9])
@pytest.mark.parametrize("form", ["pandas", "reordered", "polars", "dict"])
def test_rows_convert_as_in_a_large_batch(form, n_columns):
    X, y = create_frame()
    model = boostkit.fit(X.iloc[:, :n_columns], y, n_rounds=200)
    X.loc[3:5, "text"] = [" RED", "unseen", None]
    X = X.iloc[:, :n_columns]
    expected, expected_scores = prepare_prediction_data(X, model.schema), model.decision_function(X)
    for start, stop in [(row, row + 1) for row in range(30)] + [(0, 40)] * (form != "dict"):
        rows = X.iloc[start:stop, :: -1 if form == "reordered" else 1]
        if form == "polars":
            rows = pytest.importorskip("polars").from_pandas(rows)
        elif form == "dict":
            [rows] = rows.to_dict("records")
        matrix = convert_small_batch(rows, model.schema)
        np.testing.assert_array_equal(matrix, expected[start:stop])
        np.testing.assert_array_equal(model.decision_function(rows), expected_scores[start:stop])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"float": "text"}, TypeError, "held numbers in fit"),
        ({"text": 5}, TypeError, "held text"),
        ({"float": pd.Timestamp("2020-01-01")}, TypeError, "now holds dates"),
        ({"integer": [2**53, 2**53 + 1]}, ValueError, "beyond 2..53"),
    ],
)
def test_invalid_rows_keep_their_errors(change, error, message):
    X, y = create_frame()
    model = boostkit.fit(X, y, n_rounds=200)
    with pytest.raises(error, match=message):
        model.predict(X[:2].assign(**change))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8])
def test_csr_rows_match_dense_rows(dtype):
    rng = np.random.default_rng(1)
    X = (rng.normal(size=(300, 6)) * 20 * (rng.random((300, 6)) < 0.4)).astype(dtype)
    model = boostkit.fit(X, X.sum(axis=1) > 0, n_rounds=30)
    for n_rows in (1, 20):
        scores = model.decision_function(sparse.csr_array(X[:n_rows]))
        np.testing.assert_array_equal(scores, model.decision_function(X)[:n_rows])
    duplicates = sparse.csr_array((np.array([9, 4, 9], dtype), [2, 0, 2], [0, 3]), shape=(1, 6))
    assert model.decision_function(duplicates) == model.decision_function([[4, 0, 18, 0, 0, 0]])
    duplicates.indices[0] = 6
    with pytest.raises(ValueError, match=r"X\.indices must hold values from 0 to 5"):
        model.predict(duplicates)
