"""`boostkit.fit_auto` as `AutoBoostClassifier` and `AutoBoostRegressor`."""

from collections.abc import Sequence
from typing import Any, Self

from sklearn.base import RegressorMixin, is_regressor
from sklearn.utils.validation import check_is_fitted

import boostkit
from boostkit.data.targets import ClassWeight
from boostkit.learners.builtin import Monotone
from boostkit.sklearn.fit_arguments import convert_random_state
from boostkit.sklearn.model_estimator import BaseModelEstimator, ModelClassifierMixin
from boostkit.training.metrics import EvalMetric


class BaseAutoBoost(BaseModelEstimator):
    """Every parameter but `random_state` is the option of `fit_auto` with the same name."""

    def __init__(
        self,
        *,
        max_interaction_order: int | None = None,
        learners: Sequence[str | boostkit.WeakLearner] | None = None,
        time_limit: float | None = None,
        monotone: Monotone = None,
        max_thresholds: int | None = None,
        categorical: Any = None,
        cv: Any = None,
        eval_metric: EvalMetric = None,
        random_state: Any = 0,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.max_interaction_order = max_interaction_order
        self.learners = learners
        self.time_limit = time_limit
        self.monotone = monotone
        self.max_thresholds = max_thresholds
        self.categorical = categorical
        self.cv = cv
        self.eval_metric = eval_metric
        self.random_state = random_state
        self.n_threads = n_threads
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Cross-validate and blend the learners. On an error, the estimator keeps its state.

        Args:
            X: An array, sparse matrix or data frame of shape (n_samples, n_features).
            y: Targets of shape (n_samples,), or for multi-label classification, 0 or 1 of shape
                (n_samples, n_labels).
            sample_weight: Non-negative row weights; None for equal weights.
            groups: Each row's group. The internal cross-validation holds out whole groups.

        Returns:
            This estimator.
        """
        y, sample_weight = self._convert_targets(y, sample_weight)
        options = self.get_params(deep=False)
        seed = convert_random_state(options.pop("random_state"))
        with self._restore_state_on_error():
            self.model_ = boostkit.fit_auto(
                self._validate_features(X, reset=True),
                y,
                task="regression" if is_regressor(self) else "classification",
                sample_weight=sample_weight,
                groups=groups,
                seed=seed,
                **options,
            )
            if isinstance(self, ModelClassifierMixin):
                self.__dict__ |= self._get_class_attributes(self.model_, y, sample_weight)
        return self

    @property
    def candidates_(self) -> tuple[boostkit.Candidate, ...]:
        """Each learner that was cross-validated, with its out-of-fold loss and its weight."""
        check_is_fitted(self, "model_")
        return self.model_.candidates


class AutoBoostClassifier(ModelClassifierMixin, BaseAutoBoost):
    """`boostkit.fit_auto` for two or more classes, or for multi-label y.

    Args:
        max_interaction_order, learners, time_limit, monotone, max_thresholds, categorical, cv,
            eval_metric, class_weight, n_threads, progress: as in `boostkit.fit_auto`.
        random_state: the seed of the folds and the learners; None for NumPy's global generator.

    Attributes:
        model_: the `boostkit.Model`.
        classes_: every label in y, even one whose rows have no weight; for multi-label y, its
            column names or indices.
    """

    __module__ = "boostkit.sklearn"  # Pickles refer to the public import path.

    def __init__(
        self,
        *,
        max_interaction_order: int | None = None,
        learners: Sequence[str | boostkit.WeakLearner] | None = None,
        time_limit: float | None = None,
        monotone: Monotone = None,
        max_thresholds: int | None = None,
        class_weight: ClassWeight = None,
        categorical: Any = None,
        cv: Any = None,
        eval_metric: EvalMetric = None,
        random_state: Any = 0,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        super().__init__(
            max_interaction_order=max_interaction_order,
            learners=learners,
            time_limit=time_limit,
            monotone=monotone,
            max_thresholds=max_thresholds,
            categorical=categorical,
            cv=cv,
            eval_metric=eval_metric,
            random_state=random_state,
            n_threads=n_threads,
            progress=progress,
        )
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class AutoBoostRegressor(RegressorMixin, BaseAutoBoost):
    """`boostkit.fit_auto` for regression under the squared loss.

    Args:
        max_interaction_order, learners, time_limit, monotone, max_thresholds, categorical, cv,
            eval_metric, n_threads, progress: as in `boostkit.fit_auto`.
        random_state: the seed of the folds and the learners; None for NumPy's global generator.

    Attributes:
        model_: the `boostkit.Model`.
    """

    __module__ = "boostkit.sklearn"  # Pickles refer to the public import path.
