"""Group each feature's thresholds, at most 254 per group, so that a bin index fits in a byte."""

import numpy as np

from boostkit.data.bin_search import EytzingerTables, create_eytzinger_tables
from boostkit.prediction.category_lookup import mark_group_starts
from boostkit.runtime.array_types import Floats, Ints
from boostkit.runtime.workspace import Workspace
from boostkit.trees.distinct_ranges import find_distinct_values

MISSING_BIN = 255
MAX_THRESHOLDS = MISSING_BIN - 1


class ThresholdGroups(Workspace):
    """Group k compares feature_rows[k] with the sorted thresholds[starts[k] : starts[k + 1]]."""

    feature_rows: Ints
    starts: Ints
    thresholds: Floats
    search_tables: EytzingerTables


def create_threshold_groups(
    feature_rows: Ints, split_thresholds: Floats
) -> tuple[ThresholdGroups, Ints, Ints]:
    """Return the groups, and each (feature row, threshold) pair's threshold and group index."""
    distinct, inverse = find_distinct_values(split_thresholds, feature_rows)
    values, value_indices = np.unique(split_thresholds[distinct], return_inverse=True)
    pairs, indices = np.unique(
        feature_rows[distinct] * len(values) + value_indices, return_inverse=True
    )
    feature_rows, value_indices = np.divmod(pairs, max(len(values), 1))
    is_first = mark_group_starts(feature_rows, MAX_THRESHOLDS)
    starts = np.append(np.flatnonzero(is_first), len(feature_rows))
    thresholds = values[value_indices]
    groups = ThresholdGroups(
        feature_rows=feature_rows[is_first],
        starts=starts,
        thresholds=thresholds,
        search_tables=create_eytzinger_tables(thresholds, starts[:-1], np.diff(starts)),
    )
    return groups, indices[inverse], (np.cumsum(is_first) - 1)[indices][inverse]
