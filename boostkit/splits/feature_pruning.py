"""Prune columns from the split search with one SIMD pass over a two-channel histogram."""

from boostkit.runtime.jit import inlined, kernel
from boostkit.runtime.simd_float64x8 import (
    Float64x8,
    broadcast_vector,
    compute_prefix_sum,
    extract_last_lane,
    fast_max,
    fast_min,
    load_deinterleaved,
    load_vector,
    reduce_max,
)
from boostkit.splits.criteria import (
    EXPONENTIAL,
    MISCLASSIFICATION,
    SQUARED_ERROR,
    STUMP_ERROR,
    WeightPair,
    compute_gain,
    compute_interior_bound,
)
from boostkit.splits.feature_histogram import has_missing_values
from boostkit.splits.gain_scan import get_regularizer, mask_small_leaves
from boostkit.splits.splitter_state import Splitter, get_min_leaf_weight

_UNBOUNDED_GAP_GROWTH = 1e300


@inlined
def can_prune_columns(splitter: Splitter) -> bool:
    return splitter.histograms.width == 2 and splitter.histogram_index >= 0


@kernel
def compute_gain_bound(splitter: Splitter, column: int) -> tuple[float, float]:
    """Return the best gain at a bin boundary, without monotone constraints, and a gain bound."""
    bins, histograms = splitter.bins, splitter.histograms
    bin_offset, n_bins = bins.bin_offsets[column], bins.n_bins[column] - 1
    sums = histograms.padded_buffer[
        2 * (splitter.histogram_index * bins.n_histogram_bins + bin_offset) :
    ]
    most_frequent_bin = bins.most_frequent_bin[column]
    if most_frequent_bin >= 0:
        # A sparse column omits its most frequent bin; fill it in for this pass only.
        negative, positive = broadcast_vector(0.0), broadcast_vector(0.0)
        for offset in range(0, n_bins + 1, 8):
            negatives, positives = load_deinterleaved(sums, 2 * offset, n_bins + 1 - offset)
            negative, positive = negative + negatives, positive + positives
        sums[2 * most_frequent_bin] = splitter.totals[0] - extract_last_lane(
            compute_prefix_sum(negative)
        )
        sums[2 * most_frequent_bin + 1] = splitter.totals[1] - extract_last_lane(
            compute_prefix_sum(positive)
        )
    gain = bound = 0.0
    for missing_left in range(1 + has_missing_values(splitter, column)):
        base = (sums[2 * n_bins], sums[2 * n_bins + 1]) if missing_left else (0.0, 0.0)
        if splitter.criterion == STUMP_ERROR:
            gains, bounds = _scan_margins_simd(splitter, bin_offset, n_bins, base)
        elif splitter.criterion == MISCLASSIFICATION:
            gains, bounds = _scan_bins_simd(splitter, MISCLASSIFICATION, bin_offset, n_bins, base)
        elif splitter.criterion == SQUARED_ERROR:
            gains, bounds = _scan_bins_simd(splitter, SQUARED_ERROR, bin_offset, n_bins, base)
        else:
            gains, bounds = _scan_bins_simd(splitter, EXPONENTIAL, bin_offset, n_bins, base)
        gain, bound = max(gain, reduce_max(gains)), max(bound, reduce_max(bounds))
    if most_frequent_bin >= 0:
        sums[2 * most_frequent_bin] = sums[2 * most_frequent_bin + 1] = 0.0
    return gain, max(gain, bound)


@inlined
def _scan_margins_simd(
    splitter: Splitter, bin_offset: int, n_bins: int, base: WeightPair
) -> tuple[Float64x8, Float64x8]:
    """`_scan_bins_simd` for STUMP_ERROR, whose gain is twice the absolute centered margin.

    Over the hexagon of `compute_interior_bound`, the margin is within `radius` of its midpoint.
    """
    sums, cdf_gaps = splitter.histograms.padded_buffer, splitter.cdf_gaps
    start = 2 * (splitter.histogram_index * splitter.bins.n_histogram_bins + bin_offset)
    exact = splitter.bins.exact
    gap_growth = splitter.updater.cdf_gap_growth if splitter.is_root else _UNBOUNDED_GAP_GROWTH
    margin = base[1] - base[0] - 0.5 * (splitter.totals[1] - splitter.totals[0])
    gains = bounds = broadcast_vector(0.0)
    for offset in range(0, n_bins, 8):
        negatives, positives = load_deinterleaved(sums, start + 2 * offset, n_bins - offset)
        differences = positives - negatives
        prefix = compute_prefix_sum(differences)
        ends = margin + prefix
        margin += extract_last_lane(prefix)
        gains = fast_max(gains, abs(ends))
        if exact:
            gap = fast_max(load_vector(cdf_gaps, bin_offset + offset) + gap_growth, 0.0)
            gap, half = fast_min(gap, 1.0), 0.5 * differences
            radius = fast_max(gap * positives - half, gap * negatives + half)
            bounds = fast_max(bounds, abs(ends - half) + radius)
    return 2.0 * gains, 2.0 * bounds


@inlined
def _scan_bins_simd(
    splitter: Splitter, criterion: int, bin_offset: int, n_bins: int, base: WeightPair
) -> tuple[Float64x8, Float64x8]:
    sums = splitter.histograms.padded_buffer
    start = 2 * (splitter.histogram_index * splitter.bins.n_histogram_bins + bin_offset)
    totals = (splitter.totals[0], splitter.totals[1])
    regularizer = get_regularizer(splitter)
    exact, min_weight = splitter.bins.exact, get_min_leaf_weight(splitter)
    # CDF gaps are recorded over all rows of a bin, so they hold only at the root.
    gap_growth = splitter.updater.cdf_gap_growth if splitter.is_root else _UNBOUNDED_GAP_GROWTH
    (negative, positive), gains, bounds = base, broadcast_vector(0.0), broadcast_vector(0.0)
    for offset in range(0, n_bins, 8):
        bin_sums = load_deinterleaved(sums, start + 2 * offset, n_bins - offset)
        if criterion == MISCLASSIFICATION:
            # This criterion depends only on positive − negative, so one prefix sum suffices.
            negatives = broadcast_vector(0.0)
            positives = compute_prefix_sum(bin_sums[1] - bin_sums[0])
        else:
            negatives, positives = compute_prefix_sum(bin_sums[0]), compute_prefix_sum(bin_sums[1])
        end_sums = negative + negatives, positive + positives
        gain = compute_gain(criterion, end_sums[0], end_sums[1], totals, regularizer)
        if criterion == SQUARED_ERROR and min_weight > 0.0:
            left_weight = end_sums[0] + end_sums[1]
            gain = mask_small_leaves(gain, left_weight, totals[0] + totals[1], min_weight)
        gains = fast_max(gains, gain)
        if exact:
            cdf_gap = load_vector(splitter.cdf_gaps, bin_offset + offset) + gap_growth
            bounds = fast_max(
                bounds,
                compute_interior_bound(criterion, end_sums, bin_sums, cdf_gap, totals, regularizer),
            )
        negative = negative + extract_last_lane(negatives)
        positive = positive + extract_last_lane(positives)
    return gains, bounds
