"""Properties of every algorithm that are known without its update formula."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

import boostkit
from boostkit import kit
from boostkit.testing import strategies, verify
from tests.support import public_datasets

pytestmark = pytest.mark.filterwarnings("ignore::boostkit.NoEdgeWarning")
CLASSIFICATION_ALGORITHMS = ["discrete", "samme", "real", "gentle", "logit", "mada"]


@st.composite
def draw_class_counts(draw):
    """Row counts by group and class."""
    n_groups, n_classes = draw(st.integers(2, 3)), draw(st.integers(2, 3))
    counts = st.lists(st.sampled_from([1, 3, 10, 50, 90]), min_size=n_classes, max_size=n_classes)
    return np.array(draw(st.lists(counts, min_size=n_groups, max_size=n_groups)))


def create_grouped_rows(counts):
    groups, labels = np.indices(counts.shape).reshape(2, -1).repeat(counts.ravel(), axis=1)
    return groups[:, None].astype(float), labels


def compute_training_loss(algorithm, scores, y, weights):
    """The loss that the algorithm minimizes, as its paper defines it."""
    class_scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    n_classes = class_scores.shape[1]
    is_label = y[:, None] == np.arange(n_classes)
    if algorithm == "logit":
        losses = logsumexp(class_scores - class_scores[is_label][:, None], axis=1)
    elif algorithm == "samme" and n_classes > 2:
        losses = np.exp(-2 * (class_scores[is_label] - class_scores.mean(axis=1)))
    else:
        margins = np.where(is_label, class_scores, -class_scores)
        terms = np.where((margins < 0) & (algorithm == "mada"), 1 - margins, np.exp(-margins))
        losses = np.where(is_label, terms, terms / (n_classes - 1)).sum(axis=1) / 2
    return np.average(losses, weights=weights)


@pytest.mark.parametrize("algorithm", CLASSIFICATION_ALGORITHMS)
@given(draw_class_counts())
def test_probabilities_converge_to_group_frequencies(algorithm, counts):
    X, y = create_grouped_rows(counts)
    model = boostkit.fit(X, y, algorithm=algorithm, n_rounds=2000)
    probabilities = model.predict_proba(np.arange(len(counts))[:, None])
    assert probabilities == pytest.approx(counts / counts.sum(axis=1, keepdims=True), abs=2e-3)


def test_logitboost_estimates_ten_percent_positive_rate():
    X, y = create_grouped_rows(np.array([[90, 10], [50, 50]]))
    probabilities = boostkit.fit(X, y, algorithm="logit").predict_proba([[0], [1]])
    assert probabilities[:, 1] == pytest.approx([0.1, 0.5], abs=1e-9)


@pytest.mark.parametrize("learner", ["stump", "tree"])
@pytest.mark.parametrize("algorithm", CLASSIFICATION_ALGORITHMS)
@given(st.data(), st.sampled_from([0.1, 0.7, 1.0]))
def test_training_loss_never_increases(algorithm, learner, data, learning_rate):
    problem = data.draw(strategies.problems([algorithm]))
    X, y, weights = problem.X, problem.y, problem.sample_weight
    options = {"algorithm": algorithm, "learner": learner, "learning_rate": learning_rate}
    model = boostkit.fit(X, y, sample_weight=weights, n_rounds=15, **options)
    rows = np.ones(len(y), bool) if weights is None else weights > 0
    labels, weights = (
        np.searchsorted(model.classes, y[rows]),
        weights[rows] if weights is not None else None,
    )
    stages = [model[:0].decision_function(X), *model.staged_decision_function(X)]
    losses = np.array([compute_training_loss(algorithm, F[rows], labels, weights) for F in stages])
    assert (losses[1:] <= losses[:-1] * (1 + 1e-9) + 1e-15).all()


@pytest.mark.parametrize("learner", ["stump", "tree"])
@given(strategies.problems(["l2"]))
def test_squared_error_never_increases(learner, problem):
    model = problem._replace(n_rounds=15).fit(learner)
    stages = [model[:0].predict(problem.X), *model.staged_predict(problem.X)]
    losses = np.average((stages - problem.y) ** 2, axis=1, weights=problem.sample_weight)
    assert (losses[1:] <= losses[:-1] * (1 + 1e-8) + 1e-24).all()
    verify(model, problem.X, problem.y, problem.sample_weight)


@given(draw_class_counts())
def test_l2_predictions_converge_to_group_means(counts):
    X, y = create_grouped_rows(counts)
    model = boostkit.fit(X, y, algorithm="l2", n_rounds=2000)
    means = counts @ np.arange(counts.shape[1]) / counts.sum(axis=1)
    assert model.predict(np.arange(len(counts))[:, None]) == pytest.approx(means, abs=1e-6)


def test_logitboost_loss_never_increases_with_28_classes():
    X, y = public_datasets.read_codes("abalone")
    bound = boostkit.fit(X, y, algorithm="logit", n_rounds=1000).history.bound
    assert len(bound) == 1000
    assert (np.diff(bound) <= 1e-9).all()


def test_logitboost_halves_step_that_increases_loss():
    def fit(X, y, weights):
        return 20 * np.average(y, weights=weights)

    def predict(params, X):
        return np.full(len(X), params)

    X, y = np.zeros((10, 1)), np.arange(10) < 7
    overshooting = boostkit.WeakLearner(fit, predict, goals=[boostkit.Goal.MEAN])
    model = boostkit.fit(X, y, learner=overshooting, algorithm="logit", n_rounds=20)
    assert model.alphas[0] == 0.5 / 16
    assert model.predict_proba(X)[0, 1] == pytest.approx(0.7, abs=1e-6)
    verify(model, X, y)


@pytest.mark.parametrize("algorithm", [*CLASSIFICATION_ALGORITHMS, "r2", "l2"])
@given(st.data())
def test_learner_receives_normalized_weights_in_every_round(algorithm, data):
    received = []

    def fit(grower, task):
        received.append(task.weights.copy())
        return kit.fit_stump(grower, task)

    spy = boostkit.WeakLearner(
        fit, prepare=kit.TreeSettings(), goals=list(kit.Goal), per_class=False, packed_trees=True
    )
    model = data.draw(strategies.problems([algorithm])).fit(spy)
    assert len(received) >= max(model.n_rounds, 1)
    for weights in received:
        assert weights.min() > 0
        assert weights.sum() == pytest.approx(1, abs=1e-12)
