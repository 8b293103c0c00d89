"""Choose how bitmask traversal computes the row mask of each split.

A numeric split has one breakpoint, its threshold. A subset of small codes has one at each end of a
run of listed codes, and its mask is the XOR of theirs. Other subsets are looked up in bitsets.
"""

from typing import NamedTuple

import numpy as np

from boostkit.prediction.category_lookup import TABLE_START
from boostkit.prediction.node_traversal import NodeArrays
from boostkit.prediction.threshold_groups import (
    MAX_THRESHOLDS,
    ThresholdGroups,
    create_threshold_groups,
)
from boostkit.runtime.array_types import Flags, Floats, Ints
from boostkit.trees.distinct_ranges import find_distinct_ranges
from boostkit.trees.forest import Forest, compute_offsets

# Codes 0 to n have up to n + 2 distinct breakpoints, which must fit in one threshold group.
MAX_BREAKPOINT_CODE = MAX_THRESHOLDS - 2


class SplitConditions(NamedTuple):
    """Each split's mask selects the rows that do not go to the side of its lowest values.

    Masks are numbered from the thresholds' masks on: those, then one per distinct subset with
    breakpoints, then one per split of `bitset_nodes`.

    Attributes:
        mask: Per split, the number of its mask.
        flip_group: Per split, the group whose missing rows its mask has on the wrong side, or −1.
        starts_right: Per split, whether the lowest values go right.
        xor_operands: The thresholds of each subset with breakpoints, from xor_starts[subset].
        bitset_nodes: The split nodes that use bitsets, sorted by table.
    """

    groups: ThresholdGroups
    mask: Ints
    flip_group: Ints
    starts_right: Flags
    xor_operands: Ints
    xor_starts: Ints
    bitset_nodes: Ints


def create_split_conditions(
    forest: Forest, node_arrays: NodeArrays, nodes: Ints
) -> SplitConditions:
    has_subset = node_arrays.subset[nodes] >= 0
    numeric_nodes, subset_nodes = nodes[~has_subset], nodes[has_subset]
    subsets, feature_rows = forest.extra[subset_nodes], node_arrays.feature_row[subset_nodes]
    code_starts, sizes = forest.subset_starts[subsets], np.diff(forest.subset_starts)[subsets]
    uses_xor, is_wide = sizes > 0, np.zeros(node_arrays.layout.n_features, np.bool_)
    last_codes = forest.subset_codes[(code_starts + sizes - 1)[uses_xor]]
    is_wide[feature_rows[uses_xor][last_codes > MAX_BREAKPOINT_CODE]] = True
    uses_xor &= ~is_wide[feature_rows]
    distinct, xor_lists = find_distinct_ranges(
        forest.subset_codes, code_starts[uses_xor], sizes[uses_xor], feature_rows[uses_xor]
    )
    operand_lists, breakpoints = _find_breakpoints(forest, subset_nodes[uses_xor][distinct])
    groups, threshold_indices, group_indices = create_threshold_groups(
        np.append(
            feature_rows[uses_xor][distinct][operand_lists], node_arrays.feature_row[numeric_nodes]
        ),
        np.append(breakpoints, forest.threshold[numeric_nodes]),
    )
    n_operands = len(operand_lists)
    xor_starts = compute_offsets(np.bincount(operand_lists, minlength=len(distinct)))
    xor_splits, bitset_splits = (np.flatnonzero(has_subset)[uses] for uses in (uses_xor, ~uses_xor))
    tables = node_arrays.bitsets.splits[node_arrays.subset[nodes[bitset_splits]], TABLE_START]
    bitset_splits = bitset_splits[np.argsort(tables, kind="stable")]

    mask, group = np.empty(len(nodes), np.int64), np.full(len(nodes), -1)
    mask[~has_subset], group[~has_subset] = (
        threshold_indices[n_operands:],
        group_indices[n_operands:],
    )
    mask[xor_splits] = groups.starts[-1] + xor_lists
    group[xor_splits] = group_indices[xor_starts[xor_lists]]
    mask[bitset_splits] = groups.starts[-1] + len(distinct) + np.arange(len(bitset_splits))
    starts_right = has_subset.copy()
    starts_right[has_subset] = ~forest.subset_default_left[subsets]
    # The bin index of a missing value is above every threshold. Bitsets have an entry for it.
    ends_right = starts_right | ~has_subset
    flip_group = np.where(ends_right == node_arrays.missing_left[nodes], group, -1)
    operands = threshold_indices[:n_operands]
    return SplitConditions(
        groups, mask, flip_group, starts_right, operands, xor_starts, nodes[bitset_splits]
    )


def _find_breakpoints(forest: Forest, nodes: Ints) -> tuple[Ints, Floats]:
    """Return an index into `nodes` and a threshold for both ends of each run of listed codes."""
    splits, codes = forest.gather_listed_codes(nodes)
    is_run_start = (np.diff(splits, prepend=-1) != 0) | (np.diff(codes, prepend=0) != 1)
    bounds = np.column_stack([codes[is_run_start], codes[np.roll(is_run_start, -1)] + 1]).ravel()
    # The threshold below code 0 must not be subnormal: a CPU mode can flush those to 0.
    limits = np.arange(MAX_BREAKPOINT_CODE + 2) - np.finfo(np.float64).smallest_normal
    return np.repeat(splits[is_run_start], 2), np.nextafter(limits, -np.inf)[bounds]
