"""The logistic function in float32, for losses that are only monitored or calibrated."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from boostkit.runtime.array_types import Floats, Floats2D, ReadOnlyFloats
from boostkit.runtime.jit import inlined, jit, kernel, summing

# exp(−MAX_LOGIT) is still a normal float32.
MAX_LOGIT = 80.0
TILE_SIZE = 512
_EXP_SERIES = tuple(np.float32(1.0 / math.factorial(power)) for power in range(7))
_ATANH_SERIES = tuple(np.float32(2.0 / power) for power in range(1, 13, 2))
_LOG2_E, _LN_2 = np.float32(1.0 / math.log(2.0)), np.float32(math.log(2.0))
_HALF, _ONE, _TWO = np.float32(0.5), np.float32(1.0), np.float32(2.0)


@intrinsic
def _compute_negative_power_of_two(typingctx: Any, exponent: Any) -> Any:
    """Return 2 ** −exponent as float32. Numba's integer arithmetic would widen to 64 bits."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        int32 = args[0].type
        bits = builder.shl(builder.sub(int32(127), args[0]), int32(23))
        return builder.bitcast(bits, context.get_value_type(types.float32))

    return types.float32(types.int32), codegen


@inlined
def compute_odds(logit: Any) -> Any:
    """Return exp(−logit) for a float32 in [0, MAX_LOGIT], with a relative error below 10⁻⁵."""
    exponent = np.int32(logit * _LOG2_E + _HALF)
    x, c = np.float32(exponent) * _LN_2 - logit, _EXP_SERIES
    square = x * x
    series = (c[0] + x) + square * (c[2] + c[3] * x)
    series += (square * square) * ((c[4] + c[5] * x) + c[6] * square)
    return series * _compute_negative_power_of_two(exponent)


@kernel
def compute_logistic_terms(
    logits: NDArray[np.float32], losses: NDArray[np.float32], probabilities: NDArray[np.float32]
) -> None:
    """For each x in [0, MAX_LOGIT], write ln(1 + exp(−x)) and σ(−x)."""
    for i in range(len(logits)):
        losses[i] = compute_odds(logits[i])
    for i in range(len(logits)):
        odds, c = losses[i], _ATANH_SERIES
        quotient = odds / ((_ONE + odds) * (_TWO + odds))
        probabilities[i], ratio = quotient * (_TWO + odds), quotient * (_ONE + odds)
        square = ratio * ratio
        tail = (c[2] + c[3] * square) + (c[4] + c[5] * square) * (square * square)
        losses[i] = ratio * ((c[0] + c[1] * square) + (square * square) * tail)


@jit
def differentiate_binary_log_sum_exp(
    scores: Floats, weights: ReadOnlyFloats, parameters: Floats
) -> tuple[float, Floats, Floats2D]:
    """Return Σ weight · ln(exp(b₀ − s F / 2) + exp(b₁ + s F / 2)), its gradient and its Hessian.

    `parameters` holds s, b₀ and b₁.
    """
    scale, offset = parameters[0], parameters[2] - parameters[1]
    buffers, sums = np.empty((3, TILE_SIZE), np.float32), np.zeros(7)
    for start in range(0, len(scores), TILE_SIZE):
        tile = scores[start : start + TILE_SIZE]
        logits = buffers[0, : len(tile)]
        for i in range(len(tile)):
            logits[i] = min(abs(scale * tile[i] + offset), MAX_LOGIT)
        compute_logistic_terms(logits, buffers[1], buffers[2])
        _add_platt_sums(tile, weights[start:], scale, offset, buffers, sums)
    gradient, hessian = np.empty(3), np.empty((3, 3))
    gradient[0], gradient[1], gradient[2] = (
        sums[1],
        0.5 * sums[6] - sums[2],
        0.5 * sums[6] + sums[2],
    )
    hessian[0, 0], hessian[1, 1], hessian[2, 2] = sums[5], sums[3], sums[3]
    hessian[0, 1] = hessian[1, 0] = -sums[4]
    hessian[0, 2] = hessian[2, 0] = sums[4]
    hessian[1, 2] = hessian[2, 1] = -sums[3]
    return sums[0] + 0.5 * (parameters[1] + parameters[2]) * sums[6], gradient, hessian


@summing
def _add_platt_sums(
    scores: Floats, weights: ReadOnlyFloats, scale: float, offset: float, buffers: Any, sums: Floats
) -> None:
    losses, probabilities = buffers[1], buffers[2]
    value = excess = excess_moment = variance = first_moment = second_moment = total = 0.0
    for i in range(len(scores)):
        score, weight, p = scores[i], weights[i], np.float64(probabilities[i])
        logit = scale * score + offset
        value += weight * (0.5 * abs(logit) + losses[i])
        # P(class 1) − ½
        row_excess = weight * (0.5 - p if logit > 0.0 else p - 0.5)
        row_variance = weight * p * (1.0 - p)
        excess, excess_moment = excess + row_excess, excess_moment + row_excess * score
        variance, first_moment = variance + row_variance, first_moment + row_variance * score
        second_moment, total = second_moment + row_variance * score * score, total + weight
    terms = value, excess_moment, excess, variance, first_moment, second_moment, total
    for index in range(len(terms)):
        sums[index] += terms[index]
