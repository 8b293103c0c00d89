"""The tree grower's workspace, and the steps shared by stumps and trees."""

import math

import numpy as np

from boostkit.contract.leaf_statistics import best_outputs, tally
from boostkit.contract.task import Goal, Task
from boostkit.data.binned_dataset import Bins
from boostkit.runtime.array_ops import copy_into, scramble
from boostkit.runtime.array_types import Floats, Floats2D, Ints
from boostkit.runtime.background_compilation import compile_in_background
from boostkit.runtime.jit import allocating, inlined, kernel, lazy
from boostkit.runtime.limits import MAX_CLUSTER_LEAVES
from boostkit.runtime.thread_pool import SUM, allreduce
from boostkit.runtime.workspace import Workspace
from boostkit.splits import splitter_state as splits
from boostkit.splits.category_state import create_category_search
from boostkit.splits.feature_histogram import has_missing_values
from boostkit.splits.gain_scan import scan_split_gains
from boostkit.splits.histogram import create_histogram_pool
from boostkit.splits.histogram_builder import build_histogram
from boostkit.splits.histogram_update import create_histogram_updater
from boostkit.splits.partition import LEFT_COVER, RIGHT_COVER, RowPartitioner, create_partitioner
from boostkit.splits.splitter import find_best_split
from boostkit.splits.splitter_state import Splitter, create_splitter, get_l2_weight
from boostkit.splits.threshold_budget import (
    COMMITTED,
    create_threshold_budget,
    record_subset,
    record_threshold,
    reset_current_state,
)
from boostkit.trees.packed_tree import (
    CHILD,
    COLUMN,
    COVER,
    EXTRA,
    LEAF,
    MISSING_LEFT,
    NODE_SIZE,
    SUBSET_WORDS,
    THRESHOLD,
    pack_tree,
    write_subset,
)

# Node fields after the packed ones: row range, depth, histogram index, weight of the last ancestor
# built from rows (whose rounding error the histogram inherits),
# target scaling and best split.
START, STOP, DEPTH, HISTOGRAM, SOURCE_WEIGHT, CENTER, RADIUS, SPLIT = range(
    NODE_SIZE, NODE_SIZE + 8
)
ROOT_HISTOGRAM, _ALLREDUCE_HISTOGRAM = 0, 1


class Grower(Workspace):
    """Workspace of `fit_stump` and `fit_tree`: histograms, split search state and nodes.

    Create one with `TreeSettings(...)(table, task)`. Its fields are internal.
    """

    splitter: Splitter
    partitioner: RowPartitioner
    max_depth: int
    max_leaves: int
    max_features: int
    best_first: bool
    is_monotone: bool
    # A node with fewer rows than this is searched without a histogram.
    min_histogram_rows: int
    nodes: Floats2D
    n_nodes: int = 0
    open_nodes: Ints
    n_open: int = 0
    free_histograms: Ints
    n_free: int = 0
    random_state: int = 0
    # With Goal.CLASS, leaves share these rows, one for each class.
    class_values: Floats2D
    regularized_sums: Floats


def prepare_split_kernels() -> None:
    """Call before binning: on a first fit, these kernels take as long to compile as all others."""
    compile_in_background(find_best_split, scan_split_gains, build_histogram)


def create_grower(
    bins: Bins,
    task: Task,
    criterion: int,
    monotone_constraints: Ints,
    *,
    max_depth: int = 1,
    max_leaves: int | None = None,
    min_count: float = 0.0,
    max_features: int | None = None,
    l2_regularization: float = 0.0,
    max_thresholds: int | None = None,
) -> Grower:
    n_leaves = min(max_leaves or math.inf, 2 ** min(max_depth, 32), len(task.values))
    is_distributed = bool(task.team.allreduce_handle)
    # Every process must stop at the same number of leaves, however many rows it holds.
    n_leaves = min(n_leaves, MAX_CLUSTER_LEAVES) if is_distributed else n_leaves
    n_open = 0 if max_depth == 1 else 2 + int(n_leaves if max_leaves else min(max_depth, n_leaves))
    has_counts = min_count > 0 and (is_distributed or min_count > float(task.counts.min()))
    # Weights that are proportional to the counts replace the count channel, which halves the width.
    counts_by_weight = (
        has_counts
        and task.has_constant_weights
        and not bins.exact
        and np.allclose(task.weights[:, 0], task.counts * task.unit_weight, rtol=1e-9, atol=0)
    )
    has_counts = has_counts and not counts_by_weight
    histograms = create_histogram_pool(bins, task, has_counts, 1 + is_distributed + n_open)
    splitter = create_splitter(
        create_histogram_updater(histograms),
        create_category_search(
            bins, task, histograms.width, int(n_leaves), max_depth, bool(max_thresholds)
        ),
        create_threshold_budget(bins, max_thresholds, criterion),
        criterion,
        min_count * (1 - 1e-9),
        monotone_constraints,
    )
    splitter.l2_regularization = l2_regularization
    splitter.min_weighted_count = min_count * (1 - 1e-6) if counts_by_weight else 0.0
    can_skip_histograms = not (is_distributed or bins.table.is_sparse or max_thresholds)
    min_histogram_rows = (
        bins.n_histogram_bins * min(histograms.width, 32) // (16 * len(bins.n_bins))
    )
    return Grower(
        splitter=splitter,
        partitioner=create_partitioner(splitter, reorders_rows=max_depth > 1),
        max_depth=max_depth,
        max_leaves=int(n_leaves),
        max_features=max_features or len(bins.n_bins),
        best_first=max_leaves is not None,
        is_monotone=bool(monotone_constraints.any()),
        min_histogram_rows=min_histogram_rows if can_skip_histograms else 0,
        nodes=np.empty((2 * int(n_leaves), SPLIT + splits.SPLIT_SIZE)),
        open_nodes=np.empty(int(n_leaves), np.int64),
        free_histograms=np.empty(len(histograms.buffer), np.int64),
        regularized_sums=np.empty(task.n_channels),
        class_values=np.eye(task.n_outputs if task.goal == Goal.CLASS else 0),
    )


@kernel
def allreduce_histogram(grower: Grower, histogram: int) -> int:
    """Return the index of the histogram to search: in a cluster, the sum over all processes."""
    team, buffer = grower.splitter.task.team, grower.splitter.histograms.buffer
    if not team.allreduce_handle:
        return histogram
    copy_into(buffer[_ALLREDUCE_HISTOGRAM], buffer[histogram])
    allreduce(team, buffer[_ALLREDUCE_HISTOGRAM], SUM)
    return _ALLREDUCE_HISTOGRAM


@lazy
@kernel
def charge_split(splitter: Splitter, version: int, split: Floats) -> None:
    """Record `split` in one version of the state of `max_thresholds`."""
    budget, column = splitter.budget, int(split[splits.SPLIT_COLUMN])
    if split[splits.IS_CATEGORICAL]:
        start, stop = int(split[splits.LISTED_START]), int(split[splits.LISTED_STOP])
        record_subset(budget, version, column, splitter.categories.listed_codes[start:stop])
    else:
        bin_index = int(split[splits.SPLIT_BIN])
        record_threshold(budget, version, column, bin_index, split[splits.THRESHOLD])


@kernel
def commit_previous_tree(grower: Grower) -> None:
    """Charge the last tree to `max_thresholds`, unless its round discarded it to draw again."""
    splitter = grower.splitter
    if splitter.budget.max_thresholds:
        for index in range(0 if splitter.task.attempt else grower.n_nodes):
            if grower.nodes[index, COLUMN] != LEAF:
                charge_split(splitter, COMMITTED, grower.nodes[index, SPLIT:])
        reset_current_state(splitter.budget)


@kernel
def add_leaf(grower: Grower, start: int, stop: int, depth: int, cover: float) -> None:
    node, task = grower.nodes[grower.n_nodes], grower.splitter.task
    node[COLUMN], node[THRESHOLD], node[MISSING_LEFT], node[EXTRA] = LEAF, 0.0, 0.0, -1.0
    node[START], node[STOP], node[DEPTH], node[COVER] = start, stop, depth, cover
    node[HISTOGRAM], node[CENTER], node[RADIUS] = -1.0, task.centre, task.radius
    grower.n_nodes += 1


@kernel
def add_children(grower: Grower, parent: int) -> None:
    """Convert a leaf whose rows have just been partitioned into a split node."""
    node, partitioner = grower.nodes[parent], grower.partitioner
    split = node[SPLIT:]
    left = partitioner.totals[LEFT_COVER]
    right = partitioner.totals[RIGHT_COVER]
    node[COLUMN], node[THRESHOLD] = split[splits.SPLIT_COLUMN], split[splits.THRESHOLD]
    node[CHILD], node[MISSING_LEFT] = grower.n_nodes, split[splits.MISSING_LEFT]
    if not has_missing_values(grower.splitter, int(node[COLUMN])):
        node[MISSING_LEFT] = left > right * (1.0 + 1e-9)
    start, stop, depth = int(node[START]), int(node[STOP]), int(node[DEPTH]) + 1
    add_leaf(grower, start, stop - partitioner.n_right, depth, left)
    add_leaf(grower, stop - partitioner.n_right, stop, depth, right)


@kernel
def fit_leaves(grower: Grower) -> None:
    """Number the leaves in node order, and compute their outputs."""
    splitter, task = grower.splitter, grower.splitter.task
    task.n_leaves, task.tallied = 0, False
    for index in range(grower.n_nodes):
        node = grower.nodes[index]
        if node[COLUMN] != LEAF:
            continue
        node[CHILD] = leaf = task.n_leaves
        task.n_leaves += 1
        splitter.updater.leaf_sizes[leaf] = node[STOP] - node[START]
        # A stump's leaf indices were already set by `partition_rows`.
        if grower.n_nodes == 1:
            for row in range(len(task.leaves)):
                task.leaves[row] = 0
        elif grower.max_depth > 1:
            for row in splitter.histograms.rows[int(node[START]) : int(node[STOP])]:
                task.leaves[row] = leaf
    splitter.updater.n_leaves = task.n_leaves
    tally(task)
    for leaf in range(task.n_leaves):
        compute_leaf_outputs(grower, task.sums[leaf], task.values[leaf])


@kernel
def compute_leaf_outputs(grower: Grower, sums: Floats, outputs: Floats) -> None:
    """`best_outputs` with the L2 penalty, which adds equal weight to both channels of an output."""
    task, regularized = grower.splitter.task, grower.regularized_sums
    is_real_valued = task.goal == Goal.MEAN or task.goal == Goal.CONFIDENCE
    penalty = get_l2_weight(grower.splitter) if is_real_valued else 0.0
    for channel in range(len(sums)):
        regularized[channel] = sums[channel] + 0.5 * penalty
    best_outputs(task, regularized, outputs)


@inlined
def sample_columns(grower: Grower, n_requested: int) -> None:
    """Selection sampling, which leaves the columns in order."""
    splitter, n_total = grower.splitter, len(grower.splitter.columns)
    if n_requested == n_total == splitter.n_columns:
        return
    splitter.n_columns = 0
    for column in range(n_total):
        grower.random_state = scramble(grower.random_state + 1)
        random_bits = grower.random_state & 0xFFFFFFFFFFFF
        if random_bits % (n_total - column) < n_requested - splitter.n_columns:
            splitter.columns[splitter.n_columns] = column
            splitter.n_columns += 1


@allocating
def pack_nodes(grower: Grower) -> Floats:
    task, nodes = grower.splitter.task, grower.nodes[: grower.n_nodes]
    categories = grower.splitter.categories
    extras, n_extras = np.empty(SUBSET_WORDS * (len(nodes) // 2) + categories.n_listed), 0
    for index in range(len(nodes)):
        node = nodes[index]
        if node[COLUMN] != LEAF and node[SPLIT + splits.IS_CATEGORICAL]:
            split, n_categories = node[SPLIT:], categories.n_categories[int(node[COLUMN])]
            codes = categories.listed_codes[int(split[splits.LISTED_START]) :]
            n_codes = int(split[splits.LISTED_STOP] - split[splits.LISTED_START])
            node[EXTRA], default_left = n_extras, split[splits.DEFAULT_LEFT] != 0.0
            n_extras += write_subset(extras[n_extras:], codes[:n_codes], default_left, n_categories)
        elif node[COLUMN] == LEAF and task.goal == Goal.CLASS:
            node[CHILD] = _get_predicted_class(task.values[int(node[CHILD])])
    values = grower.class_values if task.goal == Goal.CLASS else task.values[: task.n_leaves]
    return pack_tree(nodes, values, extras[:n_extras])


@inlined
def _get_predicted_class(outputs: Floats) -> int:
    label = 0
    while not outputs[label]:
        label += 1
    return label
