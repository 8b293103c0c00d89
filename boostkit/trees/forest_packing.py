"""Pack a whole forest at once: the inverse of `unpack_forest`."""

import numpy as np

from boostkit.runtime.array_ops import copy_into
from boostkit.runtime.array_types import Floats, Ints
from boostkit.runtime.jit import jit
from boostkit.trees import packed_tree as layout
from boostkit.trees.forest import Forest, compute_offsets
from boostkit.trees.packed_tree import (
    HEADER_SIZE,
    LEAF,
    LINEAR,
    NODE_SIZE,
    SUBSET_WORDS,
    write_subset,
)


def pack_forest(forest: Forest) -> tuple[Floats, Ints]:
    """Return `params` and `starts`, where tree t is params[starts[t] : starts[t + 1]]."""
    first_rows, n_values, sizes = np.empty((3, len(forest.roots) - 1), np.int64)
    _measure_trees(forest, first_rows, n_values, sizes)
    starts = compute_offsets(sizes)
    params = np.empty(starts[-1])
    _write_trees(forest, first_rows, n_values, starts, params, forest.values.ravel())
    return params, starts


@jit
def _measure_trees(forest: Forest, first_rows: Ints, n_values: Ints, sizes: Ints) -> None:
    """Find each tree's range of rows in `forest.values`, and its packed size."""
    for tree in range(len(sizes)):
        first_row, stop_row, size = len(forest.values), 0, HEADER_SIZE
        for node in range(forest.roots[tree], forest.roots[tree + 1]):
            column, child, extra = forest.column[node], forest.child[node], forest.extra[node]
            size += NODE_SIZE
            if column == LEAF:
                first_row, stop_row = min(first_row, child), max(stop_row, child + 1)
            elif column == LINEAR:
                size += 1 + 3 * (forest.term_starts[extra + 1] - forest.term_starts[extra])
            elif extra >= 0:
                start, stop = forest.subset_starts[extra], forest.subset_starts[extra + 1]
                last_code = forest.subset_codes[stop - 1] if start < stop else 0
                is_list = last_code >= layout.MAX_BITSET_CATEGORIES
                size += 2 + stop - start if is_list else SUBSET_WORDS
        first_rows[tree], n_values[tree] = first_row, max(stop_row - first_row, 0)
        sizes[tree] = size + n_values[tree] * forest.values.shape[1]


@jit
def _write_trees(
    forest: Forest, first_rows: Ints, n_values: Ints, starts: Ints, params: Floats, values: Floats
) -> None:
    n_outputs, terms = forest.values.shape[1], forest.terms
    for tree in range(len(n_values)):
        root, start = forest.roots[tree], starts[tree]
        n_nodes, n_numbers = forest.roots[tree + 1] - root, n_values[tree] * n_outputs
        params[start], params[start + 1], params[start + 2] = n_nodes, n_values[tree], n_outputs
        first_value = start + HEADER_SIZE + NODE_SIZE * n_nodes
        copy_into(params[first_value:], values[first_rows[tree] * n_outputs :][:n_numbers])
        first_extra = end = first_value + n_numbers
        for node in range(root, root + n_nodes):
            offset = start + HEADER_SIZE + NODE_SIZE * (node - root)
            column, extra = forest.column[node], forest.extra[node]
            params[offset + layout.COLUMN] = column
            params[offset + layout.THRESHOLD] = forest.threshold[node]
            params[offset + layout.MISSING_LEFT] = forest.missing_left[node]
            params[offset + layout.CHILD] = forest.child[node] - (
                first_rows[tree] if column == LEAF else root
            )
            params[offset + layout.COVER] = forest.cover[node]
            params[offset + layout.EXTRA] = end - first_extra if extra >= 0 else -1
            if column == LINEAR:
                params[end] = forest.term_starts[extra + 1] - forest.term_starts[extra]
                end += 1
                for term in range(forest.term_starts[extra], forest.term_starts[extra + 1]):
                    for field in range(3):
                        params[end + field] = terms[term, field]
                    end += 3
            elif column != LEAF and extra >= 0:
                first, stop = forest.subset_starts[extra], forest.subset_starts[extra + 1]
                codes, default_left = forest.subset_codes, forest.subset_default_left[extra]
                n_categories = codes[stop - 1] + 1 if first < stop else 0
                end += write_subset(params[end:], codes[first:stop], default_left, n_categories)  # type: ignore[arg-type]
