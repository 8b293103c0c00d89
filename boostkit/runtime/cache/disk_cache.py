"""The disk cache of machine code. Numba's cache does not detect a changed callee or global."""

import contextlib
import pickle
import re
import sys
from pathlib import Path
from typing import Any

from numba.core import caching, sigutils

from boostkit.runtime.cache import precompiled
from boostkit.runtime.cache.bytecode import hash_repr, summarize_code
from boostkit.runtime.cache.definitions import get_module_name, is_builtin_module
from boostkit.runtime.cache.dependencies import (
    DependencyGraph,
    UnknownDependencyError,
    has_current_values,
    record_frozen_values,
)
from boostkit.runtime.cache.entries import get_codegen_settings, read_entry, write_entry
from boostkit.runtime.terminal import announce_compilation


class DiskCache(caching.NullCache):
    """One checksummed file per signature, so there is no index for processes to race on.

    An I/O error, a truncated file or an unpickling error is a miss. Any other error is raised.
    """

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher
        function = dispatcher.py_func
        is_builtin = is_builtin_module(get_module_name(function))
        self._precompiled = precompiled.PrecompiledEntries(function) if is_builtin else None

    def get_path(self, signature: Any, codegen: Any) -> Path | None:
        """The name omits the dependencies, so that new code overwrites the code it outdates."""
        function = self._dispatcher.py_func
        try:
            locator = caching.CompileResultCacheImpl(function).locator
        except RuntimeError:
            # Numba found no writable directory.
            return None
        target = codegen.magic_tuple(), get_codegen_settings(), sys.implementation.cache_tag
        code = summarize_code(function.__code__).digest
        suffix = hash_repr((function.__qualname__, code, signature, target)).hex()[:16]
        name = f"{Path(function.__code__.co_filename).stem}.{function.__name__}"
        return Path(locator.get_cache_path(), f"{re.sub(r'[<>]', '', name)}-{suffix}.nbc")

    def _build_graph(self, signature: Any) -> DependencyGraph:
        argument_types = sigutils.normalize_signature(signature)
        return DependencyGraph(self._dispatcher, argument_types, follow_calls=True)

    def load_overload(self, signature: Any, context: Any) -> Any:
        if self._precompiled is None:
            return self._load_cached(signature, context)
        result = self._precompiled.load(signature, context)
        if result is None and not precompiled.build_level:
            result = self._load_cached(signature, context)
        if result is None:
            announce_compilation()
        return result

    def _load_cached(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            graph = self._build_graph(signature)
        except UnknownDependencyError:
            return None
        if path := self.get_path(signature, context.codegen()):
            result = read_entry(path, graph.digest, context)
            if result is not None:
                return result
        # Callees made by `numba.njit` are about to compile, and record nothing themselves.
        for dispatcher in graph.dispatchers:
            record_frozen_values(dispatcher)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            return
        if self._precompiled is not None and precompiled.build_level:
            self._precompiled.save(signature, result)
        elif path := self.get_path(signature, result.codegen):
            self._save_cached(path, signature, result)

    def _save_cached(self, path: Path, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError, pickle.PicklingError, UnknownDependencyError):
            graph = self._build_graph(signature)
            if not all(map(_is_up_to_date, graph.dispatchers)):
                return
            # ValueError means that `path` is not a regular file.
            with contextlib.suppress(ValueError):
                write_entry(path, graph.digest, result)


def _is_up_to_date(dispatcher: Any) -> bool:
    """A callee that was loaded from Numba's own cache may be stale."""
    is_from_numba_cache = isinstance(dispatcher._cache, caching.Cache) and dispatcher._cache_hits
    return not is_from_numba_cache and has_current_values(dispatcher)
