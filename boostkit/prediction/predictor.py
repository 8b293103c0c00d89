"""Prepare a forest for prediction: lookup tables for stumps, bitmasks or node arrays for trees."""

import numpy as np

from boostkit.prediction.bitmask_intrinsics import BLOCK_ROWS, MAX_TABLE_SIZE, WORD_BITS
from boostkit.prediction.bitmask_traversal import (
    MAX_BITMASK_LEAVES,
    BitmaskPredictor,
    create_bitmask_predictor,
)
from boostkit.prediction.leaf_encoding import encode_leaves, prune_forest
from boostkit.prediction.node_traversal import NodeArrays, create_node_arrays
from boostkit.prediction.stump_tables import (
    StumpLookupTables,
    create_stump_tables,
    select_mergeable_trees,
)
from boostkit.prediction.tree_batches import BATCH_TREES, CODE_BITS
from boostkit.runtime.array_types import Floats, Floats2D, Ints
from boostkit.runtime.jit import jit
from boostkit.runtime.simd_permute import has_avx512
from boostkit.runtime.workspace import Workspace
from boostkit.trees.forest import Forest, compute_offsets
from boostkit.trees.packed_tree import LEAF

VECTOR_SIZE = 8
# Merging stumps rounds every score to the precision of the largest possible absolute score, so it
# is disabled above this bound.
_MAX_MERGED_SCORE = 2.0**20


class EnsemblePredictor(Workspace):
    node_arrays: NodeArrays
    stump_tables: StumpLookupTables
    bitmasks: BitmaskPredictor
    # The indices of all trees, and of those that are not merged into `stump_tables`.
    rounds: Ints
    trees: Ints
    # Whether a block adds `trees` with `tree_batches`.
    uses_batches: bool
    n_outputs: int
    # α h by tree and leaf code, from output_starts[tree]. Multiple outputs are padded to a multiple
    # of VECTOR_SIZE. Rows of zeros follow the last tree's.
    outputs: Floats2D
    output_starts: Ints
    # An upper bound on the rounding error from merging stumps; negative if none are merged.
    tie_tolerance: float
    # Whether a tie is any score of 0, as opposed to two equal maxima.
    is_multi_label: bool = False
    cost_per_row: int
    block_rows: int


def create_predictor(
    forest: Forest, alphas: Floats, n_columns: int, *, merge_stumps: bool
) -> EnsemblePredictor:
    """Build a predictor. Merging single-feature trees changes the summation order of the rounds."""
    forest, n_outputs = prune_forest(forest), forest.values.shape[1]
    encoding, sizes = encode_leaves(forest), np.diff(forest.roots)
    starts, child = compute_offsets(1 << encoding.n_bits), forest.child.copy()
    width = -(-n_outputs // VECTOR_SIZE) * VECTOR_SIZE if n_outputs > 1 else 1
    outputs, tree_bounds = np.zeros((starts[-1] + MAX_TABLE_SIZE, width)), np.zeros(len(sizes))
    nodes = forest.roots, forest.column, encoding.code, child
    _fill_outputs(nodes, forest.values, alphas.copy(), starts, outputs, tree_bounds)

    node_arrays = create_node_arrays(forest._replace(child=child), n_columns)
    score_bound = np.minimum(tree_bounds, _MAX_MERGED_SCORE).sum()
    is_merged = np.zeros(len(sizes), np.bool_)
    if merge_stumps and score_bound < _MAX_MERGED_SCORE:
        is_merged = select_mergeable_trees(node_arrays)
    stump_tables = create_stump_tables(forest, node_arrays, np.flatnonzero(is_merged), outputs)
    trees, fits_bitmasks = np.flatnonzero(~is_merged), sizes < 2 * MAX_BITMASK_LEAVES
    n_additions = np.maximum(sizes // 2 * is_merged, 1).sum()
    n_tables = len(stump_tables.groups.feature_rows) + len(stump_tables.category_feature_rows)
    n_lookups = (n_tables + len(trees)) * -(-n_outputs // VECTOR_SIZE)
    traversal_cost = np.minimum(sizes[trees] // 256, 64).sum()
    return EnsemblePredictor(
        node_arrays=node_arrays,
        stump_tables=stump_tables,
        bitmasks=create_bitmask_predictor(
            forest, node_arrays, encoding, fits_bitmasks & ~is_merged
        ),
        uses_batches=all(fits_bitmasks) and _are_batches_faster(encoding.n_bits[trees], n_outputs),
        rounds=np.arange(len(sizes)),
        trees=trees,
        cost_per_row=2 * node_arrays.layout.n_features + n_lookups + traversal_cost,
        # Short blocks fit in the L1 cache, but bitmasks require BLOCK_ROWS rows.
        block_rows=BLOCK_ROWS if len(trees) else 2 * WORD_BITS,
        n_outputs=n_outputs,
        outputs=outputs,
        output_starts=starts,
        tie_tolerance=2.0**-49 * n_additions * score_bound if is_merged.any() else -1.0,
    )


def _are_batches_faster(n_bits: Ints, n_outputs: int) -> bool:
    """One tree at a time is faster if its outputs fit in vector registers."""
    if len(n_bits) < BATCH_TREES or n_bits.max() > CODE_BITS:
        return False
    return n_outputs > 1 or bool(n_bits.mean() > (6 if has_avx512() else 3))


@jit
def _fill_outputs(
    nodes: tuple[Ints, Ints, Ints, Ints],
    values: Floats2D,
    alphas: Floats,
    starts: Ints,
    outputs: Floats2D,
    tree_bounds: Floats,
) -> None:
    """Fill `outputs`, point each leaf's `child` at its row, and find each tree's max |α h|."""
    roots, column, code, child = nodes
    for tree in range(len(alphas)):
        bound = 0.0
        for node in range(roots[tree], roots[tree + 1]):
            if column[node] == LEAF:
                source, child[node] = child[node], starts[tree] + code[node]
                for output in range(values.shape[1]):
                    outputs[child[node], output] = value = alphas[tree] * values[source, output]
                    bound = max(bound, abs(value))
        tree_bounds[tree] = bound
