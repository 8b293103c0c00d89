"""Convert the arguments of an estimator's `fit` from scikit-learn's conventions to boostkit's."""

import numbers
from typing import Any

import numpy as np
from sklearn.utils.validation import check_random_state, column_or_1d

from boostkit.data.label_matrix import is_label_matrix, read_label_matrix
from boostkit.data.targets import is_missing
from boostkit.runtime.limits import require_integer
from boostkit.training.options import MAX_INTEGER, validate_eval_set


def convert_target(y: Any) -> Any:
    """y as a 1-D array or a `LabelMatrix`, without a pandas index: rows match by position."""
    if is_label_matrix(y):
        return read_label_matrix(y)
    if np.ma.is_masked(y):
        return y
    target = np.asarray(y)
    if target.dtype.kind in "US" and isinstance(y, list | tuple):
        # NumPy converts ["foo", 1] to strings, as scikit-learn expects. Where that would turn NaN
        # into a label or merge 1 with "1", the objects are kept for `boostkit.fit` to reject.
        objects = np.asarray(y, dtype=object)
        labels = set(objects.flat)
        if any(map(is_missing, labels)) or len(labels) != len(np.unique(target)):
            target = objects
    return target if target.ndim == 1 else column_or_1d(target, warn=True)


def convert_sample_weight(sample_weight: Any, row_count: int, name: str = "sample_weight") -> Any:
    """The weights as an array. The error messages begin as scikit-learn's do."""
    if sample_weight is None:
        return None
    weights = np.asanyarray(sample_weight)
    if weights.ndim == 0:
        weights = np.full(row_count, weights)
    if len(weights) != row_count:
        raise ValueError(
            f"{name}.shape == {weights.shape}, expected {(row_count,)}; pass one weight per row"
        )
    if weights.dtype.kind in "if" and len(negative_rows := np.nonzero(weights < 0)[0]):
        raise ValueError(
            f"Negative values in data passed to `{name}`: row {negative_rows[0]} has "
            f"{weights[negative_rows[0]]}; weights must be 0 or greater"
        )
    return weights


def convert_random_state(random_state: Any) -> int:
    """The seed: an integer as it is, or else a draw from the generator."""
    if isinstance(random_state, numbers.Integral):
        return require_integer("random_state", random_state, 0, MAX_INTEGER)
    return int(check_random_state(random_state).randint(2**31 - 1))


def create_eval_set(
    eval_set: Any, X_val: Any, y_val: Any, sample_weight_val: Any
) -> tuple[Any, Any, Any] | None:
    """(X, y, sample_weight) from `eval_set` or from the `*_val` arguments; None without either."""
    arguments = {"X_val": X_val, "y_val": y_val, "sample_weight_val": sample_weight_val}
    passed_names = [name for name, value in arguments.items() if value is not None]
    weight_name = "sample_weight_val"
    if eval_set is not None:
        if passed_names:
            raise ValueError(f"got both eval_set and {passed_names[0]}; pass only one of them")
        X_val, y_val, sample_weight_val, *_ = *validate_eval_set(eval_set), None
        weight_name = "eval_set's sample_weight"
    elif not passed_names:
        return None
    elif missing_names := [name for name in ("X_val", "y_val") if name not in passed_names]:
        raise ValueError(f"{passed_names[0]} requires {missing_names[0]}, got None")
    y_val = convert_target(y_val)
    return X_val, y_val, convert_sample_weight(sample_weight_val, len(y_val), weight_name)
