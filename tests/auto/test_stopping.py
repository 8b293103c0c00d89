import time

import numpy as np

import boostkit
from tests.auto.test_fit_auto import make_logistic_data


def test_time_limit_ends_training_and_skips_later_candidates(monkeypatch):
    X, y, _ = make_logistic_data(1000)
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    def fit_for_one_second(X, y, weights):
        clock[0] += 1.0
        return np.linalg.lstsq(X * weights[:, None] ** 0.5, y * weights**0.5)[0]

    learner = boostkit.WeakLearner(
        fit_for_one_second, lambda params, X: X @ params, goals=[boostkit.Goal.MEAN], name="linear"
    )
    model = boostkit.fit_auto(X, y, learners=[learner, "tree"], time_limit=60)
    assert 30 < clock[0] <= 60
    assert model.stop_reason == "time_limit"
    assert [candidate.name for candidate in model.candidates] == ["linear"]
    assert np.mean(model.predict(X) == y) > 0.7


def test_a_model_that_ran_out_of_time_is_saved(tmp_path):
    X, y, _ = make_logistic_data(300)
    boostkit.fit_auto(X, y, time_limit=1e-9).save(tmp_path / "model.json")
    model = boostkit.load(tmp_path / "model.json")
    assert (model.stop_reason, model.candidates[0].n_rounds) == ("time_limit", 1)


def test_stopping_on_small_improvements_is_early_stopping():
    """The loss still falls in the last round, so no round is discarded."""
    X, y, _ = make_logistic_data(300)
    n_calls = [0]

    def compute_converging_loss(y, scores):
        n_calls[0] += 1
        return 1.0 + 1.0 / n_calls[0] ** 2

    model = boostkit.fit_auto(X, y, learners=["tree"], eval_metric=compute_converging_loss)
    assert model.candidates[0].n_rounds < 1000
    assert model.stop_reason == "early_stopping"
