"""Bin the features of the random tree: the table's columns, and then projections of them."""

import math

import numpy as np

from boostkit.contract.task import Task
from boostkit.data.bin_cache import bin_table
from boostkit.data.bin_indices import BIN_MAX, BIN_MIN, BIN_ROW_COUNT
from boostkit.data.binned_dataset import Bins, compute_bins, densify_bin_indices
from boostkit.data.schema import Schema
from boostkit.data.table import CSC, Table, read_column
from boostkit.learners.random_tree.state import Features
from boostkit.runtime.array_ops import clear, copy_into
from boostkit.runtime.array_types import Floats, Floats2D, Ints
from boostkit.runtime.jit import jit
from boostkit.runtime.limits import require_room
from boostkit.splits.threshold_selection import midpoint
from boostkit.trees.forest import compute_offsets
from boostkit.trees.linear_terms import compute_linear_term

# Projections are computed in batches of about this many values, which bounds their memory.
_BATCH_VALUES = 2**23
_TILE_ROWS = 512


def create_features(
    table: Table, task: Task, projections: list[Floats2D], max_bins: int
) -> Features:
    """`projections` each have a row of (column, coefficient, center) for each term."""
    n_rows, n_columns, n_features = (
        table.n_rows,
        table.n_columns,
        table.n_columns + len(projections),
    )
    require_room("random_tree's dense bins", n_rows * n_features, 'use learner="tree"')
    bins = bin_table(table, task.counts, max_bins, task.team)
    is_categorical = np.pad(table.is_categorical, (0, len(projections)))
    n_bins = np.where(table.is_categorical, table.schema.n_unordered_categories + 2, bins.n_bins)
    capacity = n_bins.sum() + len(projections) * (max_bins + 1)
    features = Features(
        n_columns=n_columns,
        bin_indices=np.empty((n_features + is_categorical.sum(), n_rows), np.uint8),
        split_rows=np.where(
            is_categorical, n_features + np.cumsum(is_categorical) - 1, np.arange(n_features)
        ),
        bin_offsets=np.pad(compute_offsets(n_bins), (0, len(projections))),
        has_missing=np.zeros(n_features, np.bool_),
        is_categorical=is_categorical,
        wide_index=np.pad(bins.wide_index, (0, len(projections)), constant_values=-1),
        wide_bins=bins.bin_indices.wide_bins,
        thresholds=np.empty(capacity),
        quantiles=np.empty(capacity, np.float32),
        terms=np.concatenate([[], *(np.append(len(terms), terms) for terms in projections)]),
        term_offsets=compute_offsets(np.array([1 + terms.size for terms in projections])),
    )
    _add_bins(features, bins, 0)
    batch_size = max(_BATCH_VALUES // n_rows, 1)
    for first in range(0, len(projections), batch_size):
        values = np.empty((min(batch_size, len(projections) - first), n_rows))
        _project_rows(table.by_column(), features.terms, features.term_offsets[first:], values)
        projected = Table(values.T, Schema(len(values)))
        _add_bins(
            features, compute_bins(projected, task.counts, max_bins, task.team), n_columns + first
        )
    return features


@jit
def _project_rows(table: Table, terms: Floats, term_offsets: Ints, out: Floats2D) -> None:
    """Sum the terms in the predictor's order, so that training and prediction are bit-identical."""
    buffer = np.empty(_TILE_ROWS)
    for start in range(0, table.n_rows, _TILE_ROWS):
        values = buffer[: table.n_rows - start]
        for projection in range(len(out)):
            sums = out[projection, start : start + len(values)]
            clear(sums)
            for term in range(term_offsets[projection] + 1, term_offsets[projection + 1], 3):
                read_column(table, int(terms[term]), start, values)
                coefficient, center = terms[term + 1], terms[term + 2]
                for i in range(len(sums)):
                    sums[i] += compute_linear_term(values[i], coefficient, center)


@jit
def _add_bins(features: Features, bins: Bins, first_feature: int) -> None:
    source = bins.bin_indices
    for column in range(len(bins.n_bins)):
        feature = first_feature + column
        target = features.bin_indices[feature]
        if bins.table.layout == CSC:
            densify_bin_indices(bins, column, target)
        else:
            copy_into(target, source.values[source.offsets[column] : source.offsets[column + 1]])
        if features.is_categorical[feature]:
            continue
        statistics = source.bin_statistics[source.first_bin[column] : source.first_bin[column + 1]]
        start, n_bins = features.bin_offsets[feature], len(statistics) - 1
        features.bin_offsets[feature + 1] = start + n_bins + 1
        features.has_missing[feature] = statistics[n_bins, BIN_ROW_COUNT] > 0
        # The minimum value above each bin, or NaN if there is none: it may be infinite.
        n_above, above = 0.0, math.nan
        for i in range(n_bins - 1, -1, -1):
            n_above += statistics[i, BIN_ROW_COUNT]
            features.thresholds[start + i] = above
            above = (
                statistics[i, BIN_MIN]
                if statistics[i, BIN_MIN] <= statistics[i, BIN_MAX]
                else above
            )
        n_below, below = 0.0, -math.inf
        for i in range(n_bins):
            count, above = statistics[i, BIN_ROW_COUNT], features.thresholds[start + i]
            below = max(below, statistics[i, BIN_MAX])
            features.thresholds[start + i] = midpoint(below, above) if above == above else math.inf
            # Half by rows and half by bins: a frequent value gets a bucket of its own.
            row_fraction = (n_below + 0.5 * count) / max(n_above, 1.0)
            features.quantiles[start + i] = 0.5 * (row_fraction + i / n_bins)
            n_below += count
