"""Checks of a sparse matrix's index arrays, which SciPy's conversions and our kernels trust."""

import itertools
from typing import Any

import numpy as np


def validate_sparse_structure(X: Any) -> None:
    """Raise a ValueError that names the invalid array of a two-dimensional sparse matrix."""
    match X.format:
        case "csr" | "csc" | "bsr":
            _validate_compressed(X)
        case "coo":
            _validate_ndim("data", X.data, 1)
            for name, indices, size in zip(("row", "col"), X.coords, X.shape, strict=True):
                _validate_indices(name, indices, len(X.data), 0, size)
        case "dia":
            _validate_ndim("data", X.data, 2)
            # A diagonal may lie outside the matrix, but SciPy's index arithmetic must not overflow.
            limit = np.iinfo(np.int32 if max(X.shape) < 2**30 else np.int64).max - max(X.shape)
            _validate_indices("offsets", X.offsets, len(X.data), -limit, limit)
            if len(np.unique(X.offsets)) < len(X.offsets):
                raise _create_error("offsets", f"must not repeat a diagonal, got {X.offsets}")
        case "lil":
            lengths = list(map(len, X.rows))
            if len(lengths) != X.shape[0] or lengths != list(map(len, X.data)):
                raise _create_error("rows", f"and X.data need {X.shape[0]} lists of equal lengths")
            indices = np.array([*itertools.chain.from_iterable(X.rows)] or np.empty(0, int))
            _validate_indices("rows", indices, sum(lengths), 0, X.shape[1])


def _validate_compressed(X: Any) -> None:
    _validate_ndim("data", X.data, 3 if X.format == "bsr" else 1)
    major_size, minor_size = X.shape[::-1] if X.format == "csc" else X.shape
    if X.format == "bsr":
        height, width = X.data.shape[1:]
        if not height or not width or major_size % height or minor_size % width:
            raise _create_error("data", f"has {height}×{width} blocks that do not tile {X.shape}")
        major_size, minor_size = major_size // height, minor_size // width
    indptr = X.indptr
    _validate_indices("indptr", indptr, major_size + 1, 0, len(X.data) + 1)
    if indptr[0] != 0:
        raise _create_error("indptr", f"must start at 0, got {indptr[0]}")
    if (is_decreasing := indptr[1:] < indptr[:-1]).any():
        index = is_decreasing.argmax()
        problem = (
            f"must not decrease, got {indptr[index]} then {indptr[index + 1]} at index {index}"
        )
        raise _create_error("indptr", problem)
    # Entries after indptr[-1] are unused capacity.
    _validate_indices("indices", X.indices, len(X.data), 0, minor_size, int(indptr[-1]))


def _validate_ndim(name: str, values: Any, ndim: int) -> None:
    if not isinstance(values, np.ndarray) or values.ndim != ndim:
        actual = f"{type(values).__name__} of shape {np.shape(values)}"
        raise _create_error(name, f"must be a {ndim}-D array, got {actual}")


def _validate_indices(
    name: str, indices: Any, length: int, start: int, stop: int, used_count: int | None = None
) -> None:
    _validate_ndim(name, indices, 1)
    if indices.dtype.kind not in "iu":
        raise _create_error(name, f"must hold integers, got {indices.dtype}")
    if len(indices) != length:
        raise _create_error(name, f"must have {length} entries, got {len(indices)}")
    used = indices[:used_count]
    for value in (int(used.min()), int(used.max())) if used.size else ():
        if not start <= value < stop:
            raise _create_error(name, f"must hold values from {start} to {stop - 1}, got {value}")


def _create_error(name: str, problem: str) -> ValueError:
    return ValueError(f"X.{name} {problem}; rebuild the sparse matrix from valid arrays")
