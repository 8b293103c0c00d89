"""Assign pooled histograms to tree nodes, by histogram building or histogram subtraction."""

from boostkit.learners.grower import (
    HISTOGRAM,
    ROOT_HISTOGRAM,
    SOURCE_WEIGHT,
    START,
    STOP,
    Grower,
)
from boostkit.runtime.array_types import Floats
from boostkit.runtime.jit import inlined, kernel
from boostkit.splits.feature_histogram import sum_weights
from boostkit.splits.histogram import subtract_histogram
from boostkit.splits.histogram_builder import build_histogram
from boostkit.trees.packed_tree import CHILD

# If the source weight exceeds a subtracted histogram's by this ratio, too many digits cancel.
_MAX_CANCELLATION_RATIO = 1000.0


@inlined
def release_histogram(grower: Grower, histogram: int) -> None:
    if histogram > ROOT_HISTOGRAM:
        grower.free_histograms[grower.n_free] = histogram
        grower.n_free += 1


@kernel
def _acquire_histogram(grower: Grower) -> int:
    """Return a free histogram index. If the pool is exhausted, evict an open node's histogram."""
    for i in range(grower.n_open):
        node = grower.nodes[grower.open_nodes[i]]
        if grower.n_free:
            break
        release_histogram(grower, int(node[HISTOGRAM]))
        node[HISTOGRAM] = -1.0
    grower.n_free -= 1
    return grower.free_histograms[grower.n_free]


@kernel
def build_node_histogram(grower: Grower, node: Floats) -> None:
    histograms = grower.splitter.histograms
    if node[HISTOGRAM] < 0:
        node[HISTOGRAM] = _acquire_histogram(grower)
    build_histogram(histograms, int(node[HISTOGRAM]), int(node[START]), int(node[STOP]), -1)
    node[SOURCE_WEIGHT] = _get_node_weight(grower, node)


@inlined
def _get_node_weight(grower: Grower, node: Floats) -> float:
    histograms = grower.splitter.histograms
    return sum_weights(
        grower.splitter, histograms.buffer[int(node[HISTOGRAM]), -histograms.width :], 0
    )


@kernel
def build_child_histograms(grower: Grower, parent: int) -> None:
    """Build the smaller child's histogram, and get the larger's by histogram subtraction."""
    node = grower.nodes[parent]
    small, large = grower.nodes[int(node[CHILD])], grower.nodes[int(node[CHILD]) + 1]
    if small[STOP] - small[START] > large[STOP] - large[START]:
        small, large = large, small
    parent_histogram = int(node[HISTOGRAM])
    if large[STOP] - large[START] < grower.min_histogram_rows:
        release_histogram(grower, parent_histogram)
        return
    build_node_histogram(grower, small)
    if parent_histogram >= 0:
        # The root's histogram is kept, for the next round to update.
        large[HISTOGRAM] = (
            _acquire_histogram(grower) if parent_histogram == ROOT_HISTOGRAM else parent_histogram
        )
        large[SOURCE_WEIGHT] = node[SOURCE_WEIGHT]
        subtract_histogram(
            grower.splitter.histograms,
            int(large[HISTOGRAM]),
            parent_histogram,
            int(small[HISTOGRAM]),
        )
    if (
        parent_histogram < 0
        or _get_node_weight(grower, large) * _MAX_CANCELLATION_RATIO < large[SOURCE_WEIGHT]
    ):
        build_node_histogram(grower, large)
