"""The weighted median of each row's outputs, which is the AdaBoost.R2 prediction.

It is the smallest output such that the outputs at or below it have at least half of Σ α.
"""

import math

import numpy as np

from boostkit.runtime.array_types import Floats, Floats2D
from boostkit.runtime.jit import inlined, kernel
from boostkit.runtime.simd_float64x8 import (
    Float64x8,
    broadcast_vector,
    fast_max,
    fast_min,
    load_vector,
    reduce_max,
    select_greater,
    store_vector,
)

# Slightly below 0.5, because a sum that is exactly half can round down.
MEDIAN_QUANTILE = 0.5 * (1.0 - 1e-12)
_N_INITIAL_BISECTIONS = 9


@inlined
def _sum_weights_up_to(
    pivot: Float64x8, outputs: Floats2D, offset: int, alphas: Floats
) -> Float64x8:
    """Sum α over the outputs <= `pivot`, two rounds at a time to shorten the dependency chain."""
    weight_below, stride = broadcast_vector(0.0), outputs.shape[1]
    for round_index in range(0, len(alphas) - 1, 2):
        first, second = load_vector(outputs, offset), load_vector(outputs, offset + stride)
        alpha, next_alpha = alphas[np.uint64(round_index)], alphas[np.uint64(round_index + 1)]
        pair = select_greater(first, pivot, 0.0, alpha) + select_greater(
            second, pivot, 0.0, next_alpha
        )
        weight_below, offset = weight_below + pair, offset + 2 * stride
    if len(alphas) % 2:
        weight_below = weight_below + select_greater(
            load_vector(outputs, offset), pivot, 0.0, alphas[-1]
        )
    return weight_below


@kernel
def compute_weighted_medians(outputs: Floats2D, alphas: Floats, medians: Floats) -> None:
    """Find the weighted median of outputs[: len(alphas), row] by bisection, 8 rows at a time."""
    half_weight = 0.0
    for alpha in alphas:
        half_weight += MEDIAN_QUANTILE * alpha
    for offset in range(0, len(medians), 8):
        low, high = broadcast_vector(math.inf), broadcast_vector(-math.inf)
        for round_index in range(len(alphas)):
            output = load_vector(outputs, round_index * outputs.shape[1] + offset)
            low, high = fast_min(low, output), fast_max(high, output)
        for _ in range(_N_INITIAL_BISECTIONS):
            pivot = fast_min(fast_max(0.5 * low + 0.5 * high, low), high)
            weight_below = _sum_weights_up_to(pivot, outputs, offset, alphas)
            low = select_greater(half_weight, weight_below, pivot, low)
            high = select_greater(half_weight, weight_below, high, pivot)
        # Each further bisection also moves the bounds to actual outputs, so that they converge.
        while reduce_max(high - low) > 0.0:
            middle = fast_max(0.5 * low + 0.5 * high, low)
            pivot = select_greater(high, middle, middle, low)
            weight_below, lower_output, upper_output = broadcast_vector(0.0), low, high
            for round_index in range(len(alphas)):
                output = load_vector(outputs, round_index * outputs.shape[1] + offset)
                weight_below = select_greater(
                    output, pivot, weight_below, weight_below + alphas[round_index]
                )
                lower_output = select_greater(
                    output, pivot, lower_output, fast_max(lower_output, output)
                )
                upper_output = select_greater(
                    output, pivot, fast_min(upper_output, output), upper_output
                )
            low = select_greater(half_weight, weight_below, upper_output, low)
            high = select_greater(half_weight, weight_below, high, lower_output)
        store_vector(medians, offset, low)
