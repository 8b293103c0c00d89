"""An "l2" model is a sum, so every explanation and export must reproduce its predictions."""

import numpy as np
import pandas as pd
import pytest

import boostkit
from boostkit import explain
from boostkit.sklearn import AdaBoostRegressor
from tests.export import test_onnx, test_sql

RNG = np.random.default_rng(0)
X = pd.DataFrame({"size": RNG.normal(size=400), "town": RNG.choice(list("abcd"), 400)})
X.loc[::9, "size"] = np.nan
Y = (100 + 5 * X["size"].fillna(3) + 8 * (X["town"] == "b") + RNG.normal(size=400)).to_numpy()

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=[("stump", 0), ("stump", 1), ("stump", 30), ("tree", 30)], ids=str)
def model(request):
    learner, n_rounds = request.param
    return boostkit.fit(X, Y, algorithm="l2", learner=learner, learning_rate=0.3)[:n_rounds]


def test_contributions_sum_to_predictions_around_mean(model):
    contributions = model.contributions(X)
    np.testing.assert_allclose(contributions.sum(axis=1), model.predict(X))
    np.testing.assert_allclose(contributions[:, -1], Y.mean())


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
def test_sql_computes_predictions(model, dialect):
    test_sql.assert_scores_match(model, X, dialect)


def test_onnx_computes_predictions(model):
    test_onnx.assert_scores_match(model, X)


def test_estimator_is_exported_as_its_model():
    estimator = AdaBoostRegressor(algorithm="l2", n_estimators=5).fit(X, Y)
    assert test_sql.to_sql(estimator) == test_sql.to_sql(estimator.model_)
    assert test_onnx.to_onnx(estimator) == test_onnx.to_onnx(estimator.model_)


def test_scorecard_recovers_mean_and_effect_in_units_of_y():
    model = boostkit.fit(X, Y, algorithm="l2", learning_rate=0.3)
    card = explain.scorecard(model)
    town = card.columns["town"]
    points = {name: town.points[i, 0] for i, group in enumerate(town.categories) for name in group}
    assert points["b"] - points["a"] == pytest.approx(8, abs=0.5)
    assert card.intercept == pytest.approx(Y.mean())
    assert explain.scorecard(model[:0]).intercept == pytest.approx(Y.mean())
    assert "the sum is the prediction" in repr(card)


def test_heaviest_rows_finds_largest_residual():
    y = Y + 40 * (np.arange(400) == 17)
    model = boostkit.fit(X, y, algorithm="l2", learning_rate=0.3, n_rounds=30)
    assert explain.heaviest_rows(model, X, y, 1).rows.tolist() == [17]


def test_single_rounds_sum_to_predictions_of_fit():
    options, weights, scores = {"algorithm": "l2", "learning_rate": 0.3}, None, 0.0
    for _ in range(5):
        step = boostkit.boost_round(X, Y, weights, **options)
        weights, scores = step.weights, scores + step.alpha * step.hypothesis.predict(X)
    np.testing.assert_allclose(scores, boostkit.fit(X, Y, n_rounds=5, **options).predict(X))
