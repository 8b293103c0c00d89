"""Build every leaf's histograms in one pass over the sample, and scan them with SIMD."""

import numpy as np

from boostkit.learners.random_tree.buckets import assign_buckets, get_bin_indices
from boostkit.learners.random_tree.state import (
    CELL_SIZE,
    MIN_BUCKETS,
    N_BYTE_VALUES,
    N_LANES,
    RandomTreeGrower,
)
from boostkit.runtime.array_types import Singles
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import inlined, kernel
from boostkit.runtime.simd import add_float32x2, add_float32x16
from boostkit.runtime.simd_float64x8 import (
    broadcast_sum,
    broadcast_vector,
    fast_max,
    load_deinterleaved,
    load_vector,
    select_greater,
    store_vector,
)
from boostkit.runtime.thread_pool import share

# Added to the gain of every valid split, so that a tree can find XOR, whose first split gains 0.
_MIN_GAIN = 1e-20


@kernel
def search_splits(grower: RandomTreeGrower) -> None:
    """Set `gains` and `split_buckets` for every leaf and drawn feature."""
    n_buckets = grower.root_buckets // grower.n_leaves
    grower.n_buckets = min(max(n_buckets, MIN_BUCKETS), N_BYTE_VALUES)
    for index in range(grower.n_drawn):
        assign_buckets(grower, index)
    n_blocks = -(-grower.n_drawn * grower.n_output_lanes // N_LANES)
    estimated_cost = grower.n_sampled_rows * grower.n_drawn
    share(grower.task.team, job_addresses(_search_block, grower), n_blocks, estimated_cost)


@kernel
def _search_block(grower: RandomTreeGrower, block: int, thread: int) -> None:
    histograms, is_single = grower.histograms[thread], grower.n_output_lanes == 1
    first = block * N_LANES if is_single else block
    stop, n_buckets = min(first + N_LANES, grower.n_drawn) if is_single else first + 1, 0
    for index in range(first, stop):
        n_buckets = max(n_buckets, grower.bucket_counts[index])
    stride = n_buckets * CELL_SIZE
    if is_single:
        index = first
        while index + 4 <= stop:
            _add_features(grower, histograms, stride, index, 4)
            index += 4
        if index + 2 <= stop:
            _add_features(grower, histograms, stride, index, 2)
            index += 2
        if index < stop:
            _add_features(grower, histograms, stride, index, 1)
        for leaf in range(grower.n_leaves):
            _scan_leaf(grower, histograms[leaf * stride :], n_buckets, block, leaf, True)
    else:
        _add_outputs(grower, histograms, stride, first)
        for leaf in range(grower.n_leaves):
            _scan_leaf(grower, histograms[leaf * stride :], n_buckets, block, leaf, False)


@inlined
def _add_features(
    grower: RandomTreeGrower, histograms: Singles, stride: int, first: int, count: int
) -> None:
    """Add the sample to the histograms of `count` drawn features: a constant 1, 2 or 4."""
    rows, leaves = grower.sampled_rows[: grower.n_sampled_rows], grower.leaf_indices
    gradients, drawn, offsets = grower.gradients, grower.drawn_features, grower.cell_offsets[first:]
    bins_0 = get_bin_indices(grower, drawn[first])
    bins_1 = get_bin_indices(grower, drawn[first + 1 % count])
    bins_2 = get_bin_indices(grower, drawn[first + 2 % count])
    bins_3 = get_bin_indices(grower, drawn[first + 3 % count])
    offsets_0, offsets_1 = offsets[0], offsets[1 % count]
    offsets_2, offsets_3 = offsets[2 % count], offsets[3 % count]
    for i in range(len(rows)):
        row = rows[i]
        start = leaves[row] * stride
        # All loads come first: a CPU may make a load wait for the addresses of earlier stores.
        cell_0, cell_1 = start + offsets_0[bins_0[row]], start + offsets_1[bins_1[row]]
        cell_2, cell_3 = start + offsets_2[bins_2[row]], start + offsets_3[bins_3[row]]
        add_float32x2(histograms, cell_0, gradients, 2 * i)
        if count > 1:
            add_float32x2(histograms, cell_1, gradients, 2 * i)
        if count > 2:
            add_float32x2(histograms, cell_2, gradients, 2 * i)
            add_float32x2(histograms, cell_3, gradients, 2 * i)


@inlined
def _add_outputs(grower: RandomTreeGrower, histograms: Singles, stride: int, index: int) -> None:
    rows, leaves = grower.sampled_rows[: grower.n_sampled_rows], grower.leaf_indices
    bins, offsets = (
        get_bin_indices(grower, grower.drawn_features[index]),
        grower.cell_offsets[index],
    )
    gradients = grower.gradients
    for i in range(len(rows)):
        row = rows[i]
        start = leaves[row] * stride + offsets[bins[row]]
        add_float32x16(histograms, start, gradients, CELL_SIZE * i)


@inlined
def _scan_leaf(
    grower: RandomTreeGrower,
    histogram: Singles,
    n_buckets: int,
    block: int,
    leaf: int,
    is_single: bool,
) -> None:
    """Find each lane's best split, and clear `histogram` for its next use.

    With d = G_left − H_left · G / H, the gain is d² / (H_left + λ) + d² / (H_right + λ).
    """
    zero = broadcast_vector(np.float32(0.0))
    gradient = hessian = left_gradient = left_hessian = zero
    for bucket in range(n_buckets):
        cell = load_deinterleaved(histogram, bucket * CELL_SIZE, N_LANES)
        gradient, hessian = gradient + cell[0], hessian + cell[1]
    l2 = grower.l2_regularization * grower.task.unit_weight / grower.sample_unit
    penalties = grower.penalties[block]
    mean, factor = gradient / fast_max(hessian, 1e-30), hessian + 2.0 * l2
    best_gain = first_best = last_best = position = zero
    for bucket in range(n_buckets):
        cell = load_deinterleaved(histogram, bucket * CELL_SIZE, N_LANES)
        store_vector(histogram, bucket * CELL_SIZE, zero)
        store_vector(histogram, bucket * CELL_SIZE + N_LANES, zero)
        left_gradient, left_hessian = left_gradient + cell[0], left_hessian + cell[1]
        difference, product = (
            left_gradient - left_hessian * mean,
            left_hessian * (hessian - left_hessian),
        )
        gain = difference * difference * factor / (product + (factor - l2) * l2) + _MIN_GAIN
        gain = select_greater(product, 0.0, gain, zero)
        gain = gain - load_vector(penalties, bucket * N_LANES)
        gain = gain if is_single else broadcast_sum(gain)
        first_best = select_greater(gain, best_gain, position, first_best)
        last_best = select_greater(best_gain, gain, last_best, position)
        best_gain, position = fast_max(gain, best_gain), position + 1.0
    # Several outputs leave the same result in every lane, and a block's lanes are its own.
    store_vector(grower.gains[leaf], block * N_LANES, best_gain)
    store_vector(grower.split_buckets[leaf], block * N_LANES, 0.5 * (first_best + last_best))
