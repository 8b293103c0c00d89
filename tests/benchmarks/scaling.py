"""python -m tests.benchmarks.scaling [FUNCTION ...]: the cost of ten times each dimension.

The target is at most 12 times the time and the memory. The time is one thread's CPU time, and the
memory is the peak that `tracemalloc` reports, which includes compiled code's arrays but not X.
"""

import sys
import time
import tracemalloc
from functools import partial

import numpy as np

import boostkit
from tests.benchmarks.problems import generate_dataset
from tests.benchmarks.timing import format_duration, measure_best_time

FACTOR, MAX_RATIO = 10, 12
# Each function's base sizes. `fit_auto` chooses its own number of rounds.
BASE_SIZES = {
    "fit": {"rows": 50_000, "columns": 20, "classes": 3, "levels": 1000, "rounds": 100},
    "cross_validate": {"rows": 10_000, "columns": 20, "classes": 3, "levels": 200, "rounds": 100},
    "fit_auto": {"rows": 3000, "columns": 10, "classes": 3, "levels": 50},
}


def bind_problem(function_name, dimension, factor):
    """Return a call with `dimension` times `factor`. Only its own case has classes or levels."""
    base = BASE_SIZES[function_name]
    sizes = base | {"classes": 2, "levels": 0} | {dimension: base[dimension] * factor}
    X, y, *_ = generate_dataset(
        sizes["rows"], sizes["columns"], "linear", sizes["classes"], seed=41
    )
    options = {"n_rounds": sizes["rounds"]} if "rounds" in sizes else {}
    if sizes["levels"]:
        # The levels are shuffled quantiles of an informative column.
        quantiles = X[:, 0].argsort().argsort() * sizes["levels"] // len(X)
        X[:, 0] = np.random.default_rng(41).permutation(sizes["levels"])[quantiles]
        options["categorical"] = [0]
    return partial(getattr(boostkit, function_name), X, y, n_threads=1, progress=False, **options)


def measure_cost(run):
    """Return the seconds and peak bytes of `run`, from separate calls because tracing is slow."""
    tracemalloc.start()
    run()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return measure_best_time(run, clock=time.process_time)[0], peak_bytes


def print_ratios(function_name):
    for dimension, size in BASE_SIZES[function_name].items():
        base, scaled = (bind_problem(function_name, dimension, factor) for factor in (1, FACTOR))
        base()  # Loading compiled code would count as the base case's memory.
        (base_seconds, base_bytes), (seconds, peak_bytes) = map(measure_cost, (base, scaled))
        ratios = seconds / base_seconds, peak_bytes / base_bytes
        print(
            f"| `{function_name}` | {size:,} to {FACTOR * size:,} {dimension} "
            f"| {ratios[0]:.1f}× ({format_duration(seconds)}) "
            f"| {ratios[1]:.1f}× ({peak_bytes / 1e6:.1f} MB) "
            f"| {'yes' if max(ratios) <= MAX_RATIO else 'no'} |",
            flush=True,
        )


if __name__ == "__main__":
    print(f"| Function | Change | Time | Memory | Within {MAX_RATIO}× |\n|---|---|---|---|---|")
    for name in sys.argv[1:] or BASE_SIZES:
        print_ratios(name)
