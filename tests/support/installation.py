"""Offline builds and installations of a copy of the working tree."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
PIP_OPTIONS = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir", "--quiet"]


def run_command(*command, directory, **environment):
    process = subprocess.run(
        command, cwd=directory, env=os.environ | environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def run_pip(command, *arguments, directory, precompile="0"):
    pip = [sys.executable, "-m", "pip", command, *PIP_OPTIONS]
    run_command(*pip, *arguments, directory=directory, BOOSTKIT_PRECOMPILE=precompile)


def copy_sources(directory):
    """Copy what a build needs into `directory`, including uncommitted changes, and return it."""
    ignored = shutil.ignore_patterns("__pycache__", "_precompiled")
    for name in ("boostkit", "plugins"):
        shutil.copytree(REPOSITORY_ROOT / name, directory / name, ignore=ignored)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(REPOSITORY_ROOT / name, directory)
    return directory
