"""Share a table's bins between fits, threads and row subsets."""

import threading
import weakref
from dataclasses import dataclass, field

import numpy as np

from boostkit.data.bin_indices import BIN_ROW_COUNT, BinIndices
from boostkit.data.binned_dataset import Bins, build_binned_dataset, compute_bins
from boostkit.data.table import Table
from boostkit.runtime.array_types import Flags, Floats
from boostkit.runtime.thread_pool import Team


@dataclass
class _BinCache:
    counts: Floats
    # For a row subset: the table that it was selected from, and the row mask.
    source: tuple[Table, Flags] | None
    bins: dict[int | None, Bins] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)


_caches: weakref.WeakKeyDictionary[Table, _BinCache] = weakref.WeakKeyDictionary()


def enable_bin_cache(
    table: Table, counts: Floats, source: tuple[Table, Flags] | None = None
) -> None:
    """Keep the bins for `counts` while `table` exists. Its matrix must not change."""
    _caches[table] = _BinCache(counts, source)


def bin_table(table: Table, counts: Floats, max_bins: int | None, team: Team) -> Bins:
    """Bin every column of a table. The bins of a `Dataset` are computed once per `max_bins`.

    Args:
        table: The table.
        counts: The sample weight of each row.
        max_bins: The maximum bin count of a numeric column. With None, the bins only guide an exact
            split search.
        team: The thread pool.

    Returns:
        The binned dataset.
    """
    cache = _caches.get(table)
    if cache is None or not np.array_equal(counts, cache.counts):
        return compute_bins(table.by_column(), counts, max_bins, team)
    with cache.lock:
        if max_bins not in cache.bins:
            # A new Table, because a reference to the cache key would never be released.
            columns = Table(table.matrix, table.schema).by_column()
            # The exact search needs the value range of each bin over exactly these rows.
            if cache.source is None or max_bins is None:
                cache.bins[max_bins] = compute_bins(columns, counts, max_bins, team)
            else:
                source, row_mask = cache.source
                source_bins = bin_table(source, _caches[source].counts, max_bins, team)
                bin_indices = _select_bin_indices(source_bins, row_mask, columns)
                cache.bins[max_bins] = build_binned_dataset(columns, bin_indices, False, team)
        return cache.bins[max_bins]


def _select_bin_indices(bins: Bins, row_mask: Flags, subset: Table) -> BinIndices:
    """Return the bin indices of the rows in `row_mask`, with unchanged bin boundaries."""
    source, rows = bins.bin_indices, np.flatnonzero(row_mask)
    stored, padding = np.split(source.values, source.offsets[-1:])
    if subset.is_sparse:
        selected, offsets = stored[row_mask[bins.table.indices]], subset.indptr.copy()
    else:
        selected = stored.reshape(-1, source.n_rows).take(rows, axis=1).ravel()
        offsets = np.arange(subset.n_columns + 1) * len(rows)
    # Whether a column has missing values decides the side to which a split sends them.
    statistics, missing_bins = source.bin_statistics.copy(), source.first_bin[1:] - 1
    for column in np.flatnonzero(statistics[missing_bins, BIN_ROW_COUNT]):
        is_missing = selected[offsets[column] : offsets[column + 1]] == bins.n_bins[column] - 1
        statistics[missing_bins[column], BIN_ROW_COUNT] = np.count_nonzero(is_missing)
    return BinIndices(
        n_rows=len(rows),
        offsets=offsets,
        values=np.concatenate([selected, padding]),
        first_bin=source.first_bin,
        bin_statistics=statistics,
        zero_bins=source.zero_bins,
        wide_bins=source.wide_bins.take(rows, axis=1),
    )
