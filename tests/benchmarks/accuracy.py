"""python -m tests.benchmarks.accuracy: `fit_auto` against its peers, in test loss and in time.

Each measurement is appended to a results file, and the report uses the latest of each, so a long
run can be made in parts. Times are compared on the first split, and losses on every split.
"""

import argparse
import json
import time
from pathlib import Path

from tests.benchmarks.accuracy_models import MODELS
from tests.benchmarks.accuracy_report import draw_chart, print_report, read_results
from tests.benchmarks.accuracy_tables import (
    MANY_CLASSES,
    REGRESSION,
    TABLES,
    compute_loss,
    split_table,
)
from tests.benchmarks.timing import measure_best_time

N_THREADS = 2


def warm_up(model_name):
    """Fit a few rows of each kind of table, so that no time includes compilation."""
    if model_name.startswith(("fit_auto", "Chimera")):
        tables = ["titanic", "spambase", "satimage", "abalone"]
    else:
        tables = ["breast_cancer_wisconsin"]
    for table in tables:
        X, X_test, y, _ = split_table(table, 0)
        MODELS[model_name](X[:2500], y[:2500], TABLES[table] == REGRESSION, N_THREADS).predict(
            X_test
        )


def measure(model_name, table, split):
    """Return the test loss, and the seconds of a fit, of a prediction and of the first one."""
    X, X_test, y, y_test = split_table(table, split)
    is_regression = TABLES[table] == REGRESSION

    def run_timed(run):
        if split:
            start_time, result = time.perf_counter(), run()
            return time.perf_counter() - start_time, result
        return measure_best_time(run)

    fit_seconds, model = run_timed(lambda: MODELS[model_name](X, y, is_regression, N_THREADS))
    predict = model.predict if is_regression else model.predict_proba
    start_time, predictions = time.perf_counter(), predict(X_test)
    first_seconds = time.perf_counter() - start_time
    predict_seconds = run_timed(lambda: predict(X_test))[0]
    return compute_loss(table, y_test, predictions), fit_seconds, predict_seconds, first_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the results file, in JSON lines")
    parser.add_argument("--models", nargs="*", choices=MODELS, default=list(MODELS))
    parser.add_argument("--tables", nargs="*", choices=TABLES, default=list(TABLES))
    parser.add_argument("--splits", nargs="*", type=int, default=[0, 1, 2])
    parser.add_argument("--chart", type=Path, help="write the chart to this file")
    arguments = parser.parse_args()
    for model_name in arguments.models:
        warm_up(model_name)
    for split in arguments.splits:
        for table in arguments.tables:
            for model_name in arguments.models:
                # EBM fits no pairs for many classes.
                if (model_name, TABLES[table]) != ("EBM", MANY_CLASSES):
                    result = [model_name, table, split, *measure(model_name, table, split)]
                    with arguments.results.open("a") as file:
                        print(json.dumps(result), file=file)
    results = read_results(arguments.results)
    print_report(results)
    if arguments.chart:
        draw_chart(results, arguments.chart)


if __name__ == "__main__":
    main()
