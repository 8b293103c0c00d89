import itertools

import boostkit
import numpy as np
import pytest
from boostkit.testing import check_learner, strategies
from hypothesis import given, settings

ANY_VALUE = strategies.cells(missing=True, extreme=True)


def test_satisfies_learner_contract():
    check_learner("interval_stump", values=ANY_VALUE, max_examples=15)


def test_single_interval_takes_one_round():
    model = boostkit.fit(np.arange(6.0)[:, None], [0, 0, 1, 1, 0, 0], learner="interval_stump")
    assert (model.n_rounds, model.stop_reason) == (1, "perfect")
    assert model.predict([[1.4], [1.6], [3.4], [3.6]]).tolist() == [0, 1, 1, 0]


def test_save_load_round_trip(tmp_path):
    X = np.arange(6.0)[:, None]
    model = boostkit.fit(X, [0, 1, 1, 0, 1, 1], learner="interval_stump", n_rounds=5)
    model.save(tmp_path / "model.json")
    np.testing.assert_array_equal(
        boostkit.load(tmp_path / "model.json").hypotheses, model.hypotheses
    )


@settings(deadline=None, derandomize=True, database=None, max_examples=50)
@given(strategies.problems(["discrete"], values=ANY_VALUE, max_classes=2))
def test_no_interval_has_a_lower_error(problem):
    X, y = problem.X, problem.y
    weights = np.ones(len(y)) if problem.sample_weight is None else problem.sample_weight
    errors = [
        np.average(((low <= x) & (x <= high)) != y, weights=weights)
        for x in X.T
        for low, high in itertools.product([*x, np.nan], repeat=2)
    ]
    step = boostkit.boost_round(X, y, weights, learner="interval_stump")
    assert step.error == pytest.approx(min(min(errors), 1 - max(errors)), abs=1e-12)
