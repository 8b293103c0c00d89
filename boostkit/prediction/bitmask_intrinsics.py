"""SIMD intrinsics for block prediction, which LLVM does not generate by auto-vectorization.

A mask has one bit per row of a block, stored as 64-bit words.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from boostkit.runtime.array_types import Floats2D
from boostkit.runtime.simd import VectorAccessor, splat
from boostkit.runtime.simd_permute import LANES, get_fast_permute_size, permute_table

BLOCK_ROWS, WORD_BITS = 512, 64
MAX_TABLE_SIZE = 64
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_MASK = ir.VectorType(_INT64, BLOCK_ROWS // WORD_BITS)
_BITS = ir.VectorType(ir.IntType(1), WORD_BITS)
_DOUBLES, _INDEX = ir.VectorType(ir.DoubleType(), LANES), types.int64


def _get_mask_offset(builder: Any, row: Any) -> Any:
    return builder.mul(row, _INT64(_MASK.count))


@intrinsic
def blend_masks(
    typing: Any, masks: Any, target: Any, condition: Any, flip: Any, if_true: Any, if_false: Any
) -> Any:
    """Set masks[target] to masks[if_true] where masks[condition] ^ masks[flip], else
    masks[if_false].

    `flip` may be None, which saves a load.
    """
    has_flip = flip != types.none

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        table = VectorAccessor(context, builder, masks, args[0], _MASK)
        condition, if_true, if_false = (
            table.load(_get_mask_offset(builder, args[index])) for index in (2, 4, 5)
        )
        condition = (
            builder.xor(condition, table.load(_get_mask_offset(builder, args[3])))
            if has_flip
            else condition
        )
        blended = builder.xor(if_false, builder.and_(condition, builder.xor(if_true, if_false)))
        table.store(blended, _get_mask_offset(builder, args[1]))

    return types.void(masks, _INDEX, _INDEX, _INDEX if has_flip else flip, _INDEX, _INDEX), generate


@intrinsic
def xor_masks(typing: Any, masks: Any, target: Any, rows: Any) -> Any:
    """Set masks[target] to the XOR of masks[rows]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        table = VectorAccessor(context, builder, masks, args[0], _MASK)
        row_array = context.make_array(rows)(context, builder, args[2])
        accumulator = cgutils.alloca_once_value(builder, _MASK(None))
        with cgutils.for_range(builder, row_array.nitems) as loop:
            row = builder.zext(builder.load(builder.gep(row_array.data, [loop.index])), _INT64)
            mask = table.load(_get_mask_offset(builder, row))
            builder.store(builder.xor(builder.load(accumulator), mask), accumulator)
        table.store(builder.load(accumulator), _get_mask_offset(builder, args[1]))

    return types.void(masks, _INDEX, rows), generate


@intrinsic
def extract_bit_mask(typing: Any, values: Any, offset: Any, bit: Any) -> Any:
    """Return a word whose bit i is set if the byte values[offset + i] & bit is nonzero."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), WORD_BITS)
        loaded = VectorAccessor(context, builder, values, args[0], vector).load(args[1])
        masked = builder.and_(loaded, splat(builder, args[2], vector))
        return builder.bitcast(builder.icmp_unsigned("!=", masked, vector(None)), _INT64)

    return types.int64(values, _INDEX, types.uint8), generate


@intrinsic
def decode_bit_planes(typing: Any, codes: Any, offset: Any, masks: Any) -> Any:
    """Fill codes[offset : offset + 64], taking bit b of a row's code from masks[b]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        narrow, wide = ir.VectorType(ir.IntType(16), WORD_BITS), ir.VectorType(_INT32, WORD_BITS)
        bits = context.make_array(masks)(context, builder, args[2])
        words = builder.gep(bits.data, [builder.udiv(args[1], _INT64(WORD_BITS))])
        accumulator = cgutils.alloca_once_value(builder, narrow(None))
        bit_value = cgutils.alloca_once_value(builder, narrow(1))
        with cgutils.for_range(builder, builder.extract_value(bits.shape, 0)) as loop:
            word = builder.load(builder.gep(words, [_get_mask_offset(builder, loop.index)]))
            partial_codes, increment = builder.load(accumulator), builder.load(bit_value)
            has_bit = builder.bitcast(word, _BITS)
            builder.store(
                builder.select(has_bit, builder.add(partial_codes, increment), partial_codes),
                accumulator,
            )
            builder.store(builder.add(increment, increment), bit_value)
        joined = builder.zext(builder.load(accumulator), wide)
        VectorAccessor(context, builder, codes, args[0], wide).store(joined, args[1])

    return types.void(codes, _INDEX, masks), generate


@intrinsic
def add_selected(
    typing: Any, sums: Any, offset: Any, word: Any, if_true: Any, if_false: Any
) -> Any:
    """Add `if_true` to sums[offset + i] if bit i of `word` is set, else `if_false`, for i < 64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        totals = VectorAccessor(context, builder, sums, args[0], _DOUBLES)
        words = splat(builder, args[2], _MASK)
        if_true, if_false = (splat(builder, value, _DOUBLES) for value in args[3:])
        for first in range(0, WORD_BITS, LANES):
            as_signs = builder.shl(words, _MASK([WORD_BITS - 1 - first - i for i in range(LANES)]))
            addend = builder.select(
                builder.icmp_signed("<", as_signs, _MASK(None)), if_true, if_false
            )
            row = builder.add(args[1], _INT64(first))
            totals.store(builder.fadd(totals.load(row), addend), row)

    return types.void(sums, _INDEX, types.int64, types.float64, types.float64), generate


def pad_table(table: Floats2D) -> Floats2D:
    """Append zero rows to `table`, because table lookups load a fixed number of entries."""
    return np.concatenate([table, np.zeros((MAX_TABLE_SIZE, table.shape[1]))])


@intrinsic
def add_table_entries(
    typing: Any, sums: Any, offset: Any, table: Any, codes: Any, n_entries: Any
) -> Any:
    """Add table[codes[i]] to sums[i] for 64 rows from `offset`. `n_entries` must be at most 64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code_type = context.get_data_type(codes.dtype)
        totals = VectorAccessor(context, builder, sums, args[0], _DOUBLES)
        entries = VectorAccessor(context, builder, table, args[2], _DOUBLES)
        code_vectors = VectorAccessor(
            context, builder, codes, args[3], ir.VectorType(code_type, LANES)
        )
        rows = [builder.add(args[1], _INT64(i)) for i in range(0, WORD_BITS, LANES)]
        indices = [code_vectors.load(row) for row in rows]
        sizes = get_fast_permute_size(), MAX_TABLE_SIZE
        with builder.if_else(builder.icmp_signed("<=", args[4], _INT64(sizes[0]))) as branches:
            for branch, size in zip(branches, sizes, strict=True):
                with branch:
                    # All lookups precede the stores, or LLVM would reload the table after each
                    # store.
                    addends = [permute_table(builder, entries, range(size), i) for i in indices]
                    for row, addend in zip(rows, addends, strict=True):
                        totals.store(builder.fadd(totals.load(row), addend), row)

    return types.void(sums, _INDEX, table, codes, types.int64), generate
