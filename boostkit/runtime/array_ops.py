"""Array operations for kernels. The NumPy equivalents allocate and are much slower to compile."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.runtime.array_types import Floats, Floats2D, Indices, Ints
from boostkit.runtime.jit import allocating, inlined, kernel, summing
from boostkit.runtime.simd import bitcast_to_float64, bitcast_to_int64
from boostkit.runtime.simd_float64x8 import fast_min

_INSERTION_SORT_SIZE = 24
_MAX_BUCKETS = 1 << 14
_EXP_SERIES = tuple(1.0 / math.factorial(power) for power in range(14))
# Adding this rounds a float to an integer, which the low bits of the sum then hold.
_ROUNDING_SHIFT = 1.5 * 2.0**52
_ATANH_SERIES = tuple(2.0 / power for power in range(19, 0, -2))


@allocating
def allocate_aligned(n_rows: int, n_columns: int) -> Floats2D:
    """Allocate an empty array aligned to 64 bytes, so that no vector crosses a cache line."""
    buffer = np.empty(n_rows * n_columns + 8)
    start = -np.int64(buffer.ctypes.data) % 64 // 8
    return buffer[start : start + n_rows * n_columns].reshape(n_rows, n_columns)


@inlined
def clear(values: NDArray[Any]) -> None:
    """Set every element of the 1-D array `values` to zero."""
    for i in range(len(values)):
        values[i] = 0.0


@inlined
def copy_into(target: NDArray[Any], source: NDArray[Any]) -> None:
    """Copy the 1-D array `source` into `target[: len(source)]`, without a bounds check."""
    for i in range(len(source)):
        target[i] = source[i]


@summing
def sum_products(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@kernel
def find_max(values: Floats) -> float:
    """Return the maximum of `values`, or a negative number if no value is non-negative."""
    # An integer maximum vectorizes, while a float maximum would have to propagate NaN.
    max_bits = bitcast_to_int64(-1.0)
    for i in range(len(values)):
        bits = bitcast_to_int64(values[i])
        max_bits = bits if bits > max_bits else max_bits
    return bitcast_to_float64(max_bits)


@inlined
def scramble(word: int) -> int:
    """Hash an integer with the SplitMix64 finalizer.

    Args:
        word: A 64-bit integer, such as a seed.

    Returns:
        A signed 64-bit hash. Consecutive inputs give uncorrelated hashes, and 0 maps to 0.
    """
    z = np.uint64(word)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z ^ (z >> np.uint64(31)))  # type: ignore[return-value]


@inlined
def to_sort_key(value: float) -> int:
    """Map `value` to an int64 with the same ordering. -0.0 and 0.0 have the same key."""
    bits = bitcast_to_int64(value + 0.0)
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)


@inlined
def from_sort_key(key: int) -> float:
    """Invert `to_sort_key`."""
    return bitcast_to_float64(key ^ ((key >> 63) & 0x7FFFFFFFFFFFFFFF))


@allocating
def sort_by_key(keys: Ints, items: Indices) -> None:
    """Stable-sort `keys` and `items` in place by key: bucket sort, then insertion sort."""
    n = len(keys)
    if n > _INSERTION_SORT_SIZE:
        buffer = np.empty(2 * n + min(n, _MAX_BUCKETS) + n // 8 + 8, np.int64)
        stack = buffer[2 * n + min(n, _MAX_BUCKETS) + 2 :]
        stack[0], stack[1], stack_size = 0, n, 2
        while stack_size:
            stack_size -= 2
            start, stop = stack[stack_size], stack[stack_size + 1]
            stack_size = _partition_into_buckets(
                keys[start:stop], items[start:stop], start, buffer, stack, stack_size
            )
    for i in range(1, n):
        key, item, j = keys[i], items[i], i
        while j > 0 and keys[j - 1] > key:
            keys[j], items[j] = keys[j - 1], items[j - 1]
            j -= 1
        keys[j], items[j] = key, item


@kernel
def _partition_into_buckets(
    keys: Ints, items: Indices, start: int, buffer: Ints, stack: Ints, stack_size: int
) -> int:
    """Partition into equal-width key buckets, and push the bounds of large buckets on `stack`."""
    n = len(keys)
    min_key = max_key = keys[0]
    for i in range(n):
        min_key, max_key = min(min_key, keys[i]), max(max_key, keys[i])
    if min_key == max_key:
        return stack_size
    shift, key_range = np.uint64(0), np.uint64(max_key - min_key)
    while key_range >> shift >= np.uint64(min(n, _MAX_BUCKETS)):
        shift += np.uint64(1)
    offsets = buffer[2 * n : 2 * n + np.int64(key_range >> shift) + 1]
    for bucket in range(len(offsets)):
        offsets[bucket] = 0
    for i in range(n):
        buffer[2 * i], buffer[2 * i + 1] = keys[i], items[i]
        offsets[np.uint64(keys[i] - min_key) >> shift] += 1
    offset = 0
    for bucket in range(len(offsets)):
        size, offsets[bucket] = offsets[bucket], offset
        if size > _INSERTION_SORT_SIZE:
            stack[stack_size], stack[stack_size + 1] = start + offset, start + offset + size
            stack_size += 2
        offset += size
    for i in range(n):
        bucket_index = np.uint64(buffer[2 * i] - min_key) >> shift
        index = np.uint64(offsets[bucket_index])
        keys[index], items[index] = buffer[2 * i], buffer[2 * i + 1]
        offsets[bucket_index] += 1
    return stack_size


@inlined
def _sum_exp_terms(first: int, x: float, square: float) -> float:
    """Return Σ x^k / (first + k)! for k from 0 to 3."""
    low = _EXP_SERIES[first] + x * _EXP_SERIES[first + 1]
    return low + square * (_EXP_SERIES[first + 2] + x * _EXP_SERIES[first + 3])


@kernel
def exp_negative_inplace(values: Floats) -> None:
    """Replace each x ≥ −600 by exp(−x), to rounding. Unlike math.exp, this vectorizes."""
    for i in range(len(values)):
        x = fast_min(values[i], 750.0)
        shifted = x * 1.4426950408889634 + _ROUNDING_SHIFT
        exponent = shifted - _ROUNDING_SHIFT
        remainder = (exponent * 0.6931471803691238 - x) + exponent * 1.9082149292705877e-10
        # Estrin's scheme has short dependency chains. An inner loop could prevent vectorization.
        square = remainder * remainder
        fourth = square * square
        low, middle, high = (
            _sum_exp_terms(2, remainder, square),
            _sum_exp_terms(6, remainder, square),
            _sum_exp_terms(10, remainder, square),
        )
        series = 1.0 + (remainder + square * (low + fourth * (middle + fourth * high)))
        scale = 2.0**-64 * (x < 745.0)
        power = bitcast_to_float64((1023 + 64 - bitcast_to_int64(shifted)) << 52)
        values[i] = series * power * scale


@kernel
def log1p_inplace(values: Floats) -> None:
    """Replace each x ≥ 0 by ln(1 + x), to rounding. Unlike math.log1p, this vectorizes."""
    for i in range(len(values)):
        exponent = (bitcast_to_int64((1.0 + values[i]) * math.sqrt(2.0)) >> 52) - 1023
        power = bitcast_to_float64((1023 + exponent) << 52)
        ratio = (values[i] + (1.0 - power)) / (values[i] + (1.0 + power))
        square, odd, even = ratio * ratio, _ATANH_SERIES[0], _ATANH_SERIES[1]
        for term in range(2, 10, 2):
            odd = odd * (square * square) + _ATANH_SERIES[term]
            even = even * (square * square) + _ATANH_SERIES[term + 1]
        series = even + odd * square
        values[i] = np.int32(exponent) * math.log(2.0) + ratio * series
