"""Categorical split search: the best subset of categories, with a penalty for its freedom.

Among the C(n, m) ways to choose m of n categories, one gains about 2 ln C(n, m) times as much as a
random split by chance alone. So a split keeps only the part of its gain that exceeds such a
penalty. A column of ids never pays it, and the unit does not depend on the scale of the weights.
"""

import math

import numpy as np

from boostkit.runtime.array_ops import clear, find_max, sort_by_key
from boostkit.runtime.array_types import Floats, Ints
from boostkit.runtime.jit import allocating, inlined, kernel, lazy
from boostkit.splits.category_ordering import load_categories
from boostkit.splits.category_state import (
    MAX_EXACT_CATEGORIES,
    PENALTY_FACTOR,
    compute_penalized_log_subsets,
)
from boostkit.splits.criteria import EXPONENTIAL, SQUARED_ERROR
from boostkit.splits.feature_histogram import get_tie_lower_bound, sum_weights
from boostkit.splits.gain_scan import INVALID_GAIN, NO_BOUNDS, scan_split_gains
from boostkit.splits.splitter_state import (
    BASE_SUMS,
    COLUMN_SUMS,
    DEFAULT_LEFT,
    ENTRY_GRADIENT,
    ENTRY_SIZE,
    ENTRY_WEIGHT,
    GAIN,
    IS_CATEGORICAL,
    LISTED_START,
    LISTED_STOP,
    MISSING_LEFT,
    N_LEFT_IN_BIN,
    PRINCIPAL_DIRECTION,
    SPLIT_COLUMN,
    THRESHOLD,
    Splitter,
    get_channel_buffer,
    get_histogram_buffer,
    get_scan_buffer,
)
from boostkit.splits.threshold_budget import (
    CURRENT,
    NO_GROUP,
    compute_discount,
    discount_gain,
    get_groups,
    has_budget,
)


@lazy
@allocating
def scan_categories(splitter: Splitter, thread: int, column: int) -> tuple[float, int, int]:
    """Set GAIN[i] for sending i entries left.

    Returns the best gain, the number of categories and, with `max_thresholds`, the one group that
    the split may divide.
    """
    budget, best_group = splitter.budget, NO_GROUP
    best_gain, n_categories = _scan_subsets(splitter, thread, column, best_group)
    if budget.max_thresholds and has_budget(budget, column):
        groups = get_groups(budget, CURRENT, column)
        for group in range(len(groups)):
            if groups[group] == group:
                gain = _scan_subsets(splitter, thread, column, group)[0]
                if gain >= 0.0 and get_tie_lower_bound(splitter, gain) > best_gain:
                    best_gain, best_group = gain, group
        best_gain, n_categories = _scan_subsets(splitter, thread, column, best_group)
    return best_gain, n_categories, best_group


@allocating
def _scan_subsets(
    splitter: Splitter, thread: int, column: int, open_group: int
) -> tuple[float, int]:
    n_categories, n_entries = load_categories(splitter, thread, column, open_group)
    if n_entries == 0:
        return INVALID_GAIN, n_categories
    base = get_channel_buffer(splitter, thread, BASE_SUMS)
    sums = get_histogram_buffer(splitter, thread, COLUMN_SUMS)
    clear(base)
    scan_split_gains(splitter, thread, sums, n_entries, base, NO_BOUNDS, 0)
    gains = get_scan_buffer(splitter, thread, GAIN)[:n_entries]
    gains[0] = INVALID_GAIN
    # Existing groups paid the penalty when they were formed.
    has_fixed_groups = splitter.budget.max_thresholds > 0 and open_group == NO_GROUP
    if n_categories > MAX_EXACT_CATEGORIES and not has_fixed_groups:
        _penalize_gains(splitter, thread, n_categories, gains)
    if open_group != NO_GROUP:
        discount = compute_discount(splitter.budget, column)
        for i in range(n_entries):
            gains[i] = discount_gain(gains[i], splitter.unsplit_gain, discount)
    return find_max(gains), n_categories


@kernel
def _penalize_gains(splitter: Splitter, thread: int, n_categories: int, gains: Floats) -> None:
    log_factorials = splitter.categories.log_factorials
    sizes = get_scan_buffer(splitter, thread, ENTRY_SIZE)
    weights = get_scan_buffer(splitter, thread, ENTRY_WEIGHT)
    gradients = get_scan_buffer(splitter, thread, ENTRY_GRADIENT)
    node_weight, variance = (
        sum_weights(splitter, splitter.totals, 0),
        _get_variance(splitter, thread),
    )
    is_quadratic = splitter.criterion in (SQUARED_ERROR, EXPONENTIAL)
    n_left, left_weight, left_gradient = 0, 0.0, 0.0
    for i in range(1, len(gains)):
        n_left, left_weight = n_left + int(sizes[i - 1]), left_weight + weights[i - 1]
        left_gradient += gradients[i - 1]
        log_subsets = compute_penalized_log_subsets(log_factorials, n_categories, n_left)
        if n_left in (0, n_categories):
            gains[i] = INVALID_GAIN
        elif log_subsets > 0.0:
            left_variance = variance * left_weight * (1.0 - left_weight / node_weight)
            fraction = 1.0 - PENALTY_FACTOR * log_subsets * left_variance / left_gradient**2
            improvement = gains[i] - splitter.unsplit_gain
            if fraction > 0.0 and improvement > 0.0:
                fraction = min(fraction if is_quadratic else math.sqrt(fraction), 1.0)
                gains[i] = splitter.unsplit_gain + improvement * fraction
            else:
                gains[i] = INVALID_GAIN


@inlined
def _get_variance(splitter: Splitter, thread: int) -> float:
    """Return the variance of the projected gradient of random rows, per unit of their weight."""
    search, variance = splitter.categories, 0.0
    direction = get_channel_buffer(splitter, thread, PRINCIPAL_DIRECTION)
    for output in range(splitter.task.n_outputs):
        variance += direction[output] ** 2 * search.squared_sums[output]
    return variance / search.root_weight * (search.root_radius / splitter.task.radius) ** 2


@lazy
@allocating
def resolve_category_split(splitter: Splitter, column: int, min_gain: float, split: Floats) -> bool:
    """Write the column's first split that reaches `min_gain`, as a default side and a code list.

    The default side is that of the rare categories or, if the node has none, the side with more
    weight of categories. Categories that the node lacks, and unseen ones, take it too.
    """
    search, (_, n, open_group) = splitter.categories, scan_categories(splitter, 0, column)
    bins, entries, weights = search.occupied_bins[0], search.entries[0], search.weights[0]
    gains, n_left_entries = get_scan_buffer(splitter, 0, GAIN), 1
    while gains[n_left_entries] < min_gain:
        n_left_entries += 1
    missing_bin, tolerance = search.n_categories[column] + 1, 2.0 * splitter.tie_tolerance
    left_excess, missing_side, rare_side = 0.0, -1, -1
    for i in range(n):
        goes_left = entries[i] < n_left_entries
        if bins[i] == missing_bin:
            missing_side = goes_left
        else:
            left_excess += weights[i] if goes_left else -weights[i]
            rare_side = goes_left if bins[i] == 0 else rare_side
    default_left = rare_side == 1 if rare_side >= 0 else left_excess > tolerance

    codes, n_codes = np.empty(missing_bin if splitter.budget.max_thresholds else n, np.int64), 0
    if splitter.budget.max_thresholds:
        sides = _assign_group_sides(splitter, column, open_group, n, n_left_entries, default_left)
        default_left = sides[0] == 1
        for bin_index in range(1, missing_bin):
            codes[n_codes] = bin_index - 1
            n_codes += sides[bin_index] != sides[0]
    else:
        for i in range(n):
            codes[np.uint64(n_codes)] = np.int64(bins[i]) - 1
            n_codes += (bins[i] != missing_bin) & ((entries[i] < n_left_entries) != default_left)
    listed = search.listed_codes[search.n_listed : search.n_listed + n_codes]
    if len(listed) < n_codes:
        return False
    for i in range(n_codes):
        listed[i] = codes[i]
    if splitter.histogram_index < 0:
        sort_by_key(codes[:n_codes], listed)
    split[LISTED_START], split[LISTED_STOP] = search.n_listed, search.n_listed + n_codes
    search.n_listed += n_codes
    split[SPLIT_COLUMN], split[IS_CATEGORICAL], split[DEFAULT_LEFT] = column, 1.0, default_left
    split[MISSING_LEFT] = missing_side if missing_side >= 0 else left_excess > tolerance
    split[THRESHOLD] = split[N_LEFT_IN_BIN] = 0.0
    return True


@allocating
def _assign_group_sides(
    splitter: Splitter,
    column: int,
    open_group: int,
    n: int,
    n_left_entries: int,
    default_left: bool,
) -> Ints:
    """Return 1 for each bin that goes left. A category that the node lacks stays with its group.

    In `open_group` it takes the side of the rare categories, or else the side with more weight.
    """
    search, groups = splitter.categories, get_groups(splitter.budget, CURRENT, column)
    sides, left_excess = np.empty(len(groups), np.int64), 0.0
    for bin_index in range(len(groups)):
        sides[bin_index] = -1
    for i in range(n):
        bin_index, goes_left = search.occupied_bins[0, i], search.entries[0, i] < n_left_entries
        if bin_index < len(groups):
            sides[bin_index] = goes_left
            if groups[bin_index] == open_group:
                left_excess += search.weights[0, i] if goes_left else -search.weights[0, i]
    open_left = left_excess > 2.0 * splitter.tie_tolerance
    open_left = sides[0] == 1 if open_group == 0 and sides[0] >= 0 else open_left
    for bin_index in range(len(groups)):
        group = groups[bin_index]
        if sides[bin_index] < 0:
            group_left = sides[group] == 1 if group < bin_index else default_left
            sides[bin_index] = open_left if group == open_group else group_left
    return sides
