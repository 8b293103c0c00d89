import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV, GroupKFold, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import boostkit
from boostkit.export import to_sql
from boostkit.sklearn import AutoBoostClassifier, AutoBoostRegressor

ESTIMATOR_TYPES = [AutoBoostClassifier, AutoBoostRegressor]


def make_dataset(n_classes=2):
    return make_classification(120, 5, n_informative=3, n_classes=n_classes, random_state=0)


@parametrize_with_checks([AutoBoostClassifier(), AutoBoostRegressor()])
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator_type", ESTIMATOR_TYPES)
def test_column_names_follow_scikit_learns_rules(estimator_type):
    check_dataframe_column_names_consistency(estimator_type.__name__, estimator_type())


@pytest.mark.parametrize(
    ("estimator_type", "task"),
    [(AutoBoostClassifier, "classification"), (AutoBoostRegressor, "regression")],
)
def test_estimator_gives_the_model_of_fit_auto(estimator_type, task):
    X, y = make_dataset()
    X = pd.DataFrame(X, columns=list("abcde")).assign(city=np.where(y, "north", "south"))
    options = {"max_interaction_order": 1, "cv": 3}
    expected = boostkit.fit_auto(X, y, task=task, seed=4, **options)
    estimator = clone(estimator_type(random_state=4, **options)).fit(X, y)
    restored = pickle.loads(pickle.dumps(estimator))
    np.testing.assert_array_equal(restored.predict(X), expected.predict(X))
    np.testing.assert_array_equal(restored.feature_importances_, expected.feature_importances)
    assert restored.candidates_ == expected.candidates
    assert to_sql(restored) == to_sql(expected)


def test_groups_and_weights_are_routed_through_a_search_and_a_pipeline():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 8)
    X = rng.normal(size=(30, 4))[groups] + 0.01 * rng.normal(size=(240, 4))
    y = rng.permutation(np.arange(30) % 2)[groups]
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = AutoBoostClassifier().set_fit_request(groups=True, sample_weight=True)
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        pipeline = make_pipeline(scaler, estimator.set_score_request(sample_weight=False))
        grid = {"autoboostclassifier__learners": [["tree"], ["stump"]]}
        search = GridSearchCV(pipeline, grid, cv=GroupKFold(2), error_score="raise")
        search.fit(X, y, groups=groups, sample_weight=1 + groups % 3)
    fitted = search.best_estimator_[-1]
    assert fitted.model_.has_sample_weight
    # Without `groups`, the folds would memorize each group's label and the loss would be near 0.
    assert fitted.candidates_[0].loss > 0.45


@pytest.mark.parametrize("convert", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_integer_weights_equal_shuffled_repeats_on_the_same_folds(convert, class_weight):
    (X, y), rng = make_dataset(3), np.random.default_rng(0)
    weights, folds = rng.integers(4, size=len(y)), np.arange(len(y)) % 3
    rows = rng.permutation(np.repeat(np.arange(len(y)), weights))
    weighted, repeated = (
        AutoBoostClassifier(cv=PredefinedSplit(each), class_weight=class_weight)
        for each in (folds, folds[rows])
    )
    expected = repeated.fit(convert(X[rows]), y[rows]).predict_proba(X)
    np.testing.assert_array_equal(weighted.fit(convert(X), y, weights).predict_proba(X), expected)
    assert weighted.score(X, y) > 0.7


def test_class_without_weight_has_probability_zero():
    X, y = make_dataset(3)
    estimator = AutoBoostClassifier(class_weight={1: 0}).fit(X, y)
    assert estimator.classes_.tolist() == [0, 1, 2]
    assert estimator.predict_proba(X).any(axis=0).tolist() == [True, False, True]


def test_failed_fit_keeps_the_previous_model():
    X, y = make_dataset()
    estimator = AutoBoostRegressor().fit(X, y)
    expected = estimator.predict(X)
    with pytest.raises(ValueError, match="groups"):
        estimator.fit(X[:, :2], y, groups=[0, 1])
    np.testing.assert_array_equal(estimator.predict(X), expected)
