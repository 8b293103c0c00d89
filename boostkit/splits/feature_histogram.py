"""Load one column's histogram for the current node, and scan it for split gains."""

import math

from boostkit.data.bin_indices import BIN_ROW_COUNT
from boostkit.data.binned_dataset import get_row_major_bin_indices
from boostkit.runtime.array_ops import clear, copy_into
from boostkit.runtime.array_types import Floats
from boostkit.runtime.jit import inlined, kernel, lazy, summing
from boostkit.runtime.simd import count_trailing_zeros
from boostkit.splits.criteria import SQUARED_ERROR
from boostkit.splits.gain_scan import INVALID_GAIN, NO_BOUNDS, scan_split_gains
from boostkit.splits.histogram import accumulate_row
from boostkit.splits.splitter_state import (
    BASE_SUMS,
    COLUMN_SUMS,
    ENTRY_BIN,
    ENTRY_OFFSET,
    GAIN,
    MISSING_SUMS,
    Splitter,
    get_channel_buffer,
    get_histogram_buffer,
    get_scan_buffer,
)
from boostkit.splits.threshold_budget import (
    compute_discount,
    discount_gain,
    find_used_boundary,
    has_budget,
)


@inlined
def has_missing_values(splitter: Splitter, column: int) -> bool:
    binned = splitter.bins.bin_indices
    return binned.bin_statistics[binned.first_bin[column + 1] - 1, BIN_ROW_COUNT] > 0


@summing
def sum_weights(splitter: Splitter, sums: Floats, offset: int) -> float:
    """Return the total weight of the entry that starts at sums[offset]."""
    total, entry_sums = 0.0, sums[offset:]
    for channel in range(splitter.task.n_channels):
        total += entry_sums[channel]
    return total


@inlined
def get_tie_lower_bound(splitter: Splitter, gain: float) -> float:
    """Return the smallest gain that ties with `gain` within rounding error."""
    return max(gain - get_gain_tolerance(splitter, gain), 0.0)


@inlined
def get_gain_tolerance(splitter: Splitter, gain: float) -> float:
    tolerance = 2.0 * splitter.tie_tolerance
    if splitter.criterion == SQUARED_ERROR and not splitter.task.signed:
        tolerance *= math.sqrt(max(gain, 0.0) / sum_weights(splitter, splitter.totals, 0))
    return tolerance


@inlined
def get_min_occupancy(splitter: Splitter) -> float:
    """Return the count, or without counts the weight, up to which a bin is rounding error."""
    return 1e-9 * splitter.min_count if splitter.histograms.has_counts else splitter.tie_tolerance


@lazy
@kernel
def _drop_empty_bins(splitter: Splitter, sums: Floats, entry_bins: Floats, n_bins: int) -> int:
    width, min_occupancy, n = splitter.histograms.width, get_min_occupancy(splitter), 0
    if width == 2:
        for i in range(n_bins):
            negative, positive, offset = sums[2 * i], sums[2 * i + 1], n & 0xFFFF
            sums[2 * offset] = negative
            sums[2 * offset + 1] = positive
            entry_bins[offset] = entry_bins[i]
            n += negative + positive > min_occupancy
        return n
    for i in range(n_bins):
        if splitter.histograms.has_counts:
            is_occupied = sums[i * width + splitter.task.n_channels] > min_occupancy
        else:
            is_occupied = sum_weights(splitter, sums, i * width) > min_occupancy
        if is_occupied and n < i:
            entry_bins[n] = entry_bins[i]
            copy_into(sums[n * width :], sums[i * width : (i + 1) * width])
        n += is_occupied
    return n


@kernel
def load_column(splitter: Splitter, thread: int, column: int) -> tuple[int, int]:
    """Copy a numeric column's entries to COLUMN_SUMS, and their bin indices to ENTRY_BIN.

    Returns the entry count, and 2 if missing values can go to either side, otherwise 1. Below the
    root, empty bins are dropped.
    """
    width, missing_bin = splitter.histograms.width, splitter.bins.n_bins[column] - 1
    sums = get_histogram_buffer(splitter, thread, COLUMN_SUMS)
    entry_bins = get_scan_buffer(splitter, thread, ENTRY_BIN)
    if splitter.histogram_index >= 0:
        n = missing_bin + 1
        copy_column_bins(splitter, column, sums)
        for bin_index in range(n):
            entry_bins[bin_index] = bin_index
    else:
        n = _build_from_rows(
            splitter, column, get_scan_buffer(splitter, thread, ENTRY_OFFSET), sums, entry_bins
        )
    binned = splitter.bins.bin_indices
    all_missing = binned.bin_statistics[binned.first_bin[column], BIN_ROW_COUNT] == 0
    if not splitter.is_root or (all_missing and missing_bin == 1):
        n = _drop_empty_bins(splitter, sums, entry_bins, n)
    if n and entry_bins[n - 1] == missing_bin:
        copy_into(
            get_channel_buffer(splitter, thread, MISSING_SUMS), sums[(n - 1) * width : n * width]
        )
        return n - 1, 2 if has_missing_values(splitter, column) else 1
    return n, 1


@inlined
def copy_column_bins(splitter: Splitter, column: int, sums: Floats) -> None:
    """Copy the column's bins from the node's histogram, restoring an omitted most frequent bin."""
    bins, width = splitter.bins, splitter.histograms.width
    n, start = bins.n_bins[column], bins.bin_offsets[column] * width
    most_frequent_bin = bins.most_frequent_bin[column]
    copy_into(sums, splitter.histograms.buffer[splitter.histogram_index, start : start + n * width])
    for channel in range(width if most_frequent_bin >= 0 else 0):
        other_bins_sum = 0.0
        for bin_index in range(n):
            other_bins_sum += sums[bin_index * width + channel]
        sums[most_frequent_bin * width + channel] = splitter.totals[channel] - other_bins_sum


@lazy
@kernel
def _build_from_rows(
    splitter: Splitter, column: int, entry_offsets: Floats, sums: Floats, entry_bins: Floats
) -> int:
    """Build a small node's histogram, at a cost independent of the number of bins."""
    histograms, width = splitter.histograms, splitter.histograms.width
    row_bins = get_row_major_bin_indices(splitter.bins, column)
    rows, n = histograms.rows[splitter.start : splitter.stop], 0
    first = second = third = fourth = 0
    for row in rows:
        word, bit = row_bins[row] >> 6, 1 << (row_bins[row] & 63)
        first, second = first | bit * (word == 0), second | bit * (word == 1)
        third, fourth = third | bit * (word == 2), fourth | bit * (word == 3)
    for word_index, bits in enumerate((first, second, third, fourth)):
        while bits:
            bin_index, bits = 64 * word_index + count_trailing_zeros(bits), bits & (bits - 1)
            entry_bins[n], entry_offsets[bin_index], n = bin_index, n * width, n + 1
    clear(sums[: n * width])
    for row in rows:
        accumulate_row(histograms, row, sums, int(entry_offsets[row_bins[row]]))
    return n


@kernel
def scan_column(
    splitter: Splitter, thread: int, column: int, n: int, missing_left: int, n_missing_sides: int
) -> None:
    """Compute a loaded column's gains, with missing values left if `missing_left` is 1."""
    base = get_channel_buffer(splitter, thread, BASE_SUMS)
    sums = get_histogram_buffer(splitter, thread, COLUMN_SUMS)
    clear(base)
    if missing_left:
        copy_into(base, get_channel_buffer(splitter, thread, MISSING_SUMS))
    gains = get_scan_buffer(splitter, thread, GAIN)
    constraint = splitter.monotone_constraints[column]
    bin_offset = splitter.bins.bin_offsets[column] if splitter.bins.exact else NO_BOUNDS
    # The split of missing against non-missing values is exempt from monotone constraints.
    missing_split_gain = INVALID_GAIN
    if n_missing_sides == 2 and missing_left == 0:
        scan_split_gains(splitter, thread, sums, n, base, bin_offset, 0)
        missing_split_gain = gains[n]
    if constraint or n_missing_sides == 1 or missing_left == 1:
        scan_split_gains(splitter, thread, sums, n, base, bin_offset, constraint)
    gains[n] = missing_split_gain
    gains[0] = INVALID_GAIN
    if splitter.budget.max_thresholds:
        _discount_new_thresholds(splitter, thread, column, gains[:n])


@lazy
@kernel
def _discount_new_thresholds(splitter: Splitter, thread: int, column: int, gains: Floats) -> None:
    budget, entry_bins = splitter.budget, get_scan_buffer(splitter, thread, ENTRY_BIN)
    discount = compute_discount(budget, column)
    for i in range(1, len(gains)):
        if find_used_boundary(budget, column, int(entry_bins[i - 1]), int(entry_bins[i])) < 0:
            gain = discount_gain(gains[i], splitter.unsplit_gain, discount)
            gains[i] = gain if has_budget(budget, column) else INVALID_GAIN
