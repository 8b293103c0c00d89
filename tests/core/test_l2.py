"""L2Boost, against scikit-learn's gradient boosting and results that are known without it."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

import boostkit
from boostkit.sklearn import AdaBoostClassifier, AdaBoostRegressor
from boostkit.testing import verify

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4)).astype(np.float32).astype(np.float64)
Y = 50 + 3 * X[:, 0] + X[:, 1] * X[:, 2] + RNG.normal(size=300)
WEIGHTS = RNG.integers(1, 4, 300)


def fit_l2(y=Y, **options):
    defaults = {"algorithm": "l2", "learning_rate": 0.3, "n_rounds": 20}
    return boostkit.fit(X, y, **defaults | options)


@pytest.mark.parametrize("depth", [1, 3])
def test_every_stage_matches_scikit_learn(depth):
    learner = boostkit.make_learner("tree", max_depth=depth, max_bins=None, min_samples_leaf=0)
    model = fit_l2(learner=learner, sample_weight=WEIGHTS)
    peer = GradientBoostingRegressor(learning_rate=0.3, n_estimators=20, max_depth=depth)
    expected = np.array(list(peer.fit(X, Y, WEIGHTS).staged_predict(X)))
    np.testing.assert_allclose(list(model.staged_predict(X)), expected, rtol=1e-12)
    np.testing.assert_allclose(model.predict(X), expected[-1], rtol=1e-12)
    np.testing.assert_allclose(model.history.train_error**2, peer.train_score_)
    verify(model, X, Y, WEIGHTS)


def test_model_without_rounds_predicts_weighted_mean():
    model = fit_l2(sample_weight=WEIGHTS)
    assert model[:0].predict(X) == pytest.approx(np.average(Y, weights=WEIGHTS))


def test_history_relates_error_normalizer_and_variance():
    history = fit_l2().history
    assert history.bound is None
    np.testing.assert_allclose(history.z, 1 - 0.3 * (2 - 0.3) * (1 - history.error))
    np.testing.assert_allclose(np.cumprod(history.z) * Y.var(), history.train_error**2)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e250, 0), (1, 1e9)])
def test_fit_is_equivariant_to_units_of_y(scale, offset):
    y = Y * scale + offset
    model = fit_l2(y, learner="tree")
    expected = fit_l2(learner="tree").predict(X)
    np.testing.assert_allclose((model.predict(X) - offset) / scale, expected, atol=1e-4)
    verify(model, X, y)


def test_small_effect_is_fitted_after_large_one():
    y = 1e12 * (X[:, 0] > 0) + (X[:, 1] > 0)
    model = fit_l2(y, learning_rate=1, n_rounds=30)
    assert np.abs(model.predict(X) - y).max() < 0.01


@pytest.mark.parametrize("y", [np.full(300, 0.1), np.zeros(300), 7.0 * (X[:, 0] > 0)])
def test_exact_fit_stops_as_perfect(y):
    model = fit_l2(y, learning_rate=1)
    assert model.stop_reason == "perfect"
    assert model.n_rounds <= 2
    assert model.predict(X) == pytest.approx(y)
    verify(model, X, y)


def test_constant_features_give_mean_and_stop():
    model = boostkit.fit(np.ones((300, 1)), Y, algorithm="l2")
    assert (model.n_rounds, model.stop_reason) == (1, "no_edge")
    assert model.predict([[1]]) == pytest.approx(Y.mean())


def test_overshooting_step_is_halved():
    def fit(X, y, weights):
        return weights @ y, 10 * (weights * X[:, 0]) @ (y - weights @ y)

    learner = boostkit.WeakLearner(
        fit, lambda line, X: line[0] + line[1] * X[:, 0], goals=[boostkit.Goal.MEAN]
    )
    model = fit_l2(learner=learner, learning_rate=1, n_rounds=5)
    assert model.alphas[1:].tolist() == [1 / 8] * 4
    verify(model, X, Y)


@pytest.mark.parametrize("n_kept", [0, 1, 8])
def test_resumed_fit_equals_uninterrupted_fit(n_kept):
    model = fit_l2()
    resumed = boostkit.fit(X, Y, resume=model[:n_kept], n_rounds=20 - n_kept)
    np.testing.assert_allclose(resumed.predict(X), model.predict(X), rtol=1e-12)
    verify(resumed, X, Y)


@pytest.mark.parametrize("learner", ["stump", "tree", "product_stump", "oblique_stump"])
@pytest.mark.parametrize("subsample", [0.5, 1.0])
def test_learners_follow_changing_target_range(learner, subsample):
    model = fit_l2(learner=learner, subsample=subsample)
    assert model.history.train_error[-1] < 0.5 * Y.std()
    verify(model, X, Y)


def test_estimator_learner_matches_builtin_tree():
    wrapped = boostkit.make_learner("estimator", estimator=DecisionTreeRegressor(max_depth=2))
    builtin = boostkit.make_learner("tree", max_depth=2, max_bins=None, min_samples_leaf=0)
    np.testing.assert_allclose(
        fit_l2(learner=wrapped).predict(X), fit_l2(learner=builtin).predict(X)
    )


@pytest.mark.parametrize("scale", [1, 1e298])
def test_saved_and_pickled_models_predict_the_same(tmp_path, scale):
    model = fit_l2(scale * Y, learner="tree")
    model.save(tmp_path / "model.json")
    for restored in (boostkit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(restored.predict(X), model.predict(X))
        np.testing.assert_array_equal(restored[:0].predict(X), model[:0].predict(X))


def test_thread_count_does_not_change_model():
    rows = RNG.normal(size=(40_000, 3))
    y = rows[:, 0] * rows[:, 1]
    first, second = (
        boostkit.fit(rows, y, algorithm="l2", learner="tree", n_rounds=5, n_threads=count)
        for count in (1, 2)
    )
    np.testing.assert_array_equal(first.predict(rows), second.predict(rows))
    verify(second, rows, y)


@pytest.mark.parametrize("metric", ["error", "z", "train_error"])
def test_verify_rejects_changed_metric(metric):
    model = fit_l2()
    history = replace(model.history, **{metric: getattr(model.history, metric) * 0.999})
    with pytest.raises(AssertionError, match="round 1"):
        verify(replace(model, history=history), X, Y)


def test_verify_rejects_changed_baseline_and_learning_rate():
    with pytest.raises(AssertionError, match="baseline"):
        verify(replace(fit_l2(), baseline=0.0), X, Y)
    with pytest.raises(AssertionError, match="round 20: α"):
        verify(replace(fit_l2(), learning_rate=0.5), X, Y)


def test_regressor_accepts_regression_algorithms_only():
    estimator = AdaBoostRegressor(algorithm="l2", learner="stump", learning_rate=0.3).fit(X, Y)
    np.testing.assert_array_equal(estimator.predict(X), fit_l2(n_rounds=50).predict(X))
    with pytest.raises(ValueError, match="loss='square' does not suit"):
        AdaBoostRegressor(algorithm="l2", loss="square").fit(X, Y)
    with pytest.raises(ValueError, match="fits classes"):
        AdaBoostRegressor(algorithm="real").fit(X, Y)
    with pytest.raises(ValueError, match="use AdaBoostRegressor"):
        AdaBoostClassifier(algorithm="l2").fit(X, Y > 50)


@pytest.mark.parametrize("min_rows", [1.5, 10, 40])
def test_minimum_leaf_size_by_weight_matches_the_count_channel(min_rows):
    """Exact search counts rows in a separate channel, and binned search by their weight."""
    rows = (4 * X).round()
    rows[::7, 0] = np.nan
    errors = [
        boostkit.fit(
            rows,
            Y,
            algorithm="l2",
            learner=boostkit.make_learner("tree", max_bins=max_bins, min_samples_leaf=min_rows),
            sample_weight=WEIGHTS,
            n_rounds=5,
        ).history.error
        for max_bins in (None, 255)
    ]
    np.testing.assert_allclose(*errors, rtol=1e-9)


@pytest.mark.parametrize(("row_count", "expected"), [(30, 1), (400, 10), (2000, 20)])
def test_default_minimum_leaf_size(row_count, expected):
    rows = np.minimum(np.arange(row_count), 50).reshape(-1, 1)
    model = boostkit.fit(rows, 1.0 * (rows[:, 0] == 0), algorithm="l2", learner="tree", n_rounds=1)
    assert np.count_nonzero(model.predict(rows) > 1e-9) == expected
