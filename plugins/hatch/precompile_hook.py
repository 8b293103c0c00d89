"""The build backend: hatchling, with a hook that adds the compiled kernels to a wheel.

BOOSTKIT_PRECOMPILE is "0" to add none, or a comma-separated list of instruction-set levels.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from hatchling import build
from hatchling.build import *  # noqa: F403  (the backend's other functions)
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def get_requested_levels() -> list[str] | None:
    """Return None if precompilation is off, and an empty list for the default levels."""
    value = os.environ.get("BOOSTKIT_PRECOMPILE", "").strip().lower()
    if value == "0":
        return None
    return [] if value == "1" else value.replace(",", " ").split()


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    """Add the runtime dependencies. Hatchling's option would add them to editable builds too."""
    requirements = build.get_requires_for_build_wheel(config_settings)
    if get_requested_levels() is None:
        return requirements
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    return [*requirements, *project["dependencies"]]


class PrecompileHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        levels = get_requested_levels()
        if version == "editable" or levels is None:
            return
        self._staging = tempfile.TemporaryDirectory()
        staging_directory = Path(self._staging.name)
        try:
            self._compile_kernels(staging_directory, levels)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(
                f"boostkit: this wheel will compile on demand, because: {error}"
            )
            return
        for path in staging_directory.glob("*/_precompiled"):
            build_data["force_include"][str(path)] = path.relative_to(staging_directory).as_posix()
        build_data.update(pure_python=False, infer_tag=True)

    def _compile_kernels(self, directory: Path, levels: list[str]) -> None:
        """Compile in a copy of the wheel's files, because the kernels' key covers those files."""
        for file in self.build_config.builder.recurse_included_files():
            target = directory / file.distribution_path
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file.path, target)
        # Kernels that are compiled with other settings than Numba's defaults would never be loaded.
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")
        }
        # pip passes the isolated build environment in PYTHONPATH.
        search_path = [str(directory), *filter(None, [environment.get("PYTHONPATH")])]
        environment["PYTHONPATH"] = os.pathsep.join(search_path)
        command = [sys.executable, "-m", "boostkit.precompile", "--levels", *levels]
        subprocess.run(command, cwd=directory, env=environment, check=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if hasattr(self, "_staging"):
            self._staging.cleanup()
