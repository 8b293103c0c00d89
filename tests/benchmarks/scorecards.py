"""python -m tests.benchmarks.scorecards: test AUC of small scorecards, against optbinning's.

It needs optbinning, which is in no extra, because its dependencies pin the version of protobuf.
"""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import boostkit
from tests.support.public_datasets import TRAINING_ROWS, read_frame, split_rows

MAX_THRESHOLDS = 5
N_SPLITS = 10


def fit_boostkit(X, y):
    options = {"max_interaction_order": 1, "max_thresholds": MAX_THRESHOLDS}
    return boostkit.fit_auto(X, y, **options).decision_function


def fit_optbinning(X, y):
    from optbinning import BinningProcess, Scorecard

    text_columns = list(X.select_dtypes(exclude="number"))
    dtypes = dict.fromkeys(text_columns, object)
    binning = BinningProcess(
        list(X), categorical_variables=text_columns, max_n_bins=MAX_THRESHOLDS + 1
    )
    card = Scorecard(binning, LogisticRegression(max_iter=1000))
    card.fit(X.astype(dtypes), y, metric_missing="empirical")
    return lambda X: card.predict_proba(X.astype(dtypes))[:, 1]


def iter_splits(name):
    """Yield X, X_test, y, y_test: the standard split, or else stratified 75/25 splits."""
    X, labels = read_frame(name)
    y = (labels == np.unique(labels)[1]).astype(int)
    if name in TRAINING_ROWS:
        train, test = split_rows(name, len(y))
        yield X.iloc[train], X.iloc[test], y[train], y[test]
        return
    for seed in range(N_SPLITS):
        yield train_test_split(X, y, test_size=0.25, stratify=y, random_state=seed)


def measure_aucs(fit, name):
    splits = iter_splits(name)
    return np.array([roc_auc_score(y_test, fit(X, y)(X_test)) for X, X_test, y, y_test in splits])


def main():
    print("| Table | boostkit | optbinning | Splits won |\n" + "|---" * 4 + "|")
    for name in ("adult", "german_credit", "caravan"):
        ours, theirs = (measure_aucs(fit, name) for fit in (fit_boostkit, fit_optbinning))
        wins = f"{np.count_nonzero(ours > theirs)} of {len(ours)}"
        print(f"| {name} | {ours.mean():.4f} | {theirs.mean():.4f} | {wins} |", flush=True)


if __name__ == "__main__":
    main()
