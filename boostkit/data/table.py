"""The feature matrix (float32 or float64, dense or sparse) as compiled code reads it."""

from typing import Annotated, Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from boostkit.data.schema import Schema
from boostkit.runtime.array_types import Flags, Floats, Floats2D, Indices, Ints, ReadOnlyFloats
from boostkit.runtime.jit import inlined, kernel
from boostkit.runtime.limits import require_room
from boostkit.runtime.simd import prefetch
from boostkit.runtime.workspace import Workspace, flattened

_Float64Matrix = Annotated[NDArray[np.float64], types.Array(types.float64, 2, "A", readonly=True)]
_Float32Matrix = Annotated[NDArray[np.float32], types.Array(types.float32, 2, "A", readonly=True)]
_IndexPointers = Annotated[NDArray[np.int64], types.Array(types.int64, 1, "C", readonly=True)]
_SparseIndices = Annotated[NDArray[np.uint32], types.Array(types.uint32, 1, "C", readonly=True)]

FLOAT64, FLOAT32, CSC, CSR = range(4)
_PREFETCH_DISTANCE = 32


class _MatrixStorage(Workspace):
    """Only the fields of `layout` are set: a dense matrix, or the three arrays of CSC or CSR."""

    n_rows: int
    n_columns: int
    layout: int
    float64_matrix: _Float64Matrix = np.empty((0, 0))
    float32_matrix: _Float32Matrix = np.empty((0, 0), np.float32)
    indptr: _IndexPointers = np.empty(0, np.int64)
    indices: _SparseIndices = np.empty(0, np.uint32)
    data: ReadOnlyFloats = np.empty(0)
    is_categorical: Flags


class Table(_MatrixStorage):
    """A feature matrix. NaN is a missing value, and a category is its index in the schema.

    A category that the schema does not list, because it was rare or unseen, is −1.

    Compiled code reads values with `read_column` and `value_at`.

    Attributes:
        matrix: A read-only float32 or float64 array, or a SciPy CSR or CSC array. Python only.
        schema: The column names and categories. Python only.
        n_rows: The number of rows.
        n_columns: The number of columns.
        is_categorical: A Boolean mask of the columns whose categories have no order.
    """

    def __init__(self, matrix: Any, schema: Schema) -> None:
        self.schema = schema
        if isinstance(matrix, np.ndarray):
            layout = FLOAT32 if matrix.dtype == np.float32 else FLOAT64
            arrays = {"float32_matrix" if layout == FLOAT32 else "float64_matrix": matrix}
        else:
            layout = CSC if matrix.format == "csc" else CSR
            arrays = {
                "indptr": matrix.indptr.astype(np.int64, copy=False),
                "indices": np.ascontiguousarray(matrix.indices, np.int32).view(np.uint32),
                "data": np.ascontiguousarray(matrix.data, np.float64),
            }
        super().__init__(
            n_rows=matrix.shape[0],
            n_columns=matrix.shape[1],
            layout=layout,
            is_categorical=schema.is_unordered,
            **arrays,
        )
        self.matrix: Any = (self.float64_matrix, self.float32_matrix, matrix, matrix)[layout]

    @property
    def is_sparse(self) -> bool:
        """Whether `matrix` is a SciPy sparse array."""
        return self.layout >= CSC

    @property
    def is_row_major(self) -> bool:
        """Whether each row is contiguous in memory."""
        matrix = self.matrix
        return self.layout == CSR if self.is_sparse else matrix.strides[1] == matrix.itemsize

    @property
    def n_stored(self) -> int:
        """The number of stored values, which excludes implicit zeros."""
        return int(self.matrix.size)

    def to_dense(self) -> Floats2D:
        """Return the matrix as a read-only, row-major float64 array."""
        remedy = "use a learner that reads the table without conversion, such as the built-in ones"
        description = f"X as a dense {self.n_rows:,} × {self.n_columns:,} float64 array"
        if self.layout != FLOAT64 or not self.matrix.flags.c_contiguous:
            require_room(description, 8 * self.n_rows * self.n_columns, remedy)
        matrix = self.matrix.toarray() if self.is_sparse else self.matrix
        dense = np.ascontiguousarray(matrix, np.float64).view()
        dense.flags.writeable = False
        return dense

    def by_column(self) -> Table:
        """Return a table with fast column access: a CSC copy of a CSR table, otherwise itself."""
        return Table(self.matrix.tocsc(), self.schema) if self.layout == CSR else self

    def rows(self, which: Any) -> Table:
        """Return a table of the rows that `which`, a slice, mask or index array, selects."""
        return Table(self.matrix[which], self.schema)


def extract_submatrix(table: Table, rows: Ints, columns: Ints) -> NDArray[Any]:
    """Return a dense copy of these rows and columns."""
    matrix = table.matrix
    return matrix[:, columns][rows].toarray() if table.is_sparse else matrix[rows][:, columns]


@kernel
def value_at(table: Table, row: int, column: int) -> float:
    """Read one value. For compiled callers only.

    Args:
        table: The table. A sparse one needs a binary search.
        row: The row index.
        column: The column index.

    Returns:
        The value as float64, or NaN if it is missing.
    """
    if table.layout == FLOAT64:
        return table.float64_matrix[row, column]
    if table.layout == FLOAT32:
        return np.float64(table.float32_matrix[row, column])
    major_index, minor_index = np.int64(column), np.int64(row)
    if table.layout == CSR:
        major_index, minor_index = minor_index, major_index
    offset = _find_lower_bound(table, major_index, minor_index)
    return (
        table.data[offset]
        if offset < table.indptr[major_index + 1] and table.indices[offset] == minor_index
        else 0.0
    )


@inlined
def _find_lower_bound(table: Table, major_index: Any, minor_index: Any) -> int:
    low, high = table.indptr[major_index], table.indptr[major_index + 1]
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if table.indices[middle] < minor_index else (low, middle)
    return low


@inlined
def _copy_strided(source: Any, out: Floats) -> None:
    if source.strides[0] == source.itemsize:
        contiguous = flattened(source)
        for i in range(0, len(out), 8):
            prefetch(contiguous, (len(out) + i) * source.itemsize)
        for i in range(len(out)):
            out[i] = contiguous[i]
    else:
        for i in range(len(out)):
            out[i] = source[i]


@kernel
def read_column(table: Table, column: int, start: int, out: Floats) -> None:
    """Copy consecutive values of one column. For compiled callers only.

    Args:
        table: The table. A CSR table is slow, as it needs a binary search per row.
        column: The column index.
        start: The first row index.
        out: The float64 array that receives `len(out)` values.
    """
    if table.layout == FLOAT64:
        _copy_strided(table.float64_matrix[start:, column], out)
    elif table.layout == FLOAT32:
        _copy_strided(table.float32_matrix[start:, column], out)
    elif table.layout == CSR:
        for i in range(len(out)):
            out[i] = value_at(table, start + i, column)
    else:
        for i in range(len(out)):
            out[i] = 0.0
        for offset in range(_find_lower_bound(table, column, start), table.indptr[column + 1]):
            if table.indices[offset] >= start + len(out):
                break
            out[table.indices[offset] - start] = table.data[offset]


@inlined
def _gather_rows(source: Any, rows: Indices, out: Floats) -> None:
    for i in range(len(rows)):
        prefetch(source, rows[min(i + _PREFETCH_DISTANCE, len(rows) - 1)] * source.strides[0])
        out[i] = source[rows[i]]


@kernel
def gather_column_values(table: Table, column: int, rows: Indices, out: Floats) -> None:
    """Fill `out` with the values of `column` in `rows`."""
    if table.layout == FLOAT64:
        _gather_rows(table.float64_matrix[:, column], rows, out)
    elif table.layout == FLOAT32:
        _gather_rows(table.float32_matrix[:, column], rows, out)
    else:
        for i in range(len(rows)):
            out[i] = value_at(table, rows[i], column)


@inlined
def prefetch_rows(table: Table, first_row: int, offset: int) -> None:
    """Prefetch the value `offset` elements after the start of `first_row`, if row-major."""
    if table.layout == FLOAT64 and table.float64_matrix.strides[1] == 8:
        prefetch(table.float64_matrix, first_row * table.float64_matrix.strides[0] + 8 * offset)
    elif table.layout == FLOAT32 and table.float32_matrix.strides[1] == 4:
        prefetch(table.float32_matrix, first_row * table.float32_matrix.strides[0] + 4 * offset)
