"""The precompilation workload reaches every built-in kernel. It shares the suite's cache."""

import importlib
import pkgutil

import numpy as np
import pandas as pd
import scipy.sparse

import boostkit
import boostkit_plugins
from boostkit.precompile.jobs import JOBS
from boostkit.runtime.cache.dependencies import DependencyGraph
from boostkit.runtime.lazy_dispatcher import LazyDispatcher, reachable_lazy_calls
from boostkit.runtime.numba_internals import Dispatcher
from tests.runtime.helpers import PROJECT_ROOT, run_python

# Dask is not installed while a wheel is built.
EXPECTED_OMISSIONS = ["boostkit.dask.allreduce._run_allreduce"]


def find_dispatchers():
    return {
        value
        for package in (boostkit, boostkit_plugins)
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        for value in vars(importlib.import_module(module.name)).values()
        if type(value) in (Dispatcher, LazyDispatcher)
    }


def iter_user_inputs():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(3000, 5)).astype(np.float32)
    score = X[:, 0] - X[:, 1]
    frame = pd.DataFrame(X).add_prefix("x").assign(name=rng.choice(["first", "second"], len(X)))
    for table in (X, frame, scipy.sparse.csr_array(X)):
        for algorithm in boostkit.available_algorithms():
            is_regression = algorithm in ("r2", "l2")
            yield table, score if is_regression else score > 0, algorithm
        yield table, np.digitize(score, [-1, 1]), "real"


def print_omissions():
    """Print the functions that the jobs do not reach, or that users call with other types."""
    for job in JOBS:
        job()
    while calls := [c for c in reachable_lazy_calls if c[1] not in c.dispatcher.overloads]:
        calls[0].resolve_address()
    dispatchers = find_dispatchers()
    signatures = {dispatcher: dispatcher.signatures for dispatcher in dispatchers}
    # A function that only compiled code calls is not loaded separately from the cache.
    reached = {
        callee
        for dispatcher in filter(signatures.get, dispatchers)
        for callee in DependencyGraph(dispatcher, follow_calls=True).dispatchers
    }
    for X, y, algorithm in iter_user_inputs():
        for learner in ("stump", "tree"):
            model = boostkit.fit(X, y, learner=learner, algorithm=algorithm, n_rounds=2)
            model.predict(X), model.predict(X[:1])
    for dispatcher in dispatchers:
        if dispatcher not in reached or dispatcher.signatures != signatures[dispatcher]:
            print(f"{dispatcher.__module__}.{dispatcher.__name__}")


def test_jobs_reach_every_function_and_signature():
    code = "from tests.runtime.test_precompile_jobs import *; print_omissions()"
    assert run_python(code, PROJECT_ROOT) == EXPECTED_OMISSIONS
