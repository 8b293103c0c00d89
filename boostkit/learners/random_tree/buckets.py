"""Merge a feature's bins into buckets: at random thresholds, or by each category's gradient."""

import numpy as np

from boostkit.learners.random_tree.state import (
    CATEGORY_BUCKETS,
    CELL_SIZE,
    N_LANES,
    RandomTreeGrower,
    draw_uniform,
)
from boostkit.runtime.array_ops import clear
from boostkit.runtime.array_types import Bytes, Indices, Singles
from boostkit.runtime.jit import inlined, kernel, viewing
from boostkit.runtime.simd import add_float32x2
from boostkit.splits.category_state import SMOOTHING_ROWS, compute_penalized_log_subsets

# The penalty of a split is this many times its chance gain; see `splits.category_split`.
# Shrinkage and averaging tolerate more noise than a single greedy tree.
_PENALTY_FACTOR = 1.0
# The fraction of the axis that follows the gains, their decay at each adaptation, and their decay
# from one bin to the next.
_ADAPTED_FRACTION, _GAIN_DECAY, _GAIN_SPREAD = 0.6, 0.7, 0.7


@viewing
def get_bin_indices(grower: RandomTreeGrower, feature: int) -> Bytes:
    """Return what the histograms of `feature` are built from: for a wide column, its buckets."""
    features = grower.features
    is_wide = features.wide_index[feature] >= 0
    return features.bin_indices[features.split_rows[feature] if is_wide else feature]


@kernel
def write_bucket_row(grower: RandomTreeGrower, feature: int) -> None:
    """Write each row's bucket of a categorical feature to its row of `bin_indices`, once a tree."""
    if grower.has_bucket_row[feature]:
        return
    features, grower.has_bucket_row[feature] = grower.features, True
    buckets = grower.category_buckets[features.bin_offsets[feature] :]
    out, wide_index = (
        features.bin_indices[features.split_rows[feature]],
        features.wide_index[feature],
    )
    if wide_index >= 0:
        _look_up_buckets(buckets, features.wide_bins[wide_index], out)
    else:
        _look_up_buckets(buckets, features.bin_indices[feature], out)


@inlined
def _look_up_buckets(buckets: Bytes, bin_indices: Bytes | Indices, out: Bytes) -> None:
    for row in range(len(out)):
        out[row] = buckets[bin_indices[row]]


@inlined
def get_bin_count(grower: RandomTreeGrower, feature: int) -> int:
    return grower.features.bin_offsets[feature + 1] - grower.features.bin_offsets[feature]


@kernel
def assign_buckets(grower: RandomTreeGrower, index: int) -> None:
    """Set the cell offsets, the bucket count and the penalties of the drawn feature `index`."""
    features, feature = grower.features, grower.drawn_features[index]
    is_single = grower.n_output_lanes == 1
    block, lane = (index // N_LANES, index % N_LANES) if is_single else (index, 0)
    offsets, first_bin = grower.cell_offsets[index], features.bin_offsets[feature]
    n_bins, is_categorical = get_bin_count(grower, feature), features.is_categorical[feature]
    if is_categorical:
        if not grower.is_ordered[feature]:
            _order_categories(grower, feature)
        is_wide, buckets = features.wide_index[feature] >= 0, grower.category_buckets[first_bin:]
        for i in range(CATEGORY_BUCKETS if is_wide else n_bins):
            offsets[i] = (i if is_wide else buckets[i]) * CELL_SIZE + 2 * lane
        grower.bucket_counts[index] = CATEGORY_BUCKETS
    else:
        has_missing = features.has_missing[feature]
        first = int(has_missing and draw_uniform(grower) < 0.5)
        n_buckets = min(n_bins - 1, grower.n_buckets - has_missing)
        if n_buckets == n_bins - 1:
            for i in range(n_buckets):
                offsets[i] = (first + i) * CELL_SIZE + 2 * lane
        else:
            positions, scale = grower.positions[first_bin:], np.float32(n_buckets - 1)
            shift = np.float32(first + 0.999 * draw_uniform(grower))
            for i in range(n_bins - 1):
                offsets[i] = np.int32(positions[i] * scale + shift) * CELL_SIZE + 2 * lane
        offsets[n_bins - 1] = (n_buckets if has_missing and not first else 0) * CELL_SIZE + 2 * lane
        grower.bucket_counts[index] = n_buckets + has_missing
    penalties = grower.penalties[block, lane:]
    for bucket in range(CATEGORY_BUCKETS):
        penalty = grower.category_penalties[feature, bucket] if is_categorical else 0.0
        penalties[N_LANES * bucket] = penalty


@kernel
def adapt_positions(grower: RandomTreeGrower, feature: int) -> None:
    """Stretch the axis that buckets divide evenly, near the thresholds of recent splits.

    A step in the data then gets a precise threshold, while on smooth data thresholds stay random.
    """
    first_bin, n_bins = grower.features.bin_offsets[feature], get_bin_count(grower, feature) - 1
    gains, positions = (
        grower.split_gains[first_bin : first_bin + n_bins - 1],
        grower.positions[first_bin:],
    )
    quantiles, spread, tail = (
        grower.features.quantiles[first_bin:],
        np.float32(_GAIN_SPREAD),
        np.float32(0.0),
    )
    for i in range(len(gains) - 1, -1, -1):
        positions[i + 1] = gains[i] + (1 - spread) * tail
        tail = spread * tail + gains[i]
    total = tail = positions[0] = np.float32(0.0)
    for i in range(len(gains)):
        positions[i + 1] = total = total + np.float32(positions[i + 1] + (1 - spread) * tail)
        tail = spread * tail + gains[i]
        gains[i] = gains[i] * np.float32(_GAIN_DECAY)
    scale = _ADAPTED_FRACTION / (total + 1e-30)
    for i in range(n_bins):
        positions[i] = scale * positions[i] + (1.0 - _ADAPTED_FRACTION) * quantiles[i]
    grower.has_new_gains[feature] = False


@inlined
def _sum_categories(
    grower: RandomTreeGrower, bin_indices: Bytes | Indices, lane: int, sums: Singles
) -> float:
    """Sum one lane of the sample by category. Return the sum of the squared gradients."""
    rows, width, squares = grower.sampled_rows, 2 * grower.n_output_lanes, np.float32(0.0)
    gradients = grower.gradients[2 * lane :]
    for i in range(grower.n_sampled_rows):
        add_float32x2(sums, 2 * np.int64(bin_indices[rows[i]]), gradients, width * i)
        squares += gradients[np.uint64(width * i)] * gradients[np.uint64(width * i)]
    return float(squares)


@kernel
def _order_categories(grower: RandomTreeGrower, feature: int) -> None:
    """Bucket the categories by their smoothed mean gradient, in one random lane."""
    features, n_bins = grower.features, get_bin_count(grower, feature)
    sums, wide_index = grower.category_sums[: 2 * n_bins], features.wide_index[feature]
    lane = int(draw_uniform(grower) * min(grower.task.n_outputs, N_LANES))
    clear(sums)
    if wide_index < 0:
        squares = _sum_categories(grower, features.bin_indices[feature], lane, sums)
    else:
        squares = _sum_categories(grower, features.wide_bins[wide_index], lane, sums)
    gradient, hessian, max_key = 0.0, 1e-30, 1e-30
    for i in range(n_bins):
        gradient, hessian = gradient + sums[2 * i], hessian + sums[2 * i + 1]
    mean = gradient / hessian
    for i in range(n_bins):
        key = (sums[2 * i] - mean * sums[2 * i + 1]) / (sums[2 * i + 1] + SMOOTHING_ROWS)
        sums[2 * i], max_key = key, max(max_key, abs(key))
    buckets = grower.category_buckets[features.bin_offsets[feature] :]
    sizes, middle = grower.category_penalties[feature], 0.5 * CATEGORY_BUCKETS
    clear(sizes)
    for i in range(n_bins):
        buckets[i] = bucket = int(middle + (middle - 0.5) * sums[2 * i] / max_key)
        sizes[bucket] += sums[2 * i + 1] > 0.0
    _convert_sizes_to_penalties(grower, sizes, max(squares / hessian - mean * mean, 0.0))
    if wide_index >= 0:
        write_bucket_row(grower, feature)
    grower.is_ordered[feature] = True


@inlined
def _convert_sizes_to_penalties(grower: RandomTreeGrower, sizes: Singles, variance: float) -> None:
    """Replace each bucket's number of categories by the chance gain of a split after it."""
    n_total = n_left = 0
    for size in sizes:
        n_total += int(size)
    log_factorials = grower.log_factorials
    for bucket in range(len(sizes)):
        n_left += int(sizes[bucket])
        log_subsets = compute_penalized_log_subsets(log_factorials, n_total, n_left)
        sizes[bucket] = _PENALTY_FACTOR * variance * max(log_subsets, 0.0)
