"""Numba code libraries that optimize and assemble each kernel once.

Numba optimizes and assembles every function together with all of its callees, so a kernel at call
depth five is built five times. Deferring that work halves the time of a first fit.
"""

from typing import Any

from llvmlite import binding
from numba.core import codegen


class _Library(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _collect_callees(self, visited: dict[Any, None]) -> dict[Any, None]:
        """Add the transitive callees to the ordered set `visited`, in post-order."""
        for callee in self._linking_libraries:
            if callee not in visited and isinstance(callee, DeferredLibrary):
                callee._collect_callees(visited)
            visited[callee] = None
        return visited

    def _link_callees(self, module: Any) -> None:
        # The linker drops unreferenced symbols, so callers are linked before their callees.
        for callee in reversed(self._collect_callees({})):
            if isinstance(callee, DeferredLibrary):
                module.link_in(callee._clone_module())
            else:
                module.link_in(callee._get_module_for_linking(), preserve=True)

    def _run_passes(self, *names: str) -> None:
        manager = binding.create_new_module_pass_manager()
        for name in names:
            getattr(manager, f"add_{name}_pass")()
        manager.run(self._final_module, self._codegen._pass_builder())

    def _inherit_load_hooks(self) -> None:
        for callee in self._linking_libraries:
            self._reload_init.update(callee._reload_init)


class DeferredLibrary(_Library):
    """Holds a function's IR until a caller links it."""

    _shared_module: Any

    def finalize(self) -> None:
        self._inherit_load_hooks()
        # Simplifying a kernel before it is inlined is cheaper than simplifying every copy.
        self._run_passes("sroa", "simplify_cfg", "instruction_combine", "simplify_cfg")
        self._finalized = True

    def _clone_module(self) -> Any:
        module = self._final_module.clone()
        for function in module.functions:
            if not function.is_declaration and function.linkage.name == "external":
                function.linkage = "linkonce_odr"
        return module

    def _get_module_for_linking(self) -> Any:
        if self._shared_module is None:
            self._shared_module = self._clone_module()
            self._link_callees(self._shared_module)
        return self._shared_module


class ExecutableLibrary(_Library):
    """Links a function with its deferred callees, and generates their machine code."""

    def finalize(self) -> None:
        self._codegen._check_llvm_bugs()
        self._inherit_load_hooks()
        self._run_passes("sroa", "simplify_cfg")
        self._link_callees(self._final_module)
        self._run_passes("always_inliner", "instruction_combine", "simplify_cfg", "refprune")
        manager, builder = self._codegen._module_pass_manager()
        manager.run(self._final_module, builder)
        self._final_module.verify()
        self._finalize_final_module()
