"""The first pass, over y and sample_weight only: the classes and the scale of the weights."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boostkit.data.targets import encode_labels, to_vector, validate_sample_weight
from boostkit.runtime.array_types import Flags, Floats


@dataclass(frozen=True)
class LabelStatistics:
    """Distinct labels (None for regression), count and mean weight of the rows with weight.

    `weight_range` is the minimum and the maximum weight, over the rows of weight 0 too.
    """

    labels: NDArray[Any] | None
    n_rows: int
    mean_weight: float
    weight_range: tuple[float, float]

    @property
    def rescaled_mean_weight(self) -> float:
        return float(validate_sample_weight([self.mean_weight], 1)[0][0])

    @property
    def total_weight(self) -> float:
        return self.n_rows * self.rescaled_mean_weight

    def rescale_weights(self, weights: Floats) -> Floats:
        """Rescale by the global mean weight, so that all partitions share one scale."""
        if self.rescaled_mean_weight == self.mean_weight:
            return weights
        return weights / self.mean_weight * self.rescaled_mean_weight


class WeightedRows(NamedTuple):
    """The labels and weights of the rows with positive weight, and their mask."""

    y: NDArray[Any]
    weights: Floats
    row_mask: Flags


def select_weighted_rows(y: Any, sample_weight: Any, n_rows: int) -> WeightedRows:
    values, weights = to_vector(y, "y", n_rows), np.ones(n_rows)
    if sample_weight is not None:
        weight_vector = to_vector(sample_weight, "sample_weight", n_rows)
        # A partition may have zero total weight, so validate with one extra row of weight 1.
        validate_sample_weight(
            np.append(weight_vector, np.ones(1, weight_vector.dtype)), n_rows + 1
        )
        weights = weight_vector.astype(np.float64)
    row_mask = weights > 0
    return WeightedRows(values[row_mask], weights[row_mask], row_mask)


def compute_partition_statistics(
    y: Any, sample_weight: Any, is_regression: bool
) -> LabelStatistics | None:
    values, weights, row_mask = select_weighted_rows(y, sample_weight, len(y))
    if len(values) == 0:
        return LabelStatistics(None, 0, 0.0, (0.0, 0.0)) if len(y) else None
    weight_range = weights.min() if row_mask.all() else 0.0, weights.max()
    labels = None if is_regression else encode_labels(values)[0]
    return LabelStatistics(labels, len(values), _compute_mean(weights), weight_range)


def merge_label_statistics(*partitions: LabelStatistics | None) -> LabelStatistics | None:
    present = [statistics for statistics in partitions if statistics is not None]
    nonempty = [statistics for statistics in present if statistics.n_rows]
    if not nonempty:
        return next(iter(present), None)
    weight_ranges = np.array([statistics.weight_range for statistics in present])
    label_sets = [statistics.labels for statistics in nonempty if statistics.labels is not None]
    labels = encode_labels(np.concatenate(label_sets))[0] if label_sets else None
    row_counts = [statistics.n_rows for statistics in nonempty]
    return LabelStatistics(
        labels,
        sum(row_counts),
        _compute_mean(np.array([statistics.mean_weight for statistics in nonempty]), row_counts),
        (weight_ranges.min(), weight_ranges.max()),
    )


def _compute_mean(weights: Floats, row_counts: list[int] | None = None) -> float:
    # Divide by the maximum, so that the sum cannot overflow.
    return float(weights.max() * np.average(weights / weights.max(), weights=row_counts))
