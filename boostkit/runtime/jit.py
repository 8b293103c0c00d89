"""JIT decorators. Functions compile on first call, and entry points are cached on disk."""

import os
from collections.abc import Callable
from typing import Any, Protocol, cast

from numba.core.registry import CPUDispatcher

from boostkit.runtime.cache.disk_cache import DiskCache
from boostkit.runtime.lazy_dispatcher import LazyDispatcher
from boostkit.runtime.numba_internals import DeferredDispatcher, Dispatcher


class _Decorator(Protocol):
    def __call__[F: Callable[..., Any]](self, function: F, /) -> F: ...


def _create_decorator(**options: Any) -> _Decorator:
    defaults = {
        "nopython": True,
        "nogil": True,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        "fastmath": False,
        "forceinline": False,
        "_nrt": False,
    }

    def decorate[F: Callable[..., Any]](function: F) -> F:
        if options.get("no_cpython_wrapper"):
            return cast(F, DeferredDispatcher(function, defaults | options))
        dispatcher = Dispatcher(function, defaults | options)
        # Closures of one function would overwrite one file, and a notebook cell has no directory.
        if function.__closure__ is None and os.path.isfile(function.__code__.co_filename):
            dispatcher._cache = DiskCache(dispatcher)
        return cast(F, dispatcher)

    return decorate


jit = _create_decorator(_nrt=True)
"""Compile a function that Python and compiled code can call. It may allocate and return arrays."""

kernel = _create_decorator(no_cpython_wrapper=True)
"""Compile a function for compiled callers only, without reference counting or allocation."""

allocating = _create_decorator(no_cpython_wrapper=True, _nrt=True)
"""A `kernel` that may allocate and return arrays."""

inlined = _create_decorator(no_cpython_wrapper=True, forceinline=True)
"""A `kernel` that is always inlined, so that LLVM specializes it for constant arguments."""

viewing = _create_decorator(no_cpython_wrapper=True, forceinline=True, _nrt=True)
"""An `inlined` kernel that returns a view of a workspace's array."""

summing = _create_decorator(no_cpython_wrapper=True, fastmath={"reassoc", "nsz"})
"""A `kernel` whose sums may be reassociated, so that they vectorize. NaN is still propagated."""


def lazy[F: Callable[..., Any]](function: F) -> F:
    """Compile and cache a module-level kernel on its own, when compiled code first executes it.

    Apply it above `kernel`, `allocating` or `summing`, to a kernel that many fits never run or that
    several entry points share. It is called by address, so it is never inlined, and its return
    annotation must be None, bool, int, float, an array type such as `Floats`, or a tuple of those.
    """
    dispatcher = LazyDispatcher(get_python_function(function), cast(Any, function).targetoptions)
    dispatcher._cache = DiskCache(dispatcher)
    return cast(F, dispatcher)


def is_compiled(function: object) -> bool:
    return isinstance(function, CPUDispatcher)


def get_python_function[F: Callable[..., Any]](function: F) -> F:
    """Return the uncompiled version of `function`, which can call plain Python functions."""
    return cast(F, cast(Any, function).py_func)
