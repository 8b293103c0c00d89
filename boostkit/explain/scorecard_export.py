"""A scorecard as the columns of a frame, or as trees of points that the exporters can write."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boostkit.explain.scorecard_terms import ColumnRules, Term, get_cell_points, get_value_names
from boostkit.model.ensemble import TreeEnsemble
from boostkit.model.model import Model
from boostkit.runtime.array_types import Floats
from boostkit.trees import packed_tree as layout
from boostkit.trees.forest import compute_offsets


class _Split(NamedTuple):
    """Sends the values of one rule left. Missing values go right."""

    rule: int
    threshold: float = 0.0
    subset: Sequence[int] | None = None


def create_points_model(model: Model, intercept: NDArray[Any], terms: Sequence[Term]) -> Model:
    """Return a copy of `model` whose `decision_function` is the sum of these points."""
    trees = [_TreeBuilder((), intercept).pack()]
    trees += [_TreeBuilder(term.axes, term.points).pack() for term in terms]
    starts = compute_offsets(np.array([len(tree) for tree in trees]))
    ensemble = TreeEnsemble(
        model.schema, len(intercept), np.ones(len(trees)), np.concatenate(trees), starts
    )
    return replace(model, ensemble=ensemble, calibration=None)


class _TreeBuilder:
    """Builds a chain of splits, one for each rule, which is one flat CASE in SQL."""

    def __init__(self, axes: Sequence[ColumnRules], points: NDArray[Any]) -> None:
        self._columns = [axis.feature for axis in axes]
        self._splits = [list(_iter_splits(axis)) for axis in axes]
        self._nodes: list[list[float]] = [[]]
        self._values: list[NDArray[Any]] = []
        self._extras: list[int] = []
        self._fill_node(0, points, 0)

    def pack(self) -> Floats:
        header = [len(self._nodes), len(self._values), len(self._values[0])]
        parts: list[Any] = [header, np.ravel(self._nodes), np.ravel(self._values), self._extras]
        return np.concatenate(parts, dtype=np.float64)

    def _fill_node(self, node: int, points: NDArray[Any], dimension: int) -> None:
        if dimension == len(self._columns):
            self._nodes[node] = [layout.LEAF, 0.0, 0.0, len(self._values), 1.0, -1.0]
            self._values.append(points)
            return
        splits = self._splits[dimension]
        for split in splits:
            is_interval = split.subset is None and split.rule + 1 < len(splits)
            if is_interval and np.array_equal(points[split.rule], points[split.rule + 1]):
                continue
            child, extra = len(self._nodes), -1 if split.subset is None else len(self._extras)
            self._nodes[node] = [self._columns[dimension], split.threshold, 0.0, child, 1.0, extra]
            self._nodes += [[], []]
            self._extras += split.subset or []
            self._fill_node(child, points[split.rule], dimension + 1)
            node = child + 1
        self._fill_node(node, points[-1], dimension + 1)


def _iter_splits(axis: ColumnRules) -> Iterator[_Split]:
    """Yield a split for each rule but the last, each for the values that the earlier ones left."""
    if axis.rule_by_code is None:
        yield from itertools.starmap(_Split, enumerate([*(axis.thresholds or ()), math.inf]))
        return
    stops = np.bincount(axis.rule_by_code).cumsum()
    if axis.is_ordered:
        yield from itertools.starmap(_Split, enumerate((stops - 0.5).tolist()))
        return
    for rule, codes in enumerate(np.split(axis.rule_by_code.argsort(kind="stable"), stops)[:-1]):
        yield _Split(rule, subset=[layout.DEFAULT_RIGHT_LIST, len(codes), *codes.tolist()])
    if len(axis.rules) == len(stops) + 2:
        yield _Split(len(stops), subset=[layout.DEFAULT_LEFT_LIST, 0])


def build_frame_columns(
    intercept: NDArray[Any], terms: Sequence[Term], classes: tuple[Any, ...]
) -> dict[str, Any]:
    """Return the columns of `Scorecard.to_frame`."""
    data: dict[str, Any] = {}
    for dimension in range(max((len(term.axes) for term in terms), default=1)):
        rows = [("" if dimension else "(intercept)", "", math.nan, math.nan)]
        for term in terms:
            rows += _describe_cells(term, dimension)
        names = [name + "_2" * dimension for name in ("column", "rule", "lower", "upper")]
        data |= zip(names, map(list, zip(*rows, strict=True)), strict=True)
    point_names, mean_names = get_value_names(len(intercept), classes)
    points = np.vstack([intercept, *map(get_cell_points, terms)])
    data |= zip(point_names, points.T.copy(), strict=True)
    counts = [term.row_counts.ravel() for term in terms if term.row_counts is not None]
    if counts:
        data["row_count"] = np.concatenate([[counts[0].sum()], *counts])
    means = [term.target_means for term in terms if term.target_means is not None]
    if means:
        means = [values.reshape(-1, len(intercept)) for values in means]
        overall = counts[0] @ np.nan_to_num(means[0]) / counts[0].sum()
        data |= zip(mean_names, np.vstack([overall, *means]).T.copy(), strict=True)
    return data


def _describe_cells(term: Term, dimension: int) -> list[tuple[str, str, float, float]]:
    """Return the column name, the rule and its bounds, on one axis, of each of the term's cells."""
    shape = term.points.shape[:-1]
    if dimension >= len(shape):
        return [("", "", math.nan, math.nan)] * math.prod(shape)
    axis = term.axes[dimension]
    edges = [] if axis.thresholds is None else [-math.inf, *axis.thresholds, math.inf]
    bounds = itertools.chain(itertools.pairwise(edges), itertools.repeat((math.nan, math.nan)))
    rules = [(axis.name, rule, *pair) for rule, pair in zip(axis.rules, bounds, strict=False)]
    return [rules[index] for index in np.indices(shape)[dimension].ravel().tolist()]
