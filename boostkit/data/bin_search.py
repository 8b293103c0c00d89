"""Vectorized binary search for the bin indices of values.

A table holds up to 255 thresholds in Eytzinger (binary heap) order, padded with infinity. The
search starts at node 1 and moves from node k to 2k, or to 2k + 1 if the value exceeds that node's
threshold.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from boostkit.runtime.array_types import Bytes, Floats, Ints
from boostkit.runtime.jit import inlined, jit, kernel
from boostkit.runtime.simd import VectorAccessor, splat
from boostkit.runtime.simd_permute import LANES, MIN_PERMUTE_TABLE_SIZE, permute_table
from boostkit.runtime.workspace import Workspace

_BLOCK_SIZE = 64
_MAX_DEPTH = 8


class EytzingerTables(Workspace):
    """Table j is `nodes[offsets[j] : offsets[j + 1]]`, whose length is a power of two."""

    offsets: Ints
    nodes: Floats


def create_eytzinger_tables(thresholds: Floats, starts: Ints, sizes: Ints) -> EytzingerTables:
    """Create table j from the `sizes[j]` sorted thresholds at `starts[j]`."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(1 << np.frexp(sizes)[1], out=offsets[1:])
    tables = EytzingerTables(
        offsets=offsets, nodes=np.full(offsets[-1] + MIN_PERMUTE_TABLE_SIZE, math.inf)
    )
    _fill_tables(tables, thresholds, starts, sizes)
    return tables


@jit
def _fill_tables(tables: EytzingerTables, thresholds: Floats, starts: Ints, sizes: Ints) -> None:
    for table_index in range(len(sizes)):
        length = tables.offsets[table_index + 1] - tables.offsets[table_index]
        node, stride = tables.offsets[table_index] + 1, length
        while stride > 1:
            for index in range(stride // 2 - 1, length, stride):
                if index < sizes[table_index]:
                    tables.nodes[node] = thresholds[starts[table_index] + index]
                node += 1
            stride //= 2


@inlined
def search_bin(tables: EytzingerTables, table_index: int, value: float, missing_bin: int) -> int:
    """Return the number of thresholds below `value`, or `missing_bin` for NaN."""
    start = tables.offsets[table_index]
    length, node = tables.offsets[table_index + 1] - start, 1
    while node < length:
        node = 2 * node + (tables.nodes[np.uint64(start + node)] < value)
    return node - length if value == value else missing_bin


@kernel
def search_bins(
    tables: EytzingerTables, table_index: int, values: Floats, missing_bin: int, out: Bytes
) -> None:
    start, n_vectorized = tables.offsets[table_index], len(values) - len(values) % _BLOCK_SIZE
    nodes, length = tables.nodes[start:], tables.offsets[table_index + 1] - start
    for block_start in range(0, n_vectorized, _BLOCK_SIZE):
        _search_block(nodes, length, values, block_start, missing_bin, out)
    for i in range(n_vectorized, len(values)):
        out[i] = search_bin(tables, table_index, values[i], missing_bin)


@intrinsic
def _search_block(
    typing: Any, nodes: Any, length: Any, values: Any, block_start: Any, missing_bin: Any, out: Any
) -> Any:
    """Apply `search_bin` to the 64 values from `block_start`, with SIMD instructions."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        int64 = ir.IntType(64)
        float_vector, int_vector = (
            ir.VectorType(ir.DoubleType(), LANES),
            ir.VectorType(int64, LANES),
        )
        output = VectorAccessor(context, builder, out, args[5], ir.VectorType(ir.IntType(8), LANES))
        table = VectorAccessor(context, builder, nodes, args[0], float_vector)
        source = VectorAccessor(context, builder, values, args[2], float_vector)
        offsets = [builder.add(args[3], int64(i)) for i in range(0, _BLOCK_SIZE, LANES)]
        searches = [
            (source.load(offset), cgutils.alloca_once_value(builder, int_vector(1)))
            for offset in offsets
        ]
        finished = builder.append_basic_block()
        for level_start in (1 << level for level in range(_MAX_DEPTH)):
            next_level = builder.append_basic_block()
            builder.cbranch(
                builder.icmp_signed("<", int64(level_start), args[1]), next_level, finished
            )
            builder.position_at_end(next_level)
            node_range = (
                range(level_start, 2 * level_start)
                if level_start >= MIN_PERMUTE_TABLE_SIZE
                else range(MIN_PERMUTE_TABLE_SIZE)
            )
            for x, node in searches:
                current = builder.load(node)
                is_above = builder.fcmp_ordered(
                    "<", permute_table(builder, table, node_range, current), x
                )
                doubled = builder.add(current, current)
                right = builder.or_(doubled, int_vector(1))
                builder.store(builder.select(is_above, right, doubled), node)
        builder.branch(finished)
        builder.position_at_end(finished)
        for offset, (x, node) in zip(offsets, searches, strict=True):
            bin_index = builder.sub(builder.load(node), splat(builder, args[1], int_vector))
            is_missing = builder.fcmp_unordered("uno", x, x)
            bin_index = builder.select(is_missing, splat(builder, args[4], int_vector), bin_index)
            output.store(builder.trunc(bin_index, output.vector), offset)

    return types.void(nodes, types.int64, values, types.int64, types.int64, out), generate
