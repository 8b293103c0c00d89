"""The terms of a scorecard: the rules of a column, and the points of one column or of a pair."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.data.formatting import format_categories, format_category_range, format_thresholds
from boostkit.data.schema import Schema
from boostkit.explain.term_tables import Axis, TermTable
from boostkit.runtime.array_types import Floats, Ints
from boostkit.trees.category_routing import is_other_missing

_MAX_SCANNED_THRESHOLDS, _MIN_SCANNED_VALUES = 64, 1000


@dataclass(frozen=True, eq=False)
class ColumnRules:
    """A partition of one column's values: each value matches exactly one rule.

    Attributes:
        feature: The column index.
        name: The column name.
        thresholds: The sorted thresholds of a numeric column, or None.
        categories: The groups of categories with equal points of a categorical column, or None.
        rules: The text of each rule. Rule i is thresholds[i − 1] < x <= thresholds[i], with the
            first and last intervals unbounded, or the group categories[i]. The last rule is for
            missing values. The rule after the last group is for values that are in no group; in an
            ordered column, or a model of version 0.2 or earlier, that is also the last rule.
        is_ordered: Whether the groups are consecutive ranges of ordered categories.
        rule_by_code: The rule index of each of the model's categories, or None.
    """

    feature: int
    name: str
    thresholds: tuple[float, ...] | None
    categories: tuple[tuple[Any, ...], ...] | None
    rules: tuple[str, ...]
    is_ordered: bool = field(default=False, kw_only=True)
    rule_by_code: Ints | None = field(default=None, kw_only=True, repr=False)


@dataclass(frozen=True, eq=False)
class FeatureScorecard(ColumnRules):
    """The points of one column of a `Scorecard`, with the attributes of `ColumnRules`.

    Attributes:
        points: Shape (n_rules, n_outputs): what each rule adds to the score.
        row_counts: Shape (n_rules,): the rows of X that match each rule, or None without X.
        target_means: Shaped as `points`: the rate of each output's class in those rows or, for
            regression, their mean y. It is NaN for a rule without rows, and None without y.
    """

    points: NDArray[Any]
    row_counts: Ints | None = None
    target_means: Floats | None = None

    @property
    def axes(self) -> tuple[ColumnRules]:
        """The rules of each dimension of `points` but the last."""
        return (self,)


@dataclass(frozen=True, eq=False)
class PairScorecard:
    """The two-way table of a pair of columns, whose points are added to those of each column.

    Attributes:
        axes: The rules of the table's rows, and of its columns.
        points: Shape (n_row_rules, n_column_rules, n_outputs).
        row_counts, target_means: As in `FeatureScorecard`, for each cell.
    """

    axes: tuple[ColumnRules, ColumnRules]
    points: NDArray[Any]
    row_counts: Ints | None = None
    target_means: Floats | None = None

    @property
    def name(self) -> str:
        """The two column names, joined by " × "."""
        return " × ".join(axis.name for axis in self.axes)


Term = FeatureScorecard | PairScorecard


def build_term(table: TermTable, schema: Schema) -> Term:
    """Merge the entries of `table` that have equal points into rules."""
    points, axes = table.values, []
    for dimension, axis in enumerate(table.axes):
        slices = np.moveaxis(points, dimension, 0).reshape(points.shape[dimension], -1)
        merge = _merge_categories if axis.thresholds is None else _merge_intervals
        rules, entries = merge(axis, slices, table.tolerance, schema)
        points = points.take(entries, dimension)
        axes.append(rules)
    if len(axes) == 1:
        return FeatureScorecard(**vars(axes[0]), points=points)
    return PairScorecard((axes[0], axes[1]), points)


def _find_run_starts(slices: NDArray[Any], tolerance: float) -> Ints:
    differs = (np.abs(np.diff(slices, axis=0)) > tolerance).any(axis=1)
    return np.flatnonzero(np.append(len(slices) > 0, differs))


def _merge_intervals(
    axis: Axis, slices: NDArray[Any], tolerance: float, schema: Schema
) -> tuple[ColumnRules, Ints]:
    assert axis.thresholds is not None
    starts = _find_run_starts(slices[:-1], tolerance)
    thresholds = tuple(axis.thresholds[starts[1:] - 1].tolist())
    labels = format_thresholds(thresholds, schema.temporal.get(axis.column))
    rules = (*format_intervals(labels), "missing")
    column_rules = ColumnRules(axis.column, schema.names[axis.column], thresholds, None, rules)
    return column_rules, np.append(starts, -1)


def _merge_categories(
    axis: Axis, slices: NDArray[Any], tolerance: float, schema: Schema
) -> tuple[ColumnRules, Ints]:
    assert axis.entry_by_code is not None
    categories, is_ordered = schema.categories[axis.column], axis.column in schema.ordered
    if is_ordered:
        order = axis.entry_by_code
        starts = _find_run_starts(slices[order], tolerance)
        rule_by_code = np.searchsorted(starts, np.arange(len(order)), side="right") - 1
    else:
        order = np.lexsort(slices[:-2].T[::-1])
        starts = _find_run_starts(slices[order], tolerance)
        rule_by_code = np.searchsorted(starts, order.argsort()[axis.entry_by_code], "right") - 1
    codes = np.split(rule_by_code.argsort(kind="stable"), np.bincount(rule_by_code).cumsum())[:-1]
    groups = tuple(tuple(categories[code] for code in group) for group in codes)
    last = ["missing or other"] if is_other_missing(schema, axis.column) else ["other", "missing"]
    rules = (*map(format_category_range if is_ordered else format_categories, groups), *last)
    column_rules = ColumnRules(
        axis.column,
        schema.names[axis.column],
        None,
        groups,
        rules,
        is_ordered=is_ordered,
        rule_by_code=rule_by_code,
    )
    return column_rules, np.append(order[starts], range(-len(last), 0))


def format_intervals(labels: list[str]) -> list[str]:
    """Return the text of the intervals between the thresholds with these `labels`."""
    if not labels:
        return ["any value"]
    inner = (f"{low} < x <= {high}" for low, high in itertools.pairwise(labels))
    return [f"x <= {labels[0]}", *inner, f"x > {labels[-1]}"]


def find_cells(term: Term, matrix: Any) -> Ints:
    """Return each row's index into the term's flattened rules. A sparse `matrix` must be CSC."""
    indices = [find_rules(axis, read_column(matrix, axis.feature)) for axis in term.axes]
    return np.ravel_multi_index(indices, term.points.shape[:-1])


def read_column(matrix: Any, column: int) -> Floats:
    values = matrix[:, [column]]
    return np.asarray(values if isinstance(values, np.ndarray) else values.toarray(), float).ravel()


def _count_thresholds_below(thresholds: Sequence[float], values: Floats) -> Ints:
    """For many values and few thresholds, a linear scan beats a binary search's branches."""
    if len(thresholds) > _MAX_SCANNED_THRESHOLDS or len(values) < _MIN_SCANNED_VALUES:
        return np.searchsorted(thresholds, values)
    counts = np.zeros(len(values), np.uint8)
    for threshold in thresholds:
        counts += (values > threshold).view(np.uint8)
    return counts.astype(np.int64)


def find_rules(axis: ColumnRules, values: Floats) -> Ints:
    """Return the index of the rule that each of `values`, numbers or category codes, matches."""
    is_missing = np.isnan(values)
    if axis.rule_by_code is None:
        indices = _count_thresholds_below(axis.thresholds or (), values)
    else:
        # OTHER_CODE is -1, so it selects the appended rule.
        rule_by_code = np.append(axis.rule_by_code, len(axis.categories or ()))
        indices = rule_by_code[np.where(is_missing, 0, values).astype(np.int64)]
    return np.where(is_missing, len(axis.rules) - 1, indices)


def get_cell_points(term: Term) -> NDArray[Any]:
    """Return the points of the term's flattened rules, of shape (n_cells, n_outputs)."""
    return term.points.reshape(-1, term.points.shape[-1])


def get_value_names(n_outputs: int, classes: tuple[Any, ...]) -> tuple[list[str], list[str]]:
    """Return the column headers of each output's points, and of its `target_means`."""
    suffixes = [""] if n_outputs == 1 else [f"_{label}" for label in classes]
    mean_name = "positive_rate" if classes else "mean_y"
    return [f"points{suffix}" for suffix in suffixes], [mean_name + suffix for suffix in suffixes]
