"""A forest as the attributes of ONNX's TreeEnsemble operator (ai.onnx.ml, version 5)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx.numpy_helper import from_array

from boostkit.data.schema import Schema
from boostkit.runtime.array_types import Floats, Ints
from boostkit.trees.category_routing import partition_categories
from boostkit.trees.forest import Forest, compute_offsets, concatenate_ranges
from boostkit.trees.packed_tree import LEAF, LINEAR

_BRANCH_LEQ, _BRANCH_MEMBER = 0, 6
_NO_CODE = -1
# ONNX's reference evaluator reads a 0 as the end of a membership set.
FIRST_CODE = 1.0


def build_attributes(
    forest: Forest,
    trees: Ints,
    schema: Schema,
    feature_indices: Ints,
    first_projection: int,
    leaf_targets: Ints,
    leaf_weights: Floats,
) -> dict[str, Any]:
    """Return the attributes of an operator that evaluates `trees`.

    Args:
        feature_indices: each column's index in the operator's input.
        first_projection: the input index of the first linear split's sum. The others follow it.
        leaf_targets, leaf_weights: for each leaf in order, an output index and what is added to it.
    """
    n_nodes = np.diff(forest.roots)[trees]
    source = concatenate_ranges(forest.roots[trees], n_nodes)
    roots, column = compute_offsets(n_nodes)[:-1], forest.column[source]
    is_leaf, is_linear = column == LEAF, column == LINEAR
    features = np.where(
        is_linear, first_projection + is_linear.cumsum() - 1, feature_indices[column.clip(min=0)]
    )
    # A tree that is only a leaf is written as a split between two copies of that leaf.
    is_split = ~is_leaf
    is_split[roots] = True
    left = np.arange(len(source)) + ~is_leaf * (forest.child[source] - source)
    # A subset split tests for the codes that go opposite to other values.
    has_subset = (column >= 0) & (forest.extra[source] >= 0)
    is_swapped, subsets = np.zeros(len(source), np.bool_), {}
    for node in np.flatnonzero(has_subset).tolist():
        is_swapped[node], subsets[node] = partition_categories(forest, source[node], schema)
    if_true, if_false = left + is_swapped, left + (~is_leaf & ~is_swapped)
    splits = np.flatnonzero(is_split)
    if subsets:
        splits = _sort_splits_in_preorder(roots, if_true, if_false, is_leaf)
    split_ids = np.zeros(len(source), np.int64)
    split_ids[splits] = np.arange(len(splits))
    leaf_counts = is_leaf * (1 + is_split)
    ids = np.where(is_leaf, compute_offsets(leaf_counts)[:-1], split_ids)
    leaves = np.repeat(is_leaf.cumsum() - 1, leaf_counts)

    nodes, has_children = source[splits], ~is_leaf[splits]
    if_true, if_false, has_subset = if_true[splits], if_false[splits], has_subset[splits]
    thresholds = forest.threshold[nodes]
    compares_codes = (forest.column[nodes] >= 0) & schema.is_categorical[
        forest.column[nodes].clip(min=0)
    ]
    thresholds = np.where(compares_codes, np.floor(thresholds) + FIRST_CODE, thresholds)
    missing_is_true = forest.missing_left[nodes] != is_swapped[splits]
    attributes = {
        "n_targets": int(leaf_targets.max()) + 1,
        "tree_roots": split_ids[roots].tolist(),
        "nodes_featureids": (features[splits] * has_children).tolist(),
        "nodes_modes": from_array(np.where(has_subset, _BRANCH_MEMBER, _BRANCH_LEQ).astype("u1")),
        "nodes_splits": from_array(np.where(has_subset, 0.0, thresholds)),
        "nodes_missing_value_tracks_true": _to_int_list(missing_is_true),
        "nodes_truenodeids": ids[if_true].tolist(),
        "nodes_trueleafs": _to_int_list(is_leaf[if_true]),
        "nodes_falsenodeids": (ids[if_false] + ~has_children).tolist(),
        "nodes_falseleafs": _to_int_list(is_leaf[if_false]),
        "leaf_targetids": leaf_targets[leaves].tolist(),
        "leaf_weights": from_array(leaf_weights[leaves]),
    }
    if subsets:
        attributes["membership_values"] = from_array(
            _build_membership_values([subsets[node] for node in splits[has_subset].tolist()])
        )
    return attributes


def _sort_splits_in_preorder(
    roots: Ints, if_true: Ints, if_false: Ints, is_leaf: NDArray[np.bool_]
) -> Ints:
    """ONNX Runtime reads membership sets by node index, and the reference evaluator in preorder."""
    order, stack = [], roots[::-1].tolist()
    while stack:
        order.append(node := stack.pop())
        stack += [child for child in (if_false[node], if_true[node]) if not is_leaf[child]]
    return np.array(order, np.int64)


def _build_membership_values(subsets: list[Ints]) -> Floats:
    """Concatenate the category codes of `subsets`, NaN-terminated. ONNX forbids an empty set."""
    return np.concatenate(
        [np.append(codes + FIRST_CODE if len(codes) else _NO_CODE, np.nan) for codes in subsets]
    )


def _to_int_list(flags: NDArray[np.bool_]) -> list[int]:
    return flags.astype(np.int64).tolist()
