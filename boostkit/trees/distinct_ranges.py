"""Find equal ranges of an array by hashing, which is several times faster than `np.unique`."""

import numpy as np

from boostkit.runtime.array_ops import scramble
from boostkit.runtime.array_types import Floats, Indices, Ints
from boostkit.runtime.jit import jit


def find_distinct_ranges(
    values: Floats | Ints, starts: Ints, sizes: Ints, tags: Ints
) -> tuple[Ints, Ints]:
    """Compare items bit for bit. Item i is tags[i] and values[starts[i] : starts[i] + sizes[i]].

    Returns:
        The increasing indices of the first of each distinct item, and each item's index into them.
    """
    first_items, inverse = np.empty(len(starts), np.int64), np.empty(len(starts), np.int64)
    slots = np.zeros(2 << len(starts).bit_length(), np.uint32)
    count = _index_ranges(values.view(np.int64), starts, sizes, tags, slots, first_items, inverse)
    return first_items[:count], inverse


def find_distinct_values(values: Floats, tags: Ints) -> tuple[Ints, Ints]:
    """`find_distinct_ranges` for items of one value each."""
    return find_distinct_ranges(values, np.arange(len(values)), np.ones_like(tags), tags)


@jit
def _index_ranges(
    words: Ints,
    starts: Ints,
    sizes: Ints,
    tags: Ints,
    slots: Indices,
    first_items: Ints,
    inverse: Ints,
) -> int:
    """Insert the items in a linear probing table, whose slots hold 1 + an index, or 0 if empty."""
    count = 0
    for item in range(len(starts)):
        start, size, digest = starts[item], sizes[item], tags[item]
        for i in range(size):
            digest += scramble(words[np.uint64(start + i)] + i)
        slot = scramble(digest) & (len(slots) - 1)
        while slots[slot]:
            other = first_items[slots[slot] - 1]
            if tags[other] == tags[item] and sizes[other] == size:
                other_start, difference = starts[other], 0
                for i in range(size):
                    difference |= words[np.uint64(start + i)] ^ words[np.uint64(other_start + i)]
                if not difference:
                    break
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            first_items[count], slots[slot] = item, count + 1
            count += 1
        inverse[item] = slots[slot] - 1
    return count
