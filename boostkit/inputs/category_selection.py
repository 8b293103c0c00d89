"""Select the levels that a schema lists. The selection does not depend on y.

Every level with a weighted row is listed, unless the column has so many single-observation levels
that they are ids. The statistics are additive over row partitions.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from boostkit.inputs.columns import factorize_objects
from boostkit.runtime.array_types import Ints
from boostkit.runtime.limits import MAX_CATEGORIES, require_at_most

# With more single-observation levels than this, a column's are pooled into OTHER_CODE.
MAX_SINGLE_LEVELS = 32
# A used column with at most this many levels keeps them all, so that rules can name both sides.
MAX_LOW_CARDINALITY = 32


class CategoryStatistics(NamedTuple):
    """The observation count of each distinct value. None is missing, and has a count of 0."""

    values: list[Any]
    counts: Ints


def merge_statistics(partitions: Sequence[CategoryStatistics]) -> CategoryStatistics:
    """Sum the counts by value."""
    if len(partitions) == 1:
        return partitions[0]
    values = list(itertools.chain.from_iterable(each.values for each in partitions))
    merged = factorize_objects(values, "")
    counts = np.concatenate([each.counts for each in partitions])
    return CategoryStatistics(
        merged.distinct, np.bincount(merged.positions, counts).astype(np.int64)
    )


def filter_levels(statistics: CategoryStatistics, min_count: int = 1) -> list[Any]:
    return list(itertools.compress(statistics.values, (statistics.counts >= min_count).tolist()))


def select_categories(statistics: CategoryStatistics, name: str) -> tuple[Any, ...]:
    """Return the levels to list, sorted by value."""
    has_ids = np.count_nonzero(statistics.counts == 1) > MAX_SINGLE_LEVELS
    levels = filter_levels(statistics, 2 if has_ids else 1)
    require_at_most(f"categories in column {name!r}", len(levels), MAX_CATEGORIES)
    return sort_levels(levels)


def sort_levels(levels: list[Any]) -> tuple[Any, ...]:
    """Sort by value, with text after the other types."""
    if len(set(map(type, levels))) == 1:
        return tuple(sorted(levels))
    return tuple(sorted(levels, key=lambda value: (isinstance(value, str), value)))
