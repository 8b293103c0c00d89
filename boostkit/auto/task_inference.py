"""Decide between classification and regression."""

from typing import Any

import numpy as np

from boostkit.data.label_matrix import is_label_matrix

# (distinct whole numbers, fraction of them that occur once): above both, y may be a quantity.
_AMBIGUITY_LIMITS = ((50, 0.1), (5, 0.5))


def is_regression_task(task: Any, y: Any) -> bool:
    """Return whether `task`, or else a fraction in `y`, calls for regression."""
    if task is not None:
        if not isinstance(task, str) or task not in ("classification", "regression"):
            raise ValueError(f'task must be "classification", "regression" or None, not {task!r}')
        return task == "regression"
    if y is None or is_label_matrix(y) or str(getattr(y, "dtype", "")) == "category":
        return False
    values = np.asarray(y).ravel()
    if values.dtype == object and not any(isinstance(value, str) for value in values):
        try:
            values = values.astype(np.float64)
        except TypeError, ValueError:
            return False
    if values.dtype.kind not in "fiu":
        return False
    if values.dtype.kind == "f" and (np.floor(values) < values).any():
        return True
    counts = np.unique_counts(values).counts
    singleton_fraction = np.count_nonzero(counts == 1) / max(len(counts), 1)
    if any(
        len(counts) > count and singleton_fraction > limit for count, limit in _AMBIGUITY_LIMITS
    ):
        raise ValueError(
            f"y has {len(counts):,} distinct whole numbers, which may be classes or a quantity; "
            'pass task="regression" or task="classification"'
        )
    return False
