"""Row partition: assign a node's rows to its left and right child."""

import numpy as np

from boostkit.data.binned_dataset import densify_bin_indices
from boostkit.data.table import CSC, value_at
from boostkit.runtime.array_ops import copy_into
from boostkit.runtime.array_types import Bytes, Floats, Floats2D, Indices
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import inlined, kernel, lazy, summing, viewing
from boostkit.runtime.simd import compare_bytes_64
from boostkit.runtime.simd_permute import compress_store
from boostkit.runtime.thread_pool import SUM, allreduce, share, span
from boostkit.runtime.workspace import Workspace
from boostkit.splits.sorted_bins import (
    ROW_INDEX_MASK,
)
from boostkit.splits.splitter_state import (
    DEFAULT_LEFT,
    IS_CATEGORICAL,
    LISTED_START,
    LISTED_STOP,
    MAX_ENTRIES,
    MISSING_LEFT,
    N_LEFT_IN_BIN,
    SPLIT_BIN,
    SPLIT_COLUMN,
    SPLIT_SIZE,
    THRESHOLD,
    Splitter,
)

_ROWS_PER_CHUNK = 8192
_MAX_CHUNKS = 32
_LEFT, _RIGHT, _BY_VALUE = range(3)
# Fields of `chunk_totals` and `totals`: the right row count, and each side's initial weight.
N_RIGHT, LEFT_COVER, RIGHT_COVER = range(3)


class RowPartitioner(Workspace):
    splitter: Splitter
    split: Floats
    bin_sides: Bytes
    start: int = 0
    stop: int = 0
    n_chunks: int = 0
    row_sides: Bytes
    left_rows: Indices
    right_rows: Indices
    chunk_totals: Floats2D
    totals: Floats
    n_right: int = 0


def create_partitioner(splitter: Splitter, reorders_rows: bool) -> RowPartitioner:
    n_rows = splitter.bins.bin_indices.n_rows if reorders_rows else 0
    return RowPartitioner(
        splitter=splitter,
        split=np.zeros(SPLIT_SIZE),
        bin_sides=np.zeros(MAX_ENTRIES + splitter.categories.n_categories.max(), np.uint8),
        row_sides=np.empty(n_rows, np.uint8),
        left_rows=np.empty(n_rows, np.uint32),
        right_rows=np.empty(n_rows, np.uint32),
        chunk_totals=np.zeros((_MAX_CHUNKS, 16)),
        totals=np.zeros(3),
    )


@viewing
def _get_split_bin_indices(partitioner: RowPartitioner) -> Bytes:
    splitter, column = partitioner.splitter, int(partitioner.split[SPLIT_COLUMN])
    if splitter.bins.table.layout == CSC or splitter.bins.wide_index[column] >= 0:
        return splitter.bin_index_buffers[0]
    binned = splitter.bins.bin_indices
    return binned.values[binned.offsets[column] :]


@lazy
@kernel
def partition_rows(partitioner: RowPartitioner, split: Floats, start: int, stop: int) -> None:
    """Partition rows[start:stop], left rows first. For a stump, only set leaf indices."""
    splitter = partitioner.splitter
    bins = partitioner.splitter.bins
    bin_sides = partitioner.bin_sides
    column, split_bin = int(split[SPLIT_COLUMN]), int(split[SPLIT_BIN])
    copy_into(partitioner.split, split)
    partitioner.start, partitioner.stop = start, stop
    partitioner.n_chunks = max(1, min(_MAX_CHUNKS, (stop - start) // _ROWS_PER_CHUNK))
    if bins.table.layout == CSC:
        densify_bin_indices(bins, column, splitter.bin_index_buffers[0])
    if split[IS_CATEGORICAL]:
        _assign_category_sides(partitioner, column)
    else:
        for bin_index in range(bins.n_bins[column] - 1):
            is_divided = bin_index == split_bin and split[N_LEFT_IN_BIN]
            bin_sides[bin_index] = _BY_VALUE if is_divided else bin_index > split_bin
        bin_sides[bins.n_bins[column] - 1] = _LEFT if split[MISSING_LEFT] else _RIGHT

    n_chunks, n_rows = partitioner.n_chunks, stop - start
    if len(partitioner.left_rows):
        share(
            splitter.task.team, job_addresses(_partition_chunk, partitioner), n_chunks, 4 * n_rows
        )
        _reduce_chunk_totals(partitioner)
        share(splitter.task.team, job_addresses(_merge_chunk, partitioner), n_chunks, n_rows)
    else:
        share(
            splitter.task.team, job_addresses(_assign_leaves_chunk, partitioner), n_chunks, n_rows
        )
        _reduce_chunk_totals(partitioner)
        if split[N_LEFT_IN_BIN]:
            _assign_interior_rows(
                partitioner, bins.bin_offsets[column] + split_bin, int(split[N_LEFT_IN_BIN])
            )
    allreduce(splitter.task.team, partitioner.totals, SUM)


@lazy
@kernel
def _assign_category_sides(partitioner: RowPartitioner, column: int) -> None:
    """Fill `bin_sides`. A wide column then becomes a byte column whose bin index is the side."""
    splitter, split, bin_sides = partitioner.splitter, partitioner.split, partitioner.bin_sides
    missing_bin = splitter.categories.n_categories[column] + 1
    default_side = _LEFT if split[DEFAULT_LEFT] else _RIGHT
    for bin_index in range(missing_bin):
        bin_sides[bin_index] = default_side
    for code in splitter.categories.listed_codes[
        int(split[LISTED_START]) : int(split[LISTED_STOP])
    ]:
        bin_sides[code + 1] = _LEFT + _RIGHT - default_side
    bin_sides[missing_bin] = _LEFT if split[MISSING_LEFT] else _RIGHT
    if splitter.bins.wide_index[column] >= 0:
        row_bins = splitter.bins.bin_indices.wide_bins[splitter.bins.wide_index[column]]
        row_sides = splitter.bin_index_buffers[0]
        for row in splitter.histograms.rows[partitioner.start : partitioner.stop]:
            row_sides[row] = bin_sides[row_bins[row]]
        bin_sides[_LEFT], bin_sides[_RIGHT] = _LEFT, _RIGHT


@kernel
def _reduce_chunk_totals(partitioner: RowPartitioner) -> None:
    for statistic in range(3):
        partitioner.totals[statistic] = 0.0
        for chunk in range(partitioner.n_chunks):
            partitioner.totals[statistic] += partitioner.chunk_totals[chunk, statistic]
    partitioner.n_right = int(partitioner.totals[N_RIGHT])


@inlined
def _record_uniform_totals(
    partitioner: RowPartitioner, chunk: int, n_rows: int, n_right: int
) -> None:
    """Record a chunk's right row count, and its covers assuming uniform initial weights."""
    row_cover = partitioner.splitter.task.shares[0] if n_rows else 0.0
    totals = partitioner.chunk_totals[chunk]
    totals[N_RIGHT], totals[RIGHT_COVER] = n_right, n_right * row_cover
    totals[LEFT_COVER] = (n_rows - n_right) * row_cover


@lazy
@summing
def _assign_leaves_chunk(partitioner: RowPartitioner, chunk: int, thread: int) -> None:
    task, split = partitioner.splitter.task, partitioner.split
    start, stop = span(partitioner.stop, chunk, partitioner.n_chunks)
    bin_indices = _get_split_bin_indices(partitioner)[start:stop]
    leaves = task.leaves[start:stop]
    bin_sides = partitioner.bin_sides
    n_right = 0
    if split[IS_CATEGORICAL]:
        for i in range(len(leaves)):
            leaves[i] = side = bin_sides[bin_indices[i]]
            n_right += side
    else:
        # The split bin goes right until `_assign_interior_rows`. Missing values are the last bin.
        first_right = np.uint8(split[SPLIT_BIN] + (split[N_LEFT_IN_BIN] == 0))
        n_bins = partitioner.splitter.bins.n_bins[int(split[SPLIT_COLUMN])]
        last_right = np.uint8(n_bins - 1 - split[MISSING_LEFT])
        for i in range(len(leaves)):
            is_right = (bin_indices[i] >= first_right) & (bin_indices[i] <= last_right)
            leaves[i] = is_right
            n_right += is_right
    _record_uniform_totals(partitioner, chunk, len(leaves), n_right)
    if not task.has_uniform_weights:
        initial_weights, left, right = task.shares[start:stop], 0.0, 0.0
        for i in range(len(leaves)):
            left = left + initial_weights[i] * (leaves[i] == 0)
            right = right + initial_weights[i] * (leaves[i] != 0)
        partitioner.chunk_totals[chunk, LEFT_COVER] = left
        partitioner.chunk_totals[chunk, RIGHT_COVER] = right


@kernel
def _assign_interior_rows(partitioner: RowPartitioner, bin_offset: int, n_left: int) -> None:
    """Move the first `n_left` sorted rows of the split bin to the left leaf."""
    splitter, task, moved_cover = partitioner.splitter, partitioner.splitter.task, 0.0
    for row in splitter.sorted_rows[
        splitter.sorted_offsets[bin_offset] : splitter.sorted_offsets[bin_offset] + n_left
    ]:
        task.leaves[row & ROW_INDEX_MASK] = 0
        moved_cover += task.shares[0 if task.has_uniform_weights else row & ROW_INDEX_MASK]
    partitioner.n_right -= n_left
    partitioner.totals[LEFT_COVER] += moved_cover
    partitioner.totals[RIGHT_COVER] = max(partitioner.totals[RIGHT_COVER] - moved_cover, 1e-300)


@lazy
@kernel
def _partition_chunk(partitioner: RowPartitioner, chunk: int, thread: int) -> None:
    """Partition one chunk of rows into `left_rows` and `right_rows`."""
    splitter = partitioner.splitter
    task = partitioner.splitter.task
    bin_sides = partitioner.bin_sides
    start, stop = span(partitioner.stop - partitioner.start, chunk, partitioner.n_chunks)
    rows = splitter.histograms.rows[partitioner.start + start : partitioner.start + stop]
    bin_indices = _get_split_bin_indices(partitioner)
    left_rows = partitioner.left_rows[start:]
    right_rows = partitioner.right_rows[start:]
    column, threshold = int(partitioner.split[SPLIT_COLUMN]), partitioner.split[THRESHOLD]
    row_sides, n_left, n_right = partitioner.row_sides[start:], 0, 0
    for i in range(len(rows)):
        row_sides[i] = bin_sides[bin_indices[rows[i]]]
    for i in range(len(rows) if partitioner.split[N_LEFT_IN_BIN] else 0):
        if row_sides[i] == _BY_VALUE:
            row_sides[i] = value_at(splitter.bins.table, rows[i], column) > threshold
    n_vectorized = len(rows) - len(rows) % 64
    for offset in range(0, n_vectorized, 64):
        goes_right = compare_bytes_64(row_sides, offset, _RIGHT)
        n_left = compress_store(left_rows, n_left, rows, offset, ~goes_right)
        n_right = compress_store(right_rows, n_right, rows, offset, goes_right)
    for i in range(n_vectorized, len(rows)):
        left_rows[np.uint64(i - n_right)] = right_rows[np.uint64(n_right)] = rows[i]
        n_right += row_sides[i]
    _record_uniform_totals(partitioner, chunk, len(rows), n_right)
    if not task.has_uniform_weights:
        partitioner.chunk_totals[chunk, LEFT_COVER] = _sum_cover(
            task.shares, left_rows[: len(rows) - n_right]
        )
        partitioner.chunk_totals[chunk, RIGHT_COVER] = _sum_cover(task.shares, right_rows[:n_right])


@inlined
def _sum_cover(initial_weights: Floats, rows: Indices) -> float:
    total = 0.0
    for row in rows:
        total += initial_weights[row]
    return total


@lazy
@kernel
def _merge_chunk(partitioner: RowPartitioner, chunk: int, thread: int) -> None:
    """Copy one chunk's partitioned rows back to their final positions in `rows`."""
    start, stop = span(partitioner.stop - partitioner.start, chunk, partitioner.n_chunks)
    right_offset, n_right = 0, int(partitioner.chunk_totals[chunk, N_RIGHT])
    for previous_chunk in range(chunk):
        right_offset += int(partitioner.chunk_totals[previous_chunk, N_RIGHT])
    rows = partitioner.splitter.histograms.rows
    left_rows = partitioner.left_rows[start : stop - n_right]
    right_rows = partitioner.right_rows[start:]
    copy_into(rows[partitioner.start + start - right_offset :], left_rows)
    copy_into(rows[partitioner.stop - partitioner.n_right + right_offset :], right_rows[:n_right])
