import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier

import boostkit

X = np.random.default_rng(0).normal(size=(200, 3))
RADIUS = np.hypot(X[:, 0], X[:, 1])
Y_BINARY, Y_MULTICLASS = RADIUS > 1.2, np.digitize(RADIUS, [0.9, 1.5])


def fit_boosted(estimator, X=X, y=Y_BINARY, n_rounds=8, **options):
    learner = boostkit.make_learner("estimator", estimator=estimator)
    return boostkit.fit(X, y, learner=learner, n_rounds=n_rounds, **options)


def test_first_round_is_the_plain_svc():
    X = np.arange(10.0)[:, None]
    y = X[:, 0] > 5
    (fitted,) = fit_boosted(SVC(), X, y).hypotheses[0].estimators
    np.testing.assert_allclose(fitted.decision_function(X), SVC().fit(X, y).decision_function(X))


@pytest.mark.parametrize(
    "estimator",
    [
        KNeighborsClassifier(),
        ExtraTreeClassifier(max_depth=4),
        make_pipeline(StandardScaler(), ExtraTreeClassifier(max_depth=4)),
    ],
)
def test_seed_controls_resampling_and_random_state(estimator):
    first, again, other = (fit_boosted(estimator, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.decision_function(X), again.decision_function(X))
    assert not np.array_equal(first.alphas, other.alphas)
    assert np.mean(first.predict(X) == Y_BINARY) > 0.8


def test_single_class_resample_gives_constant_hypothesis():
    learner = boostkit.make_learner("estimator", estimator=make_pipeline(LogisticRegression()))
    weights = np.where(Y_BINARY, 1.0, 1e-9)
    step = boostkit.boost_round(X, Y_BINARY, weights / weights.sum(), learner=learner)
    assert step.error == pytest.approx(weights[~Y_BINARY].sum() / weights.sum())


@pytest.mark.parametrize("y", [Y_BINARY, Y_MULTICLASS], ids=["two", "three"])
@pytest.mark.parametrize(
    ("algorithm", "tree"),
    [(name, DecisionTreeClassifier) for name in ("discrete", "samme", "real", "gentle")]
    + [(name, DecisionTreeRegressor) for name in ("discrete", "gentle", "logit")],
)
def test_predictions_match_training_error(algorithm, tree, y):
    model = fit_boosted(tree(max_depth=3), y=y, algorithm=algorithm)
    error = np.mean(model.predict(X) != y)
    assert error == pytest.approx(model.history.train_error[-1])
    assert error < 0.15


def test_wrapped_regressor_reduces_absolute_error():
    model = fit_boosted(DecisionTreeRegressor(max_depth=5), y=RADIUS, algorithm="r2")
    assert np.abs(model.predict(X) - RADIUS).mean() < 0.3 * RADIUS.std()


def test_sparse_tables_stay_sparse():
    class SparseOnly(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            assert sparse.issparse(X)
            return super().fit(X, y, sample_weight)

    y = X[:, 0] + RADIUS > 1
    model = fit_boosted(SparseOnly(), sparse.csr_array(X), y, n_rounds=2)
    dense = fit_boosted(LogisticRegression(), X, y, n_rounds=2)
    np.testing.assert_array_equal(model.predict(sparse.csr_array(X)), dense.predict(X))


def test_models_pickle_and_the_given_estimator_is_untouched():
    estimator = DecisionTreeClassifier(max_depth=2)
    model = fit_boosted(estimator)
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.decision_function(X), model.decision_function(X))
    assert estimator.random_state is None
    assert not hasattr(estimator, "tree_")


@pytest.mark.parametrize(
    ("estimator", "algorithm"),
    [(SVC(), "real"), (Ridge(), "real"), (Ridge(), "samme"), (LogisticRegression(), "logit")],
)
def test_unsupported_algorithm_is_rejected(estimator, algorithm):
    with pytest.raises(ValueError, match="estimator"):
        fit_boosted(estimator, y=Y_MULTICLASS, algorithm=algorithm)


@pytest.mark.parametrize("estimator", [None, SVC, KMeans(), "svc"])
def test_non_estimators_are_rejected(estimator):
    with pytest.raises(TypeError, match="classifier or regressor"):
        boostkit.make_learner("estimator", estimator=estimator)


class NearestMeanClassifier:
    def fit(self, X, y, sample_weight):
        self.labels = np.unique(y)
        self.means = [np.average(X[:, 0], weights=sample_weight * (y == k)) for k in self.labels]

    def predict(self, X):
        return self.labels[np.abs(X[:, :1] - self.means).argmin(axis=1)]


class NearestMeanBaseEstimator(NearestMeanClassifier, BaseEstimator):
    pass


class LinearRegressor:
    def fit(self, X, y):
        self.coefficients = np.linalg.lstsq(X, y)[0]

    def predict(self, X):
        return X @ self.coefficients


@pytest.mark.parametrize("estimator", [NearestMeanClassifier(), NearestMeanBaseEstimator()])
@pytest.mark.parametrize("thresholds", [[0], [-0.6, 0.6]])
def test_classifier_without_mixin_fits(estimator, thresholds):
    y = np.array(["a", "b", "c"])[np.digitize(X[:, 0], thresholds)]
    assert np.mean(fit_boosted(estimator, y=y, algorithm="samme").predict(X) == y) > 0.9
    assert not vars(estimator)


def test_regressor_without_mixin_fits_numbers_but_not_labels():
    y = X @ [1, 2, 3]
    np.testing.assert_allclose(fit_boosted(LinearRegressor(), y=y, algorithm="r2").predict(X), y)
    with pytest.raises(boostkit.LearnerError, match="RegressorMixin"):
        fit_boosted(LinearRegressor(), y=(y > 0).astype(int))


@pytest.mark.parametrize("labels", [[0.5, 1.5], [b"a", b"b"], np.array([0, 1], "datetime64[D]")])
@pytest.mark.parametrize("algorithm", ["discrete", "real"])
def test_labels_that_sklearn_rejects_are_encoded(algorithm, labels):
    def compute_scores(y):
        tree = DecisionTreeClassifier(max_depth=2, class_weight={y.tolist()[0]: 2})
        return fit_boosted(tree, y=y, algorithm=algorithm).decision_function(X)

    indices = Y_BINARY.astype(int)
    np.testing.assert_allclose(compute_scores(np.array(labels)[indices]), compute_scores(indices))


def test_one_vs_rest_applies_class_weight_to_the_users_label():
    estimator = LogisticRegression(class_weight={1: 20})
    model = fit_boosted(estimator, y=Y_MULTICLASS + 1, n_rounds=1, algorithm="real")
    votes = [item.predict(X).mean() for item in model.hypotheses[0].estimators]
    assert votes[0] > 0.9 > 0.1 > max(votes[1:])
    with pytest.raises(ValueError, match=r"class_weight names \[9\]"):
        fit_boosted(LogisticRegression(class_weight={9: 2}), y=Y_MULTICLASS)
