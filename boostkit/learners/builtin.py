"""The built-in "stump" and "tree" learners and their parameters, registered as a plugin."""

import functools
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from boostkit.contract.hookspecs import hookimpl
from boostkit.contract.task import Goal, Task
from boostkit.contract.weak_learner import WeakLearner
from boostkit.data.bin_cache import bin_table
from boostkit.data.binned_dataset import Bins
from boostkit.data.table import Table
from boostkit.learners.budget_restoration import align_bins, restore_budget
from boostkit.learners.grower import Grower, create_grower, prepare_split_kernels
from boostkit.learners.settings import BuiltinSettings
from boostkit.learners.stump import fit_stump
from boostkit.learners.tree import fit_tree
from boostkit.runtime.array_types import Ints
from boostkit.runtime.limits import MAX_BINS, MAX_DEPTH, MAX_ROWS, require_integer
from boostkit.splits.criteria import (
    EXPONENTIAL,
    MISCLASSIFICATION,
    MULTICLASS_ERROR,
    SQUARED_ERROR,
    STUMP_ERROR,
)
from boostkit.trees.forest import Forest

Monotone = Mapping[str | int, int] | Sequence[int] | None
_CRITERIA = ("error", "gini", "exponential")


@dataclass(frozen=True)
class TreeSettings(BuiltinSettings):
    """Parameters of a stump or tree. An instance is the learner's `prepare` callable.

    Attributes:
        criterion: "error", "gini" or "exponential". None selects the algorithm's default.
        max_bins: Maximum bins per column. None searches every threshold exactly.
        monotone: Monotone constraints (-1, 0 or 1), as a mapping by column or one per column.
        max_depth: Maximum tree depth.
        max_leaves: If set, grow best-first up to this many leaves.
        min_samples_leaf: Minimum rows per leaf, counting sample weights as rows. None is 0 or, for
            L2Boost, 2.5% of the rows up to 20.
        max_features: Columns sampled per split: a count, a fraction, "sqrt" or "log2". None uses
            all.
        is_stump: Whether to use the default criterion of a stump rather than a tree.
        l2_regularization: λ: a leaf's output is G / (H + λ), and a side's gain G² / (H + λ).
        max_thresholds: The most distinct thresholds, or category groups less one, that the whole
            model may use on a column. With it, `max_bins=None` is 255 bins.

    Raises:
        ValueError: If a parameter is out of range.
    """

    criterion: str | None = None
    max_bins: int | None = None
    monotone: Monotone = None
    max_depth: int = 1
    max_leaves: int | None = None
    min_samples_leaf: float | None = 0
    max_features: float | str | None = None
    is_stump: bool = True
    l2_regularization: float = 0.0
    max_thresholds: int | None = None

    def __post_init__(self) -> None:
        if self.criterion is not None and self.criterion not in _CRITERIA:
            raise ValueError(f"criterion must be one of {_CRITERIA}, not {self.criterion!r}")
        if self.max_bins is not None:
            require_integer("max_bins (None is exact)", self.max_bins, 2, MAX_BINS)
        require_integer("max_depth", self.max_depth, 1, MAX_DEPTH)
        if self.max_leaves is not None:
            require_integer("max_leaves", self.max_leaves, 2, MAX_ROWS)
        min_samples = 0 if self.min_samples_leaf is None else self.min_samples_leaf
        if not isinstance(min_samples, numbers.Real) or not 0 <= float(min_samples) < math.inf:
            raise ValueError(f"min_samples_leaf must be a number of rows, not {min_samples!r}")
        penalty = self.l2_regularization
        if not isinstance(penalty, numbers.Real) or not 0 <= float(penalty) < math.inf:
            raise ValueError(f"l2_regularization must be a finite number ≥ 0, not {penalty!r}")
        if self.max_thresholds is not None:
            require_integer("max_thresholds", self.max_thresholds, 1, MAX_ROWS)
        self._resolve_max_features(MAX_ROWS)

    def __call__(self, table: Table, task: Task, forest: Forest | None = None) -> Grower:
        """Bin a table and create a grower for it.

        Args:
            table: The training features.
            task: The task that the grower will fit.
            forest: The trees of a resumed model, which count toward `max_thresholds`.

        Returns:
            The workspace for `fit_stump` or `fit_tree`.
        """
        prepare_split_kernels()
        max_bins = self.max_bins or (MAX_BINS if self.max_thresholds else None)
        bins = bin_table(table, task.counts, max_bins, task.team)
        if self.max_thresholds and forest is not None:
            bins = align_bins(bins, forest, task.team)
        return self.create_grower(bins, task, forest)

    def create_grower(self, bins: Bins, task: Task, forest: Forest | None = None) -> Grower:
        """Create a grower from binned data.

        Args:
            bins: The binned features. Several growers may share them.
            task: The task that the grower will fit.
            forest: The trees of a resumed model, which count toward `max_thresholds`.

        Returns:
            The workspace for `fit_stump` or `fit_tree`.
        """
        if self.max_thresholds and bins.exact:
            raise ValueError("max_thresholds needs bins from a max_bins that is not None")
        grower = create_grower(
            bins,
            task,
            self._resolve_criterion(task),
            self._resolve_monotone(bins.table, task),
            max_depth=self.max_depth,
            max_leaves=self.max_leaves,
            min_count=self._resolve_min_samples_leaf(task),
            max_features=self._resolve_max_features(len(bins.n_bins)),
            l2_regularization=self.l2_regularization,
            max_thresholds=self.max_thresholds,
        )
        if self.max_thresholds and forest is not None:
            restore_budget(grower.splitter.budget, bins, forest)
        return grower

    def _get_fit_function(self) -> Callable[..., Any]:
        is_one_split = self.max_depth == 1 and (self.is_stump or self.max_features is None)
        return fit_stump if is_one_split else fit_tree

    def _needs_values(self) -> bool:
        return self.max_bins is None

    def _resolve_min_samples_leaf(self, task: Task) -> float:
        if self.min_samples_leaf is not None:
            return self.min_samples_leaf
        # Least squares isolates outliers in small leaves. 1 / unit_weight is the total row count.
        return min(20, round(1 / task.unit_weight) // 40) if task.has_constant_weights else 0

    def _resolve_criterion(self, task: Task) -> int:
        by_goal = {Goal.CONFIDENCE: "exponential", Goal.MEAN: "gini"}
        name = self.criterion or by_goal.get(Goal(task.goal), "error" if self.is_stump else "gini")
        if name == "gini":
            return SQUARED_ERROR
        if not task.signed:
            raise ValueError(f'criterion="{name}" needs labels, but this is a regression algorithm')
        if name == "exponential":
            return EXPONENTIAL
        if task.goal == Goal.CLASS:
            return MULTICLASS_ERROR
        return (
            STUMP_ERROR
            if self.is_stump and task.goal == Goal.VOTE and task.by_label
            else MISCLASSIFICATION
        )

    def _resolve_monotone(self, table: Table, task: Task) -> Ints:
        schema, monotone = table.schema, self.monotone
        constraints = np.zeros(schema.n_columns, np.int64)
        if monotone is None:
            return constraints
        if not isinstance(monotone, Mapping) and np.shape(monotone) != constraints.shape:
            raise ValueError(
                "monotone must be {column: -1, 0 or 1}, or have one for each column: "
                f"expected shape {constraints.shape}, got {np.shape(monotone)}"
            )
        for column, constraint in (
            monotone.items() if isinstance(monotone, Mapping) else enumerate(monotone)
        ):
            index = schema.get_column_index(column, "monotone")
            if constraint not in (-1, 0, 1):
                raise ValueError(f"monotone for {column!r} must be -1, 0 or 1, not {constraint!r}")
            if constraint and table.is_categorical[index]:
                raise ValueError(
                    f"monotone names {column!r}, whose categories have no order; pass an ordered "
                    f"categorical or, for a Polars Enum, pl.col({column!r}).to_physical()"
                )
            constraints[index] = constraint
        if constraints.any() and task.n_outputs > 1:
            raise ValueError(
                f"monotone needs two classes or regression, got {task.n_outputs} outputs"
            )
        return constraints

    def _resolve_max_features(self, n_columns: int) -> int:
        max_features = self.max_features
        if max_features is None:
            return n_columns
        if max_features in ("sqrt", "log2"):
            return max(
                1, int(math.sqrt(n_columns) if max_features == "sqrt" else math.log2(n_columns))
            )
        if isinstance(max_features, float) and 0 < max_features <= 1:
            return max(1, int(max_features * n_columns))
        name = 'max_features (or a fraction, "sqrt" or "log2")'
        return min(require_integer(name, max_features, 1, MAX_ROWS), n_columns)


def has_threshold_limit(learner: WeakLearner) -> bool:
    """Return whether `learner` has `max_thresholds`, which makes a round depend on earlier ones."""
    return isinstance(learner.prepare, TreeSettings) and bool(learner.prepare.max_thresholds)


def bind_forest(learner: WeakLearner, forest: Forest) -> WeakLearner:
    """Return a stump or tree learner whose `max_thresholds` also counts the splits of `forest`."""
    assert isinstance(learner.prepare, TreeSettings)
    return replace(learner, prepare=functools.partial(learner.prepare, forest=forest))


def _create_learner(settings: TreeSettings) -> WeakLearner:
    return WeakLearner(
        fit=settings._get_fit_function(),
        prepare=settings,
        goals=tuple(Goal),
        per_class=False,
        packed_trees=True,
    )


def stump(
    criterion: str | None = None,
    max_bins: int | None = None,
    monotone: Monotone = None,
    min_samples_leaf: float = 0,
    max_features: float | str | None = None,
    l2_regularization: float = 0.0,
    max_thresholds: int | None = None,
) -> WeakLearner:
    """Create the decision stump learner. See `TreeSettings` for the parameters."""
    settings = TreeSettings(
        criterion,
        max_bins,
        monotone,
        min_samples_leaf=min_samples_leaf,
        max_features=max_features,
        l2_regularization=l2_regularization,
        max_thresholds=max_thresholds,
    )
    return _create_learner(settings)


def tree(
    max_depth: int | None = 3,
    max_leaves: int | None = None,
    min_samples_leaf: float | None = None,
    max_features: float | str | None = None,
    criterion: str | None = None,
    max_bins: int | None = MAX_BINS,
    monotone: Monotone = None,
    l2_regularization: float = 0.0,
    max_thresholds: int | None = None,
) -> WeakLearner:
    """Create the decision tree learner. See `TreeSettings`; `max_depth=None` is MAX_DEPTH."""
    depth = MAX_DEPTH if max_depth is None else max_depth
    return _create_learner(
        TreeSettings(
            criterion,
            max_bins,
            monotone,
            depth,
            max_leaves,
            min_samples_leaf,
            max_features,
            False,
            l2_regularization,
            max_thresholds,
        )
    )


@hookimpl
def boostkit_learners() -> dict[str, Callable[..., Any]]:
    return {"stump": stump, "tree": tree}
