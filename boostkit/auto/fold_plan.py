"""Choose the folds of `fit_auto`: all of a few for small data, a few of many for large data."""

from typing import Any

import numpy as np

from boostkit.data.targets import Targets
from boostkit.training.dataset import TrainingRows
from boostkit.training.folds import Fold, assign_folds, create_folds, encode_groups, validate_folds

# (maximum rows, folds that are trained, parts that the rows are divided into).
_PLANS = ((12_000, 5, 5), (25_000, 4, 6), (250_000, 2, 8))
_MIN_PARTS, _MAX_HELD_OUT_ROWS = 10, 100_000
# The folds train together, so they may hold at most this many values of X in all.
_MAX_FOLD_VALUES = 2**25


def plan_folds(cv: Any, X: Any, y: Any, groups: Any, rows: TrainingRows, seed: int) -> list[Fold]:
    """Return the folds of `cv`, or if that is None, folds that suit the size of the data."""
    if cv is not None:
        return create_folds(cv, X, y, groups, rows, seed)
    targets = rows.targets
    group_by_row, n_folds, n_parts = encode_groups(groups, targets), *_count_folds(rows)
    n_units = targets.total_rows if group_by_row is None else int(group_by_row.max()) + 1
    if n_units < 2:
        raise ValueError(
            f"fit_auto needs 2 or more {'rows' if groups is None else 'groups'} with positive "
            f"weight to cross-validate, got n_samples={targets.total_rows}"
        )
    fold_by_row = assign_folds(rows, group_by_row, min(n_parts, n_units), seed)
    if targets.classes is not None and not targets.is_multi_label:
        # A class that only one fold would hold out could not be learned by that fold.
        counts = np.bincount(
            targets.labels * np.int64(n_parts) + fold_by_row, None, targets.n_classes * n_parts
        )
        is_confined = np.count_nonzero(counts.reshape(-1, n_parts), axis=1) == 1
        if group_by_row is None and not is_confined.all():
            fold_by_row[is_confined[targets.labels]] = -1
    indices = np.flatnonzero(np.bincount(fold_by_row + 1)[1:])[:n_folds]
    return validate_folds([Fold(fold_by_row != i, fold_by_row == i) for i in indices], targets)


def _count_folds(rows: TrainingRows) -> tuple[int, int]:
    n_rows = rows.targets.total_rows
    size = n_rows * _compute_informative_fraction(rows.targets)
    large_plan = 1, max(_MIN_PARTS, n_rows // _MAX_HELD_OUT_ROWS)
    n_folds, n_parts = next((plan[1:] for plan in _PLANS if size <= plan[0]), large_plan)
    n_values = rows.table.n_stored + 8 * n_rows * max(rows.targets.n_classes, 1)
    return max(min(n_folds, _MAX_FOLD_VALUES // n_values), 1), n_parts


def _compute_informative_fraction(targets: Targets) -> float:
    """If one class dominates, the rows of the others decide how precisely the loss is known."""
    if targets.classes is None:
        return 1.0
    return max(min(4 * (1 - np.bincount(targets.labels).max() / targets.total_rows), 1.0), 0.2)
