import os
import subprocess
import sys

import joblib
import pytest

from boostkit.runtime import thread_limits
from boostkit.runtime.thread_pool import (
    MIN_COST_PER_THREAD,
    create_thread_pool,
    resolve_thread_count,
)


@pytest.fixture(autouse=True)
def mock_sixteen_cpus(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16)
    monkeypatch.setattr(thread_limits, "_PROC_DIRECTORY", tmp_path)
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, 16),
        ({"OMP_NUM_THREADS": "1"}, 1),
        ({"OMP_NUM_THREADS": " 4, 2"}, 4),
        ({"OMP_NUM_THREADS": "64"}, 16),
        ({"OMP_NUM_THREADS": ""}, 16),
        ({"OMP_NUM_THREADS": "0"}, 16),
        ({"OMP_NUM_THREADS": "4", "NUMBA_NUM_THREADS": "3"}, 3),
    ],
)
def test_environment_limits_only_the_default(monkeypatch, environment, expected):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert [resolve_thread_count(n_threads) for n_threads in (None, 8, 99)] == [expected, 8, 16]


def test_thread_pool_uses_default_thread_count(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with create_thread_pool(None, 100 * MIN_COST_PER_THREAD) as team:
        assert team.size == 1


def test_python_cpu_count_limits_the_default():
    code = "from boostkit.runtime import thread_pool as p; print(p.resolve_thread_count(None))"
    environment = os.environ | {"PYTHON_CPU_COUNT": "1"}
    assert int(subprocess.check_output([sys.executable, "-c", code], env=environment)) == 1


V1, V2 = "cgroup cgroup rw,cpu,cpuacct", "cgroup2 cgroup2 rw"


@pytest.mark.parametrize(
    ("filesystem", "root", "cgroup", "quotas", "expected"),
    [
        (V2, "/", "0::/", {".": "max"}, 16),
        (V2, "/", "0::/", {".": 250_000}, 3),
        (V2, "/", "0::/a/b", {"a": 200_000, "a/b": "max", "c": 100_000}, 2),
        (V2, "/", "0::/a/b", {"a": 200_000, "a/b": 10_000}, 1),
        (V1, "/", "3:cpu,cpuacct:/", {".": -1}, 16),
        (V1, "/", "4:cpuset:/c\n3:cpu,cpuacct:/a", {"a": 400_000, "c": 100_000}, 4),
        (V1, "/docker/id", "3:cpu,cpuacct:/docker/id", {".": 200_000}, 2),
    ],
)
def test_cgroup_quota_limits_the_default(tmp_path, filesystem, root, cgroup, quotas, expected):
    mount_point = tmp_path / "mount"
    (tmp_path / "cgroup").write_text(cgroup + "\n")
    (tmp_path / "mountinfo").write_text(f"37 36 0:33 {root} {mount_point} rw - {filesystem}\n")
    for path, quota in quotas.items():
        directory = mount_point / path
        directory.mkdir(parents=True, exist_ok=True)
        if filesystem == V2:
            (directory / "cpu.max").write_text(f"{quota} 100000\n")
        else:
            (directory / "cpu.cfs_quota_us").write_text(f"{quota}\n")
            (directory / "cpu.cfs_period_us").write_text("100000\n")
    assert resolve_thread_count(None) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"backend": "threading", "n_jobs": 1}, 16),
        ({"backend": "threading", "n_jobs": 2}, 1),
        ({"backend": "multiprocessing", "n_jobs": 2}, 1),
        ({"backend": "loky", "n_jobs": 2, "inner_max_num_threads": 1}, 1),
    ],
)
def test_joblib_workers_limit_the_default(options, expected):
    with joblib.parallel_config(**options):
        assert joblib.Parallel()([joblib.delayed(resolve_thread_count)(None)]) == [expected]
        assert resolve_thread_count(None) == 16
