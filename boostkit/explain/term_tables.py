"""Decompose a sum of trees into one table for each column and each pair of columns.

A leaf with output v, in the regions A and B that hold the fractions a and b of the weight, is

    v · [A] · [B] = v a b  +  v b ([A] − a)  +  v a ([B] − b)  +  v ([A] − a) ([B] − b):

a constant, two main effects and an interaction. A column's SHAP value is then its main effect plus
half of each of its interactions.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boostkit.explain.leaf_regions import (
    ALL_VALUES,
    compute_category_masks,
    find_regions,
    locate_intervals,
)
from boostkit.model.ensemble import TreeEnsemble
from boostkit.model.node_statistics import compute_output_means, get_node_tree_indices
from boostkit.runtime.array_types import Flags, Floats, Floats2D, Ints
from boostkit.runtime.limits import require_room
from boostkit.trees.packed_tree import LEAF
from boostkit.trees.subset_recoding import group_by_column

_MAX_CHUNK_ENTRIES = 1 << 21
# Relative to the sum of a table's absolute leaf outputs: a smaller difference is rounding error.
_RELATIVE_TOLERANCE = 2e-15


class Axis(NamedTuple):
    """One column of a table, whose last entry is for missing values.

    A numeric column has one entry for each interval between `thresholds`. A categorical column has
    the entry `entry_by_code[code]`, then one for other values.
    """

    column: int
    thresholds: Floats | None
    entry_by_code: Ints | None


class TermTable(NamedTuple):
    """`values` has one dimension for each axis, then one for the outputs."""

    axes: tuple[Axis, ...]
    values: NDArray[Any]
    tolerance: float


class _MaskedAxis(NamedTuple):
    """`get_masks(rows)` has the shape (n_rows, n_entries): the entries in those rows' regions."""

    axis: Axis
    n_entries: int
    get_masks: Callable[[slice], Flags]


class TermDecomposition:
    def __init__(self, trees: TreeEnsemble, learner_name: str) -> None:
        forest, self._schema = trees.forest, trees.schema
        self._regions = regions = find_regions(forest, trees.schema, learner_name)
        self._get_category_masks = functools.cache(
            functools.partial(compute_category_masks, forest, trees.schema, regions)
        )
        means, leaves = compute_output_means(forest), np.flatnonzero(forest.column == LEAF)
        tree_means, tree_indices = means[forest.roots[:-1]], get_node_tree_indices(forest)[leaves]
        self.intercept: Floats = trees.alphas @ tree_means
        self._outputs = trees.alphas[tree_indices, None] * (
            means[leaves] - tree_means[tree_indices]
        )
        self._leaf_regions = regions.by_node[leaves]
        changes = np.abs(means[leaves] - means[regions.parent[leaves]]).sum(axis=1)
        self._importances = np.abs(trees.alphas[tree_indices]) * forest.cover[leaves] * changes

    def iter_main_effects(self) -> Iterator[TermTable]:
        regions, leaf_regions = self._regions, self._leaf_regions
        leaves, slots = np.nonzero(leaf_regions != ALL_VALUES)
        indices = leaf_regions[leaves, slots]
        outputs = self._outputs[leaves] * regions.fraction[leaf_regions[leaves, 1 - slots], None]
        for column, rows in group_by_column(regions.column[indices]).items():
            if column in self._schema.categories:
                axis, values = self._sum_categories(column, indices[rows], outputs[rows])
            else:
                axis, values = self._sum_intervals(column, indices[rows], outputs[rows])
            values -= regions.fraction[indices[rows]] @ outputs[rows]
            yield TermTable((axis,), values, _compute_tolerance(outputs[rows]))

    def iter_interactions(self) -> Iterator[TermTable]:
        """Yield the pairs by decreasing weighted change of output at their leaves."""
        regions, n_columns = self._regions, self._schema.n_columns
        leaves = np.flatnonzero(self._leaf_regions[:, 1] != ALL_VALUES)
        indices = self._leaf_regions[leaves]
        indices = np.take_along_axis(indices, regions.column[indices].argsort(axis=1), axis=1)
        first, second = regions.column[indices].T
        pairs = group_by_column(first * n_columns + second).items()
        for key, rows in sorted(pairs, key=lambda pair: -self._importances[leaves[pair[1]]].sum()):
            yield self._sum_pair(divmod(key, n_columns), indices[rows], self._outputs[leaves[rows]])

    def _sum_intervals(self, column: int, indices: Ints, outputs: Floats2D) -> tuple[Axis, Floats]:
        thresholds, starts, stops = locate_intervals(self._regions, indices)
        increments = np.zeros((len(thresholds) + 2, outputs.shape[1]))
        np.add.at(increments, starts, outputs)
        np.subtract.at(increments, stops, outputs)
        values = increments.cumsum(axis=0)
        values[-1] = outputs[self._regions.has_missing[indices]].sum(axis=0)
        return Axis(column, thresholds, None), values

    def _sum_categories(self, column: int, indices: Ints, outputs: Floats2D) -> tuple[Axis, Floats]:
        axis, n_entries, get_masks = self._create_category_axis(column, indices)
        values = np.zeros((n_entries, outputs.shape[1]))
        for rows in _iter_chunks(len(indices), n_entries):
            values += get_masks(rows).T @ outputs[rows]
        return axis, values

    def _sum_pair(self, columns: tuple[int, int], indices: Ints, outputs: Floats2D) -> TermTable:
        first, second = (
            self._create_category_axis(column, column_indices)
            if column in self._schema.categories
            else self._create_numeric_axis(column, column_indices)
            for column, column_indices in zip(columns, indices.T, strict=True)
        )
        shape = first.n_entries, second.n_entries, outputs.shape[1]
        names = [self._schema.names[column] for column in columns]
        require_room(f"the table of {names}", 8 * int(np.prod(shape)), "fit with max_thresholds")
        values, fractions = np.zeros(shape), self._regions.fraction[indices]
        for rows in _iter_chunks(len(indices), first.n_entries + second.n_entries):
            first_terms = first.get_masks(rows) - fractions[rows, :1]
            second_terms = second.get_masks(rows) - fractions[rows, 1:]
            for output in range(shape[2]):
                values[..., output] += first_terms.T @ (second_terms * outputs[rows, output, None])
        return TermTable((first.axis, second.axis), values, _compute_tolerance(outputs))

    def _create_numeric_axis(self, column: int, indices: Ints) -> _MaskedAxis:
        thresholds, starts, stops = locate_intervals(self._regions, indices)
        entries = np.arange(len(thresholds) + 2)

        def get_masks(rows: slice) -> Flags:
            masks = (entries >= starts[rows, None]) & (entries < stops[rows, None])
            masks[:, -1] = self._regions.has_missing[indices[rows]]
            return masks

        return _MaskedAxis(Axis(column, thresholds, None), len(entries), get_masks)

    def _create_category_axis(self, column: int, indices: Ints) -> _MaskedAxis:
        """Categories that are in the same regions share an entry, which keeps tables small."""
        column_indices, packed_masks = self._get_category_masks(column)
        n_codes = len(self._schema.categories[column])
        mask_rows = np.searchsorted(column_indices, indices)
        # A category's hash is the sum, modulo 2⁶⁴, of a random key for each of its regions.
        keys = np.random.default_rng(0).integers(2**64, size=len(indices), dtype=np.uint64)
        hashes = np.zeros(n_codes, np.uint64)
        for rows in _iter_chunks(len(indices), n_codes):
            bits = np.unpackbits(packed_masks[mask_rows[rows]], axis=1, count=n_codes)
            hashes += np.einsum("i,ij->j", keys[rows], bits)
        _, first_codes, entry_by_code = np.unique(hashes, return_index=True, return_inverse=True)
        codes = np.append(first_codes, [n_codes, n_codes + 1])

        def get_masks(rows: slice) -> Flags:
            masks = packed_masks[np.ix_(mask_rows[rows], codes >> 3)]
            return masks & (128 >> (codes & 7)).astype(np.uint8) != 0

        return _MaskedAxis(Axis(column, None, entry_by_code), len(codes), get_masks)


def _iter_chunks(n_rows: int, row_size: int) -> Iterator[slice]:
    step = 1 + _MAX_CHUNK_ENTRIES // (row_size + 1)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def _compute_tolerance(outputs: Floats2D) -> float:
    return _RELATIVE_TOLERANCE * float(np.abs(outputs).sum(axis=0).max())
