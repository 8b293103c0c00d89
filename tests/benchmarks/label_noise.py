"""python -m tests.benchmarks.label_noise: test errors with 10% of the training labels flipped."""

import numpy as np

import boostkit
from tests.benchmarks.algorithm_errors import print_errors
from tests.benchmarks.problems import load_public_dataset

TABLES = ["adult", "spambase", "magic_gamma", "satimage", "optdigits"]
ALGORITHMS = ["discrete", "real", "gentle", "logit", "mada"]
FLIPPED_FRACTION = 0.1


def flip_labels(y):
    """Give a random tenth of the rows another class, chosen uniformly."""
    rng, n_classes, noisy = np.random.default_rng(0), int(y.max()) + 1, y.astype(np.int64)
    rows = rng.choice(len(y), round(FLIPPED_FRACTION * len(y)), replace=False)
    noisy[rows] = (noisy[rows] + rng.integers(1, n_classes, len(rows))) % n_classes
    return noisy


if __name__ == "__main__":
    problems = [load_public_dataset(name) for name in TABLES]
    print("| |", " | ".join(TABLES), "|\n" + "|---" * (len(TABLES) + 1) + "|")
    for learner in ("stump", "tree"):
        for algorithm in ALGORITHMS:
            options = {"algorithm": algorithm, "learner": learner, "calibrate": False}
            predictions = [
                boostkit.fit(X, flip_labels(y), n_rounds=200, **options).predict(X_test)
                for X, y, X_test, _ in problems
            ]
            print_errors(f"{algorithm}, {learner}", predictions, problems)
