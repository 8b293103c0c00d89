"""`boostkit.fit_auto`."""

import contextlib
import math
import numbers
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Never

from boostkit.auto.blend import blend_candidates
from boostkit.auto.canonical_rows import canonicalize_rows
from boostkit.auto.distillation import can_distill, distill_model
from boostkit.auto.fold_plan import plan_folds
from boostkit.auto.pair_ranking import rank_pairs
from boostkit.auto.recipes import PAIRS, Recipe, RecipeFactory
from boostkit.auto.task_inference import is_regression_task
from boostkit.contract.weak_learner import WeakLearner
from boostkit.data.targets import ClassWeight, has_non_unit_weights
from boostkit.learners.builtin import Monotone
from boostkit.model.column_scales import compute_column_scales
from boostkit.model.model import Model
from boostkit.runtime.limits import require_integer
from boostkit.runtime.thread_pool import resolve_thread_count
from boostkit.training.cross_validator import CrossValidationResult, CrossValidator
from boostkit.training.dataset import Dataset, prepare_training_rows
from boostkit.training.deadline import compute_partial_deadline
from boostkit.training.fit import prune_model
from boostkit.training.metrics import EvalMetric, validate_eval_metric
from boostkit.training.options import MAX_INTEGER, reject_unknown_options
from boostkit.training.progress import ProgressBar

# The fraction of the remaining time that a candidate may train for. The rest is for the blend.
_TRAINING_TIME_FRACTION = 0.8


def fit_auto(
    X: Any,
    y: Any = None,
    *,
    task: Literal["classification", "regression"] | None = None,
    max_interaction_order: int | None = None,
    learners: Sequence[str | WeakLearner] | None = None,
    time_limit: float | None = None,
    monotone: Monotone = None,
    max_thresholds: int | None = None,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    categorical: Any = None,
    cv: Any = None,
    groups: Any = None,
    eval_metric: EvalMetric = None,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool | None = None,
    **unknown_options: Never,
) -> Model:
    """Fit an accurate model with no tuning: cross-validate several weak learners, and blend them.

    Args:
        X, y: as in `fit`. X may be a `Dataset`.
        task: "classification" or "regression". With None, a y with fractions is regression.
        max_interaction_order: 1 for one function of each column; 2 to add functions of chosen
            pairs of columns; None for no limit. With 1 or 2, the model is a scorecard.
        learners: the candidates. A name selects a learner with options that suit boosting under
            cross-validation, and a `WeakLearner` is used as it is. None is "tree" and
            "oblique_tree"; `["tree"]` takes about half the time.
        time_limit: return the best model so far within this many seconds. The result then depends
            on the machine's speed.
        monotone, max_thresholds: the learner options of those names, for the whole model.
        sample_weight, class_weight, categorical, eval_metric, seed, n_threads, progress: as in
            `fit`.
        cv, groups: as in `cross_validate`. With `cv=None`, large data gets fewer folds.

    Returns:
        The blend, calibrated on the out-of-fold scores. `model.candidates` lists what was tried.

    Raises:
        ValueError, TypeError: an argument is invalid.
    """
    deadline = time.monotonic() + _validate_time_limit(time_limit)
    reject_unknown_options(unknown_options, fit_auto)
    seed = require_integer("seed", seed, 0, MAX_INTEGER)
    resolve_thread_count(n_threads)
    is_regression = is_regression_task(task, X.y if isinstance(X, Dataset) else y)
    rows = prepare_training_rows(
        X, y, sample_weight, categorical, regression=is_regression, class_weight=class_weight
    )
    factory = RecipeFactory(rows, max_interaction_order, monotone, max_thresholds)
    recipes, student = factory.select_recipes(learners), None
    if max_thresholds and max_interaction_order == 1 and learners is None and can_distill(rows):
        student, max_thresholds = recipes[0], None
        recipes = RecipeFactory(rows, 1, monotone, None).select_recipes(None)
    weights = X.sample_weight if isinstance(X, Dataset) else sample_weight
    model_fields: dict[str, Any] = {
        "n_threads": n_threads,
        "has_sample_weight": has_non_unit_weights(weights),
    }
    validate_eval_metric(eval_metric, recipes[0].create_model(rows))
    rows, folds = canonicalize_rows(rows, plan_folds(cv, X, y, groups, rows, seed), cv)
    validator = CrossValidator(rows, folds, class_weight, eval_metric, seed)

    results: list[tuple[Recipe, CrossValidationResult]] = []
    now, final_deadline = time.monotonic(), deadline
    if student:
        deadline = compute_partial_deadline(deadline, 0.5)
    with contextlib.closing(ProgressBar(progress, None)) as bar:
        for recipe in recipes:
            start_time, now = now, time.monotonic()
            # A candidate needs about as long as the last one, and its setup cannot be interrupted.
            if results and deadline - now < 0.5 * (now - start_time):
                break
            if recipe.name == PAIRS != recipe.learner.name:
                recipe = factory.create_pair_recipe(rank_pairs(results[0][1], rows))
            bar.description = recipe.name
            result = validator.validate(
                replace(recipe.create_model(rows), calibrate=False, **model_fields),
                recipe.max_rounds,
                recipe.early_stopping,
                bar,
                deadline=compute_partial_deadline(deadline, _TRAINING_TIME_FRACTION),
            )
            results.append((recipe, replace(result, models=())))
    named_results = [(recipe.name, result) for recipe, result in results]
    blend = blend_candidates(named_results, rows.targets, eval_metric, max_thresholds is not None)
    if student:
        deadline = compute_partial_deadline(final_deadline, _TRAINING_TIME_FRACTION)
        blend = distill_model(blend, student, rows, seed, deadline)
    return prune_model(replace(blend, column_scales=compute_column_scales(rows.table.matrix)))


def _validate_time_limit(time_limit: Any) -> float:
    if time_limit is None:
        return math.inf
    is_number = isinstance(time_limit, numbers.Real) and not isinstance(time_limit, bool)
    if not is_number or not float(time_limit) > 0:
        raise ValueError(f"time_limit must be a positive number of seconds, not {time_limit!r}")
    return float(time_limit)
