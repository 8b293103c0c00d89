"""Exact split search: scan the sorted rows of each bin that could contain the best split."""

import math

import numpy as np

from boostkit.contract.leaf_statistics import get_target_scale, split_weight
from boostkit.contract.task import Goal
from boostkit.runtime.array_ops import clear, copy_into, find_max
from boostkit.runtime.array_types import Floats, Indices
from boostkit.runtime.jit import allocating, kernel
from boostkit.runtime.simd import bitcast_to_float64, bitcast_to_int64, prefetch
from boostkit.splits.criteria import compute_gains
from boostkit.splits.feature_histogram import get_tie_lower_bound, load_column, scan_column
from boostkit.splits.gain_scan import (
    INVALID_GAIN,
    NO_BOUNDS,
    get_regularizer,
    pad_to_vector,
    scan_split_gains,
)
from boostkit.splits.histogram import accumulate_row
from boostkit.splits.sorted_bins import (
    ROW_INDEX_MASK,
    create_bin_mask,
    get_sorted_root_rows,
    has_multiple_values,
    sort_node_rows,
)
from boostkit.splits.splitter_state import (
    BASE_SUMS,
    COLUMN_SUMS,
    ENTRY_BIN,
    GAIN,
    GAIN_BOUND,
    GAIN_CUTOFF,
    LEFT_NEGATIVE,
    LEFT_POSITIVE,
    MAX_ENTRIES,
    MISSING_SUMS,
    OUTPUT_GAIN,
    RUNNING_SUMS,
    SAVED_GAIN_BOUND,
    VALUE_SUMS,
    Splitter,
    get_channel_buffer,
    get_histogram_buffer,
    get_scan_buffer,
)

_PREFETCH_DISTANCE = 24


@kernel
def advance_base_sums(
    splitter: Splitter, thread: int, first: int, last: int, missing_left: int
) -> None:
    """Add entries [first, last) to BASE_SUMS. `first` = -1 first resets it for `missing_left`."""
    base = get_channel_buffer(splitter, thread, BASE_SUMS)
    sums = get_histogram_buffer(splitter, thread, COLUMN_SUMS)
    if first < 0:
        clear(base)
        if missing_left:
            copy_into(base, get_channel_buffer(splitter, thread, MISSING_SUMS))
    for channel in range(len(base)):
        total = base[channel]
        for i in range(max(first, 0), last):
            total += sums[i * len(base) + channel]
        base[channel] = total


@kernel
def scan_sorted_rows(
    splitter: Splitter, thread: int, column: int, rows: Indices, bin_sums: Floats, min_gain: float
) -> tuple[float, int, float]:
    """Compute the gains between a bin's distinct values, starting from BASE_SUMS.

    Returns the best gain, the number of rows left of the first threshold that reaches `min_gain` (0
    if none does), and the bin's CDF gap.
    """
    histograms, constraint = splitter.histograms, splitter.monotone_constraints[column]
    width = histograms.width
    sums = get_histogram_buffer(splitter, thread, VALUE_SUMS)
    gains = get_scan_buffer(splitter, thread, GAIN)
    base = get_channel_buffer(splitter, thread, BASE_SUMS)
    running = get_channel_buffer(splitter, thread, RUNNING_SUMS)
    negative = get_scan_buffer(splitter, thread, LEFT_NEGATIVE)
    positive = get_scan_buffer(splitter, thread, LEFT_POSITIVE)
    left, regularizer = (negative, positive), get_regularizer(splitter)
    copy_into(running, base)
    # A gap outlasts its round only if the targets are labels, whose weights are rescaled.
    tracks_cdf_gaps = splitter.is_root and splitter.task.signed
    best_gain, cdf_gap, position, n = INVALID_GAIN, 0.0 if tracks_cdf_gaps else 1.0, 0, 0
    is_pairwise = splitter.task.goal != Goal.CLASS and not histograms.has_counts and not constraint
    while position < len(rows):
        first = position
        if is_pairwise:
            for output in range(splitter.task.n_outputs):
                channel = 2 * output
                output_gains = get_scan_buffer(splitter, thread, OUTPUT_GAIN if output else GAIN)
                n, position = _compute_row_prefix_sums(
                    splitter, rows[first:], output, running[channel:], left
                )
                pair_totals = (splitter.totals[channel], splitter.totals[channel + 1])
                size = pad_to_vector(n + 1)
                compute_gains(
                    splitter.criterion, left, pair_totals, regularizer, output_gains[:size]
                )
                for i in range(size if output else 0):
                    gains[i] += output_gains[i]
                if tracks_cdf_gaps:
                    output_gap = _compute_cdf_gap(
                        splitter, (negative[: n + 1], positive), base[channel:], bin_sums[channel:]
                    )
                    cdf_gap = max(cdf_gap, output_gap)
            position += first
        else:
            n, cdf_gap = 0, 1.0
            clear(sums[: min(MAX_ENTRIES, len(rows) - position) * width])
            while n < MAX_ENTRIES and position < len(rows):
                accumulate_row(histograms, rows[position] & ROW_INDEX_MASK, sums, n * width)
                n, position = n + (rows[position] >> 31), position + 1
            scan_split_gains(splitter, thread, sums, n, running, NO_BOUNDS, constraint)
            for channel in range(width):
                for i in range(n):
                    running[channel] += sums[i * width + channel]
        # The threshold after the last value is the bin boundary, which is already evaluated.
        best_gain = max(best_gain, find_max(gains[1 : n + (position < len(rows))]))
        n_values = 0
        for i in range(first, position if best_gain >= min_gain else first):
            n_values += rows[i] >> 31
            if rows[i] >> 31 and gains[n_values] >= min_gain:
                return best_gain, i + 1, 1.0
    return best_gain, 0, cdf_gap


@kernel
def _compute_row_prefix_sums(
    splitter: Splitter, rows: Indices, output: int, running: Floats, out: tuple[Floats, Floats]
) -> tuple[int, int]:
    """Write one output's prefix sums per distinct value. Return the value and row counts."""
    task, (negatives, positives), max_weight = splitter.task, out, splitter.histograms.max_weight
    weights, targets, labels = task.weights[:, output], task.targets[:, output], task.labels
    by_label, scale = task.by_label, get_target_scale(task)
    negative, positive, n, i, last = running[0], running[1], np.uint64(1), 0, len(rows) - 1
    negatives[0], positives[0] = negative, positive
    while i <= last and n <= MAX_ENTRIES:
        row = np.uint32(rows[i] & ROW_INDEX_MASK)
        prefetch_row = rows[np.uint64(min(i + _PREFETCH_DISTANCE, last))] & ROW_INDEX_MASK
        prefetch(weights, weights.strides[0] * prefetch_row)
        weight = weights[row] if weights[row] < max_weight else max_weight
        if by_label:
            prefetch(labels, 2 * prefetch_row)
            row_positive = weight * labels[row]
            row_negative = weight - row_positive
        else:
            prefetch(targets, targets.strides[0] * prefetch_row)
            row_negative, row_positive = split_weight(weight, targets[row], scale)
        negative, positive = negative + row_negative, positive + row_positive
        negatives[n], positives[n] = negative, positive
        n, i = n + np.uint64(rows[i] >> 31), i + 1
    running[0], running[1] = negative, positive
    return np.int64(n) - 1, i  # type: ignore[return-value]


@kernel
def _compute_cdf_gap(
    splitter: Splitter, left: tuple[Floats, Floats], base: Floats, bin_sums: Floats
) -> float:
    """Return the maximum distance between the CDFs of a bin's negative and positive weight."""
    if 64.0 * min(bin_sums[0], bin_sums[1]) <= splitter.tie_tolerance:
        return 0.0
    (negative, positive), max_gap = left, 0
    base_negative = base[0]
    base_positive = base[1]
    negative_scale = 1.0 / bin_sums[0]
    positive_scale = 1.0 / bin_sums[1]
    for i in range(len(negative)):
        negative_cdf = (negative[i] - base_negative) * negative_scale
        positive_cdf = (positive[i] - base_positive) * positive_scale
        gap = bitcast_to_int64(abs(negative_cdf - positive_cdf))
        max_gap = gap if gap > max_gap else max_gap
    return bitcast_to_float64(max_gap)


@allocating
def refine_candidate_chunk(splitter: Splitter, chunk: int, thread: int) -> None:
    """Scan a candidate column, and fill `interior_gain` for bins whose bound reaches the cutoff.

    Each chunk takes every `chunks_per_candidate`-th bin of its column.
    """
    step, width = splitter.chunks_per_candidate, splitter.histograms.width
    column = splitter.candidates[chunk // step]
    cutoff = get_channel_buffer(splitter, thread, GAIN_CUTOFF)
    splitter.chunk_gain[chunk] = INVALID_GAIN
    if splitter.column_bound[column] < cutoff[0]:
        return
    n_entries, n_missing_sides = load_column(splitter, thread, column)
    bin_indices = get_scan_buffer(splitter, thread, ENTRY_BIN)
    bounds = get_scan_buffer(splitter, thread, SAVED_GAIN_BOUND)
    bin_offset = splitter.bins.bin_offsets[column]
    sums = get_histogram_buffer(splitter, thread, COLUMN_SUMS)
    tracks_cdf_gaps = splitter.is_root and splitter.task.goal != Goal.CLASS
    rows, bin_ends = splitter.sorted_rows[:0], splitter.candidates[:0]
    for missing_left in range(n_missing_sides):
        scan_column(splitter, thread, column, n_entries, missing_left, n_missing_sides)
        gain = find_max(get_scan_buffer(splitter, thread, GAIN)[: n_entries + 1])
        splitter.chunk_gain[chunk] = max(splitter.chunk_gain[chunk], gain)
        cutoff[0] = max(cutoff[0], get_tie_lower_bound(splitter, gain))
        if not splitter.bins.exact:
            continue
        copy_into(bounds, get_scan_buffer(splitter, thread, GAIN_BOUND)[:n_entries])
        if not splitter.is_root:
            bin_ends = create_bin_mask()
            for i in range(n_entries):
                bin_index = int(bin_indices[i])
                bin_ends[bin_index] = bounds[i] >= cutoff[0] and has_multiple_values(
                    splitter, column, bin_index
                )
            rows = sort_node_rows(splitter, thread, column, bin_ends)
        base_entry = -1
        for i in range(chunk % step, n_entries, step):
            bin_index = int(bin_indices[i])
            if bounds[i] < cutoff[0] or not has_multiple_values(splitter, column, bin_index):
                continue
            bin_sums = sums[i * width :]
            advance_base_sums(splitter, thread, base_entry, i, missing_left)
            base_entry = i
            if splitter.is_root:
                bin_rows = get_sorted_root_rows(splitter, column, bin_index)
            else:
                bin_rows = rows[bin_ends[bin_index - 1] if bin_index else 0 : bin_ends[bin_index]]
            gain, _, cdf_gap = scan_sorted_rows(
                splitter, thread, column, bin_rows, bin_sums, math.inf
            )
            splitter.interior_gain[bin_offset + bin_index, missing_left] = gain
            splitter.chunk_gain[chunk] = max(splitter.chunk_gain[chunk], gain)
            cutoff[0] = max(cutoff[0], get_tie_lower_bound(splitter, gain))
            if tracks_cdf_gaps:
                recorded_gap = splitter.cdf_gaps[bin_offset + bin_index]
                splitter.cdf_gaps[bin_offset + bin_index] = min(
                    recorded_gap, cdf_gap - splitter.updater.cdf_gap_growth
                )
