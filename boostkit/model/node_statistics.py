"""Per-node statistics of a forest, under the initial weights of the training rows."""

from collections.abc import Iterator

import numpy as np

from boostkit.runtime.array_types import Floats, Floats2D, Ints
from boostkit.trees.forest import Forest
from boostkit.trees.packed_tree import LEAF


def get_node_tree_indices(forest: Forest) -> Ints:
    return np.repeat(np.arange(len(forest.roots) - 1), np.diff(forest.roots))


def group_nodes_by_depth(forest: Forest) -> Iterator[Ints]:
    """Yield the split nodes of all trees, one depth at a time."""
    nodes = forest.roots[:-1]
    while len(splits := nodes[forest.column[nodes] != LEAF]):
        yield splits
        nodes = np.concatenate([forest.child[splits], forest.child[splits] + 1])


def compute_cover_fractions(forest: Forest) -> Floats:
    """Return each node's fraction of its parent's cover, or 0.5 if that cover is 0."""
    left_children = forest.child[forest.column != LEAF]
    parent_cover, fractions = (
        forest.cover[left_children] + forest.cover[left_children + 1],
        np.ones(len(forest.cover)),
    )
    for children in (left_children, left_children + 1):
        fractions[children] = np.divide(
            forest.cover[children],
            parent_cover,
            out=np.full(len(parent_cover), 0.5),
            where=parent_cover > 0,
        )
    return fractions


def compute_output_means(forest: Forest) -> Floats2D:
    """The mean of the outputs below each node."""
    is_leaf, fractions = forest.column == LEAF, compute_cover_fractions(forest)
    means = np.zeros((len(is_leaf), forest.values.shape[1]))
    means[is_leaf] = forest.values[forest.child[is_leaf]]
    for splits in reversed(list(group_nodes_by_depth(forest))):
        left, right = forest.child[splits], forest.child[splits] + 1
        # In this form, equal sides give exactly their value.
        means[splits] = means[left] + fractions[right, None] * (means[right] - means[left])
    return means


def compute_split_distances(forest: Forest) -> Floats:
    """For each node, the RMS distance between an output on its left and one on its right."""
    means, fractions = compute_output_means(forest), compute_cover_fractions(forest)
    deviations, distances = np.zeros((2, len(means)))
    for splits in reversed(list(group_nodes_by_depth(forest))):
        left, right = forest.child[splits], forest.child[splits] + 1
        # Squares would overflow for a y beyond 1e154, and underflow below 1e-154.
        gaps = np.hypot.reduce(means[right] - means[left], axis=1, initial=0.0)
        terms = np.array([deviations[left], deviations[right], gaps])
        weights = [fractions[left], fractions[right], fractions[left] * fractions[right]]
        deviations[splits] = np.hypot.reduce(np.sqrt(weights) * terms)
        distances[splits] = np.hypot.reduce(terms)
    return distances
