"""Where the objects that compiled code references are defined: module, file and `@overload`."""

import builtins
import functools
import hashlib
import os
import sys
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.typing import templates

from boostkit.runtime.cache.bytecode import hash_repr

LIBRARY_VERSIONS = {library.__name__: library.__version__ for library in (llvmlite, numba, np)}
_STDLIB_DIRECTORY = os.path.dirname(os.__file__)


@functools.cache
def hash_file(filename: str | None) -> bytes | None:
    if filename is None or not os.path.isfile(filename):
        return None
    return hashlib.sha256(Path(filename).read_bytes()).digest()


# Hash the compiler extensions as they are imported, in case an upgrade replaces them later.
_RUNTIME_DIGESTS = {
    ".".join(path.relative_to(Path(__file__).parents[3]).parts): hash_file(str(path))
    for path in Path(__file__).parents[1].rglob("*.py")
}
# These modules hold the compiler's mutable state, so their sources identify them, not their values.
COMPILER_MODULES = tuple(
    f"boostkit.runtime.{name}"
    for name in ("cache", "compiler", "lazy_dispatcher", "numba_internals")
)
COMPILER_DIGEST = hash_repr(
    sorted(item for item in _RUNTIME_DIGESTS.items() if item[0].startswith(COMPILER_MODULES))
)


def get_module_file(module_name: str) -> str | None:
    return getattr(sys.modules.get(module_name), "__file__", None)


@functools.cache
def is_library_module(module_name: str) -> bool:
    package = module_name.partition(".")[0]
    if package in sys.stdlib_module_names:
        # A user's module can shadow one of the standard library.
        filename = get_module_file(package) or ""
        return not filename.endswith(".py") or filename.startswith(_STDLIB_DIRECTORY)
    return package in LIBRARY_VERSIONS


def is_builtin_module(module_name: str) -> bool:
    """Return whether the module is part of boostkit's own distribution."""
    return module_name.partition(".")[0] in ("boostkit", "boostkit_plugins")


def get_module_name(value: Any) -> str:
    if isinstance(value, FunctionType):
        # `functools.wraps` overwrites `__module__`.
        return str(value.__globals__.get("__name__"))
    return getattr(value, "__module__", None) or type(value).__module__


def resolve_global(function: FunctionType, path: tuple[str, ...]) -> Any:
    name, *attributes = path
    value = function.__globals__.get(name, getattr(builtins, name, None))
    for attribute in attributes:
        if not isinstance(value, ModuleType) or is_library_module(value.__name__):
            break
        value = getattr(value, attribute, None)
    return value


def _get_overload_function(template: Any) -> Any:
    """The implementation that a template got from `@overload` outside the libraries, or None."""
    function = getattr(template, "_overload_func", None)
    return None if function is None or is_library_module(get_module_name(function)) else function


@functools.lru_cache(maxsize=1)
def _index_overloads(registry_sizes: tuple[int, int]) -> dict[int | str, list[Any]]:
    """Implementations by function id or attribute name. Numba's registry only ever grows."""
    registry = templates.builtin_registry
    overloads: dict[int | str, list[Any]] = {}
    for function, function_type in registry.globals:
        for template in getattr(function_type, "templates", ()):
            if implementation := _get_overload_function(template):
                overloads.setdefault(id(function), []).append(implementation)
                # The traversal does not enter library modules, so it finds `np.function` by name.
                if is_library_module(get_module_name(function)):
                    overloads.setdefault(function.__name__, []).append(implementation)
    for template in registry.attributes:
        if implementation := _get_overload_function(template):
            overloads.setdefault(template._attr, []).append(implementation)
    return overloads


def get_overloads() -> dict[int | str, list[Any]]:
    registry = templates.builtin_registry
    return _index_overloads((len(registry.globals), len(registry.attributes)))
