"""Create matplotlib axes, and set their limits, colors, tick labels and legends."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.data.schema import OTHER_CODE, Schema
from boostkit.runtime.array_types import Floats

MAX_COORDINATE = 1e300  # matplotlib overflows on an axis that spans the float64 range.
_MAX_TICK_LABELS = 20
_LABEL_HEIGHT_POINTS = 10


def prepare_axes(ax: Any, count: int, size: tuple[float, float]) -> NDArray[Any]:
    if ax is not None:
        if len(axes := np.ravel(ax)) < count:
            raise ValueError(f"this plot has {count} panels, but ax has only {len(axes)} axes")
        return axes[:count]
    from matplotlib import pyplot

    n_columns = 2 if count == 4 else min(count, 3)
    n_rows = -(-count // n_columns)
    figure = pyplot.figure(figsize=(size[0] * n_columns, size[1] * n_rows), layout="constrained")
    return np.array([figure.add_subplot(n_rows, n_columns, index + 1) for index in range(count)])


def compute_limits(values: Floats, margin: float) -> tuple[float, float]:
    low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
    padding = margin * (high - low or abs(high) or 1.0)
    return low - padding, high + padding


def get_colors(count: int) -> NDArray[Any]:
    from matplotlib import colormaps, colors

    if count <= 10:
        return colors.to_rgba_array([f"C{index}" for index in range(count)])
    return colormaps["turbo"](np.linspace(0, 1, count))


def format_axis(axis: Any, schema: Schema, column: int) -> None:
    if column in schema.categories:
        shows_other = min(axis.get_view_interval()) < OTHER_CODE
        names = ("(other)",) * int(shows_other) + schema.categories[column]
        set_tick_labels(axis, names, OTHER_CODE if shows_other else 0)
    elif schema.temporal.get(column) == "datetime":
        from matplotlib import dates

        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def set_tick_labels(axis: Any, names: Sequence[Any], first_position: int = 0) -> None:
    """Label consecutive integer positions with `names`, or with an evenly spaced sample of them."""
    step = len(names) // (_MAX_TICK_LABELS + 1) + 1
    positions = range(first_position, first_position + len(names), step)
    labels = [truncate_label(str(name)) for name in names[::step]]
    is_long = axis.axis_name == "x" and sum(len(label) + 1 for label in labels) > 30
    style = {"rotation": 90, "fontsize": 8} if is_long else {}
    axis.set_ticks(positions, labels, parse_math=False, **style)


def count_label_rows(ax: Any) -> int:
    """Return how many 8-point tick labels fit on the y axis without overlapping; at least 4."""
    height = ax.get_position().height * ax.figure.bbox.height * 72 / ax.figure.dpi
    return max(4, int(height / _LABEL_HEIGHT_POINTS))


def truncate_label(label: str, width: int = 24) -> str:
    line = " ".join(label.split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def add_class_legend(ax: Any, classes: Sequence[Any], colors: NDArray[Any]) -> None:
    from matplotlib.patches import Patch

    handles = [Patch(color=color) for color in colors]
    # The space keeps matplotlib from dropping a label that starts with an underscore.
    labels = [f" {label}" for label in classes]
    n_columns = -(-len(labels) // 8)
    legend = ax.legend(handles, labels, fontsize="small", ncols=n_columns, handlelength=1)
    for text in legend.get_texts():
        text.set_parse_math(False)
