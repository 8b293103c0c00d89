"""Memoized typing of operators. Numba tries every registered template at every use of one."""

import contextlib
import operator
from collections.abc import Iterator
from typing import Any

from numba.core import targetconfig, types

_PURE_FUNCTIONS = {*filter(callable, vars(operator).values()), min, max, int, len, range, slice}
_PLAIN_TYPES = types.Number | types.Boolean | types.Array | types.SliceType | types.NoneType
_resolve_call_type = types.BaseFunction.get_call_type
_resolutions: dict[Any, tuple[Any, Any]] = {}


def _is_plain(numba_type: Any) -> bool:
    if isinstance(numba_type, types.BaseTuple):
        return all(map(_is_plain, numba_type))
    return isinstance(numba_type, _PLAIN_TYPES)


def _get_call_type(function_type: Any, context: Any, args: Any, kws: Any) -> Any:
    if kws or function_type.typing_key not in _PURE_FUNCTIONS or not all(map(_is_plain, args)):
        return _resolve_call_type(function_type, context, args, kws)
    # An `@overload` inherits its caller's flags. A new template changes `function_type`.
    flags = targetconfig.ConfigStack.top_or_none()
    key = function_type, tuple(args), flags and (repr(flags.fastmath), flags.error_model)
    if key not in _resolutions:
        signature = _resolve_call_type(function_type, context, args, kws)
        _resolutions[key] = signature, function_type.get_impl_key(signature)
    signature, function_type._impl_keys[signature.args] = _resolutions[key]
    return signature


@contextlib.contextmanager
def memoize_operator_typing() -> Iterator[None]:
    """Apply the memoization within the block. The caller must hold Numba's compiler lock."""
    previous, types.BaseFunction.get_call_type = types.BaseFunction.get_call_type, _get_call_type
    try:
        yield
    finally:
        types.BaseFunction.get_call_type = previous
