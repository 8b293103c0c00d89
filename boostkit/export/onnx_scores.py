"""The ONNX nodes that compute F from the encoded input matrix."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from boostkit.data.schema import Schema
from boostkit.export.onnx_builder import AXIS_1, ML_DOMAIN, GraphBuilder
from boostkit.export.onnx_trees import FIRST_CODE, build_attributes
from boostkit.export.score_terms import ScoreTerms
from boostkit.export.table_trees import convert_tables
from boostkit.runtime.array_types import Ints
from boostkit.trees.forest import Forest, compute_offsets
from boostkit.trees.packed_tree import LEAF, LINEAR

# Trees are evaluated in groups whose intermediate tensors have about this many numbers per row.
_GROUP_WIDTH = 512


class InputMatrix(NamedTuple):
    """A tensor of `width` columns. Column j of the model is its column feature_indices[j]."""

    name: str
    feature_indices: Ints
    width: int
    schema: Schema


def add_scores(graph: GraphBuilder, terms: ScoreTerms, matrix: InputMatrix) -> str:
    """Return the tensor F, of shape (rows, n_outputs)."""
    n_outputs = terms.forest.values.shape[1]
    # A runtime's own sum over trees has an order that depends on the batch size and the threads.
    # That would break ties, even between classes that have the same votes in every round.
    is_sequential = terms.is_ordered or n_outputs > 1
    groups = [
        group
        for part in (convert_tables(terms, matrix.schema), terms)
        for group in _iter_groups(part, n_outputs * is_sequential)
    ]
    if not is_sequential:
        sums = [_add_tree_ensemble(graph, group, matrix, as_indices=False) for group in groups]
        return functools.reduce(functools.partial(graph.add_node, "Add"), sums)
    total = None
    for group in groups:
        indices = _add_tree_ensemble(graph, group, matrix, as_indices=True)
        leaf_scores = group.compute_leaf_scores(group.list_nodes(LEAF))
        addends = graph.add_node("Gather", leaf_scores, graph.cast_to_int64(indices))
        if total is not None:
            addends = graph.add_node("Concat", total, addends, axis=1)
        total = graph.gather_columns(graph.add_node("CumSum", addends, np.int64(1)), [-1])
    return graph.add_node("Squeeze", total, AXIS_1)


def _iter_groups(terms: ScoreTerms, width_per_tree: int) -> Iterator[ScoreTerms]:
    linear_counts = np.diff(compute_offsets(terms.forest.column == LINEAR)[terms.forest.roots])
    groups = compute_offsets(linear_counts[terms.trees] + width_per_tree)[:-1] // _GROUP_WIDTH
    for group in np.unique(groups):
        yield terms._replace(trees=terms.trees[groups == group])


def _add_tree_ensemble(
    graph: GraphBuilder, terms: ScoreTerms, matrix: InputMatrix, *, as_indices: bool
) -> str:
    """Return the sum of `terms.trees`, or for each of them an index into all their leaves."""
    forest, leaves, name = terms.forest, terms.list_nodes(LEAF), matrix.name
    if len(linears := forest.extra[terms.list_nodes(LINEAR)]):
        projections = _add_projections(graph, forest, linears, matrix)
        name = graph.add_node("Concat", name, projections, axis=1)
    if as_indices:
        targets = np.searchsorted(forest.roots[terms.trees], leaves, side="right") - 1
        weights = np.arange(len(leaves), dtype=np.float64)
    else:
        targets, weights = np.zeros_like(leaves), terms.compute_leaf_scores(leaves)[:, 0]
    attributes = build_attributes(
        forest, terms.trees, matrix.schema, matrix.feature_indices, matrix.width, targets, weights
    )
    return graph.add_node("TreeEnsemble", name, domain=ML_DOMAIN, **attributes)


def _add_projections(
    graph: GraphBuilder, forest: Forest, linears: Ints, matrix: InputMatrix
) -> str:
    """Compute the sums of the splits `linears` in the predictor's order, so rounding matches."""
    n_terms, total = np.diff(forest.term_starts)[linears], None
    for term in range(max(n_terms.max(), 1)):
        is_padding = term >= n_terms
        terms = np.zeros((len(linears), 3))
        terms[~is_padding] = forest.terms[forest.term_starts[linears[~is_padding]] + term]
        columns, coefficients, centers = terms.T
        values = graph.gather_columns(matrix.name, matrix.feature_indices[columns.astype(np.int64)])
        if (is_categorical := matrix.schema.is_categorical[columns.astype(np.int64)]).any():
            values = graph.add_node("Sub", values, is_categorical * FIRST_CODE)
        products = graph.add_node("Mul", graph.add_node("Sub", values, centers), coefficients)
        is_skipped = graph.add_node("Or", graph.add_node("IsNaN", values), is_padding)
        products = graph.add_node("Where", is_skipped, 0.0, products)
        total = products if total is None else graph.add_node("Add", total, products)
    assert total is not None
    return total
