import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import boostkit
from boostkit.testing import verify


def fit_trees(X, y, n_rounds=30, algorithm="logit", **options):
    learner = boostkit.make_learner("random_tree", **options)
    return boostkit.fit(X, y, learner=learner, algorithm=algorithm, n_rounds=n_rounds)


def make_irregular_frame(n_rows=1500):
    """Missing, infinite and constant values, and categories of one and of four bytes."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=[*"abcd"])
    few, many = rng.integers(6, size=n_rows), rng.integers(300, size=n_rows)
    values = X.a + X.b - X.c + few % 2 + 3 * (many % 2)
    X.loc[rng.random(n_rows) < 0.2, "a"] = np.nan
    X["d"] = np.where(values > 4, np.inf, X.d)
    X["constant"], X["indicator"] = 1.0, np.where(values > 2, 1.0, np.nan)
    X["few"], X["many"] = pd.Categorical(np.where(few, few, np.nan)), many.astype(str)
    return X, values.to_numpy()


@pytest.mark.boundscheck
@pytest.mark.parametrize("n_classes", [0, 2, 3, 11])
def test_packed_trees_reproduce_the_training_outputs(n_classes):
    X, y = make_irregular_frame()
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    algorithm = "logit" if n_classes else "l2"
    model = fit_trees(X, y, 12, algorithm, max_depth=8, n_projections=6, shrinkage=0.5)
    errors = [
        np.mean(predicted != y) if n_classes else np.sqrt(np.mean((predicted - y) ** 2))
        for predicted in model.staged_predict(X)
    ]
    np.testing.assert_allclose(errors, model.history.train_error, atol=1e-12)
    verify(model, X, y)


def test_leaf_values_are_shrunk_towards_their_parent():
    X, y = np.repeat([[0.0], [1.0]], [30, 10], axis=0), np.repeat([0.0, 8.0], [30, 10])
    model = fit_trees(X, y, 1, "l2", l2_regularization=10.0, shrinkage=0.5)
    # The mean is 2, and the leaves move by 30/40 and 10/20 of their distance, times the shrinkage.
    np.testing.assert_allclose(model.predict([[0.0], [1.0]]), [2 - 0.75, 2 + 1.5])
    assert model.contributions([[0.0]])[0, -1] == pytest.approx(0.75 * 1.25 + 0.25 * 3.5)


def test_xor_is_found_although_no_first_split_gains():
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (5, 1))
    assert (fit_trees(X, X[:, 0] ^ X[:, 1], 1).predict(X) == X[:, 0] ^ X[:, 1]).all()


def test_thresholds_adapt_to_a_step():
    X = np.tile(np.arange(200.0), 2)[:, None]
    model = fit_trees(X, 1.0 * (X[:, 0] > 122), 40, "l2", max_depth=1, shrinkage=0.2)
    # Without adaptation, 12 buckets would give this threshold in one round of 17.
    assert np.mean([stump.threshold == 122.5 for stump in model.hypotheses[20:]]) > 0.3


def test_a_column_of_noise_categories_costs_little():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"x": rng.normal(size=9000), "noise": rng.integers(200, size=9000).astype(str)}
    )
    y = X.x + rng.normal(size=9000)
    model = fit_trees(X[:3000], y[:3000], 40, "l2", max_depth=3, shrinkage=0.1)
    assert np.std(model.predict(X[3000:]) - X.x[3000:]) < 0.15


def test_interactions_name_the_only_pairs():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 4)), columns=[*"abcd"])
    model = fit_trees(X, X.a * X.b + X.c * X.d, 40, "l2", interactions=[("a", "b")])
    corners = pd.DataFrame(
        [[1, 1, 1, 1], [1, -1, 1, -1], [-1, 1, -1, 1], [-1] * 4], columns=X.columns
    )

    def measure_interaction(fixed):
        return model.predict(corners.assign(**dict.fromkeys(fixed, 0))) @ [1, -1, -1, 1]

    assert measure_interaction("cd") > 2
    assert measure_interaction("ab") == pytest.approx(0, abs=1e-9)


@pytest.mark.boundscheck
def test_one_feature_per_depth_draws_one_partner():
    X = np.random.default_rng(0).normal(size=(500, 8))
    pairs = list(itertools.combinations(range(8), 2))
    learner = boostkit.make_learner("random_tree", max_depth=2, max_features=1, interactions=pairs)
    growers = []

    def prepare(table, task):
        growers.append(learner.prepare(table, task))
        return growers[0]

    boostkit.fit(X, X.sum(axis=1), learner=replace(learner, prepare=prepare), algorithm="l2")
    assert 1 <= growers[0].is_drawn.sum() <= len(growers[0].drawn_features) == 2


def test_a_custom_prepare_gets_the_values_of_each_fold():
    X = np.random.default_rng(0).normal(size=(100, 2))
    learner, values = boostkit.make_learner("random_tree"), []

    def prepare(table, task):
        values.append(np.array(table.matrix))
        return learner.prepare(table, task)

    folds = [(np.arange(70), np.arange(70, 100))]
    custom = replace(learner, prepare=prepare)
    boostkit.cross_validate(X, X[:, 0], folds, learner=custom, algorithm="l2", n_rounds=2)
    np.testing.assert_array_equal(values, [X[:70]])


@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 9},
        {"max_features": 0},
        {"sample_fraction": 1.5},
        {"l2_regularization": 0},
        {"shrinkage": "high"},
        {"n_projections": -1},
        {"interactions": [0, 1]},
        {"interactions": 3},
        {"interactions": [1.5]},
        {"interactions": iter([(0, 1)])},
        {"interactions": [], "n_projections": 2},
    ],
)
def test_invalid_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        boostkit.make_learner("random_tree", **options)
