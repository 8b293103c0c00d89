"""Numba intrinsics for the thread pool: atomics, calls by address and signal handling."""

import os
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from boostkit.runtime.lazy_dispatcher import LazyCall, LazyDispatcher
from boostkit.runtime.workspace import Workspace

_INT64 = ir.IntType(64)
_JOB_ARGUMENTS = (Workspace._numba_type_, types.int64, types.int64)

yield_cpu = types.ExternalFunction(
    "SwitchToThread" if os.name == "nt" else "sched_yield", types.int32()
)


def _get_element_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [args[1]])


@intrinsic
def atomic_add(typingctx: Any, array: Any, index: Any, amount: Any) -> Any:
    """Atomically add `amount` to `array[index]` and return the previous value."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _get_element_pointer(context, builder, signature, args)
        return builder.atomic_rmw("add", pointer, args[2], "seq_cst")

    return types.int64(array, types.int64, types.int64), codegen


@intrinsic
def atomic_read(typingctx: Any, array: Any, index: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _get_element_pointer(context, builder, signature, args)
        return builder.load_atomic(pointer, "seq_cst", 8)

    return types.int64(array, types.int64), codegen


@intrinsic
def job_addresses(typingctx: Any, job: Any, workspace: Any) -> Any:
    """Bind a kernel to its workspace, for `share`. Callable from compiled code only.

    Args:
        job: A kernel `job(workspace, chunk, thread_index)` that returns nothing.
        workspace: The `Workspace` to pass to every call.

    Returns:
        The addresses of the compiled function and of the workspace.
    """
    job_signature = types.void(workspace, types.int64, types.int64)
    is_lazy = isinstance(job.dispatcher, LazyDispatcher)
    result: Any = None if is_lazy else job.dispatcher.get_compile_result(job_signature)
    pair_type = types.UniTuple(types.int64, 2)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if is_lazy:
            function = LazyCall(job.dispatcher, job_signature.args).emit_address(context, builder)
        else:
            context.add_linking_libs([result.library])
            function = context.declare_function(builder.module, result.fndesc)
        addresses = [builder.ptrtoint(pointer, _INT64) for pointer in (function, args[1])]
        return context.make_tuple(builder, pair_type, addresses)

    return pair_type(job, workspace), codegen


@intrinsic
def call_job(
    typingctx: Any, function_address: Any, workspace: Any, chunk: Any, thread_index: Any
) -> Any:
    """Run one chunk of a job from `job_addresses`, and return whether it raised."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function_type = context.call_conv.get_function_type(types.none, _JOB_ARGUMENTS)
        job = builder.inttoptr(args[0], function_type.as_pointer())
        values = [builder.inttoptr(args[1], _INT64.as_pointer()), args[2], args[3]]
        status, _ = context.call_conv.call_function(
            builder, job, types.none, _JOB_ARGUMENTS, values
        )
        return status.is_error

    return types.boolean(types.int64, types.int64, types.int64, types.int64), codegen


@intrinsic
def handle_signals(typingctx: Any) -> Any:
    """Run pending Python signal handlers, and propagate this thread's Python exception, if any."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        python = context.get_python_api(builder)
        function_type = ir.FunctionType(ir.IntType(32), [])
        check = cgutils.get_or_insert_function(builder.module, function_type, "PyErr_CheckSignals")
        gil_state = python.gil_ensure()
        with builder.if_then(cgutils.is_null(builder, python.err_occurred())):
            builder.call(check, [])
        raised = cgutils.is_not_null(builder, python.err_occurred())
        python.gil_release(gil_state)
        with builder.if_then(raised, likely=False):
            context.call_conv.return_exc(builder)

    return types.void(), codegen


@intrinsic
def release_gil(typingctx: Any) -> Any:
    """Release the GIL if this thread holds it. Return the thread state to restore, or null."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function_type = ir.FunctionType(cgutils.voidptr_t, [])
        name = "PyThreadState_GetUnchecked"
        state = builder.call(
            cgutils.get_or_insert_function(builder.module, function_type, name), []
        )
        with builder.if_then(cgutils.is_not_null(builder, state), likely=False):
            context.get_python_api(builder).save_thread()
        return state

    return types.voidptr(), codegen


@intrinsic
def restore_gil(typingctx: Any, thread_state: Any) -> Any:
    """Undo the `release_gil` that returned `thread_state`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        with builder.if_then(cgutils.is_not_null(builder, args[0]), likely=False):
            context.get_python_api(builder).restore_thread(args[0])

    return types.void(thread_state), codegen
