"""Input validation and prediction for every estimator whose fitted state is a `boostkit.Model`."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

import boostkit
from boostkit.data.targets import encode_labels
from boostkit.data.validation import is_frame
from boostkit.inputs.conversion import PositionalData
from boostkit.inputs.sources import has_column_names
from boostkit.runtime.thread_pool import resolve_thread_count
from boostkit.sklearn import fit_arguments
from boostkit.sklearn.feature_checks import can_skip_validation


class BaseModelEstimator(BaseEstimator):
    """An estimator with the parameters `categorical` and `n_threads`, whose `fit` sets `model_`."""

    def __setattr__(self, name: str, value: Any) -> None:
        # `n_threads` also limits prediction, so a fitted model follows it without a new fit.
        if name == "n_threads" and "model_" in vars(self):
            resolve_thread_count(value)
            self.model_: boostkit.Model = replace(self.model_, n_threads=value)
        super().__setattr__(name, value)

    @contextlib.contextmanager
    def _restore_state_on_error(self) -> Iterator[None]:
        previous_state = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = previous_state
            raise

    def _convert_targets(self, y: Any, sample_weight: Any) -> tuple[Any, Any]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        y = fit_arguments.convert_target(y)
        return y, fit_arguments.convert_sample_weight(sample_weight, len(y))

    def _validate_features(self, X: Any, reset: bool = False) -> Any:
        if not reset and can_skip_validation(self, X):
            return X
        if not reset:
            check_is_fitted(self, "model_")
            if has_column_names(X) and not is_frame(X):
                return X
        # scikit-learn's conversion would lose the columns' types, or an array's mask.
        fitted_categories = not reset and self.model_.schema.categories
        has_categories = self.categorical is not None or fitted_categories
        X = validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=is_frame(X) or bool(has_categories) or np.ma.is_masked(X),
            accept_sparse=True,
            dtype=None,
            ensure_all_finite=False,
        )
        # `validate_data` has already warned if X lacks the fitted feature names.
        return PositionalData(X) if not reset and hasattr(self, "feature_names_in_") else X

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the predicted label or value for each row of X, with shape (n_samples,)."""
        X = self._validate_features(X)
        return self.model_.predict(X)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """The model's feature importances, with shape (n_features,)."""
        check_is_fitted(self, "model_")
        return np.array(self.model_.feature_importances)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


class ModelClassifierMixin(ClassifierMixin):
    """Scores and probabilities for every label in y, including those with zero total weight."""

    model_: boostkit.Model
    _validate_features: Callable[..., Any]

    def _get_class_attributes(
        self, model: boostkit.Model, y: Any, sample_weight: Any
    ) -> dict[str, Any]:
        classes: Any = model.classes
        has_weights = sample_weight is not None or self.class_weight is not None
        if has_weights and not model.is_multi_label:
            classes = encode_labels(np.asarray(y).ravel())[0]
        return {"classes_": np.array(classes), "n_classes_": len(classes)}

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return unnormalized scores: (n_samples,) if binary, else (n_samples, n_classes)."""
        X = self._validate_features(X)
        return self._pad_scores(self.model_.decision_function(X))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return probabilities of shape (n_samples, n_classes), in the order of `classes_`."""
        X = self._validate_features(X)
        return self._pad_columns(self.model_.predict_proba(X), 0.0)

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the natural logarithm of `predict_proba(X)`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _pad_scores(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        if self.n_classes_ == 2 or scores.shape[1:] == (self.n_classes_,):
            return scores
        by_class = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        return self._pad_columns(by_class, by_class.min(axis=1, keepdims=True) - 1.0)

    def _pad_columns(self, by_class: NDArray[np.float64], fill_value: Any) -> NDArray[np.float64]:
        """Insert a column of `fill_value` for each class with zero total weight."""
        if by_class.shape[1] == self.n_classes_:
            return by_class
        assert self.model_.classes is not None
        padded = np.full((len(by_class), self.n_classes_), fill_value)
        padded[:, np.searchsorted(self.classes_, self.model_.classes)] = by_class
        return padded
