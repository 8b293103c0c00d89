"""Vectorized conversion between packed trees and the flat lists of the `trees` section."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.data.schema import Schema
from boostkit.model.ensemble import TreeEnsemble
from boostkit.model.serialization.schema import Trees, require, to_array_of_length, to_numbers
from boostkit.runtime.array_types import Flags, Floats, Floats2D, Ints
from boostkit.trees.forest import Forest, compute_offsets
from boostkit.trees.forest_packing import pack_forest
from boostkit.trees.packed_tree import LEAF, LINEAR


def to_section(ensemble: TreeEnsemble) -> Trees:
    forest = ensemble.forest
    n_nodes, is_split = np.diff(forest.roots), forest.column != LEAF
    subset_nodes = forest.find_subset_splits()
    subsets, codes = forest.gather_listed_codes(subset_nodes)
    # A bitset can list codes that its column lacks.
    is_known = codes < _count_categories(ensemble.schema, forest.column[subset_nodes])[subsets]
    return Trees(
        n_nodes=n_nodes.tolist(),
        column=forest.column.tolist(),
        cover=forest.cover.tolist(),
        left=(forest.child - np.repeat(forest.roots[:-1], n_nodes))[is_split].tolist(),
        threshold=to_numbers(forest.threshold[is_split]),
        missing_left=forest.missing_left[is_split].tolist(),
        values=forest.values[forest.child[~is_split]].ravel().tolist(),
        subset_splits=compute_offsets(is_split)[subset_nodes].tolist(),
        subset_default_left=forest.subset_default_left.tolist(),
        subset_sizes=np.bincount(subsets[is_known], minlength=len(subset_nodes)).tolist(),
        subset_codes=codes[is_known].tolist(),
        projections=forest.extra[forest.column == LINEAR].tolist(),
        n_terms=np.diff(forest.term_starts).tolist(),
        term_columns=forest.terms[:, 0].astype(np.int64).tolist(),
        term_coefficients=to_numbers(forest.terms[:, 1]),
        term_centres=to_numbers(forest.terms[:, 2]),
    )


def from_section(trees: Trees, schema: Schema, n_outputs: int, alphas: Floats) -> TreeEnsemble:
    n_nodes = to_array_of_length("trees.n_nodes", trees.n_nodes, len(alphas), np.int64)
    column = to_array_of_length("trees.column", trees.column, n_nodes.sum(), np.int64)
    roots, is_leaf = compute_offsets(n_nodes), column == LEAF
    splits, leaf_offsets = np.flatnonzero(~is_leaf), compute_offsets(is_leaf)
    values = to_array_of_length("trees.values", trees.values, leaf_offsets[-1] * n_outputs)

    subsets, default_left, subset_starts, subset_codes = _read_subsets(
        trees, schema, column, splits
    )
    linears = np.flatnonzero(column == LINEAR)
    projections, n_terms, terms = _read_linear_terms(trees, len(linears))
    extra = np.full(len(column), -1)
    extra[subsets], extra[linears] = np.arange(len(subsets)), projections

    def read_split_field(name: str, dtype: type) -> NDArray[Any]:
        field: NDArray[Any] = np.zeros(len(column), dtype)
        field[splits] = to_array_of_length(
            f"trees.{name}", getattr(trees, name), len(splits), dtype
        )
        return field

    left_children = read_split_field("left", np.int64) + np.repeat(roots[:-1], n_nodes)
    forest = Forest(
        roots=roots,
        column=column,
        threshold=read_split_field("threshold", np.float64),
        missing_left=read_split_field("missing_left", np.bool_),
        child=np.where(is_leaf, leaf_offsets[:-1], left_children),
        cover=to_array_of_length("trees.cover", trees.cover, len(column)),
        extra=extra,
        values=values.reshape(-1, n_outputs),
        subset_default_left=default_left,
        subset_starts=subset_starts,
        subset_codes=subset_codes,
        term_starts=compute_offsets(n_terms),
        terms=terms,
    )
    ensemble = TreeEnsemble(schema, n_outputs, alphas, *pack_forest(forest))
    _ = ensemble.forest  # Unpacking checks every index that compiled code will follow.
    return ensemble


def _read_subsets(
    trees: Trees, schema: Schema, column: Ints, splits: Ints
) -> tuple[Ints, Flags, Ints, Ints]:
    """Return the categorical split nodes, their default sides, code offsets and codes."""
    split_indices = np.array(trees.subset_splits, np.int64)
    require(
        (np.diff(split_indices, append=len(splits)) > 0).all(),
        "trees.subset_splits must be increasing numbers of splits",
    )
    sizes = to_array_of_length(
        "trees.subset_sizes", trees.subset_sizes, len(split_indices), np.int64
    )
    category_codes = to_array_of_length(
        "trees.subset_codes", trees.subset_codes, sizes.sum(), np.int64
    )
    subset_indices = np.repeat(np.arange(len(split_indices)), sizes)
    n_categories = _count_categories(schema, column[splits[split_indices]])
    require(
        (category_codes < n_categories[subset_indices]).all(),
        "a split names a category that its column lacks",
    )
    require(
        ((np.diff(category_codes) > 0) | (np.diff(subset_indices) > 0)).all(),
        "trees.subset_codes must increase within each split",
    )
    default_left = to_array_of_length(
        "trees.subset_default_left", trees.subset_default_left, len(split_indices), np.bool_
    )
    return splits[split_indices], default_left, compute_offsets(sizes), category_codes


def _count_categories(schema: Schema, columns: Ints) -> Ints:
    unique_columns, positions = np.unique(columns, return_inverse=True)
    require(
        set(unique_columns.tolist()) <= set(schema.categories),
        "a split by category is on a column that has no categories",
    )
    return np.array(
        [len(schema.categories[column]) for column in unique_columns.tolist()], np.int64
    )[positions]


def _read_linear_terms(trees: Trees, n_linears: int) -> tuple[Ints, Ints, Floats2D]:
    """Return each linear split's projection, and the projections' sizes and terms."""
    indices = list(range(n_linears)) if trees.projections is None else trees.projections
    projections = to_array_of_length("trees.projections", indices, n_linears, np.int64)
    n_projections = projections.max(initial=-1) + 1
    n_terms = to_array_of_length("trees.n_terms", trees.n_terms, n_projections, np.int64)
    names = "term_columns", "term_coefficients", "term_centres"
    fields = [
        to_array_of_length(f"trees.{name}", getattr(trees, name), n_terms.sum()) for name in names
    ]
    terms = np.column_stack(fields)
    require(not np.isnan(terms).any(), "a linear split has a term that is NaN")
    return projections, n_terms, terms
