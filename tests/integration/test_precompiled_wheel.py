"""The build hook and the loading of its kernels, with a workload of two small functions."""

import os
import shutil
import sys
import zipfile

import pytest

from boostkit.runtime.cpu_levels import get_supported_levels
from tests.support.installation import REPOSITORY_ROOT, copy_sources, run_command, run_pip

SMALL_WORKLOAD = """
from functools import partial
from boostkit.runtime.jit import jit, kernel, lazy

@lazy
@kernel
def negate(value) -> int:
    return -value

@jit
def compute_magnitude(value):
    return negate(value) if value < 0 else value

def run_job():
    compute_magnitude(1)

JOBS = [run_job, run_job]
"""
# The job does not execute `negate`, and this script does.
COUNT_COMPILATIONS = """
from numba.core import event
from boostkit.precompile.jobs import compute_magnitude
with event.install_recorder("numba:compile") as recorder:
    assert compute_magnitude(-3) == 3
print(len(recorder.buffer) // 2)
"""
PURE_TAG = "py3-none-any"


def build_wheel(directory, workload, precompile):
    sources = copy_sources(directory / "sources")
    (sources / "boostkit/precompile/jobs.py").write_text(workload)
    run_pip("wheel", sources, directory=directory, precompile=precompile)
    assert not list(sources.rglob("_precompiled"))
    (wheel,) = directory.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(directory / "site")
    return wheel


def count_compilations(site, cache_directory, setup="", **environment):
    command = [sys.executable, "-B", "-c", setup + COUNT_COMPILATIONS]
    environment |= {"PYTHONPATH": str(site), "NUMBA_CACHE_DIR": str(cache_directory)}
    return int(run_command(*command, directory=site.parent, **environment))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("precompiled"), SMALL_WORKLOAD, precompile="")


@pytest.fixture
def site(wheel):
    return wheel.parent / "site"


def test_wheel_is_tagged_for_interpreter_and_platform(wheel, site):
    interpreter = f"cp{sys.version_info.major}{sys.version_info.minor}"
    assert wheel.name.split("-")[2:4] == [interpreter, interpreter + sys.abiflags]
    assert not wheel.name.endswith("-any.whl")
    assert "Root-Is-Purelib: false" in next(site.glob("*.dist-info/WHEEL")).read_text()


def test_installed_kernels_load_without_compiling_or_writing(site, tmp_path):
    files = set(site.rglob("*"))
    assert count_compilations(site, tmp_path) == 0
    assert (set(site.rglob("*")), list(tmp_path.iterdir())) == (files, [])


@pytest.mark.parametrize(
    ("setup", "environment"),
    [
        ("import numba; numba.__version__ += '.1'", {}),
        ("import numba, numpy; numpy.__version__ = '2.99.0'", {}),
        ("import numba, importlib.machinery as m; m.EXTENSION_SUFFIXES.insert(0, '.new.so')", {}),
        ("", {"NUMBA_BOUNDSCHECK": "1"}),
        pytest.param(
            "",
            {"NUMBA_CPU_NAME": "generic"},
            marks=pytest.mark.skipif(len(get_supported_levels()) == 1, reason="one level only"),
        ),
    ],
    ids=["numba", "numpy", "python", "settings", "processor"],
)
def test_mismatched_kernels_are_compiled_on_demand(site, tmp_path, setup, environment):
    assert count_compilations(site, tmp_path, setup, **environment) == 2


def test_edited_source_invalidates_installed_kernels(site, tmp_path):
    copy = shutil.copytree(site, tmp_path / "site")
    with (copy / "boostkit/runtime/simd.py").open("a") as source:
        source.write("# An edit.\n")
    assert count_compilations(copy, tmp_path / "cache") == 2


@pytest.mark.parametrize(
    ("workload", "precompile"),
    [(SMALL_WORKLOAD + "JOBS.append(partial(int, 'x'))", "1"), (SMALL_WORKLOAD, "0")],
    ids=["failed", "disabled"],
)
def test_wheel_without_kernels_is_pure_and_works(tmp_path, workload, precompile):
    assert build_wheel(tmp_path, workload, precompile).name.endswith(f"{PURE_TAG}.whl")
    assert not list((tmp_path / "site").rglob("*.nbc"))
    assert count_compilations(tmp_path / "site", tmp_path / "cache") == 2


def test_only_precompiled_wheel_needs_numba_to_build(monkeypatch):
    monkeypatch.chdir(REPOSITORY_ROOT)
    monkeypatch.syspath_prepend(REPOSITORY_ROOT / "plugins/hatch")
    monkeypatch.delenv("BOOSTKIT_PRECOMPILE", raising=False)
    import precompile_hook as backend

    assert "numba" in str(backend.get_requires_for_build_wheel())
    assert "numba" not in str(backend.get_requires_for_build_editable())
    build_data = {}
    backend.PrecompileHook(os.getcwd(), {}, None, None, "", "wheel").initialize(
        "editable", build_data
    )
    assert build_data == {}
    monkeypatch.setenv("BOOSTKIT_PRECOMPILE", "0")
    assert "numba" not in str(backend.get_requires_for_build_wheel())
