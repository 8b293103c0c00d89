"""The decision stump learner."""

import math

from boostkit.contract.task import Task
from boostkit.learners.grower import (
    ROOT_HISTOGRAM,
    SPLIT,
    Grower,
    add_children,
    add_leaf,
    allreduce_histogram,
    commit_previous_tree,
    fit_leaves,
    pack_nodes,
    sample_columns,
)
from boostkit.runtime.array_types import Floats
from boostkit.runtime.jit import inlined, jit
from boostkit.splits.criteria import STUMP_ERROR
from boostkit.splits.histogram_builder import build_histogram
from boostkit.splits.histogram_update import prepare_histogram_update
from boostkit.splits.partition import partition_rows
from boostkit.splits.splitter import find_best_split, select_node
from boostkit.splits.splitter_state import SPLIT_GAIN
from boostkit.trees.packed_tree import COLUMN, THRESHOLD

# An error below this fraction of the total weight is too close to the tie tolerance.
_MIN_RELIABLE_ERROR = 1e-5


@jit
def fit_stump(grower: Grower, task: Task) -> Floats:
    """Fit the best single split for the current weights.

    Args:
        grower: The workspace that `TreeSettings` created for `task`.
        task: The targets and weights. Its leaf indices, sums and values are overwritten.

    Returns:
        The packed tree.
    """
    splitter, histograms, n_rows = grower.splitter, grower.splitter.histograms, len(task.leaves)
    split = grower.nodes[0, SPLIT:]
    commit_previous_tree(grower)
    while True:
        build_histogram(
            histograms, ROOT_HISTOGRAM, 0, n_rows, prepare_histogram_update(splitter.updater)
        )
        weight = select_node(splitter, allreduce_histogram(grower, ROOT_HISTOGRAM), 0, n_rows, True)
        grower.n_nodes = 0
        add_leaf(grower, 0, n_rows, 0, 1.0)
        if _find_stump_split(grower, task, split):
            partition_rows(grower.partitioner, split, 0, n_rows)
            add_children(grower, 0)
        fit_leaves(grower)
        if splitter.criterion != STUMP_ERROR:
            _enforce_monotonicity(grower, task)
            break
        error = _assign_stump_polarity(task)
        # The best stump misclassifies no row heavier than this error, so clipping the weights
        # preserves the optimum and raises the deciding differences above the rounding error.
        needs_refit = (
            0.0 < error < _MIN_RELIABLE_ERROR * weight and 2.0 * error < histograms.max_weight
        )
        if needs_refit or histograms.max_weight < math.inf:
            splitter.updater.n_leaves = 0
        histograms.max_weight = 2.0 * error if needs_refit else math.inf
        if not needs_refit:
            break
    return pack_nodes(grower)


@inlined
def _find_stump_split(grower: Grower, task: Task, split: Floats) -> bool:
    """Search the sampled columns and, if they have no gain that would continue the fit, all."""
    n_columns, grower.random_state = grower.max_features, task.seed
    while True:
        sample_columns(grower, n_columns)
        has_split = find_best_split(grower.splitter, split)
        if n_columns == len(grower.splitter.columns) or (has_split and split[SPLIT_GAIN] > 0.0):
            return has_split
        n_columns = len(grower.splitter.columns)


@inlined
def _assign_stump_polarity(task: Task) -> float:
    """Give the two leaves opposite signs, even if one is tied. Return the weighted error."""
    sums = task.sums
    if task.n_leaves == 1:
        return min(sums[0, 0], sums[0, 1])
    increasing_error, decreasing_error = sums[0, 1] + sums[1, 0], sums[0, 0] + sums[1, 1]
    task.values[1, 0] = 1.0 if increasing_error <= decreasing_error else -1.0
    task.values[0, 0] = -task.values[1, 0]
    return min(increasing_error, decreasing_error)


@inlined
def _enforce_monotonicity(grower: Grower, task: Task) -> None:
    """Equalize two outputs if smoothing has ordered them against a monotone constraint."""
    root, values = grower.nodes[0], task.values
    if task.n_leaves == 2 and root[THRESHOLD] < math.inf:
        constraint = grower.splitter.monotone_constraints[int(root[COLUMN])]
        if constraint * (values[1, 0] - values[0, 0]) < 0.0:
            values[0, 0] = values[1, 0]
