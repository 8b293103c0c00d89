"""L2Boost on real worker processes, against local fits of the same rows."""

import numpy as np
import pytest

import boostkit
import boostkit.dask
from tests.dask.helpers import (
    N_ROWS,
    assert_models_equal,
    make_dataset,
    persist_on_both_workers,
    to_dask_array,
)

OPTIONS = {"algorithm": "l2", "learning_rate": 0.5, "n_rounds": 8}


def make_regression_dataset():
    X, labels = make_dataset(5)
    return X, 10 + labels + np.random.default_rng(1).normal(0, 0.5, N_ROWS)


@pytest.mark.parametrize("learner", ["stump", "tree"])
def test_matches_local_model(client, learner):
    X, y = make_regression_dataset()
    weights = np.random.default_rng(2).integers(0, 4, N_ROWS)
    *rows, dask_weights = persist_on_both_workers(client, X, y, weights)
    actual = boostkit.dask.fit(*rows, sample_weight=dask_weights, learner=learner, **OPTIONS)
    assert_models_equal(
        actual, boostkit.fit(X, y, sample_weight=weights, learner=learner, **OPTIONS)
    )
    assert actual[:0].predict(X[:1]) == pytest.approx(np.average(y, weights=weights))
    predictions = boostkit.dask.predict(actual, to_dask_array(X)).compute()
    np.testing.assert_array_equal(predictions, actual.predict(X))


def test_workers_agree_on_pure_nodes_and_narrow_target_ranges(client):
    X, _ = make_dataset()
    X = X[np.argsort(X[:, 0], kind="stable")]
    y = 1e9 * (X[:, 0] > 0.6) + (X[:, 0] > 0.1) * (X[:, 2] > 0.5)
    options = OPTIONS | {"learner": "tree", "learning_rate": 1.0, "n_rounds": 1}
    actual = boostkit.dask.fit(*persist_on_both_workers(client, X, y), **options)
    np.testing.assert_allclose(actual.predict(X), y, 0, 1e-4)
    assert len(actual.ensemble.params) == len(boostkit.fit(X, y, **options).ensemble.params)


def test_early_stopping_pools_rows_of_all_workers(client):
    X, y = make_regression_dataset()
    options = OPTIONS | {"learner": "tree", "n_rounds": 100, "early_stopping": 3}
    X_train, y_train, *eval_set = persist_on_both_workers(client, X[::2], y[::2], X[1::2], y[1::2])
    actual = boostkit.dask.fit(X_train, y_train, eval_set=tuple(eval_set), **options)
    expected = boostkit.fit(X[::2], y[::2], eval_set=(X[1::2], y[1::2]), **options)
    assert (actual.stop_reason, actual.n_rounds) == ("early_stopping", expected.n_rounds)
    np.testing.assert_allclose(actual.history.eval_loss, expected.history.eval_loss)
    rmse = np.sqrt(np.mean((actual.predict(X[1::2]) - y[1::2]) ** 2))
    assert actual.history.eval_loss[-1] == pytest.approx(rmse)


def test_missing_target_is_rejected(client):
    X, y = make_regression_dataset()
    y[800] = np.nan
    with pytest.raises(ValueError, match=r"^y "):
        boostkit.dask.fit(to_dask_array(X), to_dask_array(y), **OPTIONS)
