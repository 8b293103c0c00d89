"""Calibrated probabilities, and early stopping on the log loss at its best temperature."""

import json
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit, logsumexp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import boostkit
from boostkit.runtime.array_ops import log1p_inplace
from boostkit.runtime.jit import jit
from boostkit.sklearn import AdaBoostClassifier
from tests.support import public_datasets

rng = np.random.default_rng(0)
X = rng.normal(size=(6000, 4))
SIGNAL = X[:, 0] + np.sin(3 * X[:, 1]) + rng.normal(size=len(X))
TRAIN, VALID = slice(0, 1000), slice(1000, None)


def create_labels(n_classes):
    return np.digitize(SIGNAL, [-0.5, 1.5][3 - n_classes :])


def fit_with_eval_set(n_classes, **options):
    y = create_labels(n_classes)
    return boostkit.fit(X[TRAIN], y[TRAIN], eval_set=(X[VALID], y[VALID]), **options), y


def split_table(name, seed=0):
    frame, y = public_datasets.read_frame(name)
    return train_test_split(frame, y, test_size=0.3, random_state=seed, stratify=y)


def compute_prior_log_loss(y_train, y_test):
    frequencies = np.unique(y_train, return_counts=True)[1] / len(y_train)
    return log_loss(y_test, np.tile(frequencies, (len(y_test), 1)))


@jit
def apply_log1p(values):
    log1p_inplace(values)


def test_vectorized_log1p_matches_numpy():
    values = np.concatenate([[0.0, 1.0], np.logspace(-300, 3, 5000), np.linspace(0, 5, 5000)])
    expected = np.log1p(values)
    apply_log1p(values)
    np.testing.assert_allclose(values, expected, rtol=2e-15)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("algorithm", ["discrete", "samme", "real", "logit"])
def test_eval_loss_is_the_log_loss_at_the_best_temperature(algorithm, n_classes):
    model, y = fit_with_eval_set(n_classes, algorithm=algorithm, learner="tree", n_rounds=25)
    for index, scores in enumerate(model.staged_decision_function(X[VALID])):
        by_class = np.column_stack([0 * scores, scores]) if n_classes == 2 else scores
        differences = by_class - by_class[np.arange(len(scores)), y[VALID]][:, None]
        best = minimize_scalar(
            lambda s, g=differences: logsumexp(s * g, axis=1).mean(), bounds=(0, 20)
        )
        assert model.history.eval_loss[index] == pytest.approx(best.fun, rel=1e-4)


def test_calibration_is_the_logistic_regression_of_the_label_on_the_score():
    model, y = fit_with_eval_set(2, learner="tree")
    scores = model.decision_function(X[VALID])
    expected = LogisticRegression(alpha=0).fit(scores[:, None], y[VALID])
    assert model.calibration.scale == pytest.approx(expected.coef_.item(), rel=0.01)
    assert model.calibration.offsets == pytest.approx(expected.intercept_, abs=0.01)
    unclipped = expit(model.calibration.scale * scores + model.calibration.offsets)
    clipped = np.where(scores > 0, np.maximum(unclipped, 0.5), np.minimum(unclipped, 0.5))
    assert model.predict_proba(X[VALID])[:, 1] == pytest.approx(clipped)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("algorithm", ["discrete", "samme", "real", "gentle", "logit"])
def test_calibration_changes_only_the_probabilities(algorithm, n_classes):
    y, options = create_labels(n_classes), {"algorithm": algorithm, "learner": "tree"}
    model = boostkit.fit(X[TRAIN], y[TRAIN], **options)
    raw = boostkit.fit(X[TRAIN], y[TRAIN], calibrate=False, **options)
    assert raw.calibration is None
    assert (model.decision_function(X) == raw.decision_function(X)).all()
    probabilities = model.predict_proba(X[VALID])
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert (probabilities.argmax(axis=1) == raw.predict(X[VALID])).all()
    assert log_loss(y[VALID], probabilities) < log_loss(y[VALID], raw.predict_proba(X[VALID]))
    assert log_loss(y[VALID], probabilities) < compute_prior_log_loss(y[TRAIN], y[VALID])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_stage_is_calibrated(n_classes):
    model, y = fit_with_eval_set(n_classes, learner="tree", algorithm="real", n_rounds=100)
    for index, probabilities in enumerate(model.staged_predict_proba(X[VALID])):
        assert probabilities == pytest.approx(model[: index + 1].predict_proba(X[VALID]))
        assert log_loss(y[VALID], probabilities) < 1.03 * model.history.eval_loss[index]
    assert model[:0].calibration is None


def test_default_calibration_depends_on_learner_and_eval_set():
    y = create_labels(2)
    stumps = boostkit.fit(X, y)
    assert stumps.calibration is None
    assert stumps.predict_proba(X)[:, 1] == pytest.approx(expit(2 * stumps.decision_function(X)))
    assert boostkit.fit(X, y, calibrate=True).calibration is not None
    assert fit_with_eval_set(2)[0].calibration is not None
    assert fit_with_eval_set(2, calibrate=False)[0].calibration is None
    assert AdaBoostClassifier(calibrate=True).fit(X, y).model_.calibration is not None
    assert boostkit.fit(X, SIGNAL, algorithm="r2", learner="tree", n_rounds=3).calibration is None
    with pytest.raises(ValueError, match="calibrate=True"):
        boostkit.fit(X, SIGNAL, algorithm="r2", calibrate=True)
    with pytest.raises(TypeError, match=r"calibrate .* 'sigmoid'"):
        boostkit.fit(X, y, calibrate="sigmoid")


@pytest.mark.parametrize("calibrate", [None, False])
def test_resumed_model_is_calibrated_like_a_single_fit(calibrate):
    y, options = create_labels(3), {"learner": "tree", "calibrate": calibrate}
    resumed = boostkit.fit(X, y, n_rounds=10, resume=boostkit.fit(X, y, n_rounds=10, **options))
    expected = boostkit.fit(X, y, n_rounds=20, **options)
    assert resumed.predict_proba(X) == pytest.approx(expected.predict_proba(X))


@pytest.mark.parametrize("n_rows", [2, 3, 5, 12, 200])
def test_separable_rows_give_finite_probabilities(n_rows):
    rows, y = np.arange(float(n_rows))[:, None], np.arange(n_rows) >= n_rows // 2
    for options in ({"learner": "tree"}, {"eval_set": (rows, y)}, {"eval_set": (rows[:1], y[:1])}):
        probabilities = boostkit.fit(rows, y, **options).predict_proba(rows)
        assert (probabilities.argmax(axis=1) == y).all()
        assert probabilities.min() > 0


def test_reversed_eval_labels_give_uninformative_probabilities():
    y = (SIGNAL > 0).astype(int)
    model = boostkit.fit(X, y, eval_set=(X, 1 - y), n_rounds=10)
    assert model.history.eval_loss == pytest.approx(np.log(2), abs=1e-6)
    assert model.predict_proba(X) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_calibration_is_saved_and_pickled(n_classes, tmp_path):
    model, path = fit_with_eval_set(n_classes, n_rounds=20)[0], tmp_path / "model.json"
    model.save(path)
    for loaded in (boostkit.load(path), pickle.loads(pickle.dumps(model))):
        assert (loaded.predict_proba(X) == model.predict_proba(X)).all()
        assert (loaded[:7].predict_proba(X) == model[:7].predict_proba(X)).all()
    document = json.loads(path.read_text())
    document["calibration"]["rounds"].reverse()
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=r"calibration\.rounds"):
        boostkit.load(path)


@pytest.mark.parametrize("name", public_datasets.CLASSIFICATION_TABLES)
def test_default_trees_beat_the_class_prior(name):
    X_train, X_test, y_train, y_test = split_table(name)
    model = boostkit.fit(X_train, y_train, learner="tree", n_rounds=200)
    assert log_loss(y_test, model.predict_proba(X_test)) < compute_prior_log_loss(y_train, y_test)


def test_deep_real_trees_beat_the_class_prior():
    X_train, X_test, y_train, y_test = split_table("german_credit")
    learner = boostkit.make_learner("tree", max_depth=8)
    model = boostkit.fit(X_train, y_train, learner=learner, algorithm="real", n_rounds=200)
    assert log_loss(y_test, model.predict_proba(X_test)) < compute_prior_log_loss(y_train, y_test)


def test_early_stopping_keeps_the_accuracy_of_trees():
    X_train, X_test, y_train, y_test = split_table("spambase")
    X_train, X_valid, y_train, y_valid = train_test_split(X_train, y_train, random_state=0)
    options = {"learner": "tree", "n_rounds": 300, "eval_set": (X_valid, y_valid)}
    stopped, full = (
        np.mean(
            boostkit.fit(X_train, y_train, early_stopping=k, **options).predict(X_test) != y_test
        )
        for k in (50, None)
    )
    assert stopped <= full + 0.01


def test_one_wrong_validation_label_does_not_stop_the_fit():
    X_train, y_train, X_test, y_test = public_datasets.read_split("letter")
    X_valid, y_valid = X_train[12000:], y_train[12000:]
    flipped = np.append(["A" if y_valid[0] != "A" else "B"], y_valid[1:])
    learner = boostkit.make_learner("tree", max_depth=16, min_samples_leaf=2)
    options = {"learner": learner, "algorithm": "samme", "n_rounds": 60, "early_stopping": 20}
    errors = []
    for labels in (y_valid, flipped):
        model = boostkit.fit(
            X_train[:12000], y_train[:12000], eval_set=(X_valid, labels), **options
        )
        errors.append(np.mean(model.predict(X_test) != y_test))
    assert errors[1] == pytest.approx(errors[0], abs=0.005)


def test_r2_evaluates_a_bounded_multiple_of_its_rounds(monkeypatch):
    evaluated_rounds, compute_staged_mae = [], boostkit.training.evaluation.compute_staged_mae

    def record_rounds(ensemble, *arguments):
        evaluated_rounds.append(len(ensemble.alphas))
        return compute_staged_mae(ensemble, *arguments)

    monkeypatch.setattr(boostkit.training.evaluation, "compute_staged_mae", record_rounds)
    rows = X[:300], SIGNAL[:300]
    options = {"algorithm": "r2", "learner": "tree", "learning_rate": 0.01}
    boostkit.fit(*rows, eval_set=rows, n_rounds=3000, early_stopping=200, **options)
    assert len(evaluated_rounds) > 1
    assert sum(evaluated_rounds) < 4 * evaluated_rounds[-1]


def test_r2_stages_do_not_hold_every_round():
    model = boostkit.fit(X, SIGNAL, algorithm="r2", learning_rate=0.001, n_rounds=1000)
    rows = np.tile(X, (8, 1))
    tracemalloc.start()
    first = next(model.staged_predict(rows))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8 * len(rows) * model.n_rounds / 4
    assert (first == model[:1].predict(rows)).all()
    for index, predicted in enumerate(model[:300].staged_predict(X[:50])):
        assert index % 31 or (predicted == model[: index + 1].predict(X[:50])).all()
