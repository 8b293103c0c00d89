import subprocess
import sys

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import boostkit
from boostkit import explain

TEXTBOOK_DATA = np.arange(10.0)[:, None], np.array([1, 1, 1, -1, -1, -1, 1, 1, 1, -1])


def create_dataset(n_classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4)).round(1)
    X[:, 3] = 7
    signal = X[:, 0] + 3 * X[:, 2] + rng.normal(size=400)
    return X, np.argsort(np.argsort(signal)) * n_classes // 400


def test_discrete_stump_importance_is_proportional_to_alpha():
    model = boostkit.fit(*create_dataset(), n_rounds=40)
    expected, order = np.zeros(4), {}
    for index, (alpha, stump) in enumerate(zip(model.alphas, model.hypotheses, strict=True)):
        if isinstance(stump, boostkit.Stump):
            expected[stump.feature] += alpha
            order.setdefault(f"x{stump.feature}", index + 1)
    np.testing.assert_allclose(model.feature_importances, expected / expected.sum())
    assert list(explain.selection_order(model).items()) == list(order.items())


def test_stump_with_equal_leaves_has_zero_importance():
    learner = boostkit.make_learner("stump", criterion="gini")
    model = boostkit.fit(TEXTBOOK_DATA[0], np.arange(10) != 4, n_rounds=1, learner=learner)
    assert np.ptp(model.decision_function(TEXTBOOK_DATA[0])) == 0
    assert model.feature_importances.tolist() == [0]
    assert explain.selection_order(model) == {}
    assert explain.scorecard(model).columns == {}


@pytest.mark.parametrize("algorithm", ["real", "samme", "r2"])
def test_tree_importances_rank_informative_feature_first(algorithm):
    model = boostkit.fit(*create_dataset(3), n_rounds=10, learner="tree", algorithm=algorithm)
    importances = model.feature_importances
    assert (importances.argmax(), importances[3], importances.sum()) == (2, 0, pytest.approx(1))


@pytest.mark.parametrize(
    ("learner", "combine"), [("product_stump", np.multiply), ("oblique_stump", np.add)]
)
def test_multi_feature_stump_importance_covers_both_columns(learner, combine):
    X, _ = create_dataset()
    model = boostkit.fit(X, combine(X[:, 0], X[:, 2]) > 0.001, n_rounds=1, learner=learner)
    np.testing.assert_allclose(model.feature_importances, [0.5, 0, 0.5, 0], atol=0.1)
    assert set(explain.selection_order(model)) == {"x0", "x2"}


def test_estimator_importances_are_used_when_available():
    def fit_boosted(estimator):
        learner = boostkit.make_learner("estimator", estimator=estimator)
        return boostkit.fit(*create_dataset(), n_rounds=3, learner=learner)

    model = fit_boosted(DecisionTreeClassifier(max_depth=2))
    importances = [params.estimators[0].feature_importances_ for params in model.hypotheses]
    np.testing.assert_allclose(
        model.feature_importances, model.alphas @ importances / model.alphas.sum()
    )
    model = fit_boosted(GaussianNB())
    assert not hasattr(model, "feature_importances")
    with pytest.raises(ValueError, match="'estimator'"):
        explain.selection_order(model)


@pytest.mark.parametrize("algorithm", ["discrete", "logit"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_heaviest_rows_returns_mislabeled_rows(algorithm, n_classes):
    X = np.arange(300.0)[:, None] // 10
    y = np.arange(300) * n_classes // 300
    y[[15, 285]] = y[[285, 15]]
    model = boostkit.fit(X, y, n_rounds=20, algorithm=algorithm)
    rows, weights = explain.heaviest_rows(model, X, y, 3)
    assert set(rows[:2]) == {15, 285}
    assert 1 > weights[0] >= weights[1] > weights[2] > 0
    assert 15 not in explain.heaviest_rows(model, X, y, 999, np.arange(300) != 15).rows


@pytest.mark.parametrize(("algorithm", "n_classes"), [("discrete", 2), ("real", 3), ("samme", 3)])
def test_scorecard_points_sum_to_decision_function(algorithm, n_classes):
    X, y = create_dataset(n_classes)
    X[(y == 1) & (np.arange(400) % 3 == 0), 1] = np.nan
    model = boostkit.fit(X, y, n_rounds=200, algorithm=algorithm)
    card = explain.scorecard(model)
    threshold_rows = np.repeat(np.array(card.columns["x2"].thresholds)[:, None], 4, axis=1)
    X = np.vstack([X, threshold_rows, np.repeat([[np.inf], [-np.inf], [np.nan]], 4, axis=1)])
    total, shapley = card.intercept, model.contributions(X).reshape(len(X), 5, -1)
    for column in card.columns.values():
        x = X[:, column.feature]
        points = column.points[np.where(np.isnan(x), -1, np.searchsorted(column.thresholds, x))]
        np.testing.assert_allclose(points, shapley[:, column.feature], atol=1e-9)
        total = total + points
    np.testing.assert_allclose(total.squeeze(), model.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_scorecard_to_frame(backend):
    model = boostkit.fit(*TEXTBOOK_DATA, n_rounds=3)
    frame = explain.scorecard(model).to_frame(backend)
    rules = ["", "x <= 2.5", "2.5 < x <= 5.5", "5.5 < x <= 8.5", "x > 8.5", "missing"]
    assert np.asarray(frame["rule"]).tolist() == rules
    np.testing.assert_array_equal(frame["upper"], [np.nan, 2.5, 5.5, 8.5, np.inf, np.nan])
    points, X = np.asarray(frame["points"]), [[0], [3], [6], [9], [np.nan]]
    np.testing.assert_allclose(points[0] + points[1:], model.decision_function(X))


def test_close_thresholds_have_distinct_labels():
    card = explain.scorecard(boostkit.fit(1e15 + TEXTBOOK_DATA[0], TEXTBOOK_DATA[1], n_rounds=3))
    assert "1000000000000002.5 < x <= 1000000000000005.5" in str(card)


def test_scorecard_rejects_paths_on_three_columns():
    with pytest.raises(explain.NotExplainableError, match="'tree' made a path on"):
        explain.scorecard(boostkit.fit(*create_dataset(), n_rounds=20, learner="tree"))


def test_trace_matches_textbook_example():
    trace = explain.trace(*TEXTBOOK_DATA, 3)
    errors = [error for _, error in trace[0].candidates]
    np.testing.assert_allclose(errors, [0.5, 0.4, 0.3, 0.4, 0.5, 0.4, 0.5, 0.4, 0.3, 0.4])
    assert [traced.hypothesis.threshold for traced in trace] == [2.5, 8.5, 5.5]
    np.testing.assert_allclose([traced.error for traced in trace], [3 / 10, 3 / 14, 2 / 11])
    np.testing.assert_allclose(trace[0].weights, [1 / 14] * 6 + [1 / 6] * 3 + [1 / 14])
    assert "chosen: x0 > 5.5\n  ε = 0.18182, α = 0.75204, Z = 0.77139" in str(trace)


def test_trace_selects_candidate_with_minimum_error():
    X, y = create_dataset()
    X[::7, 2], X[:, 1] = np.nan, np.where(y & (np.arange(400) % 2), np.nan, 1)
    trace = explain.trace(X, y, 10, learning_rate=0.7, sample_weight=np.arange(400) % 3)
    assert len(trace) == 10
    for traced in trace:
        assert min(error for _, error in traced.candidates) == pytest.approx(traced.error)
    assert "x1 is missing" in str(trace)


def test_trace_rejects_multiclass_and_large_data():
    with pytest.raises(ValueError, match="two classes"):
        explain.trace(*create_dataset(3))
    with pytest.raises(ValueError, match="small data"):
        explain.trace(*create_dataset(), 1000)


def test_model_repr_lists_algorithm_learner_and_classes():
    learner = boostkit.make_learner("tree", max_depth=2)
    X, y = create_dataset()
    text = repr(boostkit.fit(np.tile(X, 50), y, n_rounds=3, learner=learner, algorithm="real"))
    for substring in ("'real'", "tree(max_depth=2)", "rounds:  3", "(200 in all)", "classes: 0, 1"):
        assert substring in text


def test_importing_explain_does_not_import_matplotlib():
    code = "import sys, boostkit.explain; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
