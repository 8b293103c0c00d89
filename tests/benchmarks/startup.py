"""python -m tests.benchmarks.startup: build, start-up and on-demand compilation times.

It builds two wheels from the checkout, with and without kernels, and runs fresh processes outside
the checkout, each with an empty cache.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from tests.support.installation import copy_sources, run_command, run_pip

REPEAT_COUNT = 3
DATA_SCRIPT = "import numpy as np; X = np.random.default_rng(0).normal(size=(200, 5)); "
CLASSES, VALUES = "X[:, 0] + X[:, 1] > 0", "X[:, 0] + X[:, 1]"
TARGETS = dict.fromkeys(["discrete", "real", "gentle", "logit", "mada"], CLASSES) | {
    "samme": f"np.digitize({VALUES}, [-1, 1])",
    "r2": VALUES,
    "l2": VALUES,
}
LEARNERS = ["stump", "tree", "oblique_stump", "product_stump"]


def measure_seconds(function, *arguments, **options):
    """Return the wall time, and the CPU time of child processes."""
    start_wall, start_cpu = time.perf_counter(), sum(os.times()[2:4])
    function(*arguments, **options)
    return time.perf_counter() - start_wall, sum(os.times()[2:4]) - start_cpu


def format_seconds(seconds):
    return "{:.2f} s ({:.2f} s of CPU)".format(*seconds)


def measure_process(site, code, repeat_count=REPEAT_COUNT, allows_compilation=False):
    timings = []
    for _ in range(repeat_count):
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", DATA_SCRIPT + code]
            options = {"directory": cache, "PYTHONPATH": str(site), "NUMBA_CACHE_DIR": cache}
            timings.append(measure_seconds(run_command, *command, **options))
            assert allows_compilation or not list(Path(cache).rglob("*.nbc")), code
    return min(timings)


def create_fit_script(learner, algorithm):
    options = f"learner={learner!r}, algorithm={algorithm!r}, n_rounds=50"
    return f"import boostkit; boostkit.fit(X, {TARGETS[algorithm]}, {options}).predict(X)"


def iter_measurements(directory):
    sources, pure, site = (
        copy_sources(directory / "sources"),
        directory / "pure",
        directory / "site",
    )
    for title, target, precompile in [("Install without", pure, "0"), ("Install with", site, "1")]:
        options = {"directory": directory, "precompile": precompile}
        yield (
            f"{title} kernels",
            measure_seconds(run_pip, "install", "-t", target, sources, **options),
        )
    for title, suffix in [("fit", ""), ("fit and predict", ".predict(X)")]:
        code = f"import boostkit; boostkit.fit(X, {CLASSES}){suffix}"
        yield f"Default {title}, compiling on demand", measure_process(pure, code, 1, True)
    for name, y in [("AdaBoostClassifier", CLASSES), ("AdaBoostRegressor", VALUES)]:
        code = f"from sklearn.ensemble import {name}; {name}().fit(X, {y}).predict(X)"
        yield f"First prediction, scikit-learn's {name}", measure_process(site, code)
    for learner in LEARNERS:
        timings = {
            algorithm: measure_process(site, create_fit_script(learner, algorithm))
            for algorithm in TARGETS
            if algorithm != "samme" or learner in ("stump", "tree")
        }
        slowest = max(timings, key=timings.get)
        yield f"First prediction, {learner}, discrete", timings["discrete"]
        yield f"First prediction, {learner}, the slowest algorithm ({slowest})", timings[slowest]


if __name__ == "__main__":
    print("| What | Measured |\n|---|---|")
    with tempfile.TemporaryDirectory() as temporary_directory:
        for title, seconds in iter_measurements(Path(temporary_directory)):
            print(f"| {title} | {format_seconds(seconds)} |", flush=True)
