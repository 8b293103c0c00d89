"""The statistics of each root-to-node path that TreeSHAP needs. They do not depend on X."""

import numpy as np

from boostkit.model.node_statistics import (
    compute_cover_fractions,
    compute_output_means,
    group_nodes_by_depth,
)
from boostkit.runtime.array_types import Floats, Floats2D, Ints
from boostkit.runtime.workspace import Workspace
from boostkit.trees.forest import Forest


class PathStatistics(Workspace):
    """Per-node arrays.

    `previous_node` is the nearest ancestor whose parent splits on the same feature as the node's
    parent, or −1. `fraction` is the node's cover fraction, and `z` is defined in `tree_shap`.
    """

    previous_node: Ints
    fraction: Floats
    z: Floats
    means: Floats2D
    # The number of quadrature points by tree, and the points and their weights by that number.
    n_points: Ints
    points: Floats2D
    point_weights: Floats2D


def compute_path_statistics(forest: Forest, features: Ints) -> PathStatistics:
    """`features` identifies the column or the projection that each split tests."""
    n_nodes, fraction = len(forest.column), compute_cover_fractions(forest)
    parent, previous_node = np.full((2, n_nodes), -1)
    z, n_columns = fraction.copy(), np.zeros(n_nodes, np.int64)
    for depth, splits in enumerate(group_nodes_by_depth(forest)):
        matches, ancestors = np.full(len(splits), -1), splits
        for _ in range(depth):
            is_same = features[parent[ancestors]] == features[splits]
            matches, ancestors = (
                np.where(is_same & (matches < 0), ancestors, matches),
                parent[ancestors],
            )
        for children in (forest.child[splits], forest.child[splits] + 1):
            parent[children], previous_node[children] = splits, matches
            z[children] *= np.where(matches < 0, 1.0, z[matches])
            n_columns[children] = n_columns[splits] + (matches < 0)
    n_points = (np.maximum.reduceat(n_columns, forest.roots[:-1]) + 1) // 2
    max_points = int(n_points.max(initial=0))
    points, weights = np.zeros((2, max_points + 1, max_points))
    for count in np.unique(n_points[n_points > 0]):
        abscissas, weight = np.polynomial.legendre.leggauss(count)
        points[count, :count], weights[count, :count] = (abscissas + 1) / 2, weight / 2
    return PathStatistics(
        previous_node=previous_node,
        fraction=fraction,
        z=z,
        means=compute_output_means(forest),
        n_points=n_points,
        points=points,
        point_weights=weights,
    )
