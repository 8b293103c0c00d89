"""The scikit-learn regressor, `AdaBoostRegressor`."""

from typing import Any

from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeRegressor

from boostkit import WeakLearner
from boostkit.learners.registry import get_algorithm
from boostkit.sklearn.base import BaseAdaBoost
from boostkit.sklearn.learners import create_learner
from boostkit.training.callbacks import Callbacks
from boostkit.training.metrics import EvalMetric


class AdaBoostRegressor(RegressorMixin, BaseAdaBoost):
    """AdaBoost.R2, as in scikit-learn, or L2Boost, which is usually more accurate.

    Args:
        estimator: a scikit-learn regressor to boost; by default, an exact tree of depth 3.
        n_estimators: the maximum number of rounds.
        random_state: the seed for randomized learners.
        learner: a registered name or a `WeakLearner`, instead of `estimator`.
        algorithm: "r2", "l2", or a custom regression algorithm. `loss` applies to "r2" only.
        learning_rate, loss, categorical, early_stopping, n_threads, progress: as in `boostkit.fit`.
        subsample, validation_fraction, eval_metric, callbacks: as in `boostkit.fit`. Validation
            rows that are passed to `fit` override `validation_fraction`.
        warm_start: whether `fit` adds rounds to the fitted model, up to `n_estimators`.

    Attributes:
        model_: the `boostkit.Model`.
    """

    __module__ = "boostkit.sklearn"  # Pickles refer to the public import path.
    _metric = staticmethod(r2_score)
    algorithm = "r2"  # For pickles of version 0.2.0, which lack the parameter.

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        algorithm: str = "r2",
        random_state: Any = None,
        learner: str | WeakLearner | None = None,
        categorical: Any = None,
        subsample: float | str = 1.0,
        early_stopping: int | None = None,
        validation_fraction: float | None = None,
        eval_metric: EvalMetric = None,
        callbacks: Callbacks = (),
        warm_start: bool = False,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.loss = loss
        self.algorithm = algorithm
        self.random_state = random_state
        self.learner = learner
        self.categorical = categorical
        self.subsample = subsample
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.eval_metric = eval_metric
        self.callbacks = callbacks
        self.warm_start = warm_start
        self.n_threads = n_threads
        self.progress = progress

    def _create_default_estimator(self) -> Any:
        return DecisionTreeRegressor(max_depth=3)

    def _get_default_learner(self) -> WeakLearner:
        return create_learner(self._create_default_estimator(), regression=True)

    def _get_algorithm_options(self) -> dict[str, Any]:
        algorithm = get_algorithm(self.algorithm)
        if not algorithm.is_regression:
            raise ValueError(
                f'algorithm="{self.algorithm}" fits classes; use "l2", "r2" or AdaBoostClassifier'
            )
        is_unused_default = self.loss == "linear" and not algorithm.losses
        return {"algorithm": self.algorithm, "loss": None if is_unused_default else self.loss}
