"""Adapt any WeakLearner to the boosting loop's signature, `fit(workspace, task) -> params`.

Each adapter is written once: compiled for a compiled learner, interpreted for a Python one.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import types
from numba.core.errors import NumbaError
from numpy.typing import NDArray

from boostkit.contract.task import Task, derived_task, report
from boostkit.contract.weak_learner import LearnerError, WeakLearner
from boostkit.core.loop import PARAMS_TYPE, FitFunction
from boostkit.core.loss_context import AlgorithmError
from boostkit.data.table import Table
from boostkit.learners.subsampling import (
    MAX_RESAMPLES,
    RowSampler,
    Subsample,
    create_sampler_fields,
    fit_on_sample,
    gather_sampled_rows,
)
from boostkit.runtime.array_types import Floats, Floats2D, ReadOnlyFloats, ReadOnlyFloats2D
from boostkit.runtime.jit import get_python_function, is_compiled, jit
from boostkit.runtime.workspace import BoundFunction, Workspace, compile_signature

_VECTOR = types.Array(types.float64, 1, "C", readonly=True)
_MATRIX = types.Array(types.float64, 2, "C", readonly=True)


class BoundLearner(NamedTuple):
    """A learner bound to its data. A Python learner's params are indices into `objects`."""

    fit: Callable[..., Floats]
    workspace: Workspace
    objects: list[Any] | None
    max_resamples: int = 0


@contextlib.contextmanager
def wrap_learner_errors(learner: WeakLearner, context: str) -> Iterator[None]:
    """Re-raise exceptions as a `LearnerError` that names the learner and chains the cause."""
    try:
        yield
    except LearnerError, AlgorithmError, MemoryError:
        raise
    except Exception as error:
        raise learner.create_error(f"raised {type(error).__name__} {context}: {error}") from error


def validate_outputs(learner: WeakLearner, outputs: Any, shape: tuple[int, int]) -> Floats2D:
    output_array = np.asarray(outputs)
    if output_array.shape != shape and (shape[1] > 1 or output_array.shape != shape[:1]):
        expected_shape = shape if shape[1] > 1 else shape[:1]
        raise learner.create_error(
            f"must predict an array of shape {expected_shape}, not {output_array.shape}"
        )
    if output_array.dtype.kind not in "biuf":
        raise learner.create_error(f"must predict numbers, not {output_array.dtype}")
    return output_array.astype(np.float64, copy=False).reshape(shape)


def bind_learner(
    learner: WeakLearner, table: Table, task: Task, subsample: Subsample = 1.0
) -> BoundLearner:
    if subsample == 1.0:
        return _bind_all_outputs(learner, table, task)
    fields = create_sampler_fields(task, subsample)
    inner = _bind_all_outputs(learner, table, fields["task"])
    sampler = RowSampler(fit=inner.fit, workspace=inner.workspace, **fields)
    return _wrap_learner(inner, fit_on_sample, sampler)._replace(max_resamples=MAX_RESAMPLES)


def _bind_all_outputs(learner: WeakLearner, table: Table, task: Task) -> BoundLearner:
    if not learner.per_class or task.n_outputs == 1:
        return _bind_single_learner(learner, table, task)
    n_rows = len(task.leaves)
    labels = np.zeros(n_rows, np.uint16)
    targets, weights = np.ones((n_rows, 1)), np.ones((n_rows, 1))
    class_task = derived_task(task, labels, targets, weights)
    inner = _bind_single_learner(learner, table, class_task)
    workspace = _OneVsRestAdapter(
        fit=inner.fit,
        workspace=inner.workspace,
        task=class_task,
        labels=labels,
        targets=targets,
        weights=weights,
    )
    return _wrap_learner(inner, _fit_per_class, workspace)


def _wrap_learner(inner: BoundLearner, fit: Any, workspace: Workspace) -> BoundLearner:
    if inner.objects is not None:
        return BoundLearner(get_python_function(fit), workspace, inner.objects)
    return BoundLearner(_compile_fit(fit, workspace), workspace, None)


def _compile_fit(fit: Any, workspace: Workspace) -> BoundFunction:
    return compile_signature(fit, workspace._numba_type_, Task._numba_type_)


def _is_vector(numba_type: Any) -> bool:
    return (
        isinstance(numba_type, types.Array)
        and numba_type.ndim == 1
        and numba_type.dtype == types.float64
    )


def _bind_single_learner(learner: WeakLearner, table: Table, task: Task) -> BoundLearner:
    objects: list[Any] = []

    def store_params(params: Any) -> Floats:
        objects.append(params)
        return np.array([len(objects) - 1.0])

    if learner.prepare is not None:
        prepared = learner.prepare(table, task)
        if is_compiled(learner.fit) and isinstance(prepared, Workspace):
            with wrap_learner_errors(learner, "while compiling"):
                fit = _compile_fit(learner.fit, prepared)
            if _is_vector(fit.return_type):
                return BoundLearner(fit, prepared, None)
        return BoundLearner(
            lambda _, task: store_params(learner.fit(prepared, task)), Workspace(), objects
        )

    arrays = {"X": table.to_dense(), "y": task.targets[:, 0], "weights": task.weights[:, 0]}
    if functions := _compile_fit_predict(learner):
        workspace = _FitPredictAdapter(fit=functions[0], predict=functions[1], **arrays)
        return BoundLearner(_compile_fit(_fit_and_predict, workspace), workspace, None)

    def predict(index: Floats, X: Floats2D) -> Floats2D:
        assert learner.predict is not None
        return validate_outputs(learner, learner.predict(objects[int(index[0])], X), (len(X), 1))

    def fit_python(X: Floats2D, y: Floats, weights: Floats) -> Floats:
        # Copy, because the params may reference these arrays, which the next round overwrites.
        y, weights = y.copy(), weights.copy()
        y.flags.writeable = weights.flags.writeable = False
        return store_params(learner.fit(X, y, weights))

    workspace = _FitPredictAdapter(fit=fit_python, predict=predict, **arrays)
    return BoundLearner(get_python_function(_fit_and_predict), workspace, objects)


def _compile_fit_predict(learner: WeakLearner) -> tuple[BoundFunction, BoundFunction] | None:
    """Return the compiled `fit` and `predict`, or None if the compiled loop cannot call them."""
    if not (is_compiled(learner.fit) and is_compiled(learner.predict)):
        return None
    try:
        fit = compile_signature(learner.fit, _MATRIX, _VECTOR, _VECTOR)
        if not _is_vector(fit.return_type):
            return None
        predict = compile_signature(learner.predict, fit.return_type, _MATRIX)
    except (NumbaError, RuntimeError) as error:
        rule = "does not compile for read-only float64 X, y and weights, which it must not change"
        raise learner.create_error(f"{rule}: {error}") from error
    if not isinstance(predict.return_type, types.Array) or predict.return_type.ndim != 1:
        return None
    if not _is_vector(predict.return_type):
        predict = compile_signature(_wrap_float64_output(learner.predict), fit.return_type, _MATRIX)
    return fit, predict


@functools.lru_cache(maxsize=64)
def _wrap_float64_output(predict: Any) -> Any:
    return jit(lambda params, X: predict(params, X).astype(np.float64))


class _FitPredictAdapter(Workspace):
    fit: Annotated[
        Callable[..., Floats], types.FunctionType(PARAMS_TYPE(_MATRIX, _VECTOR, _VECTOR))
    ]
    predict: Annotated[Callable[..., Floats], types.FunctionType(PARAMS_TYPE(PARAMS_TYPE, _MATRIX))]
    X: ReadOnlyFloats2D
    y: ReadOnlyFloats
    weights: ReadOnlyFloats


@jit
def _fit_and_predict(learner: _FitPredictAdapter, task: Task) -> Floats:
    if task.is_sampled:
        X, y, weights = gather_sampled_rows(learner.X, task)
        params = learner.fit(X, y, weights)
    else:
        params = learner.fit(learner.X, learner.y, learner.weights)
    report(task, learner.predict(params, learner.X))
    return params


class _OneVsRestAdapter(Workspace):
    """A single-output learner, with a task whose arrays are overwritten for each class."""

    fit: FitFunction
    workspace: Workspace
    task: Task
    labels: Annotated[NDArray[np.uint16], types.uint16[::1]]
    targets: Floats2D
    weights: Floats2D


@jit
def _fit_per_class(adapter: _OneVsRestAdapter, task: Task) -> Floats:
    """Fit once per class, and return the concatenated, length-prefixed params."""
    packed = np.empty(0)
    for output in range(task.n_outputs):
        _prepare_class_task(adapter, task, output)
        params = adapter.fit(adapter.workspace, adapter.task)
        if not _copy_class_outputs(adapter.task, task, output):
            return np.empty(0)
        packed = _append_params(packed, params)
    task.n_leaves = len(task.leaves)
    return packed


@jit
def _prepare_class_task(adapter: _OneVsRestAdapter, task: Task, output: int) -> None:
    total_weight = 0.0
    for row in range(len(task.leaves)):
        total_weight += task.weights[row, output]
    for row in range(len(task.leaves)):
        adapter.labels[row] = task.targets[row, output] > 0.0
        adapter.targets[row, 0] = task.targets[row, output]
        adapter.weights[row, 0] = task.weights[row, output] / total_weight
    adapter.task.seed = (task.seed + output) & 0x7FFFFFFF
    adapter.task.n_leaves, adapter.task.tallied = 0, False


@jit
def _copy_class_outputs(class_task: Task, task: Task, output: int) -> bool:
    if not 0 < class_task.n_leaves <= len(class_task.values):
        return False
    for row in range(len(task.leaves)):
        if class_task.leaves[row] >= class_task.n_leaves:
            return False
        task.leaves[row] = row
        task.values[row, output] = class_task.values[class_task.leaves[row], 0]
    return True


@jit
def _append_params(packed: Floats, params: Floats) -> Floats:
    extended = np.empty(len(packed) + 1 + len(params))
    for i in range(len(packed)):
        extended[i] = packed[i]
    extended[len(packed)] = len(params)
    for i in range(len(params)):
        extended[len(packed) + 1 + i] = params[i]
    return extended


def unpack_params(
    learner: WeakLearner, bound_learner: BoundLearner, n_outputs: int, packed: Floats
) -> Any:
    """Return one round's params in the learner's format; a tuple by class for one-vs-rest."""

    def decode_params(params: Floats) -> Any:
        return (
            params.copy()
            if bound_learner.objects is None
            else bound_learner.objects[int(params[0])]
        )

    if not learner.per_class or n_outputs == 1:
        return decode_params(packed)
    by_class = []
    while len(packed):
        stop = 1 + int(packed[0])
        by_class.append(decode_params(packed[1:stop]))
        packed = packed[stop:]
    return tuple(by_class)
