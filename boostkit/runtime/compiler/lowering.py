"""A lowering that emits less LLVM IR than Numba's, with the same semantics.

Numba emits up to 200 instructions for one array subscript, and most of the compile time is
proportional to the size of the IR. Here, each kind of subscript is emitted and simplified once per
process, as a function that LLVM inlines.
"""

import functools
import operator
import uuid
from typing import Any

from llvmlite import ir
from numba.core import cgutils, lowering, types
from numba.core.compiler_machinery import register_pass
from numba.core.registry import cpu_target
from numba.core.typed_passes import NativeLowering

from boostkit.runtime.compiler.libraries import DeferredLibrary

_SCALAR_TYPES = types.Integer | types.Float | types.Boolean


@functools.cache
def _build_subroutine(function: Any, signature: Any) -> tuple[Any, str, Any]:
    """Return the library, name and LLVM type of Numba's own lowering of `function`."""
    context = cpu_target.target_context.subtarget(enable_nrt=False, enable_boundscheck=False)
    name = f"{function.__name__}_{uuid.uuid4().hex}"
    library = DeferredLibrary(context.codegen(), name)
    module = library.create_ir_module(name)
    return_type, *parameter_types = map(
        context.get_value_type, (signature.return_type, *signature.args)
    )
    subroutine = ir.Function(module, ir.FunctionType(return_type, parameter_types), name)
    subroutine.attributes.add("alwaysinline")
    builder = ir.IRBuilder(subroutine.append_basic_block())
    result = context.get_function(function, signature)(builder, subroutine.args)
    builder.ret(context.get_dummy_value() if result is None else result)
    library.add_ir_module(module)
    library.finalize()
    return library, name, subroutine.function_type


def _is_basic_subscript(array_type: Any, index_type: Any, *, allows_views: bool) -> bool:
    """Return whether the subscript neither raises nor allocates, if bounds are not checked."""
    if type(array_type) is not types.Array or not isinstance(array_type.dtype, _SCALAR_TYPES):
        return False
    indices = list(index_type) if isinstance(index_type, types.BaseTuple) else [index_type]
    integer_count = sum(isinstance(index, types.Integer) for index in indices)
    if allows_views:
        return integer_count + indices.count(types.slice2_type) == len(indices) > 0
    return integer_count == len(indices) == array_type.ndim


class _CompactLower(lowering.Lower):
    def _call_subroutine(self, function: Any, signature: Any, variables: list[Any]) -> Any:
        library, name, function_type = _build_subroutine(function, signature.replace(pysig=None))
        self.context.add_linking_libs([library])
        subroutine = cgutils.get_or_insert_function(self.module, function_type, name)
        arguments = map(self._cast_var, variables, signature.args, strict=True)
        return self.builder.call(subroutine, list(arguments))

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        is_basic = _is_basic_subscript(*signature.args, allows_views=True)
        if self.context.enable_boundscheck or not is_basic:
            return super().lower_getitem(resty, expr, value, index, signature)
        result = self._call_subroutine(operator.getitem, signature, [value, index])
        self.incref(signature.return_type, result)
        return self.context.cast(self.builder, result, signature.return_type, resty)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        array_type, index_type, value_type = signature.args
        is_basic = _is_basic_subscript(array_type, index_type, allows_views=False)
        is_scalar = isinstance(value_type, _SCALAR_TYPES)
        if self.context.enable_boundscheck or not (is_basic and is_scalar):
            return super().lower_setitem(target, index, value, signature)
        return self._call_subroutine(operator.setitem, signature, [target, index, value])

    def delvar(self, name: str) -> None:
        """Release and zero a variable only if it can hold a counted reference."""
        model = self.context.data_model_manager[self.typeof(name)]
        if self.context.enable_nrt and model.contains_nrt_meminfo():
            super().delvar(name)


@register_pass(mutates_CFG=True, analysis_only=False)
class CompactLowering(NativeLowering):
    _name = "boostkit_compact_lowering"
    lowering_class = _CompactLower
