"""Histogram building: sum row weights by bin and channel, in parallel over rows and columns."""

import numpy as np

from boostkit.contract.leaf_statistics import get_target_scale, split_weight
from boostkit.contract.task import Task
from boostkit.data.binned_dataset import compute_match_mask
from boostkit.runtime.array_ops import clear, copy_into
from boostkit.runtime.array_types import Bytes, Bytes2D, Floats, Indices
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import allocating, inlined, kernel, lazy
from boostkit.runtime.simd import copy_8_bytes, prefetch
from boostkit.runtime.simd_permute import compress_store
from boostkit.runtime.thread_pool import share, span
from boostkit.runtime.workspace import flattened
from boostkit.splits.histogram import HistogramPool, accumulate_row
from boostkit.splits.histogram_kernels import (
    BLOCK_COLUMNS,
    add_dense_block,
    add_sparse_columns,
    add_totals,
    add_wide_columns,
)

_TILE_ROWS, _TILE_WEIGHTS = 1536, 4096
_GROUP_COLUMNS = 64  # Columns in one cache line of a row.
_PREFETCH_DISTANCE = 48
_MASK_BITS = 64


@lazy
@kernel
def build_histogram(
    histograms: HistogramPool, output_index: int, start: int, stop: int, n_selected: int
) -> None:
    """Build buffer[output_index] from rows[start:stop].

    If `n_selected` ≥ 0, update it incrementally from that many rows of the selected leaves.
    """
    bins, size = histograms.bins, histograms.buffer.shape[1]
    histograms.output_index, histograms.start = output_index, start
    histograms.stop = stop if n_selected else start
    histograms.is_update = n_selected >= 0
    n_rows = n_selected if n_selected >= 0 else stop - start
    n_dense = len(bins.dense_columns)
    cost_per_row = 4 + n_dense + 2 * len(bins.wide_bin_offsets)
    cost_per_row += 2 * len(bins.sparse_bins) // max(bins.bin_indices.n_rows, 1)
    estimated_cost = (
        n_rows * cost_per_row * (1 if histograms.single_channel else 1 + histograms.width // 8)
    )
    # Each extra chunk must clear and reduce a partial histogram, so it needs enough work.
    max_useful_chunks = 2 * (
        estimated_cost // (40 * size + 40_000)
        + (estimated_cost > 2 * size + 20_000 and n_dense <= _GROUP_COLUMNS)
    )
    histograms.n_chunks = max(1, min(max_useful_chunks, len(histograms.partials) + 1))
    has_many_jobs = histograms.n_chunks > 1 or n_dense > 2 * _GROUP_COLUMNS
    group_size = _GROUP_COLUMNS if has_many_jobs else 2 * BLOCK_COLUMNS
    histograms.n_groups = max(
        1, -(-n_dense // (group_size if histograms.task.team.size > 1 else _GROUP_COLUMNS))
    )
    n_jobs = histograms.n_chunks * histograms.n_groups
    share(
        histograms.task.team,
        job_addresses(_build_chunk, histograms),
        n_jobs,
        estimated_cost + size // 2,
    )
    if histograms.n_chunks > 1:
        job = job_addresses(_reduce_partial_histograms, histograms)
        share(histograms.task.team, job, histograms.task.team.size, size * histograms.n_chunks // 2)


@kernel
def _reduce_partial_histograms(histograms: HistogramPool, bin_chunk: int, thread: int) -> None:
    start, stop = span(histograms.buffer.shape[1], bin_chunk, histograms.task.team.size)
    sums = histograms.buffer[histograms.output_index, start:stop]
    for chunk in range(histograms.n_chunks - 1):
        partial = histograms.partials[chunk, start:stop]
        for i in range(len(sums)):
            sums[i] += partial[i]


@allocating
def _build_chunk(histograms: HistogramPool, job: int, thread: int) -> None:
    """Accumulate one row chunk for one column group. The last group includes the sparse columns."""
    bins, width, single_channel = histograms.bins, histograms.width, histograms.single_channel
    chunk, group = job // histograms.n_groups, job % histograms.n_groups
    sums = histograms.partials[chunk - 1] if chunk else histograms.buffer[histograms.output_index]
    n_dense = len(bins.dense_columns)
    first, last = span(-(-n_dense // BLOCK_COLUMNS), group, histograms.n_groups)
    first, last = first * BLOCK_COLUMNS, min(last * BLOCK_COLUMNS, n_dense)
    is_last = group == histograms.n_groups - 1
    stop_bin = bins.n_histogram_bins if is_last else bins.dense_bin_offsets[last]
    _initialize_sums(
        histograms, sums[bins.dense_bin_offsets[first] * width : stop_bin * width], chunk
    )

    weights_per_row = 1 if single_channel else width
    tile_size = _MASK_BITS + min(
        _TILE_WEIGHTS // weights_per_row, _TILE_ROWS, histograms.stop - histograms.start
    )
    tile_rows = np.empty(2 * tile_size + _PREFETCH_DISTANCE + 1, np.uint32)
    row_weights = np.empty(tile_size * weights_per_row)
    channels, row_mask = tile_rows[tile_size + _PREFETCH_DISTANCE :], np.empty(tile_size, np.uint8)
    # One cache line of padding per block avoids cache set conflicts.
    blocks = np.empty(
        (_GROUP_COLUMNS // BLOCK_COLUMNS, BLOCK_COLUMNS * tile_size + _GROUP_COLUMNS), np.uint8
    )
    position, stop = span(histograms.stop - histograms.start, chunk, histograms.n_chunks)
    position, stop = position + histograms.start, stop + histograms.start
    n_passes = 1 + (single_channel and histograms.has_counts and not histograms.is_update)
    while position < stop:
        n, position = _select_rows(histograms, position, stop, tile_rows[:tile_size], row_mask)
        _gather_bin_indices(bins.dense, tile_rows, n, (first, last), blocks)
        for is_count_pass in range(n_passes):
            if is_count_pass:
                _gather_counts(histograms.task, tile_rows[:n], channels, row_weights)
            else:
                _gather_weights(histograms, tile_rows[:n], channels, row_weights)
            tile = tile_rows, channels, row_weights, n
            for column in range(first, last, BLOCK_COLUMNS):
                bin_indices = blocks[(column - first) // BLOCK_COLUMNS]
                bin_offsets = bins.dense_bin_offsets[column:last]
                add_dense_block(
                    sums, tile, bin_indices, bin_offsets[:BLOCK_COLUMNS], width, single_channel
                )
            if is_last:
                add_totals(sums[-width:], tile, single_channel)
            if is_last and len(bins.wide_bin_offsets):
                add_wide_columns(bins, sums, tile, width, single_channel)
            if is_last and len(bins.sparse_columns):
                add_sparse_columns(bins, sums, tile, width, single_channel)


@kernel
def _gather_bin_indices(
    dense: Bytes2D, rows: Indices, n: int, columns: tuple[int, int], blocks: Bytes2D
) -> None:
    """Pack the rows' bin indices by block, so that they do not evict histograms from the cache."""
    bin_indices = flattened(dense)[columns[0] :]
    row_stride = dense.shape[1]
    block_size = blocks.shape[1]
    n_blocks = -(-(columns[1] - columns[0]) // BLOCK_COLUMNS)
    for i in range(n if n_blocks else 0):
        prefetch(bin_indices, rows[i + _PREFETCH_DISTANCE] * row_stride)
        row_offset = rows[i] * row_stride
        for block in range(_GROUP_COLUMNS // BLOCK_COLUMNS):
            if block < n_blocks:
                destination = block * block_size + BLOCK_COLUMNS * i
                copy_8_bytes(blocks, destination, bin_indices, row_offset + BLOCK_COLUMNS * block)


@kernel
def _initialize_sums(histograms: HistogramPool, sums: Floats, chunk: int) -> None:
    """Zero `sums`, or scale them by channel in the first chunk of an incremental update."""
    channel_scales = histograms.channel_scales
    if chunk or not histograms.is_update:
        clear(sums)
    elif len(channel_scales) == 2:
        negative, positive = channel_scales[0], channel_scales[1]
        for i in range(len(sums)):
            sums[i] *= positive if i & 1 else negative
    else:
        for offset in range(0, len(sums), len(channel_scales)):
            bin_sums = sums[offset:]
            for i in range(len(channel_scales)):
                bin_sums[i] *= channel_scales[i]


@kernel
def _select_rows(
    histograms: HistogramPool, position: int, stop: int, tile_rows: Indices, row_mask: Bytes
) -> tuple[int, int]:
    """Fill `tile_rows` from `position`. Return the row count and the next position."""
    if not histograms.is_update:
        rows = histograms.rows[position : min(stop, position + len(tile_rows))]
        if not histograms.task.is_sampled:
            copy_into(tile_rows, rows)
            return len(rows), position + len(rows)
        counts, n = histograms.task.counts, 0
        for row in rows:
            tile_rows[np.uint64(n)] = row
            n += counts[row] > 0.0
        return n, position + len(rows)
    leaves, n = histograms.task.leaves, 0
    while position < stop and n + _MASK_BITS <= len(tile_rows):
        batch = leaves[
            position : min(stop, position + (len(tile_rows) - n) // _MASK_BITS * _MASK_BITS)
        ]
        _mark_selected_rows(histograms, batch, row_mask)
        for i in range(0, len(batch), _MASK_BITS):
            n = compress_store(
                tile_rows, n, position, i, compute_match_mask(row_mask, i, len(batch), 1, True)
            )
        position += len(batch)
    return n, position


@inlined
def _mark_selected_rows(histograms: HistogramPool, leaves: Indices, row_mask: Bytes) -> None:
    if histograms.only_selected_leaf >= 0:
        only_leaf = np.uint32(histograms.only_selected_leaf)
        for i in range(len(leaves)):
            row_mask[i] = leaves[i] == only_leaf
    else:
        is_selected = histograms.is_selected
        for i in range(len(leaves)):
            row_mask[i] = is_selected[leaves[i]]


@kernel
def _gather_counts(task: Task, rows: Indices, channels: Indices, row_weights: Floats) -> None:
    for i in range(len(rows)):
        channels[i], row_weights[i] = task.n_channels, task.counts[rows[i]]


@kernel
def _gather_weights(
    histograms: HistogramPool, rows: Indices, channels: Indices, row_weights: Floats
) -> None:
    task, width = histograms.task, histograms.width
    scales, is_update = histograms.leaf_scales, histograms.is_update
    if histograms.single_channel:
        weights, labels, max_weight = flattened(task.weights), task.labels, histograms.max_weight
        for i in range(len(rows)):
            weight = weights[rows[i]]
            channels[i] = labels[rows[i]]
            row_weights[i] = weight if weight < max_weight else max_weight
        only_leaf = histograms.only_selected_leaf
        for i in range(len(rows) if is_update else 0):
            leaf = np.uint64(task.leaves[rows[i]] if only_leaf < 0 else only_leaf)
            row_weights[i] *= scales[leaf, channels[i]]
        return
    if width == 2 and not task.by_label and not is_update:
        weights, targets = flattened(task.weights), flattened(task.targets)
        scale = get_target_scale(task)
        for i in range(len(rows)):
            row_weights[2 * i], row_weights[2 * i + 1] = split_weight(
                weights[rows[i]], targets[rows[i]], scale
            )
        return
    _gather_channel_sums(histograms, rows, row_weights)


@lazy
@kernel
def _gather_channel_sums(histograms: HistogramPool, rows: Indices, row_weights: Floats) -> None:
    task, width = histograms.task, histograms.width
    scales, is_update = histograms.leaf_scales, histograms.is_update
    clear(row_weights[: len(rows) * width])
    for i in range(len(rows)):
        accumulate_row(histograms, rows[i], row_weights, i * width)
        if is_update:
            row_sums, row_scales = row_weights[i * width :], scales[task.leaves[rows[i]]]
            for channel in range(width):
                row_sums[channel] *= row_scales[channel]
