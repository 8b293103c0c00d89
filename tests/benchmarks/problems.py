"""Benchmark datasets: X, y, X_test, y_test, with labels 0 … K − 1."""

import numpy as np

from tests.support.public_datasets import read_split

PUBLIC_DATASETS = [
    "spambase",
    "higgs_sample",
    "magic_gamma",
    "adult",
    "diabetes_readmission",
    "skin_segmentation",
]


def load_public_dataset(name):
    X, y, X_test, y_test = read_split(name)
    classes = np.unique(y)
    return X, np.searchsorted(classes, y), X_test, np.searchsorted(classes, y_test)


def generate_dataset(n_rows, n_columns, boundary="curved", n_classes=2, variant=None, seed=0):
    """Generate normal features. The first ten set the `boundary`: curved, linear or noise."""
    rng, n_test = np.random.default_rng(seed), min(max(n_rows, 5000), 200_000, 10**7 // n_columns)
    X = rng.standard_normal((n_rows + n_test, n_columns))
    informative = X[:, :10]
    signal = (
        (informative**2).sum(axis=1)
        if boundary == "curved"
        else informative @ rng.uniform(0.5, 1.5, informative.shape[1])
    )
    signal = signal * (boundary != "noise") + 0.5 * rng.standard_normal(len(X))
    quantiles = [0.99] if variant == "1% positives" else np.arange(1, n_classes) / n_classes
    y = np.digitize(signal, np.quantile(signal, quantiles))
    if variant == "heavy tails":
        X = np.sinh(4 * X)
    elif variant == "few values":
        X = X.round()
    elif variant == "mostly zeros":
        X[np.abs(X) < 1.65] = 0
    elif variant == "30% missing":
        X[rng.random(X.shape) < 0.3] = np.nan
    elif variant == "sorted rows":
        order = np.lexsort((X[:n_rows, 0], y[:n_rows]))
        X[:n_rows], y[:n_rows] = X[order], y[order]
    elif variant == "float32":
        X = X.astype(np.float32)
    layout = np.asfortranarray if variant == "Fortran order" else np.asarray
    return layout(X[:n_rows]), y[:n_rows], layout(X[n_rows:]), y[n_rows:]
