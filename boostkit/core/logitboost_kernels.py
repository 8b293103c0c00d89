"""LogitBoost's kernels for the weighted error and the weight update. Formulas: logitboost.py."""

import math

import numpy as np

from boostkit.core.state import (
    MIN_WEIGHT,
    TOTAL_WEIGHT,
    BoostingState,
    gather_outputs,
    get_chunk_rows,
)
from boostkit.runtime.array_ops import exp_negative_inplace, log1p_inplace, sum_products
from boostkit.runtime.array_types import Floats, Floats2D
from boostkit.runtime.jit import allocating, inlined, summing
from boostkit.runtime.simd import bitcast_to_float64, bitcast_to_int64
from boostkit.runtime.simd_float64x8 import fast_max
from boostkit.runtime.workspace import flattened

MAX_RESPONSE = 4.0
_TILE_SIZE = 512
# Indices into `chunk_totals[chunk]` after `accumulate_chunk_error`.
ERROR, CORRELATION, MIN_MARGIN, MAX_ABS_OUTPUT = range(4)
# `update_chunk` writes ERROR (the training error), LOSS and TOTAL_WEIGHT instead.
LOSS = 1


@summing
def _accumulate_error(weights: Floats, targets: Floats, values: Floats, totals: Floats) -> None:
    """Accumulate ε, the correlation, the minimum margin and the maximum |h| into `totals`."""
    error = correlation = 0.0
    min_margin_bits = bitcast_to_int64(totals[MIN_MARGIN])
    max_output_bits = bitcast_to_int64(totals[MAX_ABS_OUTPUT])
    for i in range(len(values)):
        margin = values[i] if targets[i] > 0.0 else -values[i]
        error += weights[i] * (1.0 if margin < 0.0 else 0.5 if margin == 0.0 else 0.0)
        correlation += weights[i] * targets[i] * values[i]
        # Only a positive minimum matters, and positive floats order like their bit patterns.
        min_margin_bits = min(min_margin_bits, bitcast_to_int64(margin))
        max_output_bits = max(max_output_bits, bitcast_to_int64(abs(margin)))
    totals[ERROR] += error
    totals[CORRELATION] += correlation
    totals[MIN_MARGIN] = bitcast_to_float64(min_margin_bits)
    totals[MAX_ABS_OUTPUT] = bitcast_to_float64(max_output_bits)


@allocating
def accumulate_chunk_error(state: BoostingState, chunk: int, thread_index: int) -> None:
    chunk_start, chunk_stop = get_chunk_rows(state, chunk)
    totals = state.chunk_totals[chunk]
    totals[ERROR] = totals[CORRELATION] = totals[MAX_ABS_OUTPUT] = 0.0
    totals[MIN_MARGIN] = math.inf
    for start in range(chunk_start, chunk_stop, _TILE_SIZE):
        weights, targets = flattened(state.weights[start:]), flattened(state.targets[start:])
        outputs = gather_outputs(state, start, min(start + _TILE_SIZE, chunk_stop))
        _accumulate_error(weights, targets, outputs, totals)


@inlined
def _compute_response(
    initial_weight: float, is_label: bool, p: float, not_p: float
) -> tuple[float, float]:
    """Return the weight and the working response for one output of one row."""
    probability, residual = (p, not_p) if is_label else (not_p, p)
    # Clipping the response increases the weight, so that their product stays y* − p.
    probability = probability if probability > 1.0 / MAX_RESPONSE else 1.0 / MAX_RESPONSE
    weight, response = initial_weight * residual * probability, 1.0 / probability
    return weight if weight > MIN_WEIGHT else MIN_WEIGHT, response if is_label else -response


@summing
def _compute_binary_responses(
    state: BoostingState, start: int, stop: int, other_odds: Floats
) -> tuple[float, float, float]:
    """Set weights and targets. Return (error, loss − Σ D¹ ln(1 + other_odds), total weight)."""
    labels, initial_weights = state.task.labels[start:stop], state.task.shares[start:]
    scores = flattened(state.scores[start:])
    weights, targets = flattened(state.weights[start:]), flattened(state.targets[start:])
    error = loss = total = 0.0
    for i in range(len(labels)):
        other_odds[i] = 2.0 * abs(scores[i])
    exp_negative_inplace(other_odds[: len(labels)])
    for i in range(len(labels)):
        is_positive, p_max = scores[i] > 0.0, 1.0 / (1.0 + other_odds[i])
        p_other = other_odds[i] * p_max
        p, not_p = p_max if is_positive else p_other, p_other if is_positive else p_max
        weight, target = _compute_response(initial_weights[i], labels[i] != 0, p, not_p)
        row_error = initial_weights[i] if is_positive != (labels[i] != 0) else 0.0
        error += row_error
        loss += 2.0 * row_error * abs(scores[i])
        total += weight
        weights[i], targets[i] = weight, target
    return error, loss, total


@summing
def _compute_multiclass_responses(
    state: BoostingState, start: int, stop: int, buffers: Floats2D
) -> tuple[float, float, float]:
    """Like `_compute_binary_responses`. Odds are relative to the predicted class: no overflow.

    `buffers` hold the rows' values by class, so that the inner loops vectorize for any K.
    """
    labels, initial_weights = state.task.labels[start:stop], state.task.shares[start:]
    scores, n_rows, n_classes = state.scores[start:], stop - start, state.scores.shape[1]
    other_odds, max_scores, predictions = buffers[0], buffers[1], buffers[2]
    odds, responses = buffers[3 : 3 + n_classes], buffers[3 + n_classes :]
    error = loss = total = 0.0
    for i in range(n_rows):
        other_odds[i], max_scores[i] = 0.0, -math.inf
    for label in range(n_classes):
        class_scores = odds[label]
        for i in range(n_rows):
            class_scores[i] = scores[i, label]
        for i in range(n_rows):
            is_greater = class_scores[i] > max_scores[i]
            predictions[i] = fast_max(predictions[i] * (label > 0), label if is_greater else 0.0)
            max_scores[i] = fast_max(class_scores[i], max_scores[i])
    for i in range(n_rows):
        error += initial_weights[i] * (predictions[i] != labels[i])
        loss += initial_weights[i] * (max_scores[i] - scores[i, labels[i]])
    for label in range(n_classes):
        class_odds = odds[label, :n_rows]
        for i in range(n_rows):
            class_odds[i] = max_scores[i] - class_odds[i]
        exp_negative_inplace(class_odds)
        for i in range(n_rows):
            other_odds[i] += class_odds[i] if predictions[i] != label else 0.0
    max_probabilities = max_scores
    for i in range(n_rows):
        max_probabilities[i] = 1.0 / (1.0 + other_odds[i])
    for label in range(n_classes):
        weights, targets = odds[label], responses[label]
        for i in range(n_rows):
            p, p_others = weights[i] * max_probabilities[i], other_odds[i] * max_probabilities[i]
            # For the predicted class, 1 − p would lose precision.
            not_p = p_others if predictions[i] == label else 1.0 - p
            weight, targets[i] = _compute_response(initial_weights[i], labels[i] == label, p, not_p)
            weights[i], total = weight, total + weight
        out_weights, out_targets = state.weights[start:], state.targets[start:]
        for i in range(n_rows):
            out_weights[i, label], out_targets[i, label] = weights[i], targets[i]
    return error, loss, total


@allocating
def update_chunk(state: BoostingState, chunk: int, thread_index: int) -> None:
    task, totals = state.task, state.chunk_totals[chunk]
    tile_rows = max(min(2 * _TILE_SIZE // task.n_outputs, _TILE_SIZE) & -16, 16)
    buffers = np.zeros((3 + 2 * task.n_outputs if task.n_outputs > 1 else 1, tile_rows))
    chunk_start, chunk_stop = get_chunk_rows(state, chunk)
    other_odds = buffers[0]
    totals[ERROR] = totals[LOSS] = totals[TOTAL_WEIGHT] = 0.0
    for start in range(chunk_start, chunk_stop, tile_rows):
        stop, alpha = min(start + tile_rows, chunk_stop), state.alpha
        if alpha:
            outputs, scores = gather_outputs(state, start, stop), flattened(state.scores[start:])
            for i in range(len(outputs)):
                scores[i] += alpha * outputs[i]
        if task.n_outputs == 1:
            error, loss, total = _compute_binary_responses(state, start, stop, other_odds)
        else:
            error, loss, total = _compute_multiclass_responses(state, start, stop, buffers)
        log1p_inplace(other_odds[: stop - start])
        loss += sum_products(task.shares[start:stop], other_odds)
        totals[ERROR] += error
        totals[LOSS] += loss
        totals[TOTAL_WEIGHT] += total
