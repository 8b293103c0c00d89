"""The core works with the required dependencies alone."""

import subprocess
import sys
from pathlib import Path

SCRIPT = """
import sys
sys.modules.update(dict.fromkeys(["scipy", "sklearn", "pandas", "polars", "pyarrow", "matplotlib"]))
import numpy as np
import boostkit

X = np.random.default_rng(0).integers(50, size=(200, 3)).repeat(2, axis=0)
y = X[:, 0] + X[:, 1] > 50
print(boostkit.fit(X, y, learner="tree", n_rounds=5).n_rounds)
print(boostkit.fit(X, y, n_rounds=5, validation_fraction=0.2, eval_metric="auc").n_rounds)
boostkit.cross_validate(X, y, n_rounds=5)
"""


def test_fit_needs_no_optional_dependency():
    root = Path(__file__).parents[2]
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=root, capture_output=True, text=True, check=False
    )
    assert result.stdout.split() == ["5", "5"], result.stderr
    assert result.returncode == 0, result.stderr
