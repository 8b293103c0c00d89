"""Choose each column's bin thresholds from the weighted quantiles of a row sample."""

import math

import numpy as np

from boostkit.data.table import CSC, Table, gather_column_values
from boostkit.runtime.array_ops import from_sort_key, sort_by_key, to_sort_key
from boostkit.runtime.array_types import Flags, Floats, Indices, Ints, ReadOnlyFloats
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import allocating, inlined, jit
from boostkit.runtime.limits import MAX_BINS, MAX_BYTE_CATEGORIES
from boostkit.runtime.thread_pool import Team, share, span
from boostkit.runtime.workspace import Workspace

_MAX_EXACT_THRESHOLDS = MAX_BINS - 5
# A value with the weight of this many bins gets a threshold on each side, in case the sample
# missed an adjacent value.
_ISOLATION_FACTOR = 4
# Weights that should reach a quantile exactly may miss it by rounding.
_ROUNDING_FACTOR = 1.0 - 1e-9
# A smaller fraction of a total loses too many digits to cancellation.
_MIN_REMAINDER_FRACTION = 1e-3


class BinThresholds(Workspace):
    """Bin b of column j has the inclusive upper bound `thresholds[offsets[j] + b]`.

    The last bin has no upper bound.
    """

    offsets: Ints
    n_thresholds: Ints
    thresholds: Floats


class _ThresholdJob(Workspace):
    table: Table
    team: Team
    bin_thresholds: BinThresholds
    sample_weight: ReadOnlyFloats
    columns: Ints
    rows: Indices
    is_sampled: Flags
    max_bins: int
    exact: bool
    total_weight: float
    # Whether each column's sample had more distinct values than bins.
    exceeds_max_bins: Flags
    n_chunks: int


def get_exact_bin_count(n_rows: int) -> int:
    """Balance exact search's cost per bin against its cost per row in the candidate bins."""
    return int(min(_MAX_EXACT_THRESHOLDS - 10, max(16, 3 * math.sqrt(n_rows))))


def allocate_bin_thresholds(table: Table, max_bins: int) -> BinThresholds:
    n_values = np.diff(table.indptr) + 1 if table.is_sparse else table.n_rows
    capacities = np.where(table.is_categorical, MAX_BINS, np.minimum(n_values, max_bins))
    ends = np.cumsum(capacities, dtype=np.int64)
    bin_thresholds = BinThresholds(
        offsets=ends - capacities, n_thresholds=np.zeros_like(ends), thresholds=np.empty(ends[-1])
    )
    for column in np.flatnonzero(table.is_categorical):
        # A bin for OTHER_CODE, then one per category. A wide column has one for all.
        n_categories = table.schema.n_unordered_categories[column]
        n_thresholds = n_categories if n_categories <= MAX_BYTE_CATEGORIES else 0
        start, bin_thresholds.n_thresholds[column] = bin_thresholds.offsets[column], n_thresholds
        bin_thresholds.thresholds[start : start + n_thresholds] = np.arange(n_thresholds) - 1
    return bin_thresholds


def find_bin_thresholds(
    table: Table,
    sample_weight: Floats,
    rows: Indices,
    columns: Ints,
    bin_thresholds: BinThresholds,
    max_bins: int | None,
    team: Team,
) -> Flags:
    """Fill `bin_thresholds` for the numeric `columns` from the sampled `rows`.

    Returns a mask of the columns with more distinct values than bins.
    """
    is_sampled = np.zeros(table.n_rows if table.is_sparse else 0, np.bool_)
    if table.is_sparse:
        is_sampled[rows] = True
    job = _ThresholdJob(
        table=table,
        team=team,
        bin_thresholds=bin_thresholds,
        sample_weight=sample_weight,
        columns=columns,
        rows=rows,
        is_sampled=is_sampled,
        max_bins=max_bins or get_exact_bin_count(table.n_rows),
        exact=max_bins is None,
        total_weight=sample_weight[rows].sum(),
        exceeds_max_bins=np.zeros(table.n_columns, np.bool_),
        n_chunks=min(len(columns), 64),
    )
    _find_all_thresholds(job)
    return job.exceeds_max_bins


@allocating
def _find_chunk_thresholds(job: _ThresholdJob, chunk: int, thread: int) -> None:
    table, bin_thresholds = job.table, job.bin_thresholds
    size = len(job.rows) + 1
    keys, order, weights = np.empty(size, np.int64), np.empty(size, np.uint32), np.empty(size)
    first, last = span(len(job.columns), chunk, job.n_chunks)
    for column in job.columns[first:last]:
        n_values, zero_weight = _gather_sample(job, column, keys, order, weights)
        sort_by_key(keys[:n_values], order[:n_values])
        n_distinct = 0
        for i in range(n_values):
            if i == 0 or keys[i] != keys[n_distinct - 1]:
                keys[n_distinct], weights[n_distinct] = keys[i], 0.0
                n_distinct += 1
            weights[n_distinct - 1] += (
                job.sample_weight[order[i]] if order[i] < table.n_rows else zero_weight
            )
        job.exceeds_max_bins[column] = n_distinct > job.max_bins
        thresholds = bin_thresholds.thresholds[bin_thresholds.offsets[column] :]
        n_thresholds, n_bins = MAX_BINS, job.max_bins
        while n_thresholds >= (_MAX_EXACT_THRESHOLDS if job.exact else MAX_BINS):
            n_thresholds = _select_thresholds(
                job, keys[:n_distinct], weights[:n_distinct], n_bins, thresholds
            )
            n_bins = n_bins * 3 // 4
        bin_thresholds.n_thresholds[column] = n_thresholds


@inlined
def _gather_sample(
    job: _ThresholdJob, column: int, keys: Ints, rows: Indices, buffer: Floats
) -> tuple[int, float]:
    """Fill `keys` and `rows` with the non-missing sampled values of `column`.

    One entry, with row index `n_rows`, represents all zeros. Returns the entry count and the total
    weight of the zeros.
    """
    table, sampled, n_nonzero = job.table, job.rows, np.uint64(0)
    if table.layout != CSC:
        gather_column_values(table, column, sampled, buffer)
        for i in range(len(sampled)):
            buffer[n_nonzero] = value = buffer[i]
            rows[n_nonzero], n_nonzero = sampled[i], n_nonzero + np.uint64(value != 0.0)
    else:
        for index in range(table.indptr[column], table.indptr[column + 1]):
            buffer[n_nonzero], rows[n_nonzero] = table.data[index], table.indices[index]
            n_nonzero += np.uint64(job.is_sampled[table.indices[index]])
    n_values, nonzero_rows = 0, rows[: int(n_nonzero)]
    zero_weight = _compute_zero_weight(job, nonzero_rows)
    for i in range(len(nonzero_rows)):
        keys[n_values], rows[n_values] = to_sort_key(buffer[i]), rows[i]
        n_values += buffer[i] == buffer[i]
    keys[n_values], rows[n_values] = 0, table.n_rows
    return n_values + (len(nonzero_rows) < len(sampled)), zero_weight


@inlined
def _compute_zero_weight(job: _ThresholdJob, nonzero_rows: Indices) -> float:
    """Return the weight of the sampled rows not in `nonzero_rows`, which is in sample order."""
    if len(nonzero_rows) == len(job.rows):
        return 0.0
    sample_weight, zero_weight = job.sample_weight, job.total_weight
    for row in nonzero_rows:
        zero_weight -= sample_weight[row]
    if zero_weight > _MIN_REMAINDER_FRACTION * job.total_weight:
        return zero_weight
    index, zero_weight = 0, 0.0
    for row in job.rows:
        is_nonzero = index < len(nonzero_rows) and nonzero_rows[index] == row
        index += is_nonzero
        zero_weight += 0.0 if is_nonzero else sample_weight[row]
    return zero_weight


@inlined
def _get_previous_float(key: int) -> float:
    return from_sort_key(key - 1 - (key == 0))


@inlined
def _select_thresholds(
    job: _ThresholdJob, keys: Ints, weights: Floats, n_bins: int, thresholds: Floats
) -> int:
    """Give each frequent value its own bin, and divide the other values into equal-weight bins."""
    exact, n_values, total_weight = job.exact, len(keys), 0.0
    for i in range(n_values):
        total_weight += weights[i]
    frequent_weight = (
        _ROUNDING_FACTOR * total_weight / n_bins if n_values > (8 if exact else n_bins) else 0.0
    )
    is_subsample = exact and len(job.rows) < job.table.n_rows
    isolation_weight = _ISOLATION_FACTOR * total_weight / n_bins if is_subsample else math.inf
    # A sparse column's implied zeros are never refined, so they must have a bin to themselves.
    isolates_zero = exact and job.table.layout == CSC
    remaining_weight, remaining_bins = 0.0, n_bins
    for i in range(n_values):
        remaining_weight += 0.0 if weights[i] >= frequent_weight else weights[i]
        remaining_bins -= weights[i] >= frequent_weight
    n_thresholds, bin_weight = 0, 0.0
    max_thresholds = _MAX_EXACT_THRESHOLDS if exact else n_bins - 1
    target_weight = (
        frequent_weight if exact else _ROUNDING_FACTOR * remaining_weight / max(remaining_bins, 1)
    )
    for i in range(n_values):
        if n_thresholds >= max_thresholds:
            break
        is_frequent = weights[i] >= frequent_weight
        if weights[i] >= isolation_weight and keys[i] > to_sort_key(-math.inf):
            thresholds[n_thresholds] = _get_previous_float(keys[i])
            n_thresholds += (
                n_thresholds == 0 or thresholds[n_thresholds - 1] < thresholds[n_thresholds]
            )
        bin_weight += 0.0 if is_frequent else weights[i]
        if i == n_values - 1:
            ends_bin = weights[i] >= isolation_weight
        else:
            borders_zero = isolates_zero and (keys[i] == 0 or keys[i + 1] == 0)
            borders_frequent = is_frequent or weights[i + 1] >= frequent_weight
            ends_bin = borders_zero or borders_frequent or bin_weight >= target_weight
        if ends_bin:
            thresholds[n_thresholds] = (
                from_sort_key(keys[i]) if is_frequent else _get_previous_float(keys[i + 1])
            )
            n_thresholds += 1
            remaining_weight -= bin_weight
            remaining_bins -= bin_weight > 0
            bin_weight = 0.0
            target_weight = (
                frequent_weight
                if exact
                else _ROUNDING_FACTOR * remaining_weight / max(remaining_bins, 1)
            )
    return n_thresholds


@jit
def _find_all_thresholds(job: _ThresholdJob) -> None:
    estimated_cost = 30 * min(len(job.rows) * len(job.columns), 1 << 40)
    share(job.team, job_addresses(_find_chunk_thresholds, job), job.n_chunks, estimated_cost)
