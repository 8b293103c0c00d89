"""`plot_features` and `plot_contributions`."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib.figure import Figure

import boostkit
from boostkit import explain
from boostkit.training.blending import blend_models
from tests.support import model_factories
from tests.support.model_factories import TOWN, create_table
from tests.support.public_datasets import read_frame


def create_axes():
    return Figure(figsize=(4, 2.9), layout="constrained").subplots()


def get_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def assert_tick_labels_do_not_overlap(ax):
    ax.figure.draw_without_rendering()
    for axis in (ax.xaxis, ax.yaxis):
        boxes = [label.get_window_extent() for label in axis.get_ticklabels()]
        assert len(boxes) > 1
        assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_axis_spans_the_data_and_shows_its_density(convert):
    X = np.append(np.zeros(900), np.arange(1500.0, 1600))[:, None]
    model = boostkit.fit(X, X[:, 0] > 1549, n_rounds=1)
    (ax,) = explain.plot_features(model, ax=create_axes(), X=convert(X))
    assert ax.get_xlim()[0] < 0 < 1599 < ax.get_xlim()[1]
    heights = ax.patches[-1].get_data().values
    assert heights[0] ** 2 / (heights**2).sum() == pytest.approx(0.9)
    (ax,) = explain.plot_features(model, ax=create_axes())
    assert [text.get_text() for text in ax.texts] == ["← 95.0% of rows", "5.0% of rows →"]


def test_band_spans_the_folds(tmp_path):
    X, y = create_table()
    result = boostkit.cross_validate(X, y, cv=3, n_rounds=20)
    result.model.save(tmp_path / "model.json")
    for model in (
        boostkit.load(tmp_path / "model.json"),
        blend_models([result.model] * 2, [0.5] * 2),
    ):
        numeric, categorical = explain.plot_features(model, ["size", TOWN], Figure().subplots(2))
        maxima, edges, minima = numeric.patches[1].get_data()
        rows = X.iloc[[0] * len(maxima)].assign(size=edges[1:])
        points = [fold.contributions(rows)[:, 0] for fold in result.models]
        np.testing.assert_allclose([minima, maxima], [np.min(points, 0), np.max(points, 0)])
        assert get_labels(categorical)[-1] == "missing"
        rows = X[X[TOWN].isna()][:1]
        points = [fold.contributions(rows)[0, 2] for fold in result.models]
        segment = categorical.collections[0].get_segments()[-1]
        np.testing.assert_allclose(segment[:, 0], [min(points), max(points)])
    assert result.model[:4].fold_indices == (0, 1, 2, 0)


def test_one_column_trees_are_plotted():
    X = np.arange(40.0)[:, None]
    model = boostkit.fit(X, np.sin(X[:, 0] / 3), algorithm="l2", learner="tree", n_rounds=3)
    (ax,) = explain.plot_features(model, ax=create_axes(), X=X)
    points, edges, _ = ax.patches[0].get_data()
    assert len(points) > 4
    np.testing.assert_allclose(points, model.contributions(edges[1:, None])[:, 0], atol=1e-12)


def test_categories_show_their_shares():
    X = pd.DataFrame({"town": ["$a$"] * 10 + ["$\\b$"] * 60 + ["missing"] * 30})
    model = boostkit.fit(X, X["town"] == "missing", n_rounds=1)
    (ax,) = explain.plot_features(model, ax=create_axes(), X=X)
    ax.figure.savefig(io.BytesIO())
    shares = dict(zip(get_labels(ax), (text.get_text() for text in ax.texts), strict=True))
    assert shares == {"$\\b$, $a$": "70.0%", "'missing'": "30.0%"}


def test_adult_labels_do_not_overlap():
    X, y = read_frame("adult")
    model = boostkit.fit(X[:8000], y[:8000], algorithm="real", n_rounds=200)
    for column, rows in itertools.product(["capital_loss", "native_country"], [None, X]):
        (ax,) = explain.plot_features(model, [column], create_axes(), X=rows)
        assert_tick_labels_do_not_overlap(ax)


@pytest.mark.parametrize(("n_classes", "label"), [(2, None), (2, 0), (3, None), (3, 1)])
def test_contribution_bars_lead_from_the_intercept_to_the_score(n_classes, label):
    model, X = model_factories.fit_model("tree", "logit", n_classes), create_table()[0]
    ax = explain.plot_contributions(model, X, 5, create_axes(), label=label, max_columns=3)
    scores = model.decision_function(X)[5]
    index = label if label is not None else 1 if n_classes == 2 else model.predict(X)[5]
    expected = scores[index] if n_classes > 2 else scores * (2 * index - 1)
    starts, widths = np.transpose([(bar.get_x(), bar.get_width()) for bar in ax.patches])
    np.testing.assert_allclose(starts + widths, [*starts[1:], expected])
    assert (np.diff(np.abs(widths[:3])) <= 0).all()
    assert get_labels(ax)[3].endswith("other columns")
    assert ax.get_xlabel() == f"score for {index}"


@pytest.mark.parametrize("convert", [lambda X: X, lambda X: X.to_dict("list")])
def test_contribution_labels_show_values_as_text(convert):
    X = pd.DataFrame({"$\\a$": ["$\\x$", "y"] * 20, "b": [1.0, 1.0, np.nan, np.nan] * 10})
    model = boostkit.fit(X, [1.5, 0.5, 4.5, 3.5] * 10, algorithm="l2", n_rounds=5)
    ax = explain.plot_contributions(model, convert(X), -2, create_axes())
    ax.figure.savefig(io.BytesIO())
    assert get_labels(ax) == ["b = (missing)", "$\\a$ = $\\x$"]


def test_invalid_contribution_arguments_raise_descriptive_errors():
    model, X = model_factories.fit_model(), create_table()[0]
    with pytest.raises(ValueError, match="row must be from -300 to 299"):
        explain.plot_contributions(model, X, 300)
    with pytest.raises(ValueError, match=r"classes \(\[0, 1\]\), got 'yes'"):
        explain.plot_contributions(model, X, label="yes")
