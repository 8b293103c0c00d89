"""`subsample`: the learner sees some rows, while ε, α, Z and the bound cover all of them."""

import numba
import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import boostkit
from boostkit.testing import verify

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 4))
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=400)
Y = SIGNAL > 1.5


def fit_sign(X, y, weights):
    return np.array([1.0 if (weights * y * np.sign(X[:, 0])).sum() > 0 else -1.0, len(X)])


def predict_sign(params, X):
    return np.where(X[:, 0] > 0, params[0], -params[0])


@pytest.mark.parametrize("subsample", [0.25, "balanced"])
def test_learner_receives_a_fresh_normalized_sample(subsample):
    samples = []

    def fit(X, y, weights):
        samples.append((frozenset(X[:, 0]), y, weights))
        return fit_sign(X, y, weights)

    learner = boostkit.WeakLearner(fit, predict_sign)
    boostkit.fit(X, Y, learner=learner, subsample=subsample, n_rounds=5, learning_rate=0.1)
    assert len({rows for rows, _, _ in samples}) == len(samples) >= 5
    for _, y, weights in samples:
        assert weights.sum() == pytest.approx(1)
        assert len(y) == (100 if subsample == 0.25 else 2 * Y.sum())
        assert subsample == 0.25 or y.sum() == 0


def test_compiled_learner_receives_only_the_sample():
    learner = boostkit.WeakLearner(numba.njit(fit_sign), numba.njit(predict_sign))
    assert boostkit.fit(X, Y, learner=learner, subsample=0.5, n_rounds=1).hypotheses[0][1] == 200


@pytest.mark.parametrize("learner", ["stump", "tree", "product_stump", "oblique_stump"])
@pytest.mark.parametrize("algorithm", ["discrete", "samme", "real", "gentle", "logit", "r2"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_metrics_and_bound_cover_every_row(algorithm, learner, n_classes):
    if (learner, algorithm, n_classes) == ("product_stump", "samme", 3):
        pytest.skip("product stumps do not serve SAMME")
    y = SIGNAL if algorithm == "r2" else np.digitize(SIGNAL, [1.5, 0][: n_classes - 1])
    weights = rng.integers(0, 3, len(y))
    options = {"algorithm": algorithm, "learner": learner, "sample_weight": weights, "n_rounds": 8}
    model = boostkit.fit(X, y, subsample=0.5, **options)
    verify(model, X, y, weights)
    assert model.hypotheses != boostkit.fit(X, y, **options).hypotheses


def test_estimator_learner_is_subsampled():
    learner = boostkit.make_learner("estimator", estimator=DecisionTreeClassifier(max_depth=1))
    model = boostkit.fit(X, Y, learner=learner, subsample=0.5, n_rounds=3)
    assert model.hypotheses[0].estimators[0].tree_.n_node_samples[0] == 200
    verify(model, X, Y)


def test_sample_without_an_edge_does_not_end_the_fit():
    model = boostkit.fit(X, Y, subsample=0.02, n_rounds=300)
    assert model.n_rounds == 300
    verify(model, X, Y)
    with pytest.warns(boostkit.NoEdgeWarning):
        boostkit.fit(np.zeros((10, 1)), np.arange(10) % 2, subsample=0.5)


def test_samples_depend_on_the_seed_and_round_only(tmp_path):
    options = {"learner": "tree", "subsample": 0.5, "calibrate": False}
    rows, y = np.tile(X, (50, 1)), np.tile(Y, 50)
    expected = boostkit.fit(rows, y, n_rounds=10, n_threads=1, **options).hypotheses
    boostkit.fit(rows, y, n_rounds=5, **options).save(tmp_path / "model.json")
    resumed = boostkit.fit(rows, y, n_rounds=5, resume=boostkit.load(tmp_path / "model.json"))
    assert resumed.hypotheses == expected
    assert boostkit.fit(rows, y, n_rounds=10, seed=1, **options).hypotheses != expected


@pytest.mark.parametrize("subsample", [0, 1.5, -0.1, np.nan, "half", True])
def test_invalid_subsample_is_rejected(subsample):
    with pytest.raises(ValueError, match="subsample must be"):
        boostkit.fit(X, Y, subsample=subsample)


def test_balanced_subsample_needs_classes():
    with pytest.raises(ValueError, match="needs classes"):
        boostkit.fit(X, SIGNAL, algorithm="r2", subsample="balanced")
