"""Compiled passes over all nodes of a forest. Checks return a problem code, or 0 for none."""

import numpy as np

from boostkit.runtime.array_types import Flags, Floats, Ints
from boostkit.runtime.jit import inlined, jit
from boostkit.runtime.limits import MAX_CATEGORIES
from boostkit.runtime.simd import count_trailing_zeros
from boostkit.trees import packed_tree as layout
from boostkit.trees.packed_tree import HEADER_SIZE, LEAF, LINEAR, NODE_SIZE, SUBSET_WORDS

_BAD_EXTRAS, _BAD_CODES, _BAD_COLUMN, _BAD_LEAF, _BAD_CHILD, _BAD_PARENTS = range(1, 7)
PROBLEMS = {
    _BAD_EXTRAS: "too few extras",
    _BAD_CODES: "a list of category codes is not increasing, or out of range",
    _BAD_COLUMN: "a column is out of range",
    _BAD_LEAF: "a leaf has no values",
    _BAD_CHILD: "a child is out of range",
    _BAD_PARENTS: "a node does not have exactly one parent",
}
_MAX_INTEGER = 1 << 53
_WORD_MASK = 0xFFFFFFFF


@inlined
def _read_integer(params: Floats, offset: int) -> int:
    """Converting NaN or a huge number is undefined, so those give a negative number."""
    value = params[np.uint64(offset)]
    return int(value) if abs(value) < _MAX_INTEGER else -_MAX_INTEGER


@inlined
def _is_default_left(params: Floats, offset: int) -> bool:
    if params[offset] < 0:
        return params[offset] == layout.DEFAULT_LEFT_LIST
    return _read_integer(params, offset + SUBSET_WORDS - 1) >> 31 & 1 != 0


@inlined
def _read_listed_bits(params: Floats, offset: int, default_left: bool) -> int:
    return (_read_integer(params, offset) ^ (-1 if default_left else 0)) & _WORD_MASK


@jit
def unpack_nodes(
    params: Floats,
    starts: Ints,
    roots: Ints,
    value_starts: Ints,
    indices: tuple[Ints, Ints, Ints],
    numbers: tuple[Floats, Floats, Floats],
    missing_left: Flags,
) -> int:
    """Fill (column, child, extra) and (threshold, cover, flat values). The headers must be valid.

    `extra` is the offset of a node's extras in `params`, or −1 if it has none.
    """
    (column, child, extra), (threshold, cover, values) = indices, numbers
    for tree in range(len(starts) - 1):
        offset, n_outputs = starts[tree] + HEADER_SIZE, int(params[starts[tree] + 2])
        root, first_row, end = roots[tree], value_starts[tree], starts[tree + 1]
        n_numbers = (value_starts[tree + 1] - first_row) * n_outputs
        first_extra = offset + NODE_SIZE * (roots[tree + 1] - root) + n_numbers
        for node in range(np.uint64(root), np.uint64(roots[tree + 1])):
            column[node] = kind = _read_integer(params, offset + layout.COLUMN)
            threshold[node] = params[np.uint64(offset + layout.THRESHOLD)]
            missing_left[node] = params[np.uint64(offset + layout.MISSING_LEFT)] != 0
            cover[node] = params[np.uint64(offset + layout.COVER)]
            child[node] = _read_integer(params, offset + layout.CHILD) + (
                first_row if kind == LEAF else root
            )
            start = first_extra + _read_integer(params, offset + layout.EXTRA)
            extra[node] = -1
            if (kind == LINEAR) | ((kind >= 0) & (start >= first_extra)):
                if not first_extra <= start < end or not _has_all_extras(params, kind, start, end):
                    return _BAD_EXTRAS
                extra[node] = start
            offset += NODE_SIZE
        for i in range(n_numbers):
            values[np.uint64(first_row * n_outputs + i)] = params[np.uint64(offset + i)]
    return 0


@inlined
def _has_all_extras(params: Floats, column: int, start: int, end: int) -> bool:
    if column == LINEAR:
        return 0 <= 3 * _read_integer(params, start) < end - start
    if params[start] < 0:
        return start + 2 <= end and 0 <= _read_integer(params, start + 1) <= end - start - 2
    return start + SUBSET_WORDS <= end


@jit
def count_listed_codes(params: Floats, offsets: Ints, default_left: Flags, sizes: Ints) -> None:
    """Fill in the default side and the number of listed codes of the subsets at `offsets`."""
    for subset in range(len(offsets)):
        offset, count = offsets[subset], 0
        default_left[subset] = is_left = _is_default_left(params, offset)
        if params[offset] < 0:
            count = _read_integer(params, offset + 1)
        else:
            for word in range(SUBSET_WORDS):
                bits = _read_listed_bits(params, offset + word, is_left)
                while bits:
                    bits, count = bits & (bits - 1), count + 1
        sizes[subset] = count


@jit
def unpack_listed_codes(params: Floats, offsets: Ints, code_starts: Ints, codes: Ints) -> int:
    for subset in range(len(offsets)):
        offset, index, stop = offsets[subset], code_starts[subset], code_starts[subset + 1]
        if params[offset] < 0:
            previous = -1
            for i in range(stop - index):
                codes[index + i] = code = _read_integer(params, offset + 2 + i)
                if not previous < code < MAX_CATEGORIES:
                    return _BAD_CODES
                previous = code
            continue
        is_left, word = _is_default_left(params, offset), 0
        while index < stop:
            bits = _read_listed_bits(params, offset + word, is_left)
            while bits:
                codes[index] = 32 * word + count_trailing_zeros(bits)
                bits, index = bits & (bits - 1), index + 1
            word += 1
    return 0


@jit
def check_nodes(
    roots: Ints, column: Ints, child: Ints, n_columns: int, n_values: int, has_parent: Flags
) -> int:
    """Check every index of a node. `has_parent` is a buffer of one False for each."""
    for tree in range(len(roots) - 1):
        end = roots[tree + 1]
        has_parent[roots[tree]] = True
        for node in range(roots[tree], end):
            left = child[node]
            if not LINEAR <= column[node] < n_columns:
                return _BAD_COLUMN
            if not has_parent[node]:
                return _BAD_PARENTS
            if column[node] == LEAF:
                if not 0 <= left < n_values:
                    return _BAD_LEAF
            elif not node < left < end - 1:
                return _BAD_CHILD
            elif has_parent[left] or has_parent[left + 1]:
                return _BAD_PARENTS
            else:
                has_parent[left] = has_parent[left + 1] = True
    return 0


@jit
def mark_used_columns(params: Floats, starts: Ints, as_number: Flags, as_subset: Flags) -> None:
    """Mark the columns that valid packed trees read as numbers, and those of subset splits."""
    for tree in range(len(starts) - 1):
        start = starts[tree]
        first_value = start + HEADER_SIZE + NODE_SIZE * int(params[start])
        first_extra = first_value + int(params[start + 1] * params[start + 2])
        for offset in range(start + HEADER_SIZE, first_value, NODE_SIZE):
            column = int(params[offset + layout.COLUMN])
            extra = _read_integer(params, offset + layout.EXTRA)
            if column == LINEAR:
                for term in range(int(params[first_extra + extra])):
                    as_number[int(params[first_extra + extra + 1 + 3 * term])] = True
            elif column >= 0:
                as_number[column] |= extra < 0
                as_subset[column] |= extra >= 0
