"""A digest of everything that Numba can read while it compiles a function.

The traversal follows globals, closures, defaults, module attributes and Numba extensions. It
records the values, the bytecode in memory, and the source file of each function and class; the file
covers what a module registers on import, such as the lowering of a type. It stops at the standard
library, NumPy and Numba, which their versions identify, and raises on an object it cannot hash.
"""

import enum
import functools
import hashlib
import sys
from types import FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.registry import cpu_target
from numba.core.targetconfig import Option
from numba.core.typing import templates

from boostkit.runtime.cache.bytecode import hash_repr, summarize_code
from boostkit.runtime.cache.definitions import (
    COMPILER_DIGEST,
    COMPILER_MODULES,
    LIBRARY_VERSIONS,
    get_module_file,
    get_module_name,
    get_overloads,
    hash_file,
    is_builtin_module,
    is_library_module,
    resolve_global,
)
from boostkit.runtime.cache.extensions import IMPLICIT, get_extensions

_SCALAR_TYPES = {type(None), type(...), bool, int, float, complex, str, bytes, range, slice}


class UnknownDependencyError(Exception):
    """A function reads an object whose effect on its machine code cannot be determined."""


class DependencyGraph:
    """The objects that are reachable from `dispatcher` and from its `argument_types`.

    Attributes:
        digest: independent of paths, modification times and object addresses.
        dispatchers: the compiled functions in the graph.
    """

    def __init__(self, dispatcher: Any, argument_types: Any = (), *, follow_calls: bool) -> None:
        self._overloads = get_overloads()
        # Built-in functions use only Numba's and boostkit's types, whatever else is imported.
        is_extensible = follow_calls and not is_builtin_module(get_module_name(dispatcher.py_func))
        self._extensions = get_extensions() if is_extensible else {}
        self._follow_calls = follow_calls
        self._nodes: list[Any] = []
        self._node_indices: dict[int, int] = {}
        self._modules: dict[ModuleType, set[str]] = {}
        self._attribute_names = {"__getattr__"}
        self._visited_names: set[str] = set()
        self.dispatchers: list[Any] = []

        records = [
            LIBRARY_VERSIONS,
            sys.version_info[:],
            self._describe((dispatcher, argument_types)),
            self._describe(self._extensions.get(IMPLICIT)),
        ]
        node_count = 0
        while node_count < len(self._nodes):
            while node_count < len(self._nodes):
                records.append(self._describe_node(self._nodes[node_count]))
                node_count += 1
            records.append(self._describe_attributes())
        self.digest = hash_repr(records)

    def _describe(self, value: Any) -> Any:
        """Nested builtins with a stable repr. Nodes, which can form cycles, become indices."""
        value_type = type(value)
        if value_type in _SCALAR_TYPES:
            return value
        if id(value) in self._node_indices:
            return "node", self._node_indices[id(value)]
        if isinstance(value, tuple | list):
            return self._describe(value_type), [self._describe(item) for item in value]
        if isinstance(value, dict | MappingProxyType):
            return "dict", [self._describe(item) for item in value.items()]
        if isinstance(value, set | frozenset):
            return "set", [self._describe(item) for item in sorted(value, key=repr)]
        if isinstance(value, enum.Enum):
            return self._describe(value_type), self._describe(value.value)
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            content = hashlib.sha256(value.tobytes()).digest()
            return value_type.__name__, value.dtype, value.shape, value.strides, content
        if isinstance(value, np.dtype | ir.Type | ir.Constant):
            return value_type.__name__, str(value)
        if isinstance(value, types.Type):
            return self._describe((value_type, value.name, value.key))
        if isinstance(value, templates.Signature):
            return self._describe((value.return_type, value.args))
        if isinstance(value, functools.partial):
            return self._describe((value.func, value.args, value.keywords))
        if isinstance(value, property):
            return self._describe((value.fget, value.fset))
        if value is cpu_target or value is global_compiler_lock or value_type is Option:
            return value_type.__name__
        self._node_indices[id(value)] = len(self._nodes)
        self._nodes.append(value)
        return "node", len(self._nodes) - 1

    def _describe_node(self, value: Any) -> Any:
        overloads = self._overloads.get(id(value)), self._extensions.get(id(value))
        return self._describe_definition(value), self._describe(overloads)

    def _describe_definition(self, value: Any) -> Any:
        if isinstance(value, Dispatcher):
            return self._describe_dispatcher(value)
        if isinstance(value, _Intrinsic):
            return self._describe((value._defn, value._prefer_literal, value._ctor_kwargs))
        if isinstance(value, ModuleType):
            if not is_library_module(value.__name__):
                self._modules[value] = set()
            return value.__name__
        module_name = get_module_name(value)
        if module_name.startswith(COMPILER_MODULES):
            return module_name, getattr(value, "__qualname__", None), COMPILER_DIGEST
        is_library = is_library_module(module_name)
        if isinstance(value, FunctionType) and not is_library:
            return self._describe_function(value)
        if isinstance(value, type) and not is_library:
            return self._describe_class(value)
        name = getattr(value, "__name__", "")
        if is_library and getattr(sys.modules.get(module_name), name, None) is value:
            return module_name, name
        if hasattr(value, "__wrapped__"):
            # `staticmethod`, `functools.cache` or `numba.vectorize`, which may fix its signatures.
            signatures = value.types if getattr(value, "_frozen", False) else None
            return self._describe((type(value), value.__wrapped__, signatures))
        if is_library and isinstance(value, type | np.ufunc | FunctionType):
            return module_name, getattr(value, "__qualname__", name), self._describe_closure(value)
        raise UnknownDependencyError(f"cannot hash an object of type {type(value).__qualname__}")

    def _describe_dispatcher(self, dispatcher: Any) -> Any:
        function = dispatcher.py_func
        if self.dispatchers and not self._follow_calls:
            return function.__qualname__, id(dispatcher)
        if self.dispatchers and hasattr(dispatcher, "return_type"):
            # A lazy kernel has its own cache entry. Its callers hold only its name and signature.
            parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
            interface = parameters, function.__defaults__, dispatcher.return_type
            return function.__module__, function.__qualname__, self._describe(interface)
        self.dispatchers.append(dispatcher)
        fixed_signatures = None if dispatcher._can_compile else dispatcher.nopython_signatures
        options = dispatcher.targetoptions, dispatcher.locals, fixed_signatures
        compiler = type(dispatcher), dispatcher._compiler.pipeline_class
        return self._describe((function, options, compiler if self._follow_calls else None))

    def _describe_function(self, function: FunctionType) -> Any:
        code = summarize_code(function.__code__)
        if not all(map(is_library_module, code.imported_modules)):
            raise UnknownDependencyError(f"{function.__qualname__} imports a module when it runs")
        self._attribute_names |= code.attribute_names
        global_values = [resolve_global(function, path) for path in sorted(code.global_paths)]
        values = global_values, function.__defaults__, function.__kwdefaults__
        source = hash_file(function.__code__.co_filename)
        name = get_module_name(function), function.__qualname__
        return name, source, code.digest, self._describe(values), self._describe_closure(function)

    def _describe_closure(self, value: Any) -> Any:
        cells = value.__closure__ if isinstance(value, FunctionType) else None
        try:
            contents = [cell.cell_contents for cell in cells or ()]
        except ValueError:
            raise UnknownDependencyError(f"{value.__qualname__} has an unbound variable") from None
        return self._describe(contents)

    def _describe_class(self, cls: type) -> Any:
        attributes: dict[str, Any]
        if issubclass(cls, enum.Enum):
            attributes = {name: member.value for name, member in cls.__members__.items()}
        elif issubclass(cls, tuple):
            attributes = {name: getattr(cls, name, None) for name in ("_fields", "_field_defaults")}
        else:
            # Python adds other dunder attributes lazily, so they differ between processes.
            attributes = {
                name: value
                for name, value in vars(cls).items()
                if not name.startswith(("__", "_abc_"))
                or (isinstance(value, FunctionType) and not name.startswith("__annotate"))
            }
        source = hash_file(get_module_file(cls.__module__))
        return cls.__module__, cls.__qualname__, source, self._describe((cls.__bases__, attributes))

    def _describe_attributes(self) -> Any:
        """A module that is used as a value can reach any function, so every name applies to it."""
        values: list[Any] = []
        for module, visited_names in self._modules.items():
            names = (self._attribute_names & vars(module).keys()) - visited_names
            visited_names |= names
            values += [(module.__name__, name, vars(module)[name]) for name in sorted(names)]
        method_names = (self._attribute_names & self._overloads.keys()) - self._visited_names
        self._visited_names |= method_names
        return self._describe(values + [self._overloads[name] for name in sorted(method_names)])


def _hash_direct_dependencies(dispatcher: Any) -> bytes | None:
    try:
        return DependencyGraph(dispatcher, follow_calls=False).digest
    except UnknownDependencyError:
        return None


def record_frozen_values(dispatcher: Any) -> None:
    """Call before a compilation: Numba freezes the globals then, and reuses the result."""
    if not dispatcher.overloads:
        dispatcher._frozen_digest = _hash_direct_dependencies(dispatcher)


def has_current_values(dispatcher: Any) -> bool:
    """Return whether the compiled code of `dispatcher` is known to match its current globals."""
    if not dispatcher.overloads:
        return True
    digest = getattr(dispatcher, "_frozen_digest", None)
    return digest is not None and digest == _hash_direct_dependencies(dispatcher)
