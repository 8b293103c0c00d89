"""Fits of many categories, rare categories and an ordered column, against local fits."""

from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pytest

import boostkit
import boostkit.dask
from boostkit.dask.label_statistics import compute_partition_statistics
from boostkit.dask.partition_reader import PartitionReader
from boostkit.dask.shard import BinningSpec, Shard, bin_partition
from boostkit.data.schema import Schema
from tests.dask.helpers import assert_models_equal
from tests.support.category_models import create_category_table
from tests.support.threshold_counts import count_thresholds


@pytest.mark.parametrize("algorithm", ["discrete", "real"])
@pytest.mark.parametrize("learner", ["stump", "tree"])
def test_matches_local_model(client, learner, algorithm):
    X, y = create_category_table()
    X["region"] = X["postcode"].str[:2].mask(X.index < 50, X.index.astype(str) + "rare")
    lazy = dd.from_pandas(X.assign(label=y), npartitions=5)
    options = {"learner": learner, "algorithm": algorithm, "n_rounds": 8}
    actual = boostkit.dask.fit(lazy[list(X)], lazy["label"], **options)
    expected = boostkit.fit(X, y, **options)
    assert_models_equal(actual, expected)
    assert actual.schema.ordered == {1}
    assert len(actual.schema.categories[0]) > 1000
    if expected.calibration is not None:
        assert actual.calibration.scale == pytest.approx(expected.calibration.scale, rel=0.5)


@pytest.mark.parametrize("name", ["stump", "tree"])
def test_max_thresholds_matches_local_model(client, name):
    X, y = create_category_table()
    lazy = dd.from_pandas(X.assign(label=y), npartitions=3)
    learner = boostkit.make_learner(name, max_thresholds=2)
    options = {"learner": learner, "algorithm": "real", "n_rounds": 15, "calibrate": False}
    actual = boostkit.dask.fit(lazy[list(X)], lazy["label"], **options)
    assert_models_equal(actual, boostkit.fit(X, y, **options))
    assert max(count_thresholds(actual).values()) == 2


def test_ignored_columns_match_local_model(client):
    X, y = create_category_table(n_levels=10, n_rows=400)
    X = X.assign(
        id=[f"id{row}" for row in X.index],
        one=1.0,
        word="a",
        empty=np.nan,
        flag=np.where(y, 1, np.nan),
    )
    lazy = dd.from_pandas(X.assign(label=y), npartitions=3)
    actual = boostkit.dask.fit(lazy[list(X)], lazy["label"], n_rounds=3)
    assert actual.schema.ignored == {2: "ids", 3: "constant", 4: "constant", 5: "missing"}
    assert_models_equal(actual, boostkit.fit(X, y, n_rounds=3))


def test_shard_decodes_selects_and_fingerprints_wide_columns():
    schema = Schema(2, categories={0: tuple(range(1000)), 1: (0, 1, 2)})
    X = np.array([[0, 2], [999, 7], [5000, np.nan], [np.nan, 0], [300, 1]])
    expected = np.array([[0, 2], [999, -1], [-1, np.nan], [np.nan, 0], [300, 1]])
    y = np.array([0, 1, 0, 1, 0])
    reader = PartitionReader(schema, np.array([0, 1]), compute_partition_statistics(y, None, False))
    binning_spec = BinningSpec(reader, None, {})
    shard = Shard(binning_spec)
    # The second call is that of a worker that adopts a lost worker's partition.
    for rows in (slice(0, 2), slice(2, 5)):
        partition = bin_partition(binning_spec, reader.read(X[rows], y[rows], None))
        shard.add_partitions([partition])
    shard.bin_indices.bin_statistics = shard._local_bin_statistics
    np.testing.assert_array_equal(shard.decode_rows(slice(None)), expected)
    np.testing.assert_array_equal(shard.decode_rows(y == 1), expected[y == 1])
    assert shard.select_bin_indices(y == 1).wide_bins.tolist() == [[1000, 1001]]
    reordered = replace(partition, wide_bins=partition.wide_bins[:, ::-1])
    assert reordered.compute_fingerprint() != partition.compute_fingerprint()
