"""Node-by-node tree traversal on a feature block (see `feature_block`)."""

import numpy as np

from boostkit.prediction.category_lookup import SubsetBitsets, create_subset_bitsets, routes_right
from boostkit.prediction.feature_block import FeatureBlockLayout, create_block_layout
from boostkit.runtime.array_types import Flags, Floats, Floats2D, Indices, Ints
from boostkit.runtime.jit import inlined, kernel
from boostkit.runtime.workspace import Workspace
from boostkit.trees.forest import Forest
from boostkit.trees.packed_tree import LEAF


class NodeArrays(Workspace):
    """A forest's nodes for compiled code, with columns mapped to the rows of a feature block."""

    layout: FeatureBlockLayout
    roots: Ints
    feature_row: Ints
    threshold: Floats
    missing_left: Flags
    child: Ints
    # A subset split's row of `bitsets.splits`, or else −1.
    subset: Ints
    bitsets: SubsetBitsets


def create_node_arrays(forest: Forest, n_columns: int) -> NodeArrays:
    layout = create_block_layout(forest, n_columns)
    subset, subset_splits = np.full(len(forest.column), -1), forest.find_subset_splits()
    subset[subset_splits] = np.arange(len(subset_splits))
    return NodeArrays(
        layout=layout,
        roots=forest.roots,
        feature_row=layout.node_feature_rows,
        threshold=forest.threshold,
        missing_left=forest.missing_left,
        child=forest.child,
        subset=subset,
        bitsets=create_subset_bitsets(forest, subset_splits),
    )


@inlined
def get_child(node_arrays: NodeArrays, node: int, block: Floats2D, i: int) -> int:
    """Return the child of `node` that row `i` of the block goes to."""
    index = np.uint64(node)
    value = block[np.uint64(node_arrays.feature_row[index]), i]
    if node_arrays.subset[index] >= 0:
        goes_right = routes_right(node_arrays.bitsets, node_arrays.subset[index], value)
        return node_arrays.child[index] + goes_right
    is_missing_right = (value != value) & ~node_arrays.missing_left[index]
    return node_arrays.child[index] + ((value > node_arrays.threshold[index]) | is_missing_right)


@kernel
def traverse_trees(
    node_arrays: NodeArrays, block: Floats2D, row: int, nodes: Indices, active: Indices
) -> None:
    """Advance each entry of `nodes` to its leaf for `row`, or nodes[i] for row i if `row` is −1.

    Advancing one level at a time overlaps the memory reads. `active` is a buffer as long as
    `nodes`.
    """
    n_active = 0
    for i in range(len(nodes)):
        active[np.uint64(n_active)] = i
        n_active += node_arrays.feature_row[nodes[i]] != LEAF
    while n_active:
        previous, n_active = active[:n_active], 0
        for i in previous:
            nodes[i] = node = np.uint32(
                get_child(node_arrays, nodes[i], block, i if row < 0 else row)
            )
            active[np.uint64(n_active)] = i
            n_active += node_arrays.feature_row[node] != LEAF
