"""Regularized categorical splits: real effects are learned, and noise and ids are not."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import boostkit
from boostkit.testing import verify
from tests.support.public_datasets import read_frame, read_high_cardinality_split


def create_code_frame(codes, rng):
    return pd.DataFrame({"code": codes.astype(str), "x": rng.normal(size=len(codes))})


def compute_error(model, X, y):
    return np.mean(model.predict(X) != y)


def compute_mean_metrics(X, y, n_splits, n_copies=1, **options):
    """Return the test error and log loss, averaged over splits."""
    metrics = []
    for seed in range(n_splits):
        X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=seed)
        rows = np.arange(len(y_train)).repeat(n_copies)
        model = boostkit.fit(X_train.iloc[rows], y_train[rows], **options)
        loss = log_loss(y_test, model.predict_proba(X_test))
        metrics.append((compute_error(model, X_test, y_test), loss))
    return np.mean(metrics, axis=0)


def add_noise_column(X, n_levels):
    rng = np.random.default_rng(0)
    levels = rng.permutation(len(X)) if n_levels is None else rng.integers(n_levels, size=len(X))
    return X.assign(noise=[f"level {level}" for level in levels])


@given(st.integers(0, 2**32), st.integers(2, 5))
@settings(max_examples=25)
def test_few_categories_get_the_optimal_subset(seed, n_categories):
    rng = np.random.default_rng(seed)
    codes, y = rng.integers(-1, n_categories, size=60), np.arange(60) % 2
    weights = rng.random(60)
    X = pd.DataFrame({"c": pd.Categorical.from_codes(codes, list("abcde"))})
    sides = itertools.product([0, 1], repeat=n_categories + 1)
    min_error = min(weights[np.take(side, codes) != y].sum() for side in sides) / weights.sum()
    model = boostkit.fit(X, y, sample_weight=weights, n_rounds=1)
    assert model.history.error[0] == pytest.approx(min_error)


@pytest.mark.parametrize("learner", ["stump", "tree", "product_stump", "oblique_stump"])
@pytest.mark.parametrize("n_codes", [254, 255, 256, 600])
def test_codes_that_determine_the_label_are_learned(learner, n_codes):
    rng = np.random.default_rng(0)
    codes = rng.integers(n_codes, size=30_000)
    X, y = create_code_frame(codes, rng), rng.integers(2, size=n_codes)[codes]
    model = boostkit.fit(X[:21_000], y[:21_000], learner=learner, categorical="code")
    assert compute_error(model, X[21_000:], y[21_000:]) < 0.01
    verify(model, X[:21_000], y[:21_000])


def test_postcode_effects_are_learned_to_near_the_bayes_error():
    rng = np.random.default_rng(0)
    codes = rng.integers(5000, size=100_000)
    probabilities = expit(rng.normal(0, 2, 5000))[codes]
    X, y = create_code_frame(codes, rng), rng.random(len(codes)) < probabilities
    model = boostkit.fit(X[:75_000], y[:75_000], categorical="code")
    bayes_error = np.minimum(probabilities, 1 - probabilities).mean()
    assert compute_error(model, X[75_000:], y[75_000:]) < bayes_error + 0.025


@pytest.mark.parametrize("algorithm", ["discrete", "samme", "real", "gentle", "logit", "r2"])
@pytest.mark.parametrize("max_bins", [None, 255])
def test_wide_columns_give_one_model_in_every_layout(algorithm, max_bins):
    rng = np.random.default_rng(0)
    X = np.c_[
        rng.integers(700, size=20_000), rng.integers(40, size=20_000), rng.normal(size=20_000)
    ]
    signal = X[:, 0] % 3 + X[:, 1] % 2 + X[:, 2]
    X[rng.random(X.shape) < 0.05] = np.nan
    y = signal if algorithm == "r2" else np.digitize(signal, [1, 2])
    learner = boostkit.make_learner("tree", max_depth=7, max_bins=max_bins, min_samples_leaf=3)
    options = {"learner": learner, "algorithm": algorithm, "categorical": [0, 1], "n_rounds": 3}
    model = boostkit.fit(X, y, n_threads=1, **options)
    verify(model, X, y)
    assert model.feature_importances[0] > 0.1
    for other in (boostkit.fit(X, y, **options), boostkit.fit(sparse.csc_array(X), y, **options)):
        assert other.decision_function(X) == pytest.approx(model.decision_function(X))


def test_unseen_category_is_not_missing():
    rng = np.random.default_rng(0)
    has_agent = rng.random(8000) < 0.4
    X = pd.DataFrame({"agent": np.where(has_agent, rng.integers(60, size=8000).astype(str), None)})
    X["agent"] = "agent " + X["agent"]
    y = has_agent ^ (rng.random(8000) < 0.05)
    model = boostkit.fit(X, y)
    assert compute_error(model, X, y) < 0.06
    assert model.predict(pd.DataFrame({"agent": ["new", None]})).tolist() == [True, False]


@pytest.mark.parametrize("n_levels", [10, 200, 10_000, None])
@pytest.mark.parametrize(
    ("name", "n_splits", "max_ratio"), [("adult", 1, 1.01), ("german_credit", 8, 1.03)]
)
def test_noise_column_barely_increases_error(name, n_splits, max_ratio, n_levels):
    X, y = read_frame(name)
    loss = compute_mean_metrics(add_noise_column(X, n_levels), y, n_splits)[1]
    assert loss < max_ratio * compute_mean_metrics(X, y, n_splits)[1]


def test_sample_weights_do_not_make_noise_significant():
    X, y = read_frame("german_credit")
    error = compute_mean_metrics(add_noise_column(X, 200), y, 5, sample_weight=np.full(700, 10))[0]
    assert error < compute_mean_metrics(X, y, 5)[0] + 0.03


def test_ids_of_repeated_rows_are_not_learned():
    X, y = read_frame("german_credit")
    error = compute_mean_metrics(add_noise_column(X, None), y, 5, n_copies=5)[0]
    assert error < compute_mean_metrics(X, y, 5, n_copies=5)[0] + 0.03


@pytest.mark.parametrize(
    ("name", "expected"),
    # LightGBM 4.7 with these settings, from tests/benchmarks/categories.py.
    [("diabetes_readmission", 0.6274), ("nass_crashes", 0.1304), ("chem97", 0.4648)],
)
def test_log_loss_matches_lightgbm_on_many_levels(name, expected):
    X, X_test, y, y_test = read_high_cardinality_split(name)
    model = boostkit.fit(X, y, algorithm="logit", n_rounds=200, learning_rate=0.3)
    assert log_loss(y_test, model.predict_proba(X_test)) < 1.01 * expected
