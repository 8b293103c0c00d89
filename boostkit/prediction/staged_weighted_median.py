"""Each row's weighted median after every round, for staged AdaBoost.R2 prediction.

Eight rows are interleaved: SIMD lane i of entry t is at index 8 t + i. Each lane's outputs are
sorted into a doubly linked list from index 8 on; indices 0 to 7 are the sentinel nodes.
"""

import numpy as np

from boostkit.prediction.weighted_median import MEDIAN_QUANTILE
from boostkit.runtime.array_ops import allocate_aligned, clear
from boostkit.runtime.array_types import Floats, Floats2D, Indices
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import allocating, inlined, jit, kernel
from boostkit.runtime.simd import prefetch
from boostkit.runtime.simd_float64x8 import (
    broadcast_vector,
    load_vector,
    select_greater,
    store_vector,
)
from boostkit.runtime.thread_pool import Team, create_thread_pool, share, span
from boostkit.runtime.workspace import Workspace

_N_CHUNKS = 32
_COST_PER_OUTPUT = 20
_PREFETCH_BYTES = 128
# The successor and predecessor of each index.
_Links = tuple[Indices, Indices]


class _MedianJob(Workspace):
    team: Team
    outputs: Floats2D
    alphas: Floats
    medians: Floats2D


def compute_staged_medians(outputs: Floats2D, alphas: Floats, n_threads: int | None) -> Floats2D:
    """Return `medians`, where medians[t, row] is the weighted median of outputs[: t + 1, row]."""
    with create_thread_pool(n_threads, _COST_PER_OUTPUT * outputs.size) as team:
        job = _MedianJob(
            team=team,
            outputs=np.ascontiguousarray(outputs),
            alphas=alphas.copy(),
            medians=np.empty(outputs.shape),
        )
        _run_job(job)
    return job.medians


@jit
def _run_job(job: _MedianJob) -> None:
    estimated_cost = _COST_PER_OUTPUT * job.outputs.size
    share(job.team, job_addresses(_compute_medians_chunk, job), _N_CHUNKS, estimated_cost)


@allocating
def _compute_medians_chunk(job: _MedianJob, chunk: int, thread_index: int) -> None:
    n_rounds, n_rows = job.outputs.shape
    buffers = allocate_aligned(3, 8 * n_rounds + 8)
    indices = np.zeros((4, 8 * n_rounds + 8), np.uint32)
    outputs, rounds, weights, weights_below = buffers[0], buffers[1], buffers[2], np.empty(8)
    sorted_indices, medians, links = indices[0, :-8], indices[1], (indices[2], indices[3])
    clear(weights[:8])
    start, stop = span((n_rows + 7) // 8, chunk, _N_CHUNKS)
    for first in range(8 * start, 8 * stop, 8):
        n_lanes = min(8, n_rows - first)
        for round_index in range(n_rounds):
            source = job.outputs[round_index, first:]
            prefetch(source, _PREFETCH_BYTES)
            for lane in range(8):
                outputs[8 * round_index + 8 + lane] = source[np.uint64(min(lane, n_lanes - 1))]
            store_vector(rounds, 8 * round_index + 8, broadcast_vector(round_index))
        _sort_lanes(outputs[8:], rounds[8:])
        for index in range(8, len(rounds)):
            source_round = np.uint32(rounds[index])
            sorted_indices[np.uint64(8 * source_round + index % 8)] = index
            weights[index] = job.alphas[source_round]
        _unlink_rounds(sorted_indices, links)
        _relink_rounds(sorted_indices, links, weights, weights_below, medians)
        for round_index in range(n_rounds):
            target = job.medians[round_index, first:]
            prefetch(target, _PREFETCH_BYTES)
            for lane in range(n_lanes):
                target[lane] = outputs[medians[8 * round_index + lane]]


@kernel
def _sort_lanes(keys: Floats, items: Floats) -> None:
    """Sort 8 interleaved lists by key with Batcher's merge exchange, a sorting network."""
    length, top_bit = len(keys) // 8, 1
    while 2 * top_bit < length:
        top_bit *= 2
    bit = top_bit
    while bit:
        _compare_exchange(keys, items, bit, bit, 0)
        merge_size = top_bit
        while merge_size > bit:
            _compare_exchange(keys, items, merge_size - bit, bit, bit)
            merge_size //= 2
        bit //= 2


@inlined
def _compare_exchange(keys: Floats, items: Floats, distance: int, bit: int, bit_value: int) -> None:
    """Compare and swap entries i and i + distance, for each i with i & bit == bit_value."""
    i = bit_value
    while i + distance < len(keys) // 8:
        left, right = 8 * i, 8 * (i + distance)
        key, other_key = load_vector(keys, left), load_vector(keys, right)
        item, other_item = load_vector(items, left), load_vector(items, right)
        store_vector(keys, left, select_greater(key, other_key, other_key, key))
        store_vector(keys, right, select_greater(key, other_key, key, other_key))
        store_vector(items, left, select_greater(key, other_key, other_item, item))
        store_vector(items, right, select_greater(key, other_key, item, other_item))
        i += 1 + ((i + 1) & bit ^ bit_value)


@kernel
def _unlink_rounds(sorted_indices: Indices, links: _Links) -> None:
    """Remove the rounds from the sorted lists in reverse order. Each node retains its links."""
    successors, predecessors = links
    for index in range(8, len(successors)):
        successors[index] = index + 8 if index < len(sorted_indices) else index % 8
        predecessors[index] = index - 8
    for i in range(len(sorted_indices)):
        index = sorted_indices[np.uint64(len(sorted_indices) - 1 - i)]
        up, down = successors[index], predecessors[index]
        predecessors[up], successors[down] = down, up


@kernel
def _relink_rounds(
    sorted_indices: Indices, links: _Links, weights: Floats, weights_below: Floats, medians: Indices
) -> None:
    """Reinsert the rounds in order, and record the index of the median after each."""
    (successors, predecessors), half_weight = links, 0.0
    clear(weights_below)
    for offset in range(0, len(sorted_indices), 8):
        inserted = sorted_indices[offset:]
        current = medians[offset:]
        previous = medians[offset - 8 :] if offset else sorted_indices
        alpha = weights[inserted[0]]
        half_weight += MEDIAN_QUANTILE * alpha
        for lane in range(8):
            index, median = inserted[lane], previous[lane]
            predecessors[successors[index]] = successors[predecessors[index]] = index
            weight_below = weights_below[lane] + alpha * (index <= median)
            # One step usually suffices. Its direction is unpredictable, so it is branchless.
            while True:
                up, down, weight = successors[median], predecessors[median], weights[median]
                moves_up = (weight_below < half_weight) & (up >= 8)
                moves_down = (weight_below - weight >= half_weight) & (down >= 8)
                weight_below += weights[up] * moves_up - weight * moves_down
                median = np.uint32(median + (up - median) * moves_up + (down - median) * moves_down)
                is_unbalanced = (weight_below < half_weight) | (
                    weight_below - weights[median] >= half_weight
                )
                if not (moves_up | moves_down) & is_unbalanced:
                    break
            current[lane], weights_below[lane] = median, weight_below
