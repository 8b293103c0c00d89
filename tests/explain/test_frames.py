import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import boostkit
from boostkit import explain

NAME, CATEGORIES = "<i>$\\cost{$", ["<b>a & b", "$\\x{$", "missing", None]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    category, day = rng.integers(0, 4, 400), rng.integers(0, 6, 400)
    timestamps = pd.Timestamp("2020-01-01") + pd.to_timedelta(2 * day, "D")
    X = pd.DataFrame({NAME: [CATEGORIES[code] for code in category], "timestamp": timestamps})
    return X, np.where(category + 2 * (day > 2) + rng.normal(size=400) > 2.5, "_no", "</td>$\\y{$")


@pytest.fixture(scope="module")
def model(data):
    return boostkit.fit(*data, n_rounds=30)


def test_category_points_equal_contributions(data, model):
    card, X = explain.scorecard(model).columns[NAME], data[0].copy()
    X.loc[0, NAME] = "never seen"
    rule_indices = {
        category: index for index, group in enumerate(card.categories) for category in group
    }
    rules = [-1 if pd.isna(category) else rule_indices.get(category, -2) for category in X[NAME]]
    points = card.points[rules, 0]
    np.testing.assert_allclose(points, model.contributions(X[["timestamp", NAME]])[:, 0], atol=1e-9)


def test_scorecard_formats_datetime_thresholds(model):
    assert "x <= 2020-01-06" in str(explain.scorecard(model))


def test_scorecard_html_escapes_markup(model):
    table = ElementTree.fromstring(explain.scorecard(model)._repr_html_())
    assert {element.tag for element in table.iter()} == {
        *("table", "caption", "thead", "tbody", "tr", "th", "td")
    }
    text = "".join(table.itertext())
    assert NAME in text
    assert "<b>a & b" in text


def test_plots_do_not_parse_labels_as_mathtext(data, model):
    figure = Figure()
    features, rounds = figure.subplots(2, 2)
    explain.plot_features(model, [NAME, "timestamp"], features)
    explain.plot_rounds(model, *data, [1, 30], rounds)
    figure.savefig(io.BytesIO())
    assert features[0].get_title() == rounds[0].get_xlabel() == NAME
    assert [text.get_text().strip() for text in rounds[0].get_legend().texts] == [*model.classes]


def test_trace_evaluates_category_subsets(data):
    trace = explain.trace(*data, 8)
    assert any(traced.hypothesis.categories for traced in trace)
    for traced in trace:
        assert min(error for _, error in traced.candidates) == pytest.approx(traced.error)
    assert f"{NAME} in (" in str(trace)
