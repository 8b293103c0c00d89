"""A threshold on a linear combination of columns, or the best axis-aligned stump if no worse.

Least squares gives the coefficients. The projected values are binned, and the shared split search
runs on the histogram. Successively narrower bins then refine the threshold.
"""

import functools
import math

import numpy as np

from boostkit import WeakLearner, kit
from boostkit.kit import (
    CHILD,
    COLUMN,
    COVER,
    EXTRA,
    Floats,
    Goal,
    Task,
    allocating,
    jit,
    kernel,
    summing,
)
from boostkit_plugins.loss import compute_mean_loss
from boostkit_plugins.stepwise_regression import (
    StepwiseRegression,
    create_regression,
    fit_regression,
)

MAX_TERMS = 1_000
_N_BINS = 128
# The first bins span ±4 standard deviations. Each later set spans four of the bins before.
_FIRST_WIDTH = 8 / _N_BINS
_REFINEMENT_FACTOR = 4 / _N_BINS
_N_SEARCHES = 3
# Symmetric data has values at its mean. Rounding would decide their bin if an edge were there.
_CENTER_OFFSET = 0.381966


class ObliqueWorkspace(kit.Workspace):
    regression: StepwiseRegression
    stump_grower: kit.Grower
    stump_task: Task
    histogram_grower: kit.Grower
    histogram_task: Task
    histogram_weights: kit.Floats2D
    contrast: Floats
    projection: Floats
    column_buffer: Floats


def create_learner(n_features: int) -> WeakLearner:
    n_terms = kit.require_integer("n_features", n_features, 1, MAX_TERMS)
    return WeakLearner(
        fit=fit,
        prepare=functools.partial(prepare, n_terms),
        goals=tuple(Goal),
        per_class=False,
        packed_trees=True,
    )


def prepare(n_terms: int, table: kit.Table, task: Task) -> ObliqueWorkspace:
    table = table.by_column()
    stump_task = kit.derived_task(task, task.labels, task.targets, task.weights)
    histogram_table, histogram_task, histogram_weights = _create_histogram_task(task)
    return ObliqueWorkspace(
        regression=create_regression(table, task, n_terms),
        stump_grower=kit.TreeSettings()(table, stump_task),
        stump_task=stump_task,
        histogram_grower=kit.TreeSettings(max_bins=_N_BINS)(histogram_table, histogram_task),
        histogram_task=histogram_task,
        histogram_weights=histogram_weights,
        contrast=np.empty(task.n_outputs),
        projection=np.empty(table.n_rows),
        column_buffer=np.empty(table.n_rows),
    )


def _create_histogram_task(task: Task) -> tuple[kit.Table, Task, kit.Floats2D]:
    """Create a table with one row per bin and label (or target bound); its column is the bin."""
    n_labels = task.n_channels // task.weights.shape[1]
    bins, labels = np.divmod(np.arange(_N_BINS * n_labels), n_labels)
    weights = np.zeros((len(bins), task.weights.shape[1]))
    targets = np.zeros((len(bins), task.n_outputs))
    if not task.by_label:
        targets[:] = 2.0 * labels[:, None] - 1.0
    histogram_task = kit.new_task(
        Goal(task.goal),
        labels.astype(np.uint16),
        targets,
        weights,
        counts=np.ones(len(bins)),
        shares=np.full(len(bins), 1 / len(bins)),
        smoothing=task.smoothing,
        tolerance=task.tolerance,
        team=task.team,
        signed=task.signed,
    )
    return kit.Table(bins[:, None].astype(np.float64), kit.Schema(1)), histogram_task, weights


@jit
def fit(workspace: ObliqueWorkspace, task: Task) -> Floats:
    stump_task = workspace.stump_task
    stump_task.centre, stump_task.radius = task.centre, task.radius
    stump = kit.fit_stump(workspace.stump_grower, stump_task)
    _set_regression_targets(workspace, task)
    fit_regression(workspace.regression)
    if workspace.regression.n_selected > 1:
        _project_rows(workspace)
        threshold = _partition_rows(workspace, task, _find_split_bin(workspace, task))
        if (
            threshold < math.inf
            and compute_mean_loss(task) < compute_mean_loss(stump_task) - task.tolerance
        ):
            return _pack_tree(workspace.regression, task, threshold)
    task.n_leaves, task.tallied = stump_task.n_leaves, False
    kit.copy_into(task.leaves, stump_task.leaves)
    for leaf in range(stump_task.n_leaves):
        kit.copy_into(task.values[leaf], stump_task.values[leaf])
    return stump


@kernel
def _choose_contrast(workspace: ObliqueWorkspace, task: Task) -> None:
    """Weight each output by the difference between the axis-aligned stump's two leaves."""
    stump_task, contrast, max_difference = workspace.stump_task, workspace.contrast, 0.0
    for output in range(task.n_outputs):
        contrast[output] = (
            stump_task.values[stump_task.n_leaves - 1, output] - stump_task.values[0, output]
        )
        max_difference = max(max_difference, abs(contrast[output]))
    has_contrast = task.n_outputs > 1 and max_difference > 0.0
    for output in range(task.n_outputs):
        fallback = 1.0 if output == task.seed % task.n_outputs else 0.0
        contrast[output] = contrast[output] / max_difference if has_contrast else fallback


@kernel
def _set_regression_targets(workspace: ObliqueWorkspace, task: Task) -> None:
    _choose_contrast(workspace, task)
    weights = workspace.regression.weights
    weighted_response = workspace.regression.weighted_response
    total = 0.0
    last_output, center, inverse_radius = task.weights.shape[1] - 1, task.centre, 1.0 / task.radius
    for row in range(len(weights)):
        weight = response = 0.0
        for output in range(task.n_outputs):
            output_weight = task.weights[row, min(output, last_output)]
            weight += output_weight
            response += (
                output_weight
                * ((task.targets[row, output] - center) * inverse_radius)
                * workspace.contrast[output]
            )
        weights[row], weighted_response[row], total = weight, response, total + weight
    for row in range(len(weights)):
        weights[row], weighted_response[row] = weights[row] / total, weighted_response[row] / total


@kernel
def _project_rows(workspace: ObliqueWorkspace) -> None:
    """Sum the terms in the predictor's order, so that training and prediction are bit-identical."""
    regression, sums, values = workspace.regression, workspace.projection, workspace.column_buffer
    kit.clear(sums)
    for term in range(regression.n_selected):
        column = regression.selected[term]
        coefficient, center = regression.coefficients[term], regression.centers[column]
        kit.read_column(regression.table, column, 0, values)
        for row in range(len(sums)):
            sums[row] += kit.compute_linear_term(values[row], coefficient, center)


@summing
def _compute_mean_and_std(values: Floats, weights: Floats) -> tuple[float, float]:
    mean = variance = 0.0
    for row in range(len(values)):
        mean += weights[row] * values[row]
    for row in range(len(values)):
        variance += weights[row] * (values[row] - mean) ** 2
    return mean, math.sqrt(variance)


@allocating
def _find_split_bin(workspace: ObliqueWorkspace, task: Task) -> int:
    """Write each row's bin to `task.leaves`, and return the last bin of the left leaf."""
    threshold, deviation = _compute_mean_and_std(workspace.projection, workspace.regression.weights)
    width, last_left = _FIRST_WIDTH * deviation, _N_BINS
    threshold += _CENTER_OFFSET * width
    for _ in range(_N_SEARCHES):
        _build_histogram(workspace, task, threshold, width)
        root = kit.packed_node(
            kit.fit_stump(workspace.histogram_grower, workspace.histogram_task), 0
        )
        if root[COLUMN] == kit.LEAF:
            return _N_BINS
        last_left = int(root[kit.THRESHOLD])
        threshold = threshold + (last_left + 1 - _N_BINS // 2) * width
        width = width * _REFINEMENT_FACTOR
    return last_left


@allocating
def _build_histogram(workspace: ObliqueWorkspace, task: Task, middle: float, width: float) -> None:
    """Accumulate rows into bins of `width` around `middle`. Outliers go to the two end bins."""
    projection = workspace.projection
    weights = workspace.histogram_weights
    inverse_width = 1.0 / width
    for row in range(len(projection)):
        position = (projection[row] - middle) * inverse_width + _N_BINS // 2
        task.leaves[row] = np.int32(min(position, _N_BINS - 1.0) if position > 0.0 else 0.0)
    task.n_leaves, task.tallied = _N_BINS, False
    kit.tally(task)
    n_labels = len(weights) // _N_BINS
    for row in range(len(weights)):
        for output in range(weights.shape[1]):
            weights[row, output] = task.sums[row // n_labels, n_labels * output + row % n_labels]


@allocating
def _partition_rows(workspace: ObliqueWorkspace, task: Task, last_left: int) -> float:
    """Merge the bins into two leaves, and return the threshold: infinity if a leaf is empty."""
    left_max, right_min = -math.inf, math.inf
    for row in range(len(task.leaves)):
        is_right, value = task.leaves[row] > last_left, workspace.projection[row]
        task.leaves[row] = is_right
        left_max = max(left_max, -math.inf if is_right else value)
        right_min = min(right_min, value if is_right else math.inf)
    task.n_leaves, task.tallied = 2, False
    kit.tally(task)
    for leaf in range(2):
        kit.best_outputs(task, task.sums[leaf], task.values[leaf])
    return kit.midpoint(left_max, right_min) if math.isfinite(right_min - left_max) else math.inf


@allocating
def _pack_tree(regression: StepwiseRegression, task: Task, threshold: float) -> Floats:
    nodes, extras = np.zeros((3, kit.NODE_SIZE)), np.empty(1 + 3 * regression.n_selected)
    left = right = 0.0
    for row in range(len(task.leaves)):
        left += task.shares[row] * (task.leaves[row] == 0)
        right += task.shares[row] * (task.leaves[row] != 0)
    root = nodes[0]
    root[COLUMN], root[kit.THRESHOLD], root[CHILD], root[COVER] = kit.LINEAR, threshold, 1, 1.0
    for side in range(2):
        leaf = nodes[1 + side]
        leaf[COLUMN], leaf[CHILD], leaf[EXTRA] = kit.LEAF, side, -1
        leaf[COVER] = right if side else left
    extras[0] = regression.n_selected
    for term in range(regression.n_selected):
        column, fields = regression.selected[term], extras[1 + 3 * term :]
        fields[0], fields[1], fields[2] = (
            column,
            regression.coefficients[term],
            regression.centers[column],
        )
    return kit.pack_tree(nodes, task.values[:2], extras)
