"""python -m tests.benchmarks.sampling: time and log loss of trees on half the rows or columns."""

from functools import partial

from sklearn.metrics import log_loss

import boostkit
from tests.benchmarks.problems import generate_dataset, load_public_dataset
from tests.benchmarks.timing import format_duration, measure_best_time

VARIANTS = [{}, {"subsample": 0.5}, {"max_features": 0.5}]
N_REPEATS = 4


def fit_trees(X, y, subsample=1.0, max_features=None):
    learner = boostkit.make_learner("tree", max_depth=6, max_features=max_features)
    options = {"algorithm": "logit", "learning_rate": 0.1, "calibrate": False}
    return boostkit.fit(X, y, learner=learner, subsample=subsample, **options)


def main():
    print("| Table | All | `subsample=0.5` | `max_features=0.5` |\n" + "|---" * 4 + "|")
    problems = {name: load_public_dataset(name) for name in ("higgs_sample", "adult", "satimage")}
    problems["100,000 × 50 curved"] = generate_dataset(100_000, 50)
    problems["5,000 × 500 linear"] = generate_dataset(5000, 500, "linear")
    for title, (X, y, X_test, y_test) in problems.items():
        cells, fits = [title], [partial(fit_trees, X, y, **options) for options in VARIANTS]
        # The variants alternate, so that a slow period of the machine affects all of them.
        runs = [[measure_best_time(fit) for fit in fits] for _ in range(N_REPEATS)]
        for results in zip(*runs, strict=True):
            seconds, model = min(results, key=lambda result: result[0])
            loss = log_loss(y_test, model.predict_proba(X_test))
            cells.append(f"{format_duration(seconds)}, {loss:.3f}")
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
