"""Incremental update of the root histogram between boosting rounds.

Under the exponential loss, a round multiplies each weight by a factor that depends only on the
row's leaf and channel. The histogram is scaled by the factors of the leaves with the most rows, and
only the remaining rows are visited, to add the difference.
"""

import math

import numpy as np

from boostkit.runtime.array_types import Floats, Ints
from boostkit.runtime.jit import inlined, kernel
from boostkit.runtime.workspace import Workspace
from boostkit.splits.histogram import HistogramPool

# Scaling amplifies earlier rounding errors. These limits keep them well below the tie tolerance.
_MAX_ERROR_GROWTH = 16.0
_ROUNDING_PER_UPDATE = 1.0 / 32.0
_MAX_UPDATED_ROW_FRACTION = 0.75


class HistogramUpdater(Workspace):
    histograms: HistogramPool
    # Leaf count of the last hypothesis; 0 if the histogram does not match that round's weights.
    n_leaves: int = 0
    leaf_sizes: Ints
    error_growth: Floats
    # Upper bound on the change in any bin's CDF gap over all rounds so far.
    cdf_gap_growth: float = 0.0


def create_histogram_updater(histograms: HistogramPool) -> HistogramUpdater:
    return HistogramUpdater(
        histograms=histograms,
        leaf_sizes=np.zeros(len(histograms.task.values), np.int64),
        error_growth=np.ones(histograms.task.n_channels),
    )


@inlined
def _have_equal_factors(updater: HistogramUpdater, leaf: int, other_leaf: int) -> bool:
    factors = updater.histograms.task.factors
    for channel in range(factors.shape[1]):
        if factors[leaf, channel] != factors[other_leaf, channel]:
            return False
    return True


@kernel
def _select_differing_leaves(updater: HistogramUpdater, reference_leaf: int) -> tuple[int, int]:
    """Select leaves whose factors differ from the reference. Return their row count and largest."""
    n_selected, n_leaves, largest_leaf = 0, 0, reference_leaf
    for leaf in range(updater.n_leaves):
        is_selected = not _have_equal_factors(updater, leaf, reference_leaf)
        updater.histograms.is_selected[leaf] = is_selected
        if is_selected:
            n_selected, n_leaves = n_selected + updater.leaf_sizes[leaf], n_leaves + 1
            if (
                largest_leaf == reference_leaf
                or updater.leaf_sizes[leaf] > updater.leaf_sizes[largest_leaf]
            ):
                largest_leaf = leaf
    updater.histograms.only_selected_leaf = largest_leaf if n_leaves == 1 else -1
    return n_selected, largest_leaf


@kernel
def prepare_histogram_update(updater: HistogramUpdater) -> int:
    """Prepare the update. Return the number of rows that it visits, or -1 to rebuild."""
    histograms, task = updater.histograms, updater.histograms.task
    n_selected = -1
    if task.rescaled and updater.n_leaves:
        updater.cdf_gap_growth += _compute_cdf_gap_growth(updater)
        reference_leaf = 0
        for leaf in range(updater.n_leaves):
            reference_leaf = (
                leaf
                if updater.leaf_sizes[leaf] > updater.leaf_sizes[reference_leaf]
                else reference_leaf
            )
        n_selected, alternative_leaf = _select_differing_leaves(updater, reference_leaf)
        reference_leaf = (
            alternative_leaf
            if _select_differing_leaves(updater, alternative_leaf)[0] < n_selected
            else reference_leaf
        )
        n_selected = _select_differing_leaves(updater, reference_leaf)[0]
        if n_selected > _MAX_UPDATED_ROW_FRACTION * len(task.leaves):
            n_selected = -1
        for channel in range(task.n_channels):
            scale = histograms.channel_scales[channel] = task.factors[reference_leaf, channel]
            updater.error_growth[channel] = (
                scale * updater.error_growth[channel] + _ROUNDING_PER_UPDATE
            )
            n_selected = n_selected if updater.error_growth[channel] < _MAX_ERROR_GROWTH else -1
    else:
        updater.cdf_gap_growth += 1.0
    for leaf in range(updater.n_leaves if n_selected >= 0 else 0):
        for channel in range(histograms.width):
            factor = task.factors[leaf, channel] if channel < task.n_channels else 1.0
            histograms.leaf_scales[leaf, channel] = (
                1.0 - histograms.channel_scales[channel] / factor
            )
    for channel in range(task.n_channels if n_selected < 0 else 0):
        updater.error_growth[channel] = 1.0
    return n_selected


@inlined
def _compute_cdf_gap_growth(updater: HistogramUpdater) -> float:
    """Bound one round's change in a CDF gap: factors within a ratio R move each CDF by ≤ ¼ ln R."""
    factors, max_ratio = updater.histograms.task.factors, 1.0
    for channel in range(factors.shape[1]):
        min_factor = max_factor = factors[0, channel]
        for leaf in range(updater.n_leaves):
            min_factor = min(min_factor, factors[leaf, channel])
            max_factor = max(max_factor, factors[leaf, channel])
        max_ratio = max(max_ratio, max_factor / min_factor)
    return min(2 * 0.25 * math.log(max_ratio), 1.0)
