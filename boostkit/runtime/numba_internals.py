"""Numba dispatchers for entry points, and for kernels that are compiled inside their callers."""

import contextlib
import gc
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from numba.core import config, sigutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from boostkit.runtime.cache.dependencies import record_frozen_values
from boostkit.runtime.compiler.pipelines import DeferredPipeline, ExecutablePipeline
from boostkit.runtime.compiler.typing_cache import memoize_operator_typing


@contextlib.contextmanager
def _configure_compiler() -> Iterator[None]:
    config.reload_config()
    was_gc_enabled, was_jit_disabled = gc.isenabled(), config.DISABLE_JIT
    # The compiler creates millions of long-lived objects; garbage collection adds about 12%.
    gc.disable()
    # Kernels cannot run in Python, and NUMBA_DISABLE_JIT would break the overloads that they call.
    config.DISABLE_JIT = False
    try:
        with memoize_operator_typing():
            yield
    finally:
        config.DISABLE_JIT = was_jit_disabled
        if was_gc_enabled:
            gc.enable()


class Dispatcher(CPUDispatcher):
    # Processes that fill one cache together replace this with a lock that they share.
    lock_specialization: ClassVar[Callable[[Any, Any], contextlib.AbstractContextManager[None]]] = (
        lambda dispatcher, argument_types: contextlib.nullcontext()
    )

    def __init__(
        self, function: Any, targetoptions: dict[str, Any], pipeline: type = ExecutablePipeline
    ) -> None:
        super().__init__(function, targetoptions=targetoptions, pipeline_class=pipeline)

    def __reduce__(self) -> Any:
        # Pickle by reference, so that another process uses its own dispatcher and disk cache.
        return self.py_func.__qualname__

    @global_compiler_lock
    def compile(self, signature: Any) -> Any:
        args = tuple(sigutils.normalize_signature(signature)[0])
        if args in self.overloads:
            return self.overloads[args].entry_point
        with _configure_compiler(), Dispatcher.lock_specialization(self, args):
            record_frozen_values(self)
            return super().compile(signature)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        # Numba would compile a callee once more for every constant that is passed to it.
        return super().get_call_template(tuple(types.unliteral(arg) for arg in args), kws)


class DeferredDispatcher(Dispatcher):
    def __init__(self, function: Any, targetoptions: dict[str, Any]) -> None:
        super().__init__(function, targetoptions, DeferredPipeline)

    def compile(self, signature: Any) -> Any:
        args = tuple(sigutils.normalize_signature(signature)[0])
        with global_compiler_lock:
            if args not in self.overloads:
                record_frozen_values(self)
                with _configure_compiler(), self._compiling_counter:
                    result = self._compiler.compile(args, None)

                def entry_point(*_: Any) -> None:
                    raise TypeError(f"only compiled code can call {self.py_func.__name__}")

                self.targetctx.insert_user_function(entry_point, result.fndesc, [result.library])
                self.overloads[args] = result._replace(entry_point=entry_point)
            return self.overloads[args].entry_point
