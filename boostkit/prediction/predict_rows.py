"""Predict one row at a time, in the same summation order as `predict_blocks`."""

import math

import numpy as np

from boostkit.data.bin_search import search_bin
from boostkit.prediction.category_lookup import get_entry_index
from boostkit.prediction.feature_block import compute_linear_features
from boostkit.prediction.node_traversal import traverse_trees
from boostkit.prediction.predictor import EnsemblePredictor
from boostkit.prediction.stump_tables import get_table_bounds
from boostkit.runtime.array_ops import clear, copy_into
from boostkit.runtime.array_types import Floats, Floats2D, Ints
from boostkit.runtime.jit import allocating, inlined, jit, lazy


@jit
def predict_rows(predictor: EnsemblePredictor, X: Floats2D, out: Floats) -> None:
    layout, stump_tables = predictor.node_arrays.layout, predictor.stump_tables
    block, columns = np.empty((layout.n_features, 1)), layout.selection.columns
    for row in range(len(X)):
        for feature_row in range(len(columns)):
            block[feature_row, 0] = X[row, columns[feature_row]]
        compute_linear_features(layout, block)
        scores = out[row * predictor.n_outputs : (row + 1) * predictor.n_outputs]
        copy_into(scores, stump_tables.base[: len(scores)])
        for group in range(len(stump_tables.groups.feature_rows)):
            value = block[stump_tables.groups.feature_rows[group], 0]
            (first, missing_bin) = get_table_bounds(stump_tables, group)
            bin_index = search_bin(stump_tables.groups.search_tables, group, value, missing_bin)
            _add_outputs(scores, stump_tables.step_values[first + bin_index])
        for table in range(len(stump_tables.category_feature_rows)):
            value = block[stump_tables.category_feature_rows[table], 0]
            first, stop = (
                stump_tables.category_starts[table],
                stump_tables.category_starts[table + 1],
            )
            entry = first + get_entry_index(value, stop - first)
            _add_outputs(scores, stump_tables.category_values[entry])
        if len(predictor.trees):
            _add_trees(predictor, predictor.trees, block, 0, scores)
        if is_near_tie(predictor, scores):
            predict_in_round_order(predictor, block, 0, scores)


@inlined
def _add_outputs(scores: Floats, outputs: Floats) -> None:
    for output in range(len(scores)):
        scores[output] += outputs[output]


@allocating
def _add_trees(
    predictor: EnsemblePredictor, trees: Ints, block: Floats2D, i: int, scores: Floats
) -> None:
    node_arrays, buffers = predictor.node_arrays, np.empty((2, len(trees)), np.uint32)
    nodes = buffers[0]
    for index in range(len(trees)):
        nodes[index] = node_arrays.roots[trees[index]]
    traverse_trees(node_arrays, block, i, nodes, buffers[1])
    for output in range(len(scores)):
        score = scores[output]
        for node in nodes:
            score += predictor.outputs[np.uint64(node_arrays.child[node]), output]
        scores[output] = score


@inlined
def is_near_tie(predictor: EnsemblePredictor, scores: Floats) -> bool:
    """Return whether the summation order of `scores` could change the predicted class."""
    if len(scores) == 1 or predictor.is_multi_label:
        n_near_zero = 0
        for output in range(len(scores)):
            n_near_zero += abs(scores[output]) <= predictor.tie_tolerance
        return n_near_zero > 0
    best = second = -math.inf
    for output in range(len(scores)):
        score = scores[output]
        smaller = score if score < best else best
        best, second = score if score > best else best, smaller if smaller > second else second
    return best - second <= predictor.tie_tolerance


@lazy
@allocating
def predict_in_round_order(
    predictor: EnsemblePredictor, block: Floats2D, i: int, scores: Floats
) -> None:
    """Sum the trees in round order, as training does, so that ties resolve identically."""
    clear(scores)
    _add_trees(predictor, predictor.rounds, block, i, scores)
