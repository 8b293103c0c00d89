"""Feature-major blocks of rows: block[feature_row, i] is one feature's value for input row i.

The features are the columns that the forest uses, then its projections: the distinct weighted sums
of its linear splits. A final scratch row receives the unused columns.
"""

import numpy as np

from boostkit.data.table import Table
from boostkit.prediction.column_gather import FeatureSelection, gather_columns, select_features
from boostkit.runtime.array_ops import allocate_aligned, clear
from boostkit.runtime.array_types import Floats2D, Ints
from boostkit.runtime.jit import allocating, kernel
from boostkit.runtime.workspace import Workspace, flattened
from boostkit.trees.forest import Forest
from boostkit.trees.linear_terms import compute_linear_term
from boostkit.trees.packed_tree import LEAF, LINEAR

# Feature rows are padded, so that they do not all map to the same cache sets.
_PADDING = 8


class FeatureBlockLayout(Workspace):
    selection: FeatureSelection
    n_features: int
    node_feature_rows: Ints
    term_starts: Ints
    term_feature_rows: Ints
    terms: Floats2D


def create_block_layout(forest: Forest, n_columns: int) -> FeatureBlockLayout:
    column, term_columns = forest.column, forest.terms[:, 0].astype(np.int64)
    # LINEAR and LEAF are negative, so they index the two extra entries at the end.
    is_used = np.zeros(n_columns + 2, np.bool_)
    is_used[column], is_used[term_columns] = True, True
    selection = select_features(np.flatnonzero(is_used[:n_columns]), n_columns)
    node_feature_rows = np.append(selection.feature_rows, [LINEAR, LEAF])[column]
    linears = np.flatnonzero(column == LINEAR)
    node_feature_rows[linears] = len(selection.columns) + forest.extra[linears]
    return FeatureBlockLayout(
        selection=selection,
        n_features=len(selection.columns) + len(forest.term_starts) - 1,
        node_feature_rows=node_feature_rows,
        term_starts=forest.term_starts,
        term_feature_rows=selection.feature_rows[term_columns],
        terms=forest.terms,
    )


@allocating
def allocate_block(layout: FeatureBlockLayout, n_rows: int) -> Floats2D:
    block = allocate_aligned(layout.n_features + 1, n_rows + _PADDING)
    clear(flattened(block))
    return block


@kernel
def load_block(
    layout: FeatureBlockLayout, table: Table, start: int, n_rows: int, block: Floats2D
) -> None:
    """Fill `block` with the features of table rows [start, start + n_rows)."""
    gather_columns(layout.selection, table, start, n_rows, block)
    compute_linear_features(layout, block)


@kernel
def compute_linear_features(layout: FeatureBlockLayout, block: Floats2D) -> None:
    """Compute each projection from the columns in `block`."""
    for projection in range(len(layout.term_starts) - 1):
        sums = block[len(layout.selection.columns) + projection]
        clear(sums)
        for term in range(layout.term_starts[projection], layout.term_starts[projection + 1]):
            values = block[layout.term_feature_rows[term]]
            coefficient, center = layout.terms[term, 1], layout.terms[term, 2]
            for i in range(len(sums)):
                sums[i] += compute_linear_term(values[i], coefficient, center)
