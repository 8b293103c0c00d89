"""Lazy predictions, partition by partition."""

from typing import Any

import dask.array as da
import numpy as np
import pandas as pd

from boostkit.dask.partitions import (
    create_delayed_constant,
    create_empty_partition,
    rechunk_by_rows,
)
from boostkit.model.errors import require_model
from boostkit.model.model import Model


def predict(model: Model, X: Any) -> Any:
    """Apply `model.predict` lazily to each partition.

    Args:
        model: A fitted boostkit model.
        X: A Dask array or data frame.

    Returns:
        A Dask array for an array, or a series with X's index for a data frame.
    """
    return _map_partitions(model, "predict", X)


def predict_proba(model: Model, X: Any) -> Any:
    """Apply `model.predict_proba` lazily to each partition.

    Args:
        model: A fitted boostkit model.
        X: A Dask array or data frame.

    Returns:
        A Dask array or data frame with one column per class.
    """
    return _map_partitions(model, "predict_proba", X)


def decision_function(model: Model, X: Any) -> Any:
    """Apply `model.decision_function` lazily to each partition.

    Args:
        model: A fitted boostkit model.
        X: A Dask array or data frame.

    Returns:
        Scores, shaped like `predict` for two classes and like `predict_proba` for more.
    """
    return _map_partitions(model, "decision_function", X)


def _map_partitions(model: Model, method: str, X: Any) -> Any:
    require_model(model)
    X = rechunk_by_rows(X)
    # Predicting on zero rows validates the columns eagerly and gives Dask the result type.
    meta = _predict_partition(create_empty_partition(X), model, method)
    if not isinstance(X, da.Array):
        return X.map_partitions(
            _predict_partition, create_delayed_constant(model), method, meta=meta
        )
    chunks = (X.chunks[0], *((size,) for size in meta.shape[1:]))
    drop_axis = [1] if meta.ndim == 1 else []
    return X.map_blocks(
        _predict_partition,
        create_delayed_constant(model),
        method,
        chunks=chunks,
        drop_axis=drop_axis,
        meta=meta,
    )


def _predict_partition(X: Any, model: Model, method: str) -> Any:
    predictions: np.ndarray = getattr(model, method)(X)
    if not isinstance(X, pd.DataFrame):
        return predictions
    if predictions.ndim == 1:
        return pd.Series(predictions, X.index, name=method)
    return pd.DataFrame(predictions, X.index, model.classes)
