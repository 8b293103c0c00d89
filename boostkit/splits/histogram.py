"""The histogram pool, and histogram subtraction (parent minus sibling)."""

import math

import numpy as np

from boostkit.contract.leaf_statistics import add_row
from boostkit.contract.task import Task
from boostkit.data.binned_dataset import Bins
from boostkit.runtime.array_ops import allocate_aligned, copy_into
from boostkit.runtime.array_types import Bytes, Floats, Floats2D, Indices
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import get_python_function, inlined, kernel
from boostkit.runtime.limits import require_room
from boostkit.runtime.thread_pool import share, span
from boostkit.runtime.workspace import Workspace

_MAX_CHUNKS = 16
_MAX_POOL_BYTES = 256 << 20


class HistogramPool(Workspace):
    """buffer[k] is a histogram: `width` sums per bin, the task's channels and then any count."""

    bins: Bins
    task: Task
    has_counts: bool
    width: int
    # Whether each row adds to one channel only. Counts then need a separate pass.
    single_channel: bool
    # Row weights are clipped to this value.
    max_weight: float = math.inf
    buffer: Floats2D
    # The same memory, flat and padded so that a vector load at the last bin stays in bounds.
    padded_buffer: Floats
    partials: Floats2D
    rows: Indices

    # An incremental update multiplies by `channel_scales`, then adds the rows of the selected
    # leaves times `leaf_scales`.
    channel_scales: Floats
    is_selected: Bytes
    # The selected leaf if there is exactly one, as after a stump; otherwise -1.
    only_selected_leaf: int = -1
    leaf_scales: Floats2D

    output_index: int = 0
    parent_index: int = 0
    sibling_index: int = 0
    start: int = 0
    stop: int = 0
    is_update: bool = False
    n_chunks: int = 0
    n_groups: int = 0


def _allocate_aligned(size: int) -> Floats:
    return get_python_function(allocate_aligned)(1, size).reshape(size)


def create_histogram_pool(
    bins: Bins, task: Task, has_counts: bool, n_requested: int
) -> HistogramPool:
    """Allocate `n_requested` histograms, limited by _MAX_POOL_BYTES to no fewer than three."""
    width = (task.n_channels + has_counts + 1) // 2 * 2
    size, n_rows = bins.n_histogram_bins * width, len(task.leaves)
    require_room("a histogram of every bin and class", 8 * size, "use fewer columns or classes")
    max_histograms = _MAX_POOL_BYTES // (8 * size)
    n_stored = min(n_requested, max(max_histograms, 3))
    n_partials = min(_MAX_CHUNKS - 1, max_histograms)
    padded_buffer = _allocate_aligned(n_stored * size + 16)
    return HistogramPool(
        bins=bins,
        task=task,
        has_counts=has_counts,
        width=width,
        single_channel=task.by_label,
        buffer=padded_buffer[:-16].reshape(n_stored, size),
        padded_buffer=padded_buffer,
        partials=_allocate_aligned(n_partials * size).reshape(n_partials, size),
        rows=np.arange(n_rows, dtype=np.uint32),
        channel_scales=np.ones(width),
        is_selected=np.zeros(len(task.values), np.uint8),
        leaf_scales=np.empty((len(task.values), width)),
    )


@inlined
def accumulate_row(histograms: HistogramPool, row: int, sums: Floats, offset: int) -> None:
    """Add one row to the `width` sums that start at sums[offset]."""
    task = histograms.task
    if task.by_label:
        sums[offset + task.labels[row]] += min(task.weights[row, 0], histograms.max_weight)
    else:
        add_row(task, row, sums, offset)
    if histograms.has_counts:
        sums[offset + task.n_channels] += task.counts[row]


@kernel
def subtract_histogram(
    histograms: HistogramPool, output_index: int, parent_index: int, sibling_index: int
) -> None:
    """Histogram subtraction: buffer[output_index] = buffer[parent_index] − buffer[sibling_index].

    Threads divide the bins as they divide the columns, so each thread's bins stay in its cache.
    """
    histograms.output_index = output_index
    histograms.parent_index = parent_index
    histograms.sibling_index = sibling_index
    team, size = histograms.task.team, histograms.buffer.shape[1]
    share(team, job_addresses(_subtract_chunk, histograms), team.size, size // 2)


@kernel
def _subtract_chunk(histograms: HistogramPool, chunk: int, thread: int) -> None:
    buffer = histograms.buffer
    start, stop = span(buffer.shape[1], chunk, histograms.task.team.size)
    output = buffer[histograms.output_index, start:stop]
    sibling = buffer[histograms.sibling_index, start:]
    if histograms.parent_index != histograms.output_index:
        copy_into(output, buffer[histograms.parent_index, start:stop])
    for i in range(len(output)):
        output[i] -= sibling[i]
