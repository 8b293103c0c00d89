"""python -m tests.benchmarks.resources: memory, threads and scaling."""

import subprocess
import sys

import numpy as np

import boostkit
from tests.benchmarks.problems import generate_dataset
from tests.benchmarks.timing import format_duration, measure_best_time

# Linux only: the kernel's high-water mark of resident memory is reset after X is allocated.
FIT_SCRIPT = """
import sys, time, numpy as np, boostkit
def read_kilobytes(name):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if name in line)
rows, columns, rounds = map(int, sys.argv[1:])
X = np.random.default_rng(0).standard_normal((rows, columns), np.float32)
y = X[:, :10].sum(axis=1) > 0
boostkit.fit(X[:20_000], y[:20_000], n_rounds=20)
print(flush=True)
sys.stdin.readline()
open("/proc/self/clear_refs", "w").write("5")
before, start_time = read_kilobytes("VmRSS"), time.perf_counter()
boostkit.fit(X, y, n_rounds=rounds)
print(time.perf_counter() - start_time, (read_kilobytes("VmHWM") - before) / 1e3)
"""


def measure_fits(shape, n_processes=1):
    """Return (seconds, peak MB excluding X) of the slowest of `n_processes` concurrent fits."""
    command = [sys.executable, "-c", FIT_SCRIPT, *map(str, shape)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen(command, **pipes) for _ in range(n_processes)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    return max(tuple(map(float, process.communicate()[0].split())) for process in processes)


def iter_measurements():
    base = measure_fits((100_000, 50, 200))
    for name, shape in [
        ("rows", (10**6, 50, 200)),
        ("columns", (10**5, 500, 200)),
        ("rounds", (10**5, 50, 2000)),
    ]:
        seconds, megabytes = measure_fits(shape)
        ratios = f"{seconds / base[0]:.1f}× the time, {megabytes / base[1]:.1f}× the memory"
        yield f"Ten times the {name} of 100,000 × 50", f"{ratios} ({megabytes:.0f} MB beyond X)"
    alone, competing = (measure_fits((300_000, 50, 200), count)[0] for count in (1, 2))
    yield "Two fits competing for the cores, 300,000 × 50", f"{competing / alone:.1f}× one fit"

    X, y, *_ = generate_dataset(10**6, 50)

    def time_fit(**options):
        return measure_best_time(lambda: boostkit.fit(X, y, **options), 2)[0]

    timings = [[time_fit(n_rounds=200, n_threads=count) for count in (1, 2)] for _ in range(3)]
    one_thread_seconds, two_thread_seconds = np.min(timings, axis=0)
    yield (
        "Two threads against one, 1,000,000 × 50",
        f"{one_thread_seconds / two_thread_seconds:.2f}×",
    )
    # One byte a cell, and a weight, a score, a leaf and a label a row.
    state = np.ones(len(X) * (50 + 8 + 8 + 4 + 2), np.uint8)
    round_seconds, read_seconds = (
        (two_thread_seconds - time_fit(n_rounds=0)) / 200,
        measure_best_time(state.max)[0],
    )
    yield (
        f"A round there; one thread reading its {state.size / 1e6:.0f} MB once",
        f"{format_duration(round_seconds)}; {format_duration(read_seconds)}",
    )


if __name__ == "__main__":
    print("| What | Measured |\n|---|---|")
    for title, result in iter_measurements():
        print(f"| {title} | {result} |", flush=True)
