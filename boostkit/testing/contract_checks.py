"""The rules of the learner contract. A function's name is the rule's public name."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.contract.weak_learner import LearnerError, WeakLearner
from boostkit.inputs.conversion import prepare_prediction_data
from boostkit.model.ensemble import Ensemble, GenericEnsemble
from boostkit.runtime.array_types import Floats2D
from boostkit.testing.assertions import require, require_valid_outputs
from boostkit.testing.instrumentation import LearnerSpy
from boostkit.testing.strategies import Problem
from boostkit.testing.verification import verify

# NumPy's and Numba's error messages for a write to a read-only array.
_READ_ONLY_ERROR = re.compile(r"is read-only|Cannot modify readonly|setitem\(readonly")


def _predict_outputs(ensemble: Ensemble, X: Floats2D) -> NDArray[np.float64]:
    """h(x) by round, row and output."""
    outputs = list(ensemble.iter_outputs(prepare_prediction_data(X, ensemble.schema), None))
    return np.reshape(outputs, (len(outputs), len(X), ensemble.n_outputs))


def _append_unseen_rows(X: Floats2D) -> Floats2D:
    """The training rows, followed by rows between and beyond them."""
    return np.vstack([X, X[::-1] + 0.5, -X[:1] - 1.0])


def _are_close(first: NDArray[Any], second: NDArray[Any]) -> bool:
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-9, atol=1e-12)


def inputs_untouched(learner: WeakLearner, problem: Problem) -> None:
    spy = LearnerSpy(learner)
    try:
        problem._replace(X=np.array(problem.X)).fit(spy.learner)
    except LearnerError as error:
        # `valid_outputs` reports any other error.
        if _READ_ONLY_ERROR.search(str(error)):
            raise
    require(not spy.mutations, ", ".join(sorted(spy.mutations)))


def valid_outputs(learner: WeakLearner, problem: Problem) -> None:
    model = problem.fit(learner)
    for X in (_append_unseen_rows(problem.X), problem.X[:1]):
        for outputs in _predict_outputs(model.ensemble, X):
            require_valid_outputs(model.algorithm_spec.goal, outputs)


def repeatable(learner: WeakLearner, problem: Problem) -> None:
    X = _append_unseen_rows(problem.X)
    # Predict right after each fit, so that state shared between fits cannot hide a difference.
    first, second = (_predict_outputs(problem.fit(learner).ensemble, X) for _ in range(2))
    require(np.array_equal(first, second), "two fits with one seed gave different hypotheses")


def predict_agrees(learner: WeakLearner, problem: Problem) -> None:
    spy = LearnerSpy(learner)
    ensemble, X = problem.fit(spy.learner).ensemble, problem.X
    training_outputs = list(spy.training_outputs)
    n_fits = ensemble.n_outputs if learner.per_class else 1
    predicted = _predict_outputs(ensemble, X)
    for index, outputs in enumerate(predicted):
        require(
            _are_close(np.hstack(training_outputs[index * n_fits : (index + 1) * n_fits]), outputs),
            f"round {index + 1}: predict differs from the outputs that training saw",
        )
    in_larger_batch = _predict_outputs(ensemble, _append_unseen_rows(X)[::-1])[:, ::-1][:, : len(X)]
    last_row = _predict_outputs(ensemble, X[-1:])
    require(
        _are_close(in_larger_batch, predicted) and _are_close(last_row, predicted[:, -1:]),
        "a row's output depends on which rows are predicted with it",
    )


def guarantees_hold(learner: WeakLearner, problem: Problem) -> None:
    verify(problem.fit(learner), problem.X, problem.y, problem.sample_weight)


def json_round_trip(learner: WeakLearner, problem: Problem) -> None:
    def round_trip(params: Any) -> Any:
        assert learner.to_json is not None
        if learner.from_json is None:
            raise AssertionError("to_json is set but from_json is None")
        return learner.from_json(json.loads(json.dumps(learner.to_json(params), allow_nan=False)))

    ensemble, X = problem.fit(learner).ensemble, _append_unseen_rows(problem.X)
    assert isinstance(ensemble, GenericEnsemble)
    is_per_class = learner.per_class and ensemble.n_outputs > 1
    params = (tuple(map(round_trip, p)) if is_per_class else round_trip(p) for p in ensemble.params)
    restored = replace(ensemble, params=tuple(params))
    require(
        np.array_equal(_predict_outputs(restored, X), _predict_outputs(ensemble, X)),
        "params predict differently after to_json and from_json",
    )


Rule = Callable[[WeakLearner, Problem], None]


def get_rules(learner: WeakLearner) -> list[Rule]:
    """Return the rules for `learner`, ordered so that the first failure is the root cause."""
    rules: list[Rule] = [inputs_untouched, valid_outputs, repeatable, predict_agrees]
    has_json = learner.to_json is not None and not learner.packed_trees
    return [*rules, guarantees_hold, *([json_round_trip] if has_json else [])]
