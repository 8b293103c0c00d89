"""Wrapped estimators, `estimators_`, validation sets and parameters, as scikit-learn has them."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, export_text
from sklearn.utils.validation import has_fit_parameter

import boostkit
from boostkit import kit
from boostkit.sklearn import AdaBoostClassifier, AdaBoostRegressor

X, Y3 = make_classification(300, 6, n_informative=4, n_classes=3, random_state=0)
Y2 = (Y3 == 1).astype(int)
ESTIMATOR_TYPES = [AdaBoostClassifier, AdaBoostRegressor]


@pytest.mark.parametrize(
    ("y", "label"),
    [(Y2 + 1, 1), (Y3 + 1, 1), (np.array(["no", "yes"])[Y2], "yes"), (Y2 - 1.0, -1.0)],
)
@pytest.mark.parametrize("class_weight", [1.5, 5])
def test_wrapped_class_weight_matches_sklearn(y, label, class_weight):
    tree = DecisionTreeClassifier(max_depth=1, class_weight={label: class_weight})
    actual = AdaBoostClassifier(tree, n_estimators=5, algorithm="samme").fit(X, y)
    expected = ensemble.AdaBoostClassifier(tree, n_estimators=5).fit(X, y)
    # scikit-learn keeps a round whose error is 0.5 up to rounding, with a weight near 0.
    assert_allclose(2 * actual.estimator_weights_, expected.estimator_weights_, atol=1e-9)
    assert_array_equal(actual.predict(X), expected.predict(X))
    assert_array_equal(actual[0].classes_, expected[0].classes_)


@pytest.mark.parametrize("y", [Y2, Y3], ids=["binary", "multiclass"])
@pytest.mark.parametrize("algorithm", ["discrete", "samme", "real"])
def test_xgboost_classifier_fits(algorithm, y):
    xgboost = pytest.importorskip("xgboost")
    estimator = xgboost.XGBClassifier(n_estimators=3, max_depth=3, n_jobs=1)
    fitted = AdaBoostClassifier(estimator, n_estimators=3, algorithm=algorithm).fit(X, y)
    assert fitted.score(X, y) > 0.75
    assert fitted[0].feature_importances_.shape == (6,)


def test_categorical_features_array_fits():
    codes = np.arange(60)[:, None] % 6
    tree = DecisionTreeClassifier(max_depth=1, categorical_features=np.array([True, False]))
    features, y = np.hstack([codes, np.zeros_like(codes)]), codes[:, 0] % 2
    assert AdaBoostClassifier(tree, n_estimators=1).fit(features, y).score(features, y) == 1


def test_estimators_are_fitted_instances():
    fitted = AdaBoostClassifier(LogisticRegression(), n_estimators=3).fit(X, Y2 + 1)
    first, expected = fitted.estimators_[0], LogisticRegression().fit(X, Y2 + 1)
    assert type(first) is LogisticRegression
    assert_allclose(first.coef_, expected.coef_)
    assert_array_equal(pickle.loads(pickle.dumps(first)).predict(X), expected.predict(X))
    assert first.hypothesis is fitted.model_.hypotheses[0]
    assert not hasattr(first.hypothesis.estimators[0], "hypothesis")


def test_wrapped_tree_predicts_raw_frames_and_exports_text():
    frame = pd.DataFrame({"town": list("abc") * 10})
    y = np.where(frame["town"] == "b", "yes", "no")
    fitted = AdaBoostClassifier(DecisionTreeClassifier(criterion="entropy")).fit(frame, y)
    assert_array_equal(fitted[0].predict(frame), y)
    assert "class: yes" in export_text(fitted[0])


def test_one_vs_rest_round_stacks_coefficients():
    first = AdaBoostClassifier(LogisticRegression(), n_estimators=1).fit(X, Y3)[0]
    expected = [item.decision_function(X) for item in first.hypothesis.estimators]
    assert_allclose(first.coef_ @ X.T + first.intercept_[:, None], expected)


def test_native_round_importances_match_sklearn_for_stumps():
    tree = DecisionTreeClassifier(max_depth=1)
    actual = AdaBoostClassifier(tree, n_estimators=8).fit(X, Y2)
    expected = ensemble.AdaBoostClassifier(tree, n_estimators=8).fit(X, Y2)
    # A stump that predicts one class everywhere changes no output, so its importances are 0.
    assert_allclose(
        [item.feature_importances_ for item in actual],
        [item.feature_importances_ * np.ptp(item.predict(X)) for item in expected],
    )


def test_round_random_state_is_the_task_seed():
    seeds = []

    def fit_round(table, task):
        seeds.append(task.seed)
        kit.report(task, np.sign(table.matrix[:, len(seeds)]))

    learner = boostkit.WeakLearner(fit_round, lambda *_: None, prepare=lambda table, _: table)
    features = np.where(np.random.default_rng(0).random((300, 4)) < 0.8, 1, -1) * (
        2.0 * Y2[:, None] - 1
    )
    fitted = AdaBoostClassifier(learner=learner, n_estimators=3).fit(features, Y2)
    assert [item.random_state for item in fitted] == seeds
    assert len(set(seeds)) == 3


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_pickles_fitted_on_signed_labels_predict_the_same():
    path = Path(__file__).parents[1] / "fixtures" / "estimator_learner_0_2.pickle"
    features, cases = pickle.loads(path.read_bytes())
    assert len(cases) == 5
    for estimator, expected_scores, expected_first_round in cases.values():
        assert_allclose(estimator.decision_function(features), expected_scores)
        assert_array_equal(estimator[0].predict(features), expected_first_round)


@pytest.mark.parametrize("estimator_type", ESTIMATOR_TYPES)
def test_pipeline_transforms_and_routes_validation_set(estimator_type):
    features, weights = 100 * X + 1000, np.arange(100) % 3
    estimator = estimator_type(early_stopping=5)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), clone(estimator)).fit(
            features[:200],
            Y2[:200],
            X_val=features[200:],
            y_val=Y2[200:],
            sample_weight_val=weights,
        )
    scaled = pipeline[0].transform(features)
    estimator.fit(scaled[:200], Y2[:200], eval_set=(scaled[200:], Y2[200:], weights))
    assert_array_equal(pipeline[-1].model_.history.eval_loss, estimator.model_.history.eval_loss)


@pytest.mark.parametrize(
    "estimator", [AdaBoostClassifier(min_weight_fraction_leaf=0.1), AdaBoostRegressor()]
)
def test_eval_set_may_be_a_list_of_one_pair(estimator):
    actual = clone(estimator).fit(X, Y2, eval_set=[(X[:50], Y2[:50])])
    expected = clone(estimator).fit(X, Y2, eval_set=(X[:50], Y2[:50]))
    assert_array_equal(actual.model_.history.eval_loss, expected.model_.history.eval_loss)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X_val": X}, "X_val requires y_val"),
        ({"sample_weight_val": Y2}, "sample_weight_val requires X_val"),
        ({"X_val": X, "y_val": Y2, "eval_set": (X, Y2)}, "both eval_set and X_val"),
        ({"X_val": X, "y_val": Y2, "sample_weight_val": [1]}, r"sample_weight_val.shape == \(1,"),
    ],
)
def test_invalid_validation_arguments_are_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        AdaBoostClassifier().fit(X, Y2, **arguments)


@pytest.mark.parametrize("learner", [None, "tree", boostkit.make_learner("tree", max_depth=2)])
def test_grid_search_sets_learner_options(learner):
    estimator = AdaBoostClassifier(learner=learner, n_estimators=3)
    search = GridSearchCV(estimator, {"learner__max_depth": [1, 4]}, cv=2).fit(X, Y3)
    assert search.best_estimator_.get_params()["learner__max_depth"] == 4
    assert search.best_estimator_.model_.learner.options == {"max_depth": 4}
    assert estimator.learner is learner


def test_set_params_keeps_other_options_and_copies_nested_estimators():
    regressor = AdaBoostRegressor().set_params(learner__max_depth=4)
    assert regressor.learner.options["max_bins"] is None
    ridge = Ridge()
    learner = boostkit.make_learner("estimator", estimator=ridge)
    regressor.set_params(learner=learner, learner__estimator__alpha=7)
    assert regressor.get_params()["learner__estimator__alpha"] == 7
    assert ridge.alpha == 1


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"learner": "stump"}, 'learner="tree"'),
        ({"estimator": DecisionTreeClassifier()}, "estimator__max_depth"),
        ({"learner": boostkit.WeakLearner(max, min)}, "registered learner"),
    ],
)
def test_invalid_learner_option_is_rejected(params, message):
    with pytest.raises(ValueError, match=message):
        AdaBoostClassifier(**params).set_params(learner__max_depth=4)


@pytest.mark.parametrize("estimator_type", ESTIMATOR_TYPES)
def test_n_threads_applies_after_fit(estimator_type):
    fitted = estimator_type(n_estimators=3, n_threads=2).fit(X, Y2)
    expected = fitted.predict(X)
    assert fitted.set_params(n_threads=1).model_.n_threads == 1
    assert_array_equal(fitted.predict(X), expected)
    fitted.n_threads = None
    assert fitted.model_.n_threads is None
    for n_threads in (0, -1, 1.5):
        with pytest.raises(ValueError, match=f"n_threads .* not {n_threads}"):
            fitted.set_params(n_threads=n_threads)
    assert fitted.n_threads is fitted.model_.n_threads is None


def test_documented_formula_gives_sklearn_samme_decision_function():
    tree = DecisionTreeClassifier(max_depth=1)
    actual = AdaBoostClassifier(tree, n_estimators=9, algorithm="samme").fit(X, Y3)
    expected = ensemble.AdaBoostClassifier(tree, n_estimators=9).fit(X, Y3)
    converted = (3 * actual.decision_function(X) / actual.estimator_weights_.sum() - 1) / (3 - 1)
    assert_allclose(converted, expected.decision_function(X), atol=1e-12)


@pytest.mark.parametrize("y", [["a", "b", np.nan], ["a", "1", 1]])
def test_missing_or_ambiguous_labels_are_not_converted_to_strings(y):
    with pytest.raises((TypeError, ValueError), match=r"missing labels|mixes labels"):
        AdaBoostClassifier().fit([[0], [1], [2]], y)


def test_rows_are_matched_by_position():
    frame, y = pd.DataFrame(X), pd.Series(Y2, index=np.arange(300)[::-1])
    actual = AdaBoostClassifier().fit(frame, y, sample_weight=y + 1)
    expected = AdaBoostClassifier().fit(X, Y2, sample_weight=Y2 + 1)
    assert_allclose(actual.estimator_weights_, expected.estimator_weights_)


@pytest.mark.parametrize("estimator_type", ESTIMATOR_TYPES)
def test_pickle_refers_to_public_module(estimator_type):
    assert f"cboostkit.sklearn\n{estimator_type.__name__}\n".encode() in pickle.dumps(
        estimator_type(), 0
    )


def test_get_params_lists_default_learner_options():
    estimator = AdaBoostClassifier(learner="tree", n_estimators=3)
    assert estimator.get_params()["learner__max_depth"] == 3
    restored = AdaBoostClassifier().set_params(**estimator.get_params())
    assert restored.fit(X, Y2).model_.hypotheses == estimator.fit(X, Y2).model_.hypotheses
    assert AdaBoostClassifier().set_params(learner__max_bins=8).learner.name == "stump"


def test_refitted_entry_is_independent_of_the_ensemble():
    fitted = AdaBoostClassifier(LogisticRegression(warm_start=True), n_estimators=3).fit(X, Y2)
    expected_scores = fitted.decision_function(X)
    expected = LogisticRegression().fit(X, 1 - Y2).predict(X)
    for entry in (pickle.loads(pickle.dumps(fitted.estimators_[0])), fitted.estimators_[0]):
        assert has_fit_parameter(entry, "sample_weight")
        assert_array_equal(entry.fit(X, 1 - Y2).predict(X), expected)
    assert_array_equal(fitted.decision_function(X), expected_scores)


def test_estimators_are_cached_until_the_next_fit():
    fitted = AdaBoostClassifier(n_estimators=3).fit(X, Y2)
    data = pickle.dumps(fitted)
    assert fitted.estimators_[0] is fitted[0]
    assert pickle.dumps(fitted) == data
    assert fitted.fit(X, Y2 + 5).estimators_[0].classes_.tolist() == [5, 6]
    with pytest.raises(AttributeError, match="'stump' has no attribute 'coef_'"):
        _ = fitted[0].coef_
    assert not hasattr(AdaBoostRegressor(n_estimators=1).fit(X, Y2)[0], "classes_")
