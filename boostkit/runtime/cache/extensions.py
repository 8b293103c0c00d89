"""What other modules have registered with Numba, apart from the `@overload` of a named function.

Code reaches an operator, a cast or an attribute through types alone, with no reference that the
dependency graph could follow.
"""

import functools
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from numba.core import imputils
from numba.core.typing import templates

from boostkit.runtime.cache.definitions import get_module_name, is_builtin_module, is_library_module

IMPLICIT = ""
"""The key of the implementations that any function may use."""


def _is_foreign(value: Any) -> bool:
    module_name = get_module_name(value)
    return not is_library_module(module_name) and not is_builtin_module(module_name)


def _iter_foreign_functions(function: Any) -> Iterator[FunctionType]:
    """Yield `function`, or the functions that it wraps if it is one of Numba's closures."""
    if isinstance(function, FunctionType):
        cells = () if _is_foreign(function) else function.__closure__ or ()
        for value in (function, *(cell.cell_contents for cell in cells)):
            if isinstance(value, FunctionType) and _is_foreign(value):
                yield value


def _iter_template_definitions(template: Any) -> Iterator[Any]:
    if isinstance(template, type) and _is_foreign(template):
        yield template
    else:
        # `@overload` stores its function, and `@type_callable` closes over it.
        for name in ("_overload_func", "generic"):
            yield from _iter_foreign_functions(getattr(template, name, None))


@functools.lru_cache(maxsize=1)
def _index_extensions(registry_sizes: tuple[int, ...]) -> dict[int | str, list[Any]]:
    typing, lowering = templates.builtin_registry, imputils.builtin_registry
    extensions: dict[int | str, list[Any]] = {IMPLICIT: []}

    def add_definitions(target: Any, definitions: Iterator[Any]) -> None:
        for definition in definitions:
            key = IMPLICIT if is_library_module(get_module_name(target)) else id(target)
            extensions.setdefault(key, []).append(definition)

    for function, function_type in typing.globals:
        # An intrinsic is a node of the graph, and registers its lowering only when it is compiled.
        for template in (
            () if hasattr(function, "_defn") else getattr(function_type, "templates", ())
        ):
            add_definitions(function, _iter_template_definitions(template))
    for template in typing.functions + typing.attributes:
        if _is_foreign(template):
            extensions[IMPLICIT].append(template)
    for implementation, function, _ in lowering.functions:
        add_definitions(function, _iter_foreign_functions(implementation))
    for items in (lowering.getattrs, lowering.setattrs, lowering.casts, lowering.constants):
        for implementation, *_ in items:
            extensions[IMPLICIT] += _iter_foreign_functions(implementation)
    return extensions


def get_extensions() -> dict[int | str, list[Any]]:
    """Return the implementations by the id of their function, or under `IMPLICIT`."""
    registries = templates.builtin_registry, imputils.builtin_registry
    lists = [items for registry in registries for items in vars(registry).values()]
    return _index_extensions(tuple(len(items) for items in lists if isinstance(items, list)))
