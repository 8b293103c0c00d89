"""Instruction-set levels, for machine code that is built on one machine and run on others."""

import functools

from numba.core.registry import cpu_target

_V2 = ("cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3")
_V3 = (*_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")
_V4 = (*_V3, "avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl")
LEVEL_FEATURES = {"x86-64-v4": _V4, "x86-64-v3": _V3, "x86-64-v2": _V2, "generic": ()}
"""The features of each level, by LLVM's name for it, fastest first."""


def find_supported_levels(features: str) -> list[str]:
    """Return the levels, fastest first, that an LLVM feature string ("+avx,-fma,...") allows."""
    enabled = {name[1:] for name in features.split(",") if name.startswith("+")}
    return [level for level, required in LEVEL_FEATURES.items() if enabled.issuperset(required)]


@functools.cache
def get_supported_levels() -> list[str]:
    """Return the levels of this processor, as restricted by Numba's environment variables."""
    return find_supported_levels(cpu_target.target_context.codegen().magic_tuple()[2])


def get_level_environment(level: str) -> dict[str, str]:
    """Return the environment variables that make Numba compile for `level` in a new process."""
    features = ",".join(f"+{name}" for name in LEVEL_FEATURES[level])
    return {"NUMBA_CPU_NAME": level, "NUMBA_CPU_FEATURES": features}
