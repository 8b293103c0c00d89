import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.callback import FitCallback
from sklearn.datasets import make_classification

import boostkit
from boostkit.sklearn import AdaBoostClassifier, AdaBoostRegressor

X, Y = make_classification(400, 6, n_informative=4, random_state=0)
ESTIMATORS = [AdaBoostClassifier, AdaBoostRegressor]


class RoundRecorder(FitCallback):
    def __init__(self, last_round):
        self.last_round, self.predictions, self.validation_shapes = last_round, [], set()

    def on_fit_task_end(self, estimator, context, *, X=None, fitted_estimator=None, X_val=None):
        if context.task_name == "round" and fitted_estimator is not None:
            self.predictions.append(fitted_estimator.predict(X))
            self.validation_shapes.add(np.shape(X_val))
        return len(self.predictions) == self.last_round


def test_validation_options_are_those_of_fit():
    options = {"early_stopping": 5, "validation_fraction": 0.25, "eval_metric": "auc"}
    actual = AdaBoostClassifier(random_state=3, subsample=0.8, **options).fit(X, Y).model_
    expected = boostkit.fit(X, Y, n_rounds=50, seed=3, subsample=0.8, **options)
    np.testing.assert_equal(actual.history.metrics, expected.history.metrics)
    assert actual.hypotheses == expected.hypotheses


@pytest.mark.parametrize("estimator_type", ESTIMATORS)
def test_warm_start_continues_the_fit(estimator_type):
    options = {"validation_fraction": 0.2, "learning_rate": 0.1}
    estimator = estimator_type(n_estimators=5, warm_start=True, **options).fit(X, Y)
    expected = estimator_type(n_estimators=12, random_state=estimator._fit_seed, **options)
    estimator.set_params(n_estimators=12).fit(X, Y)
    np.testing.assert_allclose(estimator.estimator_weights_, expected.fit(X, Y).estimator_weights_)
    assert len(estimator.fit(X, Y)) == 12
    with pytest.raises(ValueError, match="features"):
        estimator.fit(X[:, :3], Y)
    with pytest.raises(ValueError, match="n_estimators=4 must be at least"):
        estimator.set_params(n_estimators=4).fit(X, Y)
    assert (len(estimator), estimator.n_features_in_) == (12, 6)


@pytest.mark.parametrize("estimator_type", ESTIMATORS)
def test_scikit_learn_callback_sees_each_round_and_stops_the_fit(estimator_type):
    recorder = RoundRecorder(last_round=7)
    estimator = estimator_type(learning_rate=0.1).set_callbacks(recorder).fit(X, Y)
    assert (len(estimator), estimator.model_.stop_reason) == (7, "callback")
    np.testing.assert_array_equal(recorder.predictions, list(estimator.staged_predict(X)))


def test_validation_rows_are_routed_to_a_scikit_learn_callback():
    with sklearn.config_context(enable_metadata_routing=True):
        recorder = RoundRecorder(3).set_on_fit_task_end_request(X_val=True)
        estimator = AdaBoostClassifier().set_callbacks(recorder)
        estimator.fit(X[:300], Y[:300], X_val=X[300:], y_val=Y[300:])
    assert recorder.validation_shapes == {(100, 6)}
    assert len(estimator.model_.history.eval_loss) == 3


def test_callback_exception_keeps_the_previous_fit():
    estimator = clone(AdaBoostClassifier(callbacks=[lambda n_rounds, _: n_rounds == 4])).fit(X, Y)
    with pytest.raises(ZeroDivisionError):
        estimator.set_params(callbacks=[lambda *_: 1 / 0]).fit(X[:, :2], Y + 5)
    assert (len(estimator), estimator.n_features_in_) == (4, 6)
    assert estimator.classes_.tolist() == [0, 1]
