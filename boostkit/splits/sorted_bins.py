"""Sort the rows of a bin by feature value, for the exact split search."""

import numpy as np

from boostkit.data.bin_indices import BIN_MAX, BIN_MIN, BIN_ROW_COUNT
from boostkit.data.binned_dataset import column_codes, compute_match_mask
from boostkit.data.table import CSC, gather_column_values
from boostkit.runtime.array_ops import sort_by_key, to_sort_key
from boostkit.runtime.array_types import Floats, Indices, Ints
from boostkit.runtime.intrinsics import atomic_add
from boostkit.runtime.jit import allocating, inlined, lazy
from boostkit.runtime.simd import (
    count_trailing_zeros,
)
from boostkit.splits.splitter_state import (
    MAX_ENTRIES,
    Splitter,
)

# In a list of sorted rows, this bit marks the last row of each distinct value.
LAST_OF_VALUE = 1 << 31
ROW_INDEX_MASK = LAST_OF_VALUE - 1


@inlined
def has_multiple_values(splitter: Splitter, column: int, bin_index: int) -> bool:
    binned = splitter.bins.bin_indices
    statistics = binned.bin_statistics[binned.first_bin[column] + bin_index]
    return statistics[BIN_MIN] < statistics[BIN_MAX]


@allocating
def _sort_rows(rows: Indices, values: Floats, keys: Ints) -> None:
    for i in range(len(rows)):
        keys[i] = to_sort_key(values[i])
    sort_by_key(keys, rows)
    for i in range(len(rows)):
        if i == len(rows) - 1 or keys[i] != keys[i + 1]:
            rows[i] |= LAST_OF_VALUE


@allocating
def get_sorted_root_rows(splitter: Splitter, column: int, bin_index: int) -> Indices:
    """Return all rows of a bin, sorted by value. Each bin is sorted at most once per fit."""
    binned, table = splitter.bins.bin_indices, splitter.bins.table
    bin_offset = splitter.bins.bin_offsets[column] + bin_index
    size = np.int64(binned.bin_statistics[binned.first_bin[column] + bin_index, BIN_ROW_COUNT])
    if splitter.sorted_offsets[bin_offset] < 0:
        splitter.sorted_offsets[bin_offset] = atomic_add(splitter.n_sorted, 0, size)
        rows = splitter.sorted_rows[
            splitter.sorted_offsets[bin_offset] : splitter.sorted_offsets[bin_offset] + size
        ]
        keys, values, n = np.empty(size, np.int64), np.empty(size), 0
        start, stop = binned.offsets[column], binned.offsets[column + 1]
        for block in range(start, stop, 64):
            bits = compute_match_mask(binned.values, block, stop, bin_index, True)
            while bits:
                keys[n], n, bits = block + count_trailing_zeros(bits), n + 1, bits & (bits - 1)
        if table.layout == CSC:
            for i in range(size):
                rows[i], values[i] = table.indices[keys[i]], table.data[keys[i]]
        else:
            for i in range(size):
                rows[i] = keys[i] - start
            gather_column_values(table, column, rows, values)
        _sort_rows(rows, values, keys)
    return splitter.sorted_rows[
        splitter.sorted_offsets[bin_offset] : splitter.sorted_offsets[bin_offset] + size
    ]


@lazy
@allocating
def sort_node_rows(splitter: Splitter, thread: int, column: int, bin_ends: Ints) -> Indices:
    """Return the node's rows in the selected bins, sorted by value.

    On entry `bin_ends` is 1 for selected bins and 0 for others; on return, each bin's end offset.
    """
    bin_indices = column_codes(splitter.bins, column, splitter.bin_index_buffers[thread])
    node_row_indices = splitter.histograms.rows[splitter.start : splitter.stop]
    n_rows, n = len(node_row_indices), 0
    rows, is_selected = np.empty(n_rows, np.uint32), np.empty(n_rows + 64, np.uint8)
    # In one loop, each row's loads would wait for the previous row's store address.
    for i in range(n_rows):
        is_selected[i] = bin_ends[bin_indices[node_row_indices[i]]]
    for block in range(0, n_rows, 64):
        bits = compute_match_mask(is_selected, block, n_rows, 1, True)
        while bits:
            rows[np.uint64(n)] = node_row_indices[np.uint64(block + count_trailing_zeros(bits))]
            n, bits = n + 1, bits & (bits - 1)
    values = np.empty(n)
    gather_column_values(splitter.bins.table, column, rows[:n], values)
    for bin_index in range(MAX_ENTRIES):
        bin_ends[bin_index] = 0
    for i in range(n):
        bin_ends[bin_indices[rows[i]]] += 1
    for bin_index in range(1, MAX_ENTRIES):
        bin_ends[bin_index] += bin_ends[bin_index - 1]
    _sort_rows(rows[:n], values, np.empty(n, np.int64))
    return rows[:n]


@allocating
def create_bin_mask() -> Ints:
    bin_ends = np.empty(MAX_ENTRIES, np.int64)
    for bin_index in range(MAX_ENTRIES):
        bin_ends[bin_index] = 0
    return bin_ends
