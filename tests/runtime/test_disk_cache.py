"""The disk cache across processes: reuse, concurrent writes, upgrades and I/O errors."""

import shutil
from pathlib import Path

import pytest

import boostkit
from tests.runtime.helpers import PROJECT_ROOT, run_python, start_python

KERNEL_SOURCE = """
from boostkit.runtime.jit import jit
from boostkit.runtime.array_ops import scramble

@jit
def hash_word(word):
    return scramble(word)
"""
CALL_KERNEL = "import kernels; print(kernels.hash_word(1), len(kernels.hash_word.stats.cache_hits))"
HASH_OF_ONE = "6238072747940578789"


def test_import_and_warm_cache_trigger_no_compilation():
    code = """
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    import boostkit
    on_import = len(recorder.buffer)
    from tests.runtime.helpers import X, Y
    boostkit.fit(X, Y).predict(X)
print(on_import, len(recorder.buffer))
"""
    run_python(code, PROJECT_ROOT)
    assert run_python(code, PROJECT_ROOT) == ["0", "0"]


@pytest.fixture
def package_copy(tmp_path):
    """A copy of the package, and a module whose compiled function calls into it."""
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(boostkit.__file__).parent, tmp_path / "boostkit", ignore=ignored)
    (tmp_path / "kernels.py").write_text(KERNEL_SOURCE)
    return tmp_path


def test_concurrent_writes_are_safe_and_truncated_file_is_a_miss(package_copy):
    cache = {"NUMBA_CACHE_DIR": str(package_copy / "cache")}
    processes = [start_python(CALL_KERNEL, package_copy, **cache) for _ in range(8)]
    assert {process.communicate(timeout=400)[0].split()[0] for process in processes} == {
        HASH_OF_ONE
    }
    assert run_python(CALL_KERNEL, package_copy, **cache) == [HASH_OF_ONE, "1"]
    (cache_file,) = (path for path in (package_copy / "cache").rglob("*") if path.is_file())
    cache_file.write_bytes(cache_file.read_bytes()[:-100])
    assert run_python(CALL_KERNEL, package_copy, **cache) == [HASH_OF_ONE, "0"]


def test_package_upgrade_invalidates_cache(package_copy):
    assert run_python(CALL_KERNEL, package_copy) == [HASH_OF_ONE, "0"]
    callee = package_copy / "boostkit/runtime/array_ops.py"
    callee.write_text(callee.read_text().replace("z = np.uint64(word)", "z = np.uint64(word - 1)"))
    assert run_python(CALL_KERNEL, package_copy) == ["0", "0"]


def test_compiles_without_writable_cache_directory(package_copy):
    # Unlike permissions, a regular file at the directory's path also blocks the superuser.
    regular_file = package_copy / "__pycache__"
    regular_file.touch()
    environment = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "LOCALAPPDATA"], str(regular_file)
    )
    assert [run_python(CALL_KERNEL, package_copy, **environment) for _ in range(2)] == [
        [HASH_OF_ONE, "0"]
    ] * 2


def test_directory_at_cache_file_path_is_a_miss(package_copy):
    cache = {"NUMBA_CACHE_DIR": str(package_copy / "cache")}
    run_python(CALL_KERNEL, package_copy, **cache)
    (cache_file,) = (package_copy / "cache").rglob("*.nbc")
    cache_file.unlink()
    cache_file.mkdir()
    assert run_python(CALL_KERNEL, package_copy, **cache) == [HASH_OF_ONE, "0"]
