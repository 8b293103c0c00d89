import numpy as np
import pytest

import boostkit


def make_oblique_stump(n_features):
    return boostkit.make_learner("oblique_stump", n_features=n_features)


def make_hyperplane_data(n_rows, n_columns, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, X @ rng.uniform(0.5, 1.5, n_columns) > 0.3


@pytest.mark.parametrize("seed", range(3))
def test_oblique_stumps_halve_the_error_on_a_dense_hyperplane(seed):
    X, y = make_hyperplane_data(10_000, 10, seed)
    actual, plain = (
        np.mean(
            boostkit.fit(X[:5000], y[:5000], learner=item, n_rounds=50).predict(X[5000:])
            != y[5000:]
        )
        for item in (make_oblique_stump(10), "stump")
    )
    assert actual <= plain / 2


def test_invariant_to_affine_column_scaling():
    X, y = make_hyperplane_data(500, 4)
    other = X * [1e-200, -3.0, 1e200, 1.0] + [0.0, 50.0, 0.0, 1e5]
    first, second = (
        boostkit.fit(item, y, learner=make_oblique_stump(3), n_rounds=10) for item in (X, other)
    )
    np.testing.assert_allclose(first.decision_function(X), second.decision_function(other))


def test_least_squares_direction_and_optimal_threshold():
    X, y = make_hyperplane_data(300, 3)
    rng = np.random.default_rng(1)
    X[:, 1] += X[:, 0]
    y ^= rng.random(300) < 0.1
    weights = rng.dirichlet(np.full(300, 5.0))
    step = boostkit.boost_round(X, y, weights, learner=make_oblique_stump(3))
    signs, root = 2.0 * y - 1, np.sqrt(weights)
    design = np.column_stack([X, np.ones(300)])
    expected = np.linalg.lstsq(design * root[:, None], signs * root)[0][:3]
    np.testing.assert_allclose([term[1] for term in sorted(step.hypothesis.terms)], expected)
    projection = X @ expected
    errors = ((projection > projection[:, None]) != y) @ weights
    assert step.error == pytest.approx(errors.min())


def test_unusable_and_collinear_columns_are_excluded():
    X, y = make_hyperplane_data(400, 3)
    infinite = np.where(X[:, 0] > 1, np.inf, X[:, 1])
    X = np.column_stack([X, X[:, 0] > 0, infinite, np.full(400, 0.1), X[:, 2]])
    model = boostkit.fit(X, y, learner=make_oblique_stump(7), categorical=[3], n_rounds=10)
    used = {term[0] for item in model.hypotheses for term in getattr(item, "terms", 0) or ()}
    assert used == {0, 1, 2}


def test_samme_predicts_one_class_per_leaf():
    X, _ = make_hyperplane_data(600, 2)
    y = np.digitize(X.sum(axis=1), [-0.6, 0.6])
    model = boostkit.fit(X, y, learner="oblique_stump", algorithm="samme", n_rounds=30)
    assert np.mean(model.predict(X) != y) == pytest.approx(model.history.train_error[-1])
    assert model.history.train_error[-1] < 0.05
