"""L2Boost against LightGBM. `python -m tests.benchmarks.regression` prints the test RMSEs."""

import functools

import lightgbm
import numpy as np

import boostkit
from tests.benchmarks.peers import THREAD_COUNT
from tests.support.public_datasets import read_frame, split_rows

TABLES = ["california_housing", "abalone", "ames_housing", "concrete", "diamonds", "chem97"]
N_ROUNDS, DEPTH, LEARNING_RATE = 300, 6, 0.1


def load_split(name):
    """X, y, X_test, y_test, with text columns as categories."""
    frame, y = read_frame(name)
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    train, test = split_rows(name, len(y))
    return frame.iloc[train], y[train], frame.iloc[test], y[test]


def fit_boostkit(X, y, algorithm="l2", learning_rate=LEARNING_RATE, **tree_options):
    learner = boostkit.make_learner("tree", max_depth=DEPTH, **tree_options)
    options = {"algorithm": algorithm, "learning_rate": learning_rate, "progress": False}
    return boostkit.fit(X, y, n_rounds=N_ROUNDS, learner=learner, **options)


def fit_lightgbm(X, y):
    """Its default `min_data_in_leaf` is 20."""
    settings = {"max_depth": DEPTH, "num_leaves": 2**DEPTH, "learning_rate": LEARNING_RATE}
    settings |= {"num_threads": THREAD_COUNT, "verbose": -1}
    return lightgbm.train(settings, lightgbm.Dataset(X, y), N_ROUNDS)


FITS = {
    "r2": functools.partial(fit_boostkit, algorithm="r2", learning_rate=1.0),
    "l2": fit_boostkit,
    "LightGBM": fit_lightgbm,
}


def iter_cases():
    for name in TABLES:
        X, y, *_ = load_split(name)
        yield (
            f"{name}, L2Boost, depth {DEPTH}",
            {
                "boostkit": functools.partial(fit_boostkit, X, y),
                "LightGBM": functools.partial(fit_lightgbm, X, y),
            },
        )


if __name__ == "__main__":
    splits = [load_split(name) for name in TABLES]
    print("| |", " | ".join(TABLES), "|\n" + "|---" * (len(TABLES) + 1) + "|")
    for title, fit in FITS.items():
        residuals = [fit(X, y).predict(X_test) - y_test for X, y, X_test, y_test in splits]
        errors = (np.sqrt(np.mean(values**2)) for values in residuals)
        cells = (f"{error:,.0f}" if error > 100 else f"{error:.3f}" for error in errors)
        print("|", title, "|", " | ".join(cells), "|", flush=True)
