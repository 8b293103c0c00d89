"""Integer points, row statistics, reason codes and two-way tables."""

import io
import itertools
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import boostkit
from boostkit import explain
from tests.support import model_factories
from tests.support.category_models import create_listed_model
from tests.support.scorecard_models import fit_pair_model, iter_edge_case_models

# One binary column: the odds are 1 to 4 where it is 0, and 4 to 1 where it is 1.
ODDS_X, ODDS_Y = np.repeat([[0.0], [1.0]], 50, axis=0), np.repeat([0, 1, 0, 1], [40, 10, 10, 40])


def fit_known_table():
    """Return a regression model of y = (0, 6, 10)[a] + (0, 3)[b], and its rows."""
    X = pd.DataFrame(itertools.product([0, 1, 2], ["no", "yes"]), columns=["a", "b"])
    X = pd.concat([X] * 10, ignore_index=True)
    y = np.array([0.0, 6.0, 10.0])[X["a"]] + 3.0 * (X["b"] == "yes")
    return boostkit.fit(X, y, algorithm="l2", n_rounds=100), X, y


def test_score_without_options_is_decision_function():
    for model, X in iter_edge_case_models():
        actual = explain.scorecard(model).score(X)
        np.testing.assert_allclose(actual, model.decision_function(X), 1e-12, 1e-9)


@pytest.mark.parametrize("algorithm", ["discrete", "logit", "mada"])
def test_points_double_the_known_odds(algorithm):
    model = boostkit.fit(ODDS_X, ODDS_Y, algorithm=algorithm, n_rounds=30)
    card = explain.scorecard(model, None, None, 500, 4, 30)
    assert card.score([[0], [1]]).tolist() == [380, 500]
    assert card.columns["x0"].points[:2, 0].tolist() == [-60, 60]
    assert card.cutoff == pytest.approx(440)
    assert "At 500 the odds are 4 to 1, and every 30 points" in str(card)
    scale = explain.scorecard(model, base_odds=4).scale
    assert (scale.base_score, scale.points_to_double_odds) == (600, 20)


def test_integer_score_is_within_rounding_of_calibrated_odds():
    X, y = model_factories.create_table(n_classes=5, n_rows=1500)
    y = (y == 4) ^ (np.arange(len(y)) % 17 == 0)
    model = boostkit.fit(X, y, learner=boostkit.make_learner("tree", max_depth=2), n_rounds=20)
    card = explain.scorecard(model, base_score=600, points_to_double_odds=200)
    negative, positive = model.predict_proba(X).T
    expected, actual = 600 + 200 * np.log2(positive / negative / 50), card.score(X)
    tolerance = (1 + len(card.columns) + len(card.pairs)) / 2
    is_held = np.isclose(positive, 0.5, rtol=0, atol=1e-9)
    assert actual.dtype == np.int64
    assert abs(model.calibration.offsets[0]) > 0.05
    assert np.abs(actual - expected)[~is_held].max() <= tolerance
    is_clear = np.abs(actual - card.cutoff) > tolerance
    np.testing.assert_array_equal((actual > card.cutoff)[is_clear], model.predict(X)[is_clear])


def test_multi_label_points_follow_each_label():
    y = np.column_stack([ODDS_Y, 1 - ODDS_Y])
    model = boostkit.fit(ODDS_X, y, algorithm="gentle", n_rounds=30)
    card = explain.scorecard(model, ODDS_X, y, base_score=500, base_odds=4)
    assert card.score([[0], [1]]).tolist() == [[420, 500], [500, 420]]
    np.testing.assert_allclose(card.columns["x0"].target_means[:2], [[0.2, 0.8], [0.8, 0.2]])


def test_rules_with_equal_integer_points_are_merged():
    model = model_factories.fit_model(algorithm="real", n_rounds=100)
    exact, rounded = explain.scorecard(model), explain.scorecard(model, points_to_double_odds=0.2)
    assert len(rounded.columns["size"].rules) < len(exact.columns["size"].rules)
    assert np.diff(rounded.columns["size"].points[:-1, 0]).all()


def test_row_counts_and_positive_rates():
    model = boostkit.fit(ODDS_X, np.array(["bad", "good"])[ODDS_Y], n_rounds=1)
    X, y = [[0], [0], [0], [0], [np.nan]], ["good", "bad", "bad", "bad", "good"]
    card = explain.scorecard(model, X, y)
    frame = card.to_frame()
    assert frame["row_count"].tolist() == [5, 4, 0, 1]
    np.testing.assert_array_equal(frame["positive_rate"], [0.4, 0.25, np.nan, 1.0])
    assert str(card).splitlines()[3].split()[-2:] == ["4", "25.0%"]
    assert "positive_rate" not in explain.scorecard(model, X).to_frame()


def test_regression_statistics_and_reason_codes():
    model, X, y = fit_known_table()
    card = explain.scorecard(model, X, y)
    np.testing.assert_allclose(card.columns["a"].target_means[:3, 0], [1.5, 7.5, 11.5])
    assert card.to_frame()["mean_y"][0] == pytest.approx(y.mean())
    reasons = card.get_reason_codes(X[:6])
    assert [[(name, round(lost, 6)) for name, _, lost in row] for row in reasons] == [
        [("a", 10), ("b", 3)],
        [("a", 10)],
        [("a", 4), ("b", 3)],
        [("a", 4)],
        [("b", 3)],
        [],
    ]
    assert [reason.rule for reason in reasons[2]] == ["0.5 < x <= 1.5", "'no'"]
    assert card.get_reason_codes(X[:1], n=1) == [reasons[0][:1]]


def test_reason_codes_for_each_label():
    card = explain.scorecard(boostkit.fit(ODDS_X, ODDS_Y, n_rounds=1), base_score=600)
    assert card.get_reason_codes([[0], [1]]) == [[("x0", "x <= 0.5", 80)], []]
    assert card.get_reason_codes([[0], [1]], label=0) == [[], [("x0", "x > 0.5", 80)]]
    X = np.repeat([[0.0], [1.0], [2.0]], 10, axis=0)
    card = explain.scorecard(boostkit.fit(X, X[:, 0].astype(int), algorithm="logit", n_rounds=9))
    assert [len(row) for row in card.get_reason_codes([[0], [1], [2]], label=2)] == [1, 1, 0]
    with pytest.raises(ValueError, match=r"label must be one of \[0, 1, 2\], got None"):
        card.get_reason_codes(X)


def test_all_reasons_add_up_to_the_distance_from_the_best_score():
    model = fit_pair_model()
    card, X = explain.scorecard(model, base_score=600), model_factories.create_edge_case_rows(model)
    terms = [*card.columns.values(), *card.pairs.values()]
    best_score = card.intercept[0] + sum(term.points.max() for term in terms)
    reasons = card.get_reason_codes(X, n=len(terms))
    losses = [sum(reason.points_lost for reason in row) for row in reasons]
    np.testing.assert_array_equal(losses, best_score - card.score(X))
    assert {reason.column for row in reasons for reason in row} >= set(card.pairs)


def test_two_way_table_holds_only_the_interaction():
    X = np.tile(list(itertools.product([-1.0, 1.0], repeat=2)), (10, 1))
    y = 7 + 3 * X[:, 0] + 2 * X[:, 1] + X[:, 0] * X[:, 1]
    learner = boostkit.make_learner("tree", max_depth=2)
    card = explain.scorecard(boostkit.fit(X, y, algorithm="l2", learner=learner, n_rounds=1), X, y)
    pair = card.pairs["x0", "x1"]
    np.testing.assert_allclose(card.columns["x1"].points[:2, 0], [-2, 2])
    np.testing.assert_allclose(pair.points[:2, :2, 0], [[1, -1], [-1, 1]])
    np.testing.assert_allclose(pair.target_means[:2, :2, 0], [[3, 5], [7, 13]])
    np.testing.assert_allclose(card.score(sparse.csr_array(X)), y)
    assert "x <= 0   +1.0000  -1.0000" in str(card)
    cell = card.to_frame().query("upper == 0 and lower_2 == 0").iloc[0]
    assert (cell["column_2"], cell["points"], cell["row_count"]) == ("x1", pytest.approx(-1), 10)


def test_main_effect_and_half_of_each_interaction_is_the_shap_value():
    model = fit_pair_model(n_classes=3)
    card, X = explain.scorecard(model), model_factories.create_edge_case_rows(model)
    contributions, card = model.contributions(X), replace(card, intercept=np.zeros(3))
    for index, name in enumerate(model.feature_names):
        columns = {key: term for key, term in card.columns.items() if key == name}
        pairs = {key: term for key, term in card.pairs.items() if name in key}
        actual = replace(card, columns=columns, pairs={}).score(X)
        actual += replace(card, columns={}, pairs=pairs).score(X) / 2
        np.testing.assert_allclose(actual, contributions[:, index], atol=1e-9)


def test_long_tables_are_summarized_only_when_printed():
    X = np.random.default_rng(0).random((2000, 2))
    learner = boostkit.make_learner("tree", max_depth=None, max_leaves=64)
    model = boostkit.fit(X, X[:, 0] * X[:, 1], algorithm="l2", learner=learner, n_rounds=20)
    card = explain.scorecard(model, X)
    assert min(card.pairs["x0", "x1"].points.shape[:2]) > 100
    lines = str(card).splitlines()
    assert len(lines) < 70
    counts = [int(line.split()[-1]) for line in lines[3:24]]
    assert sum(counts) == 2000
    assert lines[22].split()[:2] == ["x", ">"]
    assert len(card.to_frame()) > 10_000


def test_names_and_categories_stay_text_in_two_way_tables():
    name, categories = "<i>$\\x{$", ["<b>&", "$\\y{$"]
    codes = np.tile(list(itertools.product([0, 1], repeat=2)), (10, 1))
    X = pd.DataFrame(np.array(categories)[codes], columns=[name, "</td>$\\z{$"])
    learner = boostkit.make_learner("tree", max_depth=2)
    model = boostkit.fit(X, 1.0 * codes.prod(axis=1), algorithm="l2", learner=learner, n_rounds=1)
    root = ElementTree.fromstring(explain.scorecard(model)._repr_html_())
    assert {element.tag for element in root.iter()}.isdisjoint({"i", "b"})
    assert next(root[1].iter("th")).text == name
    assert "'<b>&'" in [cell.text for cell in root[1].iter("th")]
    figure = Figure()
    (ax,) = explain.plot_pairs(model, ax=figure.subplots())
    figure.savefig(io.BytesIO())
    assert ax.get_ylabel() == name


def test_heat_map_draws_the_requested_orientation():
    card = explain.scorecard(fit_pair_model(), base_score=600)
    (first, second), pair = next(iter(card.pairs.items()))
    (ax,) = explain.plot_pairs(card, [(second, first)], ax=Figure().subplots())
    np.testing.assert_array_equal(ax.images[0].get_array(), pair.points[..., 0].T)
    assert (ax.get_ylabel(), ax.get_xlabel()) == (second, first)
    with pytest.raises(ValueError, match="no pair to plot"):
        explain.plot_pairs(model_factories.fit_model())


def test_heat_map_of_many_intervals_labels_short_thresholds_at_the_cell_edges():
    X = np.random.default_rng(0).uniform(1, 9, size=(500, 2))
    learner = boostkit.make_learner("tree", max_depth=2)
    card = explain.scorecard(boostkit.fit(X, X.prod(axis=1), algorithm="l2", learner=learner))
    (ax,) = explain.plot_pairs(card, ax=Figure().subplots())
    *labels, last_label = (label.get_text() for label in ax.get_yticklabels())
    thresholds = card.pairs["x0", "x1"].axes[0].thresholds
    expected = [thresholds[round(tick - 0.5)] for tick in ax.get_yticks()[:-1]]
    assert list(map(float, labels)) == pytest.approx(expected, abs=0.005)
    assert (max(map(len, labels)), last_label) == (4, "missing")


def test_codes_of_a_large_column_share_rules_in_a_two_way_table():
    card = explain.scorecard(create_listed_model(300, has_trees=True)[0])
    assert sum(map(len, card.pairs["text", "ordered"].axes[0].categories)) == 300
    assert len(card.pairs["text", "ordered"].axes[1].rules) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base_odds": 0}, "base_odds must be a finite number above 0, got 0"),
        ({"points_to_double_odds": -20}, "points_to_double_odds must be"),
        ({"base_score": np.nan}, "base_score must be a finite number, got nan"),
        ({"base_score": "600"}, "base_score must be"),
        ({"base_score": 1e30}, "more than the limit"),
        ({"y": ODDS_Y}, "y needs X"),
        ({"X": ODDS_X, "y": ODDS_Y[1:]}, "99"),
    ],
)
def test_invalid_arguments_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        explain.scorecard(boostkit.fit(ODDS_X, ODDS_Y, n_rounds=1), **options)


def test_integer_points_need_two_classes():
    for model in (fit_known_table()[0], model_factories.fit_model(n_classes=3)):
        with pytest.raises(ValueError, match="scale the odds of two classes"):
            explain.scorecard(model, base_score=600)
