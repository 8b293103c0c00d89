"""A struct of arrays and scalars that Python builds and compiled code reads by pointer.

Every workspace has the same LLVM type, so one compiled loop can pass any learner its state. Python
owns the arrays, so compiled code needs no reference counting and cannot leak them.
"""

import functools
import hashlib
import inspect
import struct
from array import array as WordArray
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, dataclass_transform, get_args

import numba.experimental.function_type  # noqa: F401  (registers FunctionType's data model)
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, intrinsic, models, register_model, unbox
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype

from boostkit.runtime.jit import is_compiled
from boostkit.runtime.numba_internals import DeferredDispatcher

_WORD = ir.IntType(64)
_SCALAR_TYPES = {int: types.int64, float: types.float64, bool: types.boolean}


class WorkspaceType(types.Type):
    """The Numba type of a workspace class. `fields` maps names to (word offset, Numba type)."""

    def __init__(self, name: str, fields: dict[str, tuple[int, Any]]) -> None:
        self.fields = fields
        layout = hashlib.sha256(repr(fields).encode()).hexdigest()[:8]
        super().__init__(f"{name}_{layout}")


@dataclass(frozen=True)
class BoundFunction:
    """A function compiled for one signature, with its address and Numba return type."""

    dispatcher: Callable[..., Any]
    address: int
    return_type: Any

    def __call__(self, *arguments: Any) -> Any:
        return self.dispatcher(*arguments)


@functools.lru_cache(maxsize=256)
def _get_function_address(library: Any, name: str) -> int:
    return int(library.get_pointer_to_function(name))


def compile_signature(dispatcher: Any, *argument_types: Any) -> BoundFunction:
    """Compile a Numba function for these Numba types, or load it from the cache."""
    if isinstance(dispatcher, DeferredDispatcher):
        raise TypeError(f"{dispatcher.__name__} is a kernel; to be called by address it needs @jit")
    if argument_types not in dispatcher.overloads:
        dispatcher.compile(argument_types)
    result = dispatcher.overloads[argument_types]
    address = _get_function_address(result.library, result.fndesc.llvm_func_name)
    return BoundFunction(dispatcher, address, result.signature.return_type)


class _Field:
    """A descriptor that stores a value both for Python and in the struct for compiled code."""

    n_words = 1

    def __init__(self, name: str, offset: int, numba_type: Any) -> None:
        self.name, self.offset, self.numba_type = name, offset, numba_type

    def __set__(self, workspace: Workspace, value: Any) -> None:
        workspace._words[self.offset] = value._address
        workspace.__dict__[self.name] = value


class _ScalarField(_Field):
    def __get__(self, workspace: Workspace, owner: type) -> Any:
        if self.numba_type is types.float64:
            return workspace._floats[self.offset]
        value = workspace._words[self.offset]
        return bool(value) if self.numba_type is types.boolean else value

    def __set__(self, workspace: Workspace, value: Any) -> None:
        if self.numba_type is types.float64:
            workspace._floats[self.offset] = value
        else:
            workspace._words[self.offset] = (
                bool(value) if self.numba_type is types.boolean else value
            )


class _ArrayField(_Field):
    def __init__(self, name: str, offset: int, numba_type: Any) -> None:
        super().__init__(name, offset, numba_type)
        self.dtype = as_dtype(numba_type.dtype)
        self.n_words = 1 + 2 * numba_type.ndim
        self.write = struct.Struct(f"{self.n_words}q").pack_into

    def __set__(self, workspace: Workspace, value: Any) -> None:
        numba_type, flags = self.numba_type, value.flags
        if (
            value.dtype != self.dtype
            or value.ndim != numba_type.ndim
            or not flags.aligned
            or (numba_type.layout == "C" and not flags.c_contiguous)
            or (numba_type.mutable and not flags.writeable)
        ):
            raise TypeError(
                f"{type(workspace).__name__}.{self.name} must be {numba_type}, got a {value.ndim}-D"
                f" {value.dtype} array with {flags.c_contiguous=}, {flags.writeable=}"
            )
        if flags.writeable and not numba_type.mutable:
            value = value.view()
            value.setflags(write=False)
        address = value.ctypes.data if value.size else 0
        self.write(workspace._words, 8 * self.offset, address, *value.shape, *value.strides)
        workspace.__dict__[self.name] = value


class _FunctionField(_Field):
    def __set__(self, workspace: Workspace, value: Any) -> None:
        if is_compiled(value):
            value = compile_signature(value, *self.numba_type.signature.args)
        has_address = isinstance(value, BoundFunction)
        # A plain function has no address: only interpreted callers may use this workspace.
        workspace._words[self.offset] = value.address if has_address else 0
        workspace.__dict__[self.name] = value.dispatcher if has_address else value


def _create_field(name: str, offset: int, annotation: Any) -> _Field:
    if annotation in _SCALAR_TYPES:
        return _ScalarField(name, offset, _SCALAR_TYPES[annotation])
    if hasattr(annotation, "_numba_type_"):
        return _Field(name, offset, annotation._numba_type_)
    numba_type = get_args(annotation)[-1] if get_args(annotation) else None
    if isinstance(numba_type, types.Array):
        return _ArrayField(name, offset, numba_type)
    if isinstance(numba_type, types.FunctionType):
        return _FunctionField(name, offset, numba_type)
    raise TypeError(
        f"workspace field {name!r} must be an int, float, bool, Workspace, or an array type such "
        f"as Floats, not {annotation!r}"
    )


@dataclass_transform(kw_only_default=True)
class Workspace:
    """Base class for state that is shared between Python and compiled code.

    Annotate each field as `int`, `float`, `bool`, a `Workspace` or an array type such as `Floats`.
    Compiled code can read any field, write into arrays and assign to scalars.

    Args:
        **values: The field values. Every field without a default is required.
    """

    _numba_type_: ClassVar[Any] = WorkspaceType("Workspace", {})
    _fields: ClassVar[dict[str, _Field]] = {}
    _defaults: ClassVar[dict[str, Any]] = {}
    _n_words: ClassVar[int] = 1

    def __init_subclass__(cls) -> None:
        cls._fields, cls._defaults = dict(cls._fields), dict(cls._defaults)
        for name, annotation in inspect.get_annotations(cls, eval_str=True).items():
            if name in vars(cls):
                cls._defaults[name] = vars(cls)[name]
            cls._fields[name] = field = _create_field(name, cls._n_words, annotation)
            cls._n_words += field.n_words
            setattr(cls, name, field)
        layout = {name: (field.offset, field.numba_type) for name, field in cls._fields.items()}
        cls._numba_type_ = WorkspaceType(cls.__name__, layout)

    def __init__(self, **values: Any) -> None:
        required, words, defaults = self._get_template()
        if not required <= values.keys() <= self._fields.keys():
            invalid = sorted((self._defaults | values).keys() ^ self._fields.keys())
            raise TypeError(f"{type(self).__name__}: missing or unknown fields {invalid}")
        vars(self).update(defaults)
        self._initialize(words[:], values)

    def _initialize(self, words: WordArray[int], values: dict[str, Any]) -> None:
        self._words, self._address = words, words.buffer_info()[0]
        self._floats = memoryview(words).cast("B").cast("d")
        fields = self._fields
        for name, value in values.items():
            fields[name].__set__(self, value)

    @classmethod
    @functools.cache
    def _get_template(cls) -> tuple[set[str], WordArray[int], dict[str, Any]]:
        """Return the required field names, and the words and attributes that hold the defaults."""
        template = object.__new__(cls)
        template._initialize(WordArray("q", bytes(8 * cls._n_words)), cls._defaults)
        return cls._fields.keys() - cls._defaults.keys(), template._words, vars(template)


@register_model(WorkspaceType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _WORD.as_pointer())


@unbox(WorkspaceType)
def _unbox(numba_type: Any, value: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(value, "_address")
    pointer = c.builder.bitcast(c.pyapi.long_as_voidptr(address), _WORD.as_pointer())
    c.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = WorkspaceType

    def generic_resolve(self, numba_type: WorkspaceType, name: str) -> Any:
        return numba_type.fields[name][1] if name in numba_type.fields else None


def _build_array(
    context: Any, builder: Any, array_type: Any, address: Any, shape: list[Any], strides: list[Any]
) -> Any:
    """Emit an array with no owner, in fewer instructions than `populate_array`."""
    model, array = context.data_model_manager[array_type], context.get_constant_null(array_type)
    members = {
        "data": builder.inttoptr(address, context.get_value_type(model.get_type("data"))),
        "nitems": functools.reduce(
            lambda a, b: builder.mul(a, b, flags=["nsw"]), shape or [_WORD(1)]
        ),
        "itemsize": _WORD(as_dtype(array_type.dtype).itemsize),
        "shape": cgutils.pack_array(builder, shape, _WORD),
        "strides": cgutils.pack_array(builder, strides, _WORD),
    }
    for name, value in members.items():
        array = model.set(builder, array, value, name)
    return array


@lower_getattr_generic(WorkspaceType)
def _read_field(context: Any, builder: Any, numba_type: Any, words: Any, name: str) -> Any:
    offset, field = numba_type.fields[name]

    def load(index: int) -> Any:
        value = builder.load(builder.gep(words, [_WORD(offset + index)]))
        if not isinstance(field, types.Number | types.Boolean):
            # Only Python assigns these fields, so LLVM may hoist the load out of loops.
            value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(field, WorkspaceType):
        return builder.inttoptr(load(0), _WORD.as_pointer())
    if isinstance(field, types.FunctionType):
        function = cgutils.create_struct_proxy(field)(context, builder)
        function.jit_addr = builder.inttoptr(load(0), cgutils.voidptr_t)
        builder.assume(builder.icmp_unsigned("!=", load(0), _WORD(0)))
        return function._getvalue()
    if isinstance(field, types.Array):
        strides = [load(1 + field.ndim + axis) for axis in range(field.ndim)]
        if field.layout == "C":
            strides[-1] = _WORD(as_dtype(field.dtype).itemsize)
        shape = [load(1 + axis) for axis in range(field.ndim)]
        return _build_array(context, builder, field, load(0), shape, strides)
    if field == types.boolean:
        return builder.trunc(load(0), ir.IntType(1))
    return builder.bitcast(load(0), context.get_value_type(field))


@lower_setattr_generic(WorkspaceType)
def _write_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    offset, field = signature.args[0].fields[name]
    if not isinstance(field, types.Number | types.Boolean):
        raise TypeError(f"compiled code can assign only to scalar workspace fields, not {name!r}")
    value = context.cast(builder, args[1], signature.args[1], field)
    value = builder.zext(value, _WORD) if field == types.boolean else builder.bitcast(value, _WORD)
    builder.store(value, builder.gep(args[0], [_WORD(offset)]))


@intrinsic
def flattened(typingctx: Any, array: Any) -> Any:
    """Return a 1-D view of the C-contiguous `array`, for kernels, which cannot call `ravel`."""
    if array.layout != "C" and array.ndim > 1:
        return None
    flat_type = array.copy(ndim=1, layout="C")

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        flat = context.make_array(flat_type)(context, builder)
        size = source.itemsize
        populate_array(flat, source.data, [source.nitems], [size], size, meminfo=None)
        return flat._getvalue()

    return flat_type(array), codegen
