"""Predict one block of rows whose features have been loaded."""

from typing import NamedTuple

import numpy as np

from boostkit.data.bin_search import search_bins
from boostkit.prediction.bitmask_intrinsics import (
    BLOCK_ROWS,
    MAX_TABLE_SIZE,
    WORD_BITS,
    add_selected,
    add_table_entries,
    decode_bit_planes,
)
from boostkit.prediction.bitmask_traversal import (
    allocate_masks,
    compute_bitset_masks,
    compute_threshold_masks,
    evaluate_tree_masks,
    get_bit_planes,
    uses_bitmasks,
)
from boostkit.prediction.category_lookup import compute_entry_indices
from boostkit.prediction.feature_block import allocate_block
from boostkit.prediction.node_traversal import traverse_trees
from boostkit.prediction.predict_rows import is_near_tie, predict_in_round_order
from boostkit.prediction.predictor import VECTOR_SIZE, EnsemblePredictor
from boostkit.prediction.stump_tables import add_by_linear_scan, get_table_bounds
from boostkit.prediction.tree_batches import (
    BATCH_TREES,
    add_batch_x1,
    add_batch_x8,
    transpose_bit_planes,
)
from boostkit.runtime.array_ops import allocate_aligned, clear, copy_into
from boostkit.runtime.array_types import Bytes, Floats2D, Indices, Ints, Ints2D
from boostkit.runtime.jit import allocating, inlined, kernel, lazy
from boostkit.runtime.simd import add_float64x1, add_float64x8
from boostkit.runtime.workspace import flattened


class PredictionBuffers(NamedTuple):
    """The scratch buffers of one worker thread."""

    block: Floats2D
    masks: Ints2D
    bin_indices: Bytes
    codes: Indices
    active: Indices
    totals: Floats2D
    batch_codes: Bytes
    batch_starts: Ints


@allocating
def create_buffers(predictor: EnsemblePredictor, n_rows: int) -> PredictionBuffers:
    return PredictionBuffers(
        allocate_block(predictor.node_arrays.layout, n_rows),
        allocate_masks(predictor.bitmasks),
        np.empty(n_rows, np.uint8),
        np.empty(n_rows, np.uint32),
        np.empty(n_rows, np.uint32),
        allocate_aligned(n_rows, predictor.outputs.shape[1]),
        np.empty(BATCH_TREES * BLOCK_ROWS, np.uint8),
        np.empty(BATCH_TREES, np.int64),
    )


@inlined
def round_up_to_words(n_rows: int) -> int:
    """Round `n_rows` up to a multiple of 64: predicting stale rows is faster than a scalar tail."""
    return (n_rows + WORD_BITS - 1) & -WORD_BITS


@kernel
def compute_split_masks(
    predictor: EnsemblePredictor, buffers: PredictionBuffers, n_rows: int
) -> None:
    """Compute the row masks that all trees share, for a block of `n_rows` rows."""
    if len(predictor.trees):
        bin_indices = buffers.bin_indices[: round_up_to_words(n_rows)]
        compute_threshold_masks(predictor.bitmasks, buffers.block, bin_indices, buffers.masks)
        indices, node_arrays = buffers.codes[: len(bin_indices)], predictor.node_arrays
        compute_bitset_masks(
            predictor.bitmasks, node_arrays, buffers.block, indices, bin_indices, buffers.masks
        )


@lazy
@kernel
def predict_block(predictor: EnsemblePredictor, buffers: PredictionBuffers, out: Floats2D) -> None:
    """Write Σ α h for each row to `out`. `compute_split_masks` must have run on the block."""
    bin_indices = buffers.bin_indices[: round_up_to_words(len(out))]
    _initialize_from_stumps(predictor, buffers.block, bin_indices, buffers.totals)
    if len(predictor.stump_tables.category_feature_rows):
        indices = buffers.codes[: len(bin_indices)]
        _add_category_tables(predictor, buffers.block, indices, buffers.totals)
    if len(predictor.trees):
        _add_trees(predictor, buffers, len(out))
    _write_scores(predictor, buffers.block, buffers.totals, out)


@lazy
@kernel
def _add_trees(predictor: EnsemblePredictor, buffers: PredictionBuffers, n_rows: int) -> None:
    n_batched = len(predictor.trees) // BATCH_TREES * BATCH_TREES * predictor.uses_batches
    for first in range(0, n_batched, BATCH_TREES):
        _add_tree_batch(predictor, first, buffers, round_up_to_words(n_rows))
    for tree in predictor.trees[n_batched:]:
        add_tree(predictor, tree, buffers, n_rows, buffers.totals)


@inlined
def _add_tree_batch(
    predictor: EnsemblePredictor, first: int, buffers: PredictionBuffers, n_rows: int
) -> None:
    """Add predictor.trees[first : first + BATCH_TREES] to `buffers.totals`."""
    codes, starts, totals = buffers.batch_codes, buffers.batch_starts, buffers.totals
    for slot in range(BATCH_TREES):
        tree = predictor.trees[first + slot]
        starts[slot] = predictor.output_starts[tree]
        evaluate_tree_masks(predictor.bitmasks, tree, buffers.masks)
        transpose_bit_planes(codes, slot, get_bit_planes(predictor.bitmasks, tree, buffers.masks))
    if predictor.n_outputs == 1:
        add_batch_x1(totals, n_rows, 0, predictor.outputs, starts, codes)
    else:
        for column in range(0, totals.shape[1], VECTOR_SIZE):
            add_batch_x8(totals, n_rows, column, predictor.outputs, starts, codes)


@inlined
def add_tree(
    predictor: EnsemblePredictor,
    tree: int,
    buffers: PredictionBuffers,
    n_rows: int,
    totals: Floats2D,
) -> None:
    first, stop = predictor.output_starts[tree], predictor.output_starts[tree + 1]
    if predictor.n_outputs == 1 and stop - first == 2 and uses_bitmasks(predictor.bitmasks, tree):
        # A tree with two distinct outputs has a 1-bit leaf code and needs no table lookup.
        evaluate_tree_masks(predictor.bitmasks, tree, buffers.masks)
        if_false, if_true = predictor.outputs[first, 0], predictor.outputs[first + 1, 0]
        words = get_bit_planes(predictor.bitmasks, tree, buffers.masks)[0]
        for word in range(round_up_to_words(n_rows) // WORD_BITS):
            add_selected(totals, word * WORD_BITS, words[word], if_true, if_false)
    else:
        compute_leaf_codes(predictor, tree, buffers, round_up_to_words(n_rows))
        codes = buffers.codes[: round_up_to_words(n_rows)]
        _add_table_rows(totals, predictor.outputs[first:], stop - first, codes)


@inlined
def _initialize_from_stumps(
    predictor: EnsemblePredictor, block: Floats2D, bin_indices: Bytes, totals: Floats2D
) -> None:
    stump_tables = predictor.stump_tables
    groups = predictor.stump_tables.groups
    flat = flattened(totals[: len(bin_indices)])
    if predictor.n_outputs == 1:
        base = stump_tables.base[0]
        for i in range(len(flat)):
            flat[i] = base
    else:
        clear(flat)
        for offset in range(0, totals.shape[1], VECTOR_SIZE):
            for i in range(len(bin_indices)):
                add_float64x8(flat, i * totals.shape[1] + offset, stump_tables.base, offset)
    for group in range(len(groups.feature_rows)):
        first, missing_bin = get_table_bounds(stump_tables, group)
        values = block[groups.feature_rows[group], : len(bin_indices)]
        if missing_bin <= stump_tables.max_linear_scan_bins:
            add_by_linear_scan(stump_tables, group, values, flat)
        else:
            search_bins(groups.search_tables, group, values, missing_bin, bin_indices)
            _add_table_rows(totals, stump_tables.step_values[first:], missing_bin + 1, bin_indices)


@lazy
@kernel
def _add_category_tables(
    predictor: EnsemblePredictor, block: Floats2D, indices: Indices, totals: Floats2D
) -> None:
    stump_tables, starts = predictor.stump_tables, predictor.stump_tables.category_starts
    for table in range(len(starts) - 1):
        size = starts[table + 1] - starts[table]
        compute_entry_indices(block[stump_tables.category_feature_rows[table]], size, indices)
        _add_table_rows(totals, stump_tables.category_values[starts[table] :], size, indices)


@kernel
def compute_leaf_codes(
    predictor: EnsemblePredictor, tree: int, buffers: PredictionBuffers, n_rows: int
) -> None:
    """Fill buffers.codes[:n_rows] with each row's index into the outputs of `tree`."""
    codes, node_arrays = buffers.codes[:n_rows], predictor.node_arrays
    if uses_bitmasks(predictor.bitmasks, tree):
        evaluate_tree_masks(predictor.bitmasks, tree, buffers.masks)
        for offset in range(0, n_rows, WORD_BITS):
            decode_bit_planes(
                codes, offset, get_bit_planes(predictor.bitmasks, tree, buffers.masks)
            )
        return
    for i in range(n_rows):
        codes[i] = node_arrays.roots[tree]
    traverse_trees(node_arrays, buffers.block, -1, codes, buffers.active)
    for i in range(n_rows):
        codes[i] = node_arrays.child[codes[i]] - predictor.output_starts[tree]


@inlined
def _add_table_rows(
    totals: Floats2D, table: Floats2D, n_entries: int, codes: Bytes | Indices
) -> None:
    """Add table[codes[i]] to totals[i] for each row i."""
    width = totals.shape[1]
    if width == 1 and n_entries <= MAX_TABLE_SIZE:
        for offset in range(0, len(codes), WORD_BITS):
            add_table_entries(totals, offset, table, codes, n_entries)
    elif width == 1:
        for i in range(len(codes)):
            add_float64x1(totals, i, table, codes[i])
    else:
        for offset in range(0, width, VECTOR_SIZE):
            for i in range(len(codes)):
                add_float64x8(totals, i * width + offset, table, codes[i] * width + offset)


@kernel
def _write_scores(
    predictor: EnsemblePredictor, block: Floats2D, totals: Floats2D, out: Floats2D
) -> None:
    """Copy `totals` to `out`, and recompute near-tied rows in round order."""
    if predictor.n_outputs == 1:
        scores, n_near_ties = flattened(out), 0
        copy_into(scores, flattened(totals)[: len(scores)])
        for i in range(len(scores)):
            n_near_ties += abs(scores[i]) <= predictor.tie_tolerance
        if not n_near_ties:
            return
    for i in range(len(out)):
        copy_into(out[i], totals[i, : predictor.n_outputs])
        if is_near_tie(predictor, out[i]):
            predict_in_round_order(predictor, block, i, out[i])
