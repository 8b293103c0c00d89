"""Compare every prediction strategy with the sum of the hypotheses in round order."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, special

import boostkit
from boostkit.core import exponential_loss
from boostkit.core.link_functions import compute_binary_probabilities
from boostkit.prediction.bitmask_traversal import MAX_BITMASK_LEAVES
from tests.support import reference_implementation
from tests.support.model_factories import (
    create_leaf,
    create_model_from_trees,
    create_stump,
    create_tree,
)
from tests.support.synthetic_data import create_mixed_table, discretize_signal


def sum_in_round_order(model, X):
    terms = (
        a * reference_implementation.compute_outputs(h, X)
        for a, h in zip(model.alphas, model.hypotheses, strict=True)
    )
    return np.squeeze(sum(terms))


@pytest.mark.parametrize(("max_depth", "n_rounds"), [(1, 1200), (4, 60), (6, 20), (12, 5)])
@pytest.mark.parametrize("algorithm", ["discrete", "real"])
@pytest.mark.parametrize(("n_classes", "n_columns"), [(2, 5), (2, 21), (11, 10)])
def test_scores_are_identical_across_batch_sizes_and_formats(
    max_depth, n_rounds, algorithm, n_classes, n_columns
):
    X, signal = create_mixed_table(np.random.default_rng(2), 1301, n_columns, missing=True)
    X = X.astype(np.float32).astype(float)
    learner = boostkit.make_learner("tree", max_depth=max_depth, max_bins=None)
    y = discretize_signal(signal, n_classes)
    model = boostkit.fit(X, y, learner=learner, algorithm=algorithm, n_rounds=n_rounds)
    expected, scores = sum_in_round_order(model, X), model.decision_function(X)
    np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-12)
    *_, staged = model.staged_decision_function(X)
    assert (staged == expected).all()
    for convert in (np.asfortranarray, np.float32, sparse.csr_array, sparse.csc_array):
        assert (model.decision_function(convert(X)) == scores).all()
    for rows in (slice(7), slice(99), slice(3, 1300, 2), slice(None, None, -1)):
        assert (model.decision_function(X[rows]) == scores[rows]).all()


@pytest.mark.parametrize("max_depth", [1, 3, 7])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_predict_blocks_handles_categorical_splits(max_depth, n_classes):
    rng = np.random.default_rng(3)
    X = np.column_stack([rng.integers(0, n, 4000) for n in (2, 9, 200)]).astype(float)
    signal = np.sin(X @ [1.0, 2.0, 0.0]) + np.cos(5 * X[:, 2]) + rng.normal(size=len(X))
    X[rng.random(X.shape) < 0.1] = np.nan
    learner = boostkit.make_learner("tree", max_depth=max_depth)
    y = discretize_signal(signal, n_classes)
    model = boostkit.fit(X, y, learner=learner, n_rounds=30, categorical=[0, 1, 2])
    scores = model.decision_function(X)
    assert np.mean(model.predict(X) != y) == pytest.approx(model.history.train_error[-1])
    assert (model.decision_function(X[:8]) == scores[:8]).all()
    *_, staged = model.staged_decision_function(X)
    np.testing.assert_allclose(scores, staged, rtol=0, atol=1e-12)


@pytest.mark.parametrize("learner", ["stump", "tree"])
def test_parallel_prediction_matches_single_thread(learner):
    X, signal = create_mixed_table(np.random.default_rng(8), 2000, 21, missing=True)
    model = boostkit.fit(X, discretize_signal(signal, 2), learner=learner)
    assert (
        model.decision_function(np.tile(X, (40, 1))) == np.tile(model.decision_function(X), 40)
    ).all()


def test_predict_uses_node_traversal_above_max_bitmask_leaves():
    rng = np.random.default_rng(4)
    X, y = rng.normal(size=(30_000, 2)), rng.integers(0, 2, 30_000)
    model = boostkit.fit(X, y, learner=boostkit.make_learner("tree", max_depth=None), n_rounds=1)
    assert np.diff(model.ensemble.predictor.node_arrays.roots).max() > 2 * MAX_BITMASK_LEAVES
    assert (model.decision_function(X[:700]) == sum_in_round_order(model, X[:700])).all()


@pytest.mark.filterwarnings("ignore::boostkit.NoEdgeWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_predict_breaks_ties_like_staged_predict(n_classes):
    """In tiny tables the α often cancel, so rounding alone decides the predicted class."""
    rng, n_tied = np.random.default_rng(5), 0
    for _ in range(150):
        X, y = rng.integers(0, 3, (8, 3)).astype(float), np.arange(8) % n_classes
        model = boostkit.fit(X, y, n_rounds=6, algorithm="samme")
        grid = rng.integers(0, 3, (1000, 3)).astype(float)
        for n_rounds, staged in enumerate(model.staged_predict(grid), 1):
            assert (model[:n_rounds].predict(grid) == staged).all()
            assert (model[:n_rounds].predict(grid[:8]) == staged[:8]).all()
        best = np.sort(model.predict_proba(grid))
        n_tied += np.isclose(best[:, -1], best[:, -2], rtol=1e-12).any()
    assert n_tied > 0


@pytest.mark.parametrize("seed", [169, 377, 575])
@pytest.mark.parametrize("n_stumps", [2, 3])
def test_tie_tolerance_bounds_rounding_error_of_categorical_stumps(n_stumps, seed):
    rng, X = np.random.default_rng(seed), np.arange(255.0).repeat(10)[:, None]
    template = boostkit.fit(X, X[:, 0] % 2, categorical=[0], n_rounds=1)
    schema = replace(template.schema, categories={0: tuple(range(255))})
    template = replace(template, ensemble=replace(template.ensemble, schema=schema))

    def create_alternating_stump():
        goes_left = np.resize(rng.random(rng.integers(2, 7)) < 0.5, 256)
        words = np.packbits(goes_left, bitorder="little").view("<u4")
        return create_tree(
            [[0, 0, 0, 1, 1, 0], create_leaf(0), create_leaf(1)], rng.normal(size=2), words
        )

    model = create_model_from_trees([create_alternating_stump() for _ in range(n_stumps)], template)
    *_, expected = model.staged_decision_function(X)
    assert (
        np.abs(model.decision_function(X) - expected).max()
        <= model.ensemble.predictor.tie_tolerance
    )


@pytest.mark.parametrize("values", [(1e-3, 1e10), (1e10, 1e-3), (-1.7e308, 1.7e308)])
@pytest.mark.parametrize("n_rows", [8, 3000])
def test_large_leaf_value_preserves_precision_of_other_rows(values, n_rows):
    large_stump = create_tree([[0, 0, 0, 1, 1, -1], create_leaf(0), create_leaf(1)], values)
    model = create_model_from_trees([large_stump, create_stump(1, 0.0), create_stump(2, 0.0)])
    X = np.random.default_rng(9).normal(size=(n_rows, 3))
    np.testing.assert_allclose(model.decision_function(X), sum_in_round_order(model, X), rtol=1e-12)


def create_unaligned_view(X):
    records = np.zeros(X.shape, [("value", X.dtype), ("padding", np.uint8)])
    records["value"] = X
    return records["value"]


@pytest.mark.parametrize(
    "convert",
    [
        create_unaligned_view,
        lambda X: X.astype(X.dtype.newbyteorder()),
        lambda X: X[:, ::-1].copy()[:, ::-1],
        lambda X: np.broadcast_to(X[0], X.shape),
        lambda X: np.broadcast_to(X[:, :1], X.shape),
        lambda X: np.lib.stride_tricks.sliding_window_view(X.ravel(), X.shape[1]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_strided_view_predicts_like_contiguous_copy(convert, dtype):
    X, signal = create_mixed_table(np.random.default_rng(10), 700, 11, missing=True)
    model = boostkit.fit(X, signal > np.median(signal), learner="tree", n_rounds=12)
    for n_rows in (1, 9, 700):
        view = convert(X[:n_rows].astype(dtype))
        contiguous = np.array(view, float, order="C")
        assert (model.decision_function(view) == model.decision_function(contiguous)).all()


@pytest.mark.parametrize("n_thresholds", [1, 2, 14, 15, 16, 30, 31, 32, 64, 300])
def test_stump_tables_match_stumps_at_and_between_thresholds(n_thresholds):
    rng = np.random.default_rng(n_thresholds)
    thresholds = rng.normal(size=n_thresholds)
    model = create_model_from_trees(
        [create_stump(0, threshold, rng.random() < 0.5) for threshold in thresholds]
    )
    values = np.r_[thresholds, np.nextafter(thresholds, np.inf), [np.nan, -np.inf, np.inf] * 4]
    X = np.outer(values, np.ones(3))
    scores = model.decision_function(X)
    np.testing.assert_allclose(scores, sum_in_round_order(model, X), rtol=0, atol=1e-12)
    assert (scores == [model.decision_function(row[None])[0] for row in X]).all()


@pytest.mark.parametrize("n_rounds", [1, 2, 40])
@pytest.mark.parametrize("transform", [np.round, np.asarray, lambda y: np.sinh(20 * y) / 1e40])
def test_weighted_median_equals_last_staged_median(n_rounds, transform):
    X, signal = create_mixed_table(np.random.default_rng(6), 700, 5, missing=True)
    model = boostkit.fit(X, transform(signal), algorithm="r2", learner="tree", n_rounds=n_rounds)
    *_, staged = model.staged_predict(X)
    for rows in (slice(None), slice(1), slice(3, 80)):
        assert (model.predict(X[rows]) == staged[rows]).all()


@pytest.mark.parametrize("lowest", [0.0, -30.0, -2000.0])
def test_probabilities_are_accurate_for_large_negative_scores(lowest):
    scores = lowest + np.random.default_rng(7).normal(size=(50, 11))
    expected = special.softmax(special.log_expit(2 * scores - np.log(10)), axis=1)
    np.testing.assert_allclose(exponential_loss.compute_probabilities(scores), expected, rtol=1e-11)


def test_probability_argmax_matches_scores_despite_rounding():
    assert exponential_loss.compute_probabilities(np.array([[50.0, 60.0, 0.0]])).argmax() == 1
    assert compute_binary_probabilities(np.array([[1e-30], [0.0], [-1e-30]])).argmax(
        axis=1
    ).tolist() == [1, 0, 0]
