"""Compile lazy kernels in a second process, while this one compiles their callers."""

import contextlib
import functools
import os
import pickle
import subprocess
import sys
from typing import Any

from boostkit.runtime.lazy_dispatcher import LazyCall
from boostkit.runtime.thread_limits import get_default_thread_count

_SCRIPT = """
import os, pickle, sys
for call in pickle.loads(sys.stdin.buffer.read()):
    call.resolve_address()
os._exit(0)
"""


@functools.cache
def compile_in_background(*kernels: Any) -> None:
    """Load these lazy kernels for their annotated types, or start a process that caches them.

    A kernel's first call waits for that process. If the process fails, the call compiles as usual.
    """
    calls = [LazyCall(kernel, kernel.get_annotated_types()) for kernel in kernels]
    missing = [call for call in calls if not call.load_cached() and call.is_cacheable()]
    # In a frozen application, `sys.executable` would start the application again.
    has_interpreter = sys.executable and not hasattr(sys, "frozen")
    if not missing or not has_interpreter or get_default_thread_count() == 1:
        return
    with contextlib.suppress(OSError):
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _SCRIPT],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        assert process.stdin is not None
        with process.stdin as pipe:
            pipe.write(pickle.dumps(missing))
        for call in missing:
            call.dispatcher.background_process = process
