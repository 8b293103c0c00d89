"""The scikit-learn classifier, `AdaBoostClassifier`."""

import functools
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score
from sklearn.tree import DecisionTreeClassifier

from boostkit import Model, WeakLearner
from boostkit.data.targets import (
    ClassWeight,
    FittedClassWeights,
    Targets,
    validate_targets,
    zero_weights_for_labels,
)
from boostkit.learners.registry import get_algorithm
from boostkit.model.parameters import get_multi_label_algorithms
from boostkit.sklearn.base import BaseAdaBoost
from boostkit.sklearn.learners import set_min_leaf_weight
from boostkit.sklearn.model_estimator import ModelClassifierMixin
from boostkit.training.callbacks import Callbacks
from boostkit.training.metrics import EvalMetric


class AdaBoostClassifier(ModelClassifierMixin, BaseAdaBoost):
    """AdaBoost for two or more classes, or for multi-label y.

    Args:
        estimator: a scikit-learn estimator to boost; by default, the minimum-error stump.
        n_estimators: the maximum number of rounds.
        random_state: the seed for randomized learners.
        learner: a registered name or a `WeakLearner`, instead of `estimator`.
        min_weight_fraction_leaf: the minimum fraction of the total weight (sample weight times
            class weight) in a leaf of a built-in stump or tree. It prevents a class with
            near-zero weight from getting its own leaf.
        learning_rate, algorithm, categorical, class_weight, early_stopping, calibrate, n_threads,
            progress: as in `boostkit.fit`.
        subsample, validation_fraction, eval_metric, callbacks: as in `boostkit.fit`. Validation
            rows that are passed to `fit` override `validation_fraction`.
        warm_start: whether `fit` adds rounds to the fitted model, up to `n_estimators`.

    Attributes:
        model_: the `boostkit.Model`.
        classes_: every label in y, even one whose rows have no weight; for multi-label y, its
            column names or indices.
    """

    __module__ = "boostkit.sklearn"  # Pickles refer to the public import path.
    _metric = staticmethod(accuracy_score)
    # Pickles of version 0.2 lack the instance attribute.
    calibrate: bool | None = None

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: Any = None,
        learner: str | WeakLearner | None = None,
        algorithm: str = "discrete",
        categorical: Any = None,
        class_weight: ClassWeight = None,
        min_weight_fraction_leaf: float = 0.0,
        subsample: float | str = 1.0,
        early_stopping: int | None = None,
        validation_fraction: float | None = None,
        eval_metric: EvalMetric = None,
        callbacks: Callbacks = (),
        warm_start: bool = False,
        calibrate: bool | None = None,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.learner = learner
        self.algorithm = algorithm
        self.categorical = categorical
        self.class_weight = class_weight
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.subsample = subsample
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.eval_metric = eval_metric
        self.callbacks = callbacks
        self.warm_start = warm_start
        self.calibrate = calibrate
        self.n_threads = n_threads
        self.progress = progress

    def _create_default_estimator(self) -> Any:
        return DecisionTreeClassifier(max_depth=1)

    def _get_default_learner(self) -> str:
        return "stump"

    def _resolve_fit_options(self, y: Any, fit_options: dict[str, Any]) -> dict[str, Any]:
        options = super()._resolve_fit_options(y, fit_options)
        fraction = self.min_weight_fraction_leaf
        if not isinstance(fraction, numbers.Real) or not 0 <= float(fraction) <= 0.5:
            raise ValueError(f"min_weight_fraction_leaf must be from 0 to 0.5, not {fraction!r}")
        if fraction == 0:
            return options
        # Leaf sizes are measured in sample weights, so fold the class weights into them.
        validate = functools.partial(validate_targets, regression=False)
        train_targets = validate(
            y, fit_options["sample_weight"], len(np.asarray(y)), class_weight=self.class_weight
        )
        if (eval_set := fit_options["eval_set"]) is not None:
            X_val, y_val, weights = eval_set
            weights = zero_weights_for_labels(
                train_targets.zero_weight_labels, y_val, weights, len(y_val)
            )
            class_weight = (
                None
                if train_targets.class_weights is None
                else FittedClassWeights(train_targets.class_weights)
            )
            class_options: dict[str, Any] = {
                "class_weight": class_weight,
                "classes": train_targets.classes,
            }
            class_options["multi_label"] = train_targets.is_multi_label
            options["eval_set"] = (
                X_val,
                y_val,
                _expand_initial_weights(validate(y_val, weights, len(y_val), **class_options)),
            )
        learner = set_min_leaf_weight(
            options["learner"], float(fraction) * train_targets.total_weight
        )
        return options | {
            "learner": learner,
            "sample_weight": _expand_initial_weights(train_targets),
            "class_weight": None,
        }

    def _get_algorithm_options(self) -> dict[str, Any]:
        # Earlier versions of scikit-learn took algorithm="SAMME".
        algorithm = "samme" if self.algorithm == "SAMME" else self.algorithm
        if get_algorithm(algorithm).is_regression:
            raise ValueError(
                f'algorithm="{algorithm}" is a regression algorithm; use AdaBoostRegressor'
            )
        return {
            "algorithm": algorithm,
            "class_weight": self.class_weight,
            "calibrate": self.calibrate,
        }

    def _get_model_attributes(self, model: Model, y: Any, sample_weight: Any) -> dict[str, Any]:
        attributes = super()._get_model_attributes(model, y, sample_weight)
        if self._get_warm_start_model() is not None:
            return attributes
        return attributes | self._get_class_attributes(model, y, sample_weight)

    def staged_decision_function(self, X: Any) -> Iterator[NDArray[np.float64]]:
        """`decision_function` after each round."""
        X = self._validate_features(X)
        return map(self._pad_scores, self.model_.staged_decision_function(X))

    def staged_predict_proba(self, X: Any) -> Iterator[NDArray[np.float64]]:
        """`predict_proba` after each round."""
        X = self._validate_features(X)
        return (
            self._pad_columns(probabilities, 0.0)
            for probabilities in self.model_.staged_predict_proba(X)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self.algorithm in get_multi_label_algorithms()
        return tags


def _expand_initial_weights(targets: Targets) -> NDArray[np.float64]:
    """Return the initial distribution as sample weights for all input rows."""
    weights = np.zeros(targets.n_input_rows)
    weights[targets.weighted_rows] = targets.initial_weights * targets.total_weight
    return weights
