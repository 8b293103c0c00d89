"""A waterfall plot of one row's contributions."""

from collections.abc import Mapping
from typing import Any

import narwhals
import numpy as np

from boostkit.data.formatting import format_thresholds
from boostkit.data.table import Table
from boostkit.explain.axes import compute_limits, prepare_axes, truncate_label
from boostkit.inputs.conversion import prepare_prediction_data
from boostkit.model.errors import require_additive_trees
from boostkit.model.model import Model
from boostkit.runtime.limits import require_integer


def plot_contributions(
    model: Model,
    X: Any,
    row: int = 0,
    ax: Any = None,
    *,
    label: Any = None,
    max_columns: int = 10,
) -> Any:
    """Plot how one row's contributions lead from the intercept to its score F.

    Args:
        model: A fitted model that `Model.contributions` supports.
        X: Rows with the model's columns.
        row: The position in `X` of the row to plot.
        ax: The matplotlib axes to draw on. By default, a new figure is created.
        label: The class whose score is plotted. By default `classes[1]` if there are two classes,
            and otherwise the class with the highest score.
        max_columns: How many of the largest contributions get a bar. The others share one.

    Returns:
        The axes.
    """
    require_additive_trees(model, "plot_contributions")
    require_integer("max_columns", max_columns, 1, 2**31)
    selected = _select_row(X, row)
    by_output = model.contributions(selected).reshape(model.schema.n_columns + 1, -1)
    contributions, score_name = _select_output(model, by_output, label)
    intercept, score = contributions[-1], contributions.sum()
    order = np.argsort(-np.abs(contributions[:-1]), kind="stable")
    order = order[contributions[order] != 0]
    shown, rest = order[:max_columns], order[max_columns:]
    names = [truncate_label(model.feature_names[column]) for column in shown]
    values = _format_values(model, selected, shown.tolist())
    labels = [f"{name} = {value}" for name, value in zip(names, values, strict=True)]
    steps = contributions[shown]
    if len(rest):
        labels.append(f"{len(rest):,} other column{'s' * (len(rest) > 1)}")
        steps = np.append(steps, contributions[rest].sum())
    totals = intercept + np.append(0, steps.cumsum())

    ax = prepare_axes(ax, 1, (7.0, 1.5 + 0.3 * len(steps)))[0]
    positions = np.arange(len(steps))
    ax.barh(positions, steps, 0.7, totals[:-1], color=np.where(steps > 0, "C1", "C0").tolist())
    ax.vlines(totals[1:-1], positions[:-1], positions[1:], color="0.4", linewidth=0.8, zorder=0)
    for position, step in enumerate(steps):
        anchor = max(totals[position : position + 2]), position
        style = {"va": "center", "size": 8, "bbox": {"color": "white", "pad": 0.5}}
        ax.annotate(f"{step:+.3g}", anchor, (4, 0), textcoords="offset points", **style)
    ax.axvline(intercept, color="0.6", ls=":", zorder=0, label=f"intercept = {intercept:.4g}")
    ax.axvline(score, color="0.3", ls="--", linewidth=1, zorder=0, label=f"F = {score:.4g}")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    ax.set_yticks(positions, labels, parse_math=False)
    ax.set_xlabel(score_name, parse_math=False)
    ax.set(xlim=(compute_limits(totals, 0.05)[0], compute_limits(totals, 0.16)[1]))
    ax.set_ylim(max(len(steps), 1) - 0.4, -0.6)
    return ax


def _select_row(X: Any, row: int) -> Any:
    if isinstance(X, Mapping):
        return {name: _select_row(values, row) for name, values in X.items()}
    if isinstance(frame := narwhals.from_native(X, pass_through=True), narwhals.LazyFrame):
        X = frame.collect().to_native()
    X = X.tocsr() if hasattr(X, "tocsr") else X
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    index = require_integer("row", row, -n_rows, n_rows - 1) % n_rows
    return getattr(X, "iloc", X)[index : index + 1]


def _select_output(model: Model, by_output: Any, label: Any) -> tuple[Any, str]:
    """Return the contributions to the score of `label`, and that score's name."""
    classes = [] if model.classes is None else list(model.classes)
    if label is not None and label not in classes:
        choices = "none" if model.classes is None else model.classes.tolist()
        raise ValueError(f"label must be one of the model's classes ({choices}), got {label!r}")
    if not classes:
        return by_output[:, 0], "prediction"
    is_binary = by_output.shape[1] == 1
    by_class = np.hstack([-by_output, by_output]) if is_binary else by_output
    default = 1 if is_binary else int(by_class.sum(axis=0).argmax())
    index = default if label is None else classes.index(label)
    return by_class[:, index], f"score for {truncate_label(str(classes[index]), 40)}"


def _format_values(model: Model, selected: Any, columns: list[int]) -> list[str]:
    """Format the row's values in `columns`."""
    schema, texts = model.schema, []
    encoded = Table(prepare_prediction_data(selected, schema), schema).to_dense()[0]
    frame = narwhals.from_native(selected, eager_only=True, pass_through=True)
    given = frame.to_dict(as_series=False) if isinstance(frame, narwhals.DataFrame) else {}
    for column in columns:
        value, name = encoded[column], schema.names[column]
        if np.isnan(value):
            text = "(missing)"
        elif column in schema.temporal and column not in schema.categories:
            text = format_thresholds([value], schema.temporal[column])[0]
        elif column not in schema.categories:
            text = f"{value:.0f}" if value % 1 == 0 and abs(value) < 1e12 else f"{value:.6g}"
        elif value >= 0:
            text = str(schema.categories[column][int(value)])
        else:
            # The model does not store a category that no split lists.
            text = str(given[name][0]) if name in given else "(other)"
        texts.append(truncate_label(text))
    return texts
