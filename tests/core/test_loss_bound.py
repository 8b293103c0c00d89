"""The guarantees of discrete AdaBoost, on data with ties, extreme values and skewed weights."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import boostkit
from boostkit.core import algorithm_registry, exponential_loss
from tests.support import reference_implementation

pytestmark = pytest.mark.filterwarnings("ignore::boostkit.NoEdgeWarning")
VALUES = st.one_of(
    st.integers(-2, 2).map(float),
    st.floats(allow_nan=False),
    st.sampled_from([1e308, -1e308, 5e-324, 1.0, np.nextafter(1.0, 2.0), 1.7e9, 1.7e9 + 1]),
)
WEIGHTS = st.one_of(st.integers(1, 3).map(float), st.integers(-40, 0).map(lambda e: 10.0**e))
LEARNING_RATES = st.sampled_from([1.0, 1.0, 0.1, 1.9])


@st.composite
def draw_problem(draw):
    n_rows = draw(st.integers(2, 30))
    X = draw(arrays(np.float64, (n_rows, draw(st.integers(1, 3))), elements=VALUES))
    y = draw(arrays(np.int64, n_rows, elements=st.sampled_from([-1, 1]), fill=st.nothing()))
    assume(abs(y.sum()) < n_rows)
    weights = draw(arrays(np.float64, n_rows, elements=WEIGHTS))
    return X, y, weights / weights.sum()


def assert_bound_holds(X, y, initial_weights, learning_rate):
    model = boostkit.fit(
        X, y, sample_weight=initial_weights, learning_rate=learning_rate, n_rounds=8
    )
    history = model.history
    for t, scores in enumerate(model.staged_decision_function(X)):
        loss = np.exp(np.log(initial_weights) - y * scores).sum()
        assert history.train_error[t] == pytest.approx(
            initial_weights[(scores > 0) != (y > 0)].sum()
        )
        assert history.train_error[t] <= loss * (1 + 1e-9)
        assert history.bound[t] == pytest.approx(loss, rel=1e-9, abs=1e-300)
        assert history.bound[t] == pytest.approx(history.z[: t + 1].prod(), rel=1e-9, abs=1e-300)
    if learning_rate == 1:
        assert (history.bound <= np.exp(-2 * np.cumsum((0.5 - history.error) ** 2)) + 1e-12).all()


def assert_weights_remain_normalized(X, y, weights, learning_rate):
    for _ in range(5):
        step = boostkit.boost_round(X, y, weights, learning_rate=learning_rate)
        weights = step.weights
        assert (weights >= 0).all()
        assert weights.sum() == pytest.approx(1, abs=1e-12)
        if learning_rate == 1 and step.error > 0 and step.hypothesis is not None:
            misclassified = reference_implementation.compute_outputs(step.hypothesis, X)[:, 0] != y
            assert weights[misclassified].sum() == pytest.approx(0.5)


@given(draw_problem(), LEARNING_RATES)
def test_training_error_is_bounded_by_product_of_z(problem, learning_rate):
    assert_bound_holds(*problem, learning_rate)


@given(draw_problem(), LEARNING_RATES)
def test_weights_remain_normalized(problem, learning_rate):
    assert_weights_remain_normalized(*problem, learning_rate)


@given(draw_problem())
def test_stump_minimizes_weighted_error(problem):
    X, y, weights = problem
    step = boostkit.boost_round(X, y, weights)
    assert step.error == pytest.approx(
        reference_implementation.find_best_stump(X, y, weights)[0], rel=1e-6, abs=0
    )


@given(draw_problem())
def test_repeated_boost_round_matches_fit(problem):
    X, y, _ = problem
    model, weights = boostkit.fit(X, y, n_rounds=5), np.ones(len(y))
    for hypothesis, error in zip(model.hypotheses, model.history.error, strict=True):
        step = boostkit.boost_round(X, y, weights)
        assert step.error == pytest.approx(error)
        assert (
            reference_implementation.compute_outputs(step.hypothesis, X)
            == reference_implementation.compute_outputs(hypothesis, X)
        ).all()
        weights = step.weights


@pytest.mark.parametrize("check", [assert_bound_holds, assert_weights_remain_normalized])
def test_incorrect_weight_update_fails_assertions(monkeypatch, check):
    def update_weights_incorrectly(state, alpha):
        z = exponential_loss.update_weights(state, alpha)
        state.weights[0] *= 1.01
        return z

    problem = (
        np.arange(10.0)[:, None],
        np.array([1, 1, 1, -1, -1, -1, 1, 1, 1, -1]),
        np.full(10, 0.1),
    )
    check(*problem, 1.0)
    monkeypatch.setitem(
        algorithm_registry.BUILTIN_ALGORITHMS,
        "discrete",
        algorithm_registry.DISCRETE._replace(update_weights=update_weights_incorrectly),
    )
    with pytest.raises(AssertionError):
        check(*problem, 1.0)
