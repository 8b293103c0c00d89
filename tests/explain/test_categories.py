"""Explanations of many categories, other values, missing values and ordered categories."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import boostkit
from boostkit import explain
from boostkit.trees.packed_tree import DEFAULT_LEFT_LIST
from tests.support.category_models import (
    SIZES,
    create_category_table,
    create_listed_model,
    fit_category_model,
)
from tests.support.model_factories import create_model_from_trees, create_stump


def sum_scorecard_points(card, X):
    scores = np.full(len(X), card.intercept[0])
    for name, column in card.columns.items():
        indices = {value: index for index, group in enumerate(column.categories) for value in group}
        other_index = len(column.categories)
        rules = [-1 if pd.isna(value) else indices.get(value, other_index) for value in X[name]]
        scores += column.points[rules, 0]
    return scores


@pytest.mark.parametrize(
    ("n_levels", "other_is_missing"), [(300, False), (300, True), (100_000, False)]
)
def test_scorecard_points_sum_to_decision_function(n_levels, other_is_missing):
    model, X = create_listed_model(n_levels, other_is_missing, has_trees=False)
    card = explain.scorecard(model)
    np.testing.assert_allclose(sum_scorecard_points(card, X), model.decision_function(X), 0, 1e-9)
    expected = ("missing or other",) if other_is_missing else ("other", "missing")
    assert card.columns["text"].rules[len(card.columns["text"].categories) :] == expected


def test_scorecard_separates_other_from_missing():
    model, X = fit_category_model(), create_category_table(n_rows=500, seed=1)[0]
    card = explain.scorecard(model)
    np.testing.assert_allclose(sum_scorecard_points(card, X), model.decision_function(X), 0, 1e-9)
    other_points, missing_points = card.columns["postcode"].points[-2:, 0]
    assert other_points > 0 > missing_points


def test_ordered_categories_are_ranges_in_order():
    X = pd.DataFrame({"size": pd.Categorical(SIZES * 10, SIZES, ordered=True)})
    y = [1, 1, 1, 0, 0] * 10
    card = explain.scorecard(boostkit.fit(X, y)).columns["size"]
    assert card.rules == ("'tiny' to 'medium'", "'large' to 'huge'", "missing or other")
    assert card.categories == (("tiny", "small", "medium"), ("large", "huge"))
    trace = explain.trace(X, y)
    assert len(trace[0].candidates) == len(SIZES)
    assert "chosen: size <= 'medium'" in str(trace)


def test_long_lists_are_abbreviated_only_when_printed():
    template, rng = create_listed_model(5000, has_trees=False)[0], np.random.default_rng(0)
    subsets = [np.sort(rng.choice(5000, 2000, replace=False)) for _ in range(8)]
    stumps = [create_stump(0, 0, extras=[DEFAULT_LEFT_LIST, 2000, *codes]) for codes in subsets]
    card = explain.scorecard(create_model_from_trees(stumps, template))
    n_groups = len(card.columns["text"].categories)
    for text in (str(card), card._repr_html_()):
        assert f"({n_groups - 40} more rules; see to_frame)" in text
    assert len(card.to_frame()) == n_groups + 3
    assert len(str(card)) < 20_000
    rules = card.to_frame().query("column == 'text'")["rule"]
    assert rules.str.count("it's").sum() == 5000
    card = explain.scorecard(template)
    assert f"and {len(card.columns['text'].categories[0]) - 12} more" in card._repr_html_()


def test_trace_shows_other_values_and_pruned_categories():
    X = pd.DataFrame({"town": [*"abc" * 20, *(f"id{row}" for row in range(40)), None, None]})
    trace = explain.trace(X, [1, 1, 0] * 20 + [1] * 40 + [0, 0], 1)
    assert "chosen: town in ('a', 'b') or other\n" in str(trace)
    assert str(trace).count("town in ('a', 'b') or other") == 3
    assert min(error for _, error in trace[0].candidates) == pytest.approx(0)


def test_trace_lists_the_best_subset_of_a_large_column():
    X, y = create_category_table()
    trace = explain.trace(X[["postcode"]], y, 1)
    (best, error), _ = trace[0].candidates
    is_left = X["postcode"].isin(best.categories)
    is_left |= best.other_left & X["postcode"].map(X["postcode"].value_counts()).eq(1)
    is_left |= best.missing_left & X["postcode"].isna()
    assert error == pytest.approx(np.mean((np.where(is_left, best.left, best.right) > 0) != y))
    assert error <= trace[0].error + 1e-12
    assert " more)" in str(trace)


def test_plots_limit_category_labels():
    model, figure = fit_category_model(), Figure()
    features, rounds = figure.subplots(2, 2)
    explain.plot_features(model, ["postcode", "size"], features)
    explain.plot_rounds(model, *create_category_table(n_rows=500), [1, 8], rounds)
    figure.savefig(io.BytesIO())
    assert [label.get_text() for label in features[0].get_yticklabels()][-2:] == [
        "other",
        "missing",
    ]
    labels = [label.get_text() for label in rounds[0].get_xticklabels()]
    assert labels[0] == "(other)"
    assert len(labels) <= 21
    assert [label.get_text() for label in rounds[0].get_yticklabels()] == SIZES
