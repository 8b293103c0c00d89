"""Column tables as balanced search trees, for the exports that evaluate trees from data."""

import numpy as np

from boostkit.data.schema import OTHER_CODE, Schema
from boostkit.export.column_tables import ColumnTable
from boostkit.export.score_terms import ScoreTerms
from boostkit.runtime.array_types import Floats
from boostkit.trees.forest import compute_offsets, unpack_forest
from boostkit.trees.packed_tree import CHILD, COLUMN, LEAF, THRESHOLD


def convert_tables(terms: ScoreTerms, schema: Schema) -> ScoreTerms:
    """Return one balanced search tree for each of `terms.tables`."""
    trees = [_pack_table(column, table, schema) for column, table in terms.tables.items()]
    starts = compute_offsets(np.array([len(tree) for tree in trees], np.int64))
    forest = unpack_forest(np.concatenate([[], *trees]), starts, terms.forest.values.shape[1])
    return ScoreTerms(forest, np.ones(len(trees)), {}, np.arange(len(trees)))


def _pack_table(column: int, table: ColumnTable, schema: Schema) -> Floats:
    thresholds, scores = table.thresholds, table.scores[:-1]
    if column in schema.categories:
        thresholds, scores = OTHER_CODE + np.arange(len(scores) - 1.0), np.roll(scores, 1, axis=0)
    is_step = np.diff(scores, axis=0).any(axis=1)
    thresholds = thresholds[is_step]
    values = np.vstack([scores[0], scores[1:][is_step], table.scores[-1]])
    # In a binary heap numbered from 1, in-order traversal alternates between leaves and splits.
    heap = np.arange(1, 2 * len(thresholds) + 2)
    ranks = np.frexp(2 * heap + 1)[0].argsort().argsort() // 2
    nodes = np.tile([LEAF, 0.0, 0, 0, 0, -1], (len(heap), 1))
    is_split = heap <= len(thresholds)
    nodes[is_split, COLUMN], nodes[is_split, THRESHOLD] = column, thresholds[ranks[is_split]]
    nodes[:, CHILD] = np.where(is_split, 2 * heap + 1, ranks)
    # The root separates missing values, and its left child is the top of the heap.
    root, missing_leaf = [column, np.inf, 0, 1, 0, -1], [LEAF, 0, 0, len(values) - 1, 0, -1]
    nodes = np.vstack([root, nodes[0], missing_leaf, nodes[1:]])
    return np.concatenate([[len(nodes), *values.shape], nodes.ravel(), values.ravel()])
