"""A thread pool whose worker threads live for one fit or one prediction.

Compiled code dispatches a job through shared memory in about a microsecond. The number of chunks
in a job depends only on the data size, so no sum depends on the number of threads.
"""

import contextlib
import numbers
import threading
from collections.abc import Callable, Iterator
from typing import Annotated

import numpy as np
from numba import types

from boostkit.runtime.array_types import Floats, Ints
from boostkit.runtime.intrinsics import (
    atomic_add,
    atomic_read,
    call_job,
    handle_signals,
    release_gil,
    restore_gil,
    yield_cpu,
)
from boostkit.runtime.jit import inlined, jit, kernel
from boostkit.runtime.thread_limits import get_affinity_cpu_count, get_default_thread_count
from boostkit.runtime.workspace import Workspace, compile_signature

# The unit of cost is about one histogram update.
MIN_COST_PER_THREAD = 1_500_000
_MIN_PARALLEL_COST = 10_000
_SIGNAL_CHECK_COST = 200_000_000
# An idle worker thread spins, yields its CPU periodically, and finally sleeps.
_SPINS_PER_YIELD = 2048
_MAX_SPINS = 1024 * _SPINS_PER_YIELD
_SLEEP_SECONDS = 0.0002

# Indices into `Team.control_block`. Words that different threads write are `_STRIDE` apart, to
# avoid false sharing.
_STRIDE = 16
_JOB_ID, _FUNCTION, _WORKSPACE, _N_CHUNKS, _SHUTDOWN = range(5)
_N_ACTIVE, _FAILED = _STRIDE, _STRIDE + 1
_CURSORS = 2 * _STRIDE

SUM, MAXIMUM = 0, 1
_AllReduceFunction = Annotated[
    Callable[[int, Floats, int], None],
    types.FunctionType(types.void(types.int64, types.float64[::1], types.int64)),
]


def _allreduce_noop(handle: int, values: Floats, operation: int) -> None:
    """Do nothing: a single process holds every row, so its sums are already global."""


class Team(Workspace):
    """The thread pool of one fit and, in distributed training, its all-reduce function.

    Pass `task.team` to `share` to run a job in parallel.

    Attributes:
        size: The number of threads, including the calling thread.
        allreduce_handle: Nonzero if other processes hold some of the training rows.
    """

    size: int
    control_block: Ints
    last_job_id: int = 0
    cost_since_signal_check: int = 0
    allreduce_handle: int = 0
    allreduce_function: _AllReduceFunction = _allreduce_noop


def resolve_thread_count(n_threads: int | None) -> int:
    """Validate `n_threads` and cap it at the CPU count, because worker threads busy-wait."""
    if n_threads is None:
        return get_default_thread_count()
    if not isinstance(n_threads, numbers.Integral) or isinstance(n_threads, bool) or n_threads < 1:
        raise ValueError(f"n_threads must be a positive integer or None, not {n_threads!r}")
    return min(int(n_threads), get_affinity_cpu_count())


def compile_worker() -> None:
    compile_signature(_run_worker, Team._numba_type_, types.int64)


@contextlib.contextmanager
def create_thread_pool(n_threads: int | None, estimated_cost: int) -> Iterator[Team]:
    """Yield a pool sized for a total of `estimated_cost`, and join its threads on exit."""
    size = 1 + estimated_cost // MIN_COST_PER_THREAD
    # A small job skips the lookup of the default, but an explicit n_threads is still validated.
    if size > 1 or n_threads is not None:
        size = min(resolve_thread_count(n_threads), size)
    team = Team(size=size, control_block=np.zeros(_CURSORS + size * _STRIDE, np.int64))
    if size == 1:
        yield team
        return
    compile_worker()
    shutdown = threading.Event()

    def run_until_shutdown(thread_index: int) -> None:
        _run_worker(team, thread_index)
        while not shutdown.wait(_SLEEP_SECONDS):
            _run_worker(team, thread_index)

    workers = [
        threading.Thread(target=run_until_shutdown, args=(index,), daemon=True)
        for index in range(1, size)
    ]
    try:
        for worker in workers:
            worker.start()
        yield team
    finally:
        team.control_block[_SHUTDOWN] = 1
        shutdown.set()
        for worker in filter(threading.Thread.is_alive, workers):
            worker.join()


@inlined
def span(length: int, part: int, n_parts: int) -> tuple[int, int]:
    """Return the bounds of one chunk of `range(length)`.

    Args:
        length: The number of items.
        part: The chunk index, from 0 to `n_parts - 1`.
        n_parts: The number of chunks. Their sizes differ by at most 1.

    Returns:
        The start and the exclusive stop.
    """
    return length * part // n_parts, length * (part + 1) // n_parts


@kernel
def _run_chunks(team: Team, thread_index: int) -> None:
    """Run this thread's chunks, whose data may be in its CPU cache, then steal remaining ones."""
    control = team.control_block
    for step in range(team.size):
        owner = (thread_index + step) % team.size
        start, stop = span(control[_N_CHUNKS], owner, team.size)
        while True:
            chunk = start + atomic_add(control, _CURSORS + owner * _STRIDE, 1)
            if chunk >= stop:
                break
            if call_job(control[_FUNCTION], control[_WORKSPACE], chunk, thread_index):
                control[_FAILED] = 1


@inlined
def _spin_once(spin_count: int) -> int:
    if spin_count % _SPINS_PER_YIELD == _SPINS_PER_YIELD - 1:
        yield_cpu()
    return spin_count + 1


@jit
def _run_worker(team: Team, thread_index: int) -> None:
    """Run jobs until shutdown, or until the spin limit is reached without a new job."""
    control = team.control_block
    finished_id = spin_count = 0
    while spin_count < _MAX_SPINS and not atomic_read(control, _SHUTDOWN):
        job_id = atomic_read(control, _JOB_ID)
        if job_id == 0 or job_id == finished_id:
            spin_count = _spin_once(spin_count)
            continue
        # Register before rereading: the main thread clears the job id, then waits for _N_ACTIVE.
        atomic_add(control, _N_ACTIVE, 1)
        finished_id = atomic_read(control, _JOB_ID)
        if finished_id:
            _run_chunks(team, thread_index)
        atomic_add(control, _N_ACTIVE, -1)
        spin_count = 0


@kernel
def share(team: Team, job: tuple[int, int], n_parts: int, work: int) -> None:
    """Run every chunk of a job (a parallel for loop). Callable from compiled code only.

    Args:
        team: The thread pool, usually `task.team`.
        job: The result of `job_addresses(function, workspace)`.
        n_parts: The number of chunks.
        work: The estimated total cost, in histogram updates. A cheap job runs serially.

    Raises:
        RuntimeError: If a chunk raised an exception.
    """
    control = team.control_block
    if team.size == 1 or n_parts == 1 or work < _MIN_PARALLEL_COST:
        for chunk in range(n_parts):
            if call_job(job[0], job[1], chunk, 0):
                control[_FAILED] = 1
    else:
        control[_FUNCTION], control[_WORKSPACE], control[_N_CHUNKS] = job[0], job[1], n_parts
        for thread_index in range(team.size):
            control[_CURSORS + thread_index * _STRIDE] = 0
        team.last_job_id += 1
        atomic_add(control, _JOB_ID, team.last_job_id)
        _run_chunks(team, 0)
        atomic_add(control, _JOB_ID, -team.last_job_id)
        # A worker thread needs the GIL to resolve a lazy kernel.
        spin_count, thread_state = 0, release_gil()
        while atomic_read(control, _N_ACTIVE):
            spin_count = _spin_once(spin_count)
        restore_gil(thread_state)
    if control[_FAILED]:
        handle_signals()
        raise RuntimeError("a compiled job raised an exception")
    team.cost_since_signal_check += work
    if team.cost_since_signal_check > _SIGNAL_CHECK_COST:
        team.cost_since_signal_check = 0
        handle_signals()


@kernel
def allreduce(team: Team, values: Floats, operation: int) -> None:
    """Reduce `values` in place across processes with SUM or MAXIMUM, if training is distributed."""
    if team.allreduce_handle:
        team.allreduce_function(team.allreduce_handle, values, operation)


def allreduce_sum(team: Team, values: Floats) -> None:
    """Run `allreduce` with SUM, from Python."""
    if team.allreduce_handle:
        team.allreduce_function(team.allreduce_handle, values, SUM)
