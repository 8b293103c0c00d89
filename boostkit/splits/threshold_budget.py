"""The state of `max_thresholds`: the thresholds and category groups that each column has used.

A split that needs no new threshold or group is free. Any other is allowed only while its column
has budget, and its gain is discounted, so that the budget is not spent on near-duplicates.
"""

import math

import numpy as np

from boostkit.data.binned_dataset import Bins
from boostkit.runtime.array_ops import copy_into
from boostkit.runtime.array_types import Floats, Floats2D, Indices, Ints, Ints2D
from boostkit.runtime.jit import allocating, inlined, kernel, viewing
from boostkit.runtime.workspace import Workspace
from boostkit.splits.criteria import EXPONENTIAL, SQUARED_ERROR

# A new threshold's loss reduction is multiplied by the column's unspent fraction of the budget, to
# this power. A constant discount would also delay each column's first threshold, which is no waste.
_DISCOUNT_EXPONENT = 1.5
# The versions of the state: after the accepted rounds, and with the current tree's open splits too.
COMMITTED, CURRENT = range(2)
# As the group that a categorical split may divide: none.
NO_GROUP = -1


class ThresholdBudget(Workspace):
    """`n_used`, `thresholds` and `groups` have one row for each version of the state."""

    # 0 if there is no limit.
    max_thresholds: int
    discount_exponent: float
    # Per column: the number of thresholds, or of category groups less one.
    n_used: Ints2D
    # Per column: the index of its first bin in `thresholds` and `groups`.
    offsets: Ints
    # Per numeric bin: the threshold in use between it and the next bin, or NaN.
    thresholds: Floats2D
    # Per categorical bin but the missing one: the lowest bin index of its group.
    groups: Ints2D


def create_threshold_budget(
    bins: Bins, max_thresholds: int | None, criterion: int
) -> ThresholdBudget:
    offsets = np.zeros(1, np.int64)
    if max_thresholds:
        n_categories = bins.table.schema.n_unordered_categories
        sizes = np.where(bins.table.is_categorical, n_categories + 1, bins.n_bins)
        offsets = np.append(offsets, np.cumsum(sizes))
    # An error criterion's gain is an edge, and the loss decreases by the square of the edge.
    is_edge = criterion not in (SQUARED_ERROR, EXPONENTIAL)
    return ThresholdBudget(
        max_thresholds=max_thresholds or 0,
        discount_exponent=_DISCOUNT_EXPONENT / (2.0 if is_edge else 1.0),
        n_used=np.zeros((2, len(offsets) - 1), np.int64),
        offsets=offsets,
        thresholds=np.full((2, offsets[-1]), math.nan),
        groups=np.zeros((2, offsets[-1]), np.int64),
    )


@inlined
def has_budget(budget: ThresholdBudget, column: int) -> bool:
    return budget.n_used[CURRENT, column] < budget.max_thresholds


@inlined
def compute_discount(budget: ThresholdBudget, column: int) -> float:
    return (
        1.0 - budget.n_used[CURRENT, column] / budget.max_thresholds
    ) ** budget.discount_exponent


@inlined
def discount_gain(gain: float, unsplit_gain: float, discount: float) -> float:
    """Return the gain with which a split that spends budget competes."""
    return min(gain, unsplit_gain + (gain - unsplit_gain) * discount)


@viewing
def get_thresholds(budget: ThresholdBudget, version: int, column: int) -> Floats:
    return budget.thresholds[version, budget.offsets[column] : budget.offsets[column + 1]]


@viewing
def get_groups(budget: ThresholdBudget, version: int, column: int) -> Ints:
    return budget.groups[version, budget.offsets[column] : budget.offsets[column + 1]]


@kernel
def find_used_boundary(budget: ThresholdBudget, column: int, first_bin: int, next_bin: int) -> int:
    """Return a bin in [first_bin, next_bin) that a threshold in use follows, or else -1."""
    for bin_index in range(first_bin, next_bin):
        if not math.isnan(budget.thresholds[CURRENT, budget.offsets[column] + bin_index]):
            return bin_index
    return -1


@kernel
def record_threshold(
    budget: ThresholdBudget, version: int, column: int, bin_index: int, threshold: float
) -> None:
    """Charge a new threshold. An infinite one only separates missing values, and is free."""
    thresholds = get_thresholds(budget, version, column)
    if threshold < math.inf and math.isnan(thresholds[bin_index]):
        thresholds[bin_index] = threshold
        budget.n_used[version, column] += 1


@allocating
def record_subset(budget: ThresholdBudget, version: int, column: int, codes: Indices) -> None:
    """Divide and charge each group that has categories both in and outside `codes`."""
    groups = get_groups(budget, version, column)
    is_listed, new_groups = np.empty(len(groups), np.int64), np.empty(len(groups), np.int64)
    for bin_index in range(len(groups)):
        is_listed[bin_index], new_groups[bin_index] = 0, NO_GROUP
    for code in codes:
        is_listed[code + 1] = 1
    for bin_index in range(len(groups)):
        group = groups[bin_index]
        if is_listed[bin_index] != is_listed[group]:
            if new_groups[group] == NO_GROUP:
                new_groups[group] = bin_index
                budget.n_used[version, column] += 1
            groups[bin_index] = new_groups[group]


@kernel
def reset_current_state(budget: ThresholdBudget) -> None:
    copy_into(budget.n_used[CURRENT], budget.n_used[COMMITTED])
    copy_into(budget.thresholds[CURRENT], budget.thresholds[COMMITTED])
    copy_into(budget.groups[CURRENT], budget.groups[COMMITTED])


@kernel
def merge_group_sums(groups: Ints, open_group: int, sums: Floats, width: int) -> None:
    """Move the sums of each group but `open_group` to its lowest bin, so that no split cuts it."""
    for bin_index in range(len(groups)):
        group = groups[bin_index]
        for channel in range(width if group != bin_index and group != open_group else 0):
            sums[group * width + channel] += sums[bin_index * width + channel]
            sums[bin_index * width + channel] = 0.0
