"""Weight sums per leaf and channel, and the optimal leaf outputs for each `Goal`."""

import math
from typing import Any

import numpy as np

from boostkit.contract.task import MAX_PARALLEL_SUMS, Goal, Task
from boostkit.runtime.array_ops import clear
from boostkit.runtime.array_types import Floats, Indices
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import inlined, jit, kernel, lazy, summing
from boostkit.runtime.thread_pool import SUM, allreduce, share, span
from boostkit.runtime.workspace import flattened

_N_ACCUMULATORS = 4
_ROUNDING_TOLERANCE = 4e-15


@inlined
def get_target_scale(task: Task) -> tuple[float, float]:
    """Return the offset and the factor that map the targets to [-1, 1]."""
    return task.centre, 1.0 / task.radius


@inlined
def split_weight(weight: float, target: float, scale: tuple[float, float]) -> tuple[float, float]:
    """Split `weight` into (negative_weight, positive_weight), linearly in the scaled `target`."""
    half = 0.5 * weight
    half_difference = half * ((target - scale[0]) * scale[1])
    return half - half_difference, half + half_difference


@inlined
def add_row(task: Task, row: int, sums: Floats, at: Any) -> None:
    """Add one row's negative and positive weight, for each output, to `sums`.

    Args:
        task: A task with one weight per output.
        row: The row index.
        sums: A flat array of channel sums, updated in place.
        at: The offset in `sums` of the first channel pair.
    """
    scale, pairs = get_target_scale(task), sums[at:]
    weights, targets = task.weights[np.uint64(row)], task.targets[np.uint64(row)]
    for output in range(len(weights)):
        negative, positive = split_weight(weights[output], targets[output], scale)
        pairs[2 * output] += negative
        pairs[2 * output + 1] += positive


@summing
def _sum_two_leaves(task: Task, start: int, stop: int, sums: Floats) -> None:
    """Vectorized path for the most common case: one output and at most two leaves."""
    leaves, labels, by_label = task.leaves[start:stop], task.labels[start:], task.by_label
    weights, targets = flattened(task.weights)[start:], flattened(task.targets)[start:]
    negative_0 = positive_0 = negative_1 = positive_1 = 0.0
    has_two_leaves, scale = len(sums) > 2, get_target_scale(task)
    for i in range(len(leaves)):
        if by_label:
            positive = weights[i] if labels[i] else 0.0
            negative = weights[i] - positive
        else:
            negative, positive = split_weight(weights[i], targets[i], scale)
        in_leaf_1 = 1.0 if has_two_leaves & (leaves[i] != 0) else 0.0
        negative_0 += negative * (1.0 - in_leaf_1)
        negative_1 += negative * in_leaf_1
        positive_0 += positive * (1.0 - in_leaf_1)
        positive_1 += positive * in_leaf_1
    sums[0], sums[1] = negative_0, positive_0
    if has_two_leaves:
        sums[2], sums[3] = negative_1, positive_1


@kernel
def check_leaf_indices(task: Task, leaves: Indices) -> None:
    """Set `task.has_invalid_leaves` if any of `leaves` is `task.n_leaves` or greater."""
    max_index = np.uint32(0)
    for i in range(len(leaves)):
        max_index = max(max_index, leaves[i])
    if max_index >= task.n_leaves:
        task.has_invalid_leaves = True


@lazy
@kernel
def _sum_rows(task: Task, start: int, stop: int, buffer: Floats) -> None:
    """Write the leaf sums of rows `start:stop` to `buffer[: n_leaves * n_channels]`."""
    check_leaf_indices(task, task.leaves[start:stop])
    if task.n_leaves <= 2 and task.n_channels == 2:
        _sum_two_leaves(task, start, stop, buffer[: 2 * task.n_leaves])
    else:
        _sum_many_leaves(task, start, stop, buffer)


@lazy
@kernel
def _sum_many_leaves(task: Task, start: int, stop: int, buffer: Floats) -> None:
    leaves, labels = task.leaves[start:stop], task.labels[start:stop]
    weights, size = flattened(task.weights)[start:stop], task.n_leaves * task.n_channels
    last_leaf, n_channels = np.uint32(task.n_leaves - 1), np.uint32(task.n_channels)
    # Rows rotate among several accumulators, which shortens the dependency chain of additions.
    n_accumulators = _N_ACCUMULATORS if _N_ACCUMULATORS * size <= len(buffer) else 1
    clear(buffer[: n_accumulators * size])
    if task.by_label:
        for i in range(len(leaves)):
            offset = (i & (n_accumulators - 1)) * size + min(leaves[i], last_leaf) * n_channels
            buffer[np.uint64(offset + labels[i])] += weights[i]
    elif task.n_outputs == 1:
        targets, scale = flattened(task.targets)[start:stop], get_target_scale(task)
        # Each leaf is loaded a row early: a CPU may make a load wait for earlier store addresses.
        next_leaf = leaves[0] if len(leaves) else last_leaf
        for i in range(len(leaves)):
            offset = (i & (n_accumulators - 1)) * size + min(next_leaf, last_leaf) * 2
            next_leaf = leaves[np.uint64(min(i + 1, len(leaves) - 1))]
            negative, positive = split_weight(weights[i], targets[i], scale)
            pair = np.uint64(offset)
            sums = buffer[pair] + negative, buffer[pair + np.uint64(1)] + positive
            buffer[pair], buffer[pair + np.uint64(1)] = sums
    else:
        for i in range(len(leaves)):
            offset = (i & (n_accumulators - 1)) * size + min(leaves[i], last_leaf) * n_channels
            add_row(task, start + i, buffer, np.int64(offset))
    for accumulator in range(1, n_accumulators):
        for i in range(size):
            buffer[i] += buffer[accumulator * size + i]


@kernel
def _sum_chunk(task: Task, chunk: int, thread_index: int) -> None:
    start, stop = span(len(task.leaves), chunk, len(task.chunk_sums))
    _sum_rows(task, start, stop, task.chunk_sums[chunk])


@jit
def tally(task: Task) -> None:
    """Sum the weights by leaf and channel into `task.sums`, across all processes.

    Args:
        task: A task whose `leaves` and `n_leaves` are set. If `task.tallied` is true, the sums
            are up to date and are not recomputed.
    """
    if task.tallied:
        return
    sums = flattened(task.sums)[: task.n_leaves * task.n_channels]
    if len(sums) > MAX_PARALLEL_SUMS:
        _sum_rows(task, 0, len(task.leaves), sums)
    else:
        n_chunks = len(task.chunk_sums)
        share(task.team, job_addresses(_sum_chunk, task), n_chunks, task.weights.size)
        clear(sums)
        for chunk in range(n_chunks):
            for i in range(len(sums)):
                sums[i] += task.chunk_sums[chunk, i]
    allreduce(task.team, sums, SUM)
    task.tallied = True


@kernel
def best_outputs(task: Task, sums: Floats, outputs: Floats) -> None:
    """Compute the optimal outputs of one leaf for `task.goal`. Ties go to the first class.

    Args:
        task: The current task.
        sums: The leaf's weight sums, of shape (n_channels,).
        outputs: Receives the result, of shape (n_outputs,).
    """
    if task.goal == Goal.CLASS:
        best_class = 0
        for label in range(len(outputs)):
            outputs[label] = 0.0
            if sums[label] > sums[best_class] * (1.0 + task.tolerance):
                best_class = label
        outputs[best_class] = 1.0
        return
    for output in range(len(outputs)):
        negative, positive = max(sums[2 * output], 0.0), max(sums[2 * output + 1], 0.0)
        # A balanced leaf must output exactly 0, or rounding would decide the sign used for ε.
        is_balanced = abs(positive - negative) <= _ROUNDING_TOLERANCE * (positive + negative)
        positive = negative if is_balanced else positive
        if task.goal == Goal.VOTE:
            outputs[output] = 1.0 if positive > negative * (1.0 + task.tolerance) else -1.0
        elif task.goal == Goal.CONFIDENCE:
            odds = (positive + task.smoothing) / (negative + task.smoothing)
            outputs[output] = 0.5 * math.log(odds)
        else:
            scaled_mean = (positive - negative) / max(positive + negative, 5e-324)
            outputs[output] = task.centre + task.radius * scaled_mean
