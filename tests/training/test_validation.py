import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, special
from sklearn import metrics

import boostkit

RNG = np.random.default_rng(0)
X = RNG.normal(size=(5600, 5))
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + RNG.normal(size=len(X))
Y = (SIGNAL > 0.5).astype(int)
Y3 = np.digitize(SIGNAL, [-0.6, 0.6])
WEIGHTS = RNG.integers(1, 4, len(X))
# The validation rows span two tiles of the compiled traversal.
TRAIN, VALID = slice(1200), slice(1200, None)
X_MISSING = np.where(RNG.random(X.shape) < 0.1, np.nan, X)
FEATURES = {
    "float32": X_MISSING.astype(np.float32),
    "sparse": sparse.csr_array(X_MISSING * (X > 0)),
    "frame": pd.DataFrame(
        {
            "x": X_MISSING[:, 1],
            "narrow": pd.Categorical(np.round(3 * X_MISSING[:, 0])),
            "wide": pd.Categorical(np.round(150 * np.where(X[:, 3] > 2, np.nan, SIGNAL))),
        }
    ),
}
PYTHON_LEARNER = boostkit.WeakLearner(
    lambda X, y, weights: (weights * y) @ X, lambda params, X: np.where(X @ params > 0, 1, -1)
)


def fit_with_validation(y, features=X, weights=None, **options):
    eval_set = features[VALID], y[VALID], weights
    return boostkit.fit(features[TRAIN], y[TRAIN], eval_set=eval_set, **{"n_rounds": 12} | options)


def minimize_log_loss(scores, y):
    logits = np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores
    return optimize.minimize_scalar(
        lambda scale: -special.log_softmax(scale * logits, axis=1)[np.arange(len(y)), y].mean(),
        bounds=(0, 20),
    ).fun


@pytest.mark.parametrize("y", [Y, Y3])
@pytest.mark.parametrize("kind", FEATURES)
@pytest.mark.parametrize("learner", ["stump", "tree", "oblique_stump"])
def test_default_metric_matches_staged_predictions(learner, kind, y):
    features = FEATURES[kind]
    model = fit_with_validation(y, features, learner=learner, algorithm="gentle")
    stages = model.staged_decision_function(features[VALID])
    losses = [minimize_log_loss(scores, y[VALID]) for scores in stages]
    errors = [np.mean(labels != y[VALID]) for labels in model.staged_predict(features[VALID])]
    np.testing.assert_allclose(model.history.metrics["scaled_log_loss"], losses, atol=1e-4)
    np.testing.assert_allclose(model.history.eval_error, errors, atol=1e-12)


@pytest.mark.parametrize("y", [Y, Y3])
@pytest.mark.parametrize("learner", ["stump", PYTHON_LEARNER])
def test_named_metrics_match_scikit_learn(learner, y):
    names, weights = ["auc", "average_precision", "log_loss", "error"], WEIGHTS[VALID]
    model = fit_with_validation(y, X, weights, learner=learner, eval_metric=names, calibrate=False)
    indicators = np.eye(y.max() + 1)[y[VALID]]
    columns = slice(None) if y is Y3 else 1
    for index, p in enumerate(model.staged_predict_proba(X[VALID])):
        ranked = indicators[:, columns], p[:, columns]
        expected = [
            metrics.roc_auc_score(*ranked, sample_weight=weights),
            metrics.average_precision_score(*ranked, sample_weight=weights),
            metrics.log_loss(y[VALID], p, sample_weight=weights),
            metrics.zero_one_loss(y[VALID], p.argmax(axis=1), sample_weight=weights),
        ]
        assert [model.history.metrics[name][index] for name in names] == pytest.approx(expected)
    np.testing.assert_array_equal(model.history.eval_loss, 1 - model.history.metrics["auc"])


@pytest.mark.parametrize("algorithm", ["l2", "r2"])
@pytest.mark.parametrize("scale", [1.0, 1e200])
def test_regression_metrics_match_staged_predictions(algorithm, scale):
    options = {"algorithm": algorithm, "learner": "tree"}
    model = fit_with_validation(scale * SIGNAL, eval_metric=["rmse", "mae"], **options)
    residuals = np.array(list(model.staged_predict(X[VALID]))) / scale - SIGNAL[VALID]
    expected = {"rmse": np.sqrt((residuals**2).mean(axis=1)), "mae": np.abs(residuals).mean(axis=1)}
    default = fit_with_validation(scale * SIGNAL, **options).history
    assert list(default.metrics) == ["mae" if algorithm == "r2" else "rmse"]
    for name, values in [*model.history.metrics.items(), *default.metrics.items()]:
        np.testing.assert_allclose(values / scale, expected[name])


def test_first_metric_decides_early_stopping():
    options = {"learner": "tree", "n_rounds": 150, "eval_metric": ["auc", "error"]}
    full = fit_with_validation(Y, **options).history.metrics["auc"]
    model = fit_with_validation(Y, early_stopping=60, **options)
    assert (model.n_rounds, model.stop_reason) == (
        full[: model.n_rounds + 60].argmax() + 1,
        "early_stopping",
    )
    np.testing.assert_array_equal(model.history.metrics["auc"], full[: model.n_rounds])


def test_callable_metric_receives_labels_scores_and_weights():
    def error(y, scores, sample_weight):
        return np.average((scores > 0) != (y == "yes"), weights=sample_weight)

    labels = np.array(["no", "yes"])[Y]
    history = fit_with_validation(labels, X, WEIGHTS[VALID], eval_metric=[error, "error"]).history
    np.testing.assert_allclose(history.metrics["error_2"], history.metrics["error"])
    with pytest.raises(TypeError, match="sample_weight"):
        fit_with_validation(labels, X, WEIGHTS[VALID], eval_metric=lambda y, scores: 0.0)


def test_metrics_are_saved_pickled_and_truncated(tmp_path):
    model = fit_with_validation(Y, eval_metric=["auc", "error"], callbacks=lambda n, _: n == 9)
    model.save(tmp_path / "model.json")
    for copy in (boostkit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_equal(copy.history.metrics, model.history.metrics)
        assert list(copy.history.metrics) == ["auc", "error"]
        assert copy.stop_reason == "callback"
    assert len(model[:4].history.metrics["auc"]) == 4
    assert boostkit.fit(X, Y, resume=model, n_rounds=1).history.metrics == {}


@pytest.mark.parametrize(("fraction", "expected"), [(None, [45, 5]), (0.2, [90, 10])])
def test_validation_fraction_is_stratified(fraction, expected):
    class_sizes = []

    def record_class_sizes(y, scores):
        class_sizes.append(np.bincount(y).tolist())
        return 0.0

    y, options = np.arange(500) % 10 == 0, {"early_stopping": 2, "eval_metric": record_class_sizes}
    boostkit.fit(X[:500], y, validation_fraction=fraction, **options)
    assert class_sizes == [expected] * 3


def test_validation_fraction_is_not_trained_on():
    y, learner = RNG.integers(0, 2, 2000), boostkit.make_learner("tree", max_depth=8)
    history = boostkit.fit(X[:2000], y, learner=learner, validation_fraction=0.3).history
    assert history.train_error[-1] == 0
    assert history.eval_error[-1] == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize(("y", "algorithm"), [(Y, "real"), (SIGNAL, "r2")])
@pytest.mark.parametrize("has_validation", [False, True])
def test_callback_sees_every_round_and_stops_the_fit(y, algorithm, has_validation):
    calls = []

    def stop_at_round_30(n_rounds, metrics):
        calls.append((n_rounds, metrics))
        return n_rounds == 30

    options = {"algorithm": algorithm, "learning_rate": 0.05, "n_rounds": 500}
    options["validation_fraction"] = 0.2 if has_validation else None
    model = boostkit.fit(X[TRAIN], y[TRAIN], callbacks=[stop_at_round_30], **options)
    expected = boostkit.fit(X[TRAIN], y[TRAIN], **options | {"n_rounds": 30})
    assert [n_rounds for n_rounds, _ in calls] == list(range(1, 31))
    assert (model.stop_reason, model.hypotheses) == ("callback", expected.hypotheses)
    train_error = {} if algorithm == "r2" else {"train_error": expected.history.train_error}
    np.testing.assert_equal(calls[-1][1], expected.history.metrics | train_error)


def test_callbacks_of_a_resumed_fit_start_at_its_first_new_round():
    rounds, first = [], fit_with_validation(Y)
    fit_with_validation(Y, resume=first, n_rounds=2, callbacks=lambda n, _: rounds.append(n))
    assert rounds == [13, 14]


def test_callback_exception_propagates_and_leaves_no_threads():
    def raise_error(n_rounds, metrics):
        raise KeyError("from the callback")

    thread_count = threading.active_count()
    with pytest.raises(KeyError, match="from the callback"):
        fit_with_validation(Y, n_rounds=100_000, n_threads=2, callbacks=[raise_error])
    assert threading.active_count() == thread_count


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eval_metric": "accuracy", "early_stopping": 2}, "one of .*auc.*'accuracy'"),
        ({"eval_metric": "rmse", "early_stopping": 2}, "for classification"),
        ({"eval_metric": [], "early_stopping": 2}, "empty list"),
        ({"eval_metric": lambda y, scores: np.nan, "early_stopping": 2}, "real number, got nan"),
        ({"eval_metric": "auc"}, "needs validation rows"),
        ({"eval_metric": "auc", "eval_set": (X[Y == 1], Y[Y == 1])}, "two classes"),
        ({"validation_fraction": 1}, r"in \(0, 1\)"),
        ({"validation_fraction": 1e-6}, "holds out none"),
        ({"validation_fraction": 0.1, "eval_set": (X, Y)}, "both"),
        ({"callbacks": ["print"]}, "callbacks must be functions"),
    ],
)
def test_invalid_validation_options_raise(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        boostkit.fit(X, Y, **options)


def test_custom_regressor_is_evaluated_by_its_own_loss():
    quantile = boostkit.create_algorithm(
        lambda y, scores: np.maximum(0.9 * (y - scores), 0.1 * (scores - y)),
        lambda y, scores: np.where(y > scores, -0.9, 0.1),
        regression=True,
    )
    boostkit.register("quantile", quantile)
    try:
        model = fit_with_validation(SIGNAL, algorithm="quantile")
        expected = metrics.mean_pinball_loss(SIGNAL[VALID], model.predict(X[VALID]), alpha=0.9)
    finally:
        boostkit.unregister("quantile")
    assert model.history.metrics["loss"][-1] == pytest.approx(expected)
