"""Bytecode analysis: a code object's hash and referenced names, independent of its location."""

import dis
import functools
import hashlib
import re
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

_CACHE, _LOAD_ATTR = dis.opmap["CACHE"], dis.opmap["LOAD_ATTR"]


class CodeSummary(NamedTuple):
    """A code object and those nested in it.

    Attributes:
        global_paths: each global that is read, with the attributes after it: ("np", "pi").
        attribute_names: every name that may be read as an attribute of any object.
    """

    digest: bytes
    global_paths: frozenset[tuple[str, ...]]
    attribute_names: frozenset[str]
    imported_modules: frozenset[str]


def hash_repr(value: object) -> bytes:
    return hashlib.sha256(ascii(value).encode()).digest()


@functools.lru_cache(maxsize=4096)
def summarize_code(code: CodeType) -> CodeSummary:
    global_paths = set(_iter_name_paths(code, "LOAD_GLOBAL", operand_shift=1))
    global_paths.update(_iter_name_paths(code, "LOAD_NAME"))
    imported_modules = {path[0] for path in _iter_name_paths(code, "IMPORT_NAME")}
    # A string constant can be an argument of `getattr`.
    attribute_names = {*code.co_names, *(value for value in code.co_consts if type(value) is str)}
    constants: list[Any] = []
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            nested = summarize_code(constant)
            global_paths |= nested.global_paths
            attribute_names |= nested.attribute_names
            imported_modules |= nested.imported_modules
            constants.append(nested.digest)
        else:
            is_set = isinstance(constant, frozenset)
            constants.append(sorted(map(repr, constant)) if is_set else constant)
    parameters = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    return CodeSummary(
        hash_repr((code.co_code, code.co_exceptiontable, parameters, names, constants)),
        frozenset(global_paths),
        frozenset(attribute_names),
        frozenset(imported_modules),
    )


def _iter_name_paths(
    code: CodeType, opname: str, operand_shift: int = 0
) -> Iterator[tuple[str, ...]]:
    """The name in each `opname` instruction, then those in the LOAD_ATTRs directly after it.

    `dis.get_instructions` decodes every instruction, which is too slow for start-up.
    """
    opcodes, operands = code.co_code[::2], code.co_code[1::2]

    def get_name(index: int, shift: int) -> str:
        start = index
        while start and opcodes[start - 1] == dis.EXTENDED_ARG:
            start -= 1
        return code.co_names[int.from_bytes(operands[start : index + 1]) >> shift]

    for match in re.finditer(re.escape(bytes([dis.opmap[opname]])), opcodes):
        path = [get_name(match.start(), operand_shift)]
        for index in range(match.end(), len(opcodes)):
            if opcodes[index] == _LOAD_ATTR:
                path.append(get_name(index, 1))
            elif opcodes[index] not in (_CACHE, dis.EXTENDED_ARG):
                break
        yield tuple(path)
