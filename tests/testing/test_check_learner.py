import itertools
from dataclasses import replace

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import boostkit
from boostkit import Goal, WeakLearner
from boostkit.contract.task import report
from boostkit.testing import BrokenRule, check_learner, learner_checks, strategies

REQUIRED_OPTIONS = {"estimator": {"estimator": DecisionTreeRegressor(max_depth=2)}}


def fit(X, y, weights):
    """The best threshold on the first column."""
    correlations = {
        threshold: weights @ (y * np.where(X[:, 0] > threshold, 1, -1)) for threshold in X[:, 0]
    }
    threshold = max(correlations, key=lambda threshold: abs(correlations[threshold]))
    return np.array([threshold, 1.0 if correlations[threshold] >= 0 else -1.0])


def predict(params, X):
    return np.where(X[:, 0] > params[0], params[1], -params[1])


VALID_LEARNER = WeakLearner(fit, predict, to_json=np.ndarray.tolist, from_json=np.array)


def create_prepared_learner(after_fit):
    def fit_task(X, task):
        params = fit(X, task.targets[:, 0], task.weights[:, 0])
        report(task, predict(params, X))
        after_fit(task)
        return params

    return WeakLearner(
        fit_task,
        lambda params, table: predict(params, table.to_dense()),
        prepare=lambda table, task: table.to_dense(),
    )


def fit_sorting_in_place(X, y, weights):
    X.sort(axis=0)
    return fit(X, y, weights)


def fit_mutating_weights(X, y, weights):
    weights.flags.writeable = True
    weights *= len(y)
    return fit(X, y, weights)


def fit_unseeded(X, y, weights):
    return fit(X, y, weights) + np.array([np.random.default_rng().uniform(0, 2), 0])


def create_stateful_fit():
    calls = itertools.count()
    return lambda X, y, weights: fit(X, y, weights) + np.array([next(calls) % 2, 0])


def create_buffer_reusing_fit():
    buffer = np.zeros(2)

    def fit_into(X, y, weights):
        buffer[:] = fit(X, y, weights)
        return buffer

    return fit_into


def fit_raising(X, y, weights):
    return 1 / 0 if len(y) > 3 else fit(X, y, weights)


def report_labels(task):
    report(task, task.targets[:, 0].copy())


def report_wrong_sums(task):
    task.sums[:2], task.tallied = [[0.45, 0.05], [0.05, 0.45]], True


def scale_weights(task):
    task.weights.base[:] *= 2


INVALID_LEARNERS = {
    "sorts X": ("inputs_untouched", replace(VALID_LEARNER, fit=fit_sorting_in_place)),
    "unlocks weights": ("inputs_untouched", replace(VALID_LEARNER, fit=fit_mutating_weights)),
    "writes to the task": ("inputs_untouched", create_prepared_learner(scale_weights)),
    "zero or one": ("valid_outputs", WeakLearner(fit, lambda p, X: 1 * (predict(p, X) > 0))),
    "zero on unseen rows": (
        "valid_outputs",
        WeakLearner(
            lambda X, y, weights: (fit(X, y, weights), X[:, 0]),
            lambda p, X: predict(p[0], X) * np.isin(X[:, 0], p[1]),
        ),
    ),
    "squeezes one row": ("valid_outputs", WeakLearner(fit, lambda p, X: predict(p, X).squeeze())),
    "raises": ("valid_outputs", replace(VALID_LEARNER, fit=fit_raising)),
    "unseeded": ("repeatable", replace(VALID_LEARNER, fit=fit_unseeded)),
    "keeps state": ("repeatable", replace(VALID_LEARNER, fit=create_stateful_fit())),
    "reuses params": ("predict_agrees", replace(VALID_LEARNER, fit=create_buffer_reusing_fit())),
    "reports the labels": ("predict_agrees", create_prepared_learner(report_labels)),
    "shifts by the batch": (
        "predict_agrees",
        WeakLearner(fit, lambda p, X: predict(p, X - X.min(axis=0))),
    ),
    "misreports sums": ("guarantees_hold", create_prepared_learner(report_wrong_sums)),
    "lossy JSON": ("json_round_trip", replace(VALID_LEARNER, to_json=lambda p: [p[0], 1.0])),
    "reversed": ("finds_an_edge", WeakLearner(fit, lambda p, X: -predict(p, X))),
}


@pytest.mark.parametrize("name", boostkit.available_learners())
def test_builtin_learner_passes(name):
    check_learner(boostkit.make_learner(name, **REQUIRED_OPTIONS.get(name, {})), max_examples=6)


def test_classifier_estimator_passes_for_samme_and_real():
    learner = boostkit.make_learner("estimator", estimator=DecisionTreeClassifier(max_depth=2))
    check_learner(learner, algorithms=["samme", "real"], max_examples=6)


@pytest.mark.parametrize("check", learner_checks(VALID_LEARNER, max_examples=15))
def test_valid_fit_predict_learner_passes(check):
    check()


def test_valid_prepared_learner_passes():
    check_learner(create_prepared_learner(lambda task: None), max_examples=10)


@pytest.mark.parametrize(("rule", "learner"), INVALID_LEARNERS.values(), ids=INVALID_LEARNERS)
def test_invalid_learner_fails_expected_rule(rule, learner):
    with pytest.raises(AssertionError, match=f"breaks the rule {rule}:"):
        check_learner(learner, max_examples=20, max_classes=2, max_columns=1, max_rows=8)


def test_invalid_learners_cover_every_rule():
    names = {check.__name__.rpartition("-")[2] for check in learner_checks(VALID_LEARNER)}
    assert names == {rule for rule, _ in INVALID_LEARNERS.values()}


def test_shrunk_example_reproduces_failure():
    learner = replace(VALID_LEARNER, fit=fit_raising)
    with pytest.raises(BrokenRule, match=r"Problem\(X=\[\[0.0\], \[0.0\], \[0.0\], \[0.0\]\]") as e:
        check_learner(learner, max_examples=10)
    assert isinstance(e.value.__cause__.__cause__, ZeroDivisionError)
    with pytest.raises(boostkit.LearnerError, match="ZeroDivisionError"):
        e.value.problem.fit(learner)


def test_every_supported_algorithm_is_checked():
    def get_algorithms(learner):
        return {check.__name__.split("-")[1] for check in learner_checks(learner)}

    assert get_algorithms("stump") == set(boostkit.available_algorithms())
    mean_learner = replace(VALID_LEARNER, goals=[Goal.MEAN])
    assert get_algorithms(mean_learner) == {"gentle", "logit", "l2", "r2"}


def test_min_columns_overrides_default_max_columns():
    column_counts = set()

    def recording_fit(X, y, weights):
        column_counts.add(X.shape[1])
        return fit(X, y, weights)

    check_learner(replace(VALID_LEARNER, fit=recording_fit), min_columns=5, max_examples=2)
    assert column_counts == {5}


def test_missing_values_are_generated_on_request():
    learner = WeakLearner(fit, lambda p, X: predict(p, X) + 0 * X[:, 0])
    check_learner(learner, max_examples=5)
    with pytest.raises(AssertionError, match=r"(?s)valid_outputs.*nan"):
        check_learner(learner, values=strategies.cells(missing=True), max_rows=4)


@pytest.mark.parametrize("algorithms", [[], ["real"], ["unknown"], "discrete"])
def test_empty_or_unsupported_algorithms_are_rejected(algorithms):
    with pytest.raises(ValueError, match="algorithms must list"):
        check_learner(VALID_LEARNER, algorithms=algorithms)
