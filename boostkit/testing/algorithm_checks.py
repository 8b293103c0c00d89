"""`check_algorithm`, and its rules. A rule function's name is the rule's public name."""

import contextlib
import itertools
import uuid
from dataclasses import replace
from typing import Any

import numpy as np

from boostkit.contract.task import Task
from boostkit.contract.weak_learner import WeakLearner
from boostkit.core.state import Algorithm
from boostkit.learners.registry import get_algorithm, make_learner, register, unregister
from boostkit.runtime.array_types import Floats
from boostkit.runtime.limits import require_integer
from boostkit.testing.assertions import require
from boostkit.testing.checks import check_edge, check_rule
from boostkit.testing.contract_checks import guarantees_hold
from boostkit.testing.strategies import Problem, problems

# Irregular, so that they rarely fall on a point where a derivative is discontinuous.
_SCORE_OFFSETS = np.linspace(-4.0, 4.0, 41) + np.pi / 100
_DIFFERENCE_STEP = 2.0**-16
_DERIVATIVE_TOLERANCE = 1e-4


def check_algorithm(algorithm: str | Algorithm, *, max_examples: int = 30, **limits: Any) -> None:
    """Test an algorithm's derivatives and guarantees on generated problems, deterministically.

    Args:
        algorithm: a registered name, or the result of `create_algorithm`.
        max_examples: the number of problems per rule.
        **limits: passed to `strategies.problems`, such as `targets=st.floats(0, 10)`.

    Raises:
        BrokenRule: for the first rule that fails, with a shrunk `Problem`.
    """
    require_integer("max_examples", max_examples, 1, 10**9)
    with contextlib.ExitStack() as stack:
        name, subject = algorithm, f"algorithm {algorithm!r}"
        if isinstance(name, Algorithm):
            name, subject = f"checked_{uuid.uuid4().hex[:8]}", "the algorithm"
            register(name, algorithm)  # type: ignore[arg-type]
            stack.callback(unregister, name)
        rules = [weights_normalized, guarantees_hold]
        if get_algorithm(name).loss_functions is not None:
            rules = [derivatives_match, weights_normalized, loss_never_increases, guarantees_hold]
        learner, examples = make_learner("stump"), problems([name], **limits)
        for rule in rules:
            check_rule(subject, learner, rule, examples, max_examples)
        check_edge(subject, learner, name, examples)


def derivatives_match(learner: WeakLearner, problem: Problem) -> None:
    """Each derivative lies between the one-sided difference quotients, which allows kinks."""
    algorithm = get_algorithm(problem.algorithm)
    functions = algorithm.loss_functions
    assert functions is not None
    y = np.unique(problem.y) if algorithm.is_regression else np.array([-1.0, 1.0])
    y, offsets = (grid.ravel() for grid in np.meshgrid(y, _SCORE_OFFSETS))
    y, scores = np.tile(y, 2), np.concatenate([offsets, y + offsets])
    pairs = [("gradient", functions.loss, functions.gradient)]
    if functions.hessian is not None:
        pairs.append(("hessian", functions.gradient, functions.hessian))
    for name, function, derivative in pairs:
        values = np.array([function(y, scores + side * _DIFFERENCE_STEP) for side in (-1, 0, 1)])
        is_finite = np.isfinite(values).all(axis=0)
        values[:, ~is_finite] = 0.0
        quotients, actual = np.diff(values, axis=0) / _DIFFERENCE_STEP, derivative(y, scores)
        rounding_error = 1e-14 * (1.0 + np.abs(values[1])) / _DIFFERENCE_STEP
        tolerance = _DERIVATIVE_TOLERANCE * np.abs(quotients).max(axis=0) + rounding_error
        expected = np.clip(actual, quotients.min(axis=0), quotients.max(axis=0))
        is_correct = (np.abs(actual - expected) <= tolerance) | ~is_finite
        i = int(is_correct.argmin())
        require(
            is_correct[i],
            f"{name}(y={y[i]:g}, score={scores[i]:g}) is {actual[i]:g}, but the numerical "
            f"derivative is {quotients[:, i].mean():g}",
        )


def weights_normalized(learner: WeakLearner, problem: Problem) -> None:
    weight_ranges: list[tuple[float, float]] = []

    def record_weights(workspace: Any, task: Task) -> Floats:
        weight_ranges.append((task.weights.min(), task.weights.sum()))
        return learner.fit(workspace, task)

    problem.fit(replace(learner, fit=record_weights))
    for index, (minimum, total) in enumerate(weight_ranges):
        require(
            minimum > 0 and abs(total - 1) <= 1e-12,
            f"round {index + 1}: the weights have minimum {minimum:g} and sum {total:.15g}",
        )


def loss_never_increases(learner: WeakLearner, problem: Problem) -> None:
    model = problem.fit(learner)
    targets = model.validate_targets(problem.y, problem.sample_weight, len(problem.y))
    compute_row_losses = model.algorithm_spec.compute_row_losses
    assert compute_row_losses is not None
    stages = [model[:0].decision_function(problem.X), *model.staged_decision_function(problem.X)]
    losses = [
        targets.initial_weights @ compute_row_losses(scores.reshape(len(scores), -1), targets)
        for scores in stages
    ]
    for index, (before, after) in enumerate(itertools.pairwise(losses)):
        require(
            after <= before * (1 + 1e-9) + 1e-20,
            f"round {index + 1}: the mean loss increases from {before:.12g} to {after:.12g}",
        )
