"""Count each level's observations. In a replicated table, a row's copies are one observation."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.inputs.category_selection import MAX_SINGLE_LEVELS, CategoryStatistics
from boostkit.inputs.columns import Column, DictionaryEncodedColumn, NumericColumn
from boostkit.runtime.array_types import Flags, Ints

_MAX_REPEATS = 32
# Identical rows are copies only if their numbers are this specific to them. Otherwise they are
# independent observations in a table with few distinct rows.
_MIN_DISTINCT_FRACTION = 0.9
# The variance of the levels' repeat counts over their mean is at least 1 for independent rows, 0
# for a replicated table, and at most 0.7 for a random half or more of a replicated table.
_MAX_DISPERSION = 0.75


def count_observations(
    column: DictionaryEncodedColumn,
    columns: Mapping[int, Column],
    sparse: Any,
    row_mask: Flags | None,
) -> CategoryStatistics:
    """Count over the rows in `row_mask`. `sparse` holds the columns that `columns` lacks."""
    # Slot 0 collects missing values and unselected rows.
    slots = np.add(column.positions, 1, dtype=np.intp)
    if row_mask is not None:
        slots *= row_mask
    counts = np.bincount(slots, minlength=len(column.distinct) + 1)
    counts[0] = 0
    if None in column.distinct:
        counts[column.distinct.index(None) + 1] = 0
    is_small = (counts > 0) & (counts <= _MAX_REPEATS)
    has_many_small_levels = np.count_nonzero(is_small) > MAX_SINGLE_LEVELS
    if has_many_small_levels and not column.is_declared and _is_replicated(counts):
        counts[_find_repeated_levels(slots, is_small & (counts > 1), counts, columns, sparse)] = 1
    return CategoryStatistics(column.distinct, counts[1:])


def _is_replicated(counts: Ints) -> bool:
    """Return whether the small levels have nearly equal row `counts`."""
    # A cutoff at _MAX_REPEATS would truncate the distribution and understate its variance.
    repeat_counts = counts[(counts > 0) & (counts <= 2 * _MAX_REPEATS)] - 1
    return bool(repeat_counts.var() < _MAX_DISPERSION * repeat_counts.mean())


def _find_repeated_levels(
    slots: Ints, is_candidate: Flags, counts: Ints, columns: Mapping[int, Column], sparse: Any
) -> Flags:
    """Return a mask of the candidate slots whose rows are copies of one row."""
    if not is_candidate.any():
        return is_candidate
    rows = np.flatnonzero(is_candidate[slots])
    reference_rows = np.empty(len(counts), np.intp)
    reference_rows[slots] = np.arange(len(slots))
    numeric_arrays = list(_iter_numeric_arrays(columns, sparse))
    if not numeric_arrays:
        return np.zeros_like(is_candidate)
    code_arrays = [c.positions for c in columns.values() if isinstance(c, DictionaryEncodedColumn)]
    for values in numeric_arrays + code_arrays:
        row_slots = slots[rows]
        is_candidate[row_slots[~are_equal(values[rows], values[reference_rows[row_slots]])]] = False
        rows = rows[is_candidate[row_slots]]
        if len(rows) == 0:
            return is_candidate
    rows = reference_rows[is_candidate | (counts == 1)]
    min_distinct_count = _MIN_DISTINCT_FRACTION * len(rows)
    group_ids = np.zeros(len(rows), np.int64)
    for values in numeric_arrays:
        keys = group_ids * len(rows) + np.unique(values[rows], return_inverse=True)[1]
        groups, group_ids = np.unique(keys, return_inverse=True)
        if len(groups) >= min_distinct_count:
            return is_candidate
    return np.zeros_like(is_candidate)


def _iter_numeric_arrays(columns: Mapping[int, Column], sparse: Any) -> Iterator[NDArray[Any]]:
    yield from (column.values for column in columns.values() if isinstance(column, NumericColumn))
    if sparse is not None:
        # One random projection stands for all sparse columns. arctan keeps its sums finite.
        coefficients = np.random.default_rng(0).normal(size=sparse.shape[1])
        coefficients[list(columns)] = 0.0
        bounded = sparse.astype(np.float64)
        bounded.data = np.nan_to_num(np.arctan(bounded.data), nan=2.0)
        yield bounded @ coefficients


def are_equal(first: NDArray[Any], second: NDArray[Any]) -> Flags:
    """Compare elementwise, with NaN equal to NaN."""
    return (first == second) | ((first != first) & (second != second))
