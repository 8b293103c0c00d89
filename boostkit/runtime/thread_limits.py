"""The default thread count, from CPU affinity, cgroup quota, environment variables and joblib."""

import contextlib
import functools
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_PROC_DIRECTORY = Path("/proc/self")


def get_affinity_cpu_count() -> int:
    """Unlike `os.process_cpu_count`, this ignores PYTHON_CPU_COUNT where the OS has affinity."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def get_default_thread_count() -> int:
    limits = [*_iter_environment_limits()]
    # joblib sets those variables in loky workers. Other workers do not know the worker count.
    if not limits and _is_joblib_worker():
        return 1
    limits += _read_cgroup_limits(_PROC_DIRECTORY)
    return min(get_affinity_cpu_count(), os.process_cpu_count() or 1, *limits)


def _iter_environment_limits() -> Iterator[int]:
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        # OpenMP lists one count per nesting level, outermost first, and ignores an invalid value.
        value = os.environ.get(name, "").partition(",")[0].strip()
        if value.isdecimal() and int(value) > 0:
            yield int(value)


def _is_joblib_worker() -> bool:
    parallel = sys.modules.get("joblib.parallel")
    return parallel is not None and bool(parallel.get_active_backend()[0].nesting_level)


@functools.cache
def _read_cgroup_limits(proc_directory: Path) -> tuple[int, ...]:
    """The quotas of the process's cgroup and its ancestors, rounded up to whole CPUs."""
    limits = []
    with contextlib.suppress(OSError):
        for directory, is_v2 in _iter_cgroup_directories(proc_directory):
            names = ["cpu.max"] if is_v2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            with contextlib.suppress(OSError):
                quota, period = " ".join((directory / name).read_text() for name in names).split()
                # No quota is "max" in v2 and -1 in v1.
                if quota.isdecimal():
                    limits.append(math.ceil(int(quota) / int(period)))
    return tuple(limits)


def _iter_cgroup_directories(proc_directory: Path) -> Iterator[tuple[Path, bool]]:
    cgroup_paths: dict[str, PurePosixPath] = {}
    for line in os.fsdecode((proc_directory / "cgroup").read_bytes()).splitlines():
        _, controllers, path = line.split(":", 2)
        # The v2 hierarchy has an empty list of controllers.
        cgroup_paths |= dict.fromkeys(controllers.split(","), PurePosixPath(path))
    for line in os.fsdecode((proc_directory / "mountinfo").read_bytes()).splitlines():
        fields = line.split(" ")
        root, mount_point, filesystem, options = fields[3], fields[4], fields[-3], fields[-1]
        is_v2 = filesystem == "cgroup2"
        if is_v2 or (filesystem == "cgroup" and "cpu" in options.split(",")):
            cgroup = cgroup_paths.get("" if is_v2 else "cpu", PurePosixPath(root))
            # A container mounts its own cgroup, and not the root of the hierarchy.
            relative = cgroup.relative_to(root) if cgroup.is_relative_to(root) else PurePosixPath()
            for ancestor in (relative, *relative.parents):
                yield Path(mount_point, ancestor), is_v2
