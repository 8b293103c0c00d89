"""Align the partitions of X, y and sample_weight without computing them."""

from typing import Any, NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd

from boostkit.data.label_matrix import is_label_matrix
from boostkit.data.validation import is_sparse, validate_shape


class DelayedPartition(NamedTuple):
    """Delayed X, y and sample_weight for the same rows."""

    X: Any
    y: Any
    sample_weight: Any


def rechunk_by_rows(X: Any) -> Any:
    """Validate X, and rechunk it so that each partition has all columns."""
    if isinstance(X, dd.DataFrame):
        return X
    if not isinstance(X, da.Array):
        raise TypeError(
            f"X must be a Dask array or data frame, not {type(X).__name__}; for data in memory, "
            "use boostkit.fit and the model's own methods"
        )
    # The row limit applies per worker, not to the total.
    validate_shape((0, X.shape[1]) if X.ndim == 2 else X.shape)
    return X.rechunk({1: -1}) if X.numblocks[1] > 1 else X


def create_empty_partition(X: Any) -> Any:
    """Return an in-memory partition of X with zero rows."""
    return (
        da.utils.meta_from_array(X).reshape(0, X.shape[1]) if isinstance(X, da.Array) else X._meta
    )


def align_partitions(X: Any, y: Any, sample_weight: Any = None) -> list[DelayedPartition]:
    X = rechunk_by_rows(X)
    if isinstance(X, da.Array) and is_sparse(da.utils.meta_from_array(X)):
        raise TypeError("X has sparse chunks, but boostkit.dask supports only dense ones")
    if X.shape[1] == 0:
        raise ValueError(f"X has no columns: its shape is {X.shape}")
    weights = [None] * X.npartitions
    if sample_weight is not None:
        weights = _align_column(X, sample_weight, "sample_weight")
    return list(
        map(DelayedPartition, _to_delayed(X), _align_column(X, y, "y"), weights, strict=True)
    )


def align_eval_set(*eval_set: Any) -> list[DelayedPartition]:
    """Align the `eval_set`. In-memory data becomes a single partition."""
    if any(map(dask.is_dask_collection, eval_set)):
        return align_partitions(*eval_set)
    if is_label_matrix(eval_set[1]):
        raise ValueError("y must have one column; for multi-label y, use boostkit.fit")
    X, y, weights = (
        None if value is None else create_delayed_constant(value) for value in (*eval_set, None)[:3]
    )
    return [DelayedPartition(X, y, weights)]


def create_delayed_constant(value: Any) -> Any:
    """Wrap `value` so that the task graph stores it once for all tasks that read it."""
    return dask.delayed(value, traverse=False, pure=False)


def _to_delayed(collection: Any) -> list[Any]:
    if isinstance(collection, da.Array):
        return list(collection.to_delayed().ravel())
    # Optimized separately, narrow columns of a Parquet table would get fewer partitions than X.
    return list(collection.to_delayed(optimize_graph=False))


def _align_column(X: Any, column: Any, name: str) -> list[Any]:
    if not isinstance(column, da.Array | dd.Series | dd.DataFrame):
        raise TypeError(f"{name} must be a Dask array or series, not {type(column).__name__}")
    if column.ndim != 1 and (column.ndim != 2 or column.shape[1] != 1):
        remedy = "; for multi-label y, use boostkit.fit" if name == "y" else ""
        raise ValueError(f"{name} must have one value for each row, so one column{remedy}")
    if _has_known_row_count(X) and _has_known_row_count(column):
        if len(X) != len(column):
            raise ValueError(f"X has {len(X)} rows but {name} has {len(column)}; they must match")
        column = column.rechunk({0: X.chunks[0]})
    if column.npartitions != X.npartitions:
        raise ValueError(
            f"X has {X.npartitions} partitions but {name} has {column.npartitions}; partition "
            "them alike, as columns of one frame are"
        )
    return _to_delayed(column)


def _has_known_row_count(collection: Any) -> bool:
    return isinstance(collection, da.Array) and isinstance(collection.shape[0], int)
