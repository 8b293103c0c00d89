"""Any scikit-learn estimator as a weak learner."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from boostkit import WeakLearner
from boostkit.kit import Floats, Floats2D, Goal, Table, Task, report


@dataclass(frozen=True)
class FittedEstimators:
    """One round's hypothesis: an estimator for each output or, under SAMME, one for them all.

    `labels` holds the sorted labels that the classifiers were fitted on, or None for regressors.
    """

    estimators: tuple[Any, ...]
    goal: Goal
    n_outputs: int
    smoothing: float
    labels: tuple[Any, ...] | None
    sparse_interface: str = "sparray"

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "labels" not in state:
            # Version 0.2 fitted classifiers on ±1, or on class indices under SAMME.
            labels = tuple(range(state["n_outputs"])) if state["goal"] == Goal.CLASS else (-1, 1)
            is_regressor = _get_estimator_type(state["estimators"][0]) == "regressor"
            state = state | {"labels": None if is_regressor else labels}
        vars(self).update(state)


class _FitContext(NamedTuple):
    template: Any
    table: Table
    sparse_interface: str
    labels: NDArray[Any] | None = None
    # Per-row factors that replace the `class_weight` dicts removed from `template`.
    weight_factors: Floats | float = 1.0


def create_learner(estimator: Any, sparse_interface: str) -> WeakLearner:
    if sparse_interface not in ("sparray", "spmatrix"):
        raise ValueError(
            f'sparse_interface must be "sparray" or "spmatrix", got {sparse_interface!r}'
        )
    is_estimator = not isinstance(estimator, type) and all(
        hasattr(estimator, method) for method in ("fit", "predict")
    )
    estimator_type = _get_estimator_type(estimator) if is_estimator else None
    if not is_estimator or estimator_type not in ("classifier", "regressor", None):
        raise TypeError(
            "estimator must be an instance of a classifier or regressor with fit and predict "
            f'methods, as in make_learner("estimator", estimator=SVC()), not {estimator!r}'
        )
    if estimator_type == "regressor":
        goals = [Goal.VOTE, Goal.MEAN]
    elif hasattr(estimator, "predict_proba"):
        goals = list(Goal)
    elif estimator_type == "classifier":
        goals = [Goal.VOTE, Goal.CLASS]
    else:
        goals = [Goal.VOTE, Goal.CLASS, Goal.MEAN]
    prepare = functools.partial(
        _prepare, clone(estimator, safe=False), sparse_interface=sparse_interface
    )
    return WeakLearner(fit=fit, predict=predict, prepare=prepare, goals=goals, per_class=False)


def _get_estimator_type(estimator: Any) -> str | None:
    """The `estimator_type` tag; None for an estimator without a mixin or without tags."""
    try:
        return get_tags(estimator).estimator_type
    except AttributeError:
        return None


def _find_params(estimator: Any, name: str) -> dict[str, Any]:
    """The estimator's parameters called `name`, including those of nested estimators."""
    params = estimator.get_params() if hasattr(estimator, "get_params") else {}
    return {key: params[key] for key in sorted(params) if key.split("__")[-1] == name}


def _get_matrix(table: Table, sparse_interface: str) -> Any:
    """X for the estimator. The `*` operator differs between SciPy's sparse matrices and arrays."""
    if not table.is_sparse or sparse_interface == "sparray":
        return table.matrix
    return (sparse.csc_matrix if table.matrix.format == "csc" else sparse.csr_matrix)(table.matrix)


def _prepare(
    template: Any, table: Table, task: Task, sparse_interface: str = "sparray"
) -> _FitContext:
    estimator_type = _get_estimator_type(template)
    if estimator_type == "classifier" and not task.signed:
        raise ValueError(
            f"learner 'estimator' has the classifier {type(template).__name__}, but this "
            "algorithm needs numeric outputs; give it a regressor"
        )
    can_classify = task.signed and (task.goal != Goal.MEAN or hasattr(template, "predict_proba"))
    if estimator_type == "regressor" or not can_classify:
        return _FitContext(template, table, sparse_interface)
    class_indices = np.arange(task.n_outputs if task.goal == Goal.CLASS else 2)
    if task.classes is None:
        return _FitContext(template, table, sparse_interface, class_indices)
    if len(task.classes) == len(class_indices) and _are_valid_labels(task.classes):
        return _FitContext(template, table, sparse_interface, task.classes)
    template, class_factors = _extract_class_weights(template, task.classes.tolist())
    return _FitContext(template, table, sparse_interface, class_indices, class_factors[task.labels])


def _are_valid_labels(classes: NDArray[Any]) -> bool:
    """Whether scikit-learn accepts these labels: it rejects fractions, bytes and other objects."""
    if classes.dtype.kind == "f":
        return bool(np.isfinite(classes).all() and (classes == np.floor(classes)).all())
    return classes.dtype.kind in "biuU"


def _extract_class_weights(template: Any, classes: list[Any]) -> tuple[Any, Floats]:
    """A clone without `class_weight` dicts, and their product for each class.

    The dicts are keyed by the user's labels, so they would select the wrong rows of encoded labels.
    """
    template, class_factors = clone(template, safe=False), np.ones(len(classes))
    for name, class_weight in _find_params(template, "class_weight").items():
        if isinstance(class_weight, Mapping):
            unknown_labels = [label for label in class_weight if label not in classes]
            if unknown_labels and not all(label in class_weight for label in classes):
                raise ValueError(
                    f"the estimator's {name} names {unknown_labels}, but the classes are {classes}"
                )
            class_factors *= [class_weight.get(label, 1.0) for label in classes]
            template.set_params(**{name: None})
    return template, class_factors


def fit(context: _FitContext, task: Task) -> FittedEstimators:
    rng, labels = np.random.default_rng(task.seed), context.labels
    all_targets = task.targets
    if labels is not None:
        all_targets = labels.take(
            task.labels[:, None] if task.goal == Goal.CLASS else task.targets > 0
        )
    estimators = tuple(
        _fit_estimator(context, targets.copy(), weights * context.weight_factors, rng)
        for targets, weights in zip(all_targets.T, task.weights.T, strict=True)
    )
    label_values = None if labels is None else tuple(labels.tolist())
    fitted = FittedEstimators(
        estimators,
        Goal(task.goal),
        task.n_outputs,
        task.smoothing,
        label_values,
        context.sparse_interface,
    )
    report(task, predict(fitted, context.table))
    return fitted


def _fit_estimator(context: _FitContext, y: Any, weights: Floats, rng: np.random.Generator) -> Any:
    estimator = clone(context.template, safe=False)
    X = _get_matrix(context.table, context.sparse_interface)
    for name in _find_params(estimator, "random_state"):
        estimator.set_params(**{name: int(rng.integers(2**31))})
    if context.labels is not None and (y == y[0]).all():
        # A constant column of multi-label y, which many classifiers reject.
        return DummyClassifier().fit(X, y)
    if has_fit_parameter(estimator, "sample_weight"):
        # Scale to mean 1, because a penalty such as SVC's C is relative to the weight sum.
        relative_weights = weights / weights.max()
        estimator.fit(X, y, sample_weight=relative_weights / relative_weights.mean())
        return estimator
    rows = rng.choice(len(y), len(y), p=weights / weights.sum())
    if context.labels is not None and (y[rows] == y[rows[0]]).all():
        # Many classifiers reject a single-class sample.
        estimator = DummyClassifier()
    estimator.fit(X[rows], y[rows])
    return estimator


def predict(fitted: FittedEstimators, table: Table) -> Floats2D:
    X = _get_matrix(table, fitted.sparse_interface)
    if fitted.goal == Goal.CLASS:
        return _predict_one_hot(fitted.estimators[0], X, fitted.labels)
    outputs = [_predict_output(fitted, estimator, X) for estimator in fitted.estimators]
    return np.ascontiguousarray(np.column_stack(outputs), np.float64)


def _predict_one_hot(classifier: Any, X: Any, labels: Any) -> Floats2D:
    predictions = np.ravel(classifier.predict(X))
    one_hot = predictions[:, None] == np.array(labels)
    if not (is_known := one_hot.any(axis=1)).all():
        raise ValueError(
            f"{type(classifier).__name__}.predict returned {predictions[~is_known].tolist()[0]!r}, "
            f"which is not among the labels {list(labels)}; a regressor must inherit RegressorMixin"
        )
    return one_hot.astype(np.float64)


def _predict_output(fitted: FittedEstimators, estimator: Any, X: Any) -> Floats:
    if fitted.labels is None:
        scores = estimator.predict(X)
        return np.where(scores == 0, -1.0, np.sign(scores)) if fitted.goal == Goal.VOTE else scores
    if fitted.goal == Goal.VOTE:
        return 2.0 * _predict_one_hot(estimator, X, fitted.labels)[:, 1] - 1.0
    is_positive = np.asarray(getattr(estimator, "classes_", fitted.labels)) == fitted.labels[1]
    positive_proba = np.asarray(estimator.predict_proba(X), np.float64) @ is_positive
    if fitted.goal == Goal.MEAN:
        return 2.0 * positive_proba - 1.0
    return 0.5 * np.log(
        (positive_proba + fitted.smoothing) / (1.0 - positive_proba + fitted.smoothing)
    )
