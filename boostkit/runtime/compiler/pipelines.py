"""The compiler pipelines of entry points and of kernels."""

import uuid
from typing import Any

from numba.core import compiler
from numba.core.typed_passes import NativeLowering, NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

from boostkit.runtime.compiler.libraries import DeferredLibrary, ExecutableLibrary
from boostkit.runtime.compiler.lowering import CompactLowering


class _Flags(compiler.Flags):
    """Compiler flags with fast hashing and equality: Numba looks them up for every typed call."""

    def __hash__(self) -> int:
        return hash((self.nrt, self.forceinline, bool(self.fastmath)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Flags) and self._values == other._values


def _find_unused_passes(state: Any) -> list[type]:
    """Return the slow passes that would leave this function unchanged."""
    instructions = {instruction.opname for instruction in state.bc}
    has_closures_or_lists = not instructions.isdisjoint({"MAKE_FUNCTION", "BUILD_LIST"})
    has_strings = any(type(constant) is str for constant in state.bc.co_consts[1:])
    unused_passes: list[type] = [] if has_closures_or_lists else [InlineClosureLikes]
    # These rewrites apply to array expressions, which allocate, and to record fields.
    return unused_passes if state.flags.nrt or has_strings else [*unused_passes, NopythonRewrites]


class ExecutablePipeline(compiler.Compiler):
    def _create_library(self, name: str) -> Any:
        library = ExecutableLibrary(self.state.targetctx.codegen(), name)
        library.enable_object_caching()
        return library

    def compile_extra(self, function: Any) -> Any:
        self.state.flags = _Flags(self.state.flags)
        self.state.library = self._create_library(function.__qualname__)
        return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        (manager,) = super().define_pipelines()
        unused_passes = _find_unused_passes(self.state)
        manager.passes = [
            (CompactLowering if compiler_pass is NativeLowering else compiler_pass, description)
            for compiler_pass, description in manager.passes
            if compiler_pass not in unused_passes
        ]
        manager.finalize()
        return [manager]

    def _compile_bytecode(self) -> Any:
        # Numba numbers symbols per process, so cached functions with one name could share a symbol.
        self.state.func_id.unique_id = uuid.uuid4().int >> 64
        return super()._compile_bytecode()


class DeferredPipeline(ExecutablePipeline):
    def _create_library(self, name: str) -> Any:
        self.state.flags.no_compile = True
        return DeferredLibrary(self.state.targetctx.codegen(), name)
