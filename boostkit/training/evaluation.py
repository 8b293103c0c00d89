"""Evaluate a fit on held-out rows after each round, and stop it early."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from boostkit.core.scaled_log_loss import create_scaled_log_loss, evaluate_scores
from boostkit.data.targets import Targets
from boostkit.model.ensemble import Ensemble, set_read_only
from boostkit.model.history import History
from boostkit.model.model import Model
from boostkit.runtime.array_types import Floats, Floats2D
from boostkit.runtime.thread_pool import Team
from boostkit.training import metric_kernels
from boostkit.training.held_out import HeldOutRows, count_rounds
from boostkit.training.metrics import (
    RANKING_METRICS,
    EvalMetric,
    bind_metric,
    get_default_metrics,
    validate_eval_metric,
)
from boostkit.training.platt_scaling import calibrate_on_rows

# Staged medians start again from the first round, so they are computed only when the rounds have
# grown by this factor.
_MEDIAN_ROUND_GROWTH = 1.5
# The columns of the recorded values. Those of the other metrics follow.
_ERROR, _DEFAULT_METRIC, _N_DEFAULT_COLUMNS = range(3)


class EarlyStopping(NamedTuple):
    """Stop after `n_rounds` rounds without improvement, or `growth` times the rounds before them.

    An improvement must exceed the fraction `min_improvement` of the loss, or of its decrease since
    the first round if that is smaller.
    """

    n_rounds: float = math.inf
    growth: float = 0.0
    min_improvement: float = 0.0

    def get_last_round(self, best_round: int) -> float:
        return best_round + max(self.n_rounds, math.ceil(self.growth * best_round))


def compute_staged_mae(
    ensemble: Ensemble, matrix: Any, targets: Targets, n_threads: int | None
) -> Floats:
    """Return the weighted median's mean absolute error after each round."""
    errors = np.zeros(len(ensemble.alphas))
    for rows, medians in ensemble.iter_median_chunks(matrix, n_threads):
        medians -= targets.values[rows]
        errors += np.einsum("i,ti->t", targets.initial_weights[rows], np.abs(medians, out=medians))
    return errors


class Evaluator(ABC):
    """A trainer callback that records the metrics of held-out rows.

    Args:
        initial_model: the model that the fit continues. Early stopping keeps all of its rounds.
    """

    def __init__(
        self,
        initial_model: Model,
        rows: HeldOutRows,
        early_stopping: EarlyStopping,
        eval_metric: EvalMetric,
    ) -> None:
        self._initial_model, self._rows = initial_model, rows
        self._early_stopping = early_stopping
        self.stops_early = early_stopping.n_rounds < math.inf
        self._best_round = initial_model.n_rounds
        metrics = validate_eval_metric(eval_metric, initial_model)
        default_names = get_default_metrics(initial_model)
        other_names = [name for name in metrics if name not in default_names]
        self._columns = {name: [*default_names, *other_names].index(name) for name in metrics}
        self._functions = [
            bind_metric(name, metrics[name], initial_model, rows.targets) for name in other_names
        ]
        self._values = np.empty((0, _N_DEFAULT_COLUMNS + len(other_names)))

    @property
    def n_rounds(self) -> int:
        """The number of rounds whose metrics are recorded."""
        return len(self._values)

    @property
    def max_rounds(self) -> float:
        """The number of rounds at which the fit stops, unless a lower loss comes first."""
        return self._early_stopping.get_last_round(self._best_round)

    @property
    def metrics(self) -> dict[str, Floats]:
        return {name: self._values[:, column] for name, column in self._columns.items()}

    @property
    def losses(self) -> Floats:
        """The first metric after each round, converted so that lower is better."""
        name, values = next(iter(self.metrics.items()))
        return 1.0 - values if name in RANKING_METRICS else values

    def update(self, ensemble: Ensemble, history: History) -> None:
        self.add_batch([ensemble])

    @abstractmethod
    def add_batch(self, ensembles: Sequence[Ensemble]) -> None:
        """Record the metrics of each fold's next rounds."""

    @abstractmethod
    def flush(self) -> None:
        """Record the metrics of any rounds that `add_batch` has deferred."""

    def find_best_round(self, n_rounds: int) -> int:
        """Return the round count, at most `n_rounds`, with the lowest loss."""
        first = max(self._initial_model.n_rounds, 1)
        losses = self.losses[first - 1 : n_rounds]
        return first + int(losses.argmin()) if len(losses) else 0

    def attach_metrics(self, history: History, rounds: Any) -> History:
        """Return `history` with the metrics of the rounds that the index `rounds` selects."""
        return replace(
            history,
            eval_error=self._values[rounds, _ERROR].copy(),
            eval_loss=self.losses[rounds].copy(),
            metrics={name: values[rounds].copy() for name, values in self.metrics.items()},
        )

    def finalize_model(self, model: Model) -> Model:
        """Return `model` with these metrics, ended at its best round and calibrated."""
        self.flush()
        best_round = self.find_best_round(model.n_rounds)
        if self.stops_early and best_round < model.n_rounds:
            stop_reason = "callback" if model.stop_reason == "callback" else "early_stopping"
            model = replace(model[:best_round], stop_reason=stop_reason)
        model = replace(model, history=self.attach_metrics(model.history, slice(model.n_rounds)))
        return replace(model, calibration=calibrate_on_rows([model], self._rows))

    @property
    def _is_stopped(self) -> bool:
        return self.n_rounds >= self._early_stopping.get_last_round(self._best_round)

    def _record_rounds(self, values: Floats2D) -> None:
        first = self.n_rounds
        self._values = set_read_only(np.concatenate([self._values, values]))
        rule, best = self._early_stopping, self._best_round
        losses, last_round = self.losses.tolist(), rule.get_last_round(best)
        for index in range(max(first, best), len(losses) if self.stops_early else 0):
            if index >= last_round:
                self._values = self._values[:index]
                return
            best_loss = losses[best - 1]
            tolerance = rule.min_improvement and rule.min_improvement * min(
                abs(best_loss), losses[0] - best_loss
            )
            if best == 0 or losses[index] < best_loss - tolerance:
                best = self._best_round = index + 1
                last_round = rule.get_last_round(best)


class _AdditiveEvaluator(Evaluator):
    """For a model that is a sum, whose scores are updated by each round."""

    def __init__(self, initial_model: Model, rows: HeldOutRows, *arguments: Any) -> None:
        super().__init__(initial_model, rows, *arguments)
        targets, scores = rows.targets, rows.scores
        self._evaluate_rounds: Any = None
        self._evaluate_scores: Any
        if initial_model.classes is not None:
            self._metric: Any = create_scaled_log_loss(
                targets, scores, initial_model.learning_rate, rows.team
            )
            self._evaluate_rounds = metric_kernels.evaluate_classification_rounds
            self._evaluate_scores = evaluate_scores
        elif get_default_metrics(initial_model)[1] == "rmse":
            self._metric = metric_kernels.SquaredError(
                team=rows.team,
                values=targets.values,
                weights=targets.initial_weights,
                scores=scores,
            )
            self._evaluate_rounds = metric_kernels.evaluate_regression_rounds
            self._evaluate_scores = metric_kernels.compute_rmse
        else:
            self._metric = scores
            self._evaluate_scores = bind_metric("loss", "loss", initial_model, targets)

    def add_batch(self, ensembles: Sequence[Ensemble]) -> None:
        values = np.empty((count_rounds(ensembles), self._values.shape[1]))
        if not len(values):
            return
        is_compiled = self._evaluate_rounds is not None and not self._functions
        if is_compiled and (job := self._rows.load_trees(ensembles)) is not None:
            self._metric.team = job.team
            self._evaluate_rounds(job, self._metric, values)
        else:
            stages = self._rows.iter_scores(ensembles, range(1, len(values) + 1))
            for row, scores in zip(values, stages, strict=True):
                row[:_N_DEFAULT_COLUMNS] = self._evaluate_scores(self._metric)
                row[_N_DEFAULT_COLUMNS:] = [function(scores) for function in self._functions]
        self._record_rounds(values)

    def flush(self) -> None:
        """No round is deferred."""


class _MedianEvaluator(Evaluator):
    """For AdaBoost.R2, whose default metric is the weighted median's mean absolute error."""

    def __init__(self, initial_model: Model, rows: HeldOutRows, *arguments: Any) -> None:
        super().__init__(initial_model, rows, *arguments)
        self._batches: list[Sequence[Ensemble]] = []
        self._n_received = 0

    @property
    def max_rounds(self) -> float:
        if self._is_stopped:
            return 0
        return max(super().max_rounds, math.ceil(_MEDIAN_ROUND_GROWTH * self.n_rounds))

    def add_batch(self, ensembles: Sequence[Ensemble]) -> None:
        self._batches.append(ensembles)
        self._n_received += count_rounds(ensembles)
        if self._n_received >= self.max_rounds:
            self.flush()

    def flush(self) -> None:
        if self._n_received == self.n_rounds or self._is_stopped:
            return
        ensembles = [first.concatenate(rest) for first, *rest in zip(*self._batches, strict=True)]
        rows, rounds = self._rows, range(self.n_rounds + 1, self._n_received + 1)
        if self._functions or len(ensembles) > 1:
            compute_mae = bind_metric("mae", "mae", self._initial_model, rows.targets)
            functions = [compute_mae, compute_mae, *self._functions]
            stages = rows.iter_scores(ensembles, rounds)
            values = np.array([[function(scores) for function in functions] for scores in stages])
        else:
            errors = compute_staged_mae(
                ensembles[0], rows.matrix, rows.targets, self._initial_model.n_threads
            )
            values = np.column_stack([errors, errors])[self.n_rounds :]
        self._record_rounds(values)


def create_pooled_evaluator(
    initial_model: Model,
    rows: HeldOutRows,
    early_stopping: EarlyStopping,
    eval_metric: EvalMetric,
) -> Evaluator:
    """Return an evaluator that has recorded the rounds of `initial_model` in every fold."""
    is_additive = initial_model.is_additive
    evaluator_class = _AdditiveEvaluator if is_additive else _MedianEvaluator
    evaluator = evaluator_class(initial_model, rows, early_stopping, eval_metric)
    evaluator.add_batch([initial_model.ensemble] * len(rows.folds))
    return evaluator


def create_evaluator(
    initial_model: Model,
    matrix: Any,
    targets: Targets,
    early_stopping_rounds: int | None,
    team: Team,
    eval_metric: EvalMetric = None,
) -> Evaluator:
    """Return the evaluator of one validation set."""
    rows = HeldOutRows(initial_model, matrix, targets, team)
    early_stopping = EarlyStopping(early_stopping_rounds or math.inf)
    return create_pooled_evaluator(initial_model, rows, early_stopping, eval_metric)
