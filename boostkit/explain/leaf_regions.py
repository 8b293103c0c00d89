"""The values of each column that reach a leaf, for trees with at most two columns on a path."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boostkit.data.schema import OTHER_CODE, Schema
from boostkit.model.errors import NotExplainableError
from boostkit.model.node_statistics import compute_cover_fractions, group_nodes_by_depth
from boostkit.runtime.array_types import Flags, Floats, Ints, Ints2D
from boostkit.trees.category_routing import is_other_missing
from boostkit.trees.forest import Forest

# The region of a path that has no split on a column, which is the last entry of every array.
ALL_VALUES = -1


class Regions(NamedTuple):
    """Region i is the set of values of the column of node i's parent that can reach node i.

    Attributes:
        by_node: Shape (n_nodes, 2): a node's region in each column on its path, or ALL_VALUES.
        parent: The split that leads to the region.
        previous: The region that the split divides.
        depth: The depth of that split.
        lower, upper: In a numeric column, the region is lower < x <= upper. NaN is unbounded.
        fraction: The product of the cover fractions of the path's splits on the column.
    """

    by_node: Ints2D
    column: Ints
    parent: Ints
    previous: Ints
    depth: Ints
    lower: Floats
    upper: Floats
    has_missing: Flags
    fraction: Floats


def find_regions(forest: Forest, schema: Schema, learner_name: str) -> Regions:
    size, cover_fractions = len(forest.column) + 1, compute_cover_fractions(forest)
    column, parent, previous, depth = np.full((4, size), ALL_VALUES)
    by_node, (lower, upper) = np.full((size, 2), ALL_VALUES), np.full((2, size), math.nan)
    has_missing, fraction = np.ones(size, np.bool_), np.ones(size)
    for split_depth, splits in enumerate(group_nodes_by_depth(forest)):
        columns, threshold = forest.column[splits], forest.threshold[splits]
        is_usable = (column[by_node[splits]] == columns[:, None]) | (by_node[splits] == ALL_VALUES)
        if not (is_valid := is_usable.any(axis=1)).all():
            node = splits[np.argmin(is_valid)]
            names = [schema.names[index] for index in (*column[by_node[node]], forest.column[node])]
            raise NotExplainableError(
                f"a scorecard needs at most two columns on each path of a tree, but learner "
                f"{learner_name!r} made a path on {names}; fit stumps or trees of max_depth=2, or "
                "see contributions(X)"
            )
        slots = is_usable.argmax(axis=1)
        divided, left = by_node[splits, slots], forest.child[splits]
        for side in (0, 1):
            nodes = left + side
            by_node[nodes] = by_node[splits]
            by_node[nodes, slots] = nodes
            column[nodes], parent[nodes], previous[nodes] = columns, splits, divided
            depth[nodes], fraction[nodes] = split_depth, fraction[divided] * cover_fractions[nodes]
            has_missing[nodes] = has_missing[divided] & (forest.missing_left[splits] != side)
        lower[left], upper[left] = lower[divided], np.fmin(upper[divided], threshold)
        lower[left + 1], upper[left + 1] = np.fmax(lower[divided], threshold), upper[divided]
    return Regions(by_node, column, parent, previous, depth, lower, upper, has_missing, fraction)


def locate_intervals(regions: Regions, indices: Ints) -> tuple[Floats, Ints, Ints]:
    """Return these numeric regions' thresholds, and each one's range of the intervals between."""
    lower, upper = regions.lower[indices], regions.upper[indices]
    bounds = np.concatenate([lower, upper])
    # An infinite threshold only separates missing values from the rest.
    thresholds = np.unique(bounds[bounds < math.inf])
    starts = np.where(np.isnan(lower), 0, np.searchsorted(thresholds, lower) + 1)
    return thresholds, starts, np.maximum(np.searchsorted(thresholds, upper) + 1, starts)


def compute_category_masks(
    forest: Forest, schema: Schema, regions: Regions, column: int
) -> tuple[Ints, NDArray[np.uint8]]:
    """Return the sorted regions of a categorical column, and a row of packed bits for each.

    A row has one bit for each category code, then one for other values and one for missing values.
    """
    indices, n_codes = np.flatnonzero(regions.column == column), len(schema.categories[column])
    splits, split_rows = np.unique(regions.parent[indices], return_inverse=True)
    codes = np.append(np.arange(n_codes), OTHER_CODE)
    goes_left = np.zeros((len(splits), n_codes // 8 + 2), np.uint8)
    is_subset = forest.extra[splits] >= 0
    goes_left[is_subset] = 255 * forest.subset_default_left[forest.extra[splits[is_subset]], None]
    rows, listed = forest.gather_listed_codes(splits[is_subset])
    rows, listed = np.flatnonzero(is_subset)[rows[listed < n_codes]], listed[listed < n_codes]
    np.bitwise_xor.at(goes_left, (rows, listed >> 3), (128 >> (listed & 7)).astype(np.uint8))
    thresholds, inverse = np.unique(forest.threshold[splits[~is_subset]], return_inverse=True)
    threshold_masks = np.packbits(codes <= thresholds[:, None], axis=1)
    goes_left[~is_subset, : threshold_masks.shape[1]] = threshold_masks[inverse]
    for bit in range(n_codes + (not is_other_missing(schema, column)), n_codes + 2):
        byte, flag = goes_left[:, bit >> 3], np.uint8(128 >> (bit & 7))
        byte[:] = np.where(forest.missing_left[splits], byte | flag, byte & ~flag)
    masks = goes_left[split_rows]
    masks[indices != forest.child[regions.parent[indices]]] ^= 255
    previous, depths = regions.previous[indices], regions.depth[indices]
    for depth in np.unique(depths[previous != ALL_VALUES]):
        rows = np.flatnonzero((depths == depth) & (previous != ALL_VALUES))
        masks[rows] &= masks[np.searchsorted(indices, previous[rows])]
    return indices, masks
