import dataclasses
import itertools
import math

import numpy as np
import pytest
from scipy import sparse

import boostkit
from boostkit.explain import NotExplainableError
from boostkit.model import tree_shap
from boostkit.trees.packed_tree import LEAF

UNSEEN_CATEGORY = 99


def create_table(n_rows=300, n_columns=5, n_classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns)).round(1)
    signal = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=n_rows)
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, np.argsort(np.argsort(signal)) * n_classes // n_rows


def goes_left(split, values):
    is_left = (
        values <= split.threshold if split.categories is None else np.isin(values, split.categories)
    )
    if split.other_left:
        is_left |= values == UNSEEN_CATEGORY
    return np.where(np.isnan(values), split.missing_left, is_left)


def compute_expected_output(node, row, known, background, weights):
    """The game's value, with each split's proportions counted afresh from the training rows."""
    if not isinstance(node, boostkit.Stump):
        return np.array(getattr(node, "value", node))
    is_left = goes_left(node, background[:, node.feature])
    left_fraction = weights[is_left].sum() / weights.sum() if len(weights) else 0.5
    if node.feature in known:
        left_fraction = float(goes_left(node, row[node.feature]))
    return sum(
        fraction * compute_expected_output(child, row, known, background[rows], weights[rows])
        for fraction, child, rows in [
            (left_fraction, node.left, is_left),
            (1 - left_fraction, node.right, ~is_left),
        ]
        if fraction
    )


def compute_brute_force_shap(model, row, background, weights):
    d = len(row)
    value = {
        frozenset(known): sum(
            alpha * compute_expected_output(tree, row, known, background, weights)
            for alpha, tree in zip(model.alphas, model.hypotheses, strict=True)
        )
        for size in range(d + 1)
        for known in itertools.combinations(range(d), size)
    }
    shap_values = [
        sum(
            (value[known | {column}] - value[known]) / (d * math.comb(d - 1, len(known)))
            for known in value
            if column not in known
        )
        for column in range(d)
    ]
    return np.array([*shap_values, value[frozenset()]])


@pytest.mark.parametrize("depth", [1, 2, 7])
@pytest.mark.parametrize(
    ("algorithm", "n_classes"), [("discrete", 2), ("logit", 2), ("real", 3), ("samme", 3)]
)
def test_contributions_equal_brute_force(depth, algorithm, n_classes):
    X, y = create_table(n_classes=n_classes)
    weights = 1.0 + np.arange(len(y)) % 3
    learner = "stump" if depth == 1 else boostkit.make_learner("tree", max_depth=depth)
    model = boostkit.fit(
        X, y, n_rounds=4, learner=learner, algorithm=algorithm, sample_weight=weights
    )
    actual = model.contributions(X)
    np.testing.assert_allclose(actual.sum(axis=1), model.decision_function(X), atol=1e-9)
    for row in (0, np.isnan(X).sum(axis=1).argmax(), 299):
        np.testing.assert_allclose(
            actual[row], compute_brute_force_shap(model, X[row], X, weights), atol=1e-9
        )


@pytest.mark.parametrize("learner", ["stump", "tree"])
def test_every_layout_gives_the_same_values(learner):
    X, y = create_table()
    X = np.where(np.abs(X) < 0.5, 0, X).astype(np.float32)
    model = boostkit.fit(X, y, n_rounds=20, learner=learner)
    expected = model.contributions(X.astype(float))
    for converted in (X, np.asfortranarray(X), sparse.csr_array(X), sparse.csc_matrix(X)):
        np.testing.assert_array_equal(model.contributions(converted), expected)
    np.testing.assert_array_equal(model.contributions(X[7:8]), expected[7:8])
    assert model.contributions(X[:0]).shape == (0, 6)


@pytest.mark.parametrize("learner", ["stump", "tree", "product_stump"])
def test_categories_equal_brute_force(learner):
    X, y = create_table()
    X[:, 2] = X[:, 2].round().clip(-2, 2) * 3 % 5
    model = boostkit.fit(X, y, n_rounds=6, learner=learner, categorical=[2])
    assert len(model.ensemble.forest.find_subset_splits())
    rows = np.vstack([X[:3], X[np.isnan(X[:, 2])][0]])
    expected = [compute_brute_force_shap(model, row, X, np.ones(len(X))) for row in rows]
    np.testing.assert_allclose(model.contributions(rows), expected, atol=1e-9)
    rows[-1, 2] = UNSEEN_CATEGORY
    expected[-1] = compute_brute_force_shap(model, rows[-1], X, np.ones(len(X)))
    np.testing.assert_allclose(model.contributions(rows), expected, atol=1e-9)


def test_result_is_independent_of_threads_and_job_size(monkeypatch):
    X, y = create_table(5000)
    model = boostkit.fit(X, y, n_rounds=100, learner="tree", n_threads=1)
    single_threaded = model.contributions(X)
    monkeypatch.setattr(tree_shap, "_MAX_COST_PER_JOB", 1 << 20)
    np.testing.assert_array_equal(
        dataclasses.replace(model, n_threads=2).contributions(X), single_threaded
    )


def test_trees_of_thousands_of_nodes_still_sum_to_the_score():
    X, _ = create_table(4000, 30)
    y = np.random.default_rng(1).random(len(X)) < 0.5
    learner = boostkit.make_learner("tree", max_depth=25)
    model = boostkit.fit(X, y, n_rounds=2, learner=learner)
    assert (model.ensemble.forest.column == LEAF).sum() > 1000
    actual = model.contributions(X[:100]).sum(axis=1)
    np.testing.assert_allclose(actual, model.decision_function(X[:100]), atol=1e-9)


def test_models_without_splits_have_only_an_intercept():
    X = np.ones((10, 2))
    model = boostkit.fit(X, np.arange(10) == 0)
    np.testing.assert_allclose(model.contributions(X[:1]), [[0, 0, -math.log(3)]])
    assert not model[:0].contributions(X).any()
    assert not model.feature_importances.any()


def test_unexplainable_models_raise_with_their_name():
    X, y = create_table()
    opaque = boostkit.WeakLearner(
        fit=lambda X, y, weights: None,
        predict=lambda params, X: np.where(X[:, 2] > 0, 1, -1),
        name="mine",
    )
    for options, name in [
        ({"algorithm": "r2"}, "r2"),
        ({"learner": opaque}, "mine"),
    ]:
        with pytest.raises(NotExplainableError, match=name):
            boostkit.fit(X, y, n_rounds=2, **options).contributions(X)
