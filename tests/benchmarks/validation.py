"""The cost of `boost_round` on a Dataset, of an eval_set, and of cross-validation.

The targets: 50 calls of `boost_round` take at most 4 times a fit of 50 rounds; an eval_set of a
quarter of the rows adds at most 40%; `cross_validate` is 3 times faster than `lightgbm.cv`.
"""

import functools

import lightgbm

import boostkit
from tests.benchmarks.problems import generate_dataset

SHAPES = [(10_000, 20), (100_000, 20)]


def run_rounds(dataset, n_rounds):
    weights = None
    for _ in range(n_rounds):
        weights = boostkit.boost_round(dataset, weights=weights).weights


def run_lightgbm_cv(X, y, depth, n_rounds):
    options = {"objective": "binary", "max_depth": depth, "num_leaves": 2**depth, "verbose": -1}
    return lightgbm.cv(options, lightgbm.Dataset(X, y), n_rounds, nfold=5)


def iter_cases():
    for n_rows, n_columns in SHAPES:
        X, y, X_test, y_test = generate_dataset(n_rows, n_columns)
        shape, eval_set = (
            f"{n_rows:,} × {n_columns}",
            (X_test[: n_rows // 4], y_test[: n_rows // 4]),
        )
        yield (
            f"50 calls of boost_round, {shape}",
            {
                "boostkit": functools.partial(run_rounds, boostkit.Dataset(X, y), 50),
                "fit of 50 rounds": functools.partial(boostkit.fit, X, y, n_rounds=50),
            },
        )
        for depth in (1, 3, 6):
            learner = "stump" if depth == 1 else boostkit.make_learner("tree", max_depth=depth)
            fit = functools.partial(boostkit.fit, X, y, learner=learner)
            yield (
                f"fit with an eval_set, depth {depth}, {shape}",
                {
                    "boostkit": functools.partial(fit, eval_set=eval_set),
                    "without eval_set or calibration": functools.partial(fit, calibrate=False),
                },
            )
            yield (
                f"5 folds, 100 rounds, depth {depth}, {shape}",
                {
                    "boostkit": functools.partial(boostkit.cross_validate, X, y, learner=learner),
                    "lightgbm.cv": functools.partial(run_lightgbm_cv, X, y, depth, 100),
                },
            )
