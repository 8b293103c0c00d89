"""Convert the best numeric column and its gain into a split record with a threshold."""

import math
import sys

from boostkit.data.bin_indices import BIN_MAX, BIN_MIN
from boostkit.data.binned_dataset import column_codes
from boostkit.data.table import value_at
from boostkit.runtime.array_types import Floats
from boostkit.runtime.jit import allocating, inlined, kernel
from boostkit.splits.exact_search import advance_base_sums, scan_sorted_rows
from boostkit.splits.feature_histogram import load_column, scan_column
from boostkit.splits.sorted_bins import (
    ROW_INDEX_MASK,
    create_bin_mask,
    get_sorted_root_rows,
    has_multiple_values,
    sort_node_rows,
)
from boostkit.splits.splitter_state import (
    ENTRY_BIN,
    GAIN,
    GAIN_BOUND,
    IS_CATEGORICAL,
    MISSING_LEFT,
    N_LEFT_IN_BIN,
    SPLIT_BIN,
    SPLIT_COLUMN,
    THRESHOLD,
    Splitter,
    get_scan_buffer,
)
from boostkit.splits.threshold_budget import CURRENT, find_used_boundary

_MIN_FLOAT = -sys.float_info.max


@inlined
def midpoint(below: float, above: float) -> float:
    """Return a threshold between two values, even if no float lies strictly between them.

    Args:
        below: The largest value that goes left.
        above: The smallest value that goes right.

    Returns:
        Their mean if `below <= mean < above`, otherwise `below`.
    """
    middle = max(0.5 * below + 0.5 * above, _MIN_FLOAT)
    return middle if below <= middle < above else below


@allocating
def resolve_split(splitter: Splitter, column: int, min_gain: float, split: Floats) -> bool:
    """Write the column's first split that reaches `min_gain`. Ties send missing values right."""
    n_entries, n_missing_sides = load_column(splitter, 0, column)
    gains, entry_bins = get_scan_buffer(splitter, 0, GAIN), get_scan_buffer(splitter, 0, ENTRY_BIN)
    bounds = get_scan_buffer(splitter, 0, GAIN_BOUND)
    is_refined = splitter.bins.exact and splitter.column_bound[column] >= min_gain
    best_entry, best_side, n_left_in_bin = n_entries, 0, 0
    below = above = 0.0
    for missing_left in range(n_missing_sides):
        scan_column(splitter, 0, column, n_entries, missing_left, n_missing_sides)
        for i in range(min(n_entries, best_entry + 1)):
            bin_index = int(entry_bins[i])
            was_scanned = (
                is_refined
                and bounds[i] >= min_gain
                and has_multiple_values(splitter, column, bin_index)
            )
            if (
                was_scanned
                and splitter.interior_gain[
                    splitter.bins.bin_offsets[column] + bin_index, missing_left
                ]
                >= min_gain
            ):
                if splitter.is_root:
                    rows = get_sorted_root_rows(splitter, column, bin_index)
                else:
                    bin_mask = create_bin_mask()
                    bin_mask[bin_index] = 1
                    rows = sort_node_rows(splitter, 0, column, bin_mask)
                advance_base_sums(splitter, 0, -1, i, missing_left)
                n_left = scan_sorted_rows(splitter, 0, column, rows, splitter.totals, min_gain)[1]
                if i < best_entry or not n_left_in_bin or n_left < n_left_in_bin:
                    best_entry, best_side, n_left_in_bin = i, missing_left, n_left
                    below = value_at(splitter.bins.table, rows[n_left - 1] & ROW_INDEX_MASK, column)
                    above = value_at(splitter.bins.table, rows[n_left] & ROW_INDEX_MASK, column)
                break
            if gains[i + 1] >= min_gain:
                if i < best_entry:
                    best_entry, best_side, n_left_in_bin = i, missing_left, 0
                break
    if best_entry == n_entries:
        return False
    split[SPLIT_COLUMN] = column
    split[MISSING_LEFT] = best_side
    split[N_LEFT_IN_BIN] = n_left_in_bin
    split[SPLIT_BIN], split[THRESHOLD] = entry_bins[best_entry], midpoint(below, above)
    split[IS_CATEGORICAL] = 0.0
    if best_entry == n_entries - 1 and not n_left_in_bin:
        split[SPLIT_BIN], split[THRESHOLD] = splitter.bins.n_bins[column] - 2, math.inf
    elif not n_left_in_bin:
        _write_bin_boundary(
            splitter, column, int(entry_bins[best_entry]), int(entry_bins[best_entry + 1]), split
        )
    return True


@kernel
def _write_bin_boundary(
    splitter: Splitter, column: int, bin_index: int, next_bin: int, split: Floats
) -> None:
    """Write a threshold between two bins. Below the root, empty bins may lie between them."""
    bins, budget = splitter.bins, splitter.budget
    if budget.max_thresholds:
        used_bin = find_used_boundary(budget, column, bin_index, next_bin)
        if used_bin >= 0:
            split[SPLIT_BIN] = used_bin
            split[THRESHOLD] = budget.thresholds[CURRENT, budget.offsets[column] + used_bin]
            return
    statistics = bins.bin_indices.bin_statistics[bins.bin_indices.first_bin[column] :]
    if splitter.is_root or not bins.exact:
        bin_index = (bin_index + next_bin - 1) // 2
        below, above = statistics[bin_index, BIN_MAX], statistics[bin_index + 1, BIN_MIN]
    else:
        below, above = -math.inf, math.inf
        row_bins = column_codes(bins, column, splitter.bin_index_buffers[0])
        for row in splitter.histograms.rows[splitter.start : splitter.stop]:
            if bin_index <= row_bins[row] <= next_bin:
                value = value_at(bins.table, row, column)
                below = max(below, value) if row_bins[row] == bin_index else below
                above = min(above, value) if row_bins[row] > bin_index else above
    split[SPLIT_BIN], split[THRESHOLD] = bin_index, midpoint(below, above)
