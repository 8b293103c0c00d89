"""Map each feature value to a one-byte bin index, stored column-major."""

import math

import numpy as np

from boostkit.data.bin_search import (
    EytzingerTables,
    create_eytzinger_tables,
    search_bin,
    search_bins,
)
from boostkit.data.bin_thresholds import BinThresholds
from boostkit.data.schema import Schema
from boostkit.data.table import CSC, Table, prefetch_rows, read_column
from boostkit.runtime.array_types import Bytes, Flags, Floats2D, Indices2D, Ints
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import allocating, inlined, jit
from boostkit.runtime.limits import MAX_BYTE_CATEGORIES
from boostkit.runtime.thread_pool import Team, share, span
from boostkit.runtime.workspace import Workspace

BIN_MIN, BIN_MAX, BIN_ROW_COUNT = range(3)
_TILE_ROWS, _TILE_COLUMNS = 512, 64
_PADDING = 64


class BinIndices(Workspace):
    """The bin index of each row (dense table) or stored entry (sparse table).

    Column j is `values[offsets[j] : offsets[j + 1]]`. It has one bin per interval between its
    thresholds, and a last bin for missing values. `bin_statistics[first_bin[j] + bin_index]` holds
    a bin's BIN_MIN, BIN_MAX and BIN_ROW_COUNT.
    """

    n_rows: int
    offsets: Ints
    values: Bytes
    first_bin: Ints
    bin_statistics: Floats2D
    # The bin index of each column's implicit zeros, in a sparse table.
    zero_bins: Bytes
    # The bin index of each wide column and row: the category code plus 1, or else the last bin.
    wide_bins: Indices2D


class _BinningJob(Workspace):
    table: Table
    team: Team
    search_tables: EytzingerTables
    bin_indices: BinIndices
    # One copy of `bin_statistics` per thread, as threads may bin the same column.
    statistics: Floats2D
    n_tiles: int
    n_groups: int


def map_to_bins(table: Table, thresholds: BinThresholds, team: Team) -> BinIndices:
    n_rows, n_columns = table.n_rows, table.n_columns
    offsets = table.indptr.copy() if table.is_sparse else np.arange(n_columns + 1) * n_rows
    first_bin = np.concatenate([[0], np.cumsum(thresholds.n_thresholds + 2)])
    n_copies = 1 if table.is_sparse else team.size
    statistics = np.empty((n_copies, first_bin[-1], 3))
    statistics[..., [BIN_MIN, BIN_MAX, BIN_ROW_COUNT]] = math.inf, -math.inf, 0.0
    bin_indices = BinIndices(
        n_rows=n_rows,
        offsets=offsets,
        values=np.empty(offsets[-1] + _PADDING, np.uint8),
        first_bin=first_bin,
        bin_statistics=statistics[0],
        zero_bins=np.zeros(n_columns, np.uint8),
        wide_bins=_map_wide_columns(table),
    )
    job = _BinningJob(
        table=table,
        team=team,
        search_tables=create_eytzinger_tables(
            thresholds.thresholds, thresholds.offsets, thresholds.n_thresholds
        ),
        bin_indices=bin_indices,
        statistics=statistics.reshape(-1, 3),
        n_tiles=1 if table.is_sparse else -(-n_rows // _TILE_ROWS),
        n_groups=-(-n_columns // _TILE_COLUMNS),
    )
    _bin_table(job)
    for thread_statistics in statistics[1:]:
        merge_bin_statistics(bin_indices.bin_statistics, thread_statistics)
    return bin_indices


def find_wide_columns(schema: Schema) -> Ints:
    """Return the columns with too many categories for one-byte bin indices."""
    return np.flatnonzero(schema.n_unordered_categories > MAX_BYTE_CATEGORIES)


def _map_wide_columns(table: Table) -> Indices2D:
    columns = find_wide_columns(table.schema)
    wide_bins = np.empty((len(columns), table.n_rows), np.uint32)
    for column, bins in zip(columns, wide_bins, strict=True):
        codes = table.matrix[:, column]
        codes = codes.toarray().ravel() if table.is_sparse else codes
        bins[:] = np.fmin(codes, table.schema.n_unordered_categories[column]) + 1
    return wide_bins


def drop_empty_bins(bin_indices: BinIndices, is_categorical: Flags) -> None:
    """Remove empty numeric bins, but keep each column's missing bin and at least one other."""
    first, bin_mask = bin_indices.first_bin, bin_indices.bin_statistics[:, BIN_ROW_COUNT] > 0
    bin_mask[first[:-1]] |= np.add.reduceat(bin_mask, first[:-1]) == bin_mask[first[1:] - 1]
    bin_mask[first[1:] - 1] = True
    bin_mask[np.repeat(is_categorical, np.diff(first))] = True
    if not bin_mask.all():
        new_indices = np.append(0, np.cumsum(bin_mask))
        _renumber_bins(bin_indices, new_indices)
        bin_indices.first_bin = new_indices[first]
        bin_indices.bin_statistics = bin_indices.bin_statistics[bin_mask]


@jit
def _renumber_bins(bin_indices: BinIndices, new_indices: Ints) -> None:
    first_bin, offsets = bin_indices.first_bin, bin_indices.offsets
    for column in range(len(bin_indices.zero_bins)):
        column_indices = new_indices[first_bin[column] : first_bin[column + 1] + 1]
        if column_indices[-1] - column_indices[0] < len(column_indices) - 1:
            values = bin_indices.values[offsets[column] : offsets[column + 1]]
            first = column_indices[0]
            for i in range(len(values)):
                values[i] = column_indices[values[i]] - first
            bin_indices.zero_bins[column] = column_indices[bin_indices.zero_bins[column]] - first


def merge_bin_statistics(statistics: Floats2D, other: Floats2D) -> None:
    np.minimum(statistics[:, BIN_MIN], other[:, BIN_MIN], out=statistics[:, BIN_MIN])
    np.maximum(statistics[:, BIN_MAX], other[:, BIN_MAX], out=statistics[:, BIN_MAX])
    statistics[:, BIN_ROW_COUNT] += other[:, BIN_ROW_COUNT]


@inlined
def _update_statistics(
    statistics: Floats2D, bin_index: int, value: float, row_count: float
) -> None:
    low, high = statistics[bin_index, BIN_MIN], statistics[bin_index, BIN_MAX]
    statistics[bin_index, BIN_MIN] = value if value < low else low
    statistics[bin_index, BIN_MAX] = value if value > high else high
    statistics[bin_index, BIN_ROW_COUNT] += row_count


@allocating
def _bin_chunk(job: _BinningJob, chunk: int, thread: int) -> None:
    table, search_tables, bin_indices = job.table, job.search_tables, job.bin_indices
    is_sparse = table.layout == CSC
    first, last = span(table.n_columns, chunk % job.n_groups, job.n_groups)
    start, stop = span(table.n_rows, chunk // job.n_groups, job.n_tiles)
    tile = np.empty(_TILE_ROWS)
    thread_statistics = job.statistics[
        0 if is_sparse else thread * len(bin_indices.bin_statistics) :
    ]
    for column in range(first, last):
        missing_bin = bin_indices.first_bin[column + 1] - bin_indices.first_bin[column] - 1
        statistics = thread_statistics[bin_indices.first_bin[column] :]
        if is_sparse:
            start, stop = 0, bin_indices.offsets[column + 1] - bin_indices.offsets[column]
            bin_indices.zero_bins[column] = search_bin(search_tables, column, 0.0, missing_bin)
            if stop < table.n_rows:
                _update_statistics(
                    statistics, bin_indices.zero_bins[column], 0.0, table.n_rows - stop
                )
        for tile_start in range(start, stop, _TILE_ROWS):
            offset, values = bin_indices.offsets[column] + tile_start, tile[: stop - tile_start]
            if is_sparse:
                for i in range(len(values)):
                    values[i] = table.data[offset + i]
            else:
                read_column(table, column, tile_start, values)
            out = bin_indices.values[offset:]
            search_bins(search_tables, column, values, missing_bin, out)
            for block_start in range(0, len(values), 8):
                if job.n_groups == 1:
                    prefetch_rows(table, stop, column * len(values) + block_start)
                for i in range(block_start, block_start + 8):
                    if i < len(values):
                        _update_statistics(statistics, out[i], values[i], 1.0)


@jit
def _bin_table(job: _BinningJob) -> None:
    n_chunks, estimated_cost = job.n_tiles * job.n_groups, 6 * len(job.bin_indices.values)
    share(job.team, job_addresses(_bin_chunk, job), n_chunks, estimated_cost)
