"""The binned dataset: column-major for partitioning rows, row-major for building histograms.

In the row-major layout, a dense column is one byte per row of a matrix. A sparse column is stored
in CSR form without its most frequent bin, which a histogram recovers by subtraction. A wide
column, which has too many categories for a byte, is also one uint32 per row.
"""

import numpy as np

from boostkit.data.bin_indices import (
    BIN_MAX,
    BIN_MIN,
    BIN_ROW_COUNT,
    BinIndices,
    drop_empty_bins,
    find_wide_columns,
    map_to_bins,
)
from boostkit.data.bin_thresholds import allocate_bin_thresholds, find_bin_thresholds
from boostkit.data.row_sampling import sample_rows
from boostkit.data.table import CSC, Table
from boostkit.runtime.array_types import Bytes, Bytes2D, Floats, Indices, Ints
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import inlined, jit, kernel, viewing
from boostkit.runtime.limits import MAX_BINS
from boostkit.runtime.simd import compare_bytes_64, count_trailing_zeros
from boostkit.runtime.thread_pool import Team, share, span
from boostkit.runtime.workspace import Workspace

_SPARSE_FRACTION = 0.7
# Sparse storage costs a mispredicted branch per row, so it must save several columns.
_MIN_SAVED_COLUMNS = 12
# Unused entries after `sparse_bins`, so that any row can be copied as a whole vector.
SPARSE_PADDING = 16
_TILE_ROWS = 512
_CACHE_LINE = 64


class Bins(Workspace):
    """A table's features as one-byte bin indices. Create it with `bin_table`.

    It is read-only and holds no state of a fit, so several fits and threads can share one.

    Attributes:
        table: The table that was binned.
        exact: Whether the bins only guide an exact split search.
        n_bins: Each column's bin count, including its last bin, for missing values.
        bin_offsets: Each column's first index in a histogram. Dense columns come first.
        n_histogram_bins: The length of a histogram, whose last entry is the total.
        most_frequent_bin: The bin that a sparse column omits, or -1 for a dense column.
    """

    table: Table
    bin_indices: BinIndices
    exact: bool
    n_bins: Ints
    bin_offsets: Ints
    n_histogram_bins: int
    most_frequent_bin: Ints
    dense_columns: Ints
    dense_index: Ints
    # The bin offset of each dense column, followed by that of the first sparse column.
    dense_bin_offsets: Ints
    dense: Bytes2D
    sparse_columns: Ints
    sparse_indptr: Ints
    sparse_bins: Indices
    # Each column's row of `bin_indices.wide_bins`, or -1, and each such row's bin offset.
    wide_index: Ints
    wide_bin_offsets: Ints


def compute_bins(table: Table, counts: Floats, max_bins: int | None, team: Team) -> Bins:
    """Bin a dense or CSC table. See `bin_table`, which caches the result."""
    thresholds = allocate_bin_thresholds(table, max_bins or MAX_BINS)
    rows = sample_rows(table, max_bins is None, team)
    columns = np.flatnonzero(~table.is_categorical)
    exceeds_max_bins = find_bin_thresholds(table, counts, rows, columns, thresholds, max_bins, team)
    bin_indices = map_to_bins(table, thresholds, team)
    if max_bins and len(rows) < table.n_rows:
        # A column with few values gets a bin for each, even for one that the sample missed.
        has_multiple_values = (
            bin_indices.bin_statistics[:, BIN_MIN] < bin_indices.bin_statistics[:, BIN_MAX]
        )
        needs_all_rows = (
            np.logical_or.reduceat(has_multiple_values, bin_indices.first_bin[:-1])
            & ~exceeds_max_bins
        )
        if needs_all_rows.any():
            rows = np.arange(table.n_rows, dtype=np.uint32)
            find_bin_thresholds(
                table, counts, rows, np.flatnonzero(needs_all_rows), thresholds, max_bins, team
            )
            bin_indices = map_to_bins(table, thresholds, team)
    if not max_bins and len(rows) < table.n_rows:
        drop_empty_bins(bin_indices, table.is_categorical)
    return build_binned_dataset(table, bin_indices, max_bins is None, team)


def build_binned_dataset(table: Table, bin_indices: BinIndices, exact: bool, team: Team) -> Bins:
    n_rows, n_bins, first = (
        bin_indices.n_rows,
        np.diff(bin_indices.first_bin),
        bin_indices.first_bin[:-1],
    )
    row_counts = bin_indices.bin_statistics[:, BIN_ROW_COUNT].astype(np.int64)
    if table.is_sparse:
        most_frequent = bin_indices.zero_bins.astype(np.int64)
    else:
        bin_index = np.arange(len(row_counts)) - np.repeat(first, n_bins)
        most_frequent = np.maximum.reduceat(256 * row_counts + bin_index, first) % 256
    frequent_fraction = row_counts[first + most_frequent] / max(row_counts[: n_bins[0]].sum(), 1)
    is_sparse_column = frequent_fraction >= _SPARSE_FRACTION
    if frequent_fraction[is_sparse_column].sum() < _MIN_SAVED_COLUMNS:
        is_sparse_column[:] = False
    dense, sparse_columns = np.flatnonzero(~is_sparse_column), np.flatnonzero(is_sparse_column)
    order = np.concatenate([dense, sparse_columns])
    bounds = np.concatenate([[0], np.cumsum(n_bins[order])])
    bin_offsets = np.empty_like(n_bins)
    bin_offsets[order] = bounds[:-1]
    wide_columns, wide_index = find_wide_columns(table.schema), np.full(len(n_bins), -1)
    wide_index[wide_columns] = np.arange(len(wide_columns))
    wide_bounds = np.cumsum([bounds[-1], *table.schema.n_unordered_categories[wide_columns] + 2])
    bins = Bins(
        table=table,
        bin_indices=bin_indices,
        exact=exact,
        n_bins=n_bins,
        bin_offsets=bin_offsets,
        n_histogram_bins=wide_bounds[-1] + 1,
        most_frequent_bin=np.where(is_sparse_column, most_frequent, -1),
        dense_columns=dense,
        dense_index=np.cumsum(~is_sparse_column) - 1,
        dense_bin_offsets=bounds[: len(dense) + 1],
        dense=_allocate_aligned_rows(n_rows, len(dense)),
        sparse_columns=sparse_columns,
        sparse_indptr=np.zeros(n_rows + 2 if len(sparse_columns) else 0, np.int64),
        sparse_bins=np.empty(0, np.uint32),
        wide_index=wide_index,
        wide_bin_offsets=wide_bounds[:-1],
    )
    _fill_dense(bins, team)
    if len(sparse_columns):
        _build_sparse_bins(bins, False)
        np.cumsum(bins.sparse_indptr, out=bins.sparse_indptr)
        bins.sparse_bins = np.zeros(bins.sparse_indptr[-1] + SPARSE_PADDING, np.uint32)
        _build_sparse_bins(bins, True)
    return bins


def _allocate_aligned_rows(n_rows: int, n_columns: int) -> Bytes2D:
    """Allocate a byte matrix, padded so that each row spans the fewest cache lines."""
    width = 1 << max(n_columns - 1, 7).bit_length()
    if width > 2 * _CACHE_LINE:
        # An odd number of lines, or every row would compete for the same few cache sets.
        width = (-(-n_columns // _CACHE_LINE) | 1) * _CACHE_LINE
    buffer = np.empty(n_rows * width + _CACHE_LINE, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE
    return buffer[start : start + n_rows * width].reshape(n_rows, width)


@kernel
def densify_bin_indices(bins: Bins, column: int, buffer: Bytes) -> None:
    """Write the bin index of every row of a CSC table's `column` to `buffer`."""
    bin_indices, row_indices = bins.bin_indices, bins.table.indices
    zero_bin = bin_indices.zero_bins[column]
    for row in range(bin_indices.n_rows):
        buffer[row] = zero_bin
    for offset in range(bin_indices.offsets[column], bin_indices.offsets[column + 1]):
        buffer[row_indices[offset]] = bin_indices.values[offset]


@viewing
def column_codes(bins: Bins, column: int, room: Bytes) -> Bytes:
    """Return the bin indices of one column. For compiled callers only.

    Args:
        bins: The binned dataset.
        column: The column index.
        room: A buffer of one byte per row, written only if the table is sparse.

    Returns:
        A view whose first `n_rows` entries are the rows' bin indices.
    """
    if bins.table.layout == CSC:
        densify_bin_indices(bins, column, room)
        return room
    return bins.bin_indices.values[bins.bin_indices.offsets[column] :]


@viewing
def get_row_major_bin_indices(bins: Bins, column: int) -> Bytes:
    """Return a dense table's bin indices for `column`, from the row-major matrix if it is there.

    That layout touches the least memory when reading a few rows of every column.
    """
    if bins.most_frequent_bin[column] < 0:
        return bins.dense[:, bins.dense_index[column]]
    return bins.bin_indices.values[bins.bin_indices.offsets[column] :]


@kernel
def _transpose_chunk(bins: Bins, chunk: int, thread: int) -> None:
    bin_indices, n_tiles = bins.bin_indices, -(-bins.bin_indices.n_rows // _TILE_ROWS)
    start, stop = span(bin_indices.n_rows, chunk, n_tiles)
    tile = bins.dense[start:stop]
    for dense_index in range(len(bins.dense_columns)):
        source = bin_indices.values[bin_indices.offsets[bins.dense_columns[dense_index]] + start :]
        for i in range(len(tile)):
            tile[i, dense_index] = source[i]


@jit
def _fill_dense(bins: Bins, team: Team) -> None:
    bin_indices = bins.bin_indices
    if bins.table.layout != CSC:
        n_tiles = -(-bin_indices.n_rows // _TILE_ROWS)
        share(team, job_addresses(_transpose_chunk, bins), n_tiles, bins.dense.size)
        return
    for dense_index in range(len(bins.dense_columns)):
        column = bins.dense_columns[dense_index]
        for row in range(bin_indices.n_rows):
            bins.dense[row, dense_index] = bin_indices.zero_bins[column]
        for offset in range(bin_indices.offsets[column], bin_indices.offsets[column + 1]):
            bins.dense[bins.table.indices[offset], dense_index] = bin_indices.values[offset]


@inlined
def compute_match_mask(
    bin_indices: Bytes, start: int, stop: int, bin_index: int, is_equal: bool
) -> int:
    """Return a mask whose bit i is `(bin_indices[start + i] == bin_index) == is_equal`.

    Bits from `stop - start` on are 0, but 64 bytes are always read.
    """
    bits = compare_bytes_64(bin_indices, start, bin_index)
    bits = bits if is_equal else ~bits
    return bits if stop - start >= 64 else bits & ((1 << (stop - start)) - 1)


@jit
def _build_sparse_bins(bins: Bins, is_fill_pass: bool) -> None:
    """Run one pass of a counting sort of the sparse entries by row: count, or fill."""
    bin_indices, ends, is_sparse = bins.bin_indices, bins.sparse_indptr, bins.table.layout == CSC
    for column in bins.sparse_columns:
        start, stop = bin_indices.offsets[column], bin_indices.offsets[column + 1]
        for block in range(start, stop, 64):
            bits = compute_match_mask(
                bin_indices.values, block, stop, bins.most_frequent_bin[column], False
            )
            while bits:
                offset = block + count_trailing_zeros(bits)
                bits &= bits - 1
                row = bins.table.indices[offset] if is_sparse else offset - start
                if is_fill_pass:
                    bins.sparse_bins[ends[row + 1]] = (
                        bins.bin_offsets[column] + bin_indices.values[offset]
                    )
                    ends[row + 1] += 1
                else:
                    ends[row + 2] += 1
