"""Fit a random tree's leaves to all rows, and pack the tree."""

import numpy as np

from boostkit.contract.leaf_statistics import tally
from boostkit.learners.random_tree.buckets import get_bin_count
from boostkit.learners.random_tree.state import FEATURE, SPLIT_BIN, RandomTreeGrower
from boostkit.runtime.array_ops import clear, copy_into
from boostkit.runtime.array_types import Floats
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import allocating, kernel
from boostkit.runtime.thread_pool import share, span
from boostkit.trees.packed_tree import (
    CHILD,
    COLUMN,
    COVER,
    EXTRA,
    LEAF,
    LINEAR,
    MISSING_LEFT,
    SUBSET_WORDS,
    THRESHOLD,
    pack_tree,
    write_subset,
)


@kernel
def _report_chunk(grower: RandomTreeGrower, chunk: int, thread: int) -> None:
    """Copy the leaf indices to the task, and sum the initial weights by leaf."""
    task, covers = grower.task, grower.chunk_covers[chunk]
    start, stop = span(len(task.leaves), chunk, len(grower.chunk_covers))
    leaves, shares = grower.leaf_indices[start:stop], task.shares[start:]
    copy_into(task.leaves[start:], leaves)
    clear(covers)
    # Rows rotate among four sums, which shortens the dependency chain of additions.
    for block in range(len(leaves) // 4):
        i = 4 * block
        block_leaves = leaves[i], leaves[i + 1], leaves[i + 2], leaves[i + 3]
        for lane in range(4):
            covers[np.uint64(4 * block_leaves[lane] + lane)] += shares[i + lane]
    for i in range(len(leaves) & -4, len(leaves)):
        covers[4 * leaves[i]] += shares[i]


@allocating
def fit_leaves(grower: RandomTreeGrower) -> None:
    """Set the covers, and the leaf outputs by hierarchical shrinkage.

    A node's value is its parent's plus a Newton step from there: (G − H · parent) / (H + λ).
    """
    task, nodes = grower.task, grower.nodes[: grower.n_nodes]
    task.n_leaves, task.tallied, n_outputs = grower.n_leaves, False, task.n_outputs
    job = job_addresses(_report_chunk, grower)
    share(task.team, job, len(grower.chunk_covers), len(task.leaves))
    tally(task)
    sums, values = np.empty((len(nodes), 2 * n_outputs)), np.empty((len(nodes), n_outputs))
    for leaf in range(grower.n_leaves):
        index, cover = grower.leaf_nodes[leaf], 0.0
        for chunk in range(len(grower.chunk_covers)):
            for i in range(4 * leaf, 4 * leaf + 4):
                cover += grower.chunk_covers[chunk, i]
        nodes[index, CHILD], nodes[index, COVER] = leaf, cover
        copy_into(sums[index], task.sums[leaf])
    for index in range(len(nodes) - 1, -1, -1):
        if nodes[index, COLUMN] != LEAF:
            child = int(nodes[index, CHILD])
            left, right = sums[child], sums[child + 1]
            nodes[index, COVER] = nodes[child, COVER] + nodes[child + 1, COVER]
            for channel in range(2 * n_outputs):
                sums[index, channel] = left[channel] + right[channel]
    l2_weight = grower.l2_regularization * task.unit_weight
    for output in range(n_outputs):
        negative, positive = sums[0, 2 * output], sums[0, 2 * output + 1]
        values[0, output] = (positive - negative) / max(positive + negative, 5e-324)
    for index in range(len(nodes)):
        child, node_values = int(nodes[index, CHILD]), values[index]
        if nodes[index, COLUMN] == LEAF:
            outputs = task.values[child]
            for output in range(n_outputs):
                root = values[0, output]
                value = root + grower.shrinkage * (node_values[output] - root)
                outputs[output] = task.centre + task.radius * value
            continue
        for side in range(child, child + 2):
            side_sums, side_values = sums[side], values[side]
            for output in range(n_outputs):
                negative, positive = side_sums[2 * output], side_sums[2 * output + 1]
                total = positive - negative + l2_weight * node_values[output]
                side_values[output] = total / max(positive + negative + l2_weight, 5e-324)


@allocating
def pack_nodes(grower: RandomTreeGrower) -> Floats:
    features, nodes, capacity = grower.features, grower.nodes[: grower.n_nodes], 0
    for node in nodes:
        if node[COLUMN] != LEAF:
            feature = int(node[FEATURE])
            if feature >= features.n_columns:
                projection = feature - features.n_columns
                capacity += (
                    features.term_offsets[projection + 1] - features.term_offsets[projection]
                )
            elif features.is_categorical[feature]:
                capacity += SUBSET_WORDS + get_bin_count(grower, feature)
    extras, n_extras = np.empty(capacity), 0
    for node in nodes:
        node[EXTRA], node[THRESHOLD], feature = -1.0, 0.0, int(node[FEATURE])
        if node[COLUMN] == LEAF:
            node[MISSING_LEFT] = 0.0
            continue
        if features.is_categorical[feature]:
            node[EXTRA] = n_extras
            n_extras += _write_categories(grower, node, extras[n_extras:])
            continue
        node[THRESHOLD] = features.thresholds[features.bin_offsets[feature] + int(node[SPLIT_BIN])]
        if not features.has_missing[feature]:
            child = int(node[CHILD])
            node[MISSING_LEFT] = nodes[child, COVER] > nodes[child + 1, COVER]
        if feature >= features.n_columns:
            offsets = features.term_offsets[feature - features.n_columns :]
            node[COLUMN], node[EXTRA] = LINEAR, n_extras
            copy_into(extras[n_extras:], features.terms[offsets[0] : offsets[1]])
            n_extras += offsets[1] - offsets[0]
    return pack_tree(nodes, grower.task.values[: grower.n_leaves], extras[:n_extras])


@allocating
def _write_categories(grower: RandomTreeGrower, node: Floats, extras: Floats) -> int:
    """Write the subset of a categorical split. Bin 0 holds the rare and the unseen categories."""
    feature, last_left = int(node[FEATURE]), int(node[SPLIT_BIN])
    buckets = grower.category_buckets[grower.features.bin_offsets[feature] :]
    n_categories = get_bin_count(grower, feature) - 2
    codes, n_codes = np.empty(n_categories + 1, np.uint32), 0
    default_left = buckets[0] <= last_left
    for code in range(n_categories):
        codes[np.uint64(n_codes)] = code
        n_codes += (buckets[code + 1] <= last_left) != default_left
    node[MISSING_LEFT] = buckets[n_categories + 1] <= last_left
    return write_subset(extras, codes[:n_codes], default_left, n_categories)
