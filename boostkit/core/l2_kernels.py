"""L2Boost's two passes over the rows. Formulas: l2.py.

Values are divided by `state.max_absolute_error` before they are squared, to prevent overflow.
"""

import numpy as np

from boostkit.core.state import BoostingState, gather_outputs, get_chunk_rows
from boostkit.runtime.array_ops import clear
from boostkit.runtime.array_types import Floats
from boostkit.runtime.jit import allocating, summing
from boostkit.runtime.simd import bitcast_to_float64, bitcast_to_int64
from boostkit.runtime.workspace import flattened

_TILE_SIZE = 1024
# Indices into `chunk_totals[chunk]` after `accumulate_chunk_products`.
SQUARED_RESIDUALS, CROSS_PRODUCT, SQUARED_OUTPUTS = range(3)
# `update_chunk` writes SQUARED_RESIDUALS and these.
MAX_RESIDUAL, MAX_SCORE = 1, 2


@summing
def _sum_products(weights: Floats, left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += weights[i] * left[i] * right[i]
    return total


@allocating
def accumulate_chunk_products(state: BoostingState, chunk: int, thread_index: int) -> None:
    (chunk_start, chunk_stop), totals = get_chunk_rows(state, chunk), state.chunk_totals[chunk]
    scale, is_first_round = 1.0 / state.max_absolute_error, state.is_first_round
    offset = state.baseline if is_first_round else 0.0
    buffer = np.empty(_TILE_SIZE)
    clear(totals)
    for start in range(chunk_start, chunk_stop, _TILE_SIZE):
        outputs = gather_outputs(state, start, min(start + _TILE_SIZE, chunk_stop))
        weights, residuals = flattened(state.weights[start:]), buffer[: len(outputs)]
        y, targets = state.y[start:], flattened(state.targets[start:])
        for i in range(len(outputs)):
            residuals[i] = ((y[i] if is_first_round else targets[i]) - offset) * scale
            outputs[i] = (outputs[i] - offset) * scale
        totals[SQUARED_RESIDUALS] += _sum_products(weights, residuals, residuals)
        totals[CROSS_PRODUCT] += _sum_products(weights, residuals, outputs)
        totals[SQUARED_OUTPUTS] += _sum_products(weights, outputs, outputs)


@allocating
def update_chunk(state: BoostingState, chunk: int, thread_index: int) -> None:
    (chunk_start, chunk_stop), totals = get_chunk_rows(state, chunk), state.chunk_totals[chunk]
    alpha, scale, is_first_round = state.alpha, 1.0 / state.max_absolute_error, state.is_first_round
    # Non-negative floats order like their bit patterns, and an integer maximum vectorizes.
    max_residual_bits = max_score_bits = 0
    clear(totals)
    for start in range(chunk_start, chunk_stop, _TILE_SIZE):
        stop = min(start + _TILE_SIZE, chunk_stop)
        buffer = gather_outputs(state, start, stop) if alpha else np.zeros(stop - start)
        scores, targets = flattened(state.scores[start:]), flattened(state.targets[start:])
        y = state.y[start:]
        for i in range(len(buffer)):
            score = buffer[i] if is_first_round else scores[i] + alpha * buffer[i]
            residual = y[i] - score
            scores[i], targets[i], buffer[i] = score, residual, residual * scale
            max_residual_bits = max(max_residual_bits, bitcast_to_int64(abs(residual)))
            max_score_bits = max(max_score_bits, bitcast_to_int64(abs(score)))
        totals[SQUARED_RESIDUALS] += _sum_products(state.task.shares[start:], buffer, buffer)
    totals[MAX_RESIDUAL] = bitcast_to_float64(max_residual_bits)
    totals[MAX_SCORE] = bitcast_to_float64(max_score_bits)
