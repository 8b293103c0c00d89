"""Plot each column's effect, with the density of the data and the spread between folds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boostkit.data.schema import OTHER_CODE
from boostkit.explain.axes import (
    MAX_COORDINATE,
    add_class_legend,
    compute_limits,
    count_label_rows,
    format_axis,
    get_colors,
    prepare_axes,
    truncate_label,
)
from boostkit.explain.scorecard_terms import FeatureScorecard, find_rules, read_column
from boostkit.explain.scorecards import Scorecard, scorecard
from boostkit.inputs.conversion import prepare_prediction_data
from boostkit.model.model import Model
from boostkit.runtime.array_types import Floats, Floats2D

_MAX_SUBPLOTS, _HISTOGRAM_BINS = 12, 40
# The height of the histogram, as a fraction of its subplot.
_HISTOGRAM_HEIGHT = 0.22


class _Feature(NamedTuple):
    """What one subplot shows.

    Attributes:
        fold_cards: the column's card in each fold; None where a fold does not use the column.
        values: the column of X, as numbers or category codes; None without X.
    """

    card: FeatureScorecard
    fold_cards: list[FeatureScorecard | None]
    values: Floats | None


def plot_features(
    model: Model, columns: Sequence[str | int] | None = None, ax: Any = None, *, X: Any = None
) -> Any:
    """Plot each column's scorecard points in its own subplot, on a shared scale.

    For an average of folds, a band or an error bar spans the folds' points.

    Args:
        model: A fitted model that `scorecard` supports.
        columns: Column names or indices. By default, the 12 most important.
        ax: One matplotlib axes per subplot. By default, a new figure is created.
        X: Rows with the model's columns. Each axis then spans them, and shows their distribution.

    Returns:
        An array of the axes.
    """
    card = scorecard(model)
    names = list(card.columns)[:_MAX_SUBPLOTS]
    if columns is not None:
        requested = [columns] if isinstance(columns, str | int | np.integer) else columns
        indices = [model.schema.get_column_index(column, "columns") for column in requested]
        names = [model.feature_names[index] for index in indices]
    if not names:
        raise ValueError(
            f"there is no column to plot: the model uses {len(card.columns)}, and {columns=}"
        )
    matrix = None if X is None else prepare_prediction_data(X, model.schema)
    if matrix is not None and matrix.shape[0] == 0:
        raise ValueError("X has no rows to plot; pass X=None to plot the model alone")
    fold_cards = _build_fold_scorecards(model)
    axes, colors = prepare_axes(ax, len(names), (4.2, 3.2)), get_colors(len(card.intercept))
    # All subplots share one scale, so that effect sizes are comparable.
    all_points = [term.points for each in (card, *fold_cards) for term in each.columns.values()]
    scale = compute_limits(np.concatenate([[0.0], *map(np.ravel, all_points)]), 0.06)
    for subplot, name in zip(axes, names, strict=True):
        subplot.set_title(truncate_label(name, 40), parse_math=False)
        if (term := card.columns.get(name)) is None:
            subplot.text(0.5, 0.5, "not used", ha="center", transform=subplot.transAxes)
            subplot.set(xticks=[], yticks=[])
            continue
        values = None if matrix is None else read_column(matrix, term.feature)
        feature = _Feature(term, [fold.columns.get(name) for fold in fold_cards], values)
        if term.thresholds is None:
            _plot_categorical_feature(subplot, feature, model, colors)
            subplot.set_xlim(scale)
        else:
            _plot_numeric_feature(subplot, feature, model, colors, scale)
    if len(colors) > 1:
        add_class_legend(axes[0], card.classes, colors)
    return axes


def _build_fold_scorecards(model: Model) -> list[Scorecard]:
    if not model.fold_indices:
        return []
    folds, cards = model.get_round_folds(), []
    for fold in range(model.n_averaged):
        alphas = model.alphas * np.where(folds < 0, 1, model.n_averaged * (folds == fold))
        cards.append(scorecard(replace(model, ensemble=replace(model.ensemble, alphas=alphas))))
    return cards


def _compute_spread(feature: _Feature, values: Floats) -> tuple[Floats2D, Floats2D]:
    """Return the folds' minimum and maximum points at `values`, by value and output."""
    zeros = np.zeros((len(values), feature.card.points.shape[1]))
    points = [
        zeros if card is None else card.points[find_rules(card, values)]
        for card in feature.fold_cards
    ]
    return np.min(points, axis=0), np.max(points, axis=0)


def _plot_numeric_feature(
    ax: Any, feature: _Feature, model: Model, colors: NDArray[Any], scale: tuple[float, float]
) -> None:
    card, values = feature.card, feature.values
    thresholds = np.array(card.thresholds)
    finite = thresholds[:0] if values is None else values[np.isfinite(values)]
    finite, positions = (x.clip(-MAX_COORDINATE, MAX_COORDINATE) for x in (finite, thresholds))
    low, high = compute_limits(np.append(positions, finite), 0.1 if values is None else 0.03)
    edges, shows_missing = [low, *positions, high], values is None or np.isnan(values).any()
    for points, color in zip(card.points.T, colors, strict=True):
        ax.stairs(points[:-1], edges, baseline=None, color=color, linewidth=1.8, zorder=3)
        if shows_missing:
            ax.axhline(points[-1], color=color, linestyle=":", linewidth=1)
    if feature.fold_cards:
        minima, maxima = _compute_spread(feature, np.append(thresholds, np.inf))
        for minimum, maximum, color in zip(minima.T, maxima.T, colors, strict=True):
            ax.stairs(maximum, edges, baseline=minimum, fill=True, color=color, alpha=0.25)
    if values is None:
        _annotate_outer_intervals(ax, model, card)
    elif len(finite):
        _plot_histogram(ax, finite)
    # The points stay above the histogram, or above the annotations.
    margin = (0.08 if values is None else _HISTOGRAM_HEIGHT) * (scale[1] - scale[0])
    ax.set_ylabel("points" + " (dotted: if missing)" * bool(shows_missing))
    ax.set(xlim=(low, high), ylim=(scale[0] - margin, scale[1]))
    ax.locator_params(axis="x", nbins=4)
    format_axis(ax.xaxis, model.schema, card.feature)


def _plot_histogram(ax: Any, values: Floats) -> None:
    low, high = values.min(), values.max()
    if (values % 1 == 0).all() and max(-low, high) < 2**40:
        # Each bin holds the same number of integers.
        width = np.ceil((high - low + 1) / _HISTOGRAM_BINS)
        edges = np.arange(low - 0.5, high + width, width)
    else:
        edges = np.linspace(*compute_limits(values, 1e-3), _HISTOGRAM_BINS + 1)
    # On a linear scale, one dominant value would make every other bin invisible.
    heights = np.sqrt(np.histogram(values, edges)[0])
    heights *= 0.8 * _HISTOGRAM_HEIGHT / heights.max()
    ax.stairs(heights, edges, fill=True, color="0.78", transform=ax.get_xaxis_transform(), zorder=0)


def _annotate_outer_intervals(ax: Any, model: Model, card: FeatureScorecard) -> None:
    """Write the share of the training weight that is beyond the first and the last threshold."""
    forest = model.ensemble.forest  # type: ignore[attr-defined]
    roots = forest.roots[:-1][forest.column[forest.roots[:-1]] == card.feature]
    for side, (alignment, text) in enumerate([("left", "← {}"), ("right", "{} →")]):
        if card.thresholds and len(
            splits := roots[forest.threshold[roots] == card.thresholds[-side]]
        ):
            share = forest.cover[forest.child[splits] + side].min()
            label = text.format(f"{_format_share(share)} of rows")
            position = (0.02, 0.98)[side], 0.03
            ax.text(*position, label, ha=alignment, transform=ax.transAxes, size=8, color="0.35")


def _plot_categorical_feature(
    ax: Any, feature: _Feature, model: Model, colors: NDArray[Any]
) -> None:
    card, values = feature.card, feature.values
    groups, codes = card.categories or (), model.schema.get_category_codes(card.feature)
    n_groups, capacity = len(groups), count_label_rows(ax)
    importances, shown_last = np.abs(card.points).max(axis=1), np.arange(n_groups, len(card.rules))
    if values is not None:
        shares = np.bincount(find_rules(card, values), None, len(card.rules)) / len(values)
        importances, shown_last = importances * shares, shown_last[shares[shown_last] > 0]
        counts = np.bincount(values[values >= 0].astype(np.int64), None, len(codes))
        if not card.is_ordered:
            groups = tuple(tuple(sorted(g, key=lambda c: -counts[codes[c]])) for g in groups)
    largest = np.argsort(-importances[:n_groups], kind="stable")[: capacity - len(shown_last)]
    rules = np.append(np.sort(largest), shown_last)
    positions, height = np.arange(len(rules)), 0.8 / len(colors)
    examples = np.array([*(codes[group[0]] for group in groups), OTHER_CODE, np.nan])
    examples[len(card.rules) - 1] = np.nan
    spread = _compute_spread(feature, examples[rules]) if feature.fold_cards else None
    for index, color in enumerate(colors):
        centers = positions - 0.4 + (index + 0.5) * height
        ax.barh(centers, card.points[rules, index], height, color=color)
        if spread is not None:
            ax.hlines(centers, spread[0][:, index], spread[1][:, index], color="0.15", linewidth=1)
    labels = [
        _format_group(groups[rule], card.is_ordered) if rule < n_groups else card.rules[rule]
        for rule in rules
    ]
    ax.set_yticks(positions, labels, parse_math=False, fontsize=8)
    ax.set_ylim(-0.6, len(rules) - 0.4)
    ax.axvline(0, color="0.7", linewidth=0.8, zorder=0)
    for position, rule in enumerate(rules if values is not None else ()):
        text = _format_share(shares[rule])
        style = {"va": "center", "size": 8, "color": "0.35"}
        ax.text(1.02, position, text, transform=ax.get_yaxis_transform(), **style)
    note = f" ({len(largest)} of {n_groups:,} groups)"
    ax.set_xlabel("points" + note * (len(largest) < n_groups))


def _format_share(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def _format_group(group: tuple[Any, ...], is_ordered: bool) -> str:
    if is_ordered and len(group) > 1:
        return f"{_format_category(group[0], 10)} to {_format_category(group[-1], 10)}"
    text = ", ".join(_format_category(category, 22) for category in group[:8])
    if len(group) == 1 or len(text) <= 22:
        return text
    return f"{_format_category(group[0], 13)} and {len(group) - 1:,} more"


def _format_category(category: Any, width: int) -> str:
    text = str(category)
    # Quotes keep a category from reading as no label, as a rule of that name, or as two categories.
    is_ambiguous = text.strip() in ("", "other", "missing") or "," in text
    return truncate_label(repr(text) if is_ambiguous else text, width)
