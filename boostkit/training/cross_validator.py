"""Train folds together, and stop on the pooled out-of-fold metric."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from boostkit.core.calibration import Calibration
from boostkit.data.targets import ClassWeight, Targets, normalize_weights
from boostkit.learners.builtin import has_threshold_limit
from boostkit.model.ensemble import set_read_only
from boostkit.model.model import Model
from boostkit.runtime.array_types import Floats, Floats2D, Ints
from boostkit.training.averaging import average_models
from boostkit.training.callbacks import CallbackRunner, RoundCallback
from boostkit.training.dataset import TrainingRows
from boostkit.training.deadline import Deadline, compute_partial_deadline
from boostkit.training.evaluation import EarlyStopping, Evaluator, create_pooled_evaluator
from boostkit.training.fit import add_median_errors
from boostkit.training.fold_training import FoldGroup, create_fold_group
from boostkit.training.folds import Fold
from boostkit.training.held_out import HeldOutRows
from boostkit.training.metrics import EvalMetric
from boostkit.training.platt_scaling import calibrate_on_rows
from boostkit.training.preparation import train_model
from boostkit.training.progress import ProgressBar
from boostkit.trees.forest import compute_offsets


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidationResult:
    """The result of `cross_validate`. With `early_stopping`, everything ends at `best_round`.

    Attributes:
        metrics: each `eval_metric` after each round, over the held-out rows of all folds together.
        best_round: the number of rounds at which the first metric is best.
        out_of_fold_scores: each row's F from the model that held it out, shaped as by
            `decision_function`. It is the mean if several did, and NaN if none did or the row has
            zero weight.
        models: each fold's model.
        model: their average, calibrated on the out-of-fold scores. With k folds, `model[:k * t]` is
            the average after t rounds. With `max_thresholds`, which an average would exceed, it is
            instead one fit of all rows, with the folds' number of rounds and their calibration.
    """

    metrics: Mapping[str, Floats]
    best_round: int
    out_of_fold_scores: NDArray[np.float64]
    models: tuple[Model, ...]
    model: Model

    def __repr__(self) -> str:
        metrics = "".join(
            f", {name}={values[self.best_round - 1]:.4g}"
            for name, values in self.metrics.items()
            if self.best_round
        )
        summary = f"{len(self.models)} folds, best_round={self.best_round}{metrics}"
        return f"CrossValidationResult({summary})"


class CrossValidator:
    """Folds of `rows`, on which any number of models can be cross-validated."""

    def __init__(
        self,
        rows: TrainingRows,
        folds: Sequence[Fold],
        class_weight: ClassWeight,
        eval_metric: EvalMetric,
        seed: int,
    ) -> None:
        self.rows, self._folds, self._eval_metric, self._seed = rows, folds, eval_metric, seed
        self._balance = isinstance(class_weight, str)
        fold_rows = [np.flatnonzero(fold.is_held_out) for fold in folds]
        self._pooled = np.concatenate(fold_rows)
        self._fold_starts = compute_offsets(np.array([*map(len, fold_rows)]))
        self._matrix = rows.table.matrix[self._pooled]
        self._targets = pool_targets(rows.targets, self._pooled)
        if rows.table.is_sparse:
            # Reordering the rows of a CSC matrix unsorts its indices, which a Table must not have.
            self._matrix.sort_indices()

    def validate(
        self,
        initial_model: Model,
        max_rounds: int,
        early_stopping: EarlyStopping,
        bar: ProgressBar,
        callbacks: Sequence[RoundCallback] = (),
        deadline: float = math.inf,
    ) -> CrossValidationResult:
        """Return models that still list every category. `deadline` is a `time.monotonic` value."""
        masks, refit_deadline = [fold.is_training for fold in self._folds], deadline
        if has_threshold_limit(initial_model.learner):
            # The refit costs somewhat more than one fold.
            deadline = compute_partial_deadline(deadline, len(masks) / (len(masks) + 1.5))
        with create_fold_group(
            initial_model, self.rows, masks, max_rounds, self._balance, self._seed
        ) as group:
            held_out = HeldOutRows(
                initial_model, self._matrix, self._targets, group.team, self._fold_starts
            )
            evaluator = create_pooled_evaluator(
                initial_model, held_out, early_stopping, self._eval_metric
            )
            runner = CallbackRunner(callbacks, initial_model, evaluator)
            is_timed_out = _train_folds(
                group, held_out, max_rounds, evaluator, runner, bar, deadline
            )
            n_rounds = runner.n_reported if runner.is_stopped else group.n_rounds
            best_round = evaluator.find_best_round(n_rounds)
            n_rounds = best_round if evaluator.stops_early else n_rounds
            models = whole_models = [fold.trainer.build_model() for fold in group.folds]
            if runner.is_stopped or n_rounds < max_rounds:
                stop_reason = "callback" if runner.is_stopped else "early_stopping"
                stop_reason = "time_limit" if is_timed_out else stop_reason
                models = [_stop_model(model, n_rounds, stop_reason) for model in models]
            with group.lend_threads(held_out, n_rounds):
                # Calibration leaves the scores of `models`.
                calibration, scores = calibrate_on_rows(models, held_out), held_out.scores
                if not (initial_model.is_additive and min(model.n_rounds for model in models)):
                    scores = held_out.compute_scores(models)
                elif calibration is None and n_rounds < group.n_rounds:
                    held_out.remove_rounds([model.ensemble for model in whole_models], n_rounds)
        models = [
            add_median_errors(_calibrate_model(model, calibration), fold.rows)
            for model, fold in zip(models, group.folds, strict=True)
        ]
        if has_threshold_limit(initial_model.learner):
            average = _refit_all_rows(initial_model, self.rows, models, self._seed, refit_deadline)
            average = _calibrate_model(average, calibration)
            round_indices = np.arange(average.n_rounds)
        else:
            average, round_indices = average_models(models)
        history = evaluator.attach_metrics(average.history, round_indices)
        return CrossValidationResult(
            metrics={name: values[:n_rounds] for name, values in evaluator.metrics.items()},
            best_round=best_round,
            out_of_fold_scores=_gather_scores(scores, self._pooled, self.rows.targets),
            models=tuple(models),
            model=replace(average, class_weights=initial_model.class_weights, history=history),
        )


def _train_folds(
    group: FoldGroup,
    held_out: HeldOutRows,
    n_rounds: int,
    evaluator: Evaluator,
    runner: CallbackRunner,
    bar: ProgressBar,
    deadline: float,
) -> bool:
    """Return whether training ended because no further round fits before `deadline`."""
    train_errors, timer = np.zeros(len(group.folds)), Deadline(deadline)
    while not group.is_stopped:
        max_rounds = min(n_rounds, evaluator.max_rounds, runner.max_rounds)
        if max_rounds <= group.n_rounds:
            break
        max_rounds = min(max_rounds, timer.compute_max_rounds(group.n_rounds))
        if max_rounds == group.n_rounds:
            return True
        ensembles, histories = zip(*group.run_batch(int(max_rounds - group.n_rounds)), strict=True)
        longest = max(histories, key=len)
        with group.lend_threads(held_out, len(longest)):
            evaluator.add_batch(ensembles)
        bar.update_from_history(longest)
        # A fold that has stopped keeps its last training error.
        by_fold = np.repeat(train_errors[:, None], len(longest) + 1, axis=1)
        for errors, history in zip(by_fold, histories, strict=True):
            errors[1 : len(history) + 1] = history.train_error
            errors[len(history) + 1 :] = errors[len(history)]
        train_errors = by_fold[:, -1]
        has_rounds = [fold.trainer.n_rounds > 0 for fold in group.folds]
        runner.add_batch(by_fold[has_rounds, 1:].sum(axis=0) / max(sum(has_rounds), 1))
    evaluator.flush()
    runner.flush()
    return False


def _refit_all_rows(
    initial_model: Model, rows: TrainingRows, fold_models: list[Model], seed: int, deadline: float
) -> Model:
    """Return a fit of all `rows` with as many rounds as the longest of `fold_models`."""
    longest = max(fold_models, key=lambda model: model.n_rounds)
    model = train_model(initial_model, rows, longest.n_rounds, seed, deadline)
    if model.stop_reason == "n_rounds" and longest.stop_reason not in ("perfect", "no_edge"):
        model = replace(model, stop_reason=longest.stop_reason)
    return add_median_errors(model, rows)


def pool_targets(targets: Targets, rows: Ints) -> Targets:
    """Return the targets of `rows`, which may repeat."""
    weights, sample_weight = targets.initial_weights[rows], targets.sample_weight[rows]
    return targets._replace(
        labels=targets.labels[rows],
        values=targets.values[rows] if targets.classes is None else targets.values,
        indicators=None if targets.indicators is None else targets.indicators[rows],
        sample_weight=sample_weight,
        initial_weights=normalize_weights(weights, weights.sum()),
        row_mask=None,
        total_rows=len(rows),
        total_weight=sample_weight.sum(),
    )


def _stop_model(model: Model, n_rounds: int, stop_reason: str) -> Model:
    if model.n_rounds <= n_rounds and model.stop_reason != "n_rounds":
        return model
    return replace(model[:n_rounds], stop_reason=stop_reason)


def _calibrate_model(model: Model, calibration: Calibration | None) -> Model:
    if calibration is None or model.n_rounds == 0:
        return model
    return replace(model, calibration=calibration.truncate(model.n_rounds))


def _gather_scores(scores: Floats2D, pooled: Ints, targets: Targets) -> NDArray[np.float64]:
    """Return each input row's mean score over the folds that held it out."""
    n_rows = targets.n_input_rows
    rows = np.arange(n_rows)[targets.weighted_rows][pooled]
    sums = np.column_stack([np.bincount(rows, column, n_rows) for column in scores.T])
    counts = np.bincount(rows, minlength=n_rows)[:, None]
    means = sums / np.where(counts > 0, counts, math.nan)
    return set_read_only(means[:, 0] if means.shape[1] == 1 else means)
