"""AdaBoost.R2 (Drucker), for regression.

    L = loss(|h(x) − y| / max |h(x) − y|)               ε = Σ D L
    α = learning_rate · ½ ln((1 − ε) / ε)               D ← D exp(α (2L − 1)) / Z

The model is the α-weighted median of its hypotheses. A row's score here is Σ α (2L − 1).
"""

import math
from collections.abc import Iterable

import numpy as np

from boostkit.contract.task import Goal, report
from boostkit.core import discrete
from boostkit.core.exponential_loss import normalize_log_weights
from boostkit.core.initialization import create_state
from boostkit.core.r2_kernels import (
    LOSSES,
    accumulate_chunk_loss,
    find_chunk_max_error,
    update_chunk,
)
from boostkit.core.state import (
    TOTAL_WEIGHT,
    Algorithm,
    BoostingState,
    StopReason,
    normalize_chunk,
    reduce_chunk_totals,
)
from boostkit.data.targets import Targets
from boostkit.runtime.array_types import Floats2D
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import jit
from boostkit.runtime.thread_pool import Team, share

# An absolute error below this, relative to the targets, is rounding error in a leaf's mean.
_ROUNDING_TOLERANCE = 1e-14


def initialize_state(goal: Goal, targets: Targets, team: Team) -> BoostingState:
    values, weights = targets.values.reshape(-1, 1), targets.initial_weights.reshape(-1, 1)
    median = targets.compute_median()
    radius = float(np.abs(values - median).max()) or 1.0
    return create_state(
        goal,
        targets,
        values.copy(),
        weights.copy(),
        team,
        signed=False,
        centre=median,
        radius=radius,
    )


@jit
def compute_average_loss(state: BoostingState) -> float:
    task, n_chunks, max_error = state.task, len(state.chunk_totals), 0.0
    share(task.team, job_addresses(find_chunk_max_error, state), n_chunks, 2 * state.scores.size)
    for chunk in range(n_chunks):
        max_error = max(max_error, state.chunk_totals[chunk, 0])
    is_exact = max_error <= _ROUNDING_TOLERANCE * (task.radius + abs(task.centre))
    state.max_absolute_error, state.min_margin = math.inf if is_exact else max_error, 1.0
    share(task.team, job_addresses(accumulate_chunk_loss, state), n_chunks, 2 * state.scores.size)
    reduce_chunk_totals(state)
    return state.totals[0]


@jit
def compute_alpha(state: BoostingState, error: float) -> float:
    """The discrete α. The first hypothesis is kept even without an edge (for the median)."""
    alpha = discrete.compute_alpha(state, error)
    if alpha == 0.0 and state.max_abs_score == 0.0:
        state.stop_reason = StopReason.NO_EDGE.value
        return state.learning_rate
    return alpha


@jit
def update_weights(state: BoostingState, alpha: float) -> float:
    """Weight update: D ← D exp(α (2L − 1)) / Z. Return Z."""
    state.alpha, previous_log_of_loss = alpha, state.log_of_loss
    state.max_abs_score += alpha
    team, n_chunks = state.task.team, len(state.chunk_totals)
    share(team, job_addresses(update_chunk, state), n_chunks, 6 * state.scores.size)
    reduce_chunk_totals(state)
    total = state.totals[TOTAL_WEIGHT]
    if total > 1e-100:
        state.log_of_loss += alpha + math.log(total)
        share(team, job_addresses(normalize_chunk, state), n_chunks, state.scores.size)
    else:
        recompute_weights(state)
    return math.exp(state.log_of_loss - previous_log_of_loss)


@jit
def recompute_weights(state: BoostingState) -> None:
    for row in range(len(state.weights)):
        state.weights[row, 0] = math.log(state.task.shares[row]) + state.scores[row, 0]
    state.log_of_loss = normalize_log_weights(state)


def replay_rounds(state: BoostingState, rounds: Iterable[tuple[float, Floats2D]]) -> None:
    """Restore `state.scores` from each earlier round's (α, outputs)."""
    for alpha, outputs in rounds:
        report(state.task, np.ascontiguousarray(outputs))
        compute_average_loss(state)
        update_weights(state, alpha)


R2 = Algorithm(
    name="r2",
    goal=Goal.MEAN,
    initialize_state=initialize_state,
    compute_error=compute_average_loss,
    compute_alpha=compute_alpha,
    update_weights=update_weights,
    recompute_weights=recompute_weights,
    compute_probabilities=None,
    compute_bound_factor=None,
    is_regression=True,
    losses=LOSSES,
    # The maximum error and the median are computed over local rows only.
    supports_allreduce=False,
    replay_rounds=replay_rounds,
    compute_baseline=lambda targets, team: targets.compute_median(),
)
