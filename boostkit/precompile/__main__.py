"""Compile every built-in kernel ahead of time, into the cache or into the installed package."""

import argparse
import time

from boostkit.precompile.jobs import JOBS
from boostkit.precompile.runner import run_jobs, select_default_levels
from boostkit.runtime.cpu_levels import get_supported_levels
from boostkit.runtime.thread_limits import get_default_thread_count

# Each process compiles the shared inner kernels again, and holds about 400 MB.
_MAX_PROCESSES = 6


def run_command() -> None:
    parser = argparse.ArgumentParser("python -m boostkit.precompile", description=__doc__)
    parser.add_argument(
        "--levels",
        nargs="*",
        choices=get_supported_levels(),
        help="write into the package, for these instruction-set levels (default: those of a wheel)",
    )
    levels = parser.parse_args().levels
    process_count = min(get_default_thread_count(), _MAX_PROCESSES)
    if levels == []:
        levels = select_default_levels(get_supported_levels(), process_count)
    for level in levels or [None]:
        print(f"Compiling for {level or 'this processor'}, {process_count} at a time.", flush=True)
        start_time = time.monotonic()
        compiled_count = run_jobs(JOBS, process_count, level)
        print(f"Compiled {compiled_count} functions in {time.monotonic() - start_time:.0f} s.")


if __name__ == "__main__":
    run_command()
