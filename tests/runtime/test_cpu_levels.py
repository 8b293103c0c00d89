"""Instruction-set levels: their selection, and the AVX2 and portable code on any host."""

import sys

import numpy as np
import pytest

from boostkit.precompile.runner import select_default_levels
from boostkit.runtime.cpu_levels import (
    find_supported_levels,
    get_level_environment,
    get_supported_levels,
)
from tests.runtime.helpers import PROJECT_ROOT, run_python
from tests.support.installation import run_command

NEHALEM = "+cx16,+popcnt,+sahf,+sse3,+sse4.1,+sse4.2,+ssse3"
HASWELL = NEHALEM + ",+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave"
KNIGHTS_LANDING = HASWELL + ",+avx512cd,+avx512f,-avx512bw,-avx512dq,-avx512vl"
SKYLAKE_SERVER = KNIGHTS_LANDING.replace(",-", ",+")
FIT_AND_PREDICT = """
import boostkit
from tests.runtime.helpers import X, Y
model = boostkit.fit(X, Y, n_rounds=40)
print(*model.alphas, *model.decision_function(X[:200]))
"""


@pytest.mark.parametrize(
    ("features", "fastest_level"),
    [
        ("", "generic"),
        ("+neon,+crc", "generic"),
        (NEHALEM + ",+avx,-avx2", "x86-64-v2"),
        (HASWELL.replace("+fma", "-fma"), "x86-64-v2"),
        (HASWELL, "x86-64-v3"),
        (KNIGHTS_LANDING, "x86-64-v3"),
        (SKYLAKE_SERVER, "x86-64-v4"),
    ],
)
def test_level_needs_all_of_its_features(features, fastest_level):
    assert find_supported_levels(features)[0] == fastest_level


def test_default_levels_never_need_avx512():
    server_levels = find_supported_levels(SKYLAKE_SERVER)
    assert select_default_levels(server_levels, 2) == ["x86-64-v3"]
    assert select_default_levels(server_levels, 4) == ["x86-64-v3", "x86-64-v4"]
    assert select_default_levels(find_supported_levels(HASWELL), 8) == ["x86-64-v3"]
    assert select_default_levels(["generic"], 8) == ["generic"]


@pytest.fixture(params=["x86-64-v3", "generic"])
def level_environment(request):
    # The rest of the suite tests the host's own level, which is the first.
    if request.param not in get_supported_levels()[1:]:
        pytest.skip(f"{request.param} is not below this processor's level")
    return get_level_environment(request.param)


def test_intrinsics_match_numpy_at_lower_level(level_environment):
    command = [sys.executable, "-m", "pytest", "-q", "tests/runtime/test_simd.py"]
    assert " passed" in run_command(*command, directory=PROJECT_ROOT, **level_environment)


def test_fit_at_lower_level_matches_host(level_environment, capsys):
    exec(FIT_AND_PREDICT, {})
    expected = np.array(capsys.readouterr().out.split(), float)
    actual = np.array(run_python(FIT_AND_PREDICT, PROJECT_ROOT, **level_environment), float)
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-12)
