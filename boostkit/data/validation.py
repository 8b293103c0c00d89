"""Validate numeric input, and convert it to float32 or float64, dense or sparse."""

import itertools
import os
import sys
import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.data.schema import Schema
from boostkit.data.sparse_validation import validate_sparse_structure
from boostkit.runtime.array_types import Floats
from boostkit.runtime.limits import MAX_COLUMNS, MAX_ROWS, require_at_most

MAX_EXACT_INTEGER = 2**53
_PACKAGE_PREFIX = os.path.dirname(os.path.dirname(__file__)) + os.sep


def warn_caller(message: str) -> None:
    """Issue a UserWarning, attributed to the first caller outside this package."""
    warnings.warn(message, UserWarning, stacklevel=2, skip_file_prefixes=(_PACKAGE_PREFIX,))


def is_sparse(X: Any) -> bool:
    # X can be sparse only if SciPy is already imported.
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def is_frame(X: Any) -> bool:
    return type(X) is not np.ndarray and hasattr(type(X), "columns")


def require_aligned_index(X: Any, y: Any, sample_weight: Any = None) -> None:
    """Reject pandas arguments that have the same index labels in different orders."""
    is_dict = isinstance(X, dict) and not is_sparse(X)
    columns = {f"X[{name!r}]": column for name, column in X.items()} if is_dict else {}
    arguments = {"X": X, **columns, "y": y, "sample_weight": sample_weight}
    indexes = [(name, value.index) for name, value in arguments.items() if hasattr(value, "iloc")]
    for (first_name, first), (name, index) in itertools.combinations(indexes, 2):
        is_comparable = len(first) == len(index) and first.nlevels == index.nlevels
        if not is_comparable or first.equals(index):
            continue
        if first.isin(index).all() and index.isin(first).all():
            raise ValueError(
                f"{name} has the index labels of {first_name} in another order "
                f"({index[:3].tolist()} and {first[:3].tolist()}), but rows are matched by "
                f"position; pass {name}.loc[{first_name}.index], or {name}.to_numpy() if the "
                "positions are correct"
            )


def require_nonempty(shape: tuple[int, ...]) -> None:
    if 0 in shape:
        raise ValueError(f"X has no {'columns' if shape[0] else 'rows'}: shape {shape}")


def require_column_count(n_columns: int, schema: Schema) -> None:
    if n_columns != schema.n_columns:
        raise ValueError(
            f"X has {n_columns} columns, but the model was fitted on {schema.n_columns}"
        )


def validate_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be two-dimensional, rows × columns, but has shape {shape}; use "
            "X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row"
        )
    require_at_most("rows in X", shape[0], MAX_ROWS)
    require_at_most("columns in X", shape[1], MAX_COLUMNS)


def to_float_array(values: NDArray[Any], name: str = "X") -> NDArray[Any]:
    """Return `values` as aligned floats in native byte order, copying only if necessary."""
    kind, size = values.dtype.kind, values.dtype.itemsize
    if kind not in "biufO":
        raise TypeError(
            f"{name} must hold real numbers, not {values.dtype}; pass text or dates in a data frame"
        )
    try:
        dtype = np.float32 if size <= (4 if kind == "f" else 2) else float
        floats = _convert_objects(values) if kind == "O" else np.require(values, dtype, ("A", "E"))
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(
            f"{name} must hold real numbers; pass text in a data frame: {error}"
        ) from None
    if kind in "iu" and size == 8 and floats.size and np.abs(floats).max() >= MAX_EXACT_INTEGER:
        for column, converted in zip(np.atleast_2d(values.T), np.atleast_2d(floats.T), strict=True):
            if len(np.unique(converted)) < len(np.unique(column)):
                raise ValueError(
                    f"{name} holds integers beyond 2**53 that float64 cannot distinguish; subtract "
                    "an offset, or convert them to float yourself"
                )
    return floats


def _convert_objects(values: NDArray[Any]) -> NDArray[Any]:
    try:
        return values.astype(float)
    except TypeError:
        # NumPy reads None as NaN, but not pandas's NA, and looking for that is slow.
        missing_mask = [isinstance(value, Hashable) and is_missing(value) for value in values.flat]
        return np.where(np.reshape(missing_mask, values.shape), np.nan, values).astype(float)


def to_numeric_matrix(X: Any) -> Any:
    if is_sparse(X):
        return _to_canonical_sparse(X)
    try:
        values = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"X must have rows of equal length: {error}") from None
    validate_shape(values.shape)
    floats = to_float_array(values)
    return (
        np.where(X.mask, np.nan, floats)
        if type(X) is not np.ndarray and np.ma.is_masked(X)
        else floats
    )


def _to_canonical_sparse(X: Any) -> Any:
    from scipy import sparse

    validate_shape(X.shape)
    validate_sparse_structure(X)
    array_type = sparse.csc_array if X.format == "csc" else sparse.csr_array
    matrix = array_type(X)
    # This gives both index arrays one dtype, in our own wrapper and not in the caller's matrix.
    matrix.check_format(full_check=True)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    matrix.data = to_float_array(matrix.data)
    return matrix


def to_vector(values: Any, name: str, n_rows: int) -> NDArray[Any]:
    if values is None:
        raise TypeError(f"{name} is None; pass one value for each row of X")
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has missing values; drop those rows or fill them in")
    vector = np.asarray(values)
    if vector.dtype.kind in "US" and isinstance(values, list | tuple):
        # NumPy would silently convert a NaN or a number among strings to a string.
        vector = np.asarray(values, dtype=object)
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector[:, 0]
    if vector.ndim != 1:
        raise ValueError(f"{name} must have one value for each row, but has shape {vector.shape}")
    if len(vector) != n_rows:
        raise ValueError(f"X has {n_rows} rows but {name} has {len(vector)}; lengths must match")
    return vector


def to_finite_floats(values: NDArray[Any], name: str) -> Floats:
    if values.dtype.kind not in "biufO":
        raise TypeError(f"{name} must hold real numbers, not {values.dtype}")
    try:
        floats = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers, with none missing: {error}") from None
    if not np.isfinite(floats).all():
        row = np.isfinite(floats).argmin()
        raise ValueError(f"{name} is missing (NaN) or infinite in row {row}; it must be finite")
    return floats


def is_missing(value: Any) -> bool:
    """Return whether `value` is None, NaN, NaT or pandas's NA, whose comparisons return NA."""
    equals_itself = value == value
    return value is None or not isinstance(equals_itself, bool | np.bool_) or not equals_itself
