"""A pass through the main kernels. CI repeats it with NUMBA_BOUNDSCHECK=1."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import boostkit

pytestmark = pytest.mark.boundscheck


# The row counts straddle the widths of a mask word and of a prediction block.
@pytest.mark.parametrize("row_count", [63, 513, 20_001])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("learner", ["stump", "tree"])
def test_predictions_reproduce_the_training_error(learner, class_count, convert, row_count):
    random = np.random.default_rng(0)
    X = random.normal(size=(row_count, 9)) * (random.random((row_count, 9)) < 0.4)
    X[:, 0] = random.integers(0, 5, row_count)
    signal = X[:, 0] % 2 * 2 + X[:, 1] + random.normal(size=row_count)
    y = np.digitize(signal, [0.5, 1.5][: class_count - 1])
    X[random.random(X.shape) < 0.03] = np.nan
    model = boostkit.fit(convert(X), y, learner=learner, categorical=[0], n_rounds=20)
    assert np.mean(model.predict(convert(X)) != y) == pytest.approx(model.history.train_error[-1])
    assert_allclose(model.predict_proba(convert(X[:3])), model.predict_proba(convert(X))[:3])
