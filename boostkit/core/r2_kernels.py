"""AdaBoost.R2's kernels for the average loss and the weight update. Formulas: r2.py."""

import math

from boostkit.core.state import TOTAL_WEIGHT, BoostingState, gather_outputs, get_chunk_rows
from boostkit.runtime.array_ops import exp_negative_inplace, find_max
from boostkit.runtime.array_types import Floats
from boostkit.runtime.jit import allocating, summing
from boostkit.runtime.workspace import flattened

LOSSES = ("linear", "square", "exponential")
_LINEAR, _SQUARE = 0, 1
_TILE_SIZE = 1024


@allocating
def _compute_absolute_errors(state: BoostingState, start: int, stop: int) -> Floats:
    errors, targets = gather_outputs(state, start, stop), flattened(state.targets[start:])
    for i in range(len(errors)):
        errors[i] = abs(errors[i] - targets[i])
    return errors


@allocating
def _compute_losses(state: BoostingState, start: int, stop: int) -> Floats:
    losses = _compute_absolute_errors(state, start, stop)
    max_error, loss_index = state.max_absolute_error, state.loss_index
    for i in range(len(losses)):
        losses[i] /= max_error
    for i in range(0 if loss_index == _LINEAR else len(losses)):
        losses[i] = losses[i] * losses[i] if loss_index == _SQUARE else -math.expm1(-losses[i])
    return losses


@allocating
def find_chunk_max_error(state: BoostingState, chunk: int, thread_index: int) -> None:
    (chunk_start, chunk_stop), max_error = get_chunk_rows(state, chunk), 0.0
    for start in range(chunk_start, chunk_stop, _TILE_SIZE):
        errors = _compute_absolute_errors(state, start, min(start + _TILE_SIZE, chunk_stop))
        max_error = max(max_error, find_max(errors))
    state.chunk_totals[chunk, 0] = max_error


@summing
def _compute_dot_product(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@allocating
def accumulate_chunk_loss(state: BoostingState, chunk: int, thread_index: int) -> None:
    (chunk_start, chunk_stop), error = get_chunk_rows(state, chunk), 0.0
    for start in range(chunk_start, chunk_stop, _TILE_SIZE):
        losses = _compute_losses(state, start, min(start + _TILE_SIZE, chunk_stop))
        error += _compute_dot_product(losses, flattened(state.weights[start:]))
    state.chunk_totals[chunk, 0] = error


@allocating
def update_chunk(state: BoostingState, chunk: int, thread_index: int) -> None:
    """Update a chunk's scores and weights. A factor may overflow, so its root is applied twice."""
    (chunk_start, chunk_stop), total = get_chunk_rows(state, chunk), 0.0
    alpha, log_normalizer = state.alpha, state.log_of_loss + state.alpha
    for start in range(chunk_start, chunk_stop, _TILE_SIZE):
        roots = _compute_losses(state, start, min(start + _TILE_SIZE, chunk_stop))
        initial_weights = state.task.shares[start:]
        scores, weights = flattened(state.scores[start:]), flattened(state.weights[start:])
        for i in range(len(roots)):
            scores[i] += alpha * (2.0 * roots[i] - 1.0)
            roots[i] = 0.5 * (log_normalizer - scores[i])
        exp_negative_inplace(roots)
        for i in range(len(roots)):
            weights[i] = initial_weights[i] * roots[i]
        total += _compute_dot_product(roots, weights)
        for i in range(len(roots)):
            weights[i] *= roots[i]
    state.chunk_totals[chunk, TOTAL_WEIGHT] = total
