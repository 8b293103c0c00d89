"""Random packed trees with subset splits, and a plain NumPy traversal of their description."""

import numpy as np

from boostkit.model.ensemble import TreeEnsemble
from boostkit.trees.packed_tree import DEFAULT_LEFT_LIST, DEFAULT_RIGHT_LIST, LEAF


def create_random_tree(rng, schema, depth, n_outputs, max_listed):
    """Return a complete tree as (splits, leaf values), with its nodes in heap order."""
    splits = []
    for column in rng.integers(0, schema.n_columns, 2**depth - 1):
        n_levels = len(schema.categories.get(column, ()))
        codes = None
        if schema.is_unordered[column]:
            codes = np.unique(rng.integers(0, n_levels, rng.integers(0, max_listed + 1)))
        threshold = 0.0 if codes is not None else rng.normal() + n_levels / 2
        splits.append((column, threshold, rng.random() < 0.5, rng.random() < 0.5, codes))
    return splits, rng.normal(size=(2**depth, n_outputs))


def create_random_ensemble(rng, schema, depths, n_outputs=1, max_listed=40):
    """Return an ensemble, and the trees that it was packed from."""
    trees = [create_random_tree(rng, schema, depth, n_outputs, max_listed) for depth in depths]
    packed = []
    for splits, values in trees:
        nodes, extras = [], []
        for node, (column, threshold, missing_left, default_left, codes) in enumerate(splits):
            extra = -1 if codes is None else len(extras)
            nodes += [column, threshold, missing_left, 2 * node + 1, 1, extra]
            if codes is not None:
                form = DEFAULT_LEFT_LIST if default_left else DEFAULT_RIGHT_LIST
                extras += [form, len(codes), *codes.tolist()]
        for leaf in range(len(values)):
            nodes += [LEAF, 0, 0, leaf, 1, -1]
        header = [2 * len(values) - 1, *values.shape]
        packed.append(np.concatenate([header, nodes, values.ravel(), extras]))
    starts, alphas = np.cumsum([0, *map(len, packed)]), rng.random(len(trees))
    return TreeEnsemble(schema, n_outputs, alphas, np.concatenate(packed), starts), trees


def traverse_tree(tree, matrix):
    splits, values = tree
    nodes = np.zeros(len(matrix), int)
    for node, (column, threshold, missing_left, default_left, codes) in enumerate(splits):
        if len(rows := np.flatnonzero(nodes == node)):
            x = matrix[rows, column]
            goes_left = x <= threshold if codes is None else np.isin(x, codes) != default_left
            nodes[rows] = 2 * node + 2 - np.where(np.isnan(x), missing_left, goes_left)
    return values[nodes - len(splits)]


def create_code_matrix(rng, schema, n_rows):
    """Return normal numbers and category codes, with OTHER_CODE and NaN among them."""
    matrix = rng.normal(size=(n_rows, schema.n_columns))
    for column, levels in schema.categories.items():
        matrix[:, column] = rng.integers(0, len(levels), n_rows)
        if column not in schema.ordered:
            matrix[rng.random(n_rows) < 0.1, column] = -1
    matrix[rng.random(matrix.shape) < 0.1] = np.nan
    return matrix
