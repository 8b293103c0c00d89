"""Order a node's categories so that a good subset is a prefix, and merge them into scan entries."""

import numpy as np

from boostkit.contract.task import Goal
from boostkit.data.binned_dataset import get_row_major_bin_indices
from boostkit.runtime.array_ops import clear, copy_into, sort_by_key
from boostkit.runtime.array_types import Floats, Indices
from boostkit.runtime.jit import allocating, inlined, kernel, summing
from boostkit.runtime.simd import bitcast_to_float64, bitcast_to_int64
from boostkit.runtime.simd_float64x8 import fast_max
from boostkit.splits.category_state import MAX_EXACT_CATEGORIES, SMOOTHING_ROWS
from boostkit.splits.feature_histogram import copy_column_bins, get_min_occupancy, sum_weights
from boostkit.splits.histogram import accumulate_row
from boostkit.splits.splitter_state import (
    COLUMN_SUMS,
    ENTRY_GRADIENT,
    ENTRY_SIZE,
    ENTRY_WEIGHT,
    MAX_ENTRIES,
    PRINCIPAL_DIRECTION,
    Splitter,
    get_channel_buffer,
    get_histogram_buffer,
    get_scan_buffer,
)
from boostkit.splits.threshold_budget import CURRENT, get_groups, merge_group_sums

_POWER_ITERATIONS = 4
# Sort keys are quantized to this many steps, so that ties go by bin index, not rounding error.
_KEY_RESOLUTION = 1e9
_BIN_INDEX_BITS = 25
# An irrational offset keeps symmetric keys away from the boundary between two entries.
_GOLDEN_RATIO = 0.6180339887498949


@allocating
def load_categories(
    splitter: Splitter, thread: int, column: int, open_group: int
) -> tuple[int, int]:
    """Fill COLUMN_SUMS and the ENTRY buffers. Return the numbers of categories and of entries.

    Each entry is one category, unless there are more than MAX_ENTRIES: then categories with
    similar keys share one, so that the cost is linear in their number. With `max_thresholds`, each
    group other than `open_group` counts as one category.
    """
    search, width = splitter.categories, splitter.histograms.width
    sums, wide_index = search.bin_sums[thread], splitter.bins.wide_index[column]
    if splitter.histogram_index < 0:
        n = _accumulate_rows(splitter, thread, column, sums)
    else:
        if wide_index < 0:
            copy_column_bins(splitter, column, sums)
        else:
            start = splitter.bins.wide_bin_offsets[wide_index] * width
            sums = splitter.histograms.buffer[splitter.histogram_index][start:]
        n = search.n_categories[column] + 2
        if splitter.budget.max_thresholds:
            copy_into(search.bin_sums[thread], sums[: n * width])
            sums = search.bin_sums[thread]
            merge_group_sums(get_groups(splitter.budget, CURRENT, column), open_group, sums, width)
        bins = search.occupied_bins[thread]
        for bin_index in range(n):
            bins[bin_index] = bin_index
    # A constant width lets the compiler unroll the loops over channels.
    if width == 2:
        return _merge_categories(splitter, thread, sums, n, 2, 2)
    return _merge_categories(splitter, thread, sums, n, width, splitter.task.n_channels)


@inlined
def _merge_categories(
    splitter: Splitter, thread: int, sums: Floats, n_candidates: int, width: int, n_channels: int
) -> tuple[int, int]:
    search, n = splitter.categories, 0
    bins, weights = search.occupied_bins[thread], search.weights[thread]
    has_counts = width > n_channels and splitter.histograms.has_counts
    min_occupancy = get_min_occupancy(splitter)
    for i in range(n_candidates):
        bin_index, weight = bins[i], 0.0
        for channel in range(n_channels):
            weight += sums[np.uint64(bin_index * width + channel)]
        bins[np.uint64(n)], weights[np.uint64(n)] = bin_index, fast_max(weight, 1e-300)
        occupancy = sums[np.uint64(bin_index * width + n_channels)] if has_counts else weight
        n += occupancy > min_occupancy
    if n < 2:
        return n, 0
    max_key = _compute_keys(splitter, thread, sums, bins[:n])
    entries = search.entries[thread]
    n_entries = _assign_entries(bins[:n], search.keys[thread], max_key, entries)
    entry_sums = get_histogram_buffer(splitter, thread, COLUMN_SUMS)
    sizes = get_scan_buffer(splitter, thread, ENTRY_SIZE)
    clear(entry_sums[: n_entries * width])
    clear(sizes[:n_entries])
    for i in range(n):
        entry, bin_index = entries[i], bins[i]
        sizes[entry] += 1.0
        for channel in range(width):
            source = np.uint64(bin_index * width + channel)
            entry_sums[np.uint64(entry * width + channel)] += sums[source]
    _compute_entry_gradients(splitter, thread, n_entries)
    return n, n_entries


@kernel
def _accumulate_rows(splitter: Splitter, thread: int, column: int, sums: Floats) -> int:
    """Build a small node's histogram, at a cost independent of the number of categories."""
    search, histograms, width = splitter.categories, splitter.histograms, splitter.histograms.width
    stamps, bins, n = search.bin_stamps[thread], search.occupied_bins[thread], 0
    stamps[-1] = stamp = stamps[-1] + 1
    wide_index, wide_bins = splitter.bins.wide_index[column], splitter.bins.bin_indices.wide_bins
    byte_bins = get_row_major_bin_indices(splitter.bins, column)
    for row in histograms.rows[splitter.start : splitter.stop]:
        bin_index = int(byte_bins[row] if wide_index < 0 else wide_bins[wide_index, row])
        if stamps[bin_index] != stamp:
            stamps[bin_index], bins[n], n = stamp, bin_index, n + 1
            clear(sums[bin_index * width : (bin_index + 1) * width])
        accumulate_row(histograms, row, sums, bin_index * width)
    return n


@inlined
def _get_output_sum(is_class: bool, sums: Floats, offset: int, output: int) -> float:
    """Return Σ weight · target of the bin that starts at sums[offset]."""
    if is_class:
        return sums[np.uint64(offset + output)]
    return sums[np.uint64(offset + 2 * output + 1)] - sums[np.uint64(offset + 2 * output)]


@summing
def _compute_keys(splitter: Splitter, thread: int, sums: Floats, bins: Indices) -> float:
    """Set each category's key to its smoothed mean gradient, and return the largest magnitude.

    Several outputs are projected on their first principal component.
    """
    search, width = splitter.categories, splitter.histograms.width
    n_outputs, is_class = splitter.task.n_outputs, splitter.task.goal == Goal.CLASS
    weights, keys = search.weights[thread], search.keys[thread][: len(bins)]
    direction = get_channel_buffer(splitter, thread, PRINCIPAL_DIRECTION)
    node_weight, smoothing, max_key = sum_weights(splitter, splitter.totals, 0), 0.0, 1.0
    if len(bins) > MAX_EXACT_CATEGORIES:
        smoothing = SMOOTHING_ROWS * search.squared_sums[-1] / search.root_weight
    for i in range(len(bins) if n_outputs > 1 else 0):
        keys[i] = (bins[i] * _GOLDEN_RATIO) % 1.0 - 0.5
    direction[0] = 1.0
    for _ in range(_POWER_ITERATIONS if n_outputs > 1 else 1):
        for output in range(n_outputs if n_outputs > 1 else 0):
            mean, loading = _get_output_sum(is_class, splitter.totals, 0, output) / node_weight, 0.0
            for i in range(len(bins)):
                output_sum = _get_output_sum(is_class, sums, bins[i] * width, output)
                loading += keys[i] * (output_sum - weights[i] * mean)
            direction[output] = loading / max_key / node_weight
        clear(keys)
        for output in range(n_outputs):
            mean = _get_output_sum(is_class, splitter.totals, 0, output) / node_weight
            loading = direction[output]
            for i in range(len(bins)):
                output_sum = _get_output_sum(is_class, sums, bins[i] * width, output)
                keys[i] += loading * (output_sum - weights[i] * mean)
        # Positive floats order like their bit patterns, whose maximum vectorizes.
        max_key_bits = bitcast_to_int64(1e-300)
        for i in range(len(bins)):
            keys[i] /= weights[i] + smoothing
            max_key_bits = max(max_key_bits, bitcast_to_int64(abs(keys[i])))
        max_key = bitcast_to_float64(max_key_bits)
    return max_key


@allocating
def _assign_entries(bins: Indices, keys: Floats, max_key: float, entries: Indices) -> int:
    """Number the categories in order of key, and return the number of entries."""
    scale = 1.0 / max_key
    if len(bins) > MAX_ENTRIES:
        for i in range(len(bins)):
            entries[i] = np.int32((keys[i] * scale + 1.0) * (MAX_ENTRIES // 2 - 1) + _GOLDEN_RATIO)
        return MAX_ENTRIES
    ranks, order = np.empty(len(bins), np.int64), np.empty(len(bins), np.uint32)
    for i in range(len(bins)):
        rank = np.int64((keys[i] * scale + 1.5) * _KEY_RESOLUTION + 0.5)
        ranks[i], order[i] = (rank << _BIN_INDEX_BITS) + bins[i], i
    sort_by_key(ranks, order)
    for entry in range(len(bins)):
        entries[order[entry]] = entry
    return len(bins)


@kernel
def _compute_entry_gradients(splitter: Splitter, thread: int, n_entries: int) -> None:
    """Set each entry's weight, and its centered gradient along the principal direction."""
    width, is_class = splitter.histograms.width, splitter.task.goal == Goal.CLASS
    entry_sums = get_histogram_buffer(splitter, thread, COLUMN_SUMS)
    weights = get_scan_buffer(splitter, thread, ENTRY_WEIGHT)
    gradients = get_scan_buffer(splitter, thread, ENTRY_GRADIENT)
    direction = get_channel_buffer(splitter, thread, PRINCIPAL_DIRECTION)
    node_weight = sum_weights(splitter, splitter.totals, 0)
    for entry in range(n_entries):
        weights[entry], gradients[entry] = sum_weights(splitter, entry_sums, entry * width), 0.0
    for output in range(splitter.task.n_outputs):
        mean = _get_output_sum(is_class, splitter.totals, 0, output) / node_weight
        for entry in range(n_entries):
            output_sum = _get_output_sum(is_class, entry_sums, entry * width, output)
            gradients[entry] += direction[output] * (output_sum - weights[entry] * mean)
