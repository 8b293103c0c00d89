import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import boostkit
from boostkit import explain
from boostkit.sklearn import AdaBoostClassifier, AdaBoostRegressor


def make_dataset(n_classes=2):
    return make_classification(300, 6, n_informative=4, n_classes=n_classes, random_state=0)


@pytest.mark.filterwarnings("ignore::boostkit.NoEdgeWarning")
@parametrize_with_checks([AdaBoostClassifier(), AdaBoostRegressor()])
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator_type", [AdaBoostClassifier, AdaBoostRegressor])
def test_column_names_follow_scikit_learns_rules(estimator_type):
    check_dataframe_column_names_consistency(estimator_type.__name__, estimator_type())


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("rate", [1.0, 0.3])
def test_documented_options_give_scikit_learns_model(n_classes, depth, rate):
    X, y = make_dataset(n_classes)
    options = {"n_estimators": 20, "learning_rate": rate}
    tree = DecisionTreeClassifier(max_depth=depth)
    actual = AdaBoostClassifier(tree, algorithm="samme", **options).fit(X, y)
    expected_model = ensemble.AdaBoostClassifier(tree, random_state=0, **options).fit(X, y)
    assert actual.model_.learner.name == "tree"
    assert_allclose(2 * actual.estimator_weights_, expected_model.estimator_weights_)
    assert_allclose(actual.estimator_errors_, expected_model.estimator_errors_)
    assert_array_equal(actual.predict(X), expected_model.predict(X))
    assert_array_equal(actual[3].predict(X), expected_model[3].predict(X))
    assert list(actual.staged_score(X, y)) == list(expected_model.staged_score(X, y))
    if n_classes == 2:
        normalized = 2 * actual.decision_function(X) / actual.estimator_weights_.sum()
        assert_allclose(normalized, expected_model.decision_function(X))


@pytest.mark.parametrize(
    ("estimator", "learner"),
    [
        (DecisionTreeClassifier(max_leaf_nodes=4, min_samples_leaf=3, max_features="sqrt"), "tree"),
        (DecisionTreeClassifier(max_depth=2, monotonic_cst=np.array([1, 0, 0, 0, 0, -1])), "tree"),
        (DecisionTreeRegressor(max_depth=2), "tree"),
        (DecisionTreeClassifier(max_depth=2, criterion="entropy"), "estimator"),
        (DecisionTreeClassifier(max_depth=2, ccp_alpha=0.01), "estimator"),
        (DecisionTreeClassifier(min_samples_leaf=0.1), "estimator"),
        (LogisticRegression(), "estimator"),
    ],
)
def test_native_tree_requires_supported_options(estimator, learner):
    X, y = make_dataset()
    fitted = AdaBoostClassifier(estimator, n_estimators=5, random_state=0).fit(X, y)
    assert fitted.model_.learner.name == learner
    assert fitted.score(X, y) > 0.65


def test_regressor_is_r2_on_exact_trees():
    X, y = make_regression(300, 4, random_state=0)
    fitted = AdaBoostRegressor(n_estimators=10, loss="square").fit(X, y)
    tree = boostkit.make_learner("tree", max_bins=None)
    model = boostkit.fit(X, y, n_rounds=10, algorithm="r2", loss="square", learner=tree)
    assert_array_equal(fitted.predict(X), model.predict(X))
    assert list(fitted.staged_score(X, y))[-1] == fitted.score(X, y)
    assert_allclose(fitted[0].predict(X), DecisionTreeRegressor(max_depth=3).fit(X, y).predict(X))
    assert_array_equal(fitted.feature_importances_, model.feature_importances)


@pytest.mark.parametrize("n_classes", [3, 4])
def test_zero_weight_class_keeps_its_column(n_classes):
    X, y = make_dataset(n_classes)
    fitted = AdaBoostClassifier().fit(X, y, sample_weight=y != 1)
    without = AdaBoostClassifier().fit(X[y != 1], y[y != 1])
    assert_array_equal(fitted.classes_, range(n_classes))
    assert_allclose(fitted.predict_proba(X), np.insert(without.predict_proba(X), 1, 0, axis=1))
    assert_array_equal(fitted.decision_function(X).argmax(axis=1), without.predict(X))
    assert_allclose(list(fitted.staged_predict_proba(X))[-1], fitted.predict_proba(X))
    assert_allclose(list(fitted.staged_decision_function(X))[-1], fitted.decision_function(X))


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_parallel_grid_search_equals_a_serial_one(backend):
    X, y = make_dataset()
    pipeline = make_pipeline(StandardScaler(), AdaBoostClassifier(DecisionTreeClassifier()))
    search = GridSearchCV(pipeline, {"adaboostclassifier__estimator__max_depth": [1, 2]}, cv=2)
    serial = clone(search).fit(X, y).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend, n_jobs=2):
        assert_array_equal(search.fit(X, y).cv_results_["mean_test_score"], serial)
    assert serial[0] != serial[1]


def test_raw_frames_pass_through_scikit_learns_tools():
    frame = pd.DataFrame({"town": list("abcd") * 25, "age": [1, None, 3, 4, 5] * 20})
    y = frame["town"].isin(["a", "c"]).map({True: "yes", False: "no"})
    assert cross_val_score(AdaBoostClassifier(), frame, y).min() == 1
    assert CalibratedClassifierCV(AdaBoostClassifier(), cv=2).fit(frame, y).score(frame, y) == 1


def test_learner_supports_clone_and_pickle():
    X, y = make_dataset()
    fitted = AdaBoostClassifier(learner=boostkit.make_learner("tree", max_depth=2)).fit(X, y)
    for copy in (clone(fitted).fit(X, y), pickle.loads(pickle.dumps(fitted))):
        assert_array_equal(copy.decision_function(X), fitted.decision_function(X))


def test_early_stopping_pads_the_weights_as_scikit_learn_does():
    X, y = make_dataset()
    estimator = AdaBoostClassifier(n_estimators=500, early_stopping=3)
    estimator.fit(X[:200], y[:200], eval_set=(X[200:], y[200:]))
    assert estimator.model_.stop_reason == "early_stopping"
    assert len(estimator.estimator_weights_) == 500
    assert np.count_nonzero(estimator.estimator_weights_) == len(estimator.estimators_)


def test_min_weight_fraction_leaf_includes_class_weight():
    X, y = np.arange(20.0)[:, None], np.arange(20) >= 18
    estimator = AdaBoostClassifier(n_estimators=1, min_weight_fraction_leaf=0.2)
    assert clone(estimator).fit(X, y).score(X, y) < 1
    estimator.set_params(class_weight="balanced").fit(X, y)
    assert estimator.score(X, y) == 1
    estimator.fit(X, y, eval_set=([[0], [0], [0]], [False, False, True]))
    assert_allclose(estimator.model_.history.eval_error, [9 / 11])


def test_failed_fit_keeps_previous_model():
    X, y = make_dataset()
    fitted = AdaBoostClassifier().fit(X, y)
    expected = fitted.predict(X)
    with pytest.raises(ValueError, match="one class"):
        fitted.fit(X[:, :2], np.zeros(len(y)))
    assert_array_equal(fitted.predict(X), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_estimators": 0}, "n_estimators"),
        ({"random_state": -1}, "random_state"),
        ({"min_weight_fraction_leaf": 0.6}, "from 0 to 0.5"),
        ({"min_weight_fraction_leaf": 0.1, "estimator": LogisticRegression()}, "built-in"),
        ({"algorithm": "r2"}, "AdaBoostRegressor"),
        ({"estimator": LogisticRegression(), "learner": "tree"}, "only one"),
    ],
)
def test_invalid_option_error_names_parameter(options, message):
    with pytest.raises(ValueError, match=message):
        AdaBoostClassifier(**options).fit(*make_dataset())


def test_zero_weight_class_in_eval_set_with_min_leaf_weight():
    X, y = np.arange(30.0)[:, None], np.arange(30) // 10
    estimator = AdaBoostClassifier(class_weight={0: 0}, min_weight_fraction_leaf=0.1)
    assert estimator.fit(X, y, eval_set=(X, y)).model_.history.eval_error[-1] == 0


def test_invalid_zero_weight_label_keeps_previous_model():
    X = np.arange(3.0)[:, None]
    estimator = AdaBoostClassifier().fit(X, [0, 0, 1])
    with pytest.raises(ValueError, match="missing labels"):
        estimator.fit(X, [np.nan, 5, 6], sample_weight=[0, 1, 1])
    assert estimator.predict(X).tolist() == [0, 0, 1]


def test_learner_passed_as_estimator_is_rejected():
    with pytest.raises(TypeError, match="learner="):
        AdaBoostClassifier("stump").fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("name", ["scorecard", "selection_order", "plot_history", "plot_features"])
def test_explaining_an_estimator_points_to_its_model(name):
    with pytest.raises(TypeError, match="model_"):
        getattr(explain, name)(AdaBoostClassifier().fit([[0], [1]], [0, 1]))
