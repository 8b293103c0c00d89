"""Machine code that is installed with a package, in `_precompiled/<instruction-set level>/`.

Only boostkit's own functions have such entries, and they reference nothing outside its packages.
One digest of the sources therefore replaces the dependency graph, which is slower to compute and
differs between patch releases of Python.
"""

import functools
import importlib.machinery
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numba.core.runtime import rtsys

from boostkit.runtime.cache.bytecode import hash_repr
from boostkit.runtime.cache.definitions import LIBRARY_VERSIONS, hash_file
from boostkit.runtime.cache.entries import get_codegen_settings, read_entry, write_entry
from boostkit.runtime.cpu_levels import get_supported_levels

DIRECTORY_NAME = "_precompiled"

build_level: str | None = None
"""The level whose entries this process builds, in place of the user's cache."""


def _get_package_directory(package: str) -> Path:
    return Path(sys.modules[package].__path__[0])


@functools.cache
def _hash_sources(package: str) -> bytes:
    directory = _get_package_directory(package)
    paths = {path.relative_to(directory).as_posix(): path for path in directory.rglob("*.py")}
    return hash_repr([(name, hash_file(str(paths[name]))) for name in sorted(paths)])


class PrecompiledEntries:
    """The entries of one of boostkit's functions."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self._package = function.__module__.partition(".")[0]
        self._directory = _get_package_directory(self._package) / DIRECTORY_NAME
        self._is_installed = self._directory.is_dir()
        if self._is_installed:
            # Hash the sources as they are imported, in case an upgrade replaces them later.
            _hash_sources(self._package)

    def _locate_entry(self, signature: Any, level: str) -> tuple[Path, bytes]:
        """Return the path and the key."""
        function = self._function
        identity = function.__module__, function.__qualname__, signature
        sources = _hash_sources("boostkit"), _hash_sources(self._package)
        # Numba generates the same code for every patch release of NumPy.
        versions = LIBRARY_VERSIONS | {"numpy": np.__version__.split(".")[:2]}
        # The suffix names Python's version and ABI, the architecture and the C library.
        target = importlib.machinery.EXTENSION_SUFFIXES[0], level, get_codegen_settings()
        path = self._directory / level / f"{function.__name__}-{hash_repr(identity).hex()[:16]}.nbc"
        return path, hash_repr((identity, sources, versions, target))

    def load(self, signature: Any, context: Any) -> Any:
        """Return the compile result of the fastest level that this processor runs, or None."""
        if not (self._is_installed or build_level):
            return None
        # Loading needs only Numba's runtime, and not the typing and lowering registries.
        rtsys.initialize(context)
        for level in [build_level] if build_level else get_supported_levels():
            result = read_entry(*self._locate_entry(signature, level), context)
            if result is not None:
                return result
        return None

    def save(self, signature: Any, result: Any) -> None:
        assert build_level is not None
        path, key = self._locate_entry(signature, build_level)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_entry(path, key, result)
