"""Add the outputs of eight trees to a block's scores in one pass, with the sums in registers.

Transposing a tree's eight bit planes gives each row's leaf code as a byte: that of row 8i + k is
byte i of mask k. The trees are added in order, so the sums equal those of one tree at a time.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from boostkit.prediction.bitmask_intrinsics import BLOCK_ROWS, WORD_BITS
from boostkit.runtime.simd import VectorAccessor

BATCH_TREES = CODE_BITS = 8
_INT8, _INT64 = ir.IntType(8), ir.IntType(64)
_MASK = ir.VectorType(_INT64, BLOCK_ROWS // WORD_BITS)
_MASK_BYTES, _INDEX = BLOCK_ROWS // 8, types.int64
# For each distance, the bits of a word whose index has that bit clear.
_LOW_BITS = {1: 0x5555555555555555, 2: 0x3333333333333333, 4: 0x0F0F0F0F0F0F0F0F}


@intrinsic
def transpose_bit_planes(typing: Any, codes: Any, slot: Any, planes: Any) -> Any:
    """Write the leaf codes of up to CODE_BITS `planes` to `codes`, for the batch's tree `slot`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        source = VectorAccessor(context, builder, planes, args[2], _MASK)
        n_planes = builder.extract_value(source.view.shape, 0)
        masks = [cgutils.alloca_once_value(builder, _MASK(None)) for _ in range(CODE_BITS)]
        for bit, mask in enumerate(masks):
            with builder.if_then(builder.icmp_signed("<", _INT64(bit), n_planes)):
                builder.store(source.load(_INT64(bit * _MASK.count)), mask)
        masks = [builder.load(mask) for mask in masks]
        for distance, low_bits in _LOW_BITS.items():
            for low in (i for i in range(CODE_BITS) if not i & distance):
                high, shift = low + distance, _MASK(distance)
                differences = builder.xor(builder.lshr(masks[low], shift), masks[high])
                swapped = builder.and_(differences, _MASK(low_bits))
                masks[high] = builder.xor(masks[high], swapped)
                masks[low] = builder.xor(masks[low], builder.shl(swapped, shift))
        vector = ir.VectorType(_INT8, _MASK_BYTES)
        target = VectorAccessor(context, builder, codes, args[0], vector)
        first = builder.mul(args[1], _INT64(BLOCK_ROWS))
        for index, mask in enumerate(masks):
            offset = builder.add(first, _INT64(index * _MASK_BYTES))
            target.store(builder.bitcast(mask, vector), offset)

    return types.void(codes, _INDEX, planes), generate


def _create_batch_add(n_lanes: int) -> Any:
    @intrinsic
    def add(
        typing: Any, totals: Any, n_rows: Any, column: Any, table: Any, starts: Any, codes: Any
    ) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            vector = ir.VectorType(ir.DoubleType(), n_lanes)
            sums = VectorAccessor(context, builder, totals, args[0], vector)
            entries = VectorAccessor(context, builder, table, args[3], vector)
            start_data = context.make_array(starts)(context, builder, args[4]).data
            code_data = context.make_array(codes)(context, builder, args[5]).data
            width = _INT64(1) if n_lanes == 1 else builder.extract_value(sums.view.shape, 1)

            def load(data: Any, index: Any) -> Any:
                return builder.load(builder.gep(data, [index]))

            def get_offset(row: Any) -> Any:
                return builder.add(builder.mul(row, width), args[2])

            tables = [get_offset(load(start_data, _INT64(slot))) for slot in range(BATCH_TREES)]
            for_range = cgutils.for_range
            with (
                for_range(builder, _INT64(CODE_BITS)) as mask,
                for_range(builder, builder.udiv(args[1], _INT64(CODE_BITS))) as byte,
            ):
                row = builder.add(builder.mul(byte.index, _INT64(CODE_BITS)), mask.index)
                first_code = builder.add(builder.mul(mask.index, _INT64(_MASK_BYTES)), byte.index)
                total = sums.load(get_offset(row))
                for slot, offset in enumerate(tables):
                    code = load(code_data, builder.add(first_code, _INT64(slot * BLOCK_ROWS)))
                    index = builder.add(offset, builder.mul(builder.zext(code, _INT64), width))
                    total = builder.fadd(total, entries.load(index))
                sums.store(total, get_offset(row))

        return types.void(totals, _INDEX, _INDEX, table, starts, codes), generate

    return add


# For each tree of the batch, add 1 or 8 values from `column` on of table[starts[slot] + code] to
# the row of `totals`. `n_rows` is a multiple of 8.
add_batch_x1, add_batch_x8 = _create_batch_add(1), _create_batch_add(8)
