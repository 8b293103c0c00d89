"""The learner options `l2_regularization`, `min_samples_leaf` and `max_features`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import boostkit
from boostkit import kit
from boostkit.testing import verify
from tests.support import reference_implementation as reference
from tests.support.synthetic_data import create_mixed_table, discretize_signal

pytestmark = pytest.mark.filterwarnings("ignore::boostkit.NoEdgeWarning")


def compute_regularized_gain(left, targets, weights, penalty):
    sums = [((weights * targets)[side].sum(0), weights[side].sum(0)) for side in (left, ~left)]
    return sum(
        (gradient**2 / np.maximum(hessian + penalty, 1e-300)).sum() for gradient, hessian in sums
    )


def record_tasks(settings):
    """Return a learner that runs the built-in search, and the inputs of each of its calls."""
    calls, fit_function = [], kit.fit_stump if settings.is_stump else kit.fit_tree

    def fit(grower, task):
        params = fit_function(grower, task)
        inputs = task.targets.copy(), task.weights.copy(), task.counts.copy(), task.unit_weight
        calls.append((params, inputs))
        return params

    options = {"goals": list(kit.Goal), "per_class": False, "packed_trees": True}
    return boostkit.WeakLearner(fit, prepare=settings, **options), calls


def assert_node_is_optimal(node, X, targets, weights, counts, penalty, min_rows):
    if not hasattr(node, "feature"):
        expected = (weights * targets).sum(0) / (weights.sum(0) + penalty)
        assert np.ravel(getattr(node, "value", node)) == pytest.approx(expected, abs=1e-9)
        return
    left = reference.goes_left(node, X)
    assert min(counts[left].sum(), counts[~left].sum()) >= max(min_rows, 1)
    best_gain = max(
        compute_regularized_gain(side, targets, weights, penalty)
        for _, _, side in reference.iter_split_candidates(X)
        if min(counts[side].sum(), counts[~side].sum()) >= min_rows
    )
    gain = compute_regularized_gain(left, targets, weights, penalty)
    assert gain == pytest.approx(best_gain, abs=1e-9)
    for child, rows in ((node.left, left), (node.right, ~left)):
        arrays = (array[rows] for array in (X, targets, weights, counts))
        assert_node_is_optimal(child, *arrays, penalty, min_rows)


@pytest.mark.parametrize("max_depth", [1, 3])
@pytest.mark.parametrize(("algorithm", "n_classes"), [("gentle", 2), ("logit", 2), ("logit", 3)])
@given(
    seed=st.integers(0, 2**32),
    l2=st.sampled_from([0.0, 1.0, 30.0]),
    min_rows=st.sampled_from([0, 7]),
    subsample=st.sampled_from([1.0, 0.5, "balanced"]),
)
@settings(max_examples=8)
def test_exact_search_is_optimal_under_every_option(
    algorithm, n_classes, max_depth, seed, l2, min_rows, subsample
):
    X, signal = create_mixed_table(np.random.default_rng(seed), 100, 4, missing=True)
    y = np.digitize(signal, np.quantile(signal, [0.3, 0.8][: n_classes - 1]))
    options = {"min_samples_leaf": min_rows, "l2_regularization": l2, "max_depth": max_depth}
    learner, calls = record_tasks(kit.TreeSettings(is_stump=max_depth == 1, **options))
    model = boostkit.fit(
        X, y, learner=learner, algorithm=algorithm, subsample=subsample, n_rounds=3
    )
    verify(model, X, y)
    params = np.split(model.ensemble.params, model.ensemble.starts[1:-1])
    for hypothesis, packed in zip(model.hypotheses, params, strict=True):
        *arrays, unit_weight = next(inputs for p, inputs in calls if np.array_equal(p, packed))
        assert_node_is_optimal(hypothesis, X, *arrays, l2 * unit_weight, min_rows)


@pytest.mark.parametrize(
    ("algorithm", "expected"),
    # A leaf of 6 positive and 2 negative rows, with λ = 2.
    [("gentle", 4 / 10), ("real", 0.5 * np.log(7.5 / 3.5)), ("logit", 2 / (8 / 4 + 2))],
)
@pytest.mark.parametrize("name", ["stump", "tree"])
def test_l2_regularization_gives_the_known_leaf_output(name, algorithm, expected):
    X, y = np.repeat([[0.0], [1.0]], 8, axis=0), [0] * 8 + [1] * 6 + [0] * 2
    learner = boostkit.make_learner(name, l2_regularization=2)
    model = boostkit.fit(X, y, learner=learner, algorithm=algorithm, n_rounds=1)
    assert model.hypotheses[0].right == pytest.approx(expected)


@given(st.integers(0, 2**32))
@settings(max_examples=10)
def test_stump_with_sampled_columns_is_exact_in_its_column(seed):
    X, signal = create_mixed_table(np.random.default_rng(seed), 60, 5)
    y, weights = 2 * discretize_signal(signal, 2) - 1, np.full(60, 1 / 60)
    learner = boostkit.make_learner("stump", max_features=1)
    model = boostkit.fit(X, y, learner=learner, n_rounds=20, seed=seed)
    assert model.n_rounds == 20
    assert len({getattr(stump, "feature", None) for stump in model.hypotheses}) > 2
    for stump, alpha, error in zip(
        model.hypotheses, model.alphas, model.history.error, strict=True
    ):
        column = X[:, [getattr(stump, "feature", 0)]]
        assert error == pytest.approx(reference.find_best_stump(column, y, weights)[0])
        weights = weights * np.exp(-alpha * y * reference.compute_outputs(stump, X)[:, 0])
        weights /= weights.sum()


def test_stump_max_features_follows_the_seed_and_skips_constant_columns():
    X, signal = create_mixed_table(np.random.default_rng(0), 200, 5)
    X, learner = np.c_[np.zeros((200, 20)), X], boostkit.make_learner("stump", max_features=2)
    first, again, other = (
        boostkit.fit(X, signal > 1, learner=learner, seed=seed) for seed in (0, 0, 1)
    )
    assert first.n_rounds == 100
    assert first.hypotheses == again.hypotheses != other.hypotheses


@pytest.mark.parametrize("algorithm", ["real", "logit"])
@pytest.mark.parametrize("name", ["stump", "tree"])
def test_l2_regularization_keeps_monotone_constraints(name, algorithm):
    X, signal = create_mixed_table(np.random.default_rng(0), 300, 3)
    X = X[:, :2]
    learner = boostkit.make_learner(name, l2_regularization=20, monotone={0: 1})
    model = boostkit.fit(X, signal > 1, learner=learner, algorithm=algorithm, n_rounds=30)
    grid = np.c_[np.tile(np.linspace(-3, 3, 50), 5), np.repeat(np.arange(-2.0, 3), 50)]
    assert np.diff(model.decision_function(grid).reshape(5, 50)).min() >= -1e-12


@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "1"])
def test_invalid_l2_regularization_is_rejected(value):
    with pytest.raises(ValueError, match="l2_regularization"):
        boostkit.make_learner("stump", l2_regularization=value)
