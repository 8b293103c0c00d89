"""Multi-label AdaBoost.MH against its bound, a NumPy version and equivalent binary problems."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

import boostkit
from boostkit.testing import strategies, verify
from tests.support.public_datasets import get_data_path

pytestmark = pytest.mark.filterwarnings("ignore::boostkit.NoEdgeWarning")
ALGORITHMS = ["discrete", "real", "gentle"]


@st.composite
def draw_problem(draw):
    n_rows, n_labels = draw(st.integers(1, 25)), draw(st.integers(2, 10))
    X = draw(strategies.matrices(n_rows, draw(st.integers(1, 3)), strategies.cells(missing=True)))
    y = draw(arrays(np.bool_, (n_rows, n_labels), fill=st.nothing()))
    weights = draw(arrays(np.float64, n_rows, elements=st.sampled_from([1.0, 3.0, 1e-9, 0.0])))
    weights[0] = 1.0
    return X, y, weights


@given(
    draw_problem(),
    st.sampled_from(ALGORITHMS),
    st.sampled_from(["stump", "tree"]),
    st.sampled_from([1.0, 0.3, 1.9]),
    st.sampled_from([1.0, 0.6]),
)
def test_weights_sum_to_one_and_z_bounds_hamming_loss(problem, algorithm, learner, rate, subsample):
    X, y, weights = problem
    options = {"algorithm": algorithm, "learner": learner, "subsample": subsample}
    model = boostkit.fit(X, y, sample_weight=weights, n_rounds=6, learning_rate=rate, **options)
    history = model.history
    for index, predicted in enumerate(model.staged_predict(X)):
        hamming_loss = np.average((predicted != y).mean(axis=1), weights=weights)
        assert history.train_error[index] == pytest.approx(hamming_loss)
        assert hamming_loss <= history.z[: index + 1].prod() * (1 + 1e-9)
        assert model[: index + 1].weights(X, y, weights).sum() == pytest.approx(1.0)
        assert_array_equal(model[: index + 1].predict(X), predicted)
    assert_allclose(history.bound, history.z.cumprod(), rtol=1e-9, atol=1e-300)
    assert_array_equal(model.predict_proba(X) > 0.5, model.predict(X))
    verify(model, X, y, weights)


def fit_numpy_stumps(X, y, n_rounds):
    """Discrete AdaBoost.MH by exhaustive search. Return the scores on X."""
    signs, scores = 2.0 * y - 1.0, np.zeros(y.shape)
    sides = [column > value for column in X.T for value in np.unique(column)[:-1]]
    for _ in range(n_rounds):
        weights = np.exp(-signs * scores)
        signed = signs * weights / weights.sum()
        hypotheses = [
            np.where(side[:, None], np.sign(side @ signed), np.sign(~side @ signed))
            for side in sides
        ]
        outputs = max(hypotheses, key=lambda candidate: np.vdot(candidate, signed))
        scores += np.arctanh(np.vdot(outputs, signed)) * outputs
    return scores


@pytest.mark.parametrize("n_labels", [2, 4])
def test_scores_equal_exhaustive_numpy_search(problem, n_labels):
    X, y = problem[0], problem[1][:, :n_labels]
    # Unequal row counts make tied splits unlikely.
    counts = np.random.default_rng(0).integers(1, 6, len(X))
    model = boostkit.fit(X, y, sample_weight=counts, n_rounds=8)
    X, y = X.repeat(counts, axis=0), y.repeat(counts, axis=0)
    assert_allclose(model.decision_function(X), fit_numpy_stumps(X, y, 8), atol=1e-9)


@pytest.mark.parametrize("learner", ["stump", "tree"])
def test_label_and_its_complement_equal_binary_fit(problem, learner):
    X, label = problem[0], problem[1][:, 0]
    options = {"algorithm": "gentle", "learner": learner, "n_rounds": 10, "calibrate": False}
    model = boostkit.fit(X, np.column_stack([1 - label, label]), **options)
    binary = boostkit.fit(X, label, **options)
    assert_allclose(model.predict_proba(X), binary.predict_proba(X), atol=1e-9)
    assert_allclose(model.history.bound, binary.history.bound)
    assert_allclose(model.margins(X, np.eye(2)[label])[:, 1], binary.margins(X, label))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_one_hot_y_equals_multiclass_from_the_same_weights(problem, algorithm):
    X, classes = problem[0], problem[1][:, :3].sum(axis=1)
    y = np.eye(4)[classes]
    model = boostkit.fit(X, y, algorithm=algorithm, n_rounds=10)
    weights = np.ones(y.shape)
    for alpha in model.alphas:
        step = boostkit.boost_round(X, classes, weights, algorithm=algorithm)
        assert step.alpha == pytest.approx(alpha)
        weights = step.weights
    assert_allclose(model.weights(X, y), weights)


def test_probabilities_converge_to_label_frequencies():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (400, 1))
    y = rng.random((400, 3)) < np.array([[0.2, 0.9, 0.6], [0.7, 0.8, 0.1]])[X[:, 0]]
    model = boostkit.fit(X, y, algorithm="gentle", n_rounds=30)
    expected = [y[X[:, 0] == value].mean(axis=0) for value in (0, 1)]
    assert_allclose(model.predict_proba([[0], [1]]), expected, atol=1e-6)


def fit_sign(X, y, weights):
    correlations = (weights * y) @ np.where(X > 0, 1.0, -1.0)
    column = np.abs(correlations).argmax()
    return column, 1.0 if correlations[column] > 0 else -1.0


def predict_sign(params, X):
    return np.where(X[:, params[0]] > 0, params[1], -params[1])


@pytest.mark.parametrize("n_labels", [2, 4])
@pytest.mark.parametrize(
    "create_learner",
    [
        lambda: "product_stump",
        lambda: "oblique_stump",
        lambda: boostkit.make_learner("estimator", estimator=LogisticRegression()),
        lambda: boostkit.WeakLearner(fit_sign, predict_sign),
    ],
    ids=["product_stump", "oblique_stump", "estimator", "fit_predict"],
)
def test_plugin_learners_fit_constant_and_varying_labels(problem, create_learner, n_labels):
    X, y = problem[0], problem[1][:, :n_labels]
    y[:, 3:] = 0
    model = boostkit.fit(X, y, learner=create_learner(), n_rounds=8)
    verify(model, X, y)
    assert (model.predict(X) != y)[:, 0].mean() < 0.35


@pytest.mark.parametrize(
    ("name", "n_training_rows", "expected"), [("emotions", 391, 0.230), ("yeast", 1500, 0.218)]
)
def test_hamming_loss_on_public_data(name, n_training_rows, expected):
    frame = pd.read_csv(get_data_path(f"{name}.csv.gz"))
    y = frame.filter(regex="^target_")
    X = frame.drop(columns=y.columns)
    model = boostkit.fit(X[:n_training_rows], y[:n_training_rows], n_rounds=200)
    is_wrong = model.predict(X[n_training_rows:]) != y[n_training_rows:].to_numpy()
    # `expected` is that of stumps whose two sides must vote oppositely on each label.
    assert is_wrong.mean() <= expected + 0.005
