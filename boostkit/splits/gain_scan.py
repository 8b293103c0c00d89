"""Compute the split gain at each threshold between entries: bins, categories or values."""

from boostkit.contract.task import Goal
from boostkit.runtime.array_ops import clear, copy_into
from boostkit.runtime.array_types import Floats
from boostkit.runtime.jit import inlined, kernel, lazy, summing
from boostkit.runtime.simd_float64x8 import fast_max, fast_min
from boostkit.splits.criteria import (
    EXPONENTIAL,
    MULTICLASS_ERROR,
    SQUARED_ERROR,
    STUMP_ERROR,
    Regularizer,
    compute_gains,
    compute_interior_bounds,
)
from boostkit.splits.splitter_state import (
    GAIN,
    GAIN_BOUND,
    INTERIOR_BOUND,
    LEFT_CLASS_SUMS,
    LEFT_CLASS_WEIGHT,
    LEFT_COUNT,
    LEFT_MAJORITY,
    LEFT_NEGATIVE,
    LEFT_POSITIVE,
    LEFT_WEIGHT,
    OUTPUT_GAIN,
    RIGHT_MAJORITY,
    Splitter,
    get_channel_buffer,
    get_l2_weight,
    get_min_leaf_weight,
    get_scan_buffer,
)

INVALID_GAIN = -1.0
NO_BOUNDS = -1


@inlined
def get_regularizer(splitter: Splitter) -> Regularizer:
    penalty = get_l2_weight(splitter)
    if splitter.criterion == EXPONENTIAL:
        return splitter.task.smoothing + 0.5 * penalty, 0.0
    return penalty, splitter.tie_tolerance


@inlined
def pad_to_vector(n: int) -> int:
    """Round up to a multiple of 8: computing a few unused gains is faster than a scalar tail."""
    return (n + 7) & ~7


@lazy
@kernel
def scan_split_gains(
    splitter: Splitter,
    thread: int,
    sums: Floats,
    n: int,
    base: Floats,
    bin_offset: int,
    constraint: int,
) -> None:
    """Set GAIN[i] to the gain with `base` and the first i of the n entries on the left.

    Unless `bin_offset` is NO_BOUNDS, the entries are the bins from that offset, and GAIN_BOUND[i]
    is an upper bound on the gain inside entry i.
    """
    task, width, totals = splitter.task, splitter.histograms.width, splitter.totals
    negative = get_scan_buffer(splitter, thread, LEFT_NEGATIVE)
    positive = get_scan_buffer(splitter, thread, LEFT_POSITIVE)
    gains = get_scan_buffer(splitter, thread, GAIN)[: n + 1]
    is_plain_gini = splitter.criterion == SQUARED_ERROR and splitter.l2_regularization == 0.0
    if task.goal == Goal.CLASS and is_plain_gini and not splitter.bins.exact:
        _scan_multiclass_gini(
            splitter, sums, base, get_channel_buffer(splitter, thread, LEFT_CLASS_SUMS), gains
        )
    elif splitter.criterion == MULTICLASS_ERROR:
        _scan_multiclass_error(splitter, thread, sums, n, base)
    else:
        _scan_channel_pairs(splitter, thread, sums, n, base, bin_offset)
    if constraint:
        _apply_monotone_constraint(splitter, negative, positive, constraint, gains)
    if splitter.histograms.has_counts:
        counts = get_scan_buffer(splitter, thread, LEFT_COUNT)[: n + 1]
        count_channel = task.n_channels
        _compute_prefix_sum(sums[count_channel:], width, base[count_channel], counts)
        for i in range(n + 1):
            if min(counts[i], totals[count_channel] - counts[i]) < splitter.min_count:
                gains[i] = INVALID_GAIN
    min_weight, weight = get_min_leaf_weight(splitter), totals[0] + totals[1]
    for i in range(n + 1 if min_weight > 0.0 else 0):
        gain = mask_small_leaves(gains[i], negative[i] + positive[i], weight, min_weight)
        gains[i] = fast_max(gain, INVALID_GAIN)


@inlined
def mask_small_leaves(gain: float, left_weight: float, weight: float, min_weight: float) -> float:
    """Return `gain`, or a large negative number if a side is below `min_weight`. Takes vectors."""
    return fast_min(gain, (fast_min(left_weight, weight - left_weight) - min_weight) * 1e300)


@inlined
def _scan_channel_pairs(
    splitter: Splitter, thread: int, sums: Floats, n: int, base: Floats, bin_offset: int
) -> None:
    """Compute a gain that is a sum over (negative, positive) channel pairs."""
    task = splitter.task
    width = splitter.histograms.width
    totals = splitter.totals
    size = pad_to_vector(n + 1)
    negative = get_scan_buffer(splitter, thread, LEFT_NEGATIVE)
    positive = get_scan_buffer(splitter, thread, LEFT_POSITIVE)
    gains = get_scan_buffer(splitter, thread, GAIN)[:size]
    bounds = get_scan_buffer(splitter, thread, GAIN_BOUND)[:size]
    left_weight = get_scan_buffer(splitter, thread, LEFT_WEIGHT)[: n + 1]
    output_gains = get_scan_buffer(splitter, thread, OUTPUT_GAIN)[:size]
    interior_bounds = get_scan_buffer(splitter, thread, INTERIOR_BOUND)[:size]
    # Below the root CDF gaps are unknown: a growth of 2 saturates them, whatever the array holds.
    cdf_gaps = (
        (splitter.cdf_gaps[bin_offset:], splitter.updater.cdf_gap_growth)
        if splitter.is_root
        else (negative, 2.0)
    )
    is_multiclass, total_weight, is_first = task.goal == Goal.CLASS, 0.0, True
    if is_multiclass:
        total_weight = _compute_left_weights(splitter, sums, base, left_weight)
    for output in range(task.n_outputs):
        if is_multiclass:
            # One-vs-rest. A class absent from the node adds a constant to every gain.
            if totals[output] <= splitter.tie_tolerance:
                continue
            _compute_prefix_sum(sums[output:], width, base[output], positive[: n + 1])
            for i in range(n + 1):
                negative[i] = left_weight[i] - positive[i]
            pair_totals = total_weight - totals[output], totals[output]
        else:
            _compute_pair_prefix_sums(
                sums[2 * output :], width, base[2 * output :], negative[: n + 1], positive
            )
            pair_totals = totals[2 * output], totals[2 * output + 1]
        start_gains = gains if is_first else output_gains
        compute_gains(
            splitter.criterion,
            (negative, positive),
            pair_totals,
            get_regularizer(splitter),
            start_gains,
        )
        for i in range(0 if is_first else size):
            gains[i] += output_gains[i]
        if bin_offset != NO_BOUNDS:
            compute_interior_bounds(
                splitter.criterion,
                (negative, positive),
                cdf_gaps,
                pair_totals,
                get_regularizer(splitter),
                interior_bounds,
            )
            end_gains = get_scan_buffer(splitter, thread, GAIN if is_first else OUTPUT_GAIN)[1:]
            for i in range(size):
                bound = fast_max(fast_max(start_gains[i], end_gains[i]), interior_bounds[i])
                bounds[i] = bound if is_first else bounds[i] + bound
        is_first = False


@lazy
@summing
def _scan_multiclass_gini(
    splitter: Splitter, sums: Floats, base: Floats, left: Floats, gains: Floats
) -> None:
    """Compute multiclass Gini gains entry by entry, which is faster for few entries."""
    totals, width = splitter.totals[: splitter.task.n_channels], splitter.histograms.width
    copy_into(left, base)
    for i in range(len(gains)):
        entry_sums = sums[i * width :]
        left_weight = 0.0
        right_weight = 0.0
        left_squares = 0.0
        right_squares = 0.0
        is_last = i == len(gains) - 1
        for label in range(len(totals)):
            left_sum, right_sum = left[label], totals[label] - left[label]
            left_weight, right_weight = left_weight + left_sum, right_weight + right_sum
            left_squares = left_squares + left_sum * left_sum
            right_squares = right_squares + right_sum * right_sum
            left[label] = left_sum if is_last else left_sum + entry_sums[label]
        gains[i] = left_squares / max(left_weight, splitter.tie_tolerance) + right_squares / max(
            right_weight, splitter.tie_tolerance
        )


@kernel
def _compute_prefix_sum(sums: Floats, width: int, total: float, out: Floats) -> None:
    out[0] = total
    for i in range(len(out) - 1):
        total += sums[max(i * width, 0)]
        out[i + 1] = total


@inlined
def _compute_pair_prefix_sums(
    sums: Floats, width: int, base: Floats, negative: Floats, positive: Floats
) -> None:
    negative_sum, positive_sum, positive_sums = base[0], base[1], sums[1:]
    negative[0], positive[0] = negative_sum, positive_sum
    for i in range(len(negative) - 1):
        offset = i * width & 0xFFFFFFFF
        negative_sum = negative_sum + sums[offset]
        positive_sum = positive_sum + positive_sums[offset]
        negative[i + 1], positive[i + 1] = negative_sum, positive_sum


@lazy
@kernel
def _compute_left_weights(
    splitter: Splitter, sums: Floats, base: Floats, left_weight: Floats
) -> float:
    clear(left_weight)
    total_weight = 0.0
    for label in range(splitter.task.n_channels):
        if splitter.totals[label] > splitter.tie_tolerance:
            total, total_weight = base[label], total_weight + splitter.totals[label]
            for i in range(len(left_weight) - 1):
                left_weight[i] += total
                total += sums[i * splitter.histograms.width + label]
            left_weight[-1] += total
    return total_weight


@lazy
@kernel
def _scan_multiclass_error(
    splitter: Splitter, thread: int, sums: Floats, n: int, base: Floats
) -> None:
    """Sum each side's majority class weight. The bound counts an entry on both sides."""
    left = get_scan_buffer(splitter, thread, LEFT_MAJORITY)[: n + 1]
    right = get_scan_buffer(splitter, thread, RIGHT_MAJORITY)[: n + 1]
    class_weight = get_scan_buffer(splitter, thread, LEFT_CLASS_WEIGHT)[: n + 1]
    clear(left)
    clear(right)
    for label in range(splitter.task.n_channels):
        _compute_prefix_sum(sums[label:], splitter.histograms.width, base[label], class_weight)
        total = splitter.totals[label]
        for i in range(n + 1):
            left[i] = fast_max(left[i], class_weight[i])
            right[i] = fast_max(right[i], total - class_weight[i])
    gains = get_scan_buffer(splitter, thread, GAIN)
    bounds = get_scan_buffer(splitter, thread, GAIN_BOUND)
    for i in range(n + 1):
        gains[i], bounds[i] = left[i] + right[i], left[min(i + 1, n)] + right[i]


@lazy
@kernel
def _apply_monotone_constraint(
    splitter: Splitter, negative: Floats, positive: Floats, constraint: int, gains: Floats
) -> None:
    """Invalidate the splits whose outputs are ordered against `constraint` (+1 or -1)."""
    penalty = get_l2_weight(splitter)
    total_negative, total_positive = splitter.totals[0], splitter.totals[1]
    for i in range(len(gains)):
        left_margin, left_weight = positive[i] - negative[i], positive[i] + negative[i]
        right_margin = total_positive - total_negative - left_margin
        right_weight = total_positive + total_negative - left_weight
        left_weight, right_weight = left_weight + penalty, right_weight + penalty
        if splitter.criterion == STUMP_ERROR:
            left_weight = right_weight = 1.0
        if constraint * (right_margin * left_weight - left_margin * right_weight) < 0.0:
            gains[i] = INVALID_GAIN
