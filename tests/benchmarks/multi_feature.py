"""Multi-feature stumps against scikit-learn's AdaBoost with plain stumps. The aim is 10×."""

import functools

import numpy as np
from sklearn.ensemble import AdaBoostClassifier

import boostkit


def iter_cases(n_rows=20_000, n_columns=50, n_rounds=50):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_columns))
    y = X[:, :10].sum(axis=1) + 2 * X[:, 0] * X[:, 1] + random.normal(size=n_rows) > 0
    fit_sklearn = functools.partial(
        AdaBoostClassifier(n_estimators=n_rounds, random_state=0).fit, X, y
    )
    for name in ("product_stump", "oblique_stump"):
        fit_boostkit = functools.partial(boostkit.fit, X, y, learner=name, n_rounds=n_rounds)
        title = f"fit {name}, {n_rows:,} × {n_columns}, {n_rounds} rounds"
        yield title, {"boostkit": fit_boostkit, "scikit-learn": fit_sklearn}
