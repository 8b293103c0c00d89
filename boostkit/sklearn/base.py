"""The base class of the AdaBoost estimators."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_regressor
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.validation import check_is_fitted

import boostkit
from boostkit.runtime.limits import require_integer
from boostkit.sklearn import fit_arguments, learners
from boostkit.sklearn.callbacks import TaskReporter
from boostkit.sklearn.model_estimator import BaseModelEstimator
from boostkit.sklearn.round_estimators import RoundEstimator, create_round_estimator
from boostkit.training.callbacks import Callbacks, validate_callbacks
from boostkit.training.metrics import EvalMetric
from boostkit.training.options import MAX_INTEGER

# Pickles of version 0.2.0 name this class here.
Member = RoundEstimator
_LEARNER_PREFIX = "learner__"


class BaseAdaBoost(CallbackSupportMixin, MetaEstimatorMixin, BaseModelEstimator):
    """Fitting and fitted attributes. Subclasses define the default learner and the metric."""

    _create_default_estimator: Callable[[], Any]
    _get_default_learner: Callable[[], str | boostkit.WeakLearner]
    _get_algorithm_options: Callable[[], dict[str, Any]]
    _metric: Callable[..., float]
    # Pickles of version 0.2 lack the instance attributes.
    _fit_seed: int | None = None
    subsample: float | str = 1.0
    validation_fraction: float | None = None
    eval_metric: EvalMetric = None
    callbacks: Callbacks = ()
    warm_start = False

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "model_":
            self.__dict__.pop("estimators_", None)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name != "estimators_"}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters; with `deep`, also the options of `learner` as `learner__<option>`."""
        learner_params = learners.get_learner_params(self.learner) if deep else {}
        prefixed_params = {_LEARNER_PREFIX + name: value for name, value in learner_params.items()}
        return super().get_params(deep) | prefixed_params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. `learner__<option>` replaces `learner` by one with that option."""
        options = {
            name.removeprefix(_LEARNER_PREFIX): params.pop(name)
            for name in list(params)
            if name.startswith(_LEARNER_PREFIX)
        }
        if options:
            if params.get("estimator", self.estimator) is not None:
                name = next(iter(options))
                raise ValueError(f"learner__{name} requires estimator=None; set estimator__{name}")
            learner = params.get("learner", self.learner)
            if learner is None:
                learner = learners.select_default_learner(self._get_default_learner(), options)
            params["learner"] = learners.replace_learner_options(learner, options)
        return super().set_params(**params)

    def get_metadata_routing(self) -> Any:
        """Request the validation set by default, as HistGradientBoostingClassifier does."""
        requests = BaseEstimator.get_metadata_routing(self)
        requests.fit.add_auto_request("X_val", "y_val", "sample_weight_val")
        if not self._has_sklearn_callbacks:
            return requests
        return self._add_callback_routing(MetadataRouter(owner=self).add_self_request(requests))

    @property
    def _has_sklearn_callbacks(self) -> bool:
        return hasattr(self, "_skl_callbacks")

    @with_callbacks
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        eval_set: Any = None,
    ) -> Self:
        """Fit the ensemble. On an error, the estimator keeps its previous state.

        Args:
            X: An array, sparse matrix or data frame of shape (n_samples, n_features).
            y: Targets of shape (n_samples,), or for multi-label classification, 0 or 1 of shape
                (n_samples, n_labels).
            sample_weight: Non-negative row weights; None for equal weights.
            X_val: Validation features.
            y_val: Validation targets.
            sample_weight_val: Validation row weights.
            eval_set: (X, y) or (X, y, sample_weight), instead of the `*_val` arguments.

        Returns:
            This estimator.
        """
        eval_set = fit_arguments.create_eval_set(eval_set, X_val, y_val, sample_weight_val)
        options = self._get_algorithm_options()
        rounds = self._get_new_rounds()
        metadata = {"X_val": X_val, "y_val": y_val, "sample_weight_val": sample_weight_val}
        reporter = TaskReporter(self, X, y, rounds, metadata | {"sample_weight": sample_weight})
        callbacks = validate_callbacks(self.callbacks)
        with self._restore_state_on_error():
            reporter.begin_fit()
            self._fit(
                X,
                y,
                n_rounds=len(rounds),
                sample_weight=sample_weight,
                eval_set=eval_set,
                validation_fraction=self.validation_fraction if eval_set is None else None,
                callbacks=(*callbacks, reporter) if self._has_sklearn_callbacks else callbacks,
                **options,
            )
            reporter.end_fit()
        return self

    def _get_warm_start_model(self) -> boostkit.Model | None:
        return getattr(self, "model_", None) if self.warm_start else None

    def _get_new_rounds(self) -> range:
        n_estimators = require_integer("n_estimators", self.n_estimators, 1, MAX_INTEGER)
        model = self._get_warm_start_model()
        if model is not None and n_estimators < model.n_rounds:
            raise ValueError(
                f"n_estimators={n_estimators} must be at least the fitted model's "
                f"{model.n_rounds} rounds when warm_start=True"
            )
        return range(0 if model is None else model.n_rounds, n_estimators)

    def _fit(self, X: Any, y: Any, **options: Any) -> None:
        y, sample_weight = self._convert_targets(y, options["sample_weight"])
        options = self._resolve_fit_options(y, options | {"sample_weight": sample_weight})
        is_wrapped = self.estimator is not None and options["learner"].name == "estimator"
        if is_wrapped and isinstance(X, sparse.spmatrix):
            interface_option = {"sparse_interface": "spmatrix"}
            options["learner"] = learners.replace_learner_options(
                options["learner"], interface_option
            )
        resume = self._get_warm_start_model()
        if resume is None or self._fit_seed is None:
            # A warm start keeps the seed, and so holds out the same validation rows.
            self._fit_seed = fit_arguments.convert_random_state(self.random_state)
        if resume is not None:
            self._validate_features(X)
        X = self._validate_features(X, reset=True)
        self.estimator_ = (
            self._create_default_estimator() if self.estimator is None else self.estimator
        )
        model = boostkit.fit(
            X,
            y,
            learning_rate=self.learning_rate,
            subsample=self.subsample,
            categorical=self.categorical,
            eval_metric=self.eval_metric,
            early_stopping=self.early_stopping,
            resume=resume,
            seed=self._fit_seed,
            n_threads=self.n_threads,
            progress=self.progress,
            **options,
        )
        self.__dict__.pop("estimators_", None)
        self.__dict__ |= self._get_model_attributes(model, y, sample_weight)

    def _get_model_attributes(
        self, model: boostkit.Model, y: Any, sample_weight: Any
    ) -> dict[str, Any]:
        padding = np.zeros(self.n_estimators - model.n_rounds)
        return {
            "model_": model,
            "estimator_weights_": np.concatenate([model.alphas, padding]),
            "estimator_errors_": np.concatenate([model.history.error, padding + 1]),
        }

    def _resolve_fit_options(self, y: Any, fit_options: dict[str, Any]) -> dict[str, Any]:
        return fit_options | {"learner": self._resolve_learner()}

    def _resolve_learner(self) -> str | boostkit.WeakLearner:
        if self.estimator is None:
            return self._get_default_learner() if self.learner is None else self.learner
        learners.validate_estimator(self.estimator, self.learner)
        return learners.create_learner(self.estimator, is_regressor(self))

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """`predict` after each round."""
        X = self._validate_features(X)
        return self.model_.staged_predict(X)

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """`score` after each round."""
        for predicted in self.staged_predict(X):
            yield self._metric(y, predicted, sample_weight=sample_weight)

    @functools.cached_property
    def estimators_(self) -> list[RoundEstimator | Any]:
        """One fitted estimator or `RoundEstimator` per round."""
        return [create_round_estimator(self.model_, i, self._fit_seed) for i in range(len(self))]

    def __len__(self) -> int:
        check_is_fitted(self, "model_")
        return self.model_.n_rounds

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[RoundEstimator | Any]:
        return iter(self.estimators_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            input_tags = get_tags(self.estimator).input_tags
            tags.input_tags.sparse = input_tags.sparse
            tags.input_tags.allow_nan = input_tags.allow_nan
        return tags
