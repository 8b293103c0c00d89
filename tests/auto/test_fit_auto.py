import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import log_loss

import boostkit
import boostkit.explain
from boostkit.testing import verify


def make_logistic_data(n_rows, seed=0):
    """X, y and the true probabilities, whose log odds are oblique and have an interaction."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    p = 1 / (1 + np.exp(-(X[:, :4].sum(axis=1) + 1.5 * X[:, 4] * X[:, 5])))
    return X, (rng.random(n_rows) < p).astype(int), p


def make_mixed_frame(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=n_rows), "b": rng.normal(size=n_rows)})
    codes = rng.integers(8, size=n_rows)
    y = X.a - X.b + codes % 3 + 0.3 * rng.normal(size=n_rows)
    X["city"] = [f"city {code}" for code in codes]
    X.loc[rng.random(n_rows) < 0.1, "a"] = np.nan
    return X, y.to_numpy()


def make_targets(values, kind):
    if kind == "multi_label":
        return np.column_stack([values > 1, values < 0]).astype(int)
    return (
        values if kind == "regression" else np.digitize(values, [1] if kind == "binary" else [0, 2])
    )


def collect_path_columns(node, columns=frozenset()):
    if not isinstance(node, boostkit.Stump):
        return {columns}
    assert node.terms is None
    columns = columns | {node.feature}
    return collect_path_columns(node.left, columns) | collect_path_columns(node.right, columns)


def test_log_loss_is_near_the_bayes_loss_and_probabilities_are_calibrated():
    (X, y, _), (X_test, y_test, p) = make_logistic_data(4000), make_logistic_data(20_000, 1)
    predicted = boostkit.fit_auto(X, y).predict_proba(X_test)[:, 1]
    assert log_loss(y_test, predicted) < 1.1 * log_loss(y_test, p)
    for lower in np.arange(0, 1, 0.2):
        rows = (lower <= predicted) & (predicted < lower + 0.2)
        assert abs(predicted[rows].mean() - p[rows].mean()) < 0.04


def test_oblique_trees_get_the_weight_on_a_linear_boundary():
    X = np.random.default_rng(0).normal(size=(1500, 8))
    model = boostkit.fit_auto(X, X.sum(axis=1) > 0)
    tree, oblique = model.candidates
    assert (tree.name, oblique.name) == ("tree", "oblique_tree")
    assert oblique.loss < 0.5 * tree.loss
    assert oblique.weight > tree.weight
    assert f"{tree.loss:.5g}" in repr(model)


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression", "multi_label"])
def test_result_is_an_ordinary_model(kind, tmp_path):
    X, values = make_mixed_frame(400)
    y = make_targets(values, kind)
    model = boostkit.fit_auto(X, y)
    scores = model.decision_function(X)
    model.save(tmp_path / "model.json")
    for restored in boostkit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(restored.decision_function(X), scores)
        assert restored.candidates == model.candidates
    np.testing.assert_allclose(model.contributions(X[:20]).sum(axis=1), scores[:20], atol=1e-9)
    assert model.feature_importances.sum() == pytest.approx(1)
    assert sum(candidate.weight for candidate in model.candidates) == pytest.approx(1)
    verify(model, X, y)


@pytest.mark.parametrize(
    "options", [{}, {"max_interaction_order": 2}, {"cv": [(range(5000), range(5000, 6000))]}]
)
def test_model_depends_on_the_seed_but_not_on_threads(options):
    X, y, _ = make_logistic_data(6000)
    first, second, other = (
        boostkit.fit_auto(X, y, seed=seed, n_threads=n_threads, **options).predict_proba(X[:500])
        for seed, n_threads in [(1, 1), (1, 2), (2, 2)]
    )
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(first, other)


def test_sparse_and_dense_input_give_the_same_model():
    X, y, _ = make_logistic_data(500)
    X[np.abs(X) < 0.7] = 0
    expected = boostkit.fit_auto(X, y).decision_function(X)
    np.testing.assert_allclose(
        boostkit.fit_auto(sparse.csr_array(X), y).decision_function(X), expected
    )
    np.testing.assert_array_equal(
        boostkit.fit_auto(boostkit.Dataset(X, y)).decision_function(X), expected
    )


@pytest.mark.parametrize("order", [1, 2])
def test_max_interaction_order_limits_each_path(order):
    (X, y, _), (X_test, y_test, p) = make_logistic_data(3000), make_logistic_data(5000, 1)
    model = boostkit.fit_auto(X, y, max_interaction_order=order)
    terms = set().union(*map(collect_path_columns, model.hypotheses))
    assert max(map(len, terms)) == order
    assert (frozenset({4, 5}) in terms) == (order == 2)
    assert (log_loss(y_test, model.predict_proba(X_test)) < 1.1 * log_loss(y_test, p)) == (
        order == 2
    )
    card = boostkit.explain.scorecard(model)
    np.testing.assert_allclose(card.score(X[:50]), model.decision_function(X[:50]), atol=1e-9)


def test_pairs_are_found_without_main_effects():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 30))
    y = X[:, 7] * X[:, 21] > 0
    model = boostkit.fit_auto(X[:2000], y[:2000], max_interaction_order=2)
    assert np.mean(model.predict(X[2000:]) == y[2000:]) > 0.95


@pytest.mark.parametrize("order", [None, 1, 2])
def test_monotone_holds_against_the_data(order):
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, size=(600, 3))
    y = X[:, 0] + 2 * np.sin(3 * X[:, 0]) + X[:, 1]
    model = boostkit.fit_auto(X, y, monotone={0: 1}, max_interaction_order=order)
    grid = np.column_stack([np.linspace(-3, 3, 200), np.full((200, 2), 0.5)])
    steps = np.diff(model.predict(grid))
    assert steps.min() >= -1e-12
    assert steps.sum() > 3


@pytest.mark.parametrize("order", [None, 1])
def test_max_thresholds_holds_for_the_whole_model(order):
    X, y, _ = make_logistic_data(800)
    model = boostkit.fit_auto(X, y, max_thresholds=3, max_interaction_order=order)
    grid = np.tile(X[0], (400, 1))
    grid[:, 0] = np.linspace(-4, 4, 400)
    assert 1 < len(np.unique(model.decision_function(grid).round(9))) <= 4
    assert np.mean(model.predict(X) == y) > 0.7
    verify(model, X, y)


def fit_radius(X, y, weights):
    radii = np.linalg.norm(X, axis=1)
    order = np.argsort(radii)
    sums = np.cumsum((weights * y)[order])
    edges = sums[-1] - 2 * sums
    best = np.abs(edges).argmax()
    return radii[order[best]], np.sign(edges[best])


def predict_radius(params, X):
    return np.where(np.linalg.norm(X, axis=1) > params[0], params[1], -params[1])


def test_a_custom_learner_is_a_candidate():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1600, 8))
    y = (np.linalg.norm(X, axis=1) + 0.1 * rng.normal(size=1600)) > 2.7
    learner = boostkit.WeakLearner(fit=fit_radius, predict=predict_radius, name="radius")
    model = boostkit.fit_auto(X[:600], y[:600], learners=["tree", learner])
    tree, radius = model.candidates
    assert radius.name == "radius"
    assert radius.weight > tree.weight
    assert np.mean(model.predict(X[600:]) == y[600:]) > 0.92
    verify(model, X[:600], y[:600])


@pytest.mark.parametrize("class_sizes", [(10, 10), (18, 2), (19, 1), (9, 9, 2), (10, 9, 1)])
def test_twenty_rows_with_a_small_class(class_sizes):
    y = np.repeat(np.arange(len(class_sizes)), class_sizes)
    X = y[:, None] + np.random.default_rng(0).normal(scale=0.05, size=(20, 3))
    model = boostkit.fit_auto(X, y)
    probabilities = model.predict_proba(X)
    assert probabilities.shape == (20, len(class_sizes))
    assert probabilities[y == 0, 0].min() > probabilities[y != 0, 0].max()
    assert np.mean(model.predict(X) == y) >= 0.9


def test_noise_gives_the_class_prior():
    rng = np.random.default_rng(0)
    model = boostkit.fit_auto(rng.normal(size=(2000, 10)), rng.random(2000) < 0.1)
    probabilities = model.predict_proba(rng.normal(size=(2000, 10)))[:, 1]
    assert probabilities.mean() == pytest.approx(0.1, abs=0.015)
    assert probabilities.std() < 0.025


@pytest.mark.parametrize("scale", [1e-6, 1e30])
def test_the_scale_of_sample_weights_does_not_harm_the_model(scale):
    (X, y, _), (X_test, y_test, _) = make_logistic_data(1000), make_logistic_data(5000, 1)
    expected, actual = (
        log_loss(y_test, boostkit.fit_auto(X, y, sample_weight=weights).predict_proba(X_test))
        for weights in (None, np.full(1000, scale))
    )
    assert actual < 1.05 * expected


def test_groups_keep_a_memorized_group_out_of_the_loss():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 10)
    X = rng.normal(size=(60, 4))[groups] + 0.01 * rng.normal(size=(600, 4))
    y = rng.permutation(np.arange(60) % 2)[groups]
    leaked, honest = (boostkit.fit_auto(X, y, groups=g, learners=["tree"]) for g in (None, groups))
    assert leaked.candidates[0].loss < 0.2
    assert honest.candidates[0].loss == pytest.approx(math.log(2), abs=0.08)


def test_eval_metric_decides_the_reported_loss():
    X, y, _ = make_logistic_data(600)
    model = boostkit.fit_auto(X, y, learners=["tree"], eval_metric="auc")
    assert model.candidates[0].loss == pytest.approx(1 - model.history.metrics["auc"][-1])


def test_progress_names_the_candidate(capsys):
    X, y, _ = make_logistic_data(300)
    boostkit.fit_auto(X, y, progress=True)
    assert "oblique_tree" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("y", "task", "is_regression"),
    [
        (np.arange(200) % 3, None, False),
        (np.arange(200) % 3.0, None, False),
        (np.arange(200) % 3 / 2, None, True),
        (pd.Series(np.arange(200) % 3 / 2, dtype=object), None, True),
        (np.arange(200) % 3, "regression", True),
    ],
)
def test_task_is_inferred_from_fractions(y, task, is_regression):
    model = boostkit.fit_auto(np.arange(200.0)[:, None] % 6, y, task=task)
    assert (model.classes is None) == is_regression


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": np.arange(100)}, 'pass task="regression"'),
        ({"task": "ranking"}, "task must be"),
        ({"max_interaction_order": 3}, "max_interaction_order must be"),
        ({"time_limit": 0}, "time_limit must be"),
        ({"learners": []}, "learners must list"),
        ({"learners": ["forest"]}, "unknown learner 'forest'"),
        ({"learners": ["oblique_tree"], "max_interaction_order": 1}, "may exceed"),
        ({"learners": ["oblique_tree"], "monotone": {0: 1}}, "does not apply monotone"),
        ({"groups": np.zeros(100)}, "2 or more groups"),
        ({"n_estimators": 5}, "no option 'n_estimators'"),
    ],
)
def test_invalid_arguments_are_named(options, message):
    X, y, _ = make_logistic_data(100)
    with pytest.raises((TypeError, ValueError), match=message):
        boostkit.fit_auto(**{"X": X, "y": y} | options)
