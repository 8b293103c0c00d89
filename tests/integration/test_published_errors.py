"""Test errors against published figures and against scikit-learn."""

import numpy as np
import pytest
from sklearn import datasets, ensemble, metrics, model_selection, tree

import boostkit
from tests.support.public_datasets import read_codes, read_split


@pytest.mark.parametrize(
    ("name", "published_error"),
    [
        ("sonar", 16.5),
        ("breast_cancer_wisconsin", 4.4),
        ("house_votes_84", 3.7),
        ("german_credit", 24.9),
    ],
)
def test_errors_match_freund_and_schapire_1996(name, published_error):
    X, y = read_codes(name)
    folds = model_selection.RepeatedKFold(n_splits=10, n_repeats=10, random_state=0)
    errors = [np.mean(boostkit.fit(X[a], y[a]).predict(X[b]) != y[b]) for a, b in folds.split(X)]
    assert 100 * np.mean(errors) <= published_error + 1.5


DEEP_TREE = boostkit.make_learner("tree", max_depth=16, min_samples_leaf=2)


@pytest.mark.parametrize(
    ("name", "options", "max_error"),
    [
        ("letter", {}, 28),
        ("satimage", {}, 14.5),
        ("letter", {"algorithm": "real"}, 18.5),
        ("satimage", {"algorithm": "real"}, 13.5),
        ("letter", {"algorithm": "samme", "learner": DEEP_TREE}, 3.0),
        ("satimage", {"algorithm": "samme", "learner": DEEP_TREE}, 9.2),
    ],
)
def test_multiclass_test_error_is_within_bound(name, options, max_error):
    X, y, X_test, y_test = read_split(name)
    assert (
        100 * np.mean(boostkit.fit(X, y, n_rounds=200, **options).predict(X_test) != y_test)
        <= max_error
    )


def test_hastie_test_error_is_within_published_bound():
    X, y = datasets.make_hastie_10_2(12_000, random_state=1)
    model = boostkit.fit(X[:2000], y[:2000], algorithm="real", n_rounds=400)
    assert np.mean(model.predict(X[2000:]) != y[2000:]) <= 0.065


@pytest.mark.parametrize("name", ["adult", "letter", "satimage"])
def test_log_loss_beats_scikit_learn_and_the_prior(name):
    X, y, X_test, y_test = read_split(name)
    probabilities = boostkit.fit(X, y, n_rounds=200).predict_proba(X_test)
    sklearn_probabilities = (
        ensemble.AdaBoostClassifier(n_estimators=200).fit(X, y).predict_proba(X_test)
    )
    prior = np.tile(np.unique(y, return_counts=True)[1] / len(y), (len(y_test), 1))
    assert metrics.log_loss(y_test, probabilities) < min(
        metrics.log_loss(y_test, p) for p in (sklearn_probabilities, prior)
    )


@pytest.mark.parametrize("n_classes", [2, 4])
def test_samme_with_gini_gives_scikit_learns_predictions(n_classes):
    X, y = datasets.make_classification(
        1500, 8, n_informative=5, n_classes=n_classes, random_state=0
    )
    X = X.astype(np.float32)
    learner = boostkit.make_learner("stump", criterion="gini")
    boostkit_model = boostkit.fit(
        X[:1000], y[:1000], algorithm="samme", learner=learner, n_rounds=60
    )
    sklearn_model = ensemble.AdaBoostClassifier(n_estimators=60, random_state=0).fit(
        X[:1000], y[:1000]
    )
    np.testing.assert_allclose(
        2 * boostkit_model.alphas, sklearn_model.estimator_weights_, rtol=1e-9
    )
    assert (boostkit_model.predict(X[1000:]) == sklearn_model.predict(X[1000:])).all()


@pytest.mark.parametrize("depth", [3, 6])
@pytest.mark.parametrize(
    "name", ["california_housing", "abalone", "friedman1", "friedman2", "friedman3"]
)
def test_r2_is_as_accurate_as_scikit_learn(name, depth):
    if name.startswith("friedman"):
        noise = {"1": 1.0, "2": 125.0, "3": 0.1}[name[-1]]
        X, y = getattr(datasets, f"make_{name}")(4000, noise=noise, random_state=0)
        X, y, X_test, y_test = X[:2000], y[:2000], X[2000:], y[2000:]
    else:
        X, y, X_test, y_test = read_split(name)
    learner = boostkit.make_learner("tree", max_depth=depth)
    boostkit_model = boostkit.fit(X, y, algorithm="r2", learner=learner, n_rounds=50)
    sklearn_model = ensemble.AdaBoostRegressor(
        tree.DecisionTreeRegressor(max_depth=depth), random_state=0
    ).fit(X, y)
    boostkit_error, sklearn_error = (
        np.abs(model.predict(X_test) - y_test).mean() for model in (boostkit_model, sklearn_model)
    )
    assert boostkit_error <= 1.03 * sklearn_error
