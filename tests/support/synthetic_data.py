"""Generated tables with edge cases for the split search."""

import numpy as np


def create_mixed_table(rng, n_rows, n_columns, missing=False):
    """Continuous, rounded, mostly zero, heavy-tailed and repeated columns in turn."""
    X = rng.normal(size=(n_rows, n_columns))
    X[:, 1::5] = X[:, 1::5].round()
    X[:, 2::5] *= rng.random(X[:, 2::5].shape) < 0.15
    X[:, 3::5] = np.exp(8 * X[:, 3::5])
    X[:, 4::5] = X[:, :1]
    signal = X[:, 0] ** 2 + X[:, 1] + 2 * X[:, 2] + rng.normal(size=n_rows)
    if missing:
        X[:, :3][rng.random((n_rows, 3)) < 0.2] = np.nan
    return X, signal


def discretize_signal(signal, n_classes):
    return np.argsort(np.argsort(signal)) * n_classes // len(signal)


def create_postcode_frame(n_rows, n_levels, slope=0.0):
    """A text column with N(0, 2) effects on the log odds, and nine numeric columns with `slope`."""
    import pandas as pd

    rng = np.random.default_rng(0)
    codes = rng.integers(n_levels, size=n_rows)
    X = pd.DataFrame(rng.normal(size=(n_rows, 9))).add_prefix("x")
    log_odds = slope * X.sum(axis=1).to_numpy() + rng.normal(0, 2, n_levels)[codes]
    X["postcode"] = "P" + pd.Series(codes).astype(str)
    return X, rng.logistic(size=n_rows) < log_odds
