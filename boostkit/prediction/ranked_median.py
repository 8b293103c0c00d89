"""Weighted medians of tree outputs by bisection on their int32 ranks, with fixed-point weights.

A row whose result the rounding of the weights could change is recomputed by `weighted_median`.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from boostkit.prediction.predictor import EnsemblePredictor
from boostkit.prediction.weighted_median import compute_weighted_medians
from boostkit.runtime.array_types import Floats, Indices, Indices2D, ReadOnlyFloats
from boostkit.runtime.jit import allocating, inlined
from boostkit.runtime.simd import VectorAccessor, splat
from boostkit.runtime.simd_permute import LANES, permute_int32
from boostkit.runtime.workspace import Workspace

_GROUP_ROWS = 32
_TOTAL_WEIGHT = 1 << 30
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class OutputRanks(Workspace):
    """`values[ranks[i]]` is row i of a predictor's `outputs`, and `values` is sorted."""

    values: Floats
    ranks: Indices
    alphas: ReadOnlyFloats
    # `alphas`, scaled to sum to _TOTAL_WEIGHT and rounded.
    weights: Indices


def rank_outputs(predictor: EnsemblePredictor, alphas: Floats) -> OutputRanks:
    """`predictor` needs one output and no merged stumps."""
    values, ranks = np.unique(predictor.outputs[:, 0] + 0.0, return_inverse=True)
    # If all weights are 0, no rank reaches half. A rank beyond the values detects that.
    values = np.append(values, values[-1])
    weights = np.rint(alphas / (alphas.sum() or 1.0) * _TOTAL_WEIGHT).astype(np.uint32)
    return OutputRanks(values=values, ranks=ranks.astype(np.uint32), alphas=alphas, weights=weights)


@intrinsic
def _look_up_vector(typing: Any, out: Any, offset: Any, table: Any, codes: Any) -> Any:
    """Set out[i] to table[codes[i]] for 8 rows from `offset`. The codes must be below 8."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(_INT32, LANES)
        entries = VectorAccessor(context, builder, table, args[2], vector).load(_INT64(0))
        indices = VectorAccessor(context, builder, codes, args[3], vector).load(args[1])
        result = permute_int32(builder, entries, indices)
        VectorAccessor(context, builder, out, args[0], vector).store(result, args[1])

    return types.void(out, types.int64, table, codes), generate


@inlined
def look_up_ranks(table: Indices, n_entries: int, codes: Indices, out: Indices) -> None:
    """Set out[i] to table[codes[i]]. The length of `codes` must be a multiple of 8."""
    if n_entries <= LANES:
        for offset in range(0, len(codes), LANES):
            _look_up_vector(out, offset, table, codes)
    else:
        for i in range(len(codes)):
            out[i] = table[codes[i]]


@intrinsic
def _bisect_ranks(
    typing: Any, ranks: Any, first_row: Any, weights: Any, n_bits: Any, target: Any, out: Any
) -> Any:
    """For _GROUP_ROWS rows, find the smallest rank whose cumulative weight reaches `target`.

    The ranks go to out[0], and their cumulative weights to out[1].
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(_INT32, _GROUP_ROWS)
        source = VectorAccessor(context, builder, ranks, args[0], vector)
        stride = builder.extract_value(source.view.shape, 1)
        weight_array = context.make_array(weights)(context, builder, args[2])
        rank, cumulative, total = (
            cgutils.alloca_once_value(builder, vector(value)) for value in (0, _TOTAL_WEIGHT, 0)
        )
        with cgutils.for_range(builder, args[3], intp=_INT32) as step:
            shift = builder.sub(builder.sub(args[3], _INT32(1)), step.index)
            bit = splat(builder, builder.shl(_INT32(1), shift), vector)
            pivot = builder.or_(builder.load(rank), bit)
            builder.store(vector(0), total)
            with cgutils.for_range(builder, weight_array.nitems) as tree:
                tree_ranks = source.load(builder.add(args[1], builder.mul(tree.index, stride)))
                weight = builder.load(builder.gep(weight_array.data, [tree.index]))
                is_below = builder.icmp_signed("<", tree_ranks, pivot)
                addend = builder.select(is_below, splat(builder, weight, vector), vector(0))
                builder.store(builder.add(builder.load(total), addend), total)
            weight_below = builder.load(total)
            is_low = builder.icmp_signed("<", weight_below, splat(builder, args[4], vector))
            builder.store(builder.select(is_low, pivot, builder.load(rank)), rank)
            builder.store(
                builder.select(is_low, builder.load(cumulative), weight_below), cumulative
            )
        results = VectorAccessor(context, builder, out, args[5], vector)
        results.store(builder.load(rank), _INT64(0))
        results.store(builder.load(cumulative), _INT64(_GROUP_ROWS))

    return types.void(ranks, types.int64, weights, types.int32, types.int32, out), generate


@allocating
def compute_ranked_medians(output_ranks: OutputRanks, ranks: Indices2D, medians: Floats) -> None:
    """Find the weighted median of each ranks[:, row], whose rows are padded to _GROUP_ROWS."""
    values, weights, n_bits = output_ranks.values, output_ranks.weights, 0
    while 1 << n_bits < len(values):
        n_bits += 1
    # Rounding moves each weight by at most half a unit.
    lower, upper = _TOTAL_WEIGHT // 2 - len(weights), _TOTAL_WEIGHT // 2 + len(weights)
    results = np.empty((2, _GROUP_ROWS), np.uint32)
    outputs, float_medians = np.empty((len(weights), LANES)), np.empty(LANES)
    for first in range(0, len(medians), _GROUP_ROWS):
        _bisect_ranks(ranks, first, weights, n_bits, lower, results)
        for start in range(first, min(first + _GROUP_ROWS, len(medians)), LANES):
            group_medians, is_certain = medians[start : start + LANES], True
            for lane in range(len(group_medians)):
                rank = results[0, start - first + lane]
                group_medians[lane] = values[min(rank, len(values) - 1)]
                is_certain &= (results[1, start - first + lane] > upper) & (rank < len(values) - 1)
            if is_certain:
                continue
            for tree in range(len(weights)):
                for lane in range(LANES):
                    outputs[tree, lane] = values[ranks[tree, start + lane]]
            compute_weighted_medians(outputs, output_ranks.alphas, float_medians)
            for lane in range(len(group_medians)):
                group_medians[lane] = float_medians[lane]
