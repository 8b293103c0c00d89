"""Run precompilation jobs in worker processes, which compile each function only once."""

import contextlib
import functools
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from numba.core import event

from boostkit.runtime.cache import precompiled
from boostkit.runtime.cache.bytecode import hash_repr
from boostkit.runtime.cpu_levels import get_level_environment
from boostkit.runtime.lazy_dispatcher import reachable_lazy_calls
from boostkit.runtime.numba_internals import Dispatcher
from boostkit.runtime.terminal import silence_compilation_notice

Job = Callable[[], object]

_POLL_SECONDS = 0.02
_MIN_PROCESSES_FOR_TWO_LEVELS = 4


def select_default_levels(supported_levels: list[str], process_count: int) -> list[str]:
    """Select the fastest level below AVX-512, which many machines lack, and that if time allows."""
    if supported_levels[0] != "x86-64-v4":
        return supported_levels[:1]
    has_time = process_count >= _MIN_PROCESSES_FOR_TWO_LEVELS
    return ["x86-64-v3", "x86-64-v4"] if has_time else ["x86-64-v3"]


class _CompilationLocks:
    """One lock file for each specialization. Locks nest in call order, so they cannot deadlock."""

    def __init__(self, directory: str) -> None:
        self._directory = Path(directory)
        self._held_count = 0

    def _get_path(self, dispatcher: Any, argument_types: Any) -> Path:
        function = dispatcher.py_func
        identity = function.__module__, function.__qualname__, argument_types
        return self._directory / hash_repr(identity).hex()

    def compile_next_lazy_call(self) -> bool:
        """Compile or load the next unlocked lazy kernel, and return whether there was one."""
        for call in reachable_lazy_calls:
            is_missing = call.argument_types not in call.dispatcher.overloads
            if is_missing and not self._get_path(*call).exists():
                call.resolve_address()
                return True
        return False

    @contextlib.contextmanager
    def hold_lock(self, dispatcher: Any, argument_types: Any) -> Iterator[None]:
        path = self._get_path(dispatcher, argument_types)
        while True:
            with contextlib.suppress(FileExistsError):
                path.touch(exist_ok=False)
                break
            # Taking other work while holding a lock would break the order of the locks.
            if self._held_count or not self.compile_next_lazy_call():
                time.sleep(_POLL_SECONDS)
        self._held_count += 1
        try:
            yield
        finally:
            self._held_count -= 1
            path.unlink()


def _run_job(job: Job, lock_directory: str, level: str | None) -> int:
    """Run `job`, compile the lazy kernels that it did not execute, and count the compilations."""
    locks = _CompilationLocks(lock_directory)
    Dispatcher.lock_specialization, precompiled.build_level = locks.hold_lock, level
    silence_compilation_notice()
    with event.install_recorder("numba:compile") as recorder:
        job()
        # The process that holds a skipped kernel's lock also compiles the kernels that it calls.
        while locks.compile_next_lazy_call():
            pass
    return sum(
        item.is_start and isinstance(item.data["dispatcher"], Dispatcher)
        for _, item in recorder.buffer
    )


@contextlib.contextmanager
def _set_environment(variables: dict[str, str]) -> Iterator[None]:
    original = os.environ.copy()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(original)


def run_jobs(jobs: Sequence[Job], process_count: int, level: str | None = None) -> int:
    """Compile all that `jobs` can reach, and return the number of functions that were not cached.

    Args:
        jobs: Picklable functions without parameters.
        process_count: The number of worker processes.
        level: The instruction-set level to write into the package, or None to fill the cache.
    """
    # Numba reads its target from the environment once, so the workers must not be forked.
    context = multiprocessing.get_context("spawn")
    # The workers already use every CPU.
    environment = {"OMP_NUM_THREADS": "1"} | (get_level_environment(level) if level else {})
    with (
        _set_environment(environment),
        tempfile.TemporaryDirectory() as lock_directory,
        ProcessPoolExecutor(process_count, context) as pool,
    ):
        return sum(
            pool.map(functools.partial(_run_job, lock_directory=lock_directory, level=level), jobs)
        )
