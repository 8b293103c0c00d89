"""Measure and format durations."""

import time

MIN_TOTAL_SECONDS = 0.4
MAX_RUNS = 2000


def measure_best_time(run, min_runs=1, clock=time.perf_counter):
    """Return the minimum time of at least `min_runs` calls of `run`, and the last result."""
    times = []
    while len(times) < min_runs or (sum(times) < MIN_TOTAL_SECONDS and len(times) < MAX_RUNS):
        start_time = clock()
        result = run()
        times.append(clock() - start_time)
    return min(times), result


def format_duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    amount = float(seconds) * scale
    return f"{amount:.{(amount < 10) + (amount < 100)}f} {unit}"
