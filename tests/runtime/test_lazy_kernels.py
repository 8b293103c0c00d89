"""Kernels that compile when they first run, and the notice that explains the delay."""

import sys
from types import ModuleType

import numpy as np
import pytest
from numba import int8

from boostkit.core.discrete import compute_alpha
from boostkit.learners.grower import build_histogram, find_best_split, scan_split_gains
from boostkit.runtime import terminal
from boostkit.runtime.array_types import Floats
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import allocating, jit, kernel, lazy
from boostkit.runtime.lazy_dispatcher import reachable_lazy_calls
from boostkit.runtime.thread_pool import Team, create_thread_pool, share
from boostkit.runtime.workspace import Workspace
from tests.runtime.helpers import PROJECT_ROOT, fit_alphas, run_python


@lazy
@allocating
def create_filled_array(length: int) -> tuple[Floats, float]:
    if length > 100:
        raise ValueError("length is too large")
    values = np.empty(length)
    values[0] = 3.0
    return values, length


@jit
def compute_if_positive(length):
    if length <= 0:
        return 0.0
    values, float_length = create_filled_array(length)
    return values[0] + float_length


def test_kernel_compiles_on_first_execution_and_propagates_exceptions():
    assert (compute_if_positive(0), create_filled_array.signatures) == (0.0, [])
    assert (compute_if_positive(2), len(create_filled_array.signatures)) == (5.0, 1)
    with pytest.raises(ValueError, match="length is too large"):
        compute_if_positive(101)
    with pytest.raises(TypeError, match="only compiled code can call create_filled_array"):
        create_filled_array(1)


def test_unsupported_return_annotation_is_rejected():
    def get_name() -> str: ...

    with pytest.raises(TypeError, match=r"return annotation must be .* not <class 'str'>"):
        lazy(kernel(get_name))


class SquareJob(Workspace):
    team: Team
    squares: Floats


@lazy
@kernel
def compute_square(value: int) -> float:
    return value * value


@kernel
def fill_chunk(job, chunk, thread_index):
    job.squares[chunk] = compute_square(chunk)


@jit
def fill_squares(job):
    share(job.team, job_addresses(fill_chunk, job), len(job.squares), 10**9)


def test_interrupted_compilation_in_job_raises_keyboard_interrupt_and_can_be_repeated(monkeypatch):
    def interrupt_compilation(signature):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, create_thread_pool(1, 0) as team:
        patch.setattr(compute_square, "compile", interrupt_compilation)
        with pytest.raises(KeyboardInterrupt):
            fill_squares(SquareJob(team=team, squares=np.zeros(4)))
    with create_thread_pool(1, 0) as team:
        fill_squares(job := SquareJob(team=team, squares=np.zeros(4)))
    assert job.squares.tolist() == [0, 1, 4, 9]


@kernel
def fill_chunk_in_worker(job, chunk, thread_index):
    if thread_index:
        job.squares[chunk] = compute_square(3)


# The calling thread holds the GIL until it waits, and only the worker thread resolves the kernel.
HOLD_GIL = """
import faulthandler, numba, time
from tests.runtime.test_lazy_kernels import *
faulthandler.dump_traceback_later(120, exit=True)
run = numba.njit(
    lambda job: share(job.team, job_addresses(fill_chunk_in_worker, job), len(job.squares), 10**9)
)
with create_thread_pool(2, 10**9) as team:
    job = SquareJob(team=team, squares=np.zeros(100_000))
    while not job.squares.any():
        time.sleep(0.001)
        run(job)
print(job.squares.max())
"""


def test_worker_thread_resolves_kernel_while_caller_holds_gil():
    with create_thread_pool(2, 10**9) as team:
        if team.size == 1:
            pytest.skip("needs two CPUs")
    assert run_python(HOLD_GIL, PROJECT_ROOT) == ["9.0"]


@pytest.mark.parametrize(("session", "line_count"), [("terminal", 1), ("notebook", 1), ("pipe", 0)])
def test_notice_is_printed_once_in_interactive_session(session, line_count, monkeypatch, capsys):

    monkeypatch.setattr(terminal, "_is_notice_pending", True)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: session == "terminal")
    if session == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", ModuleType("ipykernel"))
    for _ in range(2):
        # No cache has an entry for this signature.
        assert compute_alpha._cache.load_overload((int8,), compute_alpha.targetctx) is None
    assert capsys.readouterr().err.count("boostkit: compiling kernels") == line_count


BACKGROUND_KERNEL = """
from boostkit.runtime.jit import jit, kernel, lazy

@lazy
@kernel
def double(value: int) -> int:
    return 2 * value

compute = jit(lambda value: double(value))
"""
BACKGROUND_SCRIPT = """
import sys
from boostkit.runtime import background_compilation
from kernels import compute, double
background_compilation.get_default_thread_count = lambda: 2
{setup}
background_compilation.compile_in_background(double)
print(compute(4), len(double.stats.cache_hits))
"""


@pytest.mark.parametrize(
    ("setup", "hit_count"),
    [("", "1"), ("sys.executable = 'missing/python'", "0"), ("sys.frozen = True", "0")],
)
def test_background_process_compiles_kernel_if_it_can_start(tmp_path, setup, hit_count):
    (tmp_path / "kernels.py").write_text(BACKGROUND_KERNEL)
    assert run_python(BACKGROUND_SCRIPT.format(setup=setup), tmp_path) == ["8", hit_count]


def test_split_kernels_are_called_with_their_annotated_types():
    fit_alphas()
    for function in (find_best_split, scan_split_gains, build_histogram):
        called_types = {call[1] for call in reachable_lazy_calls if call.dispatcher is function}
        assert called_types == {function.get_annotated_types()}
