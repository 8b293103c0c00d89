"""Inverse link functions (sigmoid and softmax), from scores to class probabilities."""

import numpy as np

from boostkit.core.state import find_argmax
from boostkit.runtime.array_ops import exp_negative_inplace
from boostkit.runtime.array_types import Floats, Floats2D
from boostkit.runtime.jit import inlined, jit, kernel
from boostkit.runtime.simd import bitcast_to_float64, bitcast_to_int64
from boostkit.runtime.simd_float64x8 import fast_max
from boostkit.runtime.workspace import flattened

SIGMOID_TAIL = -40.0


@inlined
def _next_float(probability: float) -> float:
    """Return the next larger float, to keep the argmax when rounding ties two probabilities."""
    return bitcast_to_float64(bitcast_to_int64(probability) + 1)


@jit
def compute_binary_probabilities(scores: Floats2D) -> Floats2D:
    """P(classes[1]) = σ(2F)."""
    probabilities, all_odds = np.empty((len(scores), 2)), np.empty(len(scores))
    margins, pairs = flattened(scores), flattened(probabilities)
    for row in range(len(margins)):
        all_odds[row] = 2.0 * abs(margins[row])
    exp_negative_inplace(all_odds)
    for row in range(len(margins)):
        odds, is_positive = all_odds[row], margins[row] > 0.0
        p_max = 1.0 / (1.0 + odds)
        p_min = odds * p_max
        p_max = _next_float(p_max) if is_positive and p_min == p_max else p_max
        pairs[2 * row] = p_min if is_positive else p_max
        pairs[2 * row + 1] = p_max if is_positive else p_min
    return probabilities


@jit
def compute_multiclass_probabilities(
    scores: Floats2D, scale: float, shift: float, is_sigmoid: bool
) -> Floats2D:
    """P(class k) ∝ exp(z_k), or ∝ σ(z_k), where z = scale · F + shift."""
    logit_matrix, probabilities = np.empty(scores.shape), np.empty(scores.shape)
    for row in range(len(scores)):
        maximum = scale * _find_row_max(scores[row]) + shift
        # Below SIGMOID_TAIL, σ(z) = exp(z), so shifting a row up to it preserves the ratios.
        row_shift = max(SIGMOID_TAIL - maximum, 0.0) if is_sigmoid else -maximum
        for label in range(scores.shape[1]):
            logit_matrix[row, label] = scale * scores[row, label] + shift + row_shift
    logits, odds = flattened(logit_matrix), flattened(probabilities)
    for i in range(len(odds)):
        odds[i] = abs(logits[i])
    exp_negative_inplace(odds)
    for i in range(len(odds) if is_sigmoid else 0):
        odds[i] = (1.0 if logits[i] > 0.0 else odds[i]) / (1.0 + odds[i])
    _normalize_rows(scores, probabilities)
    return probabilities


@kernel
def _normalize_rows(scores: Floats2D, probabilities: Floats2D) -> None:
    for row in range(len(scores)):
        row_probabilities, total, n_tied = probabilities[row], 0.0, 0
        tie_threshold = _find_row_max(row_probabilities) * (1.0 - 1e-14)
        for label in range(len(row_probabilities)):
            total, n_tied = (
                total + row_probabilities[label],
                n_tied + (row_probabilities[label] >= tie_threshold),
            )
        for label in range(len(row_probabilities)):
            row_probabilities[label] *= 1.0 / total
        if n_tied > 1 and find_argmax(probabilities, row) != find_argmax(scores, row):
            row_probabilities[find_argmax(scores, row)] = _next_float(
                _find_row_max(row_probabilities)
            )


@inlined
def _find_row_max(values: Floats) -> float:
    maximum = values[0]
    for i in range(len(values)):
        maximum = fast_max(values[i], maximum)
    return maximum
