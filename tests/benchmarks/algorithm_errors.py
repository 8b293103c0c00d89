"""python -m tests.benchmarks.algorithm_errors: test errors by algorithm and learner."""

import lightgbm
import numpy as np

import boostkit
from tests.benchmarks.problems import load_public_dataset

TABLES = ["adult", "spambase", "magic_gamma", "higgs_sample", "satimage", "letter"]
SETTINGS = [
    ("discrete", "stump", {}),
    ("real", "stump", {}),
    ("gentle", "stump", {}),
    ("logit", "stump", {}),
    ("real", "product_stump", {}),
    ("real", "oblique_stump", {}),
    ("discrete", "tree", {"max_depth": 3}),
    ("samme", "tree", {"max_depth": 16, "min_samples_leaf": 2}),
]


def print_errors(name, predictions, problems):
    errors = (
        np.mean(predicted != y) for predicted, (*_, y) in zip(predictions, problems, strict=True)
    )
    print("|", name, "|", " | ".join(f"{error:.1%}" for error in errors), "|", flush=True)


if __name__ == "__main__":
    problems = [load_public_dataset(name) for name in TABLES]
    print("| |", " | ".join(TABLES), "|\n" + "|---" * (len(TABLES) + 1) + "|")
    for algorithm, name, options in SETTINGS:
        fit_options = {
            "algorithm": algorithm,
            "calibrate": False,
            "learner": boostkit.make_learner(name, **options),
        }
        predicted = [
            boostkit.fit(X, y, n_rounds=200, **fit_options).predict(X_test)
            for X, y, X_test, _ in problems
        ]
        details = "".join(f", {option}={value}" for option, value in options.items())
        print_errors(f"{algorithm}, {name}{details}", predicted, problems)
    booster = lightgbm.LGBMClassifier(n_estimators=200, verbose=-1)
    print_errors(
        "LightGBM's defaults",
        [booster.fit(X, y).predict(X_test) for X, y, X_test, _ in problems],
        problems,
    )
