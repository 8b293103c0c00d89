"""One worker's rows: binned training rows and raw `eval_set` rows."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.dask.allreduce import TreeAllReduce
from boostkit.dask.partition_reader import PartitionData, PartitionReader
from boostkit.dask.quantile_sketch import to_bin_thresholds
from boostkit.data.bin_indices import (
    BIN_MAX,
    BIN_MIN,
    BIN_ROW_COUNT,
    BinIndices,
    find_wide_columns,
    map_to_bins,
    merge_bin_statistics,
)
from boostkit.data.schema import OTHER_CODE
from boostkit.data.table import Table
from boostkit.runtime.array_types import Flags, Floats, Floats2D, Indices2D
from boostkit.runtime.limits import MAX_ROWS, require_at_most
from boostkit.runtime.thread_pool import MAXIMUM, SUM, create_thread_pool

_MAX_DECODED_VALUES = 1 << 21


@dataclass(frozen=True)
class BinningSpec:
    """The partition readers and bin thresholds that all workers share."""

    train_reader: PartitionReader
    eval_reader: PartitionReader | None
    thresholds: dict[int, Floats]

    def bin_rows(self, rows: PartitionData) -> BinIndices:
        schema = self.train_reader.schema
        with create_thread_pool(1, 0) as team:
            return map_to_bins(
                Table(rows.matrix, schema), to_bin_thresholds(self.thresholds, schema), team
            )


@dataclass(frozen=True)
class StoredPartition:
    """A partition stored on a worker. `eval_set` rows have no `bin_statistics` or `wide_bins`."""

    rows: PartitionData
    bin_statistics: Floats2D | None = None
    wide_bins: Indices2D = field(default_factory=lambda: np.empty((0, 0), np.uint32))

    def compute_fingerprint(self) -> int:
        return zlib.crc32(self.wide_bins.tobytes(), zlib.crc32(self.rows.matrix.tobytes("F")))


def bin_partition(binning_spec: BinningSpec, rows: PartitionData) -> StoredPartition:
    bin_indices = binning_spec.bin_rows(rows)
    return StoredPartition(
        PartitionData(_get_bin_matrix(bin_indices), rows.labels, rows.sample_weight),
        bin_indices.bin_statistics,
        bin_indices.wide_bins,
    )


def _get_bin_matrix(bin_indices: BinIndices) -> NDArray[Any]:
    return (
        bin_indices.values[: bin_indices.offsets[-1]]
        .reshape(len(bin_indices.offsets) - 1, bin_indices.n_rows)
        .T
    )


class Shard:
    """A worker's partitions, concatenated. It grows when another worker is lost."""

    def __init__(self, binning_spec: BinningSpec) -> None:
        self.binning_spec = binning_spec
        self.eval_data = binning_spec.train_reader.create_empty_data()
        self.bin_indices = binning_spec.bin_rows(self.eval_data)
        self.rows = PartitionData(
            _get_bin_matrix(self.bin_indices), self.eval_data.labels, self.eval_data.sample_weight
        )
        self._padding = len(self.bin_indices.values)
        self._local_bin_statistics = self.bin_indices.bin_statistics.copy()

    def add_partitions(self, partitions: list[StoredPartition]) -> None:
        if eval_data := [
            partition.rows for partition in partitions if partition.bin_statistics is None
        ]:
            blocks = [self.eval_data, *eval_data]
            self.eval_data = _concatenate_data(
                blocks, np.concatenate([block.matrix for block in blocks])
            )
        blocks, bin_indices = [self.rows], self.bin_indices
        wide_blocks = [bin_indices.wide_bins]
        for partition in partitions:
            if partition.bin_statistics is not None:
                blocks.append(partition.rows)
                wide_blocks.append(partition.wide_bins)
                merge_bin_statistics(self._local_bin_statistics, partition.bin_statistics)
        if len(blocks) > 1:
            matrix = self._allocate_rows(bin_indices, sum(len(block.labels) for block in blocks))
            np.concatenate([block.matrix for block in blocks], out=matrix)
            bin_indices.wide_bins = np.concatenate(wide_blocks, axis=1)
            self.rows = _concatenate_data(blocks, matrix)

    def allreduce_bin_statistics(self, communicator: TreeAllReduce) -> None:
        """Allreduce the bin statistics, so that all ranks use the same histogram layout."""
        bin_statistics = self._local_bin_statistics.copy()
        bin_statistics[:, BIN_MIN] *= -1
        communicator.allreduce(bin_statistics[:, BIN_MIN : BIN_MAX + 1], MAXIMUM)
        communicator.allreduce(bin_statistics[:, BIN_ROW_COUNT], SUM)
        bin_statistics[:, BIN_MIN] *= -1
        self.bin_indices.bin_statistics = bin_statistics

    def find_constant_columns(self) -> dict[int, str]:
        """Return the `Schema.ignored` entries that the allreduced bin statistics show."""
        statistics, first_bin = self.bin_indices.bin_statistics, self.bin_indices.first_bin
        minima = np.minimum.reduceat(statistics[:, BIN_MIN], first_bin[:-1])
        maxima = np.maximum.reduceat(statistics[:, BIN_MAX], first_bin[:-1])
        has_missing = statistics[first_bin[1:] - 1, BIN_ROW_COUNT] > 0
        reasons = dict.fromkeys(np.flatnonzero(minima > maxima).tolist(), "missing")
        is_constant = (minima == maxima) & ~has_missing
        return reasons | dict.fromkeys(np.flatnonzero(is_constant).tolist(), "constant")

    def select_bin_indices(self, row_mask: Flags) -> BinIndices:
        """Return the bin indices of the rows in `row_mask`, with unchanged bins."""
        bin_indices = self.binning_spec.bin_rows(self.binning_spec.train_reader.create_empty_data())
        self._allocate_rows(bin_indices, int(row_mask.sum()))[:] = self.rows.matrix[row_mask]
        bin_indices.wide_bins = self.bin_indices.wide_bins.compress(row_mask, axis=1)
        bin_indices.bin_statistics = self.bin_indices.bin_statistics
        return bin_indices

    def decode_rows(self, rows: slice | Flags) -> Floats2D:
        """Map bin indices to bin maxima, which every split routes like the original values."""
        values = self.bin_indices.bin_statistics[:, BIN_MAX].copy()
        bin_offset = self.bin_indices.first_bin
        values[bin_offset[1:] - 1] = np.nan
        decoded = values[self.rows.matrix[rows] + bin_offset[:-1]]
        schema = self.binning_spec.train_reader.schema
        for column, bins in zip(find_wide_columns(schema), self.bin_indices.wide_bins, strict=True):
            codes = bins[rows].astype(np.float64) + OTHER_CODE
            decoded[:, column] = np.where(
                codes < schema.n_unordered_categories[column], codes, np.nan
            )
        return decoded

    def iter_decoded_rows(self) -> Iterator[tuple[slice, Floats2D]]:
        """Yield (row slice, decoded rows) in chunks of bounded size."""
        chunk_size = max(1, _MAX_DECODED_VALUES // len(self.bin_indices.first_bin))
        for start in range(0, self.bin_indices.n_rows, chunk_size):
            row_slice = slice(start, start + chunk_size)
            yield row_slice, self.decode_rows(row_slice)

    def _allocate_rows(self, bin_indices: BinIndices, n_rows: int) -> NDArray[Any]:
        require_at_most("rows on one worker", n_rows, MAX_ROWS)
        bin_indices.n_rows = n_rows
        bin_indices.offsets = np.arange(len(bin_indices.offsets)) * n_rows
        bin_indices.values = np.zeros(bin_indices.offsets[-1] + self._padding, np.uint8)
        return _get_bin_matrix(bin_indices)


def _concatenate_data(blocks: list[PartitionData], matrix: NDArray[Any]) -> PartitionData:
    labels = np.concatenate([block.labels for block in blocks])
    return PartitionData(matrix, labels, np.concatenate([block.sample_weight for block in blocks]))
