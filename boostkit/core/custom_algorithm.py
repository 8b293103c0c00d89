"""`boostkit.create_algorithm`: a boosting algorithm from a loss and its derivatives."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import NumbaError

from boostkit.contract.task import Goal
from boostkit.core import exponential_loss, gradient_descent
from boostkit.core.initialization import initialize_classification_state, initialize_residual_state
from boostkit.core.loss_context import VECTOR_TYPE, AlgorithmError, LossContext, LossFunctions
from boostkit.core.state import MIN_WEIGHT, Algorithm, BoostingState
from boostkit.data.targets import Targets
from boostkit.runtime.array_types import Floats, Floats2D
from boostkit.runtime.jit import get_python_function, is_compiled
from boostkit.runtime.thread_pool import Team
from boostkit.runtime.workspace import compile_signature

_MAX_BASELINE = 1e300
_BASELINE_BISECTIONS = 64


def create_algorithm(
    loss: Callable[[Floats, Floats], Floats],
    gradient: Callable[[Floats, Floats], Floats],
    hessian: Callable[[Floats, Floats], Floats] | None = None,
    *,
    alpha: Callable[[float], float] | None = None,
    regression: bool = False,
    goal: Goal | None = None,
) -> Algorithm:
    """Create an algorithm that minimizes `loss`, for `register` or the `boostkit_algorithms` hook.

    `loss`, `gradient` and `hessian` map `(y, scores)`, two 1-D arrays, elementwise to a third. For
    classification, y is −1 or +1. If every function is compiled with Numba, so is the loop.

    Args:
        loss: Non-negative. For classification, it must not increase with the margin y · score.
        gradient: The derivative of `loss` with respect to the score.
        hessian: The second derivative. With it, the line search starts at the Newton step.
        alpha: For classification, maps the weighted error ε to α, in place of the line search.
        regression: Whether y holds numbers instead of class labels.
        goal: What the learner must output. Defaults to `Goal.VOTE`, or for regression `Goal.MEAN`.

    Returns:
        The algorithm, which gets its name when it is registered.

    Raises:
        TypeError: A function is not callable.
        ValueError: The arguments do not fit together.
    """
    goal = Goal(goal if goal is not None else Goal.MEAN if regression else Goal.VOTE)
    if goal == Goal.CLASS or (regression and goal != Goal.MEAN):
        allowed = "MEAN for regression" if regression else "VOTE, CONFIDENCE or MEAN"
        raise ValueError(f"goal must be {allowed}, got Goal.{goal.name}")
    if alpha is not None and (regression or hessian is not None):
        raise ValueError("alpha cannot be combined with hessian or with regression=True")
    optional = {"hessian": hessian, "alpha": alpha}
    given: dict[str, Any] = {"loss": loss, "gradient": gradient}
    given |= {name: function for name, function in optional.items() if function is not None}
    for name, function in given.items():
        if not callable(function):
            raise TypeError(f"{name} must be a function, got {function!r}")
    wrapped: dict[str, Any] = dict.fromkeys(optional)
    wrapped |= {name: functools.partial(_call_function, name, given[name]) for name in given}
    functions = LossFunctions(**wrapped)
    compiled = given if all(map(is_compiled, given.values())) else {}
    adapt: Callable[[Any], Any] = (lambda step: step) if compiled else get_python_function
    return Algorithm(
        name="",
        goal=goal,
        initialize_state=functools.partial(_initialize_state, functions, compiled),
        compute_error=gradient_descent.compute_error,
        compute_alpha=adapt(gradient_descent.compute_alpha),
        update_weights=adapt(gradient_descent.update_weights),
        recompute_weights=gradient_descent.recompute_weights,
        compute_probabilities=None if regression else exponential_loss.compute_probabilities,
        compute_bound_factor=None if regression else _compute_bound_factor,
        is_regression=bool(regression),
        supports_allreduce=False,
        compute_row_losses=functools.partial(_compute_row_losses, functions),
        compute_baseline=functools.partial(_find_baseline, functions) if regression else None,
        prepare_first_round=gradient_descent.prepare_first_round,
        transform_scores=None if regression else functools.partial(_to_half_log_odds, functions),
        loss_functions=functions,
    )


def _call_function(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the author's `function` on read-only arguments, and validate the result's shape."""
    shape = np.shape(arguments[0])
    if shape:
        arguments = tuple(np.ascontiguousarray(array, np.float64).view() for array in arguments)
        for array in arguments:
            array.flags.writeable = False
    try:
        # The line search evaluates steps that may overflow, and rejects them.
        with np.errstate(over="ignore", invalid="ignore", under="ignore"):
            result = np.array(function(*arguments), np.float64)
    except Exception as error:
        message = f"the algorithm's {name} raised {type(error).__name__}: {error}"
        raise AlgorithmError(message) from error
    if result.shape != shape:
        raise AlgorithmError(
            f"the algorithm's {name} must return shape {shape}, not {result.shape}"
        )
    return result if shape else float(result)


def _compile_function(name: str, function: Any) -> Any:
    """Compile `function` for the loop, which calls it by address and trusts its return type."""
    arguments = [types.float64] if name == "alpha" else [VECTOR_TYPE, VECTOR_TYPE]
    try:
        bound = compile_signature(function, *arguments)
    except NumbaError as error:
        message = f"the algorithm's {name} does not compile for read-only float64 input: {error}"
        raise AlgorithmError(message) from error
    result = bound.return_type
    is_vector = isinstance(result, types.Array) and (result.ndim, result.dtype) == (
        1,
        types.float64,
    )
    if not (result == types.float64 if name == "alpha" else is_vector):
        expected = "a float" if name == "alpha" else "a 1-D float64 array"
        raise AlgorithmError(f"the algorithm's {name} must return {expected}, not {result}")
    return bound


def _initialize_state(
    functions: LossFunctions, compiled: dict[str, Any], goal: Goal, targets: Targets, team: Team
) -> BoostingState:
    unit_loss = 1.0
    if targets.classes is None:
        state = initialize_residual_state(goal, targets, team)
    else:
        state = initialize_classification_state(goal, targets, team)
        state.y = state.targets.ravel()
        unit_loss = float(functions.loss(np.array([-1.0, 1.0]), np.zeros(2)).min())
        if not unit_loss > 0:
            raise AlgorithmError(f"the algorithm's loss must be positive at 0, got {unit_loss}")
    bound = {name: _compile_function(name, function) for name, function in compiled.items()}
    state.loss_context = LossContext(
        **functions._asdict() | bound,
        has_hessian=functions.hessian is not None,
        has_alpha=functions.alpha is not None,
        initial_weights=state.weights.flatten(),
        gradients=np.zeros(state.scores.size),
        outputs=np.zeros(state.scores.size),
        trial_scores=np.zeros(state.scores.size),
        unit_loss=unit_loss,
    )
    return state


def _find_baseline(functions: LossFunctions, targets: Targets, team: Team | None) -> float:
    """Return the constant score at which the mean gradient changes sign, by bisection."""

    def compute_slope(score: float) -> float:
        gradients = functions.gradient(targets.values, np.full(len(targets.values), score))
        return float(np.sum(targets.initial_weights * gradients))

    radius = float(np.abs(targets.values).max()) or 1.0
    while not compute_slope(-radius) <= 0 <= compute_slope(radius):
        radius *= 2
        if radius > 2 * _MAX_BASELINE:
            raise AlgorithmError(
                "no constant score minimizes the algorithm's loss on y; check the gradient's sign"
            )
    low, high = -radius, radius
    for _ in range(_BASELINE_BISECTIONS):
        middle = 0.5 * (low + high)
        low, high = (middle, high) if compute_slope(middle) < 0 else (low, middle)
    return high


def _compute_bound_factor(n_classes: int) -> float:
    """A misclassified row has a wrong sign for a class with at least 1 / factor of its weight."""
    return 1.0 if n_classes == 2 else 2.0 * (n_classes - 1)


def _compute_row_losses(functions: LossFunctions, scores: Floats2D, targets: Targets) -> Floats:
    if targets.classes is None:
        return functions.loss(targets.values, scores[:, 0])
    is_label = (targets.labels[:, None] == np.arange(targets.n_classes))[:, -scores.shape[1] :]
    losses = functions.loss(2.0 * is_label.ravel() - 1.0, scores.ravel()).reshape(scores.shape)
    return np.where(is_label, losses, losses / (targets.n_classes - 1)).sum(axis=1)


def _to_half_log_odds(functions: LossFunctions, scores: Floats2D) -> Floats2D:
    """A score minimizes the expected loss at the odds |gradient(−1)| / |gradient(+1)|."""
    negative, positive = (
        np.abs(functions.gradient(np.full(scores.size, sign), scores.ravel()))
        for sign in (-1.0, 1.0)
    )
    log_weights = np.log(np.clip([negative, positive], MIN_WEIGHT, 1.0 / MIN_WEIGHT))
    return 0.5 * (log_weights[0] - log_weights[1]).reshape(scores.shape)
