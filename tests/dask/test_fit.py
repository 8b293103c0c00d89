"""Fits on real worker processes, against local fits of the same rows."""

import asyncio

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import boostkit
import boostkit.dask
from boostkit.dask.allreduce import FAN_IN, TreeAllReduce
from boostkit.dask.quantile_sketch import QuantileSketch, compute_thresholds, merge_sketches
from boostkit.runtime.limits import MAX_CLUSTER_LEAVES
from boostkit.runtime.thread_pool import MAXIMUM, SUM
from tests.dask.helpers import (
    N_ROWS,
    UNEVEN_CHUNKS,
    assert_models_equal,
    make_dataset,
    persist_on_both_workers,
    to_dask_array,
)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("algorithm", ["discrete", "real", "gentle"])
@pytest.mark.parametrize("learner", ["stump", "tree"])
def test_matches_local_model(client, learner, algorithm, n_classes):
    X, y = make_dataset(n_classes)
    options = {"learner": learner, "algorithm": algorithm, "n_rounds": 12}
    actual = boostkit.dask.fit(to_dask_array(X), to_dask_array(y), client=client, **options)
    assert_models_equal(actual, boostkit.fit(X, y, **options))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_are_calibrated_as_in_a_local_fit(client, n_classes):
    X, y = make_dataset(n_classes)
    options = {"learner": "tree", "n_rounds": 40}
    actual = boostkit.dask.fit(*persist_on_both_workers(client, X, y), **options).calibration
    # The held-out rows depend on which worker has each partition.
    assert actual.scale == pytest.approx(boostkit.fit(X, y, **options).calibration.scale, rel=0.5)
    assert (
        boostkit.dask.fit(
            to_dask_array(X), to_dask_array(y), calibrate=False, **options
        ).calibration
        is None
    )
    options = {"n_rounds": 10, "eval_set": (X[::2], y[::2])}
    actual = boostkit.dask.fit(to_dask_array(X), to_dask_array(y), **options)
    assert actual.predict_proba(X) == pytest.approx(boostkit.fit(X, y, **options).predict_proba(X))


@pytest.mark.parametrize("scale", [1.0, 1e-308, 1e307])
def test_weights_are_scaled_over_all_partitions(client, scale):
    X, y = make_dataset()
    weights = np.random.default_rng(1).integers(0, 4, N_ROWS) * scale
    weights[:700] /= 8
    weights[700:900], y[800] = 0, 7
    tree = boostkit.make_learner("tree", max_leaves=5, min_samples_leaf=40, max_features=3)
    options = {"learner": tree, "algorithm": "real", "n_rounds": 8, "seed": 3}
    actual = boostkit.dask.fit(
        to_dask_array(X), to_dask_array(y), sample_weight=to_dask_array(weights), **options
    )
    assert_models_equal(actual, boostkit.fit(X, y, sample_weight=weights, **options))


def test_frames_with_categories_train_and_predict(client):
    X, y = make_dataset(3)
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(
        town=np.where(rng.random(N_ROWS) < 0.5, np.array(["p", "q", None])[y], "r"),
        grade=rng.integers(0, 3, N_ROWS) + y,
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 9, N_ROWS) + y, "D"),
        label=np.array(["x", "y", "z"])[y],
    )
    lazy = dd.from_pandas(frame, npartitions=6)
    lazy, frame = lazy[lazy.label != "y"], frame[frame.label != "y"]
    columns, options = list(frame.columns[:-1]), {"categorical": ["grade"], "n_rounds": 15}
    model = boostkit.dask.fit(lazy[columns], lazy.label, **options)
    assert_models_equal(model, boostkit.fit(frame[columns], frame.label, **options))
    assert model.schema.categories[4] == ("p", "r")

    predicted = boostkit.dask.predict(model, lazy).compute()
    assert predicted.index.equals(frame.index)
    assert predicted.tolist() == model.predict(frame).tolist()
    probabilities = boostkit.dask.predict_proba(model, lazy).compute()
    np.testing.assert_allclose(probabilities[["x", "z"]], model.predict_proba(frame))


def test_parquet_files_train(client, tmp_path):
    X, y = make_dataset()
    frame = pd.DataFrame(X, columns=list("abcd")).assign(label=y)
    dd.from_pandas(frame, npartitions=8).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    actual = boostkit.dask.fit(lazy.drop(columns="label"), lazy.label, n_rounds=5)
    assert_models_equal(actual, boostkit.fit(frame.drop(columns="label"), y, n_rounds=5))


@pytest.mark.parametrize("convert", [to_dask_array, np.asarray])
def test_early_stopping_matches_local_model(client, convert):
    (X, y), validation_data = make_dataset(), (*make_dataset(seed=1), np.arange(N_ROWS) % 3)
    options = {"learner": "tree", "algorithm": "real", "early_stopping": 4}
    eval_set = tuple(map(convert, validation_data))
    actual = boostkit.dask.fit(to_dask_array(X), to_dask_array(y), eval_set=eval_set, **options)
    assert actual.stop_reason == "early_stopping"
    assert_models_equal(actual, boostkit.fit(X, y, eval_set=validation_data, **options))


def test_worker_with_only_eval_set_rows(client):
    (X, y), validation_data = make_dataset(), make_dataset(seed=1)
    first, second = client.nthreads()

    def scatter_to_worker(address, *arrays):
        futures = client.scatter(list(arrays), workers=[address], hash=False)
        return [da.from_delayed(f, a.shape, a.dtype) for f, a in zip(futures, arrays, strict=True)]

    options = {"learner": "tree", "n_rounds": 5}
    actual = boostkit.dask.fit(
        *scatter_to_worker(first, X, y),
        eval_set=scatter_to_worker(second, *validation_data),
        **options,
    )
    assert_models_equal(actual, boostkit.fit(X, y, eval_set=validation_data, **options))


def test_perfect_and_no_edge_stops_match_local_fit(client):
    X, y = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 0, 1, 1])
    assert_models_equal(
        boostkit.dask.fit(to_dask_array(X, 1), to_dask_array(y, 3)), boostkit.fit(X, y)
    )
    with pytest.warns(boostkit.NoEdgeWarning):
        model = boostkit.dask.fit(to_dask_array(X, 1), to_dask_array(np.array([0, 1, 1, 0]), 1))
    assert model.stop_reason == "no_edge"


def test_many_distinct_values_are_binned_by_quantile(client):
    X = np.sort(np.random.default_rng(0).lognormal(size=(20_000, 1)), axis=0)
    y = np.arange(len(X)) > 13_000
    for max_bins in (255, 10):
        stump = boostkit.make_learner("stump", max_bins=max_bins)
        model = boostkit.dask.fit(
            to_dask_array(X, 1000), to_dask_array(y, 1000), learner=stump, n_rounds=1
        )
        assert 0.04 * (max_bins == 10) <= model.history.train_error[0] <= 0.6 / max_bins
        assert model.history.train_error[0] == pytest.approx(np.mean(model.predict(X) != y))


def test_merged_sketch_is_bounded_and_keeps_heavy_values():
    chunks = [np.arange(255.0) + 255 * index for index in range(40)]
    sketches = [
        QuantileSketch({0: (chunk, np.where(chunk == 5000, 1e4, 1.0))}, ()) for chunk in chunks
    ]
    merged = merge_sketches(*sketches)
    values, weights = merged.columns[0]
    assert len(values) <= 2041
    assert weights.sum() == 40 * 255 - 1 + 1e4
    assert 5000 in compute_thresholds(merged, 255)[0]


def test_predictions_are_lazy_and_by_partition(client):
    X, y = make_dataset(3)
    model = boostkit.fit(X, y, n_rounds=5)
    for method in ("predict", "predict_proba", "decision_function"):
        lazy = getattr(boostkit.dask, method)(model, da.from_array(X, chunks=(UNEVEN_CHUNKS, 3)))
        assert lazy.chunks[0] == UNEVEN_CHUNKS
        np.testing.assert_allclose(lazy.compute(), getattr(model, method)(X))
    assert boostkit.dask.predict(model, make_failing_array((9, 4))).shape == (9,)
    with pytest.raises(ValueError, match="3 columns"):
        boostkit.dask.predict(model, make_failing_array((9, 3)))


def make_failing_array(shape):
    return da.from_delayed(dask.delayed(divmod)(1, 0), shape, float)


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "logit"},
        {"algorithm": "samme"},
        {"algorithm": "r2"},
        {"learner": boostkit.WeakLearner(fit=len, predict=len, name="stump")},
        {"learner": boostkit.make_learner("tree", max_bins=None)},
        {"class_weight": "balanced"},
        {"eval_metric": "auc"},
        {"validation_fraction": 0.2},
        {"callbacks": [print]},
        {"n_round": 3},
    ],
)
def test_unsupported_options_raise_before_computing(options):
    with pytest.raises((TypeError, ValueError), match=r'supports the learners "stump" and "tree"'):
        boostkit.dask.fit(make_failing_array((9, 2)), make_failing_array((9,)), **options)


def test_reaching_max_cluster_leaves_raises(client, request):
    def set_limit(n_leaves):
        boostkit.dask.training.MAX_CLUSTER_LEAVES = n_leaves

    def fit(**options):
        tree = boostkit.make_learner("tree", max_depth=None, **options)
        actual = boostkit.dask.fit(to_dask_array(X), to_dask_array(y), learner=tree, n_rounds=2)
        assert_models_equal(actual, boostkit.fit(X, y, learner=tree, n_rounds=2))

    X, y = make_dataset()
    request.addfinalizer(lambda: client.run(set_limit, MAX_CLUSTER_LEAVES))
    client.run(set_limit, 16)
    fit(max_leaves=16)
    fit(min_samples_leaf=100)
    with pytest.raises(ValueError, match=r"reached 16 leaves.* set max_leaves"):
        fit()


def test_invalid_input_error_names_cause(client):
    X, y = make_dataset()
    lazy_X, lazy_y = to_dask_array(X), to_dask_array(y)
    frame = dd.from_pandas(pd.DataFrame(X), npartitions=2)
    reversed_y = dd.from_pandas(pd.Series(y), npartitions=2).map_partitions(lambda s: s[::-1])
    for message, arguments, options in [
        ("must be a Dask array", (X, lazy_y), {}),
        ("y has 5", (lazy_X, lazy_y[:5]), {}),
        ("2 partitions but y has 7", (frame, lazy_y), {}),
        ("another index", (frame, reversed_y), {}),
        ("only one class", (lazy_X, 0 * lazy_y), {}),
        ("missing labels", (lazy_X, to_dask_array(np.where(y, np.nan, 0))), {}),
        ("negative", (lazy_X, lazy_y), {"sample_weight": -lazy_y}),
        ("above zero", (lazy_X, lazy_y), {"sample_weight": 0 * lazy_y}),
        ("categorical names", (lazy_X, lazy_y), {"categorical": ["town"]}),
        ("eval_set: y has labels", (lazy_X, lazy_y), {"eval_set": (X, y + 1)}),
        ("eval_set: X has 2 columns", (lazy_X, lazy_y), {"eval_set": (X[:, :2], y)}),
        ("monotone", (lazy_X, lazy_y), {"learner": boostkit.make_learner("stump", monotone=[1])}),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            boostkit.dask.fit(*arguments, **options)


def test_allreduce_over_multilevel_tree():
    async def run_allreduce(world_size):
        async def send(receiver, *message):
            return await communicators[receiver].contribute(*message)

        communicators = [TreeAllReduce(rank, world_size, send) for rank in range(world_size)]
        for operation, expected in [(SUM, sum(range(world_size))), (MAXIMUM, world_size - 1)]:
            calls = (
                communicator.contribute(
                    communicator.rank, np.float64(communicator.rank).tobytes(), operation
                )
                for communicator in communicators
            )
            assert set(await asyncio.gather(*calls)) == {np.float64(expected).tobytes()}

    asyncio.run(run_allreduce(FAN_IN**2 + FAN_IN + 5))
