"""Workspace of the categorical split search, and the gradient noise that scales its penalty."""

import numpy as np

from boostkit.contract.task import Goal, Task
from boostkit.data.binned_dataset import Bins
from boostkit.runtime.array_ops import clear
from boostkit.runtime.array_types import Floats, Floats2D, Indices, Indices2D, Ints, Ints2D
from boostkit.runtime.jit import inlined, kernel, lazy, summing
from boostkit.runtime.thread_pool import SUM, allreduce
from boostkit.runtime.workspace import Workspace, flattened

# A split pays PENALTY_FACTOR · (ln(number of subsets of its size) − FREE_LOG_SUBSETS), in units of
# the gain of one random split. At a factor of 1, 200 categories of noise still win splits;
# at 2, weak effects of thousands of categories are lost. The free part is about the choice that
# a numeric column provides.
PENALTY_FACTOR, FREE_LOG_SUBSETS = 1.5, 3.0
# With this many categories every subset is free, so the search is exact.
MAX_EXACT_CATEGORIES = 6
# Categories are ordered by their mean target, shrunk as if by this many rows at the node's mean.
SMOOTHING_ROWS = 10.0
_MAX_LISTED_CODES = 2**28


class CategorySearch(Workspace):
    """A categorical column's bins are: rare categories, each category code, and missing values."""

    is_regularized: bool
    # Per column: the number of categories.
    n_categories: Ints
    log_factorials: Floats

    # Over all rows: each output's Σ (weight · target)², and then Σ weight².
    squared_sums: Floats
    root_weight: float = 1.0
    root_radius: float = 1.0

    # Per thread and bin: sums built from rows, valid where the stamp equals the thread's last one.
    bin_sums: Floats2D
    bin_stamps: Ints2D
    # Per thread and non-empty bin: its bin index, weight, sort key and scan entry.
    occupied_bins: Indices2D
    weights: Floats2D
    keys: Floats2D
    entries: Indices2D

    # For each split of the current tree: the category codes that leave its default side.
    listed_codes: Indices
    n_listed: int = 0


def compute_log_factorials(max_count: int) -> Floats:
    return np.log(np.arange(max_count + 1).clip(1)).cumsum()


@inlined
def compute_penalized_log_subsets(log_factorials: Floats, n_total: int, n_left: int) -> float:
    """Return ln C(n_total, n_left) − FREE_LOG_SUBSETS."""
    log_subsets = log_factorials[n_total] - log_factorials[n_left]
    return log_subsets - (log_factorials[n_total - n_left] + FREE_LOG_SUBSETS)


def create_category_search(
    bins: Bins, task: Task, width: int, max_leaves: int, max_depth: int, has_groups: bool
) -> CategorySearch:
    n_categories = bins.table.schema.n_unordered_categories
    max_categories, n_threads = int(n_categories.max()), task.team.size
    shape = n_threads, max_categories + 2
    # Each depth of a tree lists at most one code per row, unless other processes hold more rows
    # or a split lists whole groups.
    is_unbounded = task.team.allreduce_handle or has_groups
    max_codes = _MAX_LISTED_CODES if is_unbounded else 2 * max_depth * len(task.leaves)
    return CategorySearch(
        is_regularized=max_categories + 2 > MAX_EXACT_CATEGORIES,
        n_categories=n_categories,
        log_factorials=compute_log_factorials(max_categories + 2),
        squared_sums=np.zeros(task.n_outputs + 1),
        bin_sums=np.empty((n_threads, shape[1] * width)),
        bin_stamps=np.zeros((n_threads, shape[1] + 1), np.int64),
        occupied_bins=np.empty(shape, np.uint32),
        weights=np.empty(shape),
        keys=np.empty(shape),
        entries=np.empty(shape, np.uint32),
        listed_codes=np.empty(
            min(2 * max_leaves * max_categories, max_codes, _MAX_LISTED_CODES), np.uint32
        ),
    )


@kernel
def begin_tree(search: CategorySearch, task: Task, root_weight: float) -> None:
    """Forget the last tree's splits, and measure this round's gradient noise."""
    search.n_listed, search.root_weight, search.root_radius = 0, root_weight, task.radius
    if search.is_regularized:
        _sum_squares(task, search.squared_sums)
        allreduce(task.team, search.squared_sums, SUM)


@lazy
@summing
def _sum_squares(task: Task, sums: Floats) -> None:
    weights, targets = flattened(task.weights), flattened(task.targets)
    center, inverse_radius, total = task.centre, 1.0 / task.radius, 0.0
    clear(sums)
    for i in range(len(weights)):
        total += weights[i] * weights[i]
    sums[-1] = total * task.weights.shape[1]
    if task.goal == Goal.CLASS:
        for i in range(len(weights)):
            sums[task.labels[i]] += weights[i] * weights[i]
    elif task.by_label:
        sums[0] = total
    elif task.n_outputs == 1:
        total = 0.0
        for i in range(len(weights)):
            total += (weights[i] * (targets[i] - center) * inverse_radius) ** 2
        sums[0] = total
    else:
        for row in range(len(task.leaves)):
            row_weights, row_targets = task.weights[row], task.targets[row]
            for k in range(len(row_weights)):
                sums[k] += (row_weights[k] * (row_targets[k] - center) * inverse_radius) ** 2
