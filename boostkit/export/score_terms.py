"""F as the sum that an export evaluates: one table per column, and the trees of several columns."""

import functools
import math
from typing import NamedTuple

import numpy as np

from boostkit.export.column_tables import (
    NO_COLUMN,
    SEVERAL_COLUMNS,
    ColumnTable,
    build_column_table,
    find_tree_columns,
)
from boostkit.model.model import Model
from boostkit.runtime.array_types import Floats, Floats2D, Ints
from boostkit.trees.forest import Forest, concatenate_ranges, unpack_forest
from boostkit.trees.packed_tree import LEAF

# A sum in round order is as deep as it is long, and databases limit the depth.
_MAX_ORDERED_ROUNDS = 256
# Without a search of all inputs, only this few rounds are assumed to cancel exactly.
_MAX_CANCELLING_ROUNDS = 32
_MAX_SEARCHED_SCORES = 1 << 20
_TIE_TOLERANCE = 1e-12


class ScoreTerms(NamedTuple):
    """F = Σ tables + Σ α h over `trees`.

    Attributes:
        tables: by column index.
        trees: the indices of the trees of `forest` that are in no table.
        is_ordered: whether the terms must be added in order, and without changing any bit, because
            rounding can decide a label.
    """

    forest: Forest
    alphas: Floats
    tables: dict[int, ColumnTable]
    trees: Ints
    is_ordered: bool = False

    def list_nodes(self, column: int | None = None) -> Ints:
        """Return the nodes of `trees`: all, or those whose column field is `column`."""
        roots = self.forest.roots
        nodes = concatenate_ranges(roots[self.trees], np.diff(roots)[self.trees])
        return nodes if column is None else nodes[self.forest.column[nodes] == column]

    def compute_leaf_scores(self, leaves: Ints) -> Floats2D:
        """Return α times the output of the nodes `leaves`, with shape (len(leaves), n_outputs)."""
        trees = np.searchsorted(self.forest.roots, leaves, side="right") - 1
        return self.alphas[trees, None] * self.forest.values[self.forest.child[leaves]]


def build_score_terms(model: Model, forest: Forest, *, preserve_ties: bool) -> ScoreTerms:
    """Merge the trees of one column, unless `preserve_ties` is set and the classes can tie."""
    if model.n_rounds == 0:
        constant = _create_constant_forest(model.baseline, model.ensemble.n_outputs)
        return ScoreTerms(constant, np.ones(1), {}, np.arange(1))
    tree_columns = find_tree_columns(forest)
    columns = np.unique(tree_columns[tree_columns >= 0]).tolist()
    tree_columns[tree_columns == NO_COLUMN] = columns[0] if columns else SEVERAL_COLUMNS
    tables = {
        column: build_column_table(
            forest, model.alphas, model.schema, column, np.flatnonzero(tree_columns == column)
        )
        for column in columns
    }
    terms = ScoreTerms(forest, model.alphas, tables, np.flatnonzero(tree_columns < 0))
    if not preserve_ties or model.classes is None:
        return terms
    if len(tables) + len(terms.trees) == 1:
        return terms._replace(is_ordered=True)
    if model.n_rounds <= _MAX_ORDERED_ROUNDS and _can_tie(terms, model.is_multi_label):
        return ScoreTerms(forest, model.alphas, {}, np.arange(model.n_rounds), is_ordered=True)
    return terms


def _can_tie(terms: ScoreTerms, is_multi_label: bool) -> bool:
    """Return whether, for some input, the order of summation may change the predicted class."""
    tables = [table.scores for table in terms.tables.values()]
    n_outputs = terms.forest.values.shape[1]
    if len(terms.trees) or n_outputs * math.prod(map(len, tables)) > _MAX_SEARCHED_SCORES:
        return len(terms.alphas) <= _MAX_CANCELLING_ROUNDS
    scores = functools.reduce(lambda a, b: (a[:, None] + b).reshape(-1, n_outputs), tables)
    is_sign_test = n_outputs == 1 or is_multi_label
    gaps = np.abs(scores) if is_sign_test else np.diff(np.sort(scores)[:, -2:])
    leaf_scores = terms.compute_leaf_scores(np.flatnonzero(terms.forest.column == LEAF))
    return bool(gaps.min() <= _TIE_TOLERANCE * np.abs(leaf_scores).max(axis=1).sum())


def _create_constant_forest(value: float, n_outputs: int) -> Forest:
    packed = np.array([1, 1, n_outputs, LEAF, 0, 0, 0, 1, -1, *[value] * n_outputs], np.float64)
    return unpack_forest(packed, np.array([0, len(packed)]), n_outputs)
