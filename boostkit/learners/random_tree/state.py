"""The workspace of the random tree.

Its features are the table's columns and then the projections. Each depth of a tree draws some
features, merges each one's bins into a few buckets, and searches between those buckets.
"""

from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from boostkit.contract.task import Task
from boostkit.runtime.array_ops import scramble
from boostkit.runtime.array_types import (
    Bytes,
    Bytes2D,
    Flags,
    Floats,
    Floats2D,
    Indices,
    Indices2D,
    Ints,
    Ints2D,
    Singles,
    Singles2D,
)
from boostkit.runtime.jit import inlined
from boostkit.runtime.workspace import Workspace
from boostkit.trees.packed_tree import NODE_SIZE

# A histogram cell is a (gradient, Hessian) pair for each lane. The lanes are features if there is
# one output, and otherwise the outputs of one feature.
N_LANES, CELL_SIZE = 8, 16
N_BYTE_VALUES = 256
MIN_BUCKETS = 8
CATEGORY_BUCKETS = 16
# Leaves × buckets, unless each leaf has the minimum. Such a histogram fits in the L2 cache.
MAX_CELLS = 2048
# Node fields after the packed ones. SPLIT_BIN is the last bin, or category bucket, that goes left.
FEATURE, SPLIT_BIN, NODE_FIELDS = range(NODE_SIZE, NODE_SIZE + 3)

_Shorts2D = Annotated[NDArray[np.uint16], types.uint16[:, ::1]]


class Features(Workspace):
    """Binned features. Feature j's bins are `bin_offsets[j] : bin_offsets[j + 1]`, missing last."""

    n_columns: int
    # One row for each feature, and then one for each categorical column's buckets in this tree.
    bin_indices: Bytes2D
    # The row that a split on each feature reads.
    split_rows: Ints
    bin_offsets: Ints
    has_missing: Flags
    is_categorical: Flags
    wide_index: Ints
    wide_bins: Indices2D
    # By bin: the threshold above it, and about its quantile.
    thresholds: Floats
    quantiles: Singles
    # The packed terms of projection p are `terms[term_offsets[p] : term_offsets[p + 1]]`.
    terms: Floats
    term_offsets: Ints


class RandomTreeGrower(Workspace):
    task: Task
    features: Features
    max_depth: int
    sample_size: float
    root_buckets: int
    l2_regularization: float
    shrinkage: float
    # A hash of the rows, so that folds with the same seed draw different features.
    salt: int
    random_state: int = 0

    # The row sample, and a gradient and a Hessian for each row of it and each lane.
    n_sampled_rows: int = 0
    # The weight that is a Hessian of 1 in the sample.
    sample_unit: float = 1.0
    sampled_rows: Indices
    importances: Singles
    gradients: Singles
    # 1 or N_LANES. Each output is added to a lane, with a sign.
    n_output_lanes: int
    output_lanes: Indices
    output_signs: Floats

    # The features that a root can use, and a moving average of each one's relative gain.
    usable_features: Ints
    feature_scores: Floats
    cumulative_scores: Floats
    max_features: int
    # With interaction constraints, the features that a tree can combine with each feature.
    is_constrained: bool
    partner_offsets: Ints
    partners: Ints

    # The features of this depth. By index into them: each bin's offset in a leaf's histogram.
    n_buckets: int = 0
    n_drawn: int = 0
    drawn_features: Ints
    is_drawn: Flags
    cell_offsets: _Shorts2D
    bucket_counts: Ints
    # By block of lanes, bucket and lane: what a split after that bucket gains by chance.
    penalties: Singles2D
    # By thread: leaves × buckets × CELL_SIZE.
    histograms: Singles2D
    # By leaf and drawn feature: the best gain, and the last bucket of its left side.
    gains: Singles2D
    split_buckets: Singles2D

    # By bin: a moving sum of the gains of the splits above it, and the position that follows.
    split_gains: Singles
    positions: Singles
    has_new_gains: Flags
    n_trees: int = 0

    # This tree's order of the categories, by bin, if `is_ordered[feature]`.
    is_ordered: Flags
    has_bucket_row: Flags
    category_buckets: Bytes
    category_penalties: Singles2D
    category_sums: Singles
    log_factorials: Floats

    n_nodes: int = 0
    nodes: Floats2D
    n_leaves: int = 0
    leaf_nodes: Ints
    # Each row's leaf.
    leaf_indices: Bytes
    # For each split of this depth: its leaf, its row of bins, and the range that goes right.
    n_splits: int = 0
    splits: Ints2D
    chunk_covers: Floats2D


@inlined
def draw_uniform(grower: RandomTreeGrower) -> float:
    """Return a random number in [0, 1)."""
    grower.random_state += 1
    return (scramble(grower.random_state) & 0xFFFFFFFF) * 2.0**-32
