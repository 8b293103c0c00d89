"""Merge the stumps and other single-feature trees into one lookup table per feature."""

from collections.abc import Callable

import numpy as np

from boostkit.prediction.bitmask_intrinsics import MAX_TABLE_SIZE, pad_table
from boostkit.prediction.category_lookup import (
    compute_table_starts,
    list_table_entries,
    route_entries_right,
)
from boostkit.prediction.node_traversal import NodeArrays
from boostkit.prediction.threshold_groups import ThresholdGroups, create_threshold_groups
from boostkit.runtime.array_types import Flags, Floats, Floats2D, Ints
from boostkit.runtime.jit import inlined
from boostkit.runtime.simd_float64x8 import load_vector, select_greater, store_vector
from boostkit.runtime.simd_permute import has_avx512
from boostkit.runtime.workspace import Workspace, flattened
from boostkit.trees.forest import Forest, concatenate_ranges
from boostkit.trees.packed_tree import LEAF

# A table costs a search per row, so fewer trees are faster with bitmasks.
_MIN_TREES_PER_TABLE = 8
_Router = Callable[[Ints, Ints], Flags | Ints | bool]


class StumpLookupTables(Workspace):
    """Per threshold group, `step_values` has one row per bin and then one for missing values."""

    groups: ThresholdGroups
    step_values: Floats2D
    # One table per categorical feature, from category_starts[table]; see `category_lookup`. An
    # entry is a sum in round order, so renumbering the categories does not change its rounding.
    category_feature_rows: Ints
    category_starts: Ints
    category_values: Floats2D
    # The sum of the constants and of the other trees' outputs in the lowest bin or default entry.
    base: Floats
    # Groups with at most this many bins use `add_by_linear_scan`.
    max_linear_scan_bins: int


def select_mergeable_trees(node_arrays: NodeArrays) -> Flags:
    """Mark constants, stumps, and trees with only thresholds or only subsets of one feature."""
    roots, sizes = node_arrays.roots[:-1], np.diff(node_arrays.roots)
    is_mergeable = sizes <= 3
    trees = np.flatnonzero(~is_mergeable)
    # The root's children rule out most trees, without a pass over all nodes.
    for side in (0, 1):
        rows = node_arrays.feature_row[node_arrays.child[roots[trees]] + side]
        trees = trees[(rows == LEAF) | (rows == node_arrays.feature_row[roots[trees]])]
    indices, splits = _list_splits(node_arrays, trees)
    keys, root_keys = (
        2 * node_arrays.feature_row[nodes] + (node_arrays.subset[nodes] >= 0)
        for nodes in (splits, roots[trees])
    )
    is_uniform = np.bincount(indices[keys != root_keys[indices]], minlength=len(trees)) == 0
    trees, root_keys = trees[is_uniform], root_keys[is_uniform]
    is_mergeable[trees] = np.bincount(root_keys)[root_keys] >= _MIN_TREES_PER_TABLE
    return is_mergeable


def _list_splits(node_arrays: NodeArrays, trees: Ints) -> tuple[Ints, Ints]:
    """Return an index into `trees` and a node for each of their splits, in node order."""
    sizes = np.diff(node_arrays.roots)[trees]
    nodes = concatenate_ranges(node_arrays.roots[trees], sizes)
    return np.repeat(np.arange(len(trees)), sizes // 2), nodes[
        node_arrays.feature_row[nodes] != LEAF
    ]


def _find_output_rows(node_arrays: NodeArrays, trees: Ints, goes_right: _Router) -> Ints:
    """Return the leaf row that goes_right(node, i) selects in each non-constant trees[i]."""
    nodes, active = node_arrays.roots[trees], np.arange(len(trees))
    while len(active):
        splits = nodes[active]
        nodes[active] = children = node_arrays.child[splits] + goes_right(splits, active)
        active = active[node_arrays.feature_row[children] != LEAF]
    return node_arrays.child[nodes]


def _merge_threshold_trees(
    node_arrays: NodeArrays, trees: Ints, outputs: Floats2D
) -> tuple[ThresholdGroups, Floats2D, Floats]:
    """Return the groups, their `step_values`, and the sum of the trees' outputs at −∞."""
    thresholds, (indices, splits) = node_arrays.threshold, _list_splits(node_arrays, trees)
    groups, threshold_indices, group_indices = create_threshold_groups(
        node_arrays.feature_row[splits], thresholds[splits]
    )
    tree_groups = group_indices[np.searchsorted(indices, np.arange(len(trees)))]
    # A tree that repeats a threshold has only one step there.
    steps = np.unique(indices * groups.starts[-1] + threshold_indices, return_index=True)[1]
    step_trees, limits = trees[indices[steps]], thresholds[splits[steps]]

    def get_outputs(trees: Ints, goes_right: _Router) -> Floats2D:
        return outputs[_find_output_rows(node_arrays, trees, goes_right)]

    lowest = get_outputs(trees, lambda nodes, _: False)
    missing = get_outputs(trees, lambda nodes, _: ~node_arrays.missing_left[nodes])
    below = get_outputs(step_trees, lambda nodes, i: limits[i] > thresholds[nodes])
    above = get_outputs(step_trees, lambda nodes, i: limits[i] >= thresholds[nodes])
    table_starts = groups.starts + 2 * np.arange(len(groups.starts))
    step_values = np.zeros((table_starts[-1], outputs.shape[1]))
    np.add.at(step_values, (threshold_indices + 2 * group_indices + 1)[steps], above - below)
    step_values = np.cumsum(step_values, axis=0)
    step_values -= np.repeat(step_values[table_starts[:-1]], np.diff(table_starts), axis=0)
    step_values[table_starts[1:] - 1] = 0.0
    np.add.at(step_values, table_starts[tree_groups + 1] - 1, missing - lowest)
    return groups, step_values, lowest.sum(axis=0)


def _merge_subset_trees(
    forest: Forest, node_arrays: NodeArrays, trees: Ints, outputs: Floats2D
) -> tuple[Ints, Ints, Floats2D, Floats]:
    """Return the tables' feature rows, offsets and values, and the sum of the default outputs."""
    feature_rows, tables = np.unique(
        node_arrays.feature_row[node_arrays.roots[trees]], return_inverse=True
    )
    indices, splits = _list_splits(node_arrays, trees)
    split_indices, entries = list_table_entries(forest, splits)
    indices = indices[split_indices]

    def routes_default_right(nodes: Ints, _: Ints) -> Flags:
        return ~forest.subset_default_left[forest.extra[nodes]]

    def routes_entry_right(nodes: Ints, i: Ints) -> Ints:
        return route_entries_right(node_arrays.bitsets, node_arrays.subset[nodes], entries[i])

    if len(splits) > len(trees):
        # Several splits of a tree can list one entry.
        n_entries = entries.max(initial=0) + 1
        indices, entries = np.divmod(np.unique(indices * n_entries + entries), n_entries)
        output_rows = _find_output_rows(node_arrays, trees[indices], routes_entry_right)
    else:
        default_left = forest.subset_default_left[forest.extra[splits]]
        output_rows = node_arrays.child[node_arrays.child[splits] + default_left][indices]
    defaults = outputs[_find_output_rows(node_arrays, trees, routes_default_right)]
    starts = compute_table_starts(tables[indices], entries, len(feature_rows))
    values = np.zeros((starts[-1] + MAX_TABLE_SIZE, outputs.shape[1]))
    rows = starts[tables][indices] + entries
    for output in range(outputs.shape[1]):
        increments = outputs[:, output][output_rows] - defaults[:, output][indices]
        np.add.at(values[:, output], rows, increments)
    return feature_rows, starts, values, defaults.sum(axis=0)


def create_stump_tables(
    forest: Forest, node_arrays: NodeArrays, trees: Ints, outputs: Floats2D
) -> StumpLookupTables:
    """Merge `trees`, from `select_mergeable_trees`, whose leaves index the rows of `outputs`."""
    roots = node_arrays.roots[trees]
    is_constant = node_arrays.feature_row[roots] == LEAF
    has_subset = node_arrays.subset[roots] >= 0
    groups, step_values, lowest = _merge_threshold_trees(
        node_arrays, trees[~is_constant & ~has_subset], outputs
    )
    feature_rows, category_starts, category_values, defaults = _merge_subset_trees(
        forest, node_arrays, trees[has_subset], outputs
    )
    base = lowest + outputs[node_arrays.child[roots[is_constant]]].sum(axis=0)
    max_linear_scan_bins = 0 if outputs.shape[1] > 1 else 16 if has_avx512() else 32
    return StumpLookupTables(
        groups=groups,
        step_values=pad_table(step_values),
        category_feature_rows=feature_rows,
        category_starts=category_starts,
        category_values=category_values,
        base=base + defaults,
        max_linear_scan_bins=max_linear_scan_bins,
    )


@inlined
def get_table_bounds(stump_tables: StumpLookupTables, group: int) -> tuple[int, int]:
    """Return the group's first row in `step_values`, and its bin index for missing values."""
    starts = stump_tables.groups.starts
    return starts[group] + 2 * group, starts[group + 1] - starts[group] + 1


@inlined
def add_by_linear_scan(
    stump_tables: StumpLookupTables, group: int, values: Floats, totals: Floats
) -> None:
    """Add a group's step function to `totals`: faster than binary search for few thresholds.

    It supports only one output.
    """
    first, missing_bin = get_table_bounds(stump_tables, group)
    thresholds = stump_tables.groups.thresholds[stump_tables.groups.starts[group] :]
    step_values = flattened(stump_tables.step_values)[first:]
    lowest, if_missing = step_values[0], step_values[missing_bin]
    for offset in range(0, len(values), 16):
        x, next_x = load_vector(values, offset), load_vector(values, offset + 8)
        # Every comparison with NaN is false.
        addend = select_greater(abs(x), -1.0, lowest, if_missing)
        next_addend = select_greater(abs(next_x), -1.0, lowest, if_missing)
        for index in range(missing_bin - 1):
            addend = select_greater(x, thresholds[index], step_values[index + 1], addend)
            next_addend = select_greater(
                next_x, thresholds[index], step_values[index + 1], next_addend
            )
        store_vector(totals, offset, load_vector(totals, offset) + addend)
        store_vector(totals, offset + 8, load_vector(totals, offset + 8) + next_addend)
