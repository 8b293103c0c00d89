"""The exponential loss, which discrete, Real and Gentle AdaBoost and SAMME all minimize.

    ε = Σ D over the rows where y h(x) < 0, and half of D where h(x) = 0
    Z = Σ D exp(−α y h(x))
    D ← D exp(−α y h(x)) / Z

With more than two classes, or multi-label y, the sums run over every pair of a row and a class
(AdaBoost.MH). For SAMME, y h(x) is +1 where h predicts the row's label and −1 elsewhere. Rows that
share a leaf and a label share y h(x), so each exponential is computed once for all of them.
"""

import math

from boostkit.contract.leaf_statistics import tally
from boostkit.contract.task import Goal, Task
from boostkit.core.exponential_loss_kernels import update_chunk
from boostkit.core.link_functions import compute_multiclass_probabilities
from boostkit.core.state import MIN_WEIGHT, BoostingState, reduce_chunk_totals
from boostkit.runtime.array_types import Floats2D
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import inlined, jit, kernel, lazy
from boostkit.runtime.thread_pool import MAXIMUM, SUM, allreduce, share
from boostkit.runtime.workspace import flattened

# Beyond exp(±300), factors could overflow, or make a weight clipped at MIN_WEIGHT significant.
_MAX_EXPONENT = 300.0


@inlined
def _get_margin(task: Task, leaf: int, channel: int) -> float:
    """y h(x) for the rows of this leaf and channel."""
    if task.goal == Goal.CLASS:
        return 2.0 * task.values[leaf, channel] - 1.0
    value = task.values[leaf, channel >> 1]
    return value if channel & 1 else -value


@jit
def compute_weighted_error(state: BoostingState) -> float:
    """Return ε, and set `state.correlation` and `state.min_margin`."""
    task = state.task
    tally(task)
    error = total = correlation = 0.0
    min_margin = math.inf
    for leaf in range(task.n_leaves):
        for channel in range(task.n_channels):
            weight, margin = task.sums[leaf, channel], _get_margin(task, leaf, channel)
            total += weight
            error += weight if margin < 0.0 else 0.5 * weight if margin == 0.0 else 0.0
            correlation += weight * margin
            min_margin = min(min_margin, margin) if weight > 0.0 else min_margin
    state.correlation, state.min_margin = correlation, min_margin
    return error / total


@jit
def update_weights(state: BoostingState, alpha: float) -> float:
    """Weight update: D ← D exp(−α y h(x)) / Z and F ← F + α h. Return Z."""
    task, factors = state.task, state.task.factors
    z = max_exponent = 0.0
    for leaf in range(task.n_leaves):
        for channel in range(task.n_channels):
            exponent = -alpha * _get_margin(task, leaf, channel)
            max_exponent = max(max_exponent, abs(exponent))
            factors[leaf, channel] = math.exp(min(exponent, _MAX_EXPONENT))
            z += task.sums[leaf, channel] * factors[leaf, channel]
    for leaf in range(task.n_leaves):
        for channel in range(task.n_channels):
            factors[leaf, channel] /= z

    state.alpha = alpha
    share(task.team, job_addresses(update_chunk, state), len(state.chunk_totals), state.scores.size)
    reduce_chunk_totals(state)
    state.train_error, n_clipped = state.totals[0], state.totals[1]
    state.max_abs_score += max_exponent

    task.rescaled = state.min_weight_growth + 2.0 * max_exponent < _MAX_EXPONENT
    if task.rescaled:
        if n_clipped or state.min_weight_growth:
            state.min_weight_growth += 2.0 * max_exponent
        state.log_of_loss += math.log(z)
        return z
    previous_log_of_loss = state.log_of_loss
    recompute_weights(state)
    return math.exp(state.log_of_loss - previous_log_of_loss)


@jit
def recompute_weights(state: BoostingState) -> None:
    """Set D = D¹ exp(−y F) / Π Z in log space, so that an underflowed weight can recover."""
    task, weights, scores = state.task, state.weights, state.scores
    n_rows, n_columns = weights.shape
    other_fraction = 0.5 / max(n_columns - 1, 1)
    for row in range(n_rows):
        label, log_initial_weight = task.labels[row], math.log(task.shares[row])
        if task.goal == Goal.CLASS:
            score_sum = 0.0
            for output in range(task.n_outputs):
                score_sum += scores[row, output]
            weights[row, 0] = log_initial_weight - (2.0 * scores[row, label] - score_sum)
            continue
        for output in range(n_columns):
            weights[row, output] = (
                log_initial_weight - task.targets[row, output] * scores[row, output]
            )
            if state.is_multi_label:
                weights[row, output] -= math.log(n_columns)
            elif n_columns > 1:
                weights[row, output] += math.log(0.5 if output == label else other_fraction)
    state.log_of_loss = normalize_log_weights(state)


@lazy
@kernel
def normalize_log_weights(state: BoostingState) -> float:
    """Apply softmax to the log weights in `state.weights`, and return their log-sum-exp."""
    weights, reduced, team = flattened(state.weights), state.totals[:1], state.task.team
    max_log_weight = -math.inf
    for i in range(len(weights)):
        max_log_weight = max(max_log_weight, weights[i])
    reduced[0] = max_log_weight
    allreduce(team, reduced, MAXIMUM)
    max_log_weight, total = reduced[0], 0.0
    for i in range(len(weights)):
        weights[i] = math.exp(weights[i] - max_log_weight)
        total += weights[i]
    reduced[0] = total
    allreduce(team, reduced, SUM)
    total, n_clipped = reduced[0], 0
    for i in range(len(weights)):
        n_clipped += weights[i] < MIN_WEIGHT * total
        weights[i] = max(weights[i] / total, MIN_WEIGHT)
    reduced[0] = n_clipped
    allreduce(team, reduced, SUM)
    state.min_weight_growth, state.task.rescaled = min(reduced[0], 1.0), False
    return max_log_weight + math.log(total)


def compute_probabilities(scores: Floats2D) -> Floats2D:
    """P(class k) ∝ σ(2 F_k − ln(K − 1)), which minimizes the expected loss."""
    return compute_multiclass_probabilities(scores, 2.0, -math.log(scores.shape[1] - 1), True)


def compute_bound_factor(n_classes: int) -> float:
    return math.sqrt(n_classes - 1)
