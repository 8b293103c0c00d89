"""Tables indexed by category code, whose lookups cost the same for any number of categories.

A table has a default entry, an entry for missing values, and one entry per code up to the greatest
listed one. OTHER_CODE and all greater codes use the default entry.
"""

import numpy as np

from boostkit.runtime.array_types import Bytes, Flags, Floats, Indices, Ints, Ints2D
from boostkit.runtime.jit import inlined, kernel
from boostkit.runtime.workspace import Workspace
from boostkit.trees.forest import Forest, compute_offsets

DEFAULT_ENTRY, MISSING_ENTRY, FIRST_CODE_ENTRY = range(3)
TABLE_START, TABLE_SIZE, BIT_INDEX, DEFAULT_RIGHT = range(4)
_SPLITS_PER_TABLE = 8


class SubsetBitsets(Workspace):
    """A split's bit is set in the entries that do not go to its default side.

    Eight splits on one column share a table of bytes, so that one lookup evaluates them all.
    """

    # Per subset split: TABLE_START, TABLE_SIZE, BIT_INDEX and DEFAULT_RIGHT.
    splits: Ints2D
    entries: Bytes


def list_table_entries(forest: Forest, nodes: Ints) -> tuple[Ints, Ints]:
    """Return an index into `nodes` and a table entry for each value that leaves a default side."""
    splits, codes = forest.gather_listed_codes(nodes)
    default_left = forest.subset_default_left[forest.extra[nodes]]
    missing_splits = np.flatnonzero(forest.missing_left[nodes] != default_left)
    entries = np.append(codes + FIRST_CODE_ENTRY, np.full(len(missing_splits), MISSING_ENTRY))
    return np.append(splits, missing_splits), entries


def compute_table_starts(tables: Ints, entries: Ints, n_tables: int) -> Ints:
    """Return the offsets of the smallest tables such that table tables[i] has entries[i]."""
    sizes = np.full(n_tables, FIRST_CODE_ENTRY)
    np.maximum.at(sizes, tables, entries + 1)
    return compute_offsets(sizes)


def mark_group_starts(sorted_keys: Ints, max_size: int) -> Flags:
    """Mark the first item of each group of at most `max_size` equal keys."""
    return (np.arange(len(sorted_keys)) - np.searchsorted(sorted_keys, sorted_keys)) % max_size == 0


def create_subset_bitsets(forest: Forest, nodes: Ints) -> SubsetBitsets:
    """Build the bitsets of the subset splits `nodes`, with one row of `splits` for each."""
    order = np.argsort(forest.column[nodes], kind="stable")
    is_first = mark_group_starts(forest.column[nodes[order]], _SPLITS_PER_TABLE)
    tables, bit_indices = np.empty((2, len(nodes)), np.int64)
    tables[order] = np.cumsum(is_first) - 1
    bit_indices[order] = np.arange(len(nodes)) - np.flatnonzero(is_first)[tables[order]]
    splits, entries = list_table_entries(forest, nodes)
    starts = compute_table_starts(tables[splits], entries, int(is_first.sum()))
    bits = np.zeros(starts[-1], np.uint8)
    np.add.at(bits, starts[tables][splits] + entries, (1 << bit_indices).astype(np.uint8)[splits])
    default_right = ~forest.subset_default_left[forest.extra[nodes]]
    fields = starts[tables], np.diff(starts)[tables], bit_indices, default_right
    return SubsetBitsets(splits=np.column_stack(fields), entries=bits)


def route_entries_right(bitsets: SubsetBitsets, subsets: Ints, entries: Ints) -> Ints:
    """Return `routes_right` of each split of `subsets`, for values given as table entries."""
    starts, sizes, bit_indices, default_right = bitsets.splits[subsets].T
    bits = bitsets.entries[starts + np.where(entries < sizes, entries, DEFAULT_ENTRY)]
    return (bits >> bit_indices & 1) ^ default_right


@inlined
def get_entry_index(value: float, table_size: int) -> np.uint32:
    """Return the entry of a category code or NaN. It is below `table_size` for every `value`."""
    is_listed = (value >= 0.0) & (value < table_size - FIRST_CODE_ENTRY)
    unlisted = DEFAULT_ENTRY if value == value else MISSING_ENTRY
    return np.uint32(
        np.int32(value if is_listed else unlisted - FIRST_CODE_ENTRY) + FIRST_CODE_ENTRY
    )


@kernel
def compute_entry_indices(values: Floats, table_size: int, indices: Indices) -> None:
    for i in range(len(indices)):
        indices[i] = get_entry_index(values[i], table_size)


@inlined
def routes_right(bitsets: SubsetBitsets, subset: int, value: float) -> int:
    """Return 1 if the split at index `subset` sends `value` right, else 0."""
    splits, row = bitsets.splits, np.uint64(subset)
    entry = splits[row, TABLE_START] + get_entry_index(value, splits[row, TABLE_SIZE])
    bit = bitsets.entries[np.uint64(entry)] >> splits[row, BIT_INDEX] & 1
    return bit ^ splits[row, DEFAULT_RIGHT]
