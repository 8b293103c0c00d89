"""Offline installation from a wheel and a git URL, into a directory outside the repository."""

import shutil
import sys
from pathlib import Path

import pytest

import boostkit
from tests.support.installation import copy_sources, run_command, run_pip

SMOKE_TEST = """
import os, boostkit, boostkit_plugins
for module in (boostkit, boostkit_plugins):
    assert module.__file__.startswith(os.environ["PYTHONPATH"]), module.__file__
assert "estimator" in boostkit.available_learners()
X, y = [[x] for x in range(10)], [1, 1, 1, -1, -1, -1, 1, 1, 1, -1]
model = boostkit.fit(X, y, n_rounds=3)
assert model.predict(X).tolist() == y
print(*model.alphas.round(5))
"""
EXPECTED_ALPHAS = ["0.42365", "0.64964", "0.75204"]


def run_python(target, *arguments):
    """Run Python with PYTHONPATH=`target` and a copy of this process's compiled-code cache.

    A cache file is valid only for byte-identical sources, so sharing it hides no packaging fault.
    """
    package = Path(boostkit.__file__).parent
    for cached in package.rglob("*.nbc"):
        copy = target / "boostkit" / cached.relative_to(package)
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(cached, copy)
    return run_command(sys.executable, *arguments, directory=target.parent, PYTHONPATH=str(target))


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A repository of the working tree, including uncommitted changes."""
    directory = copy_sources(tmp_path_factory.mktemp("sources"))
    git = ["git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "-m", "Sources"]):
        run_command(*git, *command, directory=directory)
    X, y = [[x] for x in range(10)], [1, 1, 1, -1, -1, -1, 1, 1, 1, -1]
    boostkit.fit(X, y, n_rounds=3).predict(X)
    return directory


@pytest.fixture(scope="module")
def wheel_installation(sources, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_pip("wheel", sources, directory=directory)
    run_pip(
        "install", "--target", directory / "site", *directory.glob("*.whl"), directory=directory
    )
    return directory / "site"


def test_wheel_install_fits_and_predicts(wheel_installation):
    assert run_python(wheel_installation, "-c", SMOKE_TEST).split() == EXPECTED_ALPHAS


def test_git_url_install_fits_and_predicts(sources, tmp_path):
    run_pip("install", "--target", tmp_path / "site", f"git+{sources.as_uri()}", directory=tmp_path)
    assert run_python(tmp_path / "site", "-c", SMOKE_TEST).split() == EXPECTED_ALPHAS


def test_example_plugin_installs_and_passes_its_tests(sources, wheel_installation):
    example, directory = sources / "plugins" / "example", wheel_installation.parent
    run_pip("install", "--target", wheel_installation, example, directory=directory)
    shutil.copytree(example / "tests", directory / "tests")
    assert " passed" in run_python(wheel_installation, "-m", "pytest", "-q", "tests")
