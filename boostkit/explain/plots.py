"""Plots of a fitted model. Each draws on the given axes, or on a new figure, and returns the axes.

matplotlib is imported on first use. Names and labels are drawn with `parse_math=False`, so that a
dollar sign does not start mathtext.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from boostkit.data.schema import OTHER_CODE
from boostkit.data.table import Table
from boostkit.data.validation import require_aligned_index
from boostkit.explain.axes import (
    MAX_COORDINATE,
    add_class_legend,
    compute_limits,
    format_axis,
    get_colors,
    prepare_axes,
    set_tick_labels,
)
from boostkit.inputs.conversion import prepare_prediction_data
from boostkit.model.decoding import predict_class_indices
from boostkit.model.errors import require_model
from boostkit.model.model import Model
from boostkit.runtime.limits import require_integer

_REGRESSION_ERRORS = {"l2": "root mean squared error", "r2": "mean absolute error"}
_GRID_SIZE = 300


def plot_history(model: Model, ax: Any = None) -> Any:
    """Plot the training error, its theoretical bound and the validation error by round.

    Args:
        model: A fitted model. The validation error requires that it was fitted with an `eval_set`.
        ax: The matplotlib axes to draw on. By default, a new figure is created.

    Returns:
        The axes.
    """
    require_model(model)
    ax, history = prepare_axes(ax, 1, (6.0, 3.6))[0], model.history
    rounds = np.arange(1, model.n_rounds + 1)
    for label, values, style in [
        ("bound on training error", history.bound, "k--"),
        ("training error", history.train_error, "C0-"),
        ("validation error", history.eval_error, "C1-"),
    ]:
        if values is not None:
            ax.plot(rounds, values, style, label=label, marker="." if len(rounds) < 20 else "")
    regression_label = _REGRESSION_ERRORS.get(model.algorithm, "mean loss")
    ax.set(xlabel="round", ylabel=regression_label if model.classes is None else "error")
    ax.set_ylim(bottom=0)
    ax.locator_params(axis="x", integer=True)
    ax.legend(frameon=False)
    return ax


def plot_margins(
    model: Model, X: Any, y: Any, rounds: Sequence[int] | None = None, ax: Any = None
) -> Any:
    """Plot the cumulative distribution of the margins after selected rounds.

    Args:
        model: A fitted classification model.
        X: The feature matrix, with the model's columns.
        y: The labels of `X`.
        rounds: Round numbers, counting from 1. By default, up to 4 from the first to the last.
        ax: The matplotlib axes to draw on. By default, a new figure is created.

    Returns:
        The axes.
    """
    require_model(model)
    margins = {
        n_rounds: np.sort(model[:n_rounds].margins(X, y), axis=None)
        for n_rounds in _select_rounds(model, rounds, 4)
    }
    ax = prepare_axes(ax, 1, (6.0, 3.6))[0]
    for n_rounds, all_margins in margins.items():
        valid_margins = all_margins[~np.isnan(all_margins)]
        fractions = np.append(np.linspace(0, 1, len(valid_margins) + 1), 1)
        ax.step([-1, *valid_margins, 1], fractions, where="post", label=f"round {n_rounds:,}")
    ax.axvline(0, color="0.7", linewidth=0.8, zorder=0)
    ax.set(xlabel="margin", ylabel="share of rows at or below", xlim=(-1, 1))
    ax.legend(frameon=False, loc="upper left")
    return ax


def plot_rounds(
    model: Model,
    X: Any,
    y: Any,
    rounds: Sequence[int] | None = None,
    ax: Any = None,
    *,
    sample_weight: Any = None,
) -> Any:
    """Plot the decision regions of a model of one or two columns after selected rounds.

    A marker's area is proportional to its row's weight for the next round. Rows with a missing
    value are not drawn.

    Args:
        model: A fitted classification model.
        X: The feature matrix, with the model's columns.
        y: The labels of `X`.
        rounds: Round numbers, counting from 1. By default, up to 6 from the first to the last.
        ax: One matplotlib axes per subplot. By default, a new figure is created.
        sample_weight: The sample weights, as passed to `fit`.

    Returns:
        An array of the axes, one per round.
    """
    require_model(model)
    schema, classes = model.schema, model.classes
    if classes is None:
        raise TypeError(
            f'plot_rounds requires a classifier, but model has algorithm="{model.algorithm}"'
        )
    if model.is_multi_label:
        raise TypeError("plot_rounds draws one class for each point, but model is multi-label")
    if schema.n_columns > 2:
        raise ValueError(f"plot_rounds draws one or two columns, but model has {schema.n_columns}")
    dense = Table(prepare_prediction_data(X, schema), schema).to_dense()
    # Prediction does not read an unused categorical column, so its rows are drawn as other.
    is_unlisted = [schema.categories.get(column) == () for column in range(schema.n_columns)]
    dense = np.where(is_unlisted, OTHER_CODE, dense)
    round_counts = _select_rounds(model, rounds, 6)
    require_aligned_index(X, y, sample_weight)
    targets = model.validate_targets(y, sample_weight, len(dense))
    rows, labels = targets.weighted_rows, targets.labels
    # With one column, the y axis shows the class.
    coordinates = np.column_stack([dense[rows].clip(-MAX_COORDINATE, MAX_COORDINATE), labels])[
        :, :2
    ]
    is_drawn = np.isfinite(dense[rows]).all(axis=1)
    is_discrete = [*schema.is_categorical, True][:2]
    extents = [
        (values.min(initial=0) - 0.5, values.max(initial=0) + 0.5)
        if discrete
        else compute_limits(values, 0.06)
        for values, discrete in zip(coordinates[is_drawn].T, is_discrete, strict=True)
    ]
    grid_axes = [np.linspace(low, high, 2 * _GRID_SIZE + 1)[1::2] for low, high in extents]
    grid_axes = [x.round() if d else x for x, d in zip(grid_axes, is_discrete, strict=True)]
    grid = np.column_stack(
        [values.ravel() for values in np.meshgrid(*grid_axes[: schema.n_columns])]
    )
    axes, colors = prepare_axes(ax, len(round_counts), (3.2, 3.0)), get_colors(len(classes))
    for subplot, n_rounds in zip(axes, round_counts, strict=True):
        truncated = model[:n_rounds]
        scores = truncated.ensemble.predict_scores(grid, model.n_threads)
        predicted = predict_class_indices(scores).reshape(-1, _GRID_SIZE)
        extent = (*extents[0], *extents[1])
        subplot.imshow(colors[predicted], extent=extent, origin="lower", aspect="auto", alpha=0.22)
        weights = truncated.weights(X, y, sample_weight).reshape(len(dense), -1).sum(axis=1)[rows]
        areas = weights[is_drawn] * min(3500, 80 * len(weights))
        subplot.scatter(*coordinates[is_drawn].T, s=areas, c=colors[labels[is_drawn]], linewidths=0)
        subplot.set_title(f"round {n_rounds:,}: error {truncated.history.train_error[-1]:.1%}")
        for column, axis in enumerate([subplot.xaxis, subplot.yaxis][: schema.n_columns]):
            axis.set_label_text(schema.names[column], parse_math=False)
            format_axis(axis, schema, column)
        if schema.n_columns == 1:
            set_tick_labels(subplot.yaxis, classes.tolist())
    if schema.n_columns == 2:
        add_class_legend(axes[0], classes.tolist(), colors)
    return axes


def _select_rounds(model: Model, rounds: Sequence[int] | None, count: int) -> list[int]:
    """Validate `rounds`, or by default return up to `count` geometrically spaced rounds."""
    if model.n_rounds == 0 or (rounds is not None and np.size(rounds) == 0):
        raise ValueError(
            f"there is no round to plot: the model has {model.n_rounds}, and {rounds=}"
        )
    if rounds is not None:
        return [
            require_integer("rounds", n_rounds, 1, model.n_rounds) for n_rounds in np.ravel(rounds)
        ]
    count = min(count, model.n_rounds)
    spaced_rounds = np.geomspace(1, model.n_rounds, count).round().astype(int)
    return np.maximum(spaced_rounds, np.arange(1, count + 1)).tolist()
