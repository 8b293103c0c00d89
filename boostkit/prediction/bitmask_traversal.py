"""Bitmask tree traversal (QuickScorer family): one SIMD operation per split and block of rows.

A split is the boundary between two adjacent leaves. Its mask selects the rows whose leaf is right
of that boundary: those right of its whole subtree, and those that reach the split and go right.
That is a blend of two masks of its ancestors. Bit b of the rows' leaf codes (bit plane b) is the
XOR of the masks of the boundaries at which bit b changes.
"""

import numpy as np

from boostkit.data.bin_search import search_bins
from boostkit.prediction.bitmask_intrinsics import (
    BLOCK_ROWS,
    WORD_BITS,
    blend_masks,
    extract_bit_mask,
    xor_masks,
)
from boostkit.prediction.category_lookup import (
    BIT_INDEX,
    TABLE_SIZE,
    TABLE_START,
    compute_entry_indices,
)
from boostkit.prediction.leaf_encoding import LeafEncoding
from boostkit.prediction.node_traversal import NodeArrays
from boostkit.prediction.split_conditions import create_split_conditions
from boostkit.prediction.threshold_groups import MISSING_BIN, ThresholdGroups
from boostkit.runtime.array_ops import allocate_aligned
from boostkit.runtime.array_types import Bytes, Flags, Floats2D, Indices, Indices2D, Ints, Ints2D
from boostkit.runtime.jit import allocating, inlined, jit, kernel, lazy, viewing
from boostkit.runtime.simd import compare_bytes_64, prefetch
from boostkit.runtime.workspace import Workspace
from boostkit.trees.forest import Forest, compute_offsets
from boostkit.trees.packed_tree import LEAF

# Node traversal is faster for larger trees.
MAX_BITMASK_LEAVES = 4096
# Mask indices: no rows, all rows, a flag (first word nonzero if any value is missing), the bit
# planes, the leaf boundaries, each threshold group's missing rows, the thresholds, the subsets with
# breakpoints, and the subsets that are looked up in bitsets.
_NONE, _ALL, _MISSING, _BIT_PLANES = range(4)
_BOUNDARIES = _BIT_PLANES + MAX_BITMASK_LEAVES.bit_length()
# The thresholds' masks can exceed the L2 cache, so they are prefetched this many splits ahead.
_PREFETCH_SPLITS = 64


class BitmaskPredictor(Workspace):
    groups: ThresholdGroups
    missing_offset: int
    threshold_offset: int
    subset_offset: int
    bitset_offset: int
    n_masks: int
    # The split nodes that use bitsets, sorted by table.
    bitset_nodes: Ints
    # The arguments of `blend_masks` for each split, from split_starts[tree]; then padding.
    splits: Indices2D
    split_starts: Ints
    # Mask indices to XOR: one list per subset, then from bit_starts[tree] one per bit plane.
    xor_operands: Indices
    xor_starts: Ints
    bit_starts: Ints


def create_bitmask_predictor(
    forest: Forest, node_arrays: NodeArrays, encoding: LeafEncoding, is_included: Flags
) -> BitmaskPredictor:
    """Build the bitmask operations of the included trees. Others get no splits or bit planes."""
    sizes = np.diff(forest.roots)
    n_splits, n_bits = sizes // 2 * is_included, encoding.n_bits * is_included
    nodes = np.flatnonzero(np.repeat(is_included, sizes) & (forest.column != LEAF))
    conditions = create_split_conditions(forest, node_arrays, nodes)
    groups, n_subsets = conditions.groups, len(conditions.xor_starts) - 1
    missing_offset = _BOUNDARIES + int(n_splits.max(initial=0)) + 1
    threshold_offset = missing_offset + len(groups.feature_rows)
    bitset_offset = threshold_offset + groups.starts[-1] + n_subsets
    # Only the used part of this upper bound is ever written, so the rest takes no memory.
    operands = np.empty(len(conditions.xor_operands) + n_splits @ n_bits + 1, np.uint32)
    operands[: len(conditions.xor_operands)] = threshold_offset + conditions.xor_operands
    bitmasks = BitmaskPredictor(
        groups=groups,
        missing_offset=missing_offset,
        threshold_offset=threshold_offset,
        subset_offset=bitset_offset - n_subsets,
        bitset_offset=bitset_offset,
        n_masks=bitset_offset + len(conditions.bitset_nodes),
        bitset_nodes=conditions.bitset_nodes,
        splits=np.zeros((len(nodes) + _PREFETCH_SPLITS, 5), np.uint32),
        split_starts=compute_offsets(n_splits),
        xor_operands=operands,
        xor_starts=np.append(conditions.xor_starts, np.zeros(n_bits.sum(), np.int64)),
        bit_starts=n_subsets + compute_offsets(n_bits),
    )
    if len(nodes):
        queue, split_indices, leaf_codes = np.empty((3, 2 * n_splits.max() + 1), np.int64)
        _fill_operations(
            bitmasks,
            node_arrays,
            (encoding.first, encoding.stop, encoding.code),
            (conditions.mask, conditions.flip_group, conditions.starts_right),
            (queue, split_indices, leaf_codes),
        )
    return bitmasks


@jit
def _fill_operations(
    bitmasks: BitmaskPredictor,
    node_arrays: NodeArrays,
    encoding: tuple[Ints, Ints, Ints],
    conditions: tuple[Ints, Ints, Flags],
    buffers: tuple[Ints, Ints, Ints],
) -> None:
    """Write the blends of each tree, and the XOR lists of its bit planes."""
    (first, stop, code), (mask, flip_group, starts_right) = encoding, conditions
    (queue, split_indices, leaf_codes), blends = buffers, bitmasks.splits
    feature_row, child, operands = node_arrays.feature_row, node_arrays.child, bitmasks.xor_operands
    for tree in range(len(node_arrays.roots) - 1):
        if not uses_bitmasks(bitmasks, tree):
            continue
        root, row = node_arrays.roots[tree], bitmasks.split_starts[tree]
        n_leaves, n_nodes, split = stop[root], node_arrays.roots[tree + 1] - root, row
        for node in range(root, root + n_nodes):
            split_indices[node - root] = split
            split += feature_row[node] != LEAF
        # Breadth-first order, so that a blend rarely depends on the previous one.
        queue[0], n_queued = root, 1
        for index in range(n_nodes):
            node = queue[index]
            if feature_row[node] == LEAF:
                leaf_codes[first[node]] = code[node]
                continue
            queue[n_queued], queue[n_queued + 1] = child[node], child[node] + 1
            split, n_queued = split_indices[node - root], n_queued + 2
            group = flip_group[split]
            blends[row, 0] = _BOUNDARIES + stop[child[node]]
            blends[row, 1] = bitmasks.threshold_offset + mask[split]
            blends[row, 2] = _NONE if group < 0 else bitmasks.missing_offset + group
            blends[row, 3 + starts_right[split]] = (
                _BOUNDARIES + first[node] if first[node] else _ALL
            )
            blends[row, 4 - starts_right[split]] = (
                _NONE if stop[node] == n_leaves else _BOUNDARIES + stop[node]
            )
            row += 1
        first_list = bitmasks.bit_starts[tree]
        for bit in range(bitmasks.bit_starts[tree + 1] - first_list):
            end = bitmasks.xor_starts[first_list + bit]
            for leaf in range(1, n_leaves):
                operands[end] = _BOUNDARIES + leaf
                end += (leaf_codes[leaf] ^ leaf_codes[leaf - 1]) >> bit & 1
            bitmasks.xor_starts[first_list + bit + 1] = end


@allocating
def allocate_masks(bitmasks: BitmaskPredictor) -> Ints2D:
    masks = allocate_aligned(bitmasks.n_masks, BLOCK_ROWS // WORD_BITS).view(np.int64)
    for word in range(BLOCK_ROWS // WORD_BITS):
        masks[_NONE, word], masks[_ALL, word] = 0, -1
    return masks


@lazy
@kernel
def compute_threshold_masks(
    bitmasks: BitmaskPredictor, block: Floats2D, bin_indices: Bytes, masks: Ints2D
) -> None:
    """Compute the row masks of each threshold, group's missing values and XOR of thresholds."""
    groups, masks[_MISSING, 0] = bitmasks.groups, 0
    for group in range(len(groups.feature_rows)):
        values = block[groups.feature_rows[group], : len(bin_indices)]
        search_bins(groups.search_tables, group, values, MISSING_BIN, bin_indices)
        for offset in range(0, len(bin_indices), WORD_BITS):
            word = compare_bytes_64(bin_indices, offset, MISSING_BIN)
            masks[bitmasks.missing_offset + group, offset // WORD_BITS] = word
            masks[_MISSING, 0] |= word
        first = bitmasks.threshold_offset + groups.starts[group]
        n_thresholds = groups.starts[group + 1] - groups.starts[group]
        _compute_bin_masks(bin_indices, masks, first, n_thresholds)
    for subset in range(bitmasks.bitset_offset - bitmasks.subset_offset):
        xor_masks(masks, bitmasks.subset_offset + subset, _get_xor_operands(bitmasks, subset))


@lazy
@kernel
def compute_bitset_masks(
    bitmasks: BitmaskPredictor,
    node_arrays: NodeArrays,
    block: Floats2D,
    indices: Indices,
    entries: Bytes,
    masks: Ints2D,
) -> None:
    """Compute the row masks of `bitset_nodes`. `indices` and `entries` are per-row buffers."""
    splits, loaded_start = node_arrays.bitsets.splits, -1
    for index in range(len(bitmasks.bitset_nodes)):
        node = bitmasks.bitset_nodes[index]
        split = splits[node_arrays.subset[node]]
        if split[TABLE_START] != loaded_start:
            loaded_start = split[TABLE_START]
            compute_entry_indices(block[node_arrays.feature_row[node]], split[TABLE_SIZE], indices)
            table = node_arrays.bitsets.entries[loaded_start:]
            for i in range(len(entries)):
                entries[i] = table[indices[i]]
        for offset in range(0, len(entries), WORD_BITS):
            word = extract_bit_mask(entries, offset, 1 << split[BIT_INDEX])
            masks[bitmasks.bitset_offset + index, offset // WORD_BITS] = word


@inlined
def _compute_bin_masks(bin_indices: Bytes, masks: Ints2D, first: int, n_thresholds: int) -> None:
    """Set masks[first + b] to the rows with a bin index above b, comparing from the lowest bit."""
    blend_masks(masks, first, _NONE, None, _NONE, _NONE)
    bit = 1
    while bit <= n_thresholds:
        for offset in range(0, len(bin_indices), WORD_BITS):
            masks[_BIT_PLANES, offset // WORD_BITS] = extract_bit_mask(bin_indices, offset, bit)
        for row in range(first, first + min(bit, n_thresholds - bit)):
            blend_masks(masks, row + bit, _BIT_PLANES, None, row, _NONE)
        for row in range(first, first + bit):
            blend_masks(masks, row, _BIT_PLANES, None, _ALL, row)
        bit *= 2


@viewing
def _get_xor_operands(bitmasks: BitmaskPredictor, list_index: int) -> Indices:
    starts = bitmasks.xor_starts
    return bitmasks.xor_operands[starts[list_index] : starts[list_index + 1]]


@inlined
def uses_bitmasks(bitmasks: BitmaskPredictor, tree: int) -> bool:
    return bitmasks.split_starts[tree] < bitmasks.split_starts[tree + 1]


@kernel
def evaluate_tree_masks(bitmasks: BitmaskPredictor, tree: int, masks: Ints2D) -> None:
    """Compute the bit planes of the leaf codes of `tree`; `get_bit_planes` returns them."""
    splits = bitmasks.splits[bitmasks.split_starts[tree] : bitmasks.split_starts[tree + 1]]
    upcoming = bitmasks.splits[bitmasks.split_starts[tree] + _PREFETCH_SPLITS :]
    if masks[_MISSING, 0]:
        for i in range(len(splits)):
            prefetch(masks, upcoming[i, 1] * (BLOCK_ROWS // 8))
            blend_masks(masks, splits[i, 0], splits[i, 1], splits[i, 2], splits[i, 3], splits[i, 4])
    else:
        for i in range(len(splits)):
            prefetch(masks, upcoming[i, 1] * (BLOCK_ROWS // 8))
            blend_masks(masks, splits[i, 0], splits[i, 1], None, splits[i, 3], splits[i, 4])
    first = bitmasks.bit_starts[tree]
    n_bits = bitmasks.bit_starts[tree + 1] - bitmasks.bit_starts[tree]
    for bit in range(n_bits):
        xor_masks(masks, _BIT_PLANES + bit, _get_xor_operands(bitmasks, first + bit))


@viewing
def get_bit_planes(bitmasks: BitmaskPredictor, tree: int, masks: Ints2D) -> Ints2D:
    """Return one mask per leaf code bit, after `evaluate_tree_masks` has run on `tree`."""
    starts = bitmasks.bit_starts
    return masks[_BIT_PLANES : _BIT_PLANES + starts[tree + 1] - starts[tree]]
