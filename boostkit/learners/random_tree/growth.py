"""Grow a random tree one depth at a time. A left child keeps its parent's leaf index."""

import numpy as np

from boostkit.contract.task import Task
from boostkit.learners.random_tree.buckets import adapt_positions, get_bin_count, write_bucket_row
from boostkit.learners.random_tree.feature_sampling import (
    add_feature,
    clear_features,
    draw_features,
    update_feature_scores,
)
from boostkit.learners.random_tree.leaves import fit_leaves, pack_nodes
from boostkit.learners.random_tree.row_sampling import sample_rows
from boostkit.learners.random_tree.split_search import search_splits
from boostkit.learners.random_tree.state import (
    CELL_SIZE,
    FEATURE,
    SPLIT_BIN,
    RandomTreeGrower,
)
from boostkit.runtime.array_ops import clear, scramble
from boostkit.runtime.array_types import Floats
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import inlined, jit, kernel
from boostkit.runtime.thread_pool import share
from boostkit.trees.packed_tree import CHILD, COLUMN, LEAF, MISSING_LEFT

# If no sample has a split, the tree is a constant, which ends the fit.
_MAX_ATTEMPTS = 8
_TILE_ROWS = 8192
_ADAPTATION_PERIOD = 4


@jit
def fit_random_tree(grower: RandomTreeGrower, task: Task) -> Floats:
    """Grow a tree for the current weights, and return it packed."""
    grower.random_state = scramble(task.seed + grower.salt)
    grower.n_nodes = grower.n_leaves = 1
    grower.nodes[0, COLUMN], grower.leaf_nodes[0] = LEAF, 0
    clear(grower.leaf_indices)
    for _ in range(_MAX_ATTEMPTS):
        sample_rows(grower)
        clear(grower.is_ordered)
        clear(grower.has_bucket_row)
        _grow_tree(grower)
        if grower.n_leaves > 1:
            break
    grower.n_trees += 1
    for feature in grower.usable_features[
        grower.n_trees % _ADAPTATION_PERIOD :: _ADAPTATION_PERIOD
    ]:
        if grower.has_new_gains[feature]:
            adapt_positions(grower, feature)
    fit_leaves(grower)
    return pack_nodes(grower)


@kernel
def _grow_tree(grower: RandomTreeGrower) -> None:
    # With interaction constraints: the root's feature, and the one that is combined with it.
    first = second = -1
    for _ in range(grower.max_depth):
        clear_features(grower)
        if first < 0:
            draw_features(grower, grower.usable_features)
        else:
            add_feature(grower, first)
            if second >= 0:
                add_feature(grower, second)
            else:
                start, stop = grower.partner_offsets[first], grower.partner_offsets[first + 1]
                draw_features(grower, grower.partners[start:stop])
        search_splits(grower)
        if first < 0:
            update_feature_scores(grower)
        elif second < 0 and grower.n_drawn > 1:
            second = _keep_best_partner(grower)
        _split_leaves(grower)
        n_rows, job = len(grower.leaf_indices), job_addresses(_route_tile, grower)
        share(grower.task.team, job, -(-n_rows // _TILE_ROWS), grower.n_splits * n_rows // 16)
        if grower.is_constrained and grower.n_leaves > 1:
            first = int(grower.nodes[0, FEATURE])


@inlined
def _get_gain(grower: RandomTreeGrower, leaf: int, index: int) -> float:
    return grower.gains[leaf, index * grower.n_output_lanes]


@kernel
def _keep_best_partner(grower: RandomTreeGrower) -> int:
    """Return the feature that adds most to the first drawn one, or −1. Clear the others' gains."""
    best, best_total = 0, 0.0
    for index in range(1, grower.n_drawn):
        total = 0.0
        for leaf in range(grower.n_leaves):
            total += max(_get_gain(grower, leaf, index) - _get_gain(grower, leaf, 0), 0.0)
        if total > best_total:
            best, best_total = index, total
    for index in range(1, grower.n_drawn):
        for leaf in range(grower.n_leaves if index != best else 0):
            grower.gains[leaf, index * grower.n_output_lanes] = 0.0
    return grower.drawn_features[best] if best else -1


@kernel
def _split_leaves(grower: RandomTreeGrower) -> None:
    """Split each leaf that has a gain, and list the splits."""
    grower.n_splits = 0
    for leaf in range(grower.n_leaves):
        best, best_gain = -1, 0.0
        for index in range(grower.n_drawn):
            gain = _get_gain(grower, leaf, index)
            best, best_gain = (index, gain) if gain > best_gain else (best, best_gain)
        if best >= 0:
            _split_leaf(grower, leaf, best)


@inlined
def _split_leaf(grower: RandomTreeGrower, leaf: int, index: int) -> None:
    feature, node = grower.drawn_features[index], grower.nodes[grower.leaf_nodes[leaf]]
    last_left, last_right = int(grower.split_buckets[leaf, index * grower.n_output_lanes]), 255
    if grower.features.is_categorical[feature]:
        write_bucket_row(grower, feature)
    else:
        offsets, limit = grower.cell_offsets[index], np.uint16((last_left + 1) * CELL_SIZE)
        missing_bin, n_left_bins = get_bin_count(grower, feature) - 1, np.uint8(0)
        for i in range(missing_bin):
            n_left_bins = np.uint8(n_left_bins + (offsets[i] < limit))
        # A split of the missing values from all others is stored with them on the right.
        node[MISSING_LEFT] = missing_left = n_left_bins > 0 and offsets[missing_bin] < limit
        last_left = (int(np.int64(n_left_bins)) if n_left_bins else missing_bin) - 1
        last_right = missing_bin - int(missing_left)
        first_bin, grower.has_new_gains[feature] = grower.features.bin_offsets[feature], True
        grower.split_gains[first_bin + last_left] += _get_gain(grower, leaf, index)
    node[COLUMN] = node[FEATURE] = feature
    node[CHILD], node[SPLIT_BIN] = grower.n_nodes, last_left
    split = grower.splits[grower.n_splits]
    split[0], split[1] = leaf, grower.features.split_rows[feature]
    split[2], split[3] = last_left + 1, last_right - last_left
    for side, child_leaf in enumerate((leaf, grower.n_leaves)):
        grower.nodes[grower.n_nodes + side, COLUMN] = LEAF
        grower.leaf_nodes[child_leaf] = grower.n_nodes + side
    grower.n_nodes += 2
    grower.n_leaves += 1
    grower.n_splits += 1


@kernel
def _route_tile(grower: RandomTreeGrower, tile: int, thread: int) -> None:
    """Move rows to the new leaves. A SIMD pass for each split is faster than a lookup per row."""
    start = tile * _TILE_ROWS
    leaves = grower.leaf_indices[start : start + _TILE_ROWS]
    for index in range(grower.n_splits):
        split = grower.splits[index]
        left, right = np.uint8(split[0]), np.uint8(grower.n_leaves - grower.n_splits + index)
        bin_indices = grower.features.bin_indices[split[1], start:]
        first_right, n_right = np.uint8(split[2]), np.uint8(split[3])
        for i in range(len(leaves)):
            goes_right = (leaves[i] == left) & (np.uint8(bin_indices[i] - first_right) < n_right)
            leaves[i] = np.uint8(leaves[i] + np.uint8(right - left) * goes_right)
