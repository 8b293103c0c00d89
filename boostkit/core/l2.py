"""L2Boost (Bühlmann and Yu): least-squares fits to the residuals r = y − F, under D = D¹.

    ε = 1 − (Σ D r h)² / (Σ D r² · Σ D h²)              α = learning_rate
    Z = the mean squared error after the round, divided by that before it

F starts at the weighted mean m of y. The first round fits m + learning_rate · (y − m) and has
α = 1, so its hypothesis includes m, and the model is Σ α h with no separate intercept.
"""

import math

import numpy as np

from boostkit.contract.task import Goal
from boostkit.core.initialization import initialize_residual_state
from boostkit.core.l2_kernels import (
    CROSS_PRODUCT,
    MAX_RESIDUAL,
    MAX_SCORE,
    SQUARED_OUTPUTS,
    SQUARED_RESIDUALS,
    accumulate_chunk_products,
    update_chunk,
)
from boostkit.core.state import (
    MIN_WEIGHT,
    Algorithm,
    BoostingState,
    StopReason,
    reduce_chunk_totals,
)
from boostkit.data.targets import Targets
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import jit, kernel
from boostkit.runtime.thread_pool import MAXIMUM, Team, allreduce, allreduce_sum, share

# Residuals below this, relative to the maximum |F|, are rounding error.
ROUNDING_TOLERANCE = 1e-15
# At learning rate 2, a least-squares step leaves the loss unchanged, up to this rounding error.
_STEP_TOLERANCE = 1e-9


def compute_mean(targets: Targets, team: Team | None) -> float:
    """Return the weighted mean of y. The second pass removes the rounding error of the first."""
    mean = 0.0
    for _ in range(2):
        correction = np.array([np.sum(targets.initial_weights * (targets.values - mean))])
        if team is not None:
            allreduce_sum(team, correction)
        mean += float(correction[0])
    return mean


def initialize_state(goal: Goal, targets: Targets, team: Team) -> BoostingState:
    state = initialize_residual_state(goal, targets, team)
    state.task.has_constant_weights = True
    return state


def prepare_first_round(state: BoostingState) -> None:
    """Set the targets to m + learning_rate · (y − m)."""
    recompute_weights(state)
    state.targets *= state.learning_rate
    state.targets += state.baseline
    state.task.centre, state.is_first_round = state.baseline, True
    state.task.radius = state.learning_rate * state.task.radius + math.ulp(state.baseline)


@jit
def compute_unexplained_fraction(state: BoostingState) -> float:
    """Return ε. Set `state.correlation` to the cosine of r and h, and `state.optimal_step`."""
    job, totals = job_addresses(accumulate_chunk_products, state), state.totals
    share(state.task.team, job, len(state.chunk_totals), 2 * state.scores.size)
    reduce_chunk_totals(state)
    norms = math.sqrt(totals[SQUARED_RESIDUALS]) * math.sqrt(totals[SQUARED_OUTPUTS])
    has_positive_cosine = totals[CROSS_PRODUCT] > 0.0 and 0.0 < norms < math.inf
    state.correlation = min(totals[CROSS_PRODUCT] / norms, 1.0) if has_positive_cosine else 0.0
    state.optimal_step = totals[CROSS_PRODUCT] / totals[SQUARED_OUTPUTS]
    return 1.0 - state.correlation * state.correlation


@jit
def compute_alpha(state: BoostingState, error: float) -> float:
    """α = learning_rate, halved while the loss would increase; 0 without an edge."""
    if state.is_first_round:
        return 1.0
    if state.correlation <= state.task.tolerance:
        return 0.0
    alpha = state.learning_rate
    while alpha > 2.0 * state.optimal_step * (1.0 + _STEP_TOLERANCE):
        alpha *= 0.5
    return alpha


@kernel
def _apply_step(state: BoostingState, alpha: float) -> bool:
    """Add α h to the scores and recompute the residuals. Return whether they are negligible."""
    task, totals, n_chunks = state.task, state.totals, len(state.chunk_totals)
    state.alpha = alpha
    share(task.team, job_addresses(update_chunk, state), n_chunks, 3 * state.scores.size)
    reduce_chunk_totals(state)
    state.train_error = state.max_absolute_error * math.sqrt(totals[SQUARED_RESIDUALS])
    state.log_of_loss = 2.0 * math.log(max(state.train_error, MIN_WEIGHT))
    for index in (MAX_RESIDUAL, MAX_SCORE):
        totals[index] = 0.0
        for chunk in range(n_chunks):
            totals[index] = max(totals[index], state.chunk_totals[chunk, index])
    allreduce(task.team, totals, MAXIMUM)
    # The split search is only as precise as the target range is narrow.
    task.centre, task.radius = 0.0, max(totals[MAX_RESIDUAL], MIN_WEIGHT)
    state.max_absolute_error, state.is_first_round = task.radius, False
    return totals[MAX_RESIDUAL] <= ROUNDING_TOLERANCE * totals[MAX_SCORE]


@jit
def update_residuals(state: BoostingState, alpha: float) -> float:
    """F ← F + α h and r ← y − F. Return Z."""
    previous_log_of_loss = state.log_of_loss
    if _apply_step(state, alpha):
        state.stop_reason = StopReason.PERFECT.value
    return math.exp(state.log_of_loss - previous_log_of_loss)


@jit
def recompute_weights(state: BoostingState) -> None:
    """Set the residuals from the scores. The first pass finds the scale for their squares."""
    state.is_first_round = False
    for _ in range(2):
        _apply_step(state, 0.0)


L2 = Algorithm(
    name="l2",
    goal=Goal.MEAN,
    initialize_state=initialize_state,
    compute_error=compute_unexplained_fraction,
    compute_alpha=compute_alpha,
    update_weights=update_residuals,
    recompute_weights=recompute_weights,
    compute_probabilities=None,
    compute_bound_factor=None,
    is_regression=True,
    compute_row_losses=lambda scores, targets: np.square(targets.values - scores[:, 0]),
    compute_baseline=compute_mean,
    prepare_first_round=prepare_first_round,
)
