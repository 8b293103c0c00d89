"""A spy that wraps a weak learner's functions to record input mutations and outputs."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from boostkit.contract.task import Task
from boostkit.contract.weak_learner import WeakLearner
from boostkit.data.table import Table
from boostkit.runtime.array_types import Floats2D
from boostkit.runtime.jit import is_compiled


class LearnerSpy:
    """`learner` delegates to `original`, and records `mutations` and `training_outputs`."""

    def __init__(self, original: WeakLearner) -> None:
        self._original: Any = original
        self.mutations: set[str] = set()
        # One entry for each call of `fit`, provided that nothing but training has run.
        self.training_outputs: list[Floats2D] = []
        if original.prepare is None:
            self.learner = replace(original, fit=self._fit_arrays, predict=self._predict)
        else:
            predict = None if original.packed_trees else self._predict
            self.learner = replace(
                original, prepare=self._prepare, fit=self._fit_task, predict=predict
            )

    @contextlib.contextmanager
    def _detect_mutation(self, function_name: str, **inputs: Any) -> Iterator[None]:
        before = {name: a.tobytes() for name, a in inputs.items() if isinstance(a, np.ndarray)}
        yield
        self.mutations |= {
            f"{function_name} changed {name}"
            for name, content in before.items()
            if inputs[name].tobytes() != content
        }

    def _detect_task_mutation(self, function_name: str, table: Table, task: Task) -> Any:
        fields = ("labels", "targets", "weights", "counts", "shares")
        arrays = {f"task.{name}": getattr(task, name) for name in fields}
        return self._detect_mutation(function_name, X=table.matrix, **arrays)

    def _copy_if_compiled(self, params: Any) -> Any:
        # The compiled loop copies params, so a compiled learner may return a buffer that it reuses.
        is_copied = is_compiled(self._original.fit) and isinstance(params, np.ndarray)
        return params.copy() if is_copied else params

    def _fit_arrays(self, X: Any, y: Any, weights: Any) -> Any:
        with self._detect_mutation("fit", X=X, y=y, weights=weights):
            return self._copy_if_compiled(self._original.fit(X, y, weights))

    def _prepare(self, table: Table, task: Task) -> tuple[Table, Any]:
        with self._detect_task_mutation("prepare", table, task):
            return table, self._original.prepare(table, task)

    def _fit_task(self, prepared: tuple[Table, Any], task: Task) -> Any:
        table, workspace = prepared
        with self._detect_task_mutation("fit", table, task):
            params = self._original.fit(workspace, task)
        if 0 < task.n_leaves <= len(task.values):
            if task.leaves.max() >= task.n_leaves:
                raise self._original.create_error(
                    f"must set task.leaves below task.n_leaves={task.n_leaves}, "
                    f"got {task.leaves.max()}"
                )
            self.training_outputs.append(task.values[task.leaves])
        return self._copy_if_compiled(params)

    def _predict(self, params: Any, data: Any) -> Any:
        with self._detect_mutation("predict", params=params, X=getattr(data, "matrix", data)):
            outputs = self._original.predict(params, data)
        if self._original.prepare is None:
            self.training_outputs.append(np.array(outputs).reshape(-1, 1))
        return outputs
