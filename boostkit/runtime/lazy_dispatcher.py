"""Kernels that are compiled, or loaded from the cache, when they are first executed.

Each call site reads the callee's address from a variable. While that is null, the call site takes
the GIL and asks the dispatcher for it. A fit therefore compiles only the branches that it takes,
and all callers share one copy of the machine code.
"""

import contextlib
import inspect
import subprocess
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from numba.core import cgutils, types, typing
from numba.core.compiler_lock import global_compiler_lock

from boostkit.runtime.numba_internals import Dispatcher

_BACKGROUND_TIMEOUT_SECONDS = 60
_SCALAR_TYPES = {None: types.none, bool: types.boolean, int: types.int64, float: types.float64}


def _convert_annotation(annotation: Any) -> Any:
    if get_origin(annotation) is tuple:
        return types.Tuple([_convert_annotation(item) for item in get_args(annotation)])
    if get_origin(annotation) is Annotated:
        return get_args(annotation)[-1]
    if hasattr(annotation, "_numba_type_"):
        return annotation._numba_type_
    if annotation not in _SCALAR_TYPES:
        raise TypeError(
            "a lazy kernel's return annotation must be None, bool, int, float, an array type "
            f"such as Floats, or a tuple of those, not {annotation!r}"
        )
    return _SCALAR_TYPES[annotation]


class LazyCall(NamedTuple):
    """One specialization of a lazy kernel."""

    dispatcher: LazyDispatcher
    argument_types: tuple[Any, ...]

    def register(self) -> None:
        reachable_lazy_calls[self] = None

    @property
    def signature(self) -> Any:
        return self.dispatcher.return_type(*self.argument_types)

    def is_cacheable(self) -> bool:
        codegen = self.dispatcher.targetctx.codegen()
        return self.dispatcher._cache.get_path(self.signature, codegen) is not None

    @global_compiler_lock
    def load_cached(self) -> bool:
        """Load the specialization without compiling, and return whether it is now available."""
        dispatcher = self.dispatcher
        if self.argument_types not in dispatcher.overloads:
            result = dispatcher._cache.load_overload(self.signature, dispatcher.targetctx)
            if result is None:
                return False
            dispatcher.add_overload(result)
        return True

    def resolve_address(self) -> int:
        """Compile the specialization or load it from the cache, and return its address."""
        if process := self.dispatcher.background_process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_BACKGROUND_TIMEOUT_SECONDS)
            process.kill()
        with global_compiler_lock:
            self.dispatcher.compile(self.signature)
            result = self.dispatcher.overloads[self.argument_types]
            return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))

    def emit_address(self, context: Any, builder: Any) -> Any:
        """Emit code that evaluates to the address, or propagates the compiler's exception."""
        self.register()
        # Numba calls these hooks when it loads the caller from the cache.
        context.active_code_library._reload_init.add(self.register)
        variable = cgutils.add_global_variable(builder.module, cgutils.voidptr_t, "lazy_address")
        variable.linkage, variable.initializer = "internal", cgutils.voidptr_t(None)
        is_unresolved = cgutils.is_null(builder, builder.load_atomic(variable, "acquire", 8))
        with builder.if_then(is_unresolved, likely=False):
            self._emit_resolution(context.get_python_api(builder), builder, variable)
        address = builder.load_atomic(variable, "acquire", 8)
        with builder.if_then(cgutils.is_null(builder, address), likely=False):
            context.call_conv.return_exc(builder)
        return address

    def _emit_resolution(self, python: Any, builder: Any, variable: Any) -> None:
        gil_state = python.gil_ensure()
        # A job's remaining chunks still run after one has raised, for example KeyboardInterrupt.
        with builder.if_then(cgutils.is_null(builder, python.err_occurred())):
            resolve = python.unserialize(python.serialize_object(self.resolve_address))
            address = python.call_function_objargs(resolve, ())
            with builder.if_then(cgutils.is_not_null(builder, address)):
                builder.store_atomic(python.long_as_voidptr(address), variable, "release", 8)
            python.decref(address)
            python.decref(resolve)
        python.gil_release(gil_state)


reachable_lazy_calls: dict[LazyCall, None] = {}
"""The ordered set of lazy calls in the code that this process has compiled or loaded."""


class LazyDispatcher(Dispatcher):
    """Types a call from the return annotation, so that its callers compile without it."""

    def __init__(self, function: Callable[..., Any], targetoptions: dict[str, Any]) -> None:
        super().__init__(function, targetoptions)
        self.return_type = _convert_annotation(inspect.get_annotations(function)["return"])
        self.background_process: subprocess.Popen[bytes] | None = None
        self._lowered_calls: dict[LazyCall, None] = {}

    def get_annotated_types(self) -> tuple[Any, ...]:
        parameters = inspect.signature(self.py_func).parameters.values()
        return tuple(_convert_annotation(parameter.annotation) for parameter in parameters)

    def __call__(self, *_: Any) -> None:
        raise TypeError(f"only compiled code can call {self.py_func.__name__}")

    def get_call_template(self, args: Any, kws: Any) -> Any:
        python_signature, args = self.fold_argument_types(tuple(map(types.unliteral, args)), kws)
        name = self.py_func.__name__
        template = typing.make_concrete_template(name, name, [self.return_type(*args)])
        return template, python_signature, args, {}

    def get_overload(self, argument_types: Any) -> Any:
        """Return the key under which the target context finds the lowering of a call."""
        call = LazyCall(self, tuple(argument_types))

        def lower_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            convention, return_type = context.call_conv, signature.return_type
            function_type = convention.get_function_type(return_type, signature.args)
            callee = builder.bitcast(
                call.emit_address(context, builder), function_type.as_pointer()
            )
            status, result = convention.call_function(
                builder, callee, return_type, signature.args, args
            )
            with builder.if_then(status.is_error, likely=False):
                convention.return_status_propagate(builder, status)
            return result

        if call not in self._lowered_calls:
            self._lowered_calls[call] = None
            self.targetctx.insert_func_defn([(lower_call, call, call.argument_types)])
        return call
