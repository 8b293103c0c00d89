"""Properties shared by product and oblique stumps."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

import boostkit
from boostkit.kit import LEAF

pytestmark = pytest.mark.parametrize("name", ["product_stump", "oblique_stump"])


def make_mixed_dataset(n_rows=400, n_classes=2, seed=0):
    """Missing values, zeros, and categories in the last column."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5)) * (rng.random((n_rows, 5)) < 0.7)
    X[:, 4] = rng.integers(4, size=n_rows)
    score = X[:, 0] + X[:, 1] + X[:, 2] * (X[:, 4] % 2 - 0.5) + rng.normal(0, 0.5, n_rows)
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, score if n_classes is None else score.argsort().argsort() * n_classes // n_rows


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.integers(4, 80),
    n_classes=st.integers(2, 4),
    n_features=st.integers(1, 5),
)
def test_error_is_at_most_that_of_a_single_feature_stump(name, seed, n_rows, n_classes, n_features):
    X, y = make_mixed_dataset(n_rows, n_classes, seed)
    weights = np.random.default_rng(seed).random(n_rows) ** 4
    actual, plain = (
        boostkit.fit(X, y, learner=learner, sample_weight=weights, n_rounds=1)
        for learner in (boostkit.make_learner(name, n_features=n_features), "stump")
    )
    assert actual.history.error[0] <= plain.history.error[0] + 1e-12


@pytest.mark.parametrize("n_features", [2, 4])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("algorithm", ["discrete", "real", "gentle", "logit"])
def test_staged_errors_match_training_history(name, algorithm, n_classes, n_features):
    X, y = make_mixed_dataset(n_classes=n_classes)
    options = {"algorithm": algorithm, "categorical": [4], "n_rounds": 25}
    model = boostkit.fit(
        X, y, learner=boostkit.make_learner(name, n_features=n_features), **options
    )
    errors = [np.mean(item != y) for item in model.staged_predict(X)]
    np.testing.assert_allclose(errors, model.history.train_error)
    assert errors[-1] < errors[0]


def test_regression_fits_better_than_a_stump(name):
    X, y = make_mixed_dataset(n_classes=None)
    y = 100 + y + 4 * np.sign(np.nan_to_num(X[:, 0] * X[:, 1]))
    actual, plain = (
        np.mean((boostkit.fit(X, y, learner=item, algorithm="r2", n_rounds=1).predict(X) - y) ** 2)
        for item in (name, "stump")
    )
    assert actual < plain


@pytest.mark.parametrize("to_layout", [sparse.csr_array, sparse.csc_array, np.asfortranarray])
def test_result_is_independent_of_layout(name, to_layout):
    X, y = make_mixed_dataset()
    dense, other = (boostkit.fit(item, y, learner=name, n_rounds=15) for item in (X, to_layout(X)))
    np.testing.assert_allclose(other.decision_function(to_layout(X)), dense.decision_function(X))


def test_large_sparse_matrix_is_not_densified(name):
    rng, n = np.random.default_rng(0), 50_000
    values = rng.normal(size=(n, 2))
    X = sparse.hstack([sparse.csc_array(values), sparse.eye_array(n)], format="csc")
    y = values.sum(axis=1) > 0
    assert np.mean(boostkit.fit(X, y, learner=name, n_rounds=3).predict(X) != y) < 0.3


def test_sample_weight_equals_shuffled_repeated_rows(name):
    X, y = make_mixed_dataset()
    rng = np.random.default_rng(0)
    counts = rng.integers(4, size=len(y))
    rows = rng.permutation(np.repeat(np.arange(len(y)), counts))
    weighted = boostkit.fit(X, y, learner=name, sample_weight=counts, n_rounds=15)
    repeated = boostkit.fit(X[rows], y[rows], learner=name, n_rounds=15)
    np.testing.assert_allclose(weighted.decision_function(X), repeated.decision_function(X))


def test_model_is_invariant_to_threads_pickling_and_resume(name):
    X = np.random.default_rng(0).normal(size=(20_000, 20))
    y = X[:, 0] * X[:, 1] + X[:, 2:6].sum(axis=1) > 0
    whole = boostkit.fit(X, y, learner=name, n_rounds=20, n_threads=2)
    half = pickle.loads(pickle.dumps(boostkit.fit(X, y, learner=name, n_rounds=10, n_threads=1)))
    resumed = boostkit.fit(X, y, resume=half, n_rounds=10, n_threads=1)
    np.testing.assert_allclose(resumed.alphas, whole.alphas)


def test_covers_are_weight_fractions(name):
    X, y = make_mixed_dataset()
    weights = np.random.default_rng(0).random(len(y))
    model = boostkit.fit(X, y, learner=name, sample_weight=weights, algorithm="real", n_rounds=8)
    forest = model.ensemble.forest
    leaves = np.flatnonzero(forest.column == LEAF)
    by_cover = forest.cover[leaves] @ forest.values[forest.child[leaves], 0]
    assert by_cover == pytest.approx(np.average(model.decision_function(X), weights=weights))


@pytest.mark.parametrize("n_features", [0, 1001, 2.0, None])
def test_invalid_n_features_is_rejected(name, n_features):
    with pytest.raises((TypeError, ValueError), match="n_features"):
        boostkit.make_learner(name, n_features=n_features)


@pytest.mark.filterwarnings("ignore::boostkit.NoEdgeWarning")
@settings(max_examples=100)
@given(
    X=arrays(np.float64, st.tuples(st.integers(3, 12), st.integers(1, 4)), elements=st.floats()),
    n_classes=st.integers(2, 3),
    algorithm=st.sampled_from(["discrete", "real", "gentle"]),
)
def test_error_bound_holds_for_arbitrary_floats(name, X, n_classes, algorithm):
    y = np.arange(len(X)) % n_classes
    learner = boostkit.make_learner(name, n_features=3)
    model = boostkit.fit(X, y, learner=learner, algorithm=algorithm, n_rounds=6)
    errors = [np.mean(item != y) for item in model.staged_predict(X)]
    np.testing.assert_allclose(errors, model.history.train_error)
    assert (model.history.train_error <= model.history.bound + 1e-12).all()
