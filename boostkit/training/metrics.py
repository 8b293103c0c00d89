"""The values of `eval_metric`."""

import functools
import inspect
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from boostkit.data.targets import Targets
from boostkit.model.decoding import predict_class_indices
from boostkit.model.model import Model
from boostkit.runtime.array_types import Floats2D
from boostkit.training.metric_kernels import integrate_ranking_curves

Metric = str | Callable[..., float]
EvalMetric = Metric | Sequence[Metric] | None

# In the order of the results of `integrate_ranking_curves`. Higher is better.
RANKING_METRICS = ("auc", "average_precision")
_CLASSIFICATION_METRICS = ("scaled_log_loss", "log_loss", "error", *RANKING_METRICS)
_REGRESSION_METRICS = ("mae", "rmse")
_RESERVED_NAMES = (*_CLASSIFICATION_METRICS, *_REGRESSION_METRICS, "loss", "train_error")


def get_default_metrics(model: Model) -> tuple[str, str]:
    """Return the names of the metric of `history.eval_error`, and of the default `eval_metric`."""
    if model.classes is not None:
        return "error", "scaled_log_loss"
    if model.algorithm_spec.loss_functions is not None:
        return "loss", "loss"
    return ("rmse", "rmse") if model.is_additive else ("mae", "mae")


def validate_eval_metric(eval_metric: EvalMetric, model: Model) -> dict[str, Metric]:
    """Return the metrics by name. The first decides early stopping."""
    entries = list(eval_metric) if isinstance(eval_metric, list | tuple) else [eval_metric]
    if not entries:
        raise ValueError("eval_metric is an empty list; pass None for the default metric")
    is_regression, metrics = model.classes is None, dict[str, Metric]()
    allowed = _REGRESSION_METRICS if is_regression else _CLASSIFICATION_METRICS
    default_name = get_default_metrics(model)[1]
    for entry in entries:
        if entry is None:
            metrics[default_name] = default_name
        elif callable(entry):
            function = getattr(entry, "func", entry)
            base_name = getattr(function, "__name__", type(entry).__name__)
            is_score = base_name.endswith("_score") and function.__module__.startswith("sklearn.")
            if is_score and not metrics:
                raise ValueError(
                    f"eval_metric {base_name} is higher for better models, but the first "
                    f"metric is minimized; negate it, or pass one of {', '.join(allowed)}"
                )
            name, suffix = base_name, 1
            while name in metrics or name in _RESERVED_NAMES:
                name = f"{base_name}_{(suffix := suffix + 1)}"
            metrics[name] = entry
        elif isinstance(entry, str) and entry in (*allowed, default_name):
            metrics[str(entry)] = entry
        else:
            raise ValueError(
                f"eval_metric for {'regression' if is_regression else 'classification'} must be "
                f"one of {', '.join(allowed)}, a callable or a list of these; got {entry!r}"
            )
    return metrics


def bind_metric(
    name: str, metric: Metric, model: Model, targets: Targets
) -> Callable[[Floats2D], float]:
    """Return the function from the scores of the rows of `targets` to the metric's value."""
    if callable(metric):
        return _bind_callable(name, metric, targets)
    if targets.is_multi_label:
        compute_pooled = bind_metric(name, metric, model, targets.flatten_labels())
        return lambda scores: compute_pooled(targets.flatten_scores(scores))
    if metric in RANKING_METRICS:
        return _bind_ranking_metric(name, model, targets)
    if metric == "loss":
        compute_losses: Any = model.algorithm_spec.compute_row_losses
        return lambda scores: float(
            np.sum(targets.initial_weights * compute_losses(scores, targets))
        )
    if metric == "error":
        return lambda scores: float(
            np.sum(targets.initial_weights[predict_class_indices(scores) != targets.labels])
        )
    if metric == "log_loss":
        return functools.partial(_compute_log_loss, model, targets)
    return functools.partial(_compute_mean_error, targets, 1 if metric == "mae" else 2)


def _compute_log_loss(model: Model, targets: Targets, scores: Floats2D) -> float:
    probabilities = model._compute_probabilities(scores, None)
    of_label = np.take_along_axis(probabilities, targets.labels[:, None], axis=1)[:, 0]
    return -float(np.sum(targets.initial_weights * np.log(np.maximum(of_label, 2.0**-52))))


def _compute_mean_error(targets: Targets, power: int, scores: Floats2D) -> float:
    errors = np.abs(scores[:, 0] - targets.values)
    unit = errors.max() or 1.0
    return float(unit * np.sum(targets.initial_weights * (errors / unit) ** power) ** (1 / power))


def _bind_ranking_metric(name: str, model: Model, targets: Targets) -> Callable[[Floats2D], float]:
    """With more than two classes, average one-vs-rest over the classes that have rows."""
    labels = np.unique(targets.labels)
    if len(labels) < 2:
        raise ValueError(f"eval_metric={name!r} needs validation rows of two classes, got one")
    masks = {label: targets.labels == label for label in labels[targets.n_classes == 2 :]}

    def compute_metric(scores: Floats2D) -> float:
        is_binary, total = scores.shape[1] == 1, 0.0
        by_class = scores if is_binary else model._compute_probabilities(scores, None)
        for label, is_positive in masks.items():
            ranked = np.ascontiguousarray(by_class[:, 0 if is_binary else label])
            areas = integrate_ranking_curves(
                ranked, ranked.argsort(), is_positive, targets.sample_weight
            )
            total += areas[RANKING_METRICS.index(name)]
        return total / len(masks)

    return compute_metric


def _bind_callable(
    name: str, function: Callable[..., Any], targets: Targets
) -> Callable[[Floats2D], float]:
    y = targets.values if targets.classes is None else targets.classes[targets.labels]
    y = y if targets.indicators is None else targets.indicators.astype(np.int64)
    has_weights = bool(np.ptp(targets.sample_weight))
    if has_weights:
        try:
            inspect.signature(function).bind(y, y, sample_weight=None)
        except TypeError:
            raise TypeError(
                f"eval_metric {name} must accept (y, scores, sample_weight=), because the "
                "validation rows have unequal sample weights"
            ) from None

    def compute_metric(scores: Floats2D) -> float:
        options = {"sample_weight": targets.sample_weight.copy()} if has_weights else {}
        try:
            value = function(
                y.copy(), (scores[:, 0] if scores.shape[1] == 1 else scores).copy(), **options
            )
        except Exception as error:
            error.add_note(f"eval_metric {name} receives y and the raw scores F, in that order")
            raise
        if not isinstance(value, numbers.Real) or math.isnan(value):
            raise ValueError(f"eval_metric {name} must return a real number, got {value!r}")
        return float(value)

    return compute_metric
