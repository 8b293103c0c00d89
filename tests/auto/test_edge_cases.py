"""`fit_auto` on awkward data, and with every kind of candidate and metric."""

import time
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeClassifier

import boostkit
from boostkit.testing import verify
from boostkit.training.trainer import Trainer


def make_separable_data(n_rows, seed, boundaries=(0.0,)):
    X = np.random.default_rng(seed).normal(size=(n_rows, 4))
    return X, np.digitize(X[:, 0], boundaries)


@pytest.mark.parametrize(("boundaries", "max_loss"), [((0.0,), 0.1), ((-0.5, 0.5), 0.2)])
def test_separable_data_gives_a_low_test_loss_for_every_sample(boundaries, max_loss):
    X_test, y_test = make_separable_data(3000, 100, boundaries)
    for seed in range(6):
        model = boostkit.fit_auto(*make_separable_data(100, seed, boundaries))
        assert log_loss(y_test, model.predict_proba(X_test)) < max_loss


def test_one_positive_row_of_noise_gives_about_the_prior():
    X, X_test = make_separable_data(200, 0)[0], make_separable_data(3000, 1)[0]
    for row in range(8):
        probabilities = boostkit.fit_auto(X, np.arange(200) == row).predict_proba(X_test)[:, 1]
        assert 0.001 < np.median(probabilities) < 0.02


@pytest.mark.parametrize("algorithm", ["logit", "gentle"])
def test_fold_with_a_perfect_hypothesis_keeps_its_ordinary_alpha(algorithm):
    X, y = np.repeat([[0.0], [1.0]], 20, axis=0), np.repeat([0, 1], 20)
    result = boostkit.cross_validate(X, y, cv=2, algorithm=algorithm, n_rounds=5)
    expected = 0.5 if algorithm == "logit" else 1.0
    assert [model.alphas.tolist() for model in result.models] == [[expected] * 5] * 2
    verify(result.model, X, y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_error_is_the_out_of_fold_misclassification_rate(n_classes):
    X, y = make_separable_data(200, 0, [0.0, 0.7][: n_classes - 1])
    y[:20] = (y[:20] + 1) % n_classes
    model = boostkit.fit_auto(X, y, learners=["tree"], eval_metric="error")
    assert model.candidates[0].loss == pytest.approx(model.history.eval_error[-1])
    assert 0.09 <= model.candidates[0].loss < 0.2


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_importances_do_not_depend_on_the_scale_of_y(scale):
    X = make_separable_data(200, 0)[0]
    expected, actual = (
        boostkit.fit(X, factor * (X[:, 0] + X[:, 1] / 2), algorithm="l2", n_rounds=5)
        for factor in (1.0, scale)
    )
    np.testing.assert_allclose(actual.feature_importances, expected.feature_importances)


def test_few_rows_of_distinct_integers_are_not_taken_for_classes():
    X = make_separable_data(30, 0)[0]
    with pytest.raises(ValueError, match=r'30 distinct whole numbers.*task="regression"'):
        boostkit.fit_auto(X, np.round(1e5 * X[:, 0]))


def test_scikit_learn_classifier_is_a_candidate():
    X, y = make_separable_data(60, 0)
    learner = boostkit.make_learner("estimator", estimator=DecisionTreeClassifier(max_depth=1))
    model = boostkit.fit_auto(X, y, learners=[learner], cv=2)
    assert np.mean(model.predict(X) == y) > 0.9


def test_candidates_have_distinct_names_and_none_is_reserved():
    learner = replace(boostkit.make_learner("stump"), name="pairs")
    model = boostkit.fit_auto(*make_separable_data(60, 0), learners=[learner, "tree", learner])
    assert [candidate.name for candidate in model.candidates] == ["pairs", "tree", "pairs_2"]


@pytest.mark.parametrize("order", [None, 1])
def test_time_limit_covers_the_final_fit_under_max_thresholds(order, monkeypatch):
    # A clock that advances by one second for each round of any trainer.
    clock, run_batch = [0], Trainer.run_batch

    def run_timed_batch(trainer, n_rounds):
        ensemble, history = run_batch(trainer, n_rounds)
        clock[0] += len(history)
        return ensemble, history

    monkeypatch.setattr(Trainer, "run_batch", run_timed_batch)
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    X = make_separable_data(500, 0)[0]
    options = {"max_thresholds": 5, "max_interaction_order": order, "cv": 2, "n_threads": 1}
    model = boostkit.fit_auto(X, X.sum(axis=1) > 0, time_limit=40, progress=False, **options)
    assert 20 < clock[0] <= 40
    assert model.stop_reason == "time_limit"
