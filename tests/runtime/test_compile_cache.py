"""The disk cache never returns stale code, or the code of another function."""

import importlib
import pkgutil
import shutil
import sys

import pytest
from numba.core import compiler

import boostkit
import boostkit_plugins
from boostkit.runtime.cache.dependencies import DependencyGraph
from boostkit.runtime.lazy_dispatcher import LazyDispatcher
from boostkit.runtime.numba_internals import Dispatcher
from tests.runtime.helpers import run_python

HEADER = """
import collections, enum, numba, numpy as np
from numba.extending import intrinsic, overload, register_jitable
from boostkit import kit
"""


def write_modules(directory, **sources):
    for name, source in sources.items():
        (directory / f"{name}.py").write_text(HEADER + source)


@pytest.fixture
def import_caller(tmp_path, monkeypatch):
    """Write modules, and import `caller` with new dispatchers, as a new process would."""

    def unload_modules():
        for name in ("caller", "callee"):
            sys.modules.pop(name, None)

    def import_module(directory=tmp_path, **sources):
        write_modules(directory, **sources)
        unload_modules()
        monkeypatch.syspath_prepend(directory)
        return importlib.import_module("caller")

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield import_module
    unload_modules()


def create_caller(expression):
    return f"import callee\n@kit.jit\ndef compute(x): return {expression}"


@pytest.mark.parametrize(
    ("callee", "expression"),
    [
        ("@kit.jit\ndef f(x): return x * VALUE", "callee.f(x)"),
        ("@kit.kernel\ndef f(x): return x * VALUE", "callee.f(x)"),
        ("@numba.njit\ndef f(x): return x * VALUE", "callee.f(x)"),
        ("@numba.njit\ndef f(x, factor=VALUE): return x * factor", "callee.f(x)"),
        ("f = (lambda factor: kit.jit(lambda x: x * factor))(VALUE)", "callee.f(x)"),
        ("@register_jitable\ndef f(x): return x * VALUE", "callee.f(x)"),
        ("def f(x): ...\noverload(f)(lambda x: lambda x: x * VALUE)", "callee.f(x)"),
        ("@numba.vectorize\ndef f(x): return x * VALUE", "callee.f(x)"),
        (
            "@intrinsic\ndef f(typing, x):\n"
            "    return x(x), lambda _, builder, __, args: args[0].type(VALUE)",
            "callee.f(x)",
        ),
        ("FACTOR = VALUE", "x * callee.FACTOR"),
        ("FACTOR = VALUE\nf = kit.jit(lambda module: module.FACTOR)", "callee.f(callee)"),
        ("FACTORS = np.array([0, VALUE])", "callee.FACTORS[x]"),
        ("PAIR = collections.namedtuple('Pair', 'a b')(0, VALUE)", "x * callee.PAIR.b"),
        ("class Factor(enum.IntEnum): A = VALUE", "x * callee.Factor.A.value"),
    ],
)
def test_edit_in_another_module_recompiles(import_caller, callee, expression):
    for value in (2, 3):
        source = callee.replace("VALUE", str(value))
        assert import_caller(caller=create_caller(expression), callee=source).compute(1) == value


@pytest.mark.parametrize(
    "registration",
    [
        "overload(operator.matmul)(lambda a, b: (lambda a, b: VALUE) if a == b == int64 else None)",
        "type_callable(operator.matmul)(lambda _: lambda a, b: int64)\n"
        "lower_builtin(operator.matmul, int64, int64)(lambda c, b, s, args: args[0].type(VALUE))",
    ],
    ids=["overload", "lowering"],
)
def test_edit_of_operator_in_unreferenced_module_recompiles(tmp_path, registration):
    imports = "import operator\nfrom numba import int64\nfrom numba.extending import *\n"
    write_modules(tmp_path, caller="compute = kit.jit(lambda x: x @ x)")
    code = "import extension; from caller import compute as f; print(f(1), len(f.stats.cache_hits))"
    for value, hit_count in [("2", "0"), ("30", "0"), ("30", "1")]:
        write_modules(tmp_path, extension=imports + registration.replace("VALUE", value))
        assert run_python(code, tmp_path) == [value, hit_count]


def test_edit_of_lazy_kernel_recompiles_it_but_not_its_caller(import_caller):
    callee = "from boostkit.runtime.jit import lazy\n@lazy\n@kit.kernel\ndef f(x) -> int: return "
    for value, hit_count in [(2, 0), (3, 1)]:
        module = import_caller(caller=create_caller("callee.f(x)"), callee=f"{callee}{value}")
        assert (module.compute(1), len(module.compute.stats.cache_hits)) == (value, hit_count)


def test_global_from_the_environment_is_in_the_key(import_caller, monkeypatch):
    source = "import os\nN = int(os.environ['FACTOR'])\ncompute = kit.jit(lambda x: x * N)"
    for value, hit_count in [(2, 0), (3, 0), (3, 1)]:
        monkeypatch.setenv("FACTOR", str(value))
        compute = import_caller(caller=source).compute
        assert (compute(1), len(compute.stats.cache_hits)) == (value, hit_count)


@pytest.mark.parametrize("decorator", ["kit.jit", "kit.kernel", "numba.njit"])
def test_callee_compiled_before_a_global_changed_is_not_stored(import_caller, decorator):
    callee = f"N = 2\nf = {decorator}(lambda x: x * N)\ng = kit.jit(lambda x: f(x))"
    module = import_caller(caller=create_caller("callee.f(x)"), callee=callee)
    assert module.callee.g(1) == 2
    module.callee.N = 3
    assert module.compute(1) == 2
    module = import_caller()
    module.callee.N = 3
    assert module.compute(1) == 3


def test_field_order_of_an_argument_type_is_in_the_key(import_caller):
    for fields, expected in [("a b", 1), ("b a", 2)]:
        callee = f"Pair = collections.namedtuple('Pair', {fields!r})"
        module = import_caller(caller=create_caller("x.a"), callee=callee)
        assert module.compute(module.callee.Pair(1, 2)) == expected


SAME_NAMES = """
class First:
    @kit.jit
    def predict(x): return x + 1
class Second:
    @kit.jit
    def predict(x): return x + 2
functions = [First.predict, Second.predict, kit.jit(lambda x: x + 3), kit.jit(lambda x: x + 4)]
@kit.jit
def predict(x): return x + 5
functions.append(predict)
@kit.jit
def predict(x): return x + 6
functions.append(predict)
"""


def test_functions_with_one_name_have_separate_entries(import_caller):
    for hit_count in (0, 1):
        functions = import_caller(caller=SAME_NAMES).functions
        assert [function(0) for function in functions] == [1, 2, 3, 4, 5, 6]
        assert {len(function.stats.cache_hits) for function in functions} == {hit_count}


def test_functions_cached_by_different_processes_have_separate_symbols(tmp_path):
    write_modules(tmp_path, caller=SAME_NAMES)
    imports = "from caller import functions, numba; "
    for index in (2, 3):
        run_python(f"{imports}functions[{index}](0)", tmp_path)
    code = "f, g = functions[2:4]; print(f(0), g(0), *numba.njit(lambda: (f(0), g(0)))())"
    assert run_python(imports + code, tmp_path) == ["3", "4", "3", "4"]


def test_entry_is_valid_at_another_path_and_after_an_unrelated_edit(import_caller, tmp_path):
    original, copy = tmp_path / "original", tmp_path / "copy"
    original.mkdir()
    callee = "@numba.njit\ndef f(x): return 2 * x"
    import_caller(original, caller=create_caller("callee.f(x)"), callee=callee).compute(1)
    shutil.copytree(original, copy, copy_function=shutil.copy)
    compute = import_caller(copy, unrelated="N = 1").compute
    assert compute.py_func.__code__.co_filename == str(copy / "caller.py")
    assert (compute(1), len(compute.stats.cache_hits)) == (2, 1)


def test_missing_numba_name_is_an_error_and_not_a_miss(import_caller, monkeypatch):
    import_caller(caller="compute = kit.jit(lambda x: x)").compute(1)
    monkeypatch.delattr(compiler.CompileResult, "_rebuild")
    with pytest.raises(AttributeError, match="_rebuild"):
        import_caller().compute(1)
    monkeypatch.delattr(compiler.CompileResult, "_reduce")
    with pytest.raises(AttributeError, match="_reduce"):
        import_caller().compute(1.0)


def test_kernels_compile_when_numba_jit_is_disabled(tmp_path):
    callee = "@kit.allocating\ndef f(x): return np.sort(np.ones(x)).sum() + max(x, 1)"
    write_modules(tmp_path, caller=create_caller("callee.f(x)"), callee=callee)
    code = "from caller import compute, numba; print(compute(3), numba.njit(abs) is abs)"
    assert run_python(code.replace("abs", "compute.py_func"), tmp_path, NUMBA_DISABLE_JIT="1") == [
        "6.0",
        "True",
    ]


def test_every_bundled_function_has_a_unique_key():
    dispatchers = {
        value
        for package in (boostkit, boostkit_plugins)
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        for value in vars(importlib.import_module(module.name)).values()
        if type(value) in (Dispatcher, LazyDispatcher)
    }
    digests = {DependencyGraph(dispatcher, follow_calls=True).digest for dispatcher in dispatchers}
    assert len(digests) == len(dispatchers) > 20
