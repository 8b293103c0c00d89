"""`boostkit.fit`: validate the inputs, train, evaluate and calibrate."""

import contextlib
import functools
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Never

from boostkit.contract.weak_learner import WeakLearner
from boostkit.data.duplicate_rows import hash_copied_rows
from boostkit.data.targets import ClassWeight
from boostkit.model.category_recoding import prune_categories
from boostkit.model.model import Model
from boostkit.runtime.array_types import Flags
from boostkit.runtime.thread_pool import create_thread_pool
from boostkit.training.callbacks import (
    CallbackRunner,
    Callbacks,
    ModelCallback,
    RoundCallback,
    validate_callbacks,
)
from boostkit.training.dataset import TrainingRows
from boostkit.training.evaluation import Evaluator, compute_staged_mae, create_evaluator
from boostkit.training.metrics import EvalMetric
from boostkit.training.options import (
    prefix_eval_set_errors,
    reject_unknown_options,
    validate_eval_set,
    validate_schedule,
)
from boostkit.training.platt_scaling import calibrate_on_holdout
from boostkit.training.preparation import (
    create_trainer,
    encode_rows,
    estimate_fit_cost,
    prepare_fit,
    select_training_rows,
)
from boostkit.training.progress import ProgressBar
from boostkit.training.resume import (
    DEFAULT_ALGORITHM,
    DEFAULT_LEARNER,
    DEFAULT_LEARNING_RATE,
    DEFAULT_SUBSAMPLE,
)
from boostkit.training.splitting import (
    reset_baseline,
    resolve_validation_fraction,
    split_validation_rows,
)
from boostkit.training.trainer import Callback, Trainer


class NoEdgeWarning(UserWarning):
    """The first hypothesis was no better than chance, so the model has no rounds."""


def fit(
    X: Any,
    y: Any = None,
    *,
    n_rounds: int = 100,
    learner: str | WeakLearner = DEFAULT_LEARNER,
    algorithm: str = DEFAULT_ALGORITHM,
    learning_rate: float = DEFAULT_LEARNING_RATE,
    loss: str | None = None,
    subsample: float | str = DEFAULT_SUBSAMPLE,
    categorical: Any = None,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    eval_set: tuple[Any, ...] | None = None,
    validation_fraction: float | None = None,
    eval_metric: EvalMetric = None,
    early_stopping: int | None = None,
    callbacks: Callbacks = (),
    calibrate: bool | None = None,
    resume: Model | None = None,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool | None = None,
    **unknown_options: Never,
) -> Model:
    """Boost a weak learner. No argument is changed.

    Args:
        X: rows × columns: an array, a list of rows, a data frame or a SciPy sparse matrix. Or a
            `Dataset`, which also holds `y`, `sample_weight` and `categorical`.
        y: each row's label or, for regression, its number. An (n, L) matrix of 0 and 1 is
            multi-label.
        n_rounds: the maximum number of rounds to add.
        learner: a registered name, or a `WeakLearner` such as `make_learner` gives.
        algorithm: "discrete", "samme", "real", "gentle", "logit" or "mada"; for regression "l2" or
            "r2"; or another of `available_algorithms()`.
        learning_rate: multiplies each α; in (0, 2].
        loss: for "r2": "linear" (the default), "square" or "exponential".
        subsample: the fraction of the rows that the learner fits in each round, or "balanced" for
            as many rows of each class as the smallest has (RUSBoost).
        categorical: further columns to treat as categories, by name or index.
        sample_weight: frequency weights: 2 counts a row twice, and 0 omits it.
        class_weight: "balanced" or {label: weight}; scales the initial weights only.
        eval_set: (X, y) or (X, y, sample_weight), whose error and loss go in the history.
        validation_fraction: hold out this fraction of each class, instead of an `eval_set`.
            `early_stopping` with neither uses 0.1.
        eval_metric: "scaled_log_loss", "log_loss", "error", "auc" or "average_precision"; for
            regression "mae" or "rmse"; a function of (y, scores) for which lower is better; or a
            list, whose first entry decides early stopping. None is "scaled_log_loss" for classes,
            and the algorithm's own error for regression.
        early_stopping: stop after this many rounds without a better `eval_metric`, and end the
            model at its best round.
        callbacks: functions of (n_rounds, metrics), called after each round. `metrics` maps
            "train_error" and each `eval_metric` to its values so far. Returning True ends the fit.
        calibrate: Platt scaling of `predict_proba`, which changes neither F nor the labels. None
            fits it on the validation rows if there are any, and otherwise, for "tree", on an
            internal split, at the cost of a second fit. True does so for every learner.
        resume: a model to add rounds to. Options left out are those it was fitted with, except for
            `seed`, `sample_weight`, `callbacks` and the validation options.
        seed: the random seed, for `subsample`, learners that sample and the internal splits.
        n_threads: the maximum number of threads; None for as many as the environment allows.
        progress: True or False; None shows a bar after 2 s, on a terminal or in a notebook.

    Returns:
        The fitted model.

    Raises:
        ValueError, TypeError: an argument is invalid.
        LearnerError: the weak learner raised or violated its contract.
    """
    reject_unknown_options(unknown_options, fit)
    validate_schedule(n_rounds, seed, eval_set, early_stopping)
    fraction = resolve_validation_fraction(
        validation_fraction, eval_set, early_stopping, eval_metric
    )
    callbacks = validate_callbacks(callbacks)
    initial_model, rows = prepare_fit(
        X,
        y,
        learner=learner,
        algorithm=algorithm,
        learning_rate=learning_rate,
        loss=loss,
        subsample=subsample,
        categorical=categorical,
        sample_weight=sample_weight,
        class_weight=class_weight,
        calibrate=calibrate,
        resume=resume,
        n_threads=n_threads,
    )
    n_rounds, seed, n_threads, eval_rows = int(n_rounds), int(seed), initial_model.n_threads, None
    if eval_set is not None:
        with prefix_eval_set_errors():
            eval_rows = encode_rows(initial_model, *validate_eval_set(eval_set))
    elif fraction is not None:
        rows, eval_rows = split_validation_rows(initial_model, rows, fraction, seed)
        initial_model = reset_baseline(initial_model, rows.targets)
    initial_model = replace(initial_model, validation_split=(fraction, seed) if fraction else None)
    matrix, targets = rows.table.matrix, rows.targets

    with (
        create_thread_pool(n_threads, estimate_fit_cost(initial_model, rows, n_rounds)) as team,
        contextlib.closing(ProgressBar(progress, n_rounds)) as bar,
    ):
        evaluator = eval_rows and create_evaluator(
            initial_model, *eval_rows, early_stopping, team, eval_metric
        )
        trainer = create_trainer(initial_model, rows, seed, team)
        model = _run_trainer(trainer, initial_model, n_rounds, bar, evaluator, callbacks)
        del trainer

        def fit_rows(row_mask: Flags, n_rounds: int) -> Model:
            subset = select_training_rows(model[:0], rows, row_mask)
            return create_trainer(model[:0], subset, seed, team).run(n_rounds)

        if evaluator is None:
            hash_rows = functools.partial(hash_copied_rows, matrix, targets)
            model = calibrate_on_holdout(
                model, targets, fit_rows, matrix.__getitem__, hash_rows, seed, team
            )
        else:
            model = evaluator.finalize_model(model)
    warn_if_empty(model)
    return prune_model(add_median_errors(model, rows))


def _run_trainer(
    trainer: Trainer,
    initial_model: Model,
    n_rounds: int,
    bar: ProgressBar,
    evaluator: Evaluator | None,
    callbacks: Sequence[RoundCallback],
) -> Model:
    runner = CallbackRunner(callbacks, initial_model, evaluator)
    for callback in callbacks:
        if isinstance(callback, ModelCallback):
            callback.build_model = trainer.build_model
    observers: list[Callback] = [bar, runner] if evaluator is None else [bar, evaluator, runner]
    return runner.finalize_model(trainer.run(initial_model.n_rounds + n_rounds, observers))


def add_median_errors(model: Model, rows: TrainingRows) -> Model:
    """Return `model` with the training errors of a weighted median, which the loop lacks."""
    if model.is_additive:
        return model
    errors = compute_staged_mae(model.ensemble, rows.table.matrix, rows.targets, model.n_threads)
    return replace(model, history=replace(model.history, train_error=errors))


def prune_model(model: Model) -> Model:
    return replace(model, ensemble=prune_categories(model.ensemble))


def warn_if_empty(model: Model) -> None:
    if model.n_rounds == 0 and model.stop_reason == "no_edge":
        warnings.warn(
            f"learner {model.learner.name!r} found nothing better than chance, so the model has no "
            "rounds. If the classes differ only in how columns interact, as in XOR, try "
            'multi-feature stumps (learner="product_stump") or learner="tree".',
            NoEdgeWarning,
            stacklevel=3,
        )
