"""The fast split search against exhaustive search."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import boostkit
from tests.support import reference_implementation
from tests.support.synthetic_data import create_mixed_table, discretize_signal

pytestmark = pytest.mark.filterwarnings("ignore::boostkit.NoEdgeWarning")
SEEDS = st.integers(0, 2**32)


@given(SEEDS, st.integers(4, 120), st.booleans())
@settings(max_examples=40)
def test_stumps_match_exhaustive_search_including_ties(seed, n_rows, missing):
    X, signal = create_mixed_table(np.random.default_rng(seed), n_rows, 5, missing)
    y, weights = 2 * discretize_signal(signal, 2) - 1, np.full(n_rows, 1 / n_rows)
    model = boostkit.fit(X, y, n_rounds=6)
    for stump, alpha in zip(model.hypotheses, model.alphas, strict=True):
        _, column, threshold, outputs = reference_implementation.find_best_stump(X, y, weights)
        assert getattr(stump, "feature", None) == column
        assert getattr(stump, "threshold", None) == threshold
        assert (reference_implementation.compute_outputs(stump, X)[:, 0] == outputs).all()
        weights = weights * np.exp(-alpha * y * outputs)
        weights /= weights.sum()


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "n_rounds", "noise"),
    [(60_000, 10, 60, 0), (40_000, 5, 80, 1e6), (300, 5, 4000, 0), (3000, 150, 60, 0)],
)
def test_stumps_are_exact_with_threads_and_histogram_updates(n_rows, n_columns, n_rounds, noise):
    rng = np.random.default_rng(n_rows)
    X, signal = create_mixed_table(rng, n_rows, n_columns)
    y = 2 * discretize_signal(signal + noise * rng.normal(size=n_rows), 2) - 1
    model = boostkit.fit(X, y, n_rounds=n_rounds)
    columns = reference_implementation.SortedColumns(X)
    assert model.n_rounds == n_rounds
    weights = np.full(n_rows, 1 / n_rows)
    for error, scores in zip(model.history.error, model.staged_decision_function(X), strict=True):
        assert error == pytest.approx(columns.compute_min_error(y, weights), abs=1e-11)
        weights = np.exp((y * scores).min() - y * scores)
        weights /= weights.sum()


CRITERIA = {"discrete": "error", "samme": "plurality", "real": "exponential"}


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("algorithm", ["discrete", "samme", "real", "gentle", "logit"])
@given(seed=SEEDS, missing=st.booleans(), gini=st.booleans())
@settings(max_examples=4)
def test_stump_minimizes_split_loss_for_each_algorithm(algorithm, n_classes, seed, missing, gini):
    rng = np.random.default_rng(seed)
    X, signal = create_mixed_table(rng, 90, 4, missing)
    labels, counts = discretize_signal(signal, n_classes), rng.integers(1, 4, 90)
    learner = boostkit.make_learner("stump", criterion="gini" if gini else None)
    model = boostkit.fit(
        X, labels, n_rounds=5, algorithm=algorithm, learner=learner, sample_weight=counts
    )
    scores = np.zeros((90, n_classes if n_classes > 2 else 1))
    criterion = "squares" if gini else CRITERIA.get(algorithm, "squares")
    criterion = "error" if (criterion, n_classes) == ("plurality", 2) else criterion
    for stump, alpha in zip(model.hypotheses, model.alphas, strict=True):
        problem = (
            *reference_implementation.compute_targets_and_weights(
                algorithm, labels, scores, counts
            ),
            0.5 / counts.sum() / scores.shape[1],
        )
        left = (
            reference_implementation.goes_left(stump, X)
            if hasattr(stump, "feature")
            else np.ones(90, bool)
        )
        min_loss = reference_implementation.compute_min_split_loss(criterion, X, *problem)
        assert reference_implementation.compute_split_loss(
            criterion, left, *problem
        ) == pytest.approx(min_loss, abs=1e-10)
        scores += alpha * reference_implementation.compute_outputs(stump, X)
    np.testing.assert_allclose(model.decision_function(X).reshape(scores.shape), scores, 0, 1e-13)


def assert_every_split_is_best(node, X, targets, weights):
    if hasattr(node, "feature"):
        left = reference_implementation.goes_left(node, X)
        min_loss = reference_implementation.compute_min_split_loss("squares", X, targets, weights)
        assert reference_implementation.compute_split_loss(
            "squares", left, targets, weights
        ) == pytest.approx(min_loss, abs=1e-10)
        for child, rows in ((node.left, left), (node.right, ~left)):
            assert_every_split_is_best(child, X[rows], targets[rows], weights[rows])


@pytest.mark.parametrize("max_bins", [None, 255])
@pytest.mark.parametrize(("algorithm", "n_classes"), [("discrete", 2), ("samme", 3), ("logit", 3)])
@given(seed=SEEDS, missing=st.booleans())
@settings(max_examples=2)
def test_each_tree_node_minimizes_split_loss(algorithm, n_classes, max_bins, seed, missing):
    X, signal = create_mixed_table(np.random.default_rng(seed), 150, 4, missing)
    labels = discretize_signal(signal, n_classes)
    learner = boostkit.make_learner("tree", max_depth=4, max_bins=max_bins)
    model = boostkit.fit(X, labels, n_rounds=3, algorithm=algorithm, learner=learner)
    scores = np.zeros((150, n_classes if n_classes > 2 else 1))
    for tree, alpha, error in zip(
        model.hypotheses, model.alphas, model.history.train_error, strict=True
    ):
        assert_every_split_is_best(
            tree,
            X,
            *reference_implementation.compute_targets_and_weights(
                algorithm, labels, scores, np.ones(150)
            ),
        )
        scores += alpha * reference_implementation.compute_outputs(tree, X)
        predicted = scores.argmax(axis=1) if n_classes > 2 else scores[:, 0] > 0
        assert error == pytest.approx(np.mean(predicted != labels))


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("heavy_value", [11.0, np.nan])
@pytest.mark.parametrize("heavy_weight", [1e3, 1e18, 1e200])
def test_zero_bin_is_preserved_with_extreme_sample_weight(container, heavy_value, heavy_weight):
    x = np.r_[np.arange(-10.0, 0), np.zeros(20), np.arange(1.0, 11), heavy_value]
    weights, learner = np.r_[np.ones(40), heavy_weight], boostkit.make_learner("stump", max_bins=4)
    model = boostkit.fit(
        container(x[:, None]), ~(x <= 0), sample_weight=weights, learner=learner, n_rounds=1
    )
    assert model.hypotheses[0].threshold == 0.5


LEARNERS = {
    "exact stump": boostkit.make_learner("stump"),
    "binned stump": boostkit.make_learner("stump", max_bins=32),
    "binned tree": boostkit.make_learner("tree"),
    "exact tree": boostkit.make_learner("tree", max_bins=None, min_samples_leaf=5),
}


@pytest.mark.parametrize("n_rows", [700, 60_000])
@pytest.mark.parametrize("learner", LEARNERS.values(), ids=list(LEARNERS))
def test_model_is_invariant_to_row_order_layout_and_threads(learner, n_rows):
    rng = np.random.default_rng(1)
    X, signal = create_mixed_table(rng, n_rows, 20, missing=True)
    X[:, 5:] *= rng.random((n_rows, 15)) < 0.1
    X = X.astype(np.float32)
    y, counts, order = signal > 1, rng.integers(0, 3, n_rows), rng.permutation(n_rows)

    def fit_model(X, y, **options):
        return boostkit.fit(X, y, n_rounds=12, learner=learner, **options)

    expected = fit_model(X, y, sample_weight=counts, n_threads=1)
    threaded = fit_model(X, y, sample_weight=counts)
    assert (threaded.alphas == expected.alphas).all()
    for model in (
        threaded,
        fit_model(X.repeat(counts, axis=0), y.repeat(counts)),
        fit_model(X[order], y[order], sample_weight=counts[order]),
        fit_model(np.asfortranarray(X, np.float64), y, sample_weight=counts),
        fit_model(sparse.csr_array(X), y, sample_weight=counts),
    ):
        assert model.hypotheses == expected.hypotheses
        np.testing.assert_allclose(model.alphas, expected.alphas, rtol=1e-9)
