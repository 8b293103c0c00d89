"""Low-latency conversion of a few rows, for which the per-column overhead would dominate.

The result equals that of `prepare_prediction_data`, as a dense array. Input that needs one of
its other checks or conversions gives None.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.data.schema import Schema
from boostkit.data.sparse_validation import validate_sparse_structure
from boostkit.data.validation import MAX_EXACT_INTEGER, is_sparse
from boostkit.inputs.category_encoding import encode_levels
from boostkit.inputs.column_checks import require_fitted_type
from boostkit.inputs.columns import factorize_objects, infer_column_kind

MAX_SMALL_BATCH_ROWS = 64
_MAX_DENSIFIED_VALUES = 1 << 16
_NUMBER_TYPES = frozenset([float, int, bool, type(None)])
_SCALAR_TYPES = _NUMBER_TYPES | {str}


def get_frame_library(X: Any) -> str | None:
    """Return the top-level package of a class named DataFrame, without importing any library."""
    return type(X).__module__.partition(".")[0] if type(X).__name__ == "DataFrame" else None


def get_frame_labels(X: Any) -> list[Any] | None:
    """Return the column labels of a pandas or Polars data frame, otherwise None."""
    library = get_frame_library(X)
    return X.columns.tolist() if library == "pandas" else X.columns if library == "polars" else None


def convert_small_batch(X: Any, schema: Schema) -> NDArray[Any] | None:
    """Convert a short pandas or Polars data frame, a short CSR matrix, or one row as a dict."""
    if schema.temporal:
        return None
    if type(X) is dict:
        order = _find_column_order(list(X), schema)
        return None if order is None else _convert_rows([list(X.values())], order, schema)
    if is_sparse(X):
        return _densify_csr(X, schema)
    library = get_frame_library(X)
    if library not in ("pandas", "polars") or not 0 < len(X) <= MAX_SMALL_BATCH_ROWS:
        return None
    if (order := _find_column_order(get_frame_labels(X) or [], schema)) is None:
        return None
    if library == "polars":
        return _convert_rows(X.rows(), order, schema)
    values = X.to_numpy(object if schema.categories else None)
    if values.dtype == object:
        return _convert_rows(values.tolist(), order, schema)
    if values.dtype.kind not in "biuf":
        return None
    matrix = np.asarray(values if isinstance(order, range) else values[:, order], np.float64, "C")
    return None if (np.abs(matrix) >= MAX_EXACT_INTEGER).any() else matrix


def _find_column_order(labels: list[Any], schema: Schema) -> Sequence[int] | None:
    """Return each schema column's index in `labels`, if they are a permutation of its names."""
    names = tuple(map(str, labels))
    if names == schema.given_names:
        return range(len(names))
    if schema.given_names is None or sorted(names) != sorted(schema.given_names):
        return None
    index_by_name = {name: index for index, name in enumerate(names)}
    return [index_by_name[name] for name in schema.given_names]


def _densify_csr(X: Any, schema: Schema) -> NDArray[Any] | None:
    if X.format != "csr" or X.shape[1:] != (schema.n_columns,):
        return None
    n_rows = X.shape[0]
    is_small = n_rows <= MAX_SMALL_BATCH_ROWS and n_rows * schema.n_columns <= _MAX_DENSIFIED_VALUES
    if not is_small or schema.categories or schema.has_feature_names:
        return None
    validate_sparse_structure(X)
    is_signed = X.indices.dtype.kind == X.indptr.dtype.kind == "i"
    if not is_signed or X.dtype not in (np.float64, np.float32):
        return None
    matrix: NDArray[Any] = X.toarray()
    # The counts differ if there are duplicate entries, whose sum depends on their order.
    return matrix if np.count_nonzero(matrix != 0) == np.count_nonzero(X.data) else None


def _convert_rows(
    rows: Sequence[Sequence[Any]], order: Sequence[int], schema: Schema
) -> NDArray[Any] | None:
    source_columns = list(zip(*rows, strict=True))
    columns: list[Any] = []
    for index, source_index in enumerate(order):
        values = source_columns[source_index]
        types = set(map(type, values))
        if index in schema.categories and types <= _SCALAR_TYPES:
            columns.append(_encode_categories(values, schema, index))
        elif types <= _NUMBER_TYPES and (int not in types or _are_exact_floats(values)):
            columns.append(values)
        else:
            return None
    return np.ascontiguousarray(np.array(columns, np.float64).T)


def _are_exact_floats(values: Sequence[Any]) -> bool:
    return not any(abs(value or 0) >= MAX_EXACT_INTEGER for value in values)


def _encode_categories(values: Sequence[Any], schema: Schema, index: int) -> Any:
    if not schema.categories[index] and schema.ignored.get(index) != "ids":
        return [math.nan] * len(values)
    codes = list(map(schema.get_category_codes(index).get, values))
    if None not in codes:
        return codes
    name = schema.names[index]
    column: Any = infer_column_kind(factorize_objects(list(values), name), name, True)
    require_fitted_type(column, schema, index)
    return encode_levels(column, schema, index, is_training=False)[column.positions]
