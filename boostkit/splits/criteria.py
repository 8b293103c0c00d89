"""Split criteria: the gain as a function of the negative and positive weight on each side.

Every gain is non-negative, greater is better, and all are convex in the left side's two sums. The
maximum over a polygon of those sums is therefore at a vertex, which the exact search relies on.
"""

import math

from boostkit.runtime.array_types import Floats
from boostkit.runtime.jit import inlined, kernel
from boostkit.runtime.simd_float64x8 import fast_max, fast_min, load_vector, store_vector

STUMP_ERROR = 0
"""Minimum error when the two sides predict opposite labels: the gain is 1 − 2ε."""
MISCLASSIFICATION = 1
"""Minimum error when each side votes for its majority."""
SQUARED_ERROR = 2
"""Least squares, which for labels is Gini impurity."""
EXPONENTIAL = 3
"""Minimum exponential loss, Σ √((W₊ + s)(W₋ + s)), with the leaves' smoothing s."""
MULTICLASS_ERROR = 4
"""Minimum error when each side predicts one of many classes; computed in gain_scan.py."""


WeightPair = tuple[float, float]
# What is added to each side's weight (for EXPONENTIAL, to each channel), and its minimum.
Regularizer = tuple[float, float]
# The negative and the positive weight left of each threshold.
PrefixSums = tuple[Floats, Floats]
# Each entry's recorded CDF gap, and the gap growth to add to it.
CdfGaps = tuple[Floats, float]


@inlined
def compute_gain(
    criterion: int, negative: float, positive: float, totals: WeightPair, regularizer: Regularizer
) -> float:
    """Return the gain of a split with these left-side weights (scalars or 8-lane vectors)."""
    added, min_weight = regularizer
    right_negative, right_positive = totals[0] - negative, totals[1] - positive
    left_margin, right_margin = positive - negative, right_positive - right_negative
    if criterion == STUMP_ERROR:
        return abs(2.0 * left_margin - (totals[1] - totals[0]))
    if criterion == MISCLASSIFICATION:
        return abs(left_margin) + abs(right_margin)
    if criterion == SQUARED_ERROR:
        left_weight = fast_max(negative + positive + added, min_weight)
        right_weight = fast_max(right_negative + right_positive + added, min_weight)
        return left_margin * (left_margin / left_weight) + right_margin * (
            right_margin / right_weight
        )
    left_loss = math.sqrt(abs((negative + added) * (positive + added)))
    right_loss = math.sqrt(abs((right_negative + added) * (right_positive + added)))
    return abs(totals[0] + totals[1] + 4.0 * added - 2.0 * (left_loss + right_loss))


@inlined
def compute_interior_bound(
    criterion: int,
    end_sums: WeightPair,
    bin_sums: WeightPair,
    cdf_gap: float,
    totals: WeightPair,
    regularizer: Regularizer,
) -> float:
    """Return an upper bound on the gain inside a bin, unless a bin boundary has a higher gain.

    `bin_sums` are the bin's weights, and `end_sums` the prefix sums at its end. While the CDFs of
    its negative and positive weight differ by at most `cdf_gap`, the left sums lie in a hexagon. At
    `cdf_gap` = 1 that is the bounding box, which prunes almost no bin on noisy labels.
    """
    cdf_gap = fast_min(fast_max(cdf_gap, 0.0), 1.0)
    negative_gap, positive_gap = cdf_gap * bin_sums[0], cdf_gap * bin_sums[1]
    negative, positive = end_sums[0] - bin_sums[0], end_sums[1] - bin_sums[1]
    near_start = fast_max(
        compute_gain(criterion, negative + negative_gap, positive, totals, regularizer),
        compute_gain(criterion, negative, positive + positive_gap, totals, regularizer),
    )
    near_end = fast_max(
        compute_gain(criterion, end_sums[0] - negative_gap, end_sums[1], totals, regularizer),
        compute_gain(criterion, end_sums[0], end_sums[1] - positive_gap, totals, regularizer),
    )
    return fast_max(near_start, near_end)


@inlined
def _compute_gains(
    criterion: int, left: PrefixSums, totals: WeightPair, regularizer: Regularizer, gains: Floats
) -> None:
    negative, positive = left
    for i in range(len(gains)):
        gains[i] = compute_gain(criterion, negative[i], positive[i], totals, regularizer)


@kernel
def compute_gains(
    criterion: int, left: PrefixSums, totals: WeightPair, regularizer: Regularizer, gains: Floats
) -> None:
    """Fill `gains` with `compute_gain`. A constant criterion lets each loop vectorize."""
    if criterion == STUMP_ERROR:
        _compute_gains(STUMP_ERROR, left, totals, regularizer, gains)
    elif criterion == MISCLASSIFICATION:
        _compute_gains(MISCLASSIFICATION, left, totals, regularizer, gains)
    elif criterion == SQUARED_ERROR:
        _compute_gains(SQUARED_ERROR, left, totals, regularizer, gains)
    else:
        _compute_gains(EXPONENTIAL, left, totals, regularizer, gains)


@inlined
def _compute_interior_bounds(
    criterion: int,
    left: PrefixSums,
    cdf_gaps: CdfGaps,
    totals: WeightPair,
    regularizer: Regularizer,
    out: Floats,
) -> None:
    (negative, positive), (recorded_gaps, gap_growth) = left, cdf_gaps
    for offset in range(0, len(out), 8):
        end_sums = load_vector(negative, offset + 1), load_vector(positive, offset + 1)
        bin_sums = (
            end_sums[0] - load_vector(negative, offset),
            end_sums[1] - load_vector(positive, offset),
        )
        cdf_gap = load_vector(recorded_gaps, offset) + gap_growth
        store_vector(
            out,
            offset,
            compute_interior_bound(criterion, end_sums, bin_sums, cdf_gap, totals, regularizer),
        )


@kernel
def compute_interior_bounds(
    criterion: int,
    left: PrefixSums,
    cdf_gaps: CdfGaps,
    totals: WeightPair,
    regularizer: Regularizer,
    out: Floats,
) -> None:
    """Fill `out` with `compute_interior_bound` for each entry between two thresholds."""
    if criterion == STUMP_ERROR:
        _compute_interior_bounds(STUMP_ERROR, left, cdf_gaps, totals, regularizer, out)
    elif criterion == MISCLASSIFICATION:
        _compute_interior_bounds(MISCLASSIFICATION, left, cdf_gaps, totals, regularizer, out)
    elif criterion == SQUARED_ERROR:
        _compute_interior_bounds(SQUARED_ERROR, left, cdf_gaps, totals, regularizer, out)
    else:
        _compute_interior_bounds(EXPONENTIAL, left, cdf_gaps, totals, regularizer, out)
