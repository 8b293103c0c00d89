import numpy as np
import pytest
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

import boostkit
from boostkit import explain

X, Y = np.arange(10.0)[:, None], np.array([1, 1, 1, -1, -1, -1, 1, 1, 1, -1])


@pytest.fixture(scope="module")
def model():
    return boostkit.fit(X, Y, n_rounds=3, eval_set=(X[:5], Y[:5]))


def test_plot_history_draws_errors_and_bound(model):
    ax, history = Figure().subplots(), model.history
    assert explain.plot_history(model, ax) is ax
    plotted = [line.get_ydata() for line in ax.lines]
    np.testing.assert_array_equal(plotted, [history.bound, history.train_error, history.eval_error])


def test_plot_margins_cdf_at_zero_equals_training_error(model):
    ax = explain.plot_margins(model, X, Y, ax=Figure().subplots())
    error_rates = [line.get_ydata()[line.get_xdata() < 0].max() for line in ax.lines[:3]]
    np.testing.assert_allclose(error_rates, [0.3, 0.3, 0])


def test_plot_features_draws_scorecard_points(model):
    (ax,) = explain.plot_features(model, ax=Figure().subplots())
    points, edges, _ = ax.patches[0].get_data()
    assert edges[1:-1].tolist() == [2.5, 5.5, 8.5]
    np.testing.assert_allclose(points, model.contributions(X[::3])[:, 0])


def test_plot_rounds_draws_regions_and_weights(model):
    first, _, _ = explain.plot_rounds(model, X, Y, ax=Figure().subplots(1, 3))
    areas, regions = first.collections[0].get_sizes(), first.images[0].get_array()
    np.testing.assert_allclose(areas / areas.sum(), model[:1].weights(X, Y))
    np.testing.assert_allclose(regions[0, [0, -1]], [to_rgba("C1"), to_rgba("C0")])


def test_invalid_plot_arguments_raise_descriptive_errors(model):
    with pytest.raises(ValueError, match="3 panels"):
        explain.plot_rounds(model, X, Y, ax=Figure().subplots())
    with pytest.raises(ValueError, match="rounds must be from 1 to 3"):
        explain.plot_margins(model, X, Y, rounds=[4])
    with pytest.raises(ValueError, match="'age'"):
        explain.plot_features(model, ["age"])
    with pytest.raises(ValueError, match="one or two columns"):
        explain.plot_rounds(boostkit.fit(np.tile(X, 3), Y), np.tile(X, 3), Y)


def test_plots_omit_rows_of_zero_weight_class():
    y = np.where(X[:, 0] == 0, 7, Y)
    model = boostkit.fit(X, y, n_rounds=2, class_weight={7: 0})
    ax = explain.plot_margins(model, X, y, [2], Figure().subplots())
    assert ax.lines[0].get_xdata()[1:-1] == pytest.approx(np.sort(model.margins(X[1:], y[1:])))
    (ax,) = explain.plot_rounds(model, X, y, [2], Figure().subplots())
    assert len(ax.collections[0].get_offsets()) == 9
