"""SAMME with deep trees, and AdaBoost.R2, against scikit-learn's."""

from sklearn import ensemble, tree

import boostkit
from tests.benchmarks import peers
from tests.benchmarks.problems import load_public_dataset
from tests.support.public_datasets import read_split


def iter_cases():
    X, y, *_ = load_public_dataset("letter")
    yield (
        "letter, SAMME, depth 16",
        {
            "boostkit": lambda: peers.fit_boostkit(X, y, 200, 16, "samme", min_samples_leaf=2),
            "scikit-learn": lambda: peers.fit_scikit_learn(X, y, 200, 16, min_samples_leaf=2),
        },
    )
    houses, prices, *_ = read_split("california_housing")
    learner = boostkit.make_learner("tree", max_depth=6)
    sklearn_regressor = ensemble.AdaBoostRegressor(
        tree.DecisionTreeRegressor(max_depth=6), random_state=0
    )
    yield (
        "california_housing, R2, depth 6, 50 rounds",
        {
            "boostkit": lambda: boostkit.fit(
                houses, prices, algorithm="r2", learner=learner, n_rounds=50
            ),
            "scikit-learn": lambda: sklearn_regressor.fit(houses, prices),
        },
    )
