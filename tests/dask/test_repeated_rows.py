"""Rows that count more than once in a distributed fit: by weight, or as copies."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

import boostkit
import boostkit.dask
from tests.dask.helpers import N_ROWS, make_dataset, to_dask_array
from tests.training.test_duplicate_rows import create_noisy_table


@pytest.mark.parametrize(
    ("weights", "expected"),
    [([1, 1], False), ([0.5, 0.5], False), ([50, 50], True), ([0, 1], True)],
)
def test_has_sample_weight_matches_local_model(client, weights, expected):
    X, y = make_dataset()
    weights = np.where(np.arange(N_ROWS) < N_ROWS // 4, *weights)
    local = boostkit.fit(X, y, sample_weight=weights, n_rounds=1)
    X, y, weights = map(to_dask_array, (X, y, weights))
    distributed = boostkit.dask.fit(X, y, sample_weight=weights, n_rounds=1)
    assert local.has_sample_weight is distributed.has_sample_weight is expected


def test_copies_in_different_partitions_give_a_log_loss_below_the_prior(client):
    X, y = (np.concatenate([array] * 5) for array in create_noisy_table(600))
    X_test, y_test = create_noisy_table(5000, seed=1)
    X, y = (to_dask_array(array, chunks=600) for array in (X, y))
    model = boostkit.dask.fit(X, y, learner="tree", n_rounds=200)
    assert log_loss(y_test, model.predict_proba(X_test)) < np.log(2)
