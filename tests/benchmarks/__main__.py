"""python -m tests.benchmarks [SUITE ...] [OPTIONS]: print speed ratios, by suite and sorted."""

import argparse
import functools
import importlib
import statistics

import numpy as np

from tests.benchmarks import peers
from tests.benchmarks.suites import SUITES
from tests.benchmarks.timing import format_duration, measure_best_time

# Modules whose cases() yield a title and {name: callable}, boostkit first.
CALLABLE_SUITES = [
    "interfaces",
    "workflows",
    "deep",
    "regression",
    "multi_feature",
    "tables",
    "contributions",
    "saving",
    "loop_cost",
    "validation",
    "fast_paths",
    "category_prediction",
]
# The exact AdaBoosts take over a minute above this many cells.
MAX_ADABOOST_CELLS = 4_000_000
# Other names in a callable suite are boostkit's own code paths.
PEER_PREFIXES = ("lightgbm", "xgboost", "catboost", "histgradientboosting", "scikit", "sklearn")
METRIC_NAMES = {"fit": "fit", "batch": "batch prediction", "row": "one row"}


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_header(name, *cells):
    print(f"\n### {name}\n")
    print_row(*cells)
    print_row(*["---"] * len(cells))


def measure_library(fit, problem, case, min_runs=1):
    X, y, X_test, y_test = problem
    fit_seconds, (score, predict) = measure_best_time(
        lambda: fit(X, y, case.rounds, case.depth), min_runs
    )
    score(X_test[:1])  # Any compilation would use up the time allowed for repeats.
    return {
        "fit": fit_seconds,
        "batch": measure_best_time(lambda: score(X_test), 2)[0],
        "row": measure_best_time(lambda: score(X_test[:1]), 2)[0],
        "error": np.mean(np.ravel(predict(X_test)) != y_test),
    }


def run_suite(name, title_filter, peer_ratios, max_adaboost_cells):
    """Print a table, add its ratios to `peer_ratios`, and return the fit ratios."""
    columns = (
        "Case",
        "Fit",
        "Error",
        "Fastest booster",
        "Its error",
        "Fit ratio",
        "Batch ratio",
        "One-row ratio",
    )
    print_header(name, *columns, "scikit-learn AdaBoost", "OpenCV")
    ratios, batch_ratios, sklearn_ratios = {}, [], []
    for title, case in SUITES[name]():
        if title_filter not in title:
            continue
        problem = case.problem()
        boosters = {
            peer: measure_library(fit, problem, case)
            for peer, fit in peers.GRADIENT_BOOSTERS.items()
        }
        is_small = case.with_adaboosts and problem[0].size <= max_adaboost_cells
        adaboosts = {
            peer: measure_library(fit, problem, case)
            for peer, fit in peers.ADABOOSTS.items()
            if is_small
        }
        fastest = min(boosters, key=lambda peer: boosters[peer]["fit"])
        for suffix, options in case.variants:
            boostkit_result = measure_library(
                functools.partial(peers.fit_boostkit, **options), problem, case, min_runs=2
            )
            peer_results = [*boosters.values(), *adaboosts.values()]
            ratio = {
                metric: min(result[metric] for result in peer_results) / boostkit_result[metric]
                for metric in ("fit", "batch", "row")
            }
            for metric, value in ratio.items():
                peer_ratios[name, f"{METRIC_NAMES[metric]}, {title}{suffix}"] = value
            print_row(
                title + suffix,
                format_duration(boostkit_result["fit"]),
                f"{boostkit_result['error']:.1%}",
                f"{fastest} {format_duration(boosters[fastest]['fit'])}",
                f"{boosters[fastest]['error']:.1%}",
                *(f"{value:.1f}×" for value in ratio.values()),
                *(
                    [
                        f"{format_duration(result['fit'])}, {result['error']:.1%}"
                        for result in adaboosts.values()
                    ]
                    or ["", ""]
                ),
            )
            if not options.keys() & {"max_bins", "calibrate"}:
                ratios[title + suffix] = ratio["fit"]
                batch_ratios.append(ratio["batch"])
                sklearn_ratios += (
                    [adaboosts["scikit-learn"]["fit"] / boostkit_result["fit"]] if adaboosts else []
                )
    if ratios:
        worst, mean = min(ratios, key=ratios.get), statistics.geometric_mean(ratios.values())
        print(f"\nFit ratio: geometric mean {mean:.1f}×, worst {ratios[worst]:.1f}× ({worst}).")
        print(f"Batch ratio: geometric mean {statistics.geometric_mean(batch_ratios):.1f}×.")
    if sklearn_ratios:
        mean = statistics.geometric_mean(sklearn_ratios)
        print(f"Against scikit-learn's AdaBoost: geometric mean {mean:.0f}×.")
    return ratios


def run_callable_suite(name, title_filter, peer_ratios):
    print_header(name, "Case", "boostkit", "Fastest other", "Ratio")
    for title, implementations in importlib.import_module(f"tests.benchmarks.{name}").iter_cases():
        if title_filter in title:
            boostkit_seconds = measure_best_time(implementations["boostkit"], min_runs=2)[0]
            seconds, fastest = min(
                (measure_best_time(run)[0], peer) for peer, run in list(implementations.items())[1:]
            )
            if fastest.lower().startswith(PEER_PREFIXES):
                peer_ratios[name, title] = seconds / boostkit_seconds
            print_row(
                title,
                format_duration(boostkit_seconds),
                f"{fastest} {format_duration(seconds)}",
                f"{seconds / boostkit_seconds:.2f}×",
            )


def print_sorted_ratios(peer_ratios):
    print_header("Against the fastest peer, lowest first", "Ratio", "Suite", "Case")
    for key in sorted(peer_ratios, key=peer_ratios.get):
        print_row(f"{peer_ratios[key]:.2f}×", *key)


def plot_ratios(ratios, path):
    from matplotlib.figure import Figure

    titles = sorted(ratios, key=ratios.get)
    figure = Figure(figsize=(7, 0.28 * len(titles) + 1), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(titles, [ratios[title] for title in titles]), fmt="%.1f×", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(
        xlabel="Times faster than the fastest gradient booster", title="Fitting 200 exact stumps"
    )
    axes.margins(x=0.1, y=0.01)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=", ".join([*SUITES, *CALLABLE_SUITES]))
    parser.add_argument(
        "--only", dest="title_filter", default="", help="only cases whose title has this text"
    )
    parser.add_argument("--chart", help="draw the stumps suite's ratios into this image")
    parser.add_argument(
        "--max-adaboost-cells",
        type=int,
        default=MAX_ADABOOST_CELLS,
        help="the largest X on which to run scikit-learn's and OpenCV's slow AdaBoost",
    )
    arguments, all_ratios = parser.parse_args(), {}
    for suite in arguments.suites or [*SUITES, *CALLABLE_SUITES]:
        if suite not in SUITES:
            run_callable_suite(suite, arguments.title_filter, all_ratios)
            continue
        fit_ratios = run_suite(
            suite, arguments.title_filter, all_ratios, arguments.max_adaboost_cells
        )
        if suite == "stumps" and arguments.chart:
            plot_ratios(fit_ratios, arguments.chart)
    print_sorted_ratios(all_ratios)
