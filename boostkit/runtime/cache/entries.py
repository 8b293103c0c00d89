"""The file format of compiled code: a checksum of the key and the payload, then the payload."""

import contextlib
import functools
import hashlib
import pickle
from pathlib import Path
from typing import Any

from llvmlite import binding
from numba.core import compiler, config, serialize

from boostkit.runtime.atomic_write import write_atomically

_CHECKSUM_SIZE = hashlib.sha256().digest_size
_CODEGEN_SETTINGS = (
    "BOUNDSCHECK",
    "DEBUGINFO_DEFAULT",
    "DEBUG_NRT",
    "DISABLE_INTEL_SVML",
    "LOOP_VECTORIZE",
    "OPT",
    "SLP_VECTORIZE",
    "USING_SVML",
)


def get_codegen_settings() -> list[Any]:
    return [getattr(config, name) for name in _CODEGEN_SETTINGS]


def read_entry(path: Path, key: bytes, context: Any) -> Any:
    """Load the compile result at `path`. Return None if it is unreadable or has another `key`."""
    fields = None
    # Unpickling imports the function's module, which fails if it was loaded by path.
    with contextlib.suppress(OSError, pickle.UnpicklingError, ImportError):
        content = path.read_bytes()
        checksum, payload = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
        if checksum == hashlib.sha256(key + payload).digest():
            fields = pickle.loads(payload)
    return None if fields is None else _rebuild_result(context, *fields)


def _rebuild_result(context: Any, symbols: list[str], library_state: Any, *fields: Any) -> Any:
    """Parsing the bitcode takes most of Numba's load time, and only a caller's link needs it."""
    name, kind, (object_code, bitcode) = library_state
    context.codegen()._engine._defined_symbols.update(symbols)
    library_state = name, kind, (object_code, binding.parse_assembly("").as_bitcode())
    result = compiler.CompileResult._rebuild(context, library_state, *fields)
    result.library._get_module_for_linking = functools.cache(lambda: binding.parse_bitcode(bitcode))
    # Numba does not restore these hooks, which a caller that links the library must inherit.
    result.library._reload_init.update(result.reload_init)
    return result


def write_entry(path: Path, key: bytes, result: Any) -> None:
    names = result.fndesc.llvm_func_name, result.fndesc.llvm_cpython_wrapper_name
    symbols = list(filter(result.codegen._engine.is_symbol_defined, names))
    payload = serialize.dumps((symbols, *result._reduce()))
    write_atomically(path, hashlib.sha256(key + payload).digest() + payload)
