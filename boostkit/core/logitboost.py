"""LogitBoost (Friedman, Hastie and Tibshirani): Newton steps on the log loss.

    p = σ(2F) for two classes, softmax(F) for more
    target = (y* − p) / (p (1 − p)), clipped to ±MAX_RESPONSE        weight ∝ D¹ (y* − p) / target

A misclassified row has p ≤ ½ for its label, so the mean log loss in bits bounds the training
error. It starts at log₂ K, and Z is the factor by which a round changes it.
"""

import math

import numpy as np

from boostkit.contract.task import Goal
from boostkit.core.initialization import initialize_classification_state
from boostkit.core.link_functions import compute_multiclass_probabilities
from boostkit.core.logitboost_kernels import (
    CORRELATION,
    ERROR,
    LOSS,
    MAX_ABS_OUTPUT,
    MAX_RESPONSE,
    MIN_MARGIN,
    accumulate_chunk_error,
    update_chunk,
)
from boostkit.core.state import (
    MIN_WEIGHT,
    TOTAL_WEIGHT,
    Algorithm,
    BoostingState,
    normalize_chunk,
    reduce_chunk_totals,
)
from boostkit.data.targets import Targets
from boostkit.runtime.array_types import Floats, Floats2D
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import jit, kernel
from boostkit.runtime.thread_pool import Team, share

_EXP_COST = 20
MAX_STEP_HALVINGS = 50


def initialize_state(goal: Goal, targets: Targets, team: Team) -> BoostingState:
    state = initialize_classification_state(goal, targets, team, signed=False, radius=MAX_RESPONSE)
    recompute_weights(state)
    return state


@jit
def compute_weighted_error(state: BoostingState) -> float:
    n_chunks, estimated_cost = len(state.chunk_totals), 4 * state.weights.size
    share(state.task.team, job_addresses(accumulate_chunk_error, state), n_chunks, estimated_cost)
    reduce_chunk_totals(state)
    state.correlation, state.min_margin = state.totals[CORRELATION], math.inf
    for chunk in range(n_chunks):
        state.min_margin = min(state.min_margin, state.chunk_totals[chunk, MIN_MARGIN])
    return state.totals[ERROR]


@jit
def compute_alpha(state: BoostingState, error: float) -> float:
    """The Newton step: learning_rate · ½ for two classes, learning_rate · (K − 1) / K for more."""
    n_classes = max(state.task.n_outputs, 2)
    has_edge = state.correlation > state.task.tolerance**2
    return state.learning_rate * (n_classes - 1) / n_classes if has_edge else 0.0


@kernel
def _apply_step(state: BoostingState, alpha: float) -> None:
    """Add α h to the scores, then recompute the working responses, weights and loss."""
    state.alpha = alpha
    estimated_cost = _EXP_COST * state.scores.size
    share(
        state.task.team, job_addresses(update_chunk, state), len(state.chunk_totals), estimated_cost
    )
    reduce_chunk_totals(state)
    share(
        state.task.team,
        job_addresses(normalize_chunk, state),
        len(state.chunk_totals),
        estimated_cost,
    )
    state.train_error = state.totals[ERROR]
    # An L2 penalty is in units of the Hessian, which the weights were before normalization.
    row_weight = 2.0 * state.task.smoothing * state.task.n_outputs
    state.task.unit_weight = row_weight / state.totals[TOTAL_WEIGHT]
    initial_loss = math.log(max(state.task.n_outputs, 2))
    state.log_of_loss = math.log(max(state.totals[LOSS], MIN_WEIGHT) / initial_loss)


@jit
def update_weights(state: BoostingState, alpha: float) -> float:
    """Weight update: take the Newton step, halving α while the loss increases. Return Z."""
    max_abs_output, previous_log_of_loss = 0.0, state.log_of_loss
    for chunk in range(len(state.chunk_totals)):
        max_abs_output = max(max_abs_output, state.chunk_totals[chunk, MAX_ABS_OUTPUT])
    _apply_step(state, alpha)
    # A Newton step can overshoot. The hypothesis is a descent direction, so a shorter one does not.
    for _ in range(MAX_STEP_HALVINGS):
        if state.log_of_loss <= previous_log_of_loss + state.task.tolerance:
            break
        alpha *= 0.5
        _apply_step(state, -alpha)
    state.alpha, state.max_abs_score = alpha, state.max_abs_score + alpha * max_abs_output
    return math.exp(state.log_of_loss - previous_log_of_loss)


@jit
def recompute_weights(state: BoostingState) -> None:
    _apply_step(state, 0.0)


def compute_probabilities(scores: Floats2D) -> Floats2D:
    return compute_multiclass_probabilities(scores, 1.0, 0.0, False)


def compute_log_losses(scores: Floats2D, targets: Targets) -> Floats:
    labels = targets.labels
    if scores.shape[1] == 1:
        return np.logaddexp(0.0, (2.0 - 4.0 * labels) * scores[:, 0])
    shifted_scores = scores - scores.max(axis=1, keepdims=True)
    return (
        np.log(np.exp(shifted_scores).sum(axis=1)) - shifted_scores[np.arange(len(labels)), labels]
    )


LOGIT = Algorithm(
    name="logit",
    goal=Goal.MEAN,
    initialize_state=initialize_state,
    compute_error=compute_weighted_error,
    compute_alpha=compute_alpha,
    update_weights=update_weights,
    recompute_weights=recompute_weights,
    compute_probabilities=compute_probabilities,
    compute_bound_factor=math.log2,
    compute_row_losses=compute_log_losses,
    # The minimum margin and the maximum |h| are computed over local rows only.
    supports_allreduce=False,
)
