"""Training data and subprocess helpers for the runtime tests."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import boostkit

PROJECT_ROOT = Path(__file__).parents[2]
rng = np.random.default_rng(0)
X = rng.normal(size=(20_000, 12))
Y = (X**2).sum(axis=1) > 11


def start_python(code, directory=None, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=directory,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        text=True,
    )


def run_python(*arguments, **environment):
    process = start_python(*arguments, **environment)
    output = process.communicate(timeout=400)[0]
    assert process.returncode == 0
    return output.split()


def fit_alphas():
    return boostkit.fit(X, Y, n_rounds=40).alphas.tolist()
