"""Numba vector types of eight float lanes, so that one formula compiles for scalars and SIMD.

A loaded vector has the precision of its array. A scalar operand is broadcast to all lanes.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from boostkit.runtime.simd import VectorAccessor, splat

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_SHUFFLE_MASK = ir.VectorType(_INT32, 8)


class _VectorType(types.Type):
    def __init__(self, name: str, element: Any) -> None:
        super().__init__(name)
        self.llvm_type = ir.VectorType(element, 8)


_VECTOR = _VectorType("Float64x8", ir.DoubleType())
_VECTOR_BY_DTYPE = {types.float64: _VECTOR, types.float32: _VectorType("Float32x8", ir.FloatType())}
Float64x8 = Any


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.llvm_type)


def _broadcast_scalars(builder: Any, values: Any) -> list[Any]:
    """Convert the float64 scalars among `values` to the type of the vectors, if there is one."""
    vector = next((each.type for each in values if isinstance(each.type, ir.VectorType)), None)
    return [
        splat(builder, builder.fptrunc(value, vector.element), vector)
        if vector and value.type != vector
        else value
        for value in values
    ]


def _infer_signature(*operand_types: Any) -> Any:
    """Return the signature of a lane-wise function. Scalars become float64."""
    vectors = [each for each in operand_types if isinstance(each, _VectorType)]
    argument_types = (each if each in vectors else types.float64 for each in operand_types)
    return (vectors[0] if vectors else types.float64)(*argument_types)


def _register_binary_operator(function: Any, instruction: str) -> None:
    result_types = {
        pair: vector
        for vector in _VECTOR_BY_DTYPE.values()
        for pair in [(vector, vector), (vector, types.float64), (types.float64, vector)]
    }
    type_callable(function)(lambda _: lambda a, b: result_types.get((a, b)))
    for pair in result_types:
        lower_builtin(function, *pair)(
            lambda _, builder, __, args: getattr(builder, instruction)(
                *_broadcast_scalars(builder, args)
            )
        )


def _register_unary_function(function: Any, name: str) -> None:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function_type = ir.FunctionType(args[0].type, [args[0].type])
        callee = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(callee, args)

    type_callable(function)(lambda _: lambda x: _VECTOR if x == _VECTOR else None)
    lower_builtin(function, _VECTOR)(codegen)


_register_binary_operator(operator.add, "fadd")
_register_binary_operator(operator.sub, "fsub")
_register_binary_operator(operator.mul, "fmul")
_register_binary_operator(operator.truediv, "fdiv")
_register_unary_function(abs, "llvm.fabs.v8f64")
_register_unary_function(math.sqrt, "llvm.sqrt.v8f64")


def _create_min_max(comparison: str) -> Callable[[Any, Any], Any]:
    @intrinsic
    def select(typingctx: Any, first: Any, second: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            args = _broadcast_scalars(builder, args)
            return builder.select(builder.fcmp_ordered(comparison, *args), *args)

        return _infer_signature(first, second), codegen

    return select


# `max` and `min` without NaN handling, so that each compiles to one instruction.
fast_max, fast_min = _create_min_max(">"), _create_min_max("<")


@intrinsic
def broadcast_vector(typingctx: Any, value: Any) -> Any:
    """Return eight copies of a float32, or else of a float64."""
    dtype = value if value == types.float32 else types.float64
    vector = _VECTOR_BY_DTYPE[dtype]
    return vector(dtype), lambda _, builder, __, args: splat(builder, args[0], vector.llvm_type)


@intrinsic
def load_vector(typingctx: Any, values: Any, offset: Any) -> Any:
    vector = _VECTOR_BY_DTYPE[values.dtype]

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return VectorAccessor(context, builder, values, args[0], vector.llvm_type).load(args[1])

    return vector(values, types.int64), codegen


@intrinsic
def store_vector(typingctx: Any, values: Any, offset: Any, vector: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        VectorAccessor(context, builder, values, args[0], args[2].type).store(args[2], args[1])

    return types.void(values, types.int64, _VECTOR_BY_DTYPE[values.dtype]), codegen


@intrinsic
def load_deinterleaved(typingctx: Any, values: Any, offset: Any, n_pairs: Any) -> Any:
    """Load the even and the odd elements of `values[offset : offset + 16]` as two vectors.

    Lanes from `n_pairs` on are zero.
    """
    vector = _VECTOR_BY_DTYPE[values.dtype]
    pair_type, zero = types.UniTuple(vector, 2), vector.llvm_type(None)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = VectorAccessor(context, builder, values, args[0], vector.llvm_type)
        halves = source.load(args[1]), source.load(builder.add(args[1], _INT64(8)))
        index_type = ir.VectorType(_INT64, 8)
        is_valid = builder.icmp_signed(
            "<", index_type([*range(8)]), splat(builder, args[2], index_type)
        )
        shuffled = (
            builder.shuffle_vector(*halves, _SHUFFLE_MASK([*range(i, 16, 2)])) for i in (0, 1)
        )
        masked = [builder.select(is_valid, lanes, zero) for lanes in shuffled]
        return context.make_tuple(builder, pair_type, masked)

    return pair_type(values, types.int64, types.int64), codegen


@intrinsic
def compute_prefix_sum(typingctx: Any, vector: Any) -> Any:
    """Return the inclusive prefix sum of the lanes."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        for shift in (1, 2, 4):
            mask = _SHUFFLE_MASK([*range(8 - shift, 16 - shift)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums.type(None), sums, mask))
        return sums

    return _VECTOR(_VECTOR), codegen


@intrinsic
def extract_last_lane(typingctx: Any, vector: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(args[0], _INT32(7))

    return types.float64(_VECTOR), codegen


@intrinsic
def reduce_max(typingctx: Any, vector: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        maximum = args[0]
        for distance in (4, 2, 1):
            other = builder.shuffle_vector(
                maximum, maximum, _SHUFFLE_MASK([i ^ distance for i in range(8)])
            )
            maximum = builder.select(builder.fcmp_ordered(">", maximum, other), maximum, other)
        return builder.extract_element(maximum, _INT32(0))

    return types.float64(_VECTOR), codegen


@intrinsic
def broadcast_sum(typingctx: Any, vector: Any) -> Any:
    """Return a vector whose every lane is the sum of all lanes."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        for distance in (4, 2, 1):
            mask = _SHUFFLE_MASK([i ^ distance for i in range(8)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, mask))
        return sums

    return vector(vector), codegen


@intrinsic
def select_greater(typingctx: Any, first: Any, second: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true if first > second else if_false`, lane by lane."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, second, if_true, if_false = _broadcast_scalars(builder, args)
        return builder.select(builder.fcmp_ordered(">", first, second), if_true, if_false)

    return _infer_signature(first, second, if_true, if_false), codegen
