"""Gather selected columns of consecutive rows into a feature-major block."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from boostkit.data.table import CSR, FLOAT32, FLOAT64, Table, read_column
from boostkit.runtime.array_ops import clear
from boostkit.runtime.array_types import Floats2D, Ints
from boostkit.runtime.jit import kernel
from boostkit.runtime.simd import VectorAccessor, prefetch
from boostkit.runtime.workspace import Workspace, flattened

_TILE_SIZE = 8
_MIN_COLUMNS_PER_TILE = 3
_PREFETCH_ROWS = 16
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class FeatureSelection(Workspace):
    """Column j is copied to block[feature_rows[j]]; if unselected, to row −1, a scratch row."""

    columns: Ints
    feature_rows: Ints
    # First columns of the 8-column tiles that are transposed whole; selected columns outside them.
    tile_starts: Ints
    single_columns: Ints


def select_features(used_columns: Ints, n_columns: int) -> FeatureSelection:
    is_selected = np.zeros(n_columns, np.bool_)
    is_selected[used_columns] = True
    columns = np.flatnonzero(is_selected)
    is_tile = (np.bincount(columns // _TILE_SIZE) >= _MIN_COLUMNS_PER_TILE) & (
        n_columns >= _TILE_SIZE
    )
    return FeatureSelection(
        columns=columns,
        feature_rows=np.where(is_selected, np.cumsum(is_selected) - 1, -1),
        tile_starts=np.minimum(_TILE_SIZE * np.flatnonzero(is_tile), n_columns - _TILE_SIZE),
        single_columns=columns[~is_tile[columns // _TILE_SIZE]],
    )


@kernel
def gather_columns(
    selection: FeatureSelection, table: Table, start: int, n_rows: int, block: Floats2D
) -> None:
    """Copy the selected columns of table rows [start, start + n_rows) into `block`."""
    if table.layout == CSR:
        clear(flattened(block))
        for i in range(n_rows):
            for entry in range(table.indptr[start + i], table.indptr[start + i + 1]):
                block[selection.feature_rows[table.indices[entry]], i] = table.data[entry]
    elif table.layout == FLOAT64 and table.float64_matrix.strides[1] == 8:
        gather_rows(selection, table.float64_matrix[start : start + n_rows], block)
    elif table.layout == FLOAT32 and table.float32_matrix.strides[1] == 4:
        gather_rows(selection, table.float32_matrix[start : start + n_rows], block)
    else:
        for feature_row in range(len(selection.columns)):
            read_column(table, selection.columns[feature_row], start, block[feature_row, :n_rows])


@kernel
def gather_rows(selection: FeatureSelection, rows: Any, block: Floats2D) -> None:
    """Copy the selected columns of the row-major matrix `rows` into `block`, 8 rows at a time."""
    row_bytes, item_bytes = rows.strides
    for first in range(0, len(rows) - _TILE_SIZE + 1, _TILE_SIZE):
        prefetch_offset = (first + _PREFETCH_ROWS) * row_bytes
        for column in selection.tile_starts:
            for i in range(_TILE_SIZE):
                prefetch(
                    rows, prefetch_offset + i * row_bytes + (column + _TILE_SIZE - 1) * item_bytes
                )
            _transpose_tile(
                rows[first, column:], row_bytes, block, selection.feature_rows[column:], first
            )
        for column in selection.single_columns:
            source, target = rows[first:, column], block[selection.feature_rows[column], first:]
            for i in range(_TILE_SIZE):
                prefetch(rows, prefetch_offset + i * row_bytes + column * item_bytes)
                target[i] = source[i]
    for i in range(len(rows) - len(rows) % _TILE_SIZE, len(rows)):
        for feature_row in range(len(selection.columns)):
            block[feature_row, i] = rows[i, selection.columns[feature_row]]


@intrinsic
def _transpose_tile(
    typing: Any, tile: Any, row_bytes: Any, block: Any, feature_rows: Any, offset: Any
) -> Any:
    """Copy element (i, j) of the 8 × 8 tile at tile[0] to block[feature_rows[j], offset + i]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector_type = ir.VectorType(context.get_data_type(tile.dtype), _TILE_SIZE)
        doubles = ir.VectorType(ir.DoubleType(), _TILE_SIZE)
        first = VectorAccessor(context, builder, tile, args[0], vector_type).pointer(_INT64(0))
        byte_offsets = (builder.mul(args[1], _INT64(i)) for i in range(_TILE_SIZE))
        vectors = [
            builder.load(cgutils.pointer_add(builder, first, step), align=1)
            for step in byte_offsets
        ]
        for distance in (1, 2, 4):
            # Swap the off-diagonal quadrants of every sub-tile of size 2 * distance.
            upper = [j - distance + _TILE_SIZE if j & distance else j for j in range(_TILE_SIZE)]
            lower = [j + distance for j in upper]
            shuffle_type = ir.VectorType(_INT32, _TILE_SIZE)
            for i in (i for i in range(_TILE_SIZE) if not i & distance):
                pair = vectors[i], vectors[i + distance]
                vectors[i] = builder.shuffle_vector(*pair, shuffle_type(upper))
                vectors[i + distance] = builder.shuffle_vector(*pair, shuffle_type(lower))
        target = VectorAccessor(context, builder, block, args[2], doubles)
        n_block_rows, stride = cgutils.unpack_tuple(builder, target.view.shape)
        row_data = context.make_array(feature_rows)(context, builder, args[3]).data
        for j, vector in enumerate(vectors):
            row = builder.load(builder.gep(row_data, [_INT64(j)]))
            is_unselected = builder.icmp_signed("<", row, _INT64(0))
            row = builder.select(is_unselected, builder.add(row, n_block_rows), row)
            widened = vector if vector_type == doubles else builder.fpext(vector, doubles)
            target.store(widened, builder.add(builder.mul(row, stride), args[4]))

    return types.void(tile, types.int64, block, feature_rows, types.int64), generate
