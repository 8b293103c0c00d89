"""Split search: find the best split of a node. Ties go to the lowest column, then threshold."""

import math

from boostkit.runtime.array_ops import clear, copy_into, find_max
from boostkit.runtime.array_types import Floats
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import inlined, kernel, lazy
from boostkit.runtime.thread_pool import share, span
from boostkit.splits.category_split import resolve_category_split, scan_categories
from boostkit.splits.category_state import begin_tree
from boostkit.splits.exact_search import refine_candidate_chunk
from boostkit.splits.feature_histogram import (
    get_gain_tolerance,
    get_tie_lower_bound,
    load_column,
    scan_column,
    sum_weights,
)
from boostkit.splits.feature_pruning import can_prune_columns, compute_gain_bound
from boostkit.splits.gain_scan import INVALID_GAIN, NO_BOUNDS, scan_split_gains
from boostkit.splits.histogram import accumulate_row
from boostkit.splits.sorted_bins import (
    has_multiple_values,
)
from boostkit.splits.splitter_state import (
    BASE_SUMS,
    ENTRY_BIN,
    GAIN,
    GAIN_BOUND,
    GAIN_CUTOFF,
    MAX_REFINE_CHUNKS,
    SPLIT_GAIN,
    Splitter,
    get_channel_buffer,
    get_scan_buffer,
)
from boostkit.splits.threshold_selection import resolve_split

# A histogram obtained by subtraction inherits its ancestors' rounding errors.
_NON_ROOT_TOLERANCE_FACTOR = 16.0
# Pruning sums in a different order, and includes the nearly empty bins that a scan drops.
_PRUNING_TOLERANCE_FACTOR = 2.0**15
_COST_PER_BIN = 3
_MIN_ROWS_TO_CHUNK = 16_384


@kernel
def select_node(
    splitter: Splitter, histogram_index: int, start: int, stop: int, is_root: bool
) -> float:
    """Make rows[start:stop] the current node, and return its total weight.

    `histogram_index` is its histogram in the pool, or -1 if it has none.
    """
    histograms = splitter.histograms
    splitter.histogram_index = histogram_index
    splitter.start = start
    splitter.stop = stop
    splitter.is_root = is_root
    if histogram_index >= 0:
        copy_into(splitter.totals, histograms.buffer[histogram_index, -histograms.width :])
    else:
        clear(splitter.totals)
        for row in histograms.rows[start:stop]:
            accumulate_row(histograms, row, splitter.totals, 0)
    weight = sum_weights(splitter, splitter.totals, 0)
    splitter.tie_tolerance = (
        splitter.task.tolerance * weight * (1.0 if is_root else _NON_ROOT_TOLERANCE_FACTOR)
    )
    if is_root:
        begin_tree(splitter.categories, splitter.task, weight)
    return weight


@kernel
def _scan_column_chunk(splitter: Splitter, chunk: int, thread: int) -> None:
    """Record the best boundary gain and the gain bounds for one chunk of columns."""
    first, last = span(splitter.n_columns, chunk, splitter.n_chunks)
    gains = get_scan_buffer(splitter, thread, GAIN)
    bounds = get_scan_buffer(splitter, thread, GAIN_BOUND)
    entry_bins, best_gain = get_scan_buffer(splitter, thread, ENTRY_BIN), INVALID_GAIN
    for column in splitter.columns[first:last]:
        if splitter.bins.table.is_categorical[column]:
            gain = scan_categories(splitter, thread, column)[0]
            splitter.column_gain[column] = splitter.column_min_gain[column] = gain
            splitter.column_bound[column], best_gain = INVALID_GAIN, max(best_gain, gain)
            continue
        if can_prune_columns(splitter):
            gain, bound = compute_gain_bound(splitter, column)
            tolerance = _PRUNING_TOLERANCE_FACTOR * get_gain_tolerance(splitter, bound)
            splitter.column_gain[column] = INVALID_GAIN
            splitter.column_bound[column] = bound + tolerance
            is_constrained = splitter.monotone_constraints[column] | splitter.budget.max_thresholds
            splitter.column_min_gain[column] = INVALID_GAIN if is_constrained else gain - tolerance
            continue
        n, n_missing_sides = load_column(splitter, thread, column)
        gain = bound = INVALID_GAIN
        is_refinable = splitter.bins.exact
        for missing_left in range(
            n_missing_sides if is_refinable or n + n_missing_sides > 2 else 0
        ):
            scan_column(splitter, thread, column, n, missing_left, n_missing_sides)
            gain = max(gain, find_max(gains[: n + 1]))
            cutoff = get_tie_lower_bound(splitter, max(best_gain, gain))
            for i in range(n if is_refinable and find_max(bounds[:n]) >= cutoff else 0):
                if bounds[i] >= cutoff and has_multiple_values(
                    splitter, column, int(entry_bins[i])
                ):
                    bound = max(bound, bounds[i])
        splitter.column_gain[column], splitter.column_bound[column] = gain, bound
        splitter.column_min_gain[column], best_gain = gain, max(best_gain, gain)


@lazy
@kernel
def find_best_split(splitter: Splitter, split: Floats) -> bool:
    """Write the current node's best split to `split`. Return False if no split is better."""
    bins, columns = splitter.bins, splitter.columns[: splitter.n_columns]
    splitter.unsplit_gain = unsplit_gain = _compute_unsplit_gain(splitter)
    n_entries = (
        bins.n_histogram_bins
        if splitter.histogram_index >= 0
        else (splitter.stop - splitter.start) * len(columns)
    )
    estimated_cost = (_COST_PER_BIN * n_entries + 100 * len(columns)) * (
        1 + splitter.task.n_channels // 8
    )
    splitter.n_chunks = min(
        len(columns), 4 * splitter.task.team.size if splitter.task.team.size > 1 else 1
    )
    share(
        splitter.task.team,
        job_addresses(_scan_column_chunk, splitter),
        splitter.n_chunks,
        estimated_cost,
    )
    best_gain = guaranteed_gain = INVALID_GAIN
    for column in columns:
        best_gain = max(best_gain, splitter.column_gain[column])
        guaranteed_gain = max(guaranteed_gain, splitter.column_min_gain[column])

    cutoff, n_candidates = get_tie_lower_bound(splitter, guaranteed_gain), 0
    for column in columns:
        if splitter.column_bound[column] >= cutoff:
            splitter.candidates[n_candidates] = column
            n_candidates += 1
    if n_candidates:
        for thread in range(splitter.task.team.size):
            get_channel_buffer(splitter, thread, GAIN_CUTOFF)[0] = cutoff
        n_rows, n_chunks = splitter.stop - splitter.start, 1
        if (
            bins.exact
            and splitter.is_root
            and n_rows > _MIN_ROWS_TO_CHUNK
            and splitter.task.team.size > 1
        ):
            n_chunks = max(1, min(4 * splitter.task.team.size, MAX_REFINE_CHUNKS) // n_candidates)
        splitter.chunks_per_candidate = n_chunks
        estimated_cost = n_candidates * (bins.exact * n_rows // 2 + 2000) * splitter.task.n_outputs
        share(
            splitter.task.team,
            job_addresses(refine_candidate_chunk, splitter),
            n_candidates * n_chunks,
            estimated_cost,
        )
        for chunk in range(n_candidates * n_chunks):
            column = splitter.candidates[chunk // n_chunks]
            splitter.column_gain[column] = max(
                splitter.column_gain[column], splitter.chunk_gain[chunk]
            )
            best_gain = max(best_gain, splitter.chunk_gain[chunk])

    if best_gain < 0.0 or best_gain < get_tie_lower_bound(splitter, unsplit_gain):
        return False
    min_gain = get_tie_lower_bound(splitter, best_gain)
    if splitter.task.is_sampled and min_gain <= unsplit_gain:
        # A split with no gain may have a side without a sampled row.
        return False
    split[SPLIT_GAIN] = best_gain - unsplit_gain if min_gain > unsplit_gain else 0.0
    for column in columns:
        if splitter.column_gain[column] >= min_gain:
            if bins.table.is_categorical[column]:
                return resolve_category_split(splitter, column, min_gain, split)
            return resolve_split(splitter, column, min_gain, split)
    return False


@inlined
def _compute_unsplit_gain(splitter: Splitter) -> float:
    zero_sums, min_count = get_channel_buffer(splitter, 0, BASE_SUMS), splitter.min_count
    clear(zero_sums)
    min_weighted_count = splitter.min_weighted_count
    splitter.min_count = splitter.min_weighted_count = -math.inf
    scan_split_gains(splitter, 0, zero_sums, 0, zero_sums, NO_BOUNDS, 0)
    splitter.min_count, splitter.min_weighted_count = min_count, min_weighted_count
    return get_scan_buffer(splitter, 0, GAIN)[0]
