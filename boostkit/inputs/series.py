"""Read columns of pandas, Polars and Arrow tables through narwhals."""

import importlib.util
import itertools
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from boostkit.data.validation import is_missing, to_float_array, to_numeric_matrix
from boostkit.inputs.columns import (
    Column,
    DictionaryEncodedColumn,
    NumericColumn,
    create_column_type_error,
    factorize_objects,
    infer_column_kind,
    read_array_column,
)
from boostkit.inputs.string_encoding import factorize_strings


def open_frame(X: Any) -> Any:
    frame = nw.from_native(X, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(
            f"X must be a pandas, Polars or Arrow table in memory, not a {type(X).__name__}; "
            "collect or convert it first, or see boostkit.dask"
        )
    return frame


def get_float_matrix(frame: Any) -> NDArray[Any] | None:
    """Return an all-numeric pandas frame as one matrix, or None. Per-column access is slower."""
    if not frame.implementation.is_pandas():
        return None
    native = frame.to_native()
    kinds = {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in set(native.dtypes)}
    if not kinds <= set("iuf"):
        return None
    values = native.to_numpy()
    # Integers too large for a float are left to the checks on single columns.
    is_exact = kinds == {"f"} or not (abs(values) >= np.float64(2**53)).any()
    return to_float_array(values) if is_exact else None


def get_sparse_columns(frame: Any) -> tuple[Any, list[int]] | None:
    """For a pandas frame of mostly sparse columns, return a CSC matrix and the other indices.

    The other columns are empty in the matrix. A fill value other than 0 makes a column dense.
    """
    if not frame.implementation.is_pandas():
        return None
    native = frame.to_native()
    sparse_type = frame.implementation.to_native_namespace().SparseDtype
    is_sparse = [
        type(dtype) is sparse_type
        and dtype.kind in "biuf"
        and not is_missing(dtype.fill_value)
        and dtype.fill_value == 0
        for dtype in native.dtypes.tolist()
    ]
    if 2 * sum(is_sparse) <= len(is_sparse) or not importlib.util.find_spec("scipy"):
        return None
    from scipy import sparse

    arrays = [series.array for _, series in itertools.compress(native.items(), is_sparse)]
    sizes = np.zeros(len(is_sparse) + 1, np.int64)
    sizes[1:][is_sparse] = [array.npoints for array in arrays]
    values = np.concatenate([to_float_array(array.sp_values) for array in arrays])
    rows = np.concatenate([array.sp_index.to_int_index().indices for array in arrays])
    matrix = sparse.csc_array((values, rows, sizes.cumsum()), shape=native.shape)
    return to_numeric_matrix(matrix), np.flatnonzero(np.logical_not(is_sparse)).tolist()


def read_missing_mask(series: Any) -> NDArray[np.bool_] | None:
    """Return the null mask of strings or integers. Other dtypes have further missing values."""
    if series.dtype != nw.String and not series.dtype.is_integer():
        return None
    return np.asarray(series.is_null().to_numpy(), np.bool_)


def read_frame_column(frame: Any, label: Any, name: str, as_category: bool | None) -> Column:
    """Read common pandas dtypes natively: on short columns, narwhals' wrappers take most time."""
    if frame.implementation.is_pandas():
        native = frame.to_native()[label]
        if isinstance(dtype := native.dtype, np.dtype) and dtype.kind in "biuf" and not as_category:
            return read_array_column(native.to_numpy(), name, as_category)
        if dtype.name == "category" and not dtype.ordered:
            return infer_column_kind(
                _read_used_levels(native.array), name, as_category is not False
            )
    return read_series(frame.get_column(label), name, as_category)


def _read_used_levels(categorical: Any) -> DictionaryEncodedColumn:
    """Encode a pandas Categorical without its unused levels. The code −1 is a missing value."""
    is_used = np.zeros(len(categorical.categories) + 1, np.bool_)
    is_used[codes := categorical.codes.astype(np.intp)] = True
    levels = categorical.categories
    if not is_used[:-1].all():
        levels, codes = levels[is_used[:-1]], np.append(is_used[:-1].cumsum() - 1, -1)[codes]
    return DictionaryEncodedColumn(levels.to_numpy(object).tolist(), codes)


def read_series(series: Any, name: str, as_category: bool | None) -> Column:
    dtype = series.dtype
    if dtype.is_nested():
        raise create_column_type_error(name, dtype)
    if dtype in (nw.Categorical, nw.Enum):
        return infer_column_kind(_factorize_series(series, name), name, as_category is not False)
    # NumPy has no 128-bit integers, so those are read as Python objects.
    is_integer = (
        dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)
    ) or dtype == nw.Boolean
    if as_category or not (
        is_integer or dtype.is_float() or dtype in (nw.Datetime, nw.Duration, nw.Date)
    ):
        return infer_column_kind(_factorize_series(series, name), name, as_category)
    values = series.to_numpy()
    if not is_integer or values.dtype.kind in "biu":
        return read_array_column(values, name, as_category)
    # Nulls forced a float or object dtype, which could hide integers too large for a float.
    non_null = read_array_column(series.drop_nulls().to_numpy(), name, as_category)
    if isinstance(non_null, DictionaryEncodedColumn):
        return DictionaryEncodedColumn([], np.full(len(values), -1))
    floats = np.full(len(values), np.nan, non_null.values.dtype)
    floats[~series.is_null().to_numpy()] = non_null.values
    return NumericColumn(non_null.kind, floats)


def _factorize_series(series: Any, name: str) -> DictionaryEncodedColumn:
    """Dictionary-encode `series` with its native library, as narwhals has no such operation."""
    native, library = series.to_native(), series.implementation
    is_in_arrow = library.is_pyarrow() or getattr(native.dtype, "storage", None) == "pyarrow"
    if is_in_arrow and (encoded := factorize_strings(_get_arrow_chunks(native))):
        return encoded
    if is_in_arrow and series.dtype == nw.Categorical and not series.is_empty():
        chunks = _get_arrow_chunks(native)
        return _merge_dictionaries(chunks, name)._replace(is_ordered=chunks.type.ordered)
    if library.is_pandas_like() and getattr(native.dtype, "ordered", False):
        levels = native.array.categories.to_numpy(object).tolist()
        return DictionaryEncodedColumn(levels, native.array.codes, is_ordered=True)
    if library.is_pandas_like():
        try:
            positions, distinct = native.array.factorize()
        except TypeError as error:
            raise create_column_type_error(name, error) from None
        return DictionaryEncodedColumn(distinct.to_numpy(object).tolist(), positions)
    if series.dtype in (nw.Object, nw.Unknown) or series.is_empty():
        return factorize_objects(series.to_list(), name)
    if library.is_pyarrow():
        return _merge_dictionaries(native.dictionary_encode(), name)
    distinct = native.unique().drop_nulls()
    if series.dtype in (nw.String, nw.Categorical, nw.Enum):
        codes = native.cast(library.to_native_namespace().Enum(distinct.cast(str))).to_physical()
    else:
        codes = native.replace_strict(distinct, np.arange(len(distinct)), default=-1)
    return DictionaryEncodedColumn(distinct.to_list(), codes.cast(int).fill_null(-1).to_numpy())


def _merge_dictionaries(encoded: Any, name: str) -> DictionaryEncodedColumn:
    """Arrow cannot unify the dictionaries of several chunks if one of them holds a null."""
    values: list[Any] = []
    chunk_indices, dictionary, offset = [], None, 0
    for chunk in encoded.chunks:
        if dictionary is None or not chunk.dictionary.equals(dictionary):
            dictionary, offset = chunk.dictionary, len(values)
            # `to_pylist` would give the intervals of `pandas.cut` as dicts.
            is_interval = getattr(dictionary.type, "extension_name", None) == "pandas.interval"
            values += dictionary.to_pandas().tolist() if is_interval else dictionary.to_pylist()
        indices = chunk.indices.cast("int64").fill_null(-1).to_numpy()
        chunk_indices.append(np.where(indices < 0, -1, indices + offset))
    merged = factorize_objects(values, name)
    return DictionaryEncodedColumn(
        merged.distinct, np.append(merged.positions, -1)[np.concatenate(chunk_indices)]
    )


def _get_arrow_chunks(native: Any) -> Any:
    return native.array.__arrow_array__() if hasattr(native, "array") else native
