"""AdaBoost.R2's medians and weights against their definitions."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boostkit
from boostkit.prediction.staged_weighted_median import compute_staged_medians
from boostkit.prediction.weighted_median import compute_weighted_medians
from boostkit.runtime.jit import jit
from boostkit.testing import verify


def compute_reference_medians(outputs, alphas):
    """The smallest output with half the α at or below it. Integer α keeps the sums exact."""
    cumulative = np.einsum("t,sti->si", alphas, outputs[None] <= outputs[:, None])
    return np.where(2 * cumulative >= alphas.sum(), outputs, np.inf).min(axis=0)


@jit
def compute_block_medians(outputs, alphas):
    medians = np.empty(8)
    compute_weighted_medians(outputs, alphas, medians)
    return medians


@given(
    n_rounds=st.integers(1, 70),
    n_rows=st.integers(1, 20),
    n_values=st.sampled_from([1, 3, 10**6]),
    n_alphas=st.sampled_from([1, 2, 20]),
    seed=st.integers(0, 1000),
)
def test_weighted_medians_match_reference(n_rounds, n_rows, n_values, n_alphas, seed):
    rng = np.random.default_rng(seed)
    outputs = rng.integers(-n_values, n_values, (n_rounds, n_rows)) / 7
    alphas = 2.0 ** rng.integers(0, n_alphas, n_rounds)
    expected = [
        compute_reference_medians(outputs[: t + 1], alphas[: t + 1]) for t in range(n_rounds)
    ]
    assert (compute_staged_medians(outputs, alphas / 3, 1) == expected).all()
    rows = np.arange(8) % n_rows
    assert (
        compute_block_medians(outputs.take(rows, axis=1), alphas / 3) == expected[-1][rows]
    ).all()


@pytest.mark.parametrize("max_depth", [1, 3, 6])
@pytest.mark.parametrize("alpha_choices", [[1], [1, 2, 3, 50], [2**36, 2**36 + 1], [0]])
def test_predicted_medians_match_reference(max_depth, alpha_choices):
    """Equal and nearly equal α give ties that the fixed-point weights cannot resolve."""
    rng = np.random.default_rng(3)
    X = rng.normal(size=(601, 4))
    learner = boostkit.make_learner("tree", max_depth=max_depth)
    model = boostkit.fit(X, X.sum(axis=1), algorithm="r2", learner=learner, n_rounds=12)
    outputs = np.array([hypothesis.predict(X) for hypothesis in model.hypotheses])
    alphas = rng.choice(alpha_choices, model.n_rounds).astype(float)
    model = replace(model, ensemble=replace(model.ensemble, alphas=alphas))
    expected = compute_reference_medians(outputs, alphas)
    for n_rows in (1, 33, len(X)):
        assert (model.predict(X[:n_rows]) == expected[:n_rows]).all()


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
@pytest.mark.parametrize(("decades", "learning_rate"), [(0, 1.0), (100, 1.0), (150, 2.0)])
def test_large_fit_matches_reference_for_any_thread_count(loss, decades, learning_rate):
    rng = np.random.default_rng(8)
    X, weights = rng.normal(size=(20_011, 3)), 10.0 ** rng.uniform(-decades, decades, 20_011)
    y = X[:, 0] * X[:, 1] + rng.normal(size=len(X))
    options = {"algorithm": "r2", "loss": loss, "learning_rate": learning_rate, "n_rounds": 8}
    serial, parallel = (
        boostkit.fit(X, y, sample_weight=weights, n_threads=n, **options) for n in (1, 2)
    )
    assert serial.n_rounds > 1
    assert (serial.alphas == parallel.alphas).all()
    verify(serial, X, y, sample_weight=weights)
