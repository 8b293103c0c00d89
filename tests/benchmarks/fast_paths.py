"""Benchmark each fast path against the general code that would run without it."""

import functools
from dataclasses import replace
from unittest import mock

import numpy as np

import boostkit
from boostkit.data.table import Table
from boostkit.model.ensemble import Ensemble
from boostkit.prediction import predict_parallel, predict_small_batch
from tests.benchmarks.problems import generate_dataset
from tests.support.public_datasets import read_frame


def create_patched_model(model, X, target, value):
    """Return a copy of `model` whose predictor was built with `target` patched to `value`."""
    model = replace(model, ensemble=replace(model.ensemble))
    with mock.patch(f"boostkit.prediction.{target}", value):
        model.decision_function(X)
    return model


def create_case(title, with_path, without_path, *arguments):
    functions = {"boostkit": with_path, "without": without_path}
    for function in functions.values():
        function(*arguments)
    return title, {name: functools.partial(run, *arguments) for name, run in functions.items()}


def predict_table(model, X):
    return predict_parallel.predict_raw(model.ensemble.predictor, Table(X, model.schema), None)


def predict_block(model, X):
    scores = np.empty(len(X))
    predict_small_batch._block_kernels[X.dtype](model.ensemble.predictor, X, scores)
    return scores


def iter_prediction_cases():
    X, y, *_ = generate_dataset(50_000, 30)
    stumps = boostkit.fit(X, y, n_rounds=200)
    trees = boostkit.fit(X, y, n_rounds=200, learner="tree", calibrate=False)
    for name, model in {"stumps": stumps, "trees": trees}.items():
        by_block, by_table = (functools.partial(f, model) for f in (predict_block, predict_table))
        yield create_case(f"row kernel, {name}, 1 row", model.decision_function, by_block, X[:1])
        yield create_case(
            f"small batch, {name}, 100 rows", model.decision_function, by_table, X[:100]
        )
    unmerged = create_patched_model(stumps, X, "predictor._MAX_MERGED_SCORE", 0.0)
    yield create_case("stump tables", stumps.decision_function, unmerged.decision_function, X)
    searched = replace(stumps, ensemble=replace(stumps.ensemble))
    searched.ensemble.predictor.stump_tables.max_linear_scan_bins = 0
    yield create_case(
        "linear threshold scan", stumps.decision_function, searched.decision_function, X
    )
    traversed = create_patched_model(trees, X, "predictor.MAX_BITMASK_LEAVES", 1)
    yield create_case("bitmask traversal", trees.decision_function, traversed.decision_function, X)
    regressor = boostkit.fit(X, X[:, :9].sum(axis=1), algorithm="r2", learner="tree")
    staged = functools.partial(Ensemble.predict_medians, regressor.ensemble, n_threads=None)
    yield create_case("final median", regressor.predict, staged, X)


def call_patched(target, value, function, *arguments):
    with mock.patch(f"boostkit.{target}", value):
        return function(*arguments)


def iter_cases():
    yield from iter_prediction_cases()
    for name in ("adult", "diabetes_readmission"):
        frame, y = read_frame(name)
        predict = boostkit.fit(frame, y, n_rounds=200).predict
        without = functools.partial(
            call_patched, "inputs.string_encoding.MIN_ROWS", np.inf, predict
        )
        yield create_case(f"string encoder, raw {name}", predict, without, frame)
