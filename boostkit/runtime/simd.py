"""SIMD intrinsics in portable LLVM IR, for operations that LLVM does not auto-vectorize."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic

_INT32, _INT64, _DOUBLE = ir.IntType(32), ir.IntType(64), ir.DoubleType()


class VectorAccessor:
    """Emits vector loads and stores at flat offsets of a contiguous array."""

    def __init__(
        self, context: Any, builder: Any, array_type: Any, array: Any, vector: Any
    ) -> None:
        self._context, self._builder, self.vector = context, builder, vector
        self.view = context.make_array(array_type)(context, builder, array)

    def pointer(self, offset: Any) -> Any:
        builder = self._builder
        if config.BOUNDSCHECK:
            for index in (offset, builder.add(offset, _INT64(self.vector.count - 1))):
                cgutils.do_boundscheck(self._context, builder, index, self.view.nitems)
        return builder.bitcast(builder.gep(self.view.data, [offset]), self.vector.as_pointer())

    def load(self, offset: Any) -> Any:
        return self._builder.load(self.pointer(offset), align=1)

    def store(self, value: Any, offset: Any) -> None:
        self._builder.store(value, self.pointer(offset), align=1)


def splat(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, vector.count)(None))


def _create_vector_add(width: int, element: Any = _DOUBLE) -> Any:
    @intrinsic
    def add(typingctx: Any, target: Any, offset: Any, source: Any, source_offset: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
            vector = ir.VectorType(element, width)
            destination = VectorAccessor(context, builder, target, args[0], vector)
            addend = VectorAccessor(context, builder, source, args[2], vector).load(args[3])
            destination.store(builder.fadd(destination.load(args[1]), addend), args[1])

        return types.void(target, types.int64, source, types.int64), codegen

    return add


# Add 1, 2, 4 or 8 values at `source_offset` in `source` to those at `offset` in `target` (flat).
add_float64x1, add_float64x2, add_float64x4, add_float64x8 = map(_create_vector_add, (1, 2, 4, 8))
add_float32x2, add_float32x16 = (_create_vector_add(width, ir.FloatType()) for width in (2, 16))


@intrinsic
def compare_bytes_64(typingctx: Any, values: Any, offset: Any, value: Any) -> Any:
    """Return a 64-bit mask whose bit i is set if `values[offset + i] == value`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), 64)
        loaded = VectorAccessor(context, builder, values, args[0], vector).load(args[1])
        equal = builder.icmp_unsigned("==", loaded, splat(builder, args[2], vector))
        return builder.bitcast(equal, _INT64)

    return types.int64(values, types.int64, types.uint8), codegen


@intrinsic
def count_trailing_zeros(typingctx: Any, word: Any) -> Any:
    """Return the index of the lowest set bit of `word`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.int64), codegen


@intrinsic
def bitcast_to_int64(typingctx: Any, value: Any) -> Any:
    """Reinterpret a float64 as an int64. This preserves the order of non-negative values."""
    return types.int64(types.float64), lambda _, builder, __, args: builder.bitcast(args[0], _INT64)


@intrinsic
def bitcast_to_float64(typingctx: Any, bits: Any) -> Any:
    """Reinterpret an int64 as a float64."""
    return types.float64(types.int64), lambda _, build, __, args: build.bitcast(args[0], _DOUBLE)


@intrinsic
def prefetch(typingctx: Any, array: Any, offset: Any) -> Any:
    """Prefetch the byte at `offset` from the start of `array`. An invalid address cannot fault."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [args[1]])
        hint_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        hint = cgutils.get_or_insert_function(builder.module, hint_type, "llvm.prefetch.p0")
        builder.call(hint, [address, _INT32(0), _INT32(3), _INT32(1)])

    return types.void(array, types.int64), codegen


@intrinsic
def copy_8_bytes(typingctx: Any, target: Any, offset: Any, source: Any, source_offset: Any) -> Any:
    """Copy 8 bytes from `source_offset` in `source` to `offset` in `target` (flat offsets)."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(ir.IntType(8), 8)
        copied = VectorAccessor(context, builder, source, args[2], vector).load(args[3])
        VectorAccessor(context, builder, target, args[0], vector).store(copied, args[1])

    return types.void(target, types.int64, source, types.int64), codegen


@intrinsic
def load_word(typingctx: Any, values: Any, offset: Any) -> Any:
    """Return the 8 bytes of `values` from `offset` as a little-endian uint64."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), 8)
        loaded = VectorAccessor(context, builder, values, args[0], vector).load(args[1])
        return builder.bitcast(loaded, _INT64)

    return types.uint64(values, types.int64), codegen
