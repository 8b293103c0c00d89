"""Create the workspace of the random tree."""

import math
import zlib

import numpy as np

from boostkit.contract.task import Task
from boostkit.data.table import Table
from boostkit.learners.random_tree.features import create_features
from boostkit.learners.random_tree.projections import choose_projections
from boostkit.learners.random_tree.state import (
    CATEGORY_BUCKETS,
    CELL_SIZE,
    MAX_CELLS,
    N_BYTE_VALUES,
    N_LANES,
    NODE_FIELDS,
    RandomTreeGrower,
)
from boostkit.runtime.array_types import Singles2D
from boostkit.splits.category_state import compute_log_factorials
from boostkit.trees.forest import compute_offsets

# More rows hardly improve the splits of a small tree, and would exhaust float32's precision.
_MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 64, 2**17
# Leaves with more rows get finer thresholds. Finer ones than this fit noise.
_ROWS_PER_BUCKET = 32
_ROWS_PER_CHUNK, _MAX_CHUNKS = 16384, 32


def create_grower(
    table: Table,
    task: Task,
    *,
    max_depth: int,
    max_features: int | None,
    max_bins: int,
    sample_fraction: float,
    l2_regularization: float,
    shrinkage: float,
    n_projections: int,
    interactions: tuple[tuple[str | int, ...], ...] | None,
) -> RandomTreeGrower:
    """The options are those of `random_tree`."""
    salt = zlib.crc32(task.targets[:4096].tobytes())
    projections = choose_projections(table, task, n_projections, np.random.default_rng(salt))
    features = create_features(table, task, projections, max_bins)
    n_rows, n_bins, n_leaves = table.n_rows, np.diff(features.bin_offsets), 2**max_depth
    usable_features = np.flatnonzero(n_bins + features.has_missing > 2)
    max_drawn = max(min(max_features or _count_features(len(usable_features)), len(n_bins)), 2)
    n_output_lanes = 1 if task.n_outputs == 1 else N_LANES
    n_blocks = -(-max_drawn * n_output_lanes // N_LANES)
    sample_size = min(max(sample_fraction * n_rows, _MIN_SAMPLE_SIZE), _MAX_SAMPLE_SIZE)
    # The probabilities may sum to a little more than `sample_size`, by rounding.
    capacity = int(sample_size * 1.01) + 2
    get_index = table.schema.get_column_index
    pairs = [[get_index(column, "interactions") for column in pair] for pair in interactions or ()]
    edges = np.unique(
        np.array(pairs + [pair[::-1] for pair in pairs], np.int64).reshape(-1, 2), axis=0
    )
    return RandomTreeGrower(
        task=task,
        features=features,
        max_depth=max_depth,
        sample_size=sample_size,
        root_buckets=min(n_rows // _ROWS_PER_BUCKET, MAX_CELLS),
        l2_regularization=l2_regularization,
        shrinkage=shrinkage,
        salt=salt << 31,
        sampled_rows=np.empty(capacity, np.uint32),
        importances=np.empty(n_rows, np.float32),
        gradients=np.empty(2 * n_output_lanes * capacity, np.float32),
        n_output_lanes=n_output_lanes,
        output_lanes=np.zeros(task.n_outputs, np.uint32),
        output_signs=np.empty(task.n_outputs),
        usable_features=usable_features,
        feature_scores=np.ones(len(n_bins)),
        cumulative_scores=np.empty(len(n_bins)),
        max_features=min(max_features or max_drawn, max_drawn),
        is_constrained=interactions is not None,
        partner_offsets=compute_offsets(np.bincount(edges[:, 0], minlength=len(n_bins))),
        partners=edges[:, 1].copy(),
        drawn_features=np.empty(max_drawn, np.int64),
        is_drawn=np.zeros(len(n_bins), np.bool_),
        cell_offsets=np.zeros((max_drawn, N_BYTE_VALUES), np.uint16),
        bucket_counts=np.empty(max_drawn, np.int64),
        penalties=np.zeros((n_blocks, N_BYTE_VALUES * N_LANES), np.float32),
        histograms=_allocate_histograms(task.team.size),
        gains=np.empty((n_leaves // 2, n_blocks * N_LANES), np.float32),
        split_buckets=np.empty((n_leaves // 2, n_blocks * N_LANES), np.float32),
        split_gains=np.zeros_like(features.quantiles),
        positions=features.quantiles.copy(),
        has_new_gains=np.zeros(len(n_bins), np.bool_),
        is_ordered=np.zeros(len(n_bins), np.bool_),
        has_bucket_row=np.zeros(len(n_bins), np.bool_),
        category_buckets=np.empty(features.bin_offsets[-1], np.uint8),
        category_penalties=np.empty((len(n_bins), CATEGORY_BUCKETS), np.float32),
        category_sums=np.empty(2 * n_bins.max(), np.float32),
        log_factorials=compute_log_factorials(n_bins.max()),
        nodes=np.zeros((2 * n_leaves, NODE_FIELDS)),
        leaf_nodes=np.empty(n_leaves, np.int64),
        leaf_indices=np.empty(n_rows, np.uint8),
        splits=np.empty((n_leaves // 2, 4), np.int64),
        chunk_covers=np.empty((min(1 + n_rows // _ROWS_PER_CHUNK, _MAX_CHUNKS), 4 * n_leaves)),
    )


def _count_features(n_features: int) -> int:
    """Return the default `max_features`: a multiple of 4, which is one pass over the rows."""
    return 4 * max(2, round(max(1.4 * math.sqrt(n_features), n_features / 8) / 4))


def _allocate_histograms(n_threads: int) -> Singles2D:
    """Return zeros in which every cell is one cache line."""
    buffer = np.zeros((n_threads * MAX_CELLS + 1) * CELL_SIZE, np.float32)
    start = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[start : start + n_threads * MAX_CELLS * CELL_SIZE].reshape(n_threads, -1)
