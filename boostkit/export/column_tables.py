"""The sum of the trees that split only one column, as a lookup table."""

from typing import NamedTuple

import numpy as np

from boostkit.data.schema import OTHER_CODE, Schema
from boostkit.runtime.array_types import Floats, Floats2D, Ints
from boostkit.trees.category_routing import is_other_missing
from boostkit.trees.forest import Forest, concatenate_ranges
from boostkit.trees.packed_tree import LEAF, LINEAR

NO_COLUMN, SEVERAL_COLUMNS = LEAF, LINEAR


class ColumnTable(NamedTuple):
    """A piecewise constant function of one column.

    Attributes:
        thresholds: distinct and ascending; empty for a categorical column.
        scores: by interval or category code, and by output. The last row is for a missing value,
            and in a categorical column the row before it is for other values.
    """

    thresholds: Floats
    scores: Floats2D


def find_tree_columns(forest: Forest) -> Ints:
    """Return the only column that each tree splits, or NO_COLUMN, or SEVERAL_COLUMNS."""
    roots = forest.roots[:-1]
    root_columns = forest.column[roots]
    differs = forest.column != np.repeat(root_columns, np.diff(forest.roots))
    is_mixed = np.logical_or.reduceat(differs & (forest.column != LEAF), roots)
    return np.where(is_mixed, SEVERAL_COLUMNS, root_columns)


def build_column_table(
    forest: Forest, alphas: Floats, schema: Schema, column: int, trees: Ints
) -> ColumnTable:
    """Sum α h over `trees`, which split no column but `column`.

    Each entry is summed in the order of `trees`, so it rounds as the sum over rounds does.
    """
    if column in schema.categories:
        other = np.nan if is_other_missing(schema, column) else OTHER_CODE
        thresholds = np.empty(0)
        values = np.append(np.arange(float(len(schema.categories[column]))), [other, np.nan])
    else:
        nodes = concatenate_ranges(forest.roots[trees], np.diff(forest.roots)[trees])
        thresholds = np.unique(forest.threshold[nodes[forest.column[nodes] != LEAF]])
        values = np.append(thresholds, [np.inf, np.nan])
    scores = np.zeros((len(values), forest.values.shape[1]))
    for tree in trees.tolist():
        scores += alphas[tree] * forest.values[forest.child[_find_leaves(forest, tree, values)]]
    return ColumnTable(thresholds, scores)


def _find_leaves(forest: Forest, tree: int, values: Floats) -> Ints:
    """Return the leaf node that each of one column's `values` reaches."""
    nodes, active = np.full(len(values), forest.roots[tree]), np.arange(len(values))
    while len(active := active[forest.column[nodes[active]] != LEAF]):
        splits, inputs = nodes[active], values[active]
        goes_left = inputs <= forest.threshold[splits]
        for node in np.unique(splits[forest.extra[splits] >= 0]).tolist():
            is_at_node = splits == node
            codes = np.nan_to_num(inputs[is_at_node]).astype(np.int64)
            goes_left[is_at_node] = forest.route_codes_left(node, codes)
        goes_left = np.where(np.isnan(inputs), forest.missing_left[splits], goes_left)
        nodes[active] = forest.child[splits] + ~goes_left
    return nodes
