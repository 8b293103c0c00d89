"""Run the compiled loop in short batches, so that Python can run callbacks and handle Ctrl-C."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from boostkit.contract.task import Goal
from boostkit.contract.weak_learner import LearnerError, WeakLearner
from boostkit.core import loop
from boostkit.core.algorithm_registry import get_output_count
from boostkit.core.state import BoostingState, StopReason
from boostkit.data.schema import Schema
from boostkit.data.targets import Targets
from boostkit.learners.adapters import BoundLearner, unpack_params, wrap_learner_errors
from boostkit.learners.registry import get_algorithm
from boostkit.learners.settings import is_builtin_learner
from boostkit.model.ensemble import Ensemble, GenericEnsemble, TreeEnsemble
from boostkit.model.history import History
from boostkit.model.model import Model
from boostkit.runtime.array_types import Floats, Floats2D, Ints
from boostkit.runtime.jit import get_python_function
from boostkit.trees import forest

_BATCH_SECONDS = 0.1
_MAX_BATCH_ROUNDS = 1024


class Callback(Protocol):
    """An observer of a fit, which may end it."""

    @property
    def max_rounds(self) -> float:
        """The maximum number of rounds in the model before the next `update`."""

    def update(self, ensemble: Ensemble, history: History) -> None:
        """Receive the rounds of one batch."""


def create_empty_model(
    schema: Schema,
    targets: Targets,
    learner: WeakLearner,
    algorithm: str,
    learning_rate: float,
    loss: str | None,
    subsample: float | str,
) -> Model:
    """Return a model with no rounds, so that a new fit runs the same code as a resumed one."""
    n_outputs, empty = get_output_count(targets.n_classes, targets.is_multi_label), np.empty(0)
    schema = replace(schema, is_multi_label=True) if targets.is_multi_label else schema
    ensemble: Ensemble = GenericEnsemble(schema, n_outputs, empty, learner, ())
    if learner.packed_trees:
        ensemble = TreeEnsemble(schema, n_outputs, empty, empty, np.zeros(1, np.int64))
    is_regression = targets.classes is None
    compute_baseline = get_algorithm(algorithm).compute_baseline
    return Model(
        algorithm=algorithm,
        learner=learner,
        learning_rate=learning_rate,
        loss=loss,
        subsample=subsample,
        classes=targets.classes,
        class_weights=targets.class_weights,
        baseline=compute_baseline(targets, None) if compute_baseline else 0.0,
        ensemble=ensemble,
        history=History(empty, empty, None if is_regression else empty, empty),
        stop_reason="n_rounds",
    )


class Trainer:
    """Adds rounds to `initial_model`, starting from its boosting `state`."""

    def __init__(
        self, initial_model: Model, state: BoostingState, bound_learner: BoundLearner, seed: int
    ) -> None:
        self._initial_model, self._state, self._bound_learner = initial_model, state, bound_learner
        self._run_rounds = (
            loop.run_boosting_rounds
            if bound_learner.objects is None and initial_model.algorithm_spec.is_compiled
            else get_python_function(loop.run_boosting_rounds)
        )
        self._context = loop.LoopContext(
            fit=bound_learner.fit,
            workspace=bound_learner.workspace,
            compute_error=initial_model.algorithm_spec.compute_error,
            compute_alpha=initial_model.algorithm_spec.compute_alpha,
            update_weights=initial_model.algorithm_spec.update_weights,
            seed=seed,
            max_resamples=bound_learner.max_resamples,
            metrics=np.empty((_MAX_BATCH_ROUNDS, 5)),
            params_end_offsets=np.empty(_MAX_BATCH_ROUNDS, np.int64),
        )
        self._batches: list[tuple[Ensemble, History]] = []
        # The first batch is one round, whose duration sets the size of the next.
        self.batch_size = 1
        self.n_rounds = initial_model.n_rounds

    @property
    def stop_reason(self) -> StopReason:
        return StopReason(self._state.stop_reason)

    def disable_perfect_stop(self) -> None:
        """Give a hypothesis with ε = 0 its ordinary α, if the algorithm has a finite one.

        The dominant α would make one fold outweigh the others in their average and calibration.
        """
        model = self._initial_model
        if model.classes is not None and model.algorithm_spec.goal == Goal.MEAN:
            self._context.stops_if_perfect = False

    def run(self, last_round: int, callbacks: Sequence[Callback] = ()) -> Model:
        """Train until `last_round`, the end of the loop or a callback's limit."""
        while not self.stop_reason:
            max_rounds = min([last_round, *(callback.max_rounds for callback in callbacks)])
            if max_rounds <= self.n_rounds:
                break
            batch = self.run_batch(int(max_rounds - self.n_rounds))
            for callback in callbacks:
                callback.update(*batch)
        return self.build_model()

    def run_batch(self, n_rounds: int) -> tuple[Ensemble, History]:
        """Run at most `min(n_rounds, batch_size)` rounds, and return only those."""
        context, n_rounds = self._context, min(n_rounds, self.batch_size)
        start_time = time.perf_counter()
        with wrap_learner_errors(self._initial_model.learner, "while it was fitted"):
            params = self._run_rounds(context, self._state, self.n_rounds, n_rounds)
        if self.stop_reason == StopReason.CONTRACT_VIOLATION:
            raise self._create_contract_error()
        round_seconds = max(time.perf_counter() - start_time, 1e-9) / n_rounds
        self.batch_size = int(min(max(_BATCH_SECONDS / round_seconds, 1), _MAX_BATCH_ROUNDS))
        metrics = context.metrics[: context.n_completed].T.copy()
        starts = np.append(0, context.params_end_offsets[: context.n_completed])
        batch = (
            self._build_ensemble(metrics[loop.ALPHA], params, starts),
            self._build_history(metrics),
        )
        self._batches.append(batch)
        self.n_rounds += context.n_completed
        return batch

    def build_model(self) -> Model:
        initial_model = self._initial_model
        return replace(
            initial_model,
            ensemble=initial_model.ensemble.concatenate(
                [ensemble for ensemble, _ in self._batches]
            ),
            history=initial_model.history.concatenate([history for _, history in self._batches]),
            stop_reason=self.stop_reason.name.lower(),
        )

    def _build_ensemble(self, alphas: Floats, params: Floats, starts: Ints) -> Ensemble:
        learner, initial = self._initial_model.learner, self._initial_model.ensemble
        if learner.packed_trees and self._bound_learner.objects is None:
            return self._build_tree_ensemble(alphas, params[: starts[-1]], starts)
        packed_params = np.split(params, starts[1:])[:-1]
        round_params: list[Any] = [
            unpack_params(learner, self._bound_learner, initial.n_outputs, entry)
            for entry in packed_params
        ]
        if not learner.packed_trees:
            return GenericEnsemble(
                initial.schema, initial.n_outputs, alphas, learner, tuple(round_params)
            )
        if not all(np.ndim(entry) == 1 for entry in round_params):
            raise learner.create_error("must return each packed tree as a 1-D array")
        return self._build_tree_ensemble(
            alphas, np.concatenate([[], *round_params]), np.cumsum([0, *map(len, round_params)])
        )

    def _build_tree_ensemble(self, alphas: Floats, params: Floats, starts: Ints) -> TreeEnsemble:
        learner, initial = self._initial_model.learner, self._initial_model.ensemble
        trees = TreeEnsemble(initial.schema, initial.n_outputs, alphas, params, starts)
        # The built-in learners return valid trees, and validation would slow down small fits.
        if not is_builtin_learner(learner):
            try:
                forest.validate_forest(
                    forest.unpack_forest(params, starts, trees.n_outputs), trees.schema.n_columns
                )
            except ValueError as error:
                raise learner.create_error(f"returned a {error}") from None
        return trees

    def _build_history(self, metrics: Floats2D) -> History:
        classes, bound = self._initial_model.classes, None
        factor = self._initial_model.algorithm_spec.compute_bound_factor
        if classes is not None and factor is not None:
            max_log_loss = math.log(np.finfo(np.float64).max) - 10
            n_choices = 2 if self._initial_model.is_multi_label else len(classes)
            bound = factor(n_choices) * np.exp(np.minimum(metrics[loop.LOG_OF_LOSS], max_log_loss))
        return History(metrics[loop.ERROR], metrics[loop.Z], bound, metrics[loop.TRAIN_ERROR])

    def _create_contract_error(self) -> LearnerError:
        task, learner = self._state.task, self._initial_model.learner
        if not 0 < task.n_leaves <= len(task.values):
            return learner.create_error(
                "must write its training outputs into the task, as kit.report does"
            )
        if task.leaves.max() >= task.n_leaves:
            return learner.create_error("must keep every entry of task.leaves below task.n_leaves")
        values = task.values[: task.n_leaves]
        if not np.isfinite(values).all():
            return learner.create_error("must predict finite numbers, but gave NaN or infinity")
        if task.goal == Goal.CLASS:
            return learner.create_error("must predict 1 for one class and 0 for the others")
        examples = ", ".join(f"{value:g}" for value in np.unique(values)[:4])
        return learner.create_error(
            f"must predict only -1 and +1, but its outputs include {examples}"
        )
