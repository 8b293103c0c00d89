"""python -m tests.benchmarks.categories: accuracy and memory with high-cardinality columns."""

import tracemalloc
from functools import partial

import lightgbm
from sklearn.metrics import log_loss

import boostkit
from tests.benchmarks.timing import format_duration, measure_best_time
from tests.support.public_datasets import read_high_cardinality_split
from tests.support.synthetic_data import create_postcode_frame

# Depth, rounds and learning rate.
SETTINGS = [(1, 200, 0.3), (4, 100, 0.1)]


def fit_boostkit(X, y, depth, n_rounds, learning_rate):
    learner = boostkit.make_learner("tree", max_depth=depth) if depth > 1 else "stump"
    options = {"n_rounds": n_rounds, "learning_rate": learning_rate, "calibrate": False}
    return boostkit.fit(X, y, algorithm="logit", learner=learner, **options).predict_proba


def fit_lightgbm(X, y, depth, n_rounds, learning_rate):
    dtypes = dict.fromkeys(X.select_dtypes(exclude="number"), "category")
    model = lightgbm.LGBMClassifier(
        n_estimators=n_rounds,
        max_depth=depth,
        num_leaves=2**depth,
        learning_rate=learning_rate,
        verbose=-1,
    ).fit(X.astype(dtypes), y)
    return lambda X: model.predict_proba(X.astype(dtypes))


def measure_peak_megabytes(n_rows, n_levels):
    X, y = create_postcode_frame(n_rows, n_levels)
    tracemalloc.start()
    boostkit.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main():
    print("| Table | Depth | Fit | Log loss | LightGBM | Its log loss |\n" + "|---" * 6 + "|")
    for name in ("diabetes_readmission", "nass_crashes", "chem97"):
        X, X_test, y, y_test = read_high_cardinality_split(name)
        for setting in SETTINGS:
            cells = [name, str(setting[0])]
            for fit in (fit_boostkit, fit_lightgbm):
                seconds, predict = measure_best_time(partial(fit, X, y, *setting), 2)
                cells += [format_duration(seconds), f"{log_loss(y_test, predict(X_test)):.4f}"]
            print("|", " | ".join(cells), "|", flush=True)
    measure_peak_megabytes(10_000, 1000)
    for shape in [(300_000, 1000), (300_000, 100_000), (3_000_000, 1_000_000)]:
        print(f"{shape[0]:,} rows, {shape[1]:,} levels: {measure_peak_megabytes(*shape):.0f} MB")


if __name__ == "__main__":
    main()
