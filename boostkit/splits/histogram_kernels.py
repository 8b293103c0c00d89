"""Inner loops of histogram building: add a tile of weighted rows to a histogram."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from boostkit.data.binned_dataset import SPARSE_PADDING, Bins
from boostkit.runtime.array_types import Bytes, Floats, Indices, Indices2D, Ints
from boostkit.runtime.jit import allocating, inlined, kernel, lazy, summing
from boostkit.runtime.simd import (
    VectorAccessor,
    add_float64x1,
    add_float64x2,
    add_float64x4,
    add_float64x8,
    load_word,
    prefetch,
    splat,
)

BLOCK_COLUMNS = 8  # Columns whose histograms fit in the first-level cache together.
_PREFETCH_DISTANCE = 8
_ENTRY_BUFFER_SIZE = 512
_EVEN_BYTES = np.uint64(0x00FF00FF00FF00FF)
# Row indices, their channels, their weights, and the row count.
_Tile = tuple[Indices, Indices, Floats, int]


@inlined
def _add_tile_row(
    sums: Floats, offset: int, tile: _Tile, i: int, width: int, single_channel: bool
) -> None:
    _, channels, row_weights, _ = tile
    if single_channel:
        add_float64x1(sums, offset + channels[i], row_weights, i)
        return
    channel = 0
    while channel + 8 <= width:
        add_float64x8(sums, offset + channel, row_weights, i * width + channel)
        channel += 8
    if channel + 4 <= width:
        add_float64x4(sums, offset + channel, row_weights, i * width + channel)
        channel += 4
    if channel < width:
        add_float64x2(sums, offset + channel, row_weights, i * width + channel)


@inlined
def _pack_offsets(bin_offsets: Ints, parity: int) -> Any:
    """Pack the even or odd columns' offsets from the first column into four 16-bit fields."""
    fields = 0
    for j in range(parity, len(bin_offsets), 2):
        fields |= (bin_offsets[j] - bin_offsets[0]) << 8 * (j - parity)
    return np.uint64(fields)


@inlined
def _add_block(
    sums: Floats,
    tile: _Tile,
    block_bins: Bytes,
    bin_offsets: Ints,
    n_columns: int,
    width: int,
    single_channel: bool,
) -> None:
    """Add a block of columns.

    A row's eight bin indices are one word, loaded a row early, and the offsets are added to four of
    them at a time. No store address then depends on a recent load, or needs its own register.
    """
    (_, channels, row_weights, n_rows), block_sums = tile, sums[width * bin_offsets[0] :]
    even_offsets, odd_offsets = _pack_offsets(bin_offsets, 0), _pack_offsets(bin_offsets, 1)
    next_word, next_channel = load_word(block_bins, 0), channels[0]
    for i in range(n_rows):
        even = (next_word & _EVEN_BYTES) + even_offsets
        odd = (next_word >> np.uint64(8) & _EVEN_BYTES) + odd_offsets
        channel_sums = block_sums[next_channel:] if single_channel else block_sums
        next_word, next_channel = load_word(block_bins, BLOCK_COLUMNS * (i + 1)), channels[i + 1]
        if width == 2:
            even, odd = even + even, odd + odd
        weight = row_weights[i]
        for j in range(BLOCK_COLUMNS):
            if j < n_columns:
                offset = (odd if j & 1 else even) >> np.uint64(16 * (j >> 1)) & np.uint64(0xFFFF)
                offset *= np.uint64(1 if width == 2 else width)
                if single_channel:
                    channel_sums[offset] += weight
                else:
                    _add_tile_row(block_sums, np.int64(offset), tile, i, width, False)  # type: ignore[arg-type]


@lazy
@kernel
def _add_multichannel_block(
    sums: Floats, tile: _Tile, block_bins: Bytes, bin_offsets: Ints, width: int
) -> None:
    """Add one column at a time, because a block's wide histograms exceed the first-level cache."""
    for j in range(len(bin_offsets)):
        column_sums, column_bins = sums[bin_offsets[j] * width :], block_bins[j:]
        next_bin = column_bins[0]
        for i in range(tile[3]):
            offset, next_bin = next_bin * width, column_bins[BLOCK_COLUMNS * (i + 1)]
            _add_tile_row(column_sums, offset, tile, i, width, False)


@kernel
def add_dense_block(
    sums: Floats,
    tile: _Tile,
    block_bins: Bytes,
    bin_offsets: Ints,
    width: int,
    single_channel: bool,
) -> None:
    """Add one block of dense columns. Constant arguments specialize the common cases."""
    if width > 2 and single_channel:
        _add_multiclass_block(sums, tile, block_bins, bin_offsets, width)
    elif width > 2:
        _add_multichannel_block(sums, tile, block_bins, bin_offsets, width)
    elif single_channel:
        _add_labeled_block(sums, tile, block_bins, bin_offsets)
    else:
        _add_paired_block(sums, tile, block_bins, bin_offsets)


@lazy
@kernel
def _add_multiclass_block(
    sums: Floats, tile: _Tile, block_bins: Bytes, bin_offsets: Ints, width: int
) -> None:
    _add_block(sums, tile, block_bins, bin_offsets, len(bin_offsets), width, True)


@kernel
def _add_labeled_block(sums: Floats, tile: _Tile, block_bins: Bytes, bin_offsets: Ints) -> None:
    if len(bin_offsets) == BLOCK_COLUMNS:
        _add_block(sums, tile, block_bins, bin_offsets, BLOCK_COLUMNS, 2, True)
    else:
        _add_block(sums, tile, block_bins, bin_offsets, len(bin_offsets), 2, True)


@lazy
@kernel
def _add_paired_block(sums: Floats, tile: _Tile, block_bins: Bytes, bin_offsets: Ints) -> None:
    if len(bin_offsets) == BLOCK_COLUMNS:
        _add_block(sums, tile, block_bins, bin_offsets, BLOCK_COLUMNS, 2, False)
    else:
        _add_block(sums, tile, block_bins, bin_offsets, len(bin_offsets), 2, False)


@intrinsic
def _copy_entries(
    typing: Any, entries: Any, n: Any, sparse_bins: Any, offset: Any, tile_index: Any
) -> Any:
    """Copy SPARSE_PADDING bins from `offset` to entries[0, n:], and `tile_index` to entries[1]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(ir.IntType(32), SPARSE_PADDING)
        target = VectorAccessor(context, builder, entries, args[0], vector)
        source = VectorAccessor(context, builder, sparse_bins, args[2], vector)
        second_row = builder.add(args[1], builder.extract_value(target.view.shape, 1))
        target.store(source.load(args[3]), args[1])
        target.store(splat(builder, args[4], vector), second_row)

    return types.void(entries, types.int64, sparse_bins, types.int64, types.uint32), generate


@inlined
def _add_entries(
    sums: Floats, entries: Indices2D, n: int, tile: _Tile, width: int, single_channel: bool
) -> None:
    """Add `n` entries. Two are loaded before either is stored, so that their latencies overlap."""
    (_, channels, row_weights, _), bins, indices = tile, entries[0], entries[1]
    for pair in range(n // 2):
        i, other_i = indices[2 * pair], indices[2 * pair + 1]
        offset, other_offset = bins[2 * pair] * width, bins[2 * pair + 1] * width
        if single_channel:
            offset, other_offset = offset + channels[i], other_offset + channels[other_i]
            add_float64x1(sums, offset, row_weights, i)
            add_float64x1(sums, other_offset, row_weights, other_i)
        else:
            _add_tile_row(sums, offset, tile, i, width, False)
            _add_tile_row(sums, other_offset, tile, other_i, width, False)
    if n % 2:
        _add_tile_row(sums, bins[n - 1] * width, tile, indices[n - 1], width, single_channel)


@kernel
def _flush_entries(
    sums: Floats, entries: Indices2D, n: int, tile: _Tile, width: int, single_channel: bool
) -> None:
    if single_channel:
        _add_entries(sums, entries, n, tile, width, True)
    elif width == 2:
        _add_entries(sums, entries, n, tile, 2, False)
    else:
        _add_entries(sums, entries, n, tile, width, False)


@lazy
@allocating
def add_sparse_columns(
    bins: Bins, sums: Floats, tile: _Tile, width: int, single_channel: bool
) -> None:
    """Add the sparse columns, which store all bins but the most frequent.

    The rows' entries are first concatenated with fixed-size copies, because a loop over each row's
    entries would mispredict its exit.
    """
    rows, n_rows, indptr, sparse_bins = tile[0], tile[3], bins.sparse_indptr, bins.sparse_bins
    entries, n = np.empty((2, _ENTRY_BUFFER_SIZE + SPARSE_PADDING), np.uint32), 0
    for i in range(n_rows):
        if i + _PREFETCH_DISTANCE < n_rows:
            prefetch(sparse_bins, 4 * indptr[rows[i + _PREFETCH_DISTANCE]])
        offset, stop = indptr[rows[i]], indptr[np.uint64(rows[i]) + np.uint64(1)]
        while True:
            _copy_entries(entries, n, sparse_bins, offset, i)
            n, offset = n + min(stop - offset, SPARSE_PADDING), offset + SPARSE_PADDING
            if n >= _ENTRY_BUFFER_SIZE:
                _flush_entries(sums, entries, n, tile, width, single_channel)
                n = 0
            if offset >= stop:
                break
    _flush_entries(sums, entries, n, tile, width, single_channel)


@lazy
@kernel
def add_wide_columns(
    bins: Bins, sums: Floats, tile: _Tile, width: int, single_channel: bool
) -> None:
    """Add the categorical columns whose bin indices are uint32."""
    rows, channels, row_weights, n_rows = tile
    for wide_index in range(len(bins.wide_bin_offsets)):
        row_bins = bins.bin_indices.wide_bins[wide_index]
        column_sums = sums[bins.wide_bin_offsets[wide_index] * width :]
        for i in range(n_rows if single_channel else 0):
            column_sums[np.uint64(row_bins[rows[i]] * width + channels[i])] += row_weights[i]
        for i in range(0 if single_channel else n_rows):
            _add_tile_row(column_sums, row_bins[rows[i]] * width, tile, i, width, False)


@summing
def add_totals(totals: Floats, tile: _Tile, single_channel: bool) -> None:
    """Add the tile to the totals over all bins."""
    _, channels, row_weights, n_rows = tile
    negative = positive = 0.0
    if len(totals) > 2:
        for i in range(n_rows):
            _add_tile_row(totals, 0, tile, i, len(totals), single_channel)
    elif single_channel:
        for i in range(n_rows):
            row_positive = row_weights[i] * np.float64(np.int32(channels[i]))
            negative, positive = negative + (row_weights[i] - row_positive), positive + row_positive
    else:
        for i in range(n_rows):
            negative, positive = negative + row_weights[2 * i], positive + row_weights[2 * i + 1]
    totals[0] += negative
    totals[1] += positive
