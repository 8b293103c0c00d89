"""The decision tree learner: depth-first to `max_depth`, or best-first to `max_leaves`."""

import math

import numpy as np

from boostkit.contract.task import Goal, Task
from boostkit.learners.grower import (
    CENTER,
    DEPTH,
    HISTOGRAM,
    RADIUS,
    ROOT_HISTOGRAM,
    SOURCE_WEIGHT,
    SPLIT,
    START,
    STOP,
    Grower,
    add_children,
    add_leaf,
    allreduce_histogram,
    charge_split,
    commit_previous_tree,
    compute_leaf_outputs,
    fit_leaves,
    pack_nodes,
    sample_columns,
)
from boostkit.learners.node_histograms import (
    build_child_histograms,
    build_node_histogram,
    release_histogram,
)
from boostkit.runtime.array_types import Floats
from boostkit.runtime.jit import allocating, inlined, jit, kernel
from boostkit.runtime.thread_pool import MAXIMUM, SUM, allreduce
from boostkit.splits.histogram_builder import build_histogram
from boostkit.splits.histogram_update import prepare_histogram_update
from boostkit.splits.partition import partition_rows
from boostkit.splits.splitter import find_best_split, select_node
from boostkit.splits.splitter_state import SPLIT_GAIN, Splitter, get_min_leaf_weight
from boostkit.splits.threshold_budget import CURRENT
from boostkit.trees.packed_tree import CHILD, COLUMN, LEAF, THRESHOLD

# A smaller gain, with targets scaled to ±1, may mean that the node needs its own scale.
_MIN_RELATIVE_GAIN = 1e-8


@jit
def fit_tree(grower: Grower, task: Task) -> Floats:
    """Grow a decision tree for the current weights.

    Args:
        grower: The workspace that `TreeSettings` created for `task`.
        task: The targets and weights. Its leaf indices, sums and values are overwritten.

    Returns:
        The packed tree.
    """
    splitter, histograms, n_rows = grower.splitter, grower.splitter.histograms, len(task.leaves)
    commit_previous_tree(grower)
    for row in range(n_rows):
        histograms.rows[row] = row
    build_histogram(
        histograms, ROOT_HISTOGRAM, 0, n_rows, prepare_histogram_update(splitter.updater)
    )
    grower.n_nodes = grower.n_open = grower.n_free = 0
    for histogram in range(len(histograms.buffer) - 1, 1 if task.team.allreduce_handle else 0, -1):
        release_histogram(grower, histogram)
    grower.random_state = task.seed
    add_leaf(grower, 0, n_rows, 0, 1.0)
    grower.nodes[0, HISTOGRAM], grower.nodes[0, SOURCE_WEIGHT] = ROOT_HISTOGRAM, 1.0

    n_evaluated = 0
    while True:
        for index in range(n_evaluated, grower.n_nodes):
            _evaluate_node(grower, index)
        n_evaluated = grower.n_nodes
        if grower.n_open == 0 or grower.n_nodes >= 2 * grower.max_leaves - 1:
            break
        parent = _pop_open_node(grower)
        node = grower.nodes[parent]
        task.centre, task.radius = node[CENTER], node[RADIUS]
        partition_rows(grower.partitioner, node[SPLIT:], int(node[START]), int(node[STOP]))
        add_children(grower, parent)
        if node[DEPTH] + 1 < grower.max_depth and grower.n_nodes < 2 * grower.max_leaves - 1:
            build_child_histograms(grower, parent)
        else:
            release_histogram(grower, int(node[HISTOGRAM]))
            n_evaluated = grower.n_nodes
    task.centre, task.radius = grower.nodes[0, CENTER], grower.nodes[0, RADIUS]
    fit_leaves(grower)
    _refit_rescaled_leaves(grower, task)
    if grower.is_monotone:
        _clamp_leaves(grower, task)
    return pack_nodes(grower)


@inlined
def _pop_open_node(grower: Grower) -> int:
    last = best = grower.n_open - 1
    open_nodes, gain = grower.open_nodes, SPLIT + SPLIT_GAIN
    for i in range(last - 1 if grower.best_first else -1, -1, -1):
        if grower.nodes[open_nodes[i], gain] >= grower.nodes[open_nodes[best], gain] * (1.0 - 1e-9):
            best = i
    node_index = open_nodes[best]
    for i in range(best, last):
        open_nodes[i] = open_nodes[i + 1]
    grower.n_open = last
    return node_index


@kernel
def _evaluate_node(grower: Grower, index: int) -> None:
    """Find a leaf's best split and, if there is one, add the leaf to `open_nodes`."""
    splitter, node = grower.splitter, grower.nodes[index]
    start, stop, histogram = int(node[START]), int(node[STOP]), int(node[HISTOGRAM])
    histogram_index = (
        -1
        if index and stop - start < grower.min_histogram_rows
        else allreduce_histogram(grower, histogram)
    )
    task = splitter.task
    task.centre, task.radius = node[CENTER], node[RADIUS]
    n_columns = grower.max_features
    while True:
        weight = select_node(splitter, histogram_index, start, stop, index == 0)
        if _is_terminal_node(splitter):
            break
        sample_columns(grower, n_columns)
        has_split = find_best_split(splitter, node[SPLIT:])
        is_negligible = not has_split or node[SPLIT + SPLIT_GAIN] < _MIN_RELATIVE_GAIN * weight
        can_rescale = index and not task.signed and splitter.l2_regularization == 0.0
        if is_negligible and can_rescale and _rescale_targets(grower, node):
            if histogram_index >= 0:
                build_node_histogram(grower, node)
                histogram_index = allreduce_histogram(grower, histogram)
        elif has_split:
            node[SPLIT + SPLIT_GAIN] *= (task.radius / grower.nodes[0, RADIUS]) ** 2
            if splitter.budget.max_thresholds:
                # Reserved now, because other nodes are searched before this one is split.
                charge_split(splitter, CURRENT, node[SPLIT:])
            grower.open_nodes[grower.n_open] = index
            grower.n_open += 1
            return
        elif n_columns < len(splitter.columns):
            # The sampled columns are all constant here, so look at the others too.
            n_columns = len(splitter.columns)
        else:
            break
    release_histogram(grower, histogram)


@kernel
def _find_target_range(splitter: Splitter) -> tuple[float, float]:
    """Return the minimum and the maximum target of the selected node, over all processes."""
    task, lower, upper = splitter.task, math.inf, -math.inf
    for row in splitter.histograms.rows[splitter.start : splitter.stop]:
        for target in task.targets[row]:
            lower, upper = min(lower, target), max(upper, target)
    buffer = task.chunk_sums[0, :2]
    buffer[0], buffer[1] = -lower, upper
    allreduce(task.team, buffer, MAXIMUM)
    return -buffer[0], buffer[1]


@kernel
def _rescale_targets(grower: Grower, node: Floats) -> bool:
    """Rescale targets to the node's range, if that is much narrower than the current one."""
    task, (lower, upper) = grower.splitter.task, _find_target_range(grower.splitter)
    if not 1e-300 < upper - lower < task.radius / 16.0:
        return False
    task.centre = node[CENTER] = 0.5 * (lower + upper)
    task.radius = node[RADIUS] = upper - lower
    return True


@kernel
def _refit_rescaled_leaves(grower: Grower, task: Task) -> None:
    """Recompute the means of rescaled leaves, for which the root's scale is too imprecise."""
    for index in range(grower.n_nodes):
        node = grower.nodes[index]
        if node[COLUMN] != LEAF or node[RADIUS] == task.radius:
            continue
        for output in range(task.n_outputs):
            weight = total = 0.0
            for row in grower.splitter.histograms.rows[int(node[START]) : int(node[STOP])]:
                weight += task.weights[row, output]
                total += task.weights[row, output] * (task.targets[row, output] - node[CENTER])
            sums = task.chunk_sums[0, :2]
            sums[0], sums[1] = weight, total
            allreduce(task.team, sums, SUM)
            task.values[int(node[CHILD]), output] = node[CENTER] + sums[1] / sums[0]


@inlined
def _is_terminal_node(splitter: Splitter) -> bool:
    task, totals = splitter.task, splitter.totals
    if splitter.histograms.has_counts and totals[task.n_channels] < 2.0 * splitter.min_count:
        return True
    if totals[0] + totals[1] < 2.0 * get_min_leaf_weight(splitter):
        return True
    if task.signed:
        n_present = 0
        for channel in range(task.n_channels):
            n_present += totals[channel] > splitter.tie_tolerance
        return n_present <= task.weights.shape[1]
    if task.team.allreduce_handle:
        lower, upper = _find_target_range(splitter)
        return lower == upper
    rows = splitter.histograms.rows[splitter.start : splitter.stop]
    for row in rows:
        for output in range(task.n_outputs):
            if task.targets[row, output] != task.targets[rows[0], output]:
                return False
    return True


@allocating
def _clamp_leaves(grower: Grower, task: Task) -> None:
    """Clamp leaf values so that the two subtrees of each monotone split are ordered."""
    nodes, node_data = grower.nodes, np.empty((grower.n_nodes, 5))
    output, lower_bound, upper_bound = 2, 3, 4
    for index in range(grower.n_nodes - 1, -1, -1):
        child, is_leaf = int(nodes[index, CHILD]), nodes[index, COLUMN] == LEAF
        for channel in range(2):
            if is_leaf:
                node_data[index, channel] = task.sums[child, channel]
            else:
                node_data[index, channel] = (
                    node_data[child, channel] + node_data[child + 1, channel]
                )
        compute_leaf_outputs(grower, node_data[index, :2], node_data[index, output : output + 1])
    node_data[0, lower_bound], node_data[0, upper_bound] = -math.inf, math.inf
    for index in range(grower.n_nodes):
        child = int(nodes[index, CHILD])
        lower = node_data[index, lower_bound]
        upper = node_data[index, upper_bound]
        if nodes[index, COLUMN] == LEAF:
            value = min(max(node_data[index, output], lower), upper)
            task.values[child, 0] = (
                (1.0 if value > 0 else -1.0) if task.goal == Goal.VOTE else value
            )
            continue
        for side in range(2):
            node_data[child + side, lower_bound] = lower
            node_data[child + side, upper_bound] = upper
        constraint = grower.splitter.monotone_constraints[int(nodes[index, COLUMN])]
        if constraint and nodes[index, THRESHOLD] < math.inf:
            middle = min(
                max(0.5 * (node_data[child, output] + node_data[child + 1, output]), lower), upper
            )
            node_data[child + (constraint < 0), upper_bound] = node_data[
                child + (constraint > 0), lower_bound
            ] = middle
