"""CPU-specific SIMD intrinsics, compared with NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from boostkit.data.bin_search import create_eytzinger_tables, search_bins
from boostkit.prediction.bitmask_intrinsics import (
    MAX_TABLE_SIZE,
    add_selected,
    add_table_entries,
    pad_table,
)
from boostkit.runtime.jit import jit
from boostkit.runtime.simd_permute import compress_store

bit_masks = arrays(bool, 64, fill=st.nothing())


def pack_bits(bits):
    return np.packbits(bits, bitorder="little").view("<i8")[0]


@jit
def run_bin_search(tables, values, out):
    search_bins(tables, 0, values, 255, out)


@given(arrays(float, 150), st.integers(0, 254), st.integers(0, 100))
def test_search_bins_matches_searchsorted(values, n_thresholds, seed):
    rng = np.random.default_rng(seed)
    thresholds = np.unique(
        rng.choice(np.append(values, rng.normal(size=400)), n_thresholds, replace=False)
    )
    thresholds, bin_indices = thresholds[~np.isnan(thresholds)], np.empty(len(values), np.uint8)
    tables = create_eytzinger_tables(thresholds, np.zeros(1, np.int64), np.array([len(thresholds)]))
    run_bin_search(tables, values, bin_indices)
    assert (
        bin_indices == np.where(np.isnan(values), 255, np.searchsorted(thresholds, values))
    ).all()


@jit
def compress_rows(rows, mask):
    out = np.zeros(67, np.uint32)
    return out[: compress_store(out, 3, rows, 5, mask)]


@given(bit_masks)
def test_compress_store_appends_selected_rows_in_order(bits):
    rows = np.random.default_rng(0).integers(0, 2**32, 69, np.uint32)
    assert compress_rows(rows, pack_bits(bits)).tolist() == [0, 0, 0, *rows[5:][bits]]
    assert compress_rows(100, pack_bits(bits)).tolist() == [0, 0, 0, *(105 + np.flatnonzero(bits))]


@jit
def add_leaf_values(table, leaf_codes, n_entries, mask):
    sums = np.ones(128)
    add_table_entries(sums, 0, table, leaf_codes, n_entries)
    add_selected(sums, 64, mask, 0.25, -3.0)
    return sums


@given(bit_masks, st.sampled_from([np.uint8, np.uint32]))
def test_table_lookup_matches_numpy_indexing(bits, dtype):
    rng = np.random.default_rng(0)
    for n_entries in range(1, MAX_TABLE_SIZE + 1):
        table, leaf_codes = rng.normal(size=(n_entries, 1)), rng.integers(0, n_entries, 64, dtype)
        sums = add_leaf_values(pad_table(table), leaf_codes, n_entries, pack_bits(bits))
        assert (sums == 1 + np.append(table[leaf_codes], np.where(bits, 0.25, -3.0))).all()
