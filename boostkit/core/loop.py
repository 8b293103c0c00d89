"""The boosting loop, shared by every algorithm and every weak learner."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from numba import types

from boostkit.contract.task import Task
from boostkit.core.round_checks import begin_round, compute_perfect_fit_alpha, has_invalid_outputs
from boostkit.core.state import BoostingState, StopReason
from boostkit.runtime.array_types import Floats, Floats2D, Ints
from boostkit.runtime.jit import jit
from boostkit.runtime.workspace import Workspace

PARAMS_TYPE = types.Array(types.float64, 1, "A", readonly=True)
FitFunction = Annotated[
    Callable[[Any, Task], Floats],
    types.FunctionType(PARAMS_TYPE(Workspace._numba_type_, Task._numba_type_)),
]
_ErrorFunction = Annotated[
    Callable[[BoostingState], float], types.FunctionType(types.float64(BoostingState._numba_type_))
]
_StepFunction = Annotated[
    Callable[[BoostingState, float], float],
    types.FunctionType(types.float64(BoostingState._numba_type_, types.float64)),
]

# The columns of `LoopContext.metrics`.
ERROR, ALPHA, Z, LOG_OF_LOSS, TRAIN_ERROR = range(5)


class LoopContext(Workspace):
    """The weak learner's and the algorithm's functions, and the outputs of one batch of rounds."""

    fit: FitFunction
    workspace: Workspace
    compute_error: _ErrorFunction
    compute_alpha: _StepFunction
    update_weights: _StepFunction
    seed: int
    # With row subsampling, a round may draw again this often before the fit stops.
    stops_if_perfect: bool = True
    max_resamples: int = 0
    n_completed: int = 0
    metrics: Floats2D
    params_end_offsets: Ints


@jit
def run_boosting_rounds(
    context: LoopContext, state: BoostingState, first_round: int, n_rounds: int
) -> Floats:
    """Run up to `n_rounds` rounds, and return the hypotheses' params, concatenated.

    The formulas in the comments are those of discrete AdaBoost; see discrete.py.
    """
    task = state.task
    hypotheses = np.empty(0)
    context.n_completed = task.attempt = 0
    while context.n_completed < n_rounds:
        begin_round(task, context.seed, first_round + context.n_completed)

        # 1. Fit a weak hypothesis h to the rows, weighted by D.
        hypothesis = context.fit(context.workspace, task)
        if has_invalid_outputs(task):
            state.stop_reason = StopReason.CONTRACT_VIOLATION.value
            break

        # 2. Weighted error: ε = Σ D over the misclassified rows.
        error = context.compute_error(state)

        # 3. Hypothesis weight: α = learning_rate · ½ ln((1 − ε) / ε).
        alpha = compute_perfect_fit_alpha(state, error) if context.stops_if_perfect else 0.0
        alpha = alpha or context.compute_alpha(state, error)
        task.attempt = 0 if alpha else task.attempt + 1
        if 0 < task.attempt <= context.max_resamples:
            continue
        if alpha == 0.0:
            state.stop_reason = StopReason.NO_EDGE.value
            break

        # 4. Weight update: D ← D exp(−α y h(x)) / Z, where Z normalizes D to sum to 1.
        z = context.update_weights(state, alpha)

        # 5. Add α h to the ensemble.
        hypotheses = _record_round(context, state, hypotheses, hypothesis, (error, state.alpha, z))
        if state.stop_reason:
            break
    return hypotheses


@jit
def _record_round(
    context: LoopContext,
    state: BoostingState,
    buffer: Floats,
    params: Floats,
    round_metrics: tuple[float, float, float],
) -> Floats:
    """Store the round's metrics, append `params` to `buffer`, and return it, grown if needed."""
    batch_index = context.n_completed
    metrics = context.metrics[batch_index]
    metrics[ERROR], metrics[ALPHA], metrics[Z] = round_metrics
    metrics[LOG_OF_LOSS], metrics[TRAIN_ERROR] = state.log_of_loss, state.train_error
    start = context.params_end_offsets[batch_index - 1] if batch_index else 0
    context.params_end_offsets[batch_index] = start + len(params)
    context.n_completed += 1
    if start + len(params) > len(buffer):
        old_buffer, buffer = buffer, np.empty(2 * start + len(params))
        for i in range(start):
            buffer[i] = old_buffer[i]
    for i in range(len(params)):
        buffer[start + i] = params[i]
    return buffer
