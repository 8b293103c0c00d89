"""Convert raw partitions with one shared schema, class list and weight scale."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.dask.label_statistics import LabelStatistics, select_weighted_rows
from boostkit.data.schema import Schema
from boostkit.data.targets import Targets, normalize_weights, validate_targets
from boostkit.data.validation import is_sparse
from boostkit.inputs.conversion import prepare_prediction_data
from boostkit.runtime.array_types import Floats


@dataclass(frozen=True)
class PartitionData:
    """Rows with positive weight. `matrix` is (n_rows, n_columns): raw values or bin indices."""

    matrix: NDArray[Any]
    # Class indices as uint16, or regression targets as float64.
    labels: NDArray[Any]
    sample_weight: Floats

    def compute_fingerprint(self) -> int:
        """Return a checksum that ignores memory order, which a transfer may change."""
        column_sums = self.matrix.view(f"u{self.matrix.itemsize}").sum(axis=0, dtype=np.uint64)
        return zlib.crc32(
            column_sums.tobytes() + self.labels.tobytes() + self.sample_weight.tobytes()
        )


@dataclass(frozen=True)
class PartitionReader:
    """Reads the partitions of either the training set or the `eval_set`."""

    schema: Schema
    classes: NDArray[Any] | None
    label_statistics: LabelStatistics

    def read(self, X: Any, y: Any, sample_weight: Any) -> PartitionData:
        if np.shape(X)[:1] == (0,) and len(y) == 0:
            return self.create_empty_data()
        matrix = prepare_prediction_data(X, self.schema)
        if is_sparse(matrix) and not is_sparse(X):
            matrix = matrix.toarray()
        if is_sparse(matrix):
            raise TypeError("X is sparse, but boostkit.dask supports only dense partitions")
        values, weights, row_mask = select_weighted_rows(y, sample_weight, len(matrix))
        _require_same_index(X, y=y, sample_weight=sample_weight)
        if len(values) == 0:
            return self.create_empty_data()
        matrix = matrix if row_mask.all() else matrix[row_mask]
        return PartitionData(
            matrix, self.encode_labels(values), self.label_statistics.rescale_weights(weights)
        )

    def encode_labels(self, y: NDArray[Any]) -> NDArray[Any]:
        is_regression = self.classes is None
        targets = validate_targets(y, None, len(y), regression=is_regression, classes=self.classes)
        return targets.values if is_regression else targets.labels

    def create_empty_data(self) -> PartitionData:
        matrix = np.empty((0, self.schema.n_columns), np.float32)
        labels = np.empty(0, np.float64 if self.classes is None else np.uint16)
        return PartitionData(matrix, labels, np.empty(0))

    def create_targets(self, rows: PartitionData) -> Targets:
        total_weight, is_regression = self.label_statistics.total_weight, self.classes is None
        return Targets(
            classes=self.classes,
            labels=np.zeros(len(rows.labels), np.uint16) if is_regression else rows.labels,
            values=rows.labels if is_regression else np.empty(0),
            sample_weight=rows.sample_weight,
            initial_weights=normalize_weights(rows.sample_weight, total_weight),
            class_weights=None,
            row_mask=None,
            total_rows=self.label_statistics.n_rows,
            total_weight=total_weight,
        )


def _require_same_index(X: Any, **columns: Any) -> None:
    """Reject mismatched indexes: Dask may shuffle X and y into different row orders."""
    for name, column in columns.items():
        if hasattr(X, "iloc") and hasattr(column, "iloc") and not X.index.equals(column.index):
            raise ValueError(
                f"a partition of {name} has another index than that of X, so their rows may not "
                "match; after a shuffle or a merge, persist the frame or write it to Parquet"
            )
