"""The entries of `estimators_`."""

import copy
import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import boostkit
from boostkit.core.round_checks import compute_round_seed
from boostkit.data.table import Table
from boostkit.inputs.conversion import prepare_prediction_data
from boostkit.model.decoding import decode_scores
from boostkit.pickling import register_dataclass, register_fitted_estimators

_FIT_METHODS = ("fit", "partial_fit")


@dataclass(frozen=True)
class RoundEstimator:
    """One round's hypothesis, as an entry of `estimators_`."""

    model: boostkit.Model
    index: int
    fit_seed: int | None = None

    @property
    def hypothesis(self) -> Any:
        return self.model.hypotheses[self.index]

    @property
    def random_state(self) -> int | None:
        """The round's `task.seed`; None if the fit's seed is unknown."""
        return None if self.fit_seed is None else int(compute_round_seed(self.fit_seed, self.index))

    @property
    def classes_(self) -> NDArray[Any]:
        if self.model.classes is None:
            raise AttributeError("a round of a regression model has no attribute 'classes_'")
        return self.model.classes

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        alphas = (np.arange(self.model.n_rounds) == self.index).astype(np.float64)
        ensemble = replace(self.model.ensemble, alphas=alphas)
        return replace(self.model, ensemble=ensemble).feature_importances

    @property
    def coef_(self) -> NDArray[np.float64]:
        """The coefficients of one-vs-rest linear estimators, with one row per class."""
        return np.vstack(self._get_class_attributes("coef_"))

    @property
    def intercept_(self) -> NDArray[np.float64]:
        """The intercepts of one-vs-rest linear estimators, one per class."""
        return np.hstack(self._get_class_attributes("intercept_"))

    def _get_class_attributes(self, name: str) -> list[Any]:
        if (learner_name := self.model.learner.name) != "estimator":
            raise AttributeError(f"a round of learner {learner_name!r} has no attribute {name!r}")
        return [getattr(estimator, name) for estimator in self.hypothesis.estimators]

    def detach_and_fit(self, estimator: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
        """Make `estimator` independent of this round, and call its own fitting `method`."""
        for name in ("hypothesis", "predict", *_FIT_METHODS):
            vars(estimator).pop(name, None)
        # A warm start would write to the arrays of the model's estimator.
        vars(estimator).update(copy.deepcopy(vars(estimator)))
        return getattr(estimator, method)(*args, **kwargs)

    def predict(self, X: Any) -> NDArray[Any]:
        model, rounds = self.model, range(self.index, self.index + 1)
        table = Table(prepare_prediction_data(X, model.schema), model.schema)
        outputs = model.ensemble.predict_outputs(table, rounds, model.n_threads)[0]
        return decode_scores(model, outputs)

    def __repr__(self) -> str:
        return f"RoundEstimator({self.hypothesis!r})"


register_dataclass("round_estimator", RoundEstimator)


def create_round_estimator(model: boostkit.Model, index: int, fit_seed: int | None) -> Any:
    """Return the round's fitted estimator if it has exactly one, else a `RoundEstimator`."""
    round_estimator = RoundEstimator(model, index, fit_seed)
    if model.learner.name != "estimator" or len(round_estimator.hypothesis.estimators) > 1:
        return round_estimator
    # A shallow copy leaves the model's estimator unchanged. Its `predict` encodes categorical
    # columns as in training, and returns the user's labels even from a regressor.
    estimator = copy.copy(round_estimator.hypothesis.estimators[0])
    vars(estimator).update(hypothesis=round_estimator.hypothesis, predict=round_estimator.predict)
    for name in _FIT_METHODS:
        if hasattr(estimator, name):
            refit = functools.partial(round_estimator.detach_and_fit, estimator, name)
            vars(estimator)[name] = functools.update_wrapper(
                refit, getattr(estimator, name), (), ()
            )
    register_fitted_estimators()
    return estimator
