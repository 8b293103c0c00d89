"""A large forest for DuckDB, as one list constant and a loop that traverses each tree.

DuckDB allocates vectors for every node of an expression, so a CASE for each of thousands of trees
would need tens of gigabytes.
"""

from collections.abc import Iterable

import numpy as np

from boostkit.model.node_statistics import group_nodes_by_depth
from boostkit.runtime.array_types import Ints
from boostkit.trees.forest import Forest, compute_offsets
from boostkit.trees.packed_tree import LEAF, LINEAR

# A kind of node, beside LEAF, LINEAR, and 0 for a threshold split.
_SUBSET = 1
# A list has one entry for each node, or is empty if no node needs it. Indices start at 1.
_TREE_TYPE = (
    "STRUCT(depth INT, kind INT[], input INT[], threshold FLOAT8[], missing_left BOOL[], "
    "child INT[], default_left BOOL[], codes FLOAT8[][], terms FLOAT8[][][])"
)
_VALUE = "_bk_row[_bk_tree['input'][_bk_node]]"
_PROJECTION = """NULLIF(list_reduce(list_transform(_bk_tree['terms'][_bk_node], lambda _bk_term:
 CASE WHEN _bk_row[CAST(_bk_term[1] AS INT)] IS NULL THEN 0e0
 ELSE _bk_term[2] * (_bk_row[CAST(_bk_term[1] AS INT)] - _bk_term[3]) END),
 lambda _bk_sum, _bk_product: _bk_sum + _bk_product, 0e0), 'NaN')"""
_GOES_LEFT = f"""COALESCE(CASE _bk_tree['kind'][_bk_node]
 WHEN 0 THEN {_VALUE} <= _bk_tree['threshold'][_bk_node]
 WHEN {LINEAR} THEN {_PROJECTION} <= _bk_tree['threshold'][_bk_node]
 ELSE CASE WHEN {_VALUE} IS NOT NULL
 THEN list_contains(_bk_tree['codes'][_bk_node], {_VALUE}) != _bk_tree['default_left'][_bk_node] END
 END, _bk_tree['missing_left'][_bk_node])"""
_LEAF_INDEX = f"""_bk_tree['child'][list_reduce(range(_bk_tree['depth']), lambda _bk_node, _bk_step:
 CASE WHEN _bk_tree['kind'][_bk_node] = {LEAF} THEN _bk_node
 ELSE _bk_tree['child'][_bk_node] + 1 - CAST({_GOES_LEFT} AS BIGINT) END, CAST(1 AS BIGINT))]"""


def build_leaf_indices(forest: Forest, trees: Ints, values: dict[int, str]) -> str:
    """Return the list of each tree's leaf, as an index into all the leaves of `trees`.

    Args:
        values: by used column, the expression for its number or category code.
    """
    inputs = np.zeros(max(values, default=0) + 1, np.int64)
    inputs[list(values)] = np.arange(1, len(values) + 1)
    node_depths = np.zeros(len(forest.column), np.int64)
    for depth, splits in enumerate(group_nodes_by_depth(forest), 1):
        node_depths[splits] = depth
    first_leaves = 1 + compute_offsets((np.diff(forest.roots)[trees] + 1) // 2)
    literals = (
        _format_tree(forest, tree, inputs, node_depths, first_leaf)
        for tree, first_leaf in zip(trees, first_leaves, strict=False)
    )
    row = f"CAST([{', '.join(values.values())}] AS FLOAT8[])"
    constant = f"CAST('{_format_list(literals)}' AS {_TREE_TYPE}[])"
    indices = f"list_transform({constant}, lambda _bk_tree: {_LEAF_INDEX})"
    return f"list_transform([{row}], lambda _bk_row: {indices})[1]"


def _format_tree(
    forest: Forest, tree: int, inputs: Ints, node_depths: Ints, first_leaf: int
) -> str:
    nodes = slice(*forest.roots[tree : tree + 2])
    column, extra = forest.column[nodes], forest.extra[nodes]
    is_leaf, has_subset = column == LEAF, (column >= 0) & (extra >= 0)
    default_left = np.zeros(len(column), np.int64)
    default_left[has_subset] = forest.subset_default_left[extra[has_subset]]
    codes, terms = ["[]"] * len(column), ["[]"] * len(column)
    for index in np.flatnonzero(has_subset):
        codes[index] = _format_list(forest.get_listed_codes(nodes.start + index).tolist())
    for index in np.flatnonzero(column == LINEAR):
        rows = forest.terms[slice(*forest.term_starts[extra[index] : extra[index] + 2])].tolist()
        terms[index] = _format_list(_format_list([inputs[int(j)], *rest]) for j, *rest in rows)
    children = forest.child[nodes] - nodes.start + 1
    fields = {
        "kind": np.where(has_subset, _SUBSET, column.clip(max=0)).tolist(),
        "input": inputs[column.clip(min=0)].tolist(),
        "threshold": forest.threshold[nodes].tolist(),
        "missing_left": forest.missing_left[nodes].astype(int).tolist(),
        "child": np.where(is_leaf, first_leaf + is_leaf.cumsum() - 1, children).tolist(),
        "default_left": default_left.tolist() if has_subset.any() else [],
        "codes": codes if has_subset.any() else [],
        "terms": terms if LINEAR in column else [],
    }
    lists = ",".join(f"{name}:{_format_list(items)}" for name, items in fields.items())
    return f"{{depth:{node_depths[nodes].max()},{lists}}}"


def _format_list(items: Iterable[object]) -> str:
    return f"[{','.join(map(str, items))}]"
