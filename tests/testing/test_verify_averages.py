from dataclasses import replace

import numpy as np
import pytest

import boostkit
from boostkit.model.ensemble import TreeEnsemble
from boostkit.testing import verify
from tests.support.blends import LINEAR_LEARNER, TARGETS, X, create_blend, fit_candidates


def fit_blend(task):
    return create_blend(fit_candidates(task, ["tree", "stump"]), [0.75, 0.25])


@pytest.mark.parametrize(
    ("algorithm", "task"),
    [
        *((name, "binary") for name in ("discrete", "real", "gentle", "logit", "mada")),
        *((name, "multiclass") for name in ("discrete", "samme", "real", "logit")),
        ("l2", "regression"),
        ("r2", "regression"),
    ],
)
@pytest.mark.parametrize("row_count", [20, 300])
def test_averages_pass(algorithm, task, row_count):
    data = X[:row_count], TARGETS[task][:row_count]
    weights = np.arange(row_count) % 5
    model = boostkit.cross_validate(
        *data, cv=3, algorithm=algorithm, learner="tree", n_rounds=30, sample_weight=weights
    ).model
    for prefix in (model, model[:4], model[:0]):
        verify(prefix, *data, weights)


def test_multi_label_average_passes():
    y = X[:, :3] + X[:, 1:] > 0
    verify(boostkit.cross_validate(X, y, n_rounds=5).model, X, y)


@pytest.mark.parametrize("task", TARGETS)
def test_blends_pass(task):
    verify(fit_blend(task), X, TARGETS[task])
    mix = create_blend(fit_candidates(task, ["tree", LINEAR_LEARNER]), [0.5, 0.5])
    verify(mix, boostkit.Dataset(X, TARGETS[task]))


@pytest.mark.parametrize("task", TARGETS)
def test_blend_of_one_holdout_fold_passes(task):
    options = {"algorithm": "l2" if task == "regression" else "logit", "n_rounds": 9}
    cv = [(range(200), range(200, 300))]
    blend = create_blend([boostkit.cross_validate(X, TARGETS[task], cv, **options).model], [1.0])
    assert blend.n_averaged == 1
    verify(blend, X, TARGETS[task])


@pytest.mark.parametrize(
    ("task", "name", "factor", "message"),
    [
        ("binary", "train_error", 50, "round 21: train_error .* exceeds its bound"),
        ("binary", "error", -1, "round 21: ε is"),
        ("binary", "z", 1.0001, r"bound and Z of rounds \[.*21\]"),
        ("multiclass", "bound", 1.0001, r"bound and Z of rounds \[.*21\]"),
        ("regression", "train_error", 1.0001, r"train_error and Z of rounds \[.*21\]"),
    ],
)
def test_corrupt_history_fails(task, name, factor, message):
    blend = fit_blend(task)
    values = getattr(blend.history, name).copy()
    values[20] *= factor
    with pytest.raises(AssertionError, match=message):
        verify(replace(blend, history=replace(blend.history, **{name: values})), X, TARGETS[task])


def test_corrupt_weights_fail():
    blend, y = fit_blend("regression"), TARGETS["regression"]
    with pytest.raises(AssertionError, match="round 1: α is -"):
        verify(replace(blend, ensemble=replace(blend.ensemble, alphas=-blend.alphas)), X, y)
    with pytest.raises(AssertionError, match="must sum to 1"):
        verify(replace(blend, candidates=blend.candidates[:1]), X, y)


@pytest.mark.parametrize(
    ("scale", "offset", "message"), [(-1.0, 0.0, "positive scales"), (1.0, np.nan, "sum to 1")]
)
def test_corrupt_calibration_fails(scale, offset, message):
    calibration = boostkit.Calibration(np.array([1]), np.array([scale]), np.full((1, 3), offset))
    with pytest.raises(AssertionError, match=message):
        verify(replace(fit_blend("multiclass"), calibration=calibration), X, TARGETS["multiclass"])


@pytest.mark.parametrize(
    ("owner", "method", "corrupt", "message"),
    [
        (TreeEnsemble, "predict_scores", lambda scores: 1.001 * scores, "^decision_function"),
        (boostkit.Model, "iter_scores", lambda stages: (-s for s in stages), "1: staged_decision"),
        (boostkit.Model, "predict", np.logical_not, "most probable class"),
    ],
)
def test_inconsistent_predictions_fail(monkeypatch, owner, method, corrupt, message):
    blend, original = fit_blend("binary"), getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *arguments: corrupt(original(*arguments)))
    with pytest.raises(AssertionError, match=message):
        verify(blend, X.tolist(), TARGETS["binary"])


@pytest.mark.parametrize("task", TARGETS)
def test_reversed_targets_fail(task):
    y = ~TARGETS[task] if task == "binary" else 2 - TARGETS[task]
    with pytest.raises(AssertionError, match="negatively correlated"):
        verify(fit_blend(task), X, y)
