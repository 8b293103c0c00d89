"""Unpack and validate packed trees as one structure of arrays."""

from typing import NamedTuple

import numpy as np

from boostkit.runtime.array_types import Flags, Floats, Floats2D, Ints
from boostkit.trees import forest_kernels as kernels
from boostkit.trees.distinct_ranges import find_distinct_ranges
from boostkit.trees.packed_tree import HEADER_SIZE, LINEAR, NODE_SIZE


class Forest(NamedTuple):
    """Tree t has the nodes in [roots[t], roots[t + 1]). All indices are global to the forest.

    Attributes:
        column: A node's column index, or LEAF, or LINEAR.
        child: A split's left child (the right child follows it), or a leaf's row of `values`.
        extra: A categorical split's subset index, a linear split's projection index, or else −1.
        subset_default_left: The side of each subset's unlisted codes, which include OTHER_CODE.
        subset_codes: The increasing category codes that go to the other side. Those of subset s
            start at subset_starts[s].
        terms: Shape (n_terms, 3): column, coefficient and center. Those of projection p start at
            term_starts[p]. Linear splits with identical terms share one projection.
    """

    roots: Ints
    column: Ints
    threshold: Floats
    missing_left: Flags
    child: Ints
    cover: Floats
    extra: Ints
    values: Floats2D
    subset_default_left: Flags
    subset_starts: Ints
    subset_codes: Ints
    term_starts: Ints
    terms: Floats2D

    def find_subset_splits(self) -> Ints:
        """Return the nodes that split by a subset of categories, in increasing order."""
        return np.flatnonzero((self.column >= 0) & (self.extra >= 0))

    def get_listed_codes(self, node: int) -> Ints:
        """Return the category codes that a subset split does not send to its default side."""
        subset = self.extra[node]
        return self.subset_codes[self.subset_starts[subset] : self.subset_starts[subset + 1]]

    def gather_listed_codes(self, nodes: Ints) -> tuple[Ints, Ints]:
        """Return an index into `nodes` and a code for each listed code of these subset splits."""
        subsets = self.extra[nodes]
        starts, sizes = self.subset_starts[subsets], np.diff(self.subset_starts)[subsets]
        codes = self.subset_codes[concatenate_ranges(starts, sizes)]
        return np.repeat(np.arange(len(nodes)), sizes), codes

    def route_codes_left(self, node: int, codes: Ints) -> Flags:
        """Return which category codes, or OTHER_CODE, a subset or threshold split sends left."""
        if self.extra[node] < 0:
            return codes <= self.threshold[node]
        is_listed = np.isin(codes, self.get_listed_codes(node))
        return is_listed != self.subset_default_left[self.extra[node]]


def compute_offsets(sizes: Ints | Flags) -> Ints:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def concatenate_ranges(starts: Ints, sizes: Ints) -> Ints:
    """Concatenate range(start, start + size) for each pair of `starts` and `sizes`."""
    return np.repeat(starts - compute_offsets(sizes)[:-1], sizes) + np.arange(sizes.sum())


def unpack_forest(params: Floats, starts: Ints, n_outputs: int) -> Forest:
    """Unpack concatenated packed trees, where tree t is params[starts[t] : starts[t + 1]]."""
    first, ends = starts[:-1], starts[1:]
    _require_valid_tree((ends - first >= HEADER_SIZE).all(), "it has no header")
    _require_valid_tree((params[first + 2] == n_outputs).all(), f"it must have {n_outputs} outputs")
    n_nodes, n_values = params[first].astype(np.int64), params[first + 1].astype(np.int64)
    value_offsets = first + HEADER_SIZE + NODE_SIZE * n_nodes
    extra_offsets = value_offsets + n_values * n_outputs
    _require_valid_tree(
        ((n_nodes > 0) & (n_values > 0) & (extra_offsets <= ends)).all(),
        "n_nodes or n_values is out of range",
    )
    roots, value_starts = compute_offsets(n_nodes), compute_offsets(n_values)
    # One allocation is large enough for huge pages, which avoid most page faults.
    fields = np.empty((5, roots[-1]))
    (column, child, extra), (threshold, cover) = fields[:3].view(np.int64), fields[3:]
    missing_left, values = np.empty(roots[-1], np.bool_), np.empty((value_starts[-1], n_outputs))
    indices, numbers = (column, child, extra), (threshold, cover, values.reshape(-1))
    _require_no_problem(
        kernels.unpack_nodes(params, starts, roots, value_starts, indices, numbers, missing_left)
    )
    nodes = np.flatnonzero(extra >= 0)
    is_linear = column[nodes] == LINEAR
    subsets, linears = nodes[~is_linear], nodes[is_linear]
    subset_fields = _unpack_subsets(params, extra[subsets])
    projections, *term_fields = _unpack_projections(params, extra[linears])
    extra[subsets], extra[linears] = np.arange(len(subsets)), projections
    node_fields = column, threshold, missing_left, child, cover, extra
    return Forest._make((roots, *node_fields, values, *subset_fields, *term_fields))


def _unpack_subsets(params: Floats, offsets: Ints) -> tuple[Flags, Ints, Ints]:
    """Return the default sides, the code offsets and the codes of bitsets and lists alike."""
    default_left, sizes = np.empty(len(offsets), np.bool_), np.empty(len(offsets), np.int64)
    if not len(offsets):
        return default_left, np.zeros(1, np.int64), sizes
    kernels.count_listed_codes(params, offsets, default_left, sizes)
    code_starts = compute_offsets(sizes)
    codes = np.empty(code_starts[-1], np.int64)
    _require_no_problem(kernels.unpack_listed_codes(params, offsets, code_starts, codes))
    return default_left, code_starts, codes


def _unpack_projections(params: Floats, offsets: Ints) -> tuple[Ints, Ints, Floats2D]:
    """Return each linear split's projection, and the projections' term offsets and terms."""
    if not len(offsets):
        return offsets, np.zeros(1, np.int64), np.empty((0, 3))
    n_terms = params[offsets].astype(np.int64)
    distinct, projections = find_distinct_ranges(params, offsets + 1, 3 * n_terms, n_terms)
    terms = params[concatenate_ranges(offsets[distinct] + 1, 3 * n_terms[distinct])]
    return projections, compute_offsets(n_terms[distinct]), terms.reshape(-1, 3)


def _require_no_problem(problem: int) -> None:
    _require_valid_tree(not problem, kernels.PROBLEMS.get(problem, ""))


def _require_valid_tree(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(f"malformed tree: {message}")


def validate_forest(forest: Forest, n_columns: int) -> None:
    """Raise ValueError unless `forest` holds valid trees, which compiled code can index safely."""
    nodes = forest.roots, forest.column, forest.child
    has_parent = np.zeros(len(forest.column), np.bool_)
    _require_no_problem(kernels.check_nodes(*nodes, n_columns, len(forest.values), has_parent))
    term_columns = forest.terms[:, 0]
    _require_valid_tree(
        ((term_columns >= 0) & (term_columns < n_columns)).all(), "a term's column is out of range"
    )
    _require_valid_tree(not np.isnan(forest.threshold).any(), "a threshold is NaN")
    _require_valid_tree(np.isfinite(forest.values).all(), "a value is not finite")
