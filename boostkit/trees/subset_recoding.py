"""Rewrite the code lists of a forest's subset splits, without changing any category's side."""

from collections.abc import Mapping

import numpy as np

from boostkit.data.schema import OTHER_CODE, Schema
from boostkit.runtime.array_types import Ints
from boostkit.runtime.limits import MAX_CATEGORIES
from boostkit.trees.forest import Forest, compute_offsets, concatenate_ranges


def renumber_codes(forest: Forest, code_maps: Mapping[int, Ints]) -> Forest:
    """Replace each listed code of a column in `code_maps` with code_maps[column][code].

    A code that is mapped to OTHER_CODE, or is beyond its map, is no longer listed.
    """
    nodes = forest.find_subset_splits()
    splits, codes = forest.gather_listed_codes(nodes)
    for column, indices in group_by_column(forest.column[nodes][splits]).items():
        if column in code_maps:
            code_map = np.append(code_maps[column], OTHER_CODE)
            codes[indices] = code_map.take(codes[indices], mode="clip")
    return _replace_lists(forest, (splits * MAX_CATEGORIES + codes)[codes != OTHER_CODE])


def align_defaults_with_missing(forest: Forest, schema: Schema) -> Forest:
    """Make the missing side of each subset split on an unordered column its default side."""
    nodes = forest.find_subset_splits()
    columns, default_left = forest.column[nodes], forest.subset_default_left
    is_flipped = (default_left != forest.missing_left[nodes]) & schema.is_unordered[columns]
    splits, codes = forest.gather_listed_codes(nodes)
    counts = schema.n_unordered_categories[columns] * is_flipped
    flipped_keys = concatenate_ranges(np.arange(len(nodes)) * MAX_CATEGORIES, counts)
    keys = np.setxor1d(splits * MAX_CATEGORIES + codes, flipped_keys, assume_unique=True)
    return _replace_lists(forest, keys)._replace(subset_default_left=default_left ^ is_flipped)


def group_by_column(columns: Ints) -> dict[int, Ints]:
    """Return, for each distinct value of `columns`, the indices at which it occurs."""
    order = np.argsort(columns, kind="stable")
    starts = np.flatnonzero(np.diff(columns[order], prepend=-1))
    return dict(zip(columns[order[starts]].tolist(), np.split(order, starts)[1:], strict=True))


def _replace_lists(forest: Forest, keys: Ints) -> Forest:
    """Set the listed codes from `keys`, each of which is subset index · MAX_CATEGORIES + code."""
    subsets, codes = np.divmod(np.sort(keys), MAX_CATEGORIES)
    sizes = np.bincount(subsets, minlength=len(forest.subset_default_left))
    return forest._replace(subset_starts=compute_offsets(sizes), subset_codes=codes)
