"""The spread of each column, which makes the coefficients of a linear split comparable."""

from typing import Any

import numpy as np

from boostkit.runtime.array_types import Floats

_MAX_SAMPLE_VALUES, _MIN_SAMPLE_ROWS = 1 << 16, 64


def compute_column_scales(matrix: Any) -> tuple[float, ...]:
    """Return each column's standard deviation over the finite values of evenly spaced rows."""
    n_rows, n_columns = matrix.shape
    sample = matrix[:: max(n_rows // max(_MAX_SAMPLE_VALUES // n_columns, _MIN_SAMPLE_ROWS), 1)]
    if isinstance(sample, np.ndarray):
        return tuple(_compute_standard_deviations(sample).tolist())
    # A dense copy of every column would take gigabytes for a million columns.
    scales, columns = np.zeros(n_columns), np.unique(sample.nonzero()[1])
    scales[columns] = _compute_standard_deviations(sample[:, columns].toarray())
    return tuple(scales.tolist())


def _compute_standard_deviations(sample: Any) -> Floats:
    values = np.asarray(sample, np.float64)
    is_finite = np.isfinite(values)
    values, counts = np.where(is_finite, values, 0.0), np.maximum(is_finite.sum(axis=0), 1)
    # Dividing by the maximum keeps the squares finite.
    maxima = np.maximum(np.abs(values).max(axis=0), np.finfo(np.float64).smallest_normal)
    values /= maxima
    deviations = (values - values.sum(axis=0) / counts) * is_finite
    return maxima * np.sqrt(np.square(deviations).sum(axis=0) / counts)
