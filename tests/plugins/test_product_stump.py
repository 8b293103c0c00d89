import itertools

import numpy as np
import pytest

import boostkit


def make_product_stump(n_features):
    return boostkit.make_learner("product_stump", n_features=n_features)


@pytest.mark.parametrize("algorithm", ["discrete", "real", "gentle"])
def test_four_point_xor_takes_one_round(algorithm):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    model = boostkit.fit(X, y, learner="product_stump", algorithm=algorithm)
    assert (model.n_rounds, model.stop_reason) == (1, "perfect")
    assert model.predict(X).tolist() == y


@pytest.mark.parametrize(
    ("n_columns", "thresholds"), [(10, (0.5, 0.5)), (10, (0.2, 0.7)), (40, (0.5, 0.5))]
)
@pytest.mark.parametrize("seed", range(3))
def test_xor_is_learned_among_uniform_columns(n_columns, thresholds, seed):
    X = np.random.default_rng(seed).random((10_000, n_columns))
    y = (X[:, 3] > thresholds[0]) ^ (X[:, 7] > thresholds[1])
    model = boostkit.fit(X[:5000], y[:5000], learner="product_stump", n_rounds=20)
    assert np.mean(model.predict(X[5000:]) != y[5000:]) <= 0.03


def test_three_factors_solve_three_way_parity():
    X = np.array(list(itertools.product([0.0, 1.0], repeat=3)))
    y = X.sum(axis=1) % 2
    model = boostkit.fit(X, y, learner=make_product_stump(3))
    assert (model.n_rounds, model.stop_reason) == (1, "perfect")
    np.testing.assert_array_equal(model.predict(X), y)


def test_factor_supports_categorical_split():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(6, size=600), rng.integers(5, size=600)])
    y = np.isin(X[:, 0], [0, 2, 5]) ^ np.isin(X[:, 1], [1, 3])
    model = boostkit.fit(X, y, learner="product_stump", categorical=[0, 1])
    assert (model.n_rounds, model.stop_reason) == (1, "perfect")
    np.testing.assert_array_equal(model.predict(X), y)


def test_samme_is_rejected_before_training():
    X = np.arange(9.0)[:, None]
    with pytest.raises(ValueError, match="product_stump"):
        boostkit.fit(X, np.arange(9) % 3, learner="product_stump", algorithm="samme")
