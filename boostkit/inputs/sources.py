"""Uniform column access to a data frame, records, an array or a sparse matrix."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boostkit.data.validation import is_frame, is_sparse, to_numeric_matrix, validate_shape
from boostkit.inputs.columns import Column, read_array_column


class ColumnSource(NamedTuple):
    """A column reader for X.

    Attributes:
        shape: The shape of X.
        names: The column names; None unless `has_column_names(X)`.
        read: `read(index, name, as_category)` returns a column.
        sparse: X in CSC format, if it is sparse. Only its categorical and dense columns are read.
        get_float_matrix: Returns an all-numeric data frame as one matrix, otherwise None.
        dense_indices: The columns of a data frame that `sparse` leaves empty.
        read_missing_mask: Returns a column's mask of missing values if that is cheaper than `read`.
        requires_names: Whether the columns have no meaningful order, as the keys of a dict.
    """

    shape: tuple[int, ...]
    names: tuple[str, ...] | None
    read: Callable[[int, str, bool | None], Column]
    sparse: Any = None
    get_float_matrix: Callable[[], NDArray[Any] | None] = lambda: None
    dense_indices: Sequence[int] = ()
    read_missing_mask: Callable[[int], NDArray[np.bool_] | None] = lambda index: None
    requires_names: bool = False

    def get_dense_indices(self) -> Sequence[int]:
        return range(self.shape[1]) if self.sparse is None else self.dense_indices


def has_column_names(X: Any) -> bool:
    """Return whether X is a data frame, a structured array, a dict or a list of dicts."""
    if isinstance(X, np.ndarray):
        return X.dtype.names is not None
    if isinstance(X, list | tuple):
        return len(X) > 0 and isinstance(X[0], Mapping)
    return is_frame(X) or (isinstance(X, Mapping) and not is_sparse(X))


def open_source(X: Any) -> ColumnSource:
    if isinstance(X, ColumnSource):
        return X
    if is_frame(X):
        return _open_frame_source(X)
    if has_column_names(X):
        return _open_record_source(X)
    if is_sparse(X):
        matrix = to_numeric_matrix(X).tocsc()
        return ColumnSource(
            matrix.shape,
            None,
            lambda index, *args: read_array_column(matrix[:, [index]].toarray()[:, 0], *args),
            matrix,
        )
    values = _to_array(X)
    validate_shape(values.shape)
    return ColumnSource(
        values.shape, None, lambda index, *args: read_array_column(values[:, index], *args)
    )


def _to_array(values: Any) -> NDArray[Any]:
    # NumPy would turn the numbers in a list that also has text into text.
    array = np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
    return np.where(values.mask, np.array(None), array) if np.ma.is_masked(values) else array


def _open_frame_source(X: Any) -> ColumnSource:
    from boostkit.inputs import series

    frame = series.open_frame(X)
    validate_shape(frame.shape)
    labels = frame.columns
    sparse, dense_indices = series.get_sparse_columns(frame) or (None, ())
    return ColumnSource(
        frame.shape,
        _to_unique_names(labels),
        lambda index, *args: series.read_frame_column(frame, labels[index], *args),
        sparse,
        lambda: series.get_float_matrix(frame),
        dense_indices,
        lambda index: series.read_missing_mask(frame.get_column(labels[index])),
    )


def _open_record_source(X: Any) -> ColumnSource:
    """Open a structured array, a dict of columns, a dict that is one row, or a list of rows."""
    if isinstance(X, Mapping) and not any(map(_is_column, X.values())):
        X = [X]
    if isinstance(X, np.ndarray):
        labels, row_count = list(X.dtype.names or ()), len(X)
    elif isinstance(X, Mapping):
        labels, row_count = list(X), len(next(filter(_is_column, X.values())))
    else:
        labels, row_count = list(dict.fromkeys(itertools.chain.from_iterable(X))), len(X)

    def read_column(index: int, name: str, as_category: bool | None) -> Column:
        label = labels[index]
        values = _collect_values(X, label) if isinstance(X, list | tuple) else _to_array(X[label])
        if values.shape != (row_count,):
            raise ValueError(
                f"column {name!r} has shape {values.shape}; expected {row_count} values, one a row"
            )
        return read_array_column(values, name, as_category)

    shape = row_count, len(labels)
    validate_shape(shape)
    is_dict = not isinstance(X, np.ndarray)
    return ColumnSource(shape, _to_unique_names(labels), read_column, requires_names=is_dict)


def _is_column(value: Any) -> bool:
    return isinstance(value, Sized) and not isinstance(value, str | bytes | Mapping)


def _collect_values(rows: Sequence[Any], label: Any) -> NDArray[Any]:
    for row_index, row in enumerate(rows):
        if label not in row:
            raise ValueError(f"row {row_index} of X lacks {label!r}; use None for a missing value")
    return np.fromiter((row[label] for row in rows), object, len(rows))


def _to_unique_names(labels: Iterable[Any]) -> tuple[str, ...]:
    names = tuple(map(str, labels))
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"X has more than one column named {duplicates[0]!r}; rename or drop one")
    return names
