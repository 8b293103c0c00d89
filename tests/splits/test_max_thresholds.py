"""The learner option `max_thresholds`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

import boostkit
from boostkit import make_learner
from boostkit.sklearn import AdaBoostClassifier
from boostkit.testing import verify
from tests.support.public_datasets import read_frame, split_rows
from tests.support.threshold_counts import count_thresholds


def create_frame(n_rows=3000, seed=0):
    """A frame in which every column has a smooth effect, and the log odds of its rows."""
    rng = np.random.default_rng(seed)
    x, z, grade = rng.normal(size=n_rows), rng.normal(size=n_rows), rng.integers(8, size=n_rows)
    job, city = rng.integers(12, size=n_rows), rng.integers(300, size=n_rows)
    log_odds = x + np.sin(2 * z) + (grade - 4) / 3 + (job - 6) / 3 + 3 * np.sin(city)
    X = pd.DataFrame(
        {
            "x": np.where(rng.random(n_rows) < 0.1, np.nan, x),
            "z": z,
            "grade": pd.Categorical(grade, ordered=True),
            "job": np.where(rng.random(n_rows) < 0.1, None, [f"job {code}" for code in job]),
            "city": [f"city {code}" for code in city],
        }
    )
    return X, log_odds + rng.logistic(size=n_rows)


X, LATENT = create_frame()
Y = LATENT > 0
LEARNERS = {
    "stump": ("stump", {}),
    "tree": ("tree", {"max_depth": 4}),
    "best_first": ("tree", {"max_depth": 6, "max_leaves": 5, "max_features": 3}),
}


def create_learner(kind, max_thresholds=3):
    name, options = LEARNERS[kind]
    return make_learner(name, max_thresholds=max_thresholds, **options)


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize(
    ("algorithm", "y"),
    [
        ("discrete", Y),
        ("real", Y),
        ("logit", np.digitize(LATENT, [-1, 1])),
        ("samme", np.digitize(LATENT, [-1, 1])),
        ("l2", LATENT),
    ],
)
def test_budget_is_reached_and_never_exceeded(kind, algorithm, y):
    options = {"algorithm": algorithm, "n_rounds": 150, "learning_rate": 0.5}
    model = boostkit.fit(X, y, learner=create_learner(kind), **options)
    assert max(count_thresholds(model).values()) == 3
    # The leaves of training are those that the stored thresholds and subsets give.
    verify(model, X, y)


@pytest.mark.parametrize("kind", LEARNERS)
def test_every_kind_of_column_spends_its_budget(kind):
    model = boostkit.fit(X, LATENT, learner=create_learner(kind, 2), algorithm="l2", n_rounds=200)
    assert count_thresholds(model) == dict.fromkeys(X, 2)


def test_steps_and_groups_are_recovered():
    x, code = np.divmod(np.arange(1200), 6)
    frame = pd.DataFrame({"x": x, "code": np.array(list("abcdef"))[code]})
    y = 3.0 * (x >= 50) - 2.0 * (x >= 120) + np.array([0, 5, 1, 0, 5, 1])[code]
    learner = make_learner("stump", max_thresholds=2)
    model = boostkit.fit(frame, y, learner=learner, algorithm="l2", n_rounds=300, learning_rate=1)
    np.testing.assert_allclose(model.predict(frame), y, atol=1e-4)


@pytest.mark.parametrize(("middle", "expected_threshold"), [(0.13, 0.5), (0.11, 1.5)])
def test_gain_of_new_threshold_is_discounted(middle, expected_threshold):
    x = np.array([[0.0], [1.0], [2.0]])
    options = {"algorithm": "l2", "n_rounds": 1, "learning_rate": 1e-6}
    model = boostkit.fit(x, [0, 1, 1], learner=make_learner("stump", max_thresholds=2), **options)
    # The gain at 1.5 is ((2 - middle) / (1 + middle))² times that at 0.5: 2.74 or 2.90.
    # With half of the budget spent, it must exceed 2 ** 1.5 = 2.83.
    resumed = boostkit.fit(x, [0, middle, 1], resume=model, n_rounds=1)
    assert [stump.threshold for stump in resumed.hypotheses] == [0.5, expected_threshold]


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize("subsample", [1.0, 0.02])
def test_resumed_fit_equals_uninterrupted_fit(kind, subsample, tmp_path):
    options = {"learner": create_learner(kind), "subsample": subsample, "calibrate": False}
    boostkit.fit(X, Y, n_rounds=15, **options).save(tmp_path / "model.json")
    stored = pickle.loads(pickle.dumps(boostkit.load(tmp_path / "model.json")))
    resumed = boostkit.fit(X, Y, resume=stored, n_rounds=45)
    expected = boostkit.fit(X, Y, n_rounds=60, **options)
    np.testing.assert_allclose(resumed.decision_function(X), expected.decision_function(X), 0, 1e-9)


@pytest.mark.parametrize("kind", LEARNERS)
def test_resume_on_other_rows_reuses_exhausted_thresholds(kind):
    model = boostkit.fit(X, LATENT, learner=create_learner(kind, 2), algorithm="l2", n_rounds=200)
    new_X, new_y = create_frame(2000, seed=1)
    resumed = boostkit.fit(new_X, -new_y, resume=model, n_rounds=200)
    assert count_thresholds(resumed) == dict.fromkeys(X, 2)
    # The effect of a column can only be reversed through the old thresholds.
    assert np.corrcoef(resumed.contributions(new_X)[:, 1], np.sin(2 * new_X["z"]))[0, 1] < -0.5


def test_resume_reuses_exact_threshold_of_sparse_column():
    x = sparse.csr_array(np.maximum(np.arange(-500.0, 2000.0), 0)[:, None])
    y = 1.0 * (x.toarray()[:, 0] > 1234)
    model = boostkit.fit(x, y, algorithm="l2", n_rounds=1, learning_rate=0.5)
    options = {"learner": create_learner("stump", 1), "learning_rate": 1.0}
    resumed = boostkit.fit(x, y, resume=model, n_rounds=1, **options)
    np.testing.assert_allclose(resumed.predict(x), y, atol=1e-9)


def test_resume_rejects_model_over_budget():
    model = boostkit.fit(X[["z"]], Y, n_rounds=20, algorithm="real")
    with pytest.raises(ValueError, match=r"thresholds on column 'z', more than max_thresholds=3"):
        boostkit.fit(X[["z"]], Y, resume=model, learner=create_learner("stump"))


@pytest.mark.parametrize("name", ["stump", "tree"])
def test_combines_with_monotone_and_min_samples_leaf(name):
    learner = make_learner(name, max_thresholds=4, monotone={"z": 1}, min_samples_leaf=200)
    model = boostkit.fit(X, Y, learner=learner, algorithm="gentle", n_rounds=200)
    counts = count_thresholds(model)
    assert counts["z"] > 0
    assert max(counts.values()) == 4
    assert model.ensemble.forest.cover.min() * len(X) > 200 - 1e-6
    grid = X.iloc[[0] * 100].assign(z=np.linspace(-3, 3, 100))
    assert np.diff(model.decision_function(grid)).min() >= -1e-12


def test_cross_validate_refits_within_budget():
    options = {"learner": create_learner("stump"), "algorithm": "logit", "learning_rate": 0.5}
    result = boostkit.cross_validate(X, Y, cv=3, n_rounds=300, early_stopping=10, **options)
    assert all(max(count_thresholds(model).values()) <= 3 for model in result.models)
    expected = boostkit.fit(X, Y, n_rounds=result.best_round, **options)
    np.testing.assert_array_equal(result.model.decision_function(X), expected.decision_function(X))
    assert result.model.calibration.scale == result.models[0].calibration.scale
    assert len(result.model.history.eval_loss) == result.best_round


def test_boost_round_keeps_no_budget_between_calls():
    x = np.arange(10.0)[:, None]
    dataset, learner = boostkit.Dataset(x, np.isin(x[:, 0], [3, 4, 5])), create_learner("stump", 1)
    for heavy_rows, expected in [(slice(0, 6), 2.5), (slice(3, 10), 5.5)]:
        weights = np.full(10, 0.01)
        weights[heavy_rows] = 1.0
        step = boostkit.boost_round(dataset, weights=weights, learner=learner)
        assert step.hypothesis.threshold == expected


def test_sklearn_estimator_takes_the_option():
    estimator = AdaBoostClassifier().set_params(learner__max_thresholds=1).fit(X, Y)
    assert max(count_thresholds(estimator.model_).values()) == 1


@pytest.mark.parametrize("value", [0, -1, 2.5, "5", True])
def test_invalid_value_is_rejected(value):
    with pytest.raises((TypeError, ValueError), match="max_thresholds"):
        make_learner("stump", max_thresholds=value)


def test_five_thresholds_reach_target_auc_on_adult():
    frame, y = read_frame("adult")
    train, test = split_rows("adult", len(y))
    learner = make_learner("stump", max_thresholds=5, min_samples_leaf=30)
    options = {"learner": learner, "algorithm": "logit", "learning_rate": 0.5, "n_rounds": 1000}
    model = boostkit.fit(frame.iloc[train], y[train], **options)
    assert max(count_thresholds(model).values()) == 5
    assert roc_auc_score(y[test], model.decision_function(frame.iloc[test])) >= 0.92
