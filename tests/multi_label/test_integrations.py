"""Multi-label models in validation, saving, explanations, exports, scikit-learn and Dask."""

import pickle
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special
from sklearn.metrics import average_precision_score, hamming_loss, log_loss, roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.utils import get_tags

import boostkit
from boostkit import explain, export
from boostkit.sklearn import AdaBoostClassifier
from boostkit.testing import verify

NAMES = ["rock", "jazz", "pop", "folk"]


@pytest.fixture(params=[2, 4])
def named_problem(request, problem):
    return problem[0], pd.DataFrame(problem[1], columns=NAMES).iloc[:, : request.param]


def test_early_stopping_minimizes_log_loss_over_all_labels(named_problem):
    X, y = named_problem
    X_eval, y_eval, weights = X[200:], y[200:].to_numpy(), np.arange(1, 101)
    model = boostkit.fit(
        X[:200], y[:200], algorithm="real", eval_set=(X_eval, y_eval, weights), early_stopping=5
    )
    assert model.stop_reason == "early_stopping"
    expected = hamming_loss(y_eval, model.predict(X_eval), sample_weight=weights)
    assert model.history.eval_error[-1] == pytest.approx(expected)

    def compute_log_loss(probabilities):
        return log_loss(y_eval.ravel(), probabilities, sample_weight=weights.repeat(y.shape[1]))

    scores = model.decision_function(X_eval).ravel()
    best = optimize.minimize_scalar(lambda scale: compute_log_loss(special.expit(scale * scores)))
    assert model.history.eval_loss[-1] == pytest.approx(best.fun, rel=1e-3)
    assert compute_log_loss(model.predict_proba(X_eval).ravel()) < 1.02 * best.fun


def test_metrics_equal_micro_averages_of_scikit_learn(named_problem):
    X, y = named_problem
    metrics = ["auc", "average_precision", "log_loss", "error", roc_auc_score]
    options = {"eval_set": (X[200:], y[200:]), "eval_metric": metrics, "calibrate": False}
    model = boostkit.fit(X[:200], y[:200], n_rounds=15, **options)
    y, scores = y[200:].to_numpy(), list(model.staged_decision_function(X[200:]))[-1]
    expected = {
        "auc": roc_auc_score(y, scores, average="micro"),
        "average_precision": average_precision_score(y, scores, average="micro"),
        "log_loss": log_loss(y.ravel(), model.predict_proba(X[200:]).ravel()),
        "error": hamming_loss(y, scores > 0),
        "roc_auc_score": roc_auc_score(y, scores),
    }
    final_metrics = {name: values[-1] for name, values in model.history.metrics.items()}
    assert final_metrics == pytest.approx(expected)


def test_validation_fraction_holds_out_its_fraction_of_a_rare_label(problem):
    X, y = problem
    y[:, 3] = np.arange(300) < 10

    def count_rare_label(y, scores):
        return y[:, 3].sum()

    for seed in range(5):
        options = {"validation_fraction": 0.2, "eval_metric": count_rare_label, "seed": seed}
        assert boostkit.fit(X, y, n_rounds=1, **options).history.eval_loss[0] == 2


def test_cross_validate_equals_separate_fits(named_problem, tmp_path):
    X, y = named_problem
    result = boostkit.cross_validate(X, y, cv=KFold(3), n_rounds=8, eval_metric="error")
    for training, held_out in KFold(3).split(X):
        expected = boostkit.fit(X[training], y.iloc[training], n_rounds=8)
        fold_model = result.models[held_out[0] // 100]
        assert_allclose(fold_model.alphas, expected.alphas)
        scores = fold_model.decision_function(X[held_out])
        assert_allclose(result.out_of_fold_scores[held_out], scores, atol=1e-9)
    pooled_loss = hamming_loss(y, result.out_of_fold_scores > 0)
    assert result.metrics["error"][-1] == pytest.approx(pooled_loss)
    result.model.save(tmp_path / "average.json")
    mean_scores = np.mean([model.decision_function(X) for model in result.models], axis=0)
    loaded = boostkit.load(tmp_path / "average.json")
    assert_array_equal(loaded.predict_proba(X) > 0.5, mean_scores > 0)


@pytest.mark.parametrize("groups", [None, np.arange(300) // 7])
def test_cross_validate_accepts_a_label_in_one_row(problem, groups):
    X, y = problem[0], problem[1][:, :2]
    y[:, 1] = np.arange(300) == 0
    result = boostkit.cross_validate(boostkit.Dataset(X, y), groups=groups, early_stopping=5)
    assert (result.out_of_fold_scores[:, 1] < 0).mean() > 0.98
    assert ((result.out_of_fold_scores[:, 0] > 0) == y[:, 0]).mean() > 0.65


def test_calibration_lowers_log_loss_and_keeps_labels(problem):
    X, y = problem
    model = boostkit.fit(X[:200], y[:200], learner="tree", algorithm="real", n_rounds=40)
    probabilities = model.predict_proba(X[200:])
    uncalibrated = replace(model, calibration=None).predict_proba(X[200:])
    labels = y[200:].ravel()
    assert log_loss(labels, probabilities.ravel()) < 0.7 * log_loss(labels, uncalibrated.ravel())
    assert_array_equal(probabilities > 0.5, model.predict(X[200:]))
    assert_allclose(list(model.staged_predict_proba(X[200:]))[-1], probabilities)


def test_merged_stumps_keep_the_sign_of_scores_that_cancel():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 6)), rng.random((500, 3)) < 0.5
    model = boostkit.fit(X, y, n_rounds=40)
    model = replace(model, ensemble=replace(model.ensemble, alphas=np.full(40, 0.1)))
    scores = list(model.staged_decision_function(X))[-1]
    assert (np.abs(scores) < 1e-12).any()
    assert_array_equal(model.predict(X), scores > 0)


def test_saved_and_pickled_models_predict_and_resume(named_problem, tmp_path):
    X, y = named_problem
    model = boostkit.fit(X, y, n_rounds=6, calibrate=True)
    expected = boostkit.fit(X, y, n_rounds=10).decision_function(X)
    model.save(tmp_path / "model.json")
    dataset = pickle.loads(pickle.dumps(boostkit.Dataset(X, y.iloc[:, ::-1])))
    for loaded in (boostkit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert loaded.classes.tolist() == y.columns.tolist()
        assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
        resumed = boostkit.fit(dataset, resume=loaded, n_rounds=4)
        assert_allclose(resumed.decision_function(X), expected, atol=1e-9)
        verify(resumed, X, y)


def test_verify_detects_a_changed_label(problem):
    X, y = problem
    model = boostkit.fit(X, y, n_rounds=3)
    y[0, 2] ^= 1
    with pytest.raises(AssertionError, match="round 1"):
        verify(model, X, y)


def test_boost_round_repeats_fit(named_problem):
    dataset = boostkit.Dataset(*named_problem)
    weights = np.ones(len(dataset))
    boostkit.boost_round(dataset)
    for alpha in boostkit.fit(dataset, n_rounds=4).alphas:
        step = boostkit.boost_round(dataset, weights=weights)
        assert step.alpha == pytest.approx(alpha)
        weights = step.weights


def test_explanations_give_scores_of_each_label(named_problem):
    X, y = named_problem
    model = boostkit.fit(X, y, n_rounds=20)
    assert_allclose(model.contributions(X).sum(axis=1), model.decision_function(X), atol=1e-9)
    assert "each label whose total is above 0" in str(explain.scorecard(model))
    assert (model.margins(X, y) < 0).mean() == pytest.approx(model.history.train_error[-1])
    assert explain.heaviest_rows(model, X, y).rows[0] == model.weights(X, y).sum(axis=1).argmax()
    with pytest.raises(ValueError, match="multi-label"):
        explain.trace(X[:10], y[:10])
    with pytest.raises(TypeError, match="multi-label"):
        explain.plot_rounds(model, X, y)


def test_sql_gives_scores_of_each_label(named_problem):
    X, y = named_problem
    model = boostkit.fit(X, y, n_rounds=20)
    with closing(sqlite3.connect(":memory:")) as connection:
        pd.DataFrame(X, columns=model.feature_names).to_sql("data", connection)
        rows = connection.execute(f"SELECT {', '.join(export.to_sql(model))} FROM data").fetchall()
    assert_allclose(rows, model.decision_function(X), atol=1e-9)


def test_onnx_gives_scores_of_each_label(named_problem):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = named_problem
    model = boostkit.fit(X, y, n_rounds=20)
    session = onnxruntime.InferenceSession(export.to_onnx(model).SerializeToString())
    (scores,) = session.run(["scores"], {session.get_inputs()[0].name: X})
    assert_allclose(scores, model.decision_function(X), atol=1e-9)


def test_classifier_matches_fit(named_problem):
    X, y = named_problem
    weights = np.arange(300) % 3
    classifier = AdaBoostClassifier(n_estimators=10, min_weight_fraction_leaf=1e-9)
    classifier.fit(X, y, weights, X_val=X, y_val=y.iloc[:, ::-1], sample_weight_val=weights)
    model = boostkit.fit(X, y, n_rounds=10, sample_weight=weights)
    assert classifier.classes_.tolist() == y.columns.tolist()
    assert_allclose(classifier.decision_function(X), model.decision_function(X), atol=1e-9)
    assert_allclose(classifier.model_.history.eval_error, model.history.train_error)
    assert_array_equal(classifier.estimators_[0].predict(X), model[:1].predict(X))
    assert cross_val_predict(classifier, X, y, method="predict_proba").shape == y.shape
    assert get_tags(classifier).classifier_tags.multi_label
    assert not get_tags(AdaBoostClassifier(algorithm="logit")).classifier_tags.multi_label


def test_dask_predicts_but_rejects_training_without_a_client(problem):
    da = pytest.importorskip("dask.array")
    import boostkit.dask

    X, y = problem
    lazy_X, lazy_y = da.from_array(X, (100, -1)), da.from_array(y, (100, -1))
    with pytest.raises(ValueError, match="multi-label"):
        boostkit.dask.fit(lazy_X, lazy_y)
    with pytest.raises(ValueError, match="multi-label"):
        boostkit.dask.fit(lazy_X, lazy_y[:, 0], eval_set=(X, y))
    model = boostkit.fit(X, y, n_rounds=5)
    predicted = boostkit.dask.predict(model, lazy_X).compute(scheduler="synchronous")
    assert_array_equal(predicted, model.predict(X))
