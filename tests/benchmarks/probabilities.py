"""python -m tests.benchmarks.probabilities: calibration and early stopping on the public tables."""

import lightgbm
import numpy as np
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import boostkit
from tests.support.public_datasets import CLASSIFICATION_TABLES, read_frame

SEEDS = range(3)


def split_rows(X, y, test_size, seed):
    return train_test_split(X, y, test_size=test_size, random_state=seed, stratify=y)


def measure_log_losses(X, X_test, y, y_test):
    """The class prior, LightGBM's defaults, and 200 trees without and with calibration."""
    prior = np.tile(np.unique(y, return_counts=True)[1] / len(y), (len(y_test), 1))
    models = [lightgbm.LGBMClassifier(verbose=-1).fit(X, y)]
    models += [boostkit.fit(X, y, learner="tree", n_rounds=200, calibrate=c) for c in (False, None)]
    return [log_loss(y_test, p) for p in [prior, *(m.predict_proba(X_test) for m in models)]]


def measure_errors(X, X_test, y, y_test):
    """Stumps and then trees, each with 300 rounds and with early stopping."""
    X, X_valid, y, y_valid = split_rows(X, y, 0.2, 0)
    options = {"n_rounds": 300, "eval_set": (X_valid, y_valid)}
    models = (
        boostkit.fit(X, y, learner=learner, early_stopping=rounds, **options)
        for learner in ("stump", "tree")
        for rounds in (None, 50)
    )
    return [np.mean(model.predict(X_test) != y_test) for model in models]


def main():
    print("| Table | Prior | LightGBM | Trees | Calibrated | Stumps | Stopped | Trees | Stopped |")
    print("|---" * 9 + "|")
    results = []
    for name in CLASSIFICATION_TABLES:
        X, y = read_frame(name)
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        X.columns = [f"x{index}" for index in range(X.shape[1])]
        splits = [split_rows(X, y, 0.3, seed) for seed in SEEDS]
        results.append([measure_log_losses(*rows) + measure_errors(*rows) for rows in splits])
        means = np.mean(results[-1], axis=0)
        cells = [f"{loss:.3f}" for loss in means[:4]] + [f"{error:.1%}" for error in means[4:]]
        print("|", name, "|", " | ".join(cells), "|", flush=True)
    results = np.concatenate(results)
    ratios = np.exp(np.log(results[:, 2:4] / results[:, 1:2]).mean(axis=0))
    print(f"\nLog loss over LightGBM's: {ratios[0]:.2f} raw, {ratios[1]:.2f} calibrated")
    print(f"Worst calibrated log loss over the prior: {(results[:, 3] / results[:, 0]).max():.3f}")
    print("Mean errors:", ", ".join(f"{error:.2%}" for error in results[:, 4:].mean(axis=0)))


if __name__ == "__main__":
    main()
