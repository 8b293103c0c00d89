"""Workspace of the split search: the current node, per-thread buffers and the split record."""

import math

import numpy as np

from boostkit.contract.task import Task
from boostkit.data.bin_indices import BIN_MAX, BIN_MIN
from boostkit.data.binned_dataset import Bins
from boostkit.runtime.array_types import Bytes2D, Floats, Floats2D, Indices, Ints
from boostkit.runtime.jit import inlined, viewing
from boostkit.runtime.workspace import Workspace
from boostkit.splits.category_state import CategorySearch
from boostkit.splits.histogram import HistogramPool
from boostkit.splits.histogram_update import HistogramUpdater
from boostkit.splits.threshold_budget import ThresholdBudget

# Maximum entries per scan: a column's bins, or a batch of a bin's distinct values.
MAX_ENTRIES = 256
# Maximum total chunks when a few candidate columns are divided among the worker threads.
MAX_REFINE_CHUNKS = 32
# Per-thread scan buffers: one number per threshold or entry.
(
    LEFT_NEGATIVE,  # Prefix sums left of each threshold: negative weight,
    LEFT_POSITIVE,  # positive weight,
    LEFT_WEIGHT,  # total weight,
    LEFT_COUNT,  # row count,
    LEFT_CLASS_WEIGHT,  # and one class's weight.
    LEFT_MAJORITY,  # Weight of the majority class on each side.
    RIGHT_MAJORITY,
    GAIN,
    OUTPUT_GAIN,  # One output's term of GAIN.
    GAIN_BOUND,  # Upper bound on the gain inside each entry.
    INTERIOR_BOUND,  # One output's `compute_interior_bound`.
    SAVED_GAIN_BOUND,  # Copy of GAIN_BOUND that row scans do not overwrite.
    ENTRY_BIN,  # Bin index of each entry.
    ENTRY_OFFSET,  # Offset in COLUMN_SUMS of each bin index.
    ENTRY_SIZE,  # Number of categories in each entry,
    ENTRY_WEIGHT,  # their weight,
    ENTRY_GRADIENT,  # and their centered gradient.
    _N_SCAN_BUFFERS,
) = range(18)
# Per-thread histogram buffers, `width` sums per entry: a column's bins; a batch of distinct values.
COLUMN_SUMS, VALUE_SUMS, _N_HISTOGRAM_BUFFERS = range(3)
# Per-thread channel buffers: `width` numbers each.
(
    MISSING_SUMS,  # The bin of missing values.
    BASE_SUMS,  # Everything left of the first entry of a scan.
    RUNNING_SUMS,  # BASE_SUMS plus the rows scanned so far.
    LEFT_CLASS_SUMS,  # Class weights left of the current threshold.
    PRINCIPAL_DIRECTION,  # Projection that orders categories.
    GAIN_CUTOFF,  # One number: the thread's minimum gain that can still win or tie.
    _N_CHANNEL_BUFFERS,
) = range(7)

# Fields of a split record. A row goes left if its bin index is below SPLIT_BIN, or equal to it with
# a value ≤ THRESHOLD. If IS_CATEGORICAL, it goes to the side DEFAULT_LEFT, unless its code is in
# `categories.listed_codes[LISTED_START:LISTED_STOP]`.
# N_LEFT_IN_BIN counts the left rows of SPLIT_BIN, and is 0 for a split at a bin boundary.
(
    SPLIT_COLUMN,
    SPLIT_BIN,
    THRESHOLD,
    MISSING_LEFT,
    SPLIT_GAIN,
    N_LEFT_IN_BIN,
    IS_CATEGORICAL,
    DEFAULT_LEFT,
    LISTED_START,
    LISTED_STOP,
    SPLIT_SIZE,
) = range(11)


class Splitter(Workspace):
    histograms: HistogramPool
    updater: HistogramUpdater
    categories: CategorySearch
    budget: ThresholdBudget
    bins: Bins
    task: Task
    criterion: int
    min_count: float
    # The same minimum where there is no count channel, in units of `task.unit_weight`.
    min_weighted_count: float = 0.0
    l2_regularization: float = 0.0
    # Per column: +1 for a non-decreasing output, -1 for non-increasing, 0 for unconstrained.
    monotone_constraints: Ints
    columns: Ints
    n_columns: int

    # The current node: rows[start:stop]. `histogram_index` is -1 for a node with no histogram.
    start: int = 0
    stop: int = 0
    is_root: bool = True
    histogram_index: int = 0
    totals: Floats
    tie_tolerance: float = 0.0
    unsplit_gain: float = 0.0

    # Per column: the best gain so far, and an upper bound on the gains not yet computed.
    column_gain: Floats
    column_bound: Floats
    # Per column: a gain that some split, or the unsplit node, is guaranteed to reach.
    column_min_gain: Floats
    candidates: Ints
    n_chunks: int = 0
    chunks_per_candidate: int = 0
    chunk_gain: Floats
    # Per bin offset and missing side: the best gain inside the bin.
    interior_gain: Floats2D

    # Root bins are sorted lazily; `sorted_offsets` is -1 until then.
    sorted_offsets: Ints
    sorted_rows: Indices
    n_sorted: Ints
    # Per bin offset: the CDF gap (maximum distance between the CDFs of the bin's negative and
    # positive weight), minus the gap growth when it was measured.
    # It is -inf for a bin with one distinct value, which cannot be split.
    cdf_gaps: Floats

    scan_buffers: Floats2D
    histogram_buffers: Floats2D
    channel_buffers: Floats2D
    bin_index_buffers: Bytes2D


def create_splitter(
    updater: HistogramUpdater,
    categories: CategorySearch,
    budget: ThresholdBudget,
    criterion: int,
    min_count: float,
    monotone_constraints: Ints,
) -> Splitter:
    histograms = updater.histograms
    bins, width = histograms.bins, histograms.width
    n_columns, n_threads = len(bins.n_bins), histograms.task.team.size
    n_refinable = bins.n_histogram_bins if bins.exact else 0
    needs_bin_buffers = bins.table.is_sparse or len(bins.wide_bin_offsets)
    return Splitter(
        histograms=histograms,
        updater=updater,
        categories=categories,
        budget=budget,
        bins=bins,
        task=histograms.task,
        criterion=criterion,
        min_count=min_count,
        monotone_constraints=monotone_constraints,
        columns=np.arange(n_columns),
        n_columns=n_columns,
        totals=np.zeros(width),
        column_gain=np.empty(n_columns),
        column_bound=np.empty(n_columns),
        column_min_gain=np.empty(n_columns),
        candidates=np.empty(n_columns, np.int64),
        chunk_gain=np.empty(n_columns + MAX_REFINE_CHUNKS),
        interior_gain=np.empty((n_refinable, 2)),
        sorted_offsets=np.full(n_refinable, -1),
        sorted_rows=np.empty(len(bins.bin_indices.values) if bins.exact else 0, np.uint32),
        n_sorted=np.zeros(1, np.int64),
        cdf_gaps=_create_cdf_gaps(bins),
        scan_buffers=np.zeros((n_threads * _N_SCAN_BUFFERS, MAX_ENTRIES + 24)),
        histogram_buffers=np.empty((n_threads * _N_HISTOGRAM_BUFFERS, MAX_ENTRIES * width)),
        channel_buffers=np.zeros((n_threads * _N_CHANNEL_BUFFERS, width + 16)),
        bin_index_buffers=np.empty(
            (n_threads, bins.bin_indices.n_rows if needs_bin_buffers else 0), np.uint8
        ),
    )


def _create_cdf_gaps(bins: Bins) -> Floats:
    if not bins.exact:
        return np.empty(0)
    cdf_gaps = np.full(bins.n_histogram_bins + 16, -math.inf)
    statistics = bins.bin_indices.bin_statistics
    shifts = bins.bin_offsets - bins.bin_indices.first_bin[:-1]
    bin_offsets = np.repeat(shifts, bins.n_bins) + np.arange(len(statistics))
    cdf_gaps[bin_offsets[statistics[:, BIN_MIN] < statistics[:, BIN_MAX]]] = 1.0
    return cdf_gaps


@inlined
def get_min_leaf_weight(splitter: Splitter) -> float:
    return splitter.min_weighted_count * splitter.task.unit_weight


@inlined
def get_l2_weight(splitter: Splitter) -> float:
    """Return the L2 penalty in this round's units of weight."""
    return splitter.l2_regularization * splitter.task.unit_weight


@viewing
def get_scan_buffer(splitter: Splitter, thread: int, buffer_id: int) -> Floats:
    return splitter.scan_buffers[np.uint64(thread * _N_SCAN_BUFFERS + buffer_id)]


@viewing
def get_histogram_buffer(splitter: Splitter, thread: int, buffer_id: int) -> Floats:
    return splitter.histogram_buffers[np.uint64(thread * _N_HISTOGRAM_BUFFERS + buffer_id)]


@viewing
def get_channel_buffer(splitter: Splitter, thread: int, buffer_id: int) -> Floats:
    return splitter.channel_buffers[
        np.uint64(thread * _N_CHANNEL_BUFFERS + buffer_id), : splitter.histograms.width
    ]
