"""Rank pairs of columns by what one split on each explains of the residuals (FAST, Lou et al.)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.auto.blend import select_held_out_scores
from boostkit.data.table import extract_submatrix
from boostkit.runtime.array_types import Floats, Floats2D, Ints
from boostkit.training.cross_validator import CrossValidationResult
from boostkit.training.dataset import TrainingRows

_N_BINS, _MAX_COLUMNS, _MAX_ROWS, _MAX_OUTPUTS = 8, 48, 16_000, 3
_PAIRS_PER_COLUMN, _MAX_PAIRS = 2, 40


def rank_pairs(main_effects: CrossValidationResult, rows: TrainingRows) -> list[list[int]]:
    """Return the best pairs of column indices, given the cross-validated additive model."""
    model, targets, table = main_effects.model, rows.targets, rows.table
    indices, (scores,) = select_held_out_scores([main_effects], targets)
    step = -(-len(indices) // _MAX_ROWS)
    indices, scores = indices[::step], scores[::step]
    weights = targets.initial_weights[indices, None] / targets.initial_weights[indices].mean()
    y: NDArray[Any]
    if targets.classes is None:
        y, predictions, hessians = targets.values[indices, None], scores, weights
    else:
        y = (
            targets.labels[:, None] == np.arange(targets.n_classes)
            if targets.indicators is None
            else targets.indicators
        )
        outputs = np.argsort(-y.sum(axis=0), kind="stable")[: min(scores.shape[1], _MAX_OUTPUTS)]
        y, predictions = (
            y[indices][:, outputs],
            model._compute_probabilities(scores, None)[:, outputs],
        )
        hessians = weights * predictions * (1.0 - predictions)
    gradients = weights * (y - predictions) / (np.abs(y - predictions).max() or 1.0)
    columns = np.arange(table.n_columns)
    if len(columns) > _MAX_COLUMNS:
        columns = np.sort(np.argsort(-model.feature_importances, kind="stable")[:_MAX_COLUMNS])
    matrix = extract_submatrix(table, indices, columns)
    bins = np.array(
        [
            _bin_values(_encode_by_mean(values, scores[:, 0]) if is_categorical else values)
            for values, is_categorical in zip(matrix.T, table.is_categorical[columns], strict=True)
        ]
    )
    pairs = np.column_stack(np.triu_indices(len(columns), 1))
    gains = sum(
        _compute_gains(_sum_cells(bins, pairs, gradient), _sum_cells(bins, pairs, hessian))
        for gradient, hessian in zip(gradients.T, hessians.T, strict=True)
    )
    n_pairs = min(_PAIRS_PER_COLUMN * len(columns), _MAX_PAIRS)
    return columns[pairs[np.argsort(-gains, kind="stable")[:n_pairs]]].tolist()


def _encode_by_mean(codes: Floats, scores: Floats) -> Floats:
    """Replace each category by its mean score, which orders the categories."""
    inverse = np.unique(codes, return_inverse=True)[1]
    return (np.bincount(inverse, scores) / np.bincount(inverse))[inverse]


def _bin_values(values: Floats) -> Ints:
    """Return quantile bins. NaN is greater than any number."""
    quantiles = np.sort(values)[np.arange(1, _N_BINS) * len(values) // _N_BINS]
    return np.searchsorted(quantiles, values)


def _sum_cells(bins: Ints, pairs: Ints, values: Floats) -> Floats2D:
    """Return each pair's cumulative sums of `values`, of shape (n_pairs, _N_BINS, _N_BINS)."""
    row_offsets, values = _N_BINS * bins, np.ascontiguousarray(values)
    sums = [np.bincount(row_offsets[i] + bins[j], values, _N_BINS**2) for i, j in pairs.tolist()]
    return np.reshape(sums, (-1, _N_BINS, _N_BINS)).cumsum(axis=1).cumsum(axis=2)


def _compute_gains(gradients: Floats2D, hessians: Floats2D) -> Floats:
    """Return each pair's best Newton gain from four quadrants."""

    def split_quadrants(sums: Floats2D) -> Floats2D:
        first, second, total = sums[:, :, -1:], sums[:, -1:, :], sums[:, -1:, -1:]
        return np.array([sums, first - sums, second - sums, total - first - second + sums])

    gains = split_quadrants(gradients) ** 2 / (split_quadrants(hessians) + 1.0)
    return gains.sum(axis=0).max(axis=(1, 2), initial=0.0)
