"""A mergeable, bounded-size quantile sketch per column, for computing bin thresholds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from boostkit.dask.partition_reader import PartitionReader
from boostkit.data.bin_cache import bin_table
from boostkit.data.bin_indices import BIN_MAX, BIN_ROW_COUNT
from boostkit.data.bin_thresholds import BinThresholds, allocate_bin_thresholds, find_bin_thresholds
from boostkit.data.schema import Schema
from boostkit.data.table import Table
from boostkit.runtime.array_types import Floats
from boostkit.runtime.limits import MAX_BINS
from boostkit.runtime.thread_pool import create_thread_pool

_MAX_POINTS = 8 * MAX_BINS


@dataclass(frozen=True)
class QuantileSketch:
    """Sorted values and their weights by numeric or ordered column; exact up to 255 values.

    `fingerprints` has one entry per merged partition.
    """

    columns: dict[int, tuple[Floats, Floats]]
    fingerprints: tuple[int, ...]


def sketch_partition(reader: PartitionReader, X: Any, y: Any, sample_weight: Any) -> QuantileSketch:
    rows, columns = reader.read(X, y, sample_weight), {}
    if len(rows.sample_weight):
        with create_thread_pool(1, 0) as team:
            bin_indices = bin_table(
                Table(rows.matrix, reader.schema), rows.sample_weight, MAX_BINS, team
            ).bin_indices
        has_uniform_weights = rows.sample_weight.min() == rows.sample_weight.max()
        for column in np.flatnonzero(~reader.schema.is_unordered).tolist():
            statistics = bin_indices.bin_statistics[
                bin_indices.first_bin[column] : bin_indices.first_bin[column + 1] - 1
            ]
            weights = statistics[:, BIN_ROW_COUNT] * rows.sample_weight[0]
            if not has_uniform_weights:
                column_values = bin_indices.values[
                    bin_indices.offsets[column] : bin_indices.offsets[column + 1]
                ]
                weights = np.bincount(column_values, rows.sample_weight, len(statistics))[
                    : len(statistics)
                ]
            is_used = statistics[:, BIN_ROW_COUNT] > 0
            columns[column] = statistics[is_used, BIN_MAX], weights[is_used]
    return QuantileSketch(columns, (rows.compute_fingerprint(),))


def merge_sketches(*sketches: QuantileSketch) -> QuantileSketch:
    nonempty = [sketch.columns for sketch in sketches if sketch.columns]
    columns = {
        column: _merge_points(
            *map(np.concatenate, zip(*(points[column] for points in nonempty), strict=True))
        )
        for column in (nonempty[0] if nonempty else ())
    }
    return QuantileSketch(columns, tuple(crc for sketch in sketches for crc in sketch.fingerprints))


def _merge_points(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    values, inverse = np.unique(values, return_inverse=True)
    weights = np.bincount(inverse, weights).astype(np.float64)
    if len(values) <= _MAX_POINTS:
        return values, weights
    # Keep values where the cumulative weight crosses a quantile; this includes all heavy values.
    quantile_indices = (np.cumsum(weights) / weights.sum() * _MAX_POINTS).astype(np.int64)
    last_indices = np.union1d(
        np.flatnonzero(np.diff(quantile_indices, prepend=0)), [len(values) - 1]
    )
    return values[last_indices], np.add.reduceat(weights, np.append(0, last_indices[:-1] + 1))


def compute_thresholds(sketch: QuantileSketch, max_bins: int) -> dict[int, Floats]:
    """Return thresholds by numeric column, treating the sketch's points as weighted rows."""
    thresholds, column_indices = {}, np.zeros(1, np.int64)
    with create_thread_pool(1, 0) as team:
        for column, (values, weights) in sketch.columns.items():
            table, rows = Table(values[:, None], Schema(1)), np.arange(len(values), dtype=np.uint32)
            bin_thresholds = allocate_bin_thresholds(table, max_bins)
            find_bin_thresholds(
                table, weights, rows, column_indices, bin_thresholds, max_bins, team
            )
            thresholds[column] = bin_thresholds.thresholds[: bin_thresholds.n_thresholds[0]]
    return thresholds


def to_bin_thresholds(thresholds: dict[int, Floats], schema: Schema) -> BinThresholds:
    # A constant table with MAX_BINS rows, so that every column gets the maximum capacity.
    bin_thresholds = allocate_bin_thresholds(
        Table(np.broadcast_to(0.0, (MAX_BINS, schema.n_columns)), schema), MAX_BINS
    )
    for column, column_values in thresholds.items():
        bin_thresholds.n_thresholds[column] = len(column_values)
        bin_thresholds.thresholds[bin_thresholds.offsets[column] :][: len(column_values)] = (
            column_values
        )
    return bin_thresholds
