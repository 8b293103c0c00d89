"""A tree as one flat float64 array, the form in which a compiled learner returns it.

    n_nodes, n_values, n_outputs | the nodes | the values | the extras

A node has NODE_SIZE fields. A split's children are CHILD and CHILD + 1, and come after it. A
leaf's CHILD is its row of the values. COVER is the node's fraction of the initial weight.

    COLUMN ≥ 0, EXTRA < 0    x <= THRESHOLD goes left
    COLUMN ≥ 0, EXTRA ≥ 0    a subset of categories, in one of two forms, from EXTRA on:
        bitset               8 words of 32 bits. A code's bit sends it left. Bit 255 also serves
                             code −1 (rare or unseen) and every greater code.
        list                 DEFAULT_LEFT_LIST or DEFAULT_RIGHT_LIST, n, and n increasing codes,
                             which go to the side that is not the default.
    COLUMN = LINEAR          the extras from EXTRA on are n, and n × (column, coefficient, center):
                             Σ coefficient · (x − center) <= THRESHOLD goes left; a missing x adds 0
    COLUMN = LEAF
"""

import numpy as np

from boostkit.runtime.array_ops import copy_into
from boostkit.runtime.array_types import Floats, Floats2D, Indices
from boostkit.runtime.jit import allocating, kernel, lazy, viewing

HEADER_SIZE = 3
COLUMN, THRESHOLD, MISSING_LEFT, CHILD, COVER, EXTRA, NODE_SIZE = range(7)
LEAF, LINEAR = -1, -2
SUBSET_WORDS = 8
# The first extra of a list. The words of a bitset are never negative.
DEFAULT_RIGHT_LIST, DEFAULT_LEFT_LIST = -1, -2
MAX_BITSET_CATEGORIES = 32 * SUBSET_WORDS - 1


@allocating
def pack_tree(nodes: Floats2D, values: Floats2D, extras: Floats) -> Floats:
    """Pack a tree into the flat array that a compiled learner returns.

    Args:
        nodes: Shape (n_nodes, NODE_SIZE or more), root first. Further columns are ignored.
        values: Leaf outputs, of shape (n_values, n_outputs).
        extras: The category bitsets and linear terms that the nodes' EXTRA fields index.

    Returns:
        A float64 array: the header, then the nodes, the values and the extras.
    """
    n_values, n_outputs = values.shape
    value_offset = HEADER_SIZE + NODE_SIZE * len(nodes)
    packed = np.empty(value_offset + values.size + len(extras))
    packed[0], packed[1], packed[2] = len(nodes), n_values, n_outputs
    for node in range(len(nodes)):
        copy_into(packed[HEADER_SIZE + NODE_SIZE * node :], nodes[node, :NODE_SIZE])
    for row in range(n_values):
        copy_into(packed[value_offset + row * n_outputs :], values[row])
    copy_into(packed[value_offset + values.size :], extras)
    return packed


@lazy
@kernel
def write_subset(extras: Floats, codes: Indices, default_left: bool, n_categories: int) -> int:
    """Write a categorical split whose `codes` leave the default side.

    Args:
        extras: The output, with room for SUBSET_WORDS and for 2 + len(codes) numbers.
        codes: Increasing category codes.
        default_left: Whether all other codes, including OTHER_CODE, go left.
        n_categories: The column's number of categories, which selects a bitset or a list.

    Returns:
        The number of extras written.
    """
    if n_categories > MAX_BITSET_CATEGORIES:
        extras[0], extras[1] = DEFAULT_LEFT_LIST if default_left else DEFAULT_RIGHT_LIST, len(codes)
        copy_into(extras[2:], codes)
        return 2 + len(codes)
    for word in range(SUBSET_WORDS):
        extras[word] = 0xFFFFFFFF if default_left else 0
    for code in codes:
        extras[code >> 5] = int(extras[code >> 5]) ^ (1 << (code & 31))
    return SUBSET_WORDS


@viewing
def packed_node(packed: Floats, node: int) -> Floats:
    """Return a writable view of the NODE_SIZE fields of node `node` in the tree `packed`."""
    return packed[HEADER_SIZE + NODE_SIZE * node : HEADER_SIZE + NODE_SIZE * (node + 1)]


@viewing
def packed_extras(packed: Floats) -> Floats:
    """Return a writable view of the category bitsets and linear terms in the tree `packed`."""
    return packed[int(HEADER_SIZE + NODE_SIZE * packed[0] + packed[1] * packed[2]) :]
