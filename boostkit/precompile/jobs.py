"""The precompilation workload: small calls that together reach every built-in entry point.

A job must call each `@jit` function, with each signature, that its feature calls from Python.
The `@lazy` kernels are compiled whether or not it executes them. Jobs run in any order and in any
process, and may import only the required dependencies.
"""

import io
import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import boostkit
import boostkit_plugins
from boostkit import Goal, kit
from boostkit.inputs.string_encoding import encode_text_buffer
from boostkit.runtime.jit import get_python_function
from boostkit.runtime.thread_pool import compile_worker


def create_problem(target: str = "binary") -> tuple[Any, Any]:
    """Return X and a "binary", "multiclass", "multi_label" or "real" y."""
    X = np.random.default_rng(0).normal(size=(120, 4))
    score = X[:, 0] + X[:, 1]
    targets = {
        "binary": score > 0,
        "multiclass": np.digitize(score, [-0.5, 0.5]),
        "multi_label": (X[:, :3] + score[:, None] > 0).astype(int),
        "real": score,
    }
    return X, targets[target]


def use_model(model: boostkit.Model, X: Any, y: Any) -> None:
    """Call the methods of `model` that run compiled code."""
    predict = model.predict if model.classes is None else model.predict_proba
    for rows in (X, X[:1], X.astype(np.float32), X[:1].astype(np.float32), np.asfortranarray(X)):
        predict(rows)
    list(model.staged_predict(X) if model.classes is None else model.staged_predict_proba(X))
    model.weights(X, y)


def fit_and_use(target: str = "binary", **options: Any) -> None:
    """Fit with and without validation, and use the models."""
    # A package that is being built has no entry points yet.
    boostkit.register(boostkit_plugins)
    X, y = create_problem(target)
    for eval_set in (None, (X, y)):
        use_model(boostkit.fit(X, y, n_rounds=3, eval_set=eval_set, **options), X, y)


@kit.jit
def _fit_sign(X: Any, y: Any, weights: Any) -> Any:
    edge = np.empty(1)
    edge[0] = 0.0
    for row in range(len(X)):
        edge[0] += weights[row] * y[row] * X[row, 0]
    return edge


@kit.jit
def _predict_sign(edge: Any, X: Any) -> Any:
    outputs = np.empty(len(X))
    for row in range(len(X)):
        outputs[row] = 1.0 if edge[0] * X[row, 0] > 0.0 else -1.0
    return outputs


def fit_custom_learner(is_compiled: bool) -> None:
    """Compile the adapters of a two-function learner."""
    fit = _fit_sign if is_compiled else get_python_function(_fit_sign)
    predict = _predict_sign if is_compiled else get_python_function(_predict_sign)
    learner = boostkit.WeakLearner(fit, predict, goals=(Goal.VOTE, Goal.CONFIDENCE, Goal.MEAN))
    for algorithm in ("discrete", "real", "logit"):
        fit_and_use(learner=learner, algorithm=algorithm)
    fit_and_use("multiclass", learner=learner, algorithm="real", subsample=0.8)


def fit_large_table() -> None:
    """Compile the binning of more rows than are sampled, and of columns that are mostly zero."""
    X = np.random.default_rng(0).normal(size=(20_000, 16))
    for learner in ("stump", "tree"):
        boostkit.fit(np.where(X > 1.5, X, 0.0), X[:, 0] > 1, learner=learner, n_rounds=1)


def fit_custom_algorithm() -> None:
    """Compile the steps that the interpreted loop calls for a loss in plain Python."""
    loss, gradient = (lambda y, scores: (y - scores) ** 2), (lambda y, scores: 2 * (scores - y))
    for hessian in (None, lambda y, scores: np.full_like(y, 2.0)):
        algorithm = boostkit.create_algorithm(loss, gradient, hessian, regression=True)
        boostkit.register("precompile_squared_loss", algorithm)
        fit_and_use("real", algorithm="precompile_squared_loss")
        boostkit.unregister("precompile_squared_loss")


def save_and_load_model() -> None:
    """Compile the packing, validation and explanation of trees, with a categorical column."""
    X, y = create_problem()
    X[:, 0] = np.round(2 * X[:, 0])
    for learner in ("stump", "tree"):
        model = boostkit.fit(X, y, learner=learner, categorical=[0], n_rounds=3)
        model.save(file := io.BytesIO())
        # Out-of-band buffers give read-only arrays, as on Dask or in a memory-mapped file.
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(model, buffer_callback=buffers.append)
        read_only_copy = pickle.loads(pickled, buffers=map(bytes, buffers))
        for copy in (boostkit.load(io.BytesIO(file.getvalue())), read_only_copy):
            use_model(copy, X, y)
            boostkit.fit(X, y, resume=copy, n_rounds=1).contributions(X)


def cross_validate_model() -> None:
    boostkit.cross_validate(*create_problem(), cv=2, n_rounds=3, eval_metric="auc")


def fit_auto_models() -> None:
    for target in ("binary", "multiclass", "multi_label", "real"):
        X, y = create_problem(target)
        for order in (None, 2):
            model = boostkit.fit_auto(X, y, max_interaction_order=order)
            use_model(model, X, y)
            model.contributions(X[:1])


# The first jobs share no kernel, so that the processes do not start by waiting for each other.
JOBS: list[Callable[[], object]] = [
    fit_and_use,
    partial(fit_custom_learner, is_compiled=False),
    partial(fit_custom_learner, is_compiled=True),
    fit_auto_models,
    partial(fit_and_use, learner="oblique_stump"),
    partial(fit_and_use, learner="product_stump"),
    partial(fit_and_use, learner="tree", subsample=0.8),
    partial(fit_and_use, "real", algorithm="r2", learner="tree"),
    partial(fit_and_use, "real", algorithm="l2"),
    partial(fit_and_use, algorithm="mada"),
    partial(fit_and_use, algorithm="gentle", calibrate=True),
    partial(fit_and_use, "multiclass", algorithm="samme", calibrate=True),
    partial(fit_and_use, "multiclass", algorithm="logit"),
    partial(fit_and_use, "multi_label", algorithm="real"),
    save_and_load_model,
    cross_validate_model,
    fit_large_table,
    fit_custom_algorithm,
    partial(encode_text_buffer, b"first second", np.array([0, 5, 12])),
    compile_worker,
]
