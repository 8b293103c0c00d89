"""Make a small fit on given folds independent of row order and of how repeats are expressed.

Learners sample rows by index and round their sums, so neither property holds by itself. Weights are
expanded, not repeats merged, because merging would shrink the sample that calibration sees.
"""

import numbers
from typing import Any

import numpy as np

from boostkit.data.duplicate_rows import compute_row_hashes
from boostkit.data.targets import normalize_weights
from boostkit.training.cross_validator import pool_targets
from boostkit.training.dataset import TrainingRows, create_training_rows
from boostkit.training.folds import Fold

_MAX_TOTAL_WEIGHT = 5000


def canonicalize_rows(
    rows: TrainingRows, folds: list[Fold], cv: Any
) -> tuple[TrainingRows, list[Fold]]:
    """Return the rows sorted by content, each repeated `sample_weight` times, and their folds.

    They are unchanged if `cv` leaves the folds to chance, or the weights are not small integers.
    """
    table, targets = rows
    has_random_folds = cv is None or isinstance(cv, numbers.Number)
    is_large = targets.total_weight > _MAX_TOTAL_WEIGHT
    if has_random_folds or is_large or (targets.sample_weight % 1).any():
        return rows, folds
    y = targets.values if targets.classes is None else targets.labels
    y_keys = [y] if targets.indicators is None else targets.indicators.T
    masks = [mask for fold in folds for mask in fold]
    order = np.lexsort([*masks, *y_keys, compute_row_hashes(table.matrix)])
    indices = np.repeat(order, targets.sample_weight[order].astype(np.intp))
    targets, ones = pool_targets(targets, indices), np.ones(len(indices))
    weights = ones if targets.class_weights is None else targets.class_weights[targets.labels]
    targets = targets._replace(
        sample_weight=ones,
        initial_weights=normalize_weights(weights, weights.sum()),
        total_weight=float(len(indices)),
    )
    matrix = table.matrix[indices]
    if table.is_sparse:
        matrix.sort_indices()
    folds = [Fold(fold.is_training[indices], fold.is_held_out[indices]) for fold in folds]
    return create_training_rows(matrix, table.schema, targets), folds
