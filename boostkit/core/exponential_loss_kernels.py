"""Weight update kernels of the exponential loss: D ← D · factors[leaf, channel], F ← F + α h."""

import numpy as np

from boostkit.core.state import MIN_WEIGHT, BoostingState, get_chunk_rows
from boostkit.runtime.array_types import Floats
from boostkit.runtime.jit import inlined, kernel, lazy, summing
from boostkit.runtime.simd_float64x8 import load_deinterleaved, load_vector, store_vector
from boostkit.runtime.workspace import flattened

# Scores per tile: few enough to stay in the L1 cache between passes.
_TILE_SIZE = 1024


@kernel
def update_chunk(state: BoostingState, chunk: int, thread_index: int) -> None:
    """Update a chunk; store its training error and clipped weight count in `chunk_totals`."""
    (chunk_start, chunk_stop), n_outputs = get_chunk_rows(state, chunk), state.task.n_outputs
    error, n_clipped, tile_rows = 0.0, 0, 1 + (_TILE_SIZE - 1) // n_outputs
    for start in range(chunk_start, chunk_stop, tile_rows):
        stop = min(start + tile_rows, chunk_stop)
        if state.is_multi_label:
            error += _update_multi_label(state, start, stop)
        elif n_outputs > 1:
            error += _update_multiclass(state, start, stop)
        else:
            _update_binary(state, start, stop)
            error += _compute_binary_error(state, start, stop)
        n_clipped += _clip_weights(flattened(state.weights[start:stop]))
    state.chunk_totals[chunk, 0], state.chunk_totals[chunk, 1] = error, n_clipped


@inlined
def _update_binary(state: BoostingState, start: int, stop: int) -> None:
    task, alpha, last_leaf = state.task, state.alpha, np.uint32(state.task.n_leaves - 1)
    leaves, labels = task.leaves[start:stop], task.labels[start:]
    weights, scores = flattened(state.weights)[start:], flattened(state.scores)[start:]
    factors, values = flattened(task.factors), flattened(task.values)
    if last_leaf > 1:
        for i in range(len(leaves)):
            leaf = min(leaves[i], last_leaf)
            weights[i] *= factors[np.uint64(2 * leaf + labels[i])]
            scores[i] += alpha * values[leaf]
        return
    # The same with the tables in registers, so that a stump's update vectorizes.
    left = factors[0], factors[1], alpha * values[0]
    right = factors[2 * last_leaf], factors[2 * last_leaf + 1], alpha * values[last_leaf]
    for i in range(len(leaves)):
        negative_factor, positive_factor, score_delta = right if leaves[i] else left
        weights[i] *= positive_factor if labels[i] else negative_factor
        scores[i] += score_delta


@summing
def _compute_binary_error(state: BoostingState, start: int, stop: int) -> float:
    labels, initial_weights = state.task.labels[start:stop], state.task.shares[start:]
    scores, n_errors, error = flattened(state.scores)[start:], 0, 0.0
    if state.task.has_uniform_weights:
        for i in range(len(labels)):
            n_errors += (scores[i] > 0.0) != (labels[i] != 0)
        return n_errors * state.task.shares[0]
    for i in range(len(labels)):
        error += initial_weights[i] * ((scores[i] > 0.0) != (labels[i] != 0))
    return error


@lazy
@kernel
def _update_multiclass(state: BoostingState, start: int, stop: int) -> float:
    """Update rows `start:stop`, and return their weighted training error."""
    task, alpha, n_outputs = state.task, state.alpha, state.task.n_outputs
    leaves, labels = task.leaves[start:stop], task.labels[start:]
    initial_weights = task.shares[start:]
    weights, scores = state.weights[start:], state.scores[start:]
    last_leaf, error = np.uint32(task.n_leaves - 1), 0.0
    for i in range(len(leaves)):
        leaf, label = min(leaves[i], last_leaf), labels[i]
        row_weights, factors = weights[i], task.factors[leaf]
        if task.by_label:
            row_weights[0] *= factors[label]
        else:
            label_weight = row_weights[label] * factors[2 * label + 1]
            for offset in range(0, n_outputs - 7, 8):
                vector = load_vector(row_weights, offset)
                negative_factors = load_deinterleaved(factors, 2 * offset, 8)[0]
                store_vector(row_weights, offset, vector * negative_factors)
            for output in range(n_outputs & -8, n_outputs):
                row_weights[output] *= factors[2 * output]
            row_weights[label] = label_weight
        row_scores, values = scores[i], task.values[leaf]
        for output in range(n_outputs):
            row_scores[output] += alpha * values[output]
    for i in range(len(leaves)):
        error += initial_weights[i] * _is_misclassified(scores[i], labels[i])
    return error


@lazy
@kernel
def _update_multi_label(state: BoostingState, start: int, stop: int) -> float:
    """Update rows `start:stop`, and return their weighted Hamming loss."""
    task, alpha, n_outputs = state.task, state.alpha, state.task.n_outputs
    leaves, initial_weights = task.leaves[start:stop], task.shares[start:]
    weights, scores, targets = state.weights[start:], state.scores[start:], state.targets[start:]
    last_leaf, error = np.uint32(task.n_leaves - 1), 0.0
    for i in range(len(leaves)):
        leaf, n_errors = min(leaves[i], last_leaf), 0
        row_weights, row_scores, row_targets = weights[i], scores[i], targets[i]
        factors, values = task.factors[leaf], task.values[leaf]
        for output in range(n_outputs):
            is_positive = row_targets[output] > 0.0
            row_weights[output] *= factors[np.uint64(2 * output + is_positive)]
            row_scores[output] += alpha * values[output]
            n_errors += (row_scores[output] > 0.0) != is_positive
        error += initial_weights[i] * n_errors
    return error / n_outputs


@inlined
def _is_misclassified(scores: Floats, label: int) -> bool:
    """Return whether the argmax of `scores`, the lowest index on a tie, differs from `label`.

    Kept apart from `state.find_argmax`, whose index search carries a dependency from one class to
    the next. This test needs no index, so it is one sum reduction, which vectorizes.
    """
    label_score, n_higher = scores[label], 0
    for other in range(len(scores)):
        score = scores[other]
        n_higher += (score > label_score) | ((score == label_score) & (other < label))
    return n_higher > 0


@inlined
def _clip_weights(weights: Floats) -> int:
    n_clipped = 0
    for i in range(len(weights)):
        n_clipped += weights[i] < MIN_WEIGHT
    for i in range(len(weights) if n_clipped else 0):
        weights[i] = max(weights[i], MIN_WEIGHT)
    return n_clipped
