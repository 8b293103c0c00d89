"""Prune redundant splits, and assign a Gray code to each distinct leaf output of a tree."""

from typing import NamedTuple

import numpy as np

from boostkit.runtime.array_types import Flags, Floats, Floats2D, Ints
from boostkit.runtime.jit import jit
from boostkit.trees.distinct_ranges import find_distinct_values
from boostkit.trees.forest import Forest, compute_offsets
from boostkit.trees.packed_tree import LEAF


class LeafEncoding(NamedTuple):
    """Per-node arrays, with each tree's leaves indexed from left to right.

    Attributes:
        first, stop: The node's subtree has the leaves in [first, stop).
        code: The index of a leaf's output among its tree's distinct outputs, as a Gray code, so
            that the codes of adjacent leaves usually differ in one bit.
        n_bits: Per tree, the number of bits in a code.
    """

    first: Ints
    stop: Ints
    code: Ints
    n_bits: Ints


def prune_forest(forest: Forest) -> Forest:
    """Return an equivalent forest without the splits whose leaves all have the same output."""
    is_split, child = forest.column != LEAF, forest.child.copy()
    if forest.values.shape[1] == 1 and _has_many_duplicates(values := forest.values[:, 0]):
        # Adding 0 turns −0 into 0.
        rows, inverse = find_distinct_values(values + 0.0, np.zeros(len(values), np.int64))
        child[~is_split] = rows[inverse][child[~is_split]]
    node_mask = np.ones(len(child), np.bool_)
    _merge_equal_leaves(is_split, child, forest.values, node_mask)
    if node_mask.all():
        return forest._replace(child=child)
    new_index = compute_offsets(node_mask)
    child[is_split] = new_index[child[is_split]]
    return forest._replace(
        roots=new_index[forest.roots],
        column=np.where(is_split, forest.column, LEAF)[node_mask],
        threshold=forest.threshold[node_mask],
        missing_left=forest.missing_left[node_mask],
        child=child[node_mask],
        cover=forest.cover[node_mask],
        extra=forest.extra[node_mask],
    )


def _has_many_duplicates(values: Floats) -> bool:
    """Giving a few equal outputs one leaf code takes longer than it saves."""
    ordered = np.sort(values)
    return bool(np.count_nonzero(ordered[1:] == ordered[:-1]) >= len(values) // 8)


@jit
def _merge_equal_leaves(is_split: Flags, child: Ints, values: Floats2D, node_mask: Flags) -> None:
    for node in range(len(child) - 1, -1, -1):
        left, right = child[node], child[node] + 1
        has_leaves = is_split[node] and not is_split[left] and not is_split[right]
        if has_leaves and (
            child[left] == child[right]
            or (values.shape[1] == 1 and values[child[left], 0] == values[child[right], 0])
        ):
            is_split[node], child[node] = False, child[left]
            node_mask[left] = node_mask[right] = False


def encode_leaves(forest: Forest) -> LeafEncoding:
    first, stop, code, ordered_leaves = np.zeros((4, len(forest.child)), np.int64)
    encoding = LeafEncoding(first, stop, code, np.zeros(len(forest.roots) - 1, np.int64))
    output_indices = np.full(len(forest.values), -1)
    _fill_encoding(
        forest.roots, forest.column, forest.child, tuple(encoding), ordered_leaves, output_indices
    )
    return encoding


@jit
def _fill_encoding(
    roots: Ints,
    column: Ints,
    child: Ints,
    encoding: tuple[Ints, ...],
    ordered_leaves: Ints,
    output_indices: Ints,
) -> None:
    first, stop, code, n_bits = encoding
    for node in range(len(child) - 1, -1, -1):
        stop[node] = 1 if column[node] == LEAF else stop[child[node]] + stop[child[node] + 1]
    n_outputs_seen = 0
    for tree in range(len(n_bits)):
        for node in range(roots[tree], roots[tree + 1]):
            if column[node] == LEAF:
                ordered_leaves[first[node]] = node
            else:
                left = child[node]
                first[left], first[left + 1] = first[node], first[node] + stop[left]
            stop[node] += first[node]
        tree_offset = n_outputs_seen
        for node in ordered_leaves[: stop[roots[tree]]]:
            if output_indices[child[node]] < tree_offset:
                output_indices[child[node]], n_outputs_seen = n_outputs_seen, n_outputs_seen + 1
            output_index = output_indices[child[node]] - tree_offset
            code[node] = output_index ^ (output_index >> 1)
            n_bits[tree] += output_index >> n_bits[tree]
