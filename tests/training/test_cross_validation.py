import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics, model_selection

import boostkit
from boostkit import explain, export
from boostkit.data import bin_cache

RNG = np.random.default_rng(0)
# Few distinct values, so that a fold has the same bins as a separate fit on its rows.
X = RNG.integers(-4, 5, size=(900, 5)).astype(float)
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] / 3 + 2 * RNG.normal(size=len(X))
Y = (SIGNAL > 1).astype(int)
Y3 = np.digitize(SIGNAL, [-2, 2])
SPLITS = list(model_selection.KFold(3, shuffle=True, random_state=0).split(X))
PYTHON_LEARNER = boostkit.WeakLearner(
    lambda X, y, weights: (weights * y) @ X, lambda params, X: np.where(X @ params > 1e-9, 1, -1)
)


def find_held_out_labels(y, **options):
    """Return the class counts and the mask of the rows that each fold holds out."""
    masks = []

    def record_rows(features, y, weights):
        masks.append(~np.isin(np.arange(len(X)), features[:, 0]))
        return 1.0

    learner = boostkit.WeakLearner(record_rows, lambda params, X: -np.ones(len(X)))
    boostkit.cross_validate(np.arange(len(X))[:, None], y, learner=learner, n_rounds=1, **options)
    return np.array([np.bincount(y[mask], minlength=2) for mask in masks]), np.array(masks)


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (Y, {}),
        (Y, {"learner": "tree", "class_weight": "balanced", "subsample": 0.7}),
        (Y, {"learner": PYTHON_LEARNER}),
        (Y3, {"learner": "tree", "algorithm": "logit"}),
        (SIGNAL, {"learner": "tree", "algorithm": "l2", "learning_rate": 0.3}),
        (SIGNAL, {"learner": "tree", "algorithm": "r2"}),
    ],
)
def test_folds_equal_separate_fits(y, options):
    result = boostkit.cross_validate(X, y, cv=SPLITS, n_rounds=15, **options)
    for model, (train, test) in zip(result.models, SPLITS, strict=True):
        expected = boostkit.fit(X[train], y[train], n_rounds=15, **options)
        np.testing.assert_allclose(model.alphas, expected.alphas)
        np.testing.assert_allclose(model.history.train_error, expected.history.train_error)
        scores = expected.decision_function(X[test])
        np.testing.assert_allclose(result.out_of_fold_scores[test], scores, atol=1e-9)
    if result.model.is_additive:
        for n_rounds in (4, 15):
            scores = [model[:n_rounds].decision_function(X) for model in result.models]
            average = result.model[: 3 * n_rounds].decision_function(X)
            np.testing.assert_allclose(average, np.mean(scores, axis=0), atol=1e-9)
    else:
        error = metrics.mean_absolute_error(y, result.out_of_fold_scores)
        assert result.metrics["mae"][-1] == pytest.approx(error)


@pytest.mark.parametrize("learner", ["stump", "tree"])
@pytest.mark.parametrize("array_type", [sparse.csr_array, sparse.csc_array])
def test_sparse_and_dense_folds_are_equal(array_type, learner):
    features = np.where(X == -4, np.nan, X * (X > 0))
    actual, expected = (
        boostkit.cross_validate(matrix, Y, learner=learner, n_rounds=10).out_of_fold_scores
        for matrix in (array_type(features), features)
    )
    np.testing.assert_allclose(actual, expected)


def test_early_stopping_uses_the_pooled_metric():
    options = {"learner": "tree", "eval_metric": ["auc", "error"], "n_rounds": 200}
    full = boostkit.cross_validate(X, Y, **options).metrics["auc"]
    result = boostkit.cross_validate(X, Y, early_stopping=20, **options)
    assert result.best_round == full[: result.best_round + 20].argmax() + 1
    assert {model.n_rounds for model in result.models} == {result.best_round}
    assert result.model.stop_reason == "early_stopping"
    auc = metrics.roc_auc_score(Y, result.out_of_fold_scores)
    assert result.metrics["auc"][-1] == pytest.approx(auc)


def test_average_is_an_ordinary_calibrated_model(tmp_path):
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1].astype(str), "c": X[:, 2]})
    model = boostkit.cross_validate(frame[:600], Y[:600], learner="tree", algorithm="real").model
    model.save(tmp_path / "model.json")
    for copy in (boostkit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(copy.predict_proba(frame), model.predict_proba(frame))
    contributions = model.contributions(frame[:20]).sum(axis=1)
    np.testing.assert_allclose(contributions, model.decision_function(frame[:20]))
    assert "`b`" in export.to_sql(model, "sqlite")
    uncalibrated = 1 / (1 + np.exp(-2 * model.decision_function(frame[600:])))
    loss = metrics.log_loss(Y[600:], model.predict_proba(frame[600:]))
    assert loss < min(0.62, metrics.log_loss(Y[600:], uncalibrated))
    stumps = boostkit.cross_validate(frame, Y, n_rounds=10).model
    assert "missing" in repr(explain.scorecard(stumps))


@pytest.mark.parametrize("learner", ["stump", "tree"])
def test_shuffled_labels_give_chance_auc_with_a_high_cardinality_column(learner):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"id": rng.integers(0, 1500, 9000).astype(str), "x": rng.random(9000)})
    y = rng.integers(0, 2, 9000)
    result = boostkit.cross_validate(frame, y, learner=learner, algorithm="real", n_rounds=30)
    # The standard error is 0.006.
    assert metrics.roc_auc_score(y, result.out_of_fold_scores) == pytest.approx(0.5, abs=0.02)


def test_held_out_labels_do_not_affect_a_fold():
    frame = pd.DataFrame({"id": RNG.integers(0, 300, len(X)).astype(str), "x": SIGNAL})
    changed, held_out = Y.copy(), SPLITS[0][1]
    changed[held_out] = RNG.random(len(held_out)) < 0.1
    options = {"cv": SPLITS, "learner": "tree", "class_weight": "balanced", "n_rounds": 10}
    first, second = (boostkit.cross_validate(frame, y, **options) for y in (Y, changed))
    assert first.models[0].hypotheses == second.models[0].hypotheses
    assert first.models[1].hypotheses != second.models[1].hypotheses


def test_folds_share_bins_and_do_not_depend_on_the_thread_count(monkeypatch):
    dataset, results = boostkit.Dataset(np.tile(X, (8, 1)), np.tile(Y, 8)), []
    for n_threads in (1, 2):
        results.append(boostkit.cross_validate(dataset, learner="tree", n_threads=n_threads))
        monkeypatch.delattr(bin_cache, "compute_bins", raising=False)
    np.testing.assert_equal(results[0].metrics, results[1].metrics)
    np.testing.assert_array_equal(*(result.model.predict_proba(X) for result in results))


def test_default_folds_are_stratified():
    counts, masks = find_held_out_labels((np.arange(len(X)) < 10).astype(int))
    assert counts.tolist() == [[178, 2]] * 5
    assert (masks.sum(axis=0) == 1).all()


def test_groups_are_held_out_whole_and_stratified():
    groups = np.arange(len(X)) // 9
    counts, masks = find_held_out_labels((groups < 10).astype(int), groups=groups.astype(str))
    assert counts.tolist() == [[162, 18]] * 5
    assert all(not set(groups[mask]) & set(groups[~mask]) for mask in masks)


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.TimeSeriesSplit(3),
        model_selection.RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0),
        model_selection.GroupKFold(3),
    ],
)
def test_splitter_gives_mean_scores_and_nan_for_unused_rows(cv):
    groups = np.arange(len(X)) % 7 if isinstance(cv, model_selection.GroupKFold) else None
    weights = np.arange(len(X)) % 4
    result = boostkit.cross_validate(boostkit.Dataset(X, Y, weights), cv=cv, groups=groups)
    scores = np.full((len(X), len(result.models)), np.nan)
    for index, (_, test) in enumerate(cv.split(X, Y, groups)):
        scores[test, index] = result.models[index].decision_function(X[test])
    expected = pd.DataFrame(scores).mean(axis=1).where(weights > 0)
    np.testing.assert_allclose(result.out_of_fold_scores, expected, atol=1e-9)


@pytest.mark.parametrize("algorithm", ["discrete", "samme", "real", "logit"])
def test_class_missing_from_a_fold_keeps_its_score_column(algorithm):
    y = np.append(3, Y3[1:])
    result = boostkit.cross_validate(X, y, algorithm=algorithm, learner="tree", n_rounds=10)
    assert result.out_of_fold_scores.shape == (len(X), 4)
    assert result.out_of_fold_scores[0].argmax() != 3
    assert np.mean(result.model.predict(X) == y) > 0.55
    assert np.isfinite(result.model.predict_proba(X)).all()


def test_a_fold_that_stops_keeps_its_scores():
    y = (X[:, 0] > 0).astype(int)
    y[SPLITS[0][1][:3]] ^= 1
    result = boostkit.cross_validate(X, y, cv=SPLITS, n_rounds=9, eval_metric="error")
    assert [model.n_rounds for model in result.models] == [1, 9, 9]
    assert result.metrics["error"][-1] == pytest.approx(3 / len(X))
    assert result.model.n_rounds == 19


def test_callback_stops_every_fold():
    result = boostkit.cross_validate(X, Y, callbacks=lambda n, m: len(m["train_error"]) == 6)
    assert [model.n_rounds for model in result.models] == [6] * 5
    assert (result.model.stop_reason, len(result.metrics["scaled_log_loss"])) == ("callback", 6)


def test_callback_exception_leaves_no_threads():
    thread_count = threading.active_count()
    with pytest.raises(ZeroDivisionError):
        boostkit.cross_validate(X, Y, n_rounds=10**5, n_threads=2, callbacks=lambda *_: 1 / 0)
    assert threading.active_count() == thread_count


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "cv"),
        ({"cv": 901}, "900 rows"),
        ({"groups": Y3}, "3 groups"),
        ({"groups": Y[:5]}, "groups has 5"),
        ({"groups": np.where(Y, np.nan, X[:, 0])}, "groups has missing"),
        ({"cv": 2, "groups": Y}, "only the class"),
        ({"cv": []}, "no folds"),
        ({"cv": [(range(900), [])]}, "no held-out rows"),
        ({"cv": [(range(900), [5])]}, "trains on some"),
        ({"cv": [(range(500), [900])]}, "row indices"),
        ({"cv": [(range(500), [600, 600])]}, "repeats"),
        ({"cv": object()}, "splitter"),
        ({"eval_metric": "f1"}, "'f1'"),
        ({"eval_set": (X, Y)}, "eval_set"),
        ({"max_depth": 2}, "make_learner"),
    ],
)
def test_invalid_options_raise(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        boostkit.cross_validate(X, Y, **options)
