"""Heat maps of a scorecard's two-way tables. Names and rules are drawn without mathtext."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from boostkit.data.schema import Schema
from boostkit.explain.axes import prepare_axes, truncate_label
from boostkit.explain.scorecard_format import format_rule
from boostkit.explain.scorecard_terms import ColumnRules, PairScorecard
from boostkit.explain.scorecards import Scorecard, scorecard
from boostkit.model.model import Model

_MAX_SUBPLOTS, _MAX_TICK_LABELS, _MAX_ANNOTATED_RULES = 6, 12, 8


def plot_pairs(
    card: Scorecard | Model,
    pairs: Sequence[tuple[str | int, str | int]] | None = None,
    label: Any = None,
    ax: Any = None,
) -> Any:
    """Plot each two-way table as a heat map with one cell per rule, on a shared color scale.

    Args:
        card: A scorecard, or a model that `scorecard` supports.
        pairs: Pairs of column names or indices, as (rows, columns). By default, the first 6.
        label: The class whose points are drawn. It is required for several outputs.
        ax: One matplotlib axes per subplot. By default, a new figure is created.

    Returns:
        An array of the axes.

    Raises:
        ValueError: If there is no such table, or `label` is not one of the classes.
    """
    card = card if isinstance(card, Scorecard) else scorecard(card)
    output, sign = card._resolve_label(label)
    names = list(card.pairs)[:_MAX_SUBPLOTS] if pairs is None else pairs
    if not (tables := [_find_pair(card, pair) for pair in names]):
        raise ValueError(f"there is no pair to plot: the model has {len(card.pairs)}, and {pairs=}")
    limit = max(np.abs(table.points[..., output]).max() for table in tables) or 1.0
    axes = prepare_axes(ax, len(tables), (5.4, 4.4))
    for subplot, table in zip(axes, tables, strict=True):
        points = sign * table.points[..., output]
        image = subplot.imshow(
            points, "RdBu", aspect="auto", interpolation="nearest", vmin=-limit, vmax=limit
        )
        _label_axis(subplot.yaxis, table.axes[0], subplot.axhline, card.model.schema)
        _label_axis(subplot.xaxis, table.axes[1], subplot.axvline, card.model.schema)
        subplot.tick_params("x", labelrotation=40, labelrotation_mode="xtick")
        if max(points.shape) <= _MAX_ANNOTATED_RULES:
            _annotate_cells(subplot, points, limit)
    axes[0].figure.colorbar(image, ax=list(axes), label="points", aspect=30)
    return axes


def _find_pair(card: Scorecard, pair: Any) -> PairScorecard:
    if isinstance(pair, str) or not isinstance(pair, Sequence) or len(pair) != 2:
        raise ValueError(f"pairs must be a list of (column, column), but has the entry {pair!r}")
    schema = card.model.schema
    first, second = (schema.names[schema.get_column_index(column, "pairs")] for column in pair)
    if (table := card.pairs.get((second, first))) is not None:
        return PairScorecard((table.axes[1], table.axes[0]), table.points.swapaxes(0, 1))
    if (first, second) not in card.pairs:
        raise ValueError(f"pairs names {(first, second)}, which is not one of {list(card.pairs)}")
    return card.pairs[first, second]


def _label_axis(axis: Any, rules: ColumnRules, draw_line: Any, schema: Schema) -> None:
    """Label an even sample of the rules that includes the last, and set off missing values."""
    last = len(rules.rules) - 1
    positions = range(last, -1, -(1 + last // _MAX_TICK_LABELS))[::-1]
    labels = [format_rule(rules, slice(index, index + 1)) for index in positions]
    ticks = np.array(positions, np.float64)
    if rules.thresholds is None:
        labels = list(map(truncate_label, labels))
    elif positions.step > 1:
        # The full text of narrow intervals would crowd out the map, so mark their upper bounds.
        labels[:-1] = _format_thresholds(rules, positions[:-1], schema)
        ticks[:-1] += 0.5
    axis.set_ticks(ticks, labels, parse_math=False, fontsize="small")
    axis.set_label_text(rules.name, parse_math=False)
    draw_line(last - 0.5, color="black", linewidth=0.6)


def _format_thresholds(rules: ColumnRules, indices: Sequence[int], schema: Schema) -> list[str]:
    """Return these thresholds with the fewest digits, 3 or more, that keep them distinct."""
    texts = [rules.rules[index].partition("x <= ")[2] for index in indices]
    if rules.feature not in schema.temporal:
        for n_digits in range(3, 12):
            rounded = [float(f"{float(text):.{n_digits}g}") for text in texts]
            if len(set(rounded)) == len(texts):
                return [f"{value:.12g}" for value in rounded]
    return texts


def _annotate_cells(ax: Any, points: Any, limit: float) -> None:
    n_decimals = 0 if points.dtype.kind == "i" else max(0, 1 - math.floor(math.log10(limit)))
    for (row, column), value in np.ndenumerate(points):
        color = "white" if abs(value) > 0.6 * limit else "black"
        text = f"{value:+z.{n_decimals}f}"
        ax.text(column, row, text, color=color, ha="center", va="center", fontsize="x-small")
