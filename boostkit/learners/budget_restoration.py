"""Restore the state of `max_thresholds` from the trees of a model that is resumed."""

import math

import numpy as np

from boostkit.data.bin_indices import BIN_MAX, BIN_MIN, drop_empty_bins, map_to_bins
from boostkit.data.bin_thresholds import BinThresholds, allocate_bin_thresholds
from boostkit.data.binned_dataset import Bins, build_binned_dataset
from boostkit.data.schema import OTHER_CODE
from boostkit.runtime.array_types import Floats, Floats2D, Ints
from boostkit.runtime.limits import MAX_BINS
from boostkit.runtime.thread_pool import Team
from boostkit.splits.threshold_budget import COMMITTED, ThresholdBudget
from boostkit.trees.forest import Forest, compute_offsets


def align_bins(bins: Bins, forest: Forest, team: Team) -> Bins:
    """Return bins of the same table in which no threshold of `forest` divides a bin.

    Those of other rows or another `max_bins` may, and such a threshold could not be used again.
    """
    table, is_aligned = bins.table, True
    defaults = allocate_bin_thresholds(table, MAX_BINS)
    edges = np.split(defaults.thresholds, defaults.offsets[1:])
    edges = [values[:count] for values, count in zip(edges, defaults.n_thresholds, strict=True)]
    for column in np.flatnonzero(~table.is_categorical).tolist():
        used, statistics = _find_thresholds(forest, column), _get_value_bins(bins, column)
        is_aligned &= not _locate_thresholds(statistics, used)[1].any()
        used = used[: MAX_BINS - 1]
        others = np.setdiff1d(statistics[:-1, BIN_MAX], used)
        n_kept = min(len(others), MAX_BINS - 1 - len(used))
        edges[column] = np.union1d(used, others[np.arange(n_kept) * len(others) // max(n_kept, 1)])
    if is_aligned:
        return bins
    sizes = np.array([len(values) for values in edges], np.int64)
    thresholds = BinThresholds(
        offsets=compute_offsets(sizes)[:-1], n_thresholds=sizes, thresholds=np.concatenate(edges)
    )
    bin_indices = map_to_bins(table, thresholds, team)
    drop_empty_bins(bin_indices, table.is_categorical)
    return build_binned_dataset(table, bin_indices, False, team)


def restore_budget(budget: ThresholdBudget, bins: Bins, forest: Forest) -> None:
    """Charge the splits of `forest` to `budget`, or raise ValueError if they exceed it."""
    for column in np.unique(forest.column[forest.column >= 0]).tolist():
        entries = slice(*budget.offsets[column : column + 2])
        if bins.table.is_categorical[column]:
            groups = budget.groups[COMMITTED, entries]
            groups[:] = _find_groups(forest, column, len(groups))
            n_used = len(np.unique(groups)) - 1
        else:
            used, statistics = _find_thresholds(forest, column), _get_value_bins(bins, column)
            n_left_bins, divides_bin = _locate_thresholds(statistics, used)
            is_boundary = ~divides_bin & (n_left_bins > 0)
            budget.thresholds[COMMITTED, entries][n_left_bins[is_boundary] - 1] = used[is_boundary]
            n_used = len(used)
        if n_used > budget.max_thresholds:
            raise ValueError(
                f"resume: the model already has {n_used} thresholds on column "
                f"{bins.table.schema.names[column]!r}, more than "
                f"max_thresholds={budget.max_thresholds}; raise max_thresholds or fit a new model"
            )
        budget.n_used[COMMITTED, column] = n_used


def _find_thresholds(forest: Forest, column: int) -> Floats:
    return np.unique(forest.threshold[(forest.column == column) & (forest.threshold < math.inf)])


def _get_value_bins(bins: Bins, column: int) -> Floats2D:
    """Return the statistics of the column's bins, except for that of missing values."""
    start, stop = bins.bin_indices.first_bin[column : column + 2]
    return bins.bin_indices.bin_statistics[start : stop - 1]


def _locate_thresholds(statistics: Floats2D, thresholds: Floats) -> tuple[Ints, np.ndarray]:
    """Return the number of bins left of each threshold, and whether it divides the next one."""
    n_left_bins = np.searchsorted(statistics[:, BIN_MAX], thresholds, side="right")
    return n_left_bins, np.append(statistics[:, BIN_MIN], math.inf)[n_left_bins] <= thresholds


def _find_groups(forest: Forest, column: int, n_bins: int) -> Ints:
    """Return, for each category's bin, the lowest bin that every split routes in the same way."""
    codes, groups = np.arange(n_bins) + OTHER_CODE, np.zeros(n_bins, np.int64)
    for node in np.flatnonzero(forest.column == column).tolist():
        keys = 2 * groups + forest.route_codes_left(node, codes)
        _, first_bins, inverse = np.unique(keys, return_index=True, return_inverse=True)
        groups = first_bins[inverse]
    return groups
