"""SIMD table lookup (permute) and compress operations, for intrinsics.

AVX-512 has an instruction for each. Other processors use portable IR for shorter vectors.
"""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from boostkit.runtime.simd import VectorAccessor, splat

LANES, MIN_PERMUTE_TABLE_SIZE = 8, 16
_INT8, _INT32, _INT64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_DOUBLES, _INDICES = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(_INT64, LANES)
_INT32X8, _INT32X16 = ir.VectorType(_INT32, LANES), ir.VectorType(_INT32, 2 * LANES)
# For each byte, the indices of its set bits.
_SET_BIT_INDICES = [sorted(range(8), key=lambda bit: -(byte >> bit & 1)) for byte in range(256)]


@functools.cache
def has_avx512() -> bool:
    return "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]


def get_fast_permute_size() -> int:
    """Return the table length for which `permute_table` is fastest."""
    return MIN_PERMUTE_TABLE_SIZE if has_avx512() else LANES


def permute_table(builder: Any, table: VectorAccessor, index_range: range, indices: Any) -> Any:
    """Emit `table[indices]` for `indices` in `index_range`.

    The length of `index_range` must be a power of two that divides its start.
    """
    if has_avx512():
        return _permute_avx512(builder, table, index_range, builder.zext(indices, _INDICES))

    def load_element(index: Any) -> Any:
        return builder.load(builder.gep(table.view.data, [builder.zext(index, _INT64)]))

    if index_range == range(LANES):
        return _permute_doubles(builder, table.load(_INT64(0)), builder.zext(indices, _INT32X8))
    return _map_lanes(builder, _DOUBLES, load_element, indices)


def _map_lanes(builder: Any, vector: Any, function: Any, indices: Any) -> Any:
    result = vector(ir.Undefined)
    for lane in map(_INT32, range(LANES)):
        index = builder.extract_element(indices, lane)
        result = builder.insert_element(result, function(index), lane)
    return result


def permute_int32(builder: Any, values: Any, indices: Any) -> Any:
    """Emit `values[indices]`, which LLVM folds into one instruction where the target has one."""
    return _map_lanes(
        builder, _INT32X8, lambda index: builder.extract_element(values, index), indices
    )


def _permute_doubles(builder: Any, doubles: Any, indices: Any) -> Any:
    """Emit `doubles[indices]` on 32-bit halves: a register holds 8 of those, but only 4 doubles."""
    values = builder.bitcast(doubles, _INT32X16)
    halves = (builder.shuffle_vector(values, values, _INT32X8([*range(i, 16, 2)])) for i in (0, 1))
    interleave = _INT32X16([i // 2 + i % 2 * LANES for i in range(16)])
    result = builder.shuffle_vector(
        *(permute_int32(builder, half, indices) for half in halves), interleave
    )
    return builder.bitcast(result, _DOUBLES)


def _permute_avx512(builder: Any, table: VectorAccessor, index_range: range, indices: Any) -> Any:
    half = len(index_range) // 2
    if half == LANES:
        function_type = ir.FunctionType(_DOUBLES, [_DOUBLES, _INDICES, _DOUBLES])
        name = "llvm.x86.avx512.vpermi2var.pd.512"
        low, high = (table.load(_INT64(start)) for start in index_range[::half])
        permute = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(permute, [low, indices, high])
    low = _permute_avx512(builder, table, index_range[:half], indices)
    high = _permute_avx512(builder, table, index_range[half:], indices)
    is_high = builder.icmp_unsigned("!=", builder.and_(indices, _INDICES(half)), _INDICES(0))
    return builder.select(is_high, high, low)


def _compress_vector(builder: Any, values: Any, bits: Any) -> Any:
    """Move the lanes selected by `bits` to the front. The remaining lanes are unspecified."""
    if values.type == _INT32X16:
        mask_type = ir.VectorType(ir.IntType(1), 2 * LANES)
        function_type = ir.FunctionType(_INT32X16, [_INT32X16, mask_type, _INT32X16])
        name = "llvm.experimental.vector.compress.v16i32"
        compress = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(compress, [values, builder.bitcast(bits, mask_type), _INT32X16(None)])
    table = builder.module.globals.get("set_bits") or cgutils.global_constant(
        builder.module, "set_bits", ir.ArrayType(ir.VectorType(_INT8, LANES), 256)(_SET_BIT_INDICES)
    )
    indices = builder.load(builder.gep(table, [_INT64(0), builder.zext(bits, _INT64)]))
    return permute_int32(builder, values, builder.zext(indices, _INT32X8))


@intrinsic
def compress_store(
    typingctx: Any, out: Any, count: Any, rows: Any, row_offset: Any, mask: Any
) -> Any:
    """Append the elements of `rows[row_offset:][:64]` selected by `mask` to `out[:count]`.

    Returns the new count. An integer `rows` means the sequence `rows, rows + 1, ...`. All of
    `out[count : count + 64]` may be overwritten.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, end = _INT32X16 if has_avx512() else _INT32X8, args[1]
        for offset in range(0, 64, vector.count):
            start = builder.add(args[3], _INT64(offset))
            if isinstance(rows, types.Array):
                row_vector = VectorAccessor(context, builder, rows, args[2], vector).load(start)
            else:
                first = builder.trunc(builder.add(args[2], start), _INT32)
                row_vector = builder.add(
                    splat(builder, first, vector), vector([*range(vector.count)])
                )
            bits = builder.trunc(builder.lshr(args[4], _INT64(offset)), ir.IntType(vector.count))
            compressed = _compress_vector(builder, row_vector, bits)
            VectorAccessor(context, builder, out, args[0], vector).store(compressed, end)
            end = builder.add(end, builder.ctpop(builder.zext(bits, _INT64)))
        return end

    source = rows if isinstance(rows, types.Array) else types.int64
    return types.int64(out, types.int64, source, types.int64, types.int64), codegen
