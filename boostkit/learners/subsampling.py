"""Row subsampling: the learner fits a copy of the task in which the other rows have no weight."""

import math
import numbers
from typing import Any

import numpy as np

from boostkit.contract.task import Task, derived_task
from boostkit.core.loop import FitFunction
from boostkit.runtime.array_ops import copy_into, scramble
from boostkit.runtime.array_types import Bytes, Floats, Floats2D, Ints
from boostkit.runtime.jit import inlined, jit, summing
from boostkit.runtime.workspace import Workspace, flattened

Subsample = float | str
# After this many samples whose hypothesis had no edge on all rows, the learner gets all rows.
MAX_RESAMPLES = 8


class RowSampler(Workspace):
    """`task` is the learner's task, which reads `weights` and `counts`."""

    fit: FitFunction
    workspace: Workspace
    task: Task
    weights: Floats2D
    counts: Floats
    row_mask: Bytes
    # Per stratum, which is a class or else all rows: its rows, and how many of them to draw.
    stratum_sizes: Ints
    sample_sizes: Ints


def validate_subsample(subsample: Any, is_regression: bool) -> Subsample:
    if isinstance(subsample, str) and subsample == "balanced":
        if is_regression:
            raise ValueError('subsample="balanced" needs classes; for regression, pass a fraction')
        return "balanced"
    is_number = isinstance(subsample, numbers.Real) and not isinstance(subsample, bool)
    if not is_number or not 0 < float(subsample) <= 1:
        raise ValueError(f'subsample must be a fraction in (0, 1] or "balanced", got {subsample!r}')
    return float(subsample)


def create_sampler_fields(task: Task, subsample: Subsample) -> dict[str, Any]:
    """Return the fields of a `RowSampler`, apart from the learner that is bound to their task."""
    weights, counts = task.weights.copy(), task.counts.copy()
    sample_task = derived_task(task, task.labels, task.targets, weights)
    sample_task.counts, sample_task.is_sampled, sample_task.classes = counts, True, task.classes
    sample_task.has_constant_weights = task.has_constant_weights
    if isinstance(subsample, str):
        stratum_sizes = np.bincount(task.labels)
        sample_sizes = np.minimum(stratum_sizes, stratum_sizes[stratum_sizes > 0].min())
    else:
        stratum_sizes = np.array([len(counts)])
        sample_sizes = np.array([math.ceil(subsample * len(counts) - 1e-9) or 1])
    return {
        "task": sample_task,
        "weights": weights,
        "counts": counts,
        "row_mask": np.empty(len(counts), np.uint8),
        "stratum_sizes": stratum_sizes,
        "sample_sizes": sample_sizes,
    }


@jit
def fit_on_sample(sampler: RowSampler, task: Task) -> Floats:
    """Fit the learner to a fresh sample, and report its outputs on all rows to `task`."""
    _draw_sample(sampler, task)
    params = sampler.fit(sampler.workspace, sampler.task)
    _copy_outputs(sampler.task, task)
    return params


@jit
def _draw_sample(sampler: RowSampler, task: Task) -> None:
    """Selection sampling, which draws exactly `sample_sizes` rows without replacement."""
    row_mask, labels, sizes = sampler.row_mask, task.labels, sampler.stratum_sizes
    n_remaining = sizes.copy()
    n_needed = (sizes if task.attempt >= MAX_RESAMPLES else sampler.sample_sizes).copy()
    random_base = scramble(task.seed + (task.attempt << 32))
    if len(sizes) == 1:
        # Scalar counters shorten the dependency chain from row to row.
        n_left = n_needed[0]
        for row in range(len(row_mask)):
            row_mask[row] = is_drawn = _draw_index(random_base + row, len(row_mask) - row) < n_left
            n_left -= is_drawn
    else:
        for row in range(len(row_mask)):
            label = labels[row]
            is_drawn = _draw_index(random_base + row, n_remaining[label]) < n_needed[label]
            n_remaining[label] -= 1
            n_needed[label] -= is_drawn
            row_mask[row] = is_drawn
    sample = sampler.task
    sample.unit_weight = task.unit_weight / _mask_rows(sampler, task)
    sample.seed, sample.centre, sample.radius = task.seed, task.centre, task.radius
    sample.n_leaves, sample.tallied, sample.attempt = 0, False, task.attempt


@inlined
def _draw_index(random_state: int, size: int) -> int:
    return ((scramble(random_state) & 0xFFFFFFFF) * size) >> 32


@summing
def _mask_rows(sampler: RowSampler, task: Task) -> float:
    """Copy the sample's counts, and its weights scaled to sum to 1. Return their original sum."""
    row_mask, counts, source_counts = sampler.row_mask, sampler.counts, task.counts
    source, target, total = flattened(task.weights), flattened(sampler.weights), 0.0
    n_outputs = task.weights.shape[1]
    for row in range(len(row_mask)):
        counts[row] = source_counts[row] * row_mask[row]
    for row in range(len(row_mask) if n_outputs == 1 else 0):
        target[row] = source[row] * row_mask[row]
    for row in range(len(row_mask) if n_outputs > 1 else 0):
        for i in range(np.uint64(row * n_outputs), np.uint64((row + 1) * n_outputs)):
            target[i] = source[i] * row_mask[row]
    for i in range(len(target)):
        total += target[i]
    scale = 1.0 / total
    for i in range(len(target)):
        target[i] *= scale
    return total


@jit
def _copy_outputs(sample: Task, task: Task) -> None:
    task.n_leaves = sample.n_leaves
    copy_into(task.leaves, sample.leaves)
    copy_into(flattened(task.values), flattened(sample.values[: max(sample.n_leaves, 0)]))


@jit
def gather_sampled_rows(X: Floats2D, task: Task) -> tuple[Floats2D, Floats, Floats]:
    """Return copies of the sample's rows of `X`, their targets and their weights."""
    n_sampled = 0
    for count in task.counts:
        n_sampled += count > 0.0
    rows, y, weights = np.empty((n_sampled, X.shape[1])), np.empty(n_sampled), np.empty(n_sampled)
    index = 0
    for row in range(len(X)):
        if task.counts[row] > 0.0:
            copy_into(rows[index], X[row])
            y[index], weights[index], index = task.targets[row, 0], task.weights[row, 0], index + 1
    return rows, y, weights
