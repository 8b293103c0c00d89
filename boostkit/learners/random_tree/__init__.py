"""The "random_tree" learner. Its kernels are imported on first use, to keep imports fast."""

import numbers
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from boostkit.contract.hookspecs import hookimpl
from boostkit.contract.task import Goal, Task
from boostkit.contract.weak_learner import WeakLearner
from boostkit.data.table import Table
from boostkit.learners.settings import BuiltinSettings
from boostkit.runtime.limits import MAX_BINS, MAX_COLUMNS, require_integer

# A leaf index is one byte.
_MAX_DEPTH, _MAX_PROJECTIONS = 8, 1000


@dataclass(frozen=True)
class RandomTreeSettings(BuiltinSettings):
    """The validated options of `random_tree`."""

    max_depth: int
    max_features: int | None
    max_bins: int
    sample_fraction: float
    l2_regularization: float
    shrinkage: float
    n_projections: int
    interactions: tuple[tuple[str | int, ...], ...] | None

    def __call__(self, table: Table, task: Task) -> Any:
        from boostkit.learners.random_tree.grower import create_grower

        return create_grower(table, task, **vars(self))

    def _get_fit_function(self) -> Callable[..., Any]:
        from boostkit.learners.random_tree.growth import fit_random_tree

        return fit_random_tree

    def _needs_values(self) -> bool:
        return self.n_projections > 0


def random_tree(
    max_depth: int = 6,
    max_features: int | None = None,
    max_bins: int = MAX_BINS,
    sample_fraction: float = 0.25,
    l2_regularization: float = 1.0,
    shrinkage: float = 1.0,
    n_projections: int = 0,
    interactions: Sequence[Sequence[str | int]] | None = None,
) -> WeakLearner:
    """Create the randomized tree learner. docs/learners.md describes the options."""
    if max_features is not None:
        require_integer("max_features", max_features, 1, MAX_COLUMNS)
    if interactions is not None and n_projections:
        raise ValueError(f"interactions needs n_projections=0, not {n_projections!r}")
    settings = RandomTreeSettings(
        max_depth=require_integer("max_depth", max_depth, 1, _MAX_DEPTH),
        max_features=max_features,
        max_bins=require_integer("max_bins", max_bins, 2, MAX_BINS),
        sample_fraction=_require_positive("sample_fraction", sample_fraction, 1.0),
        l2_regularization=_require_positive("l2_regularization", l2_regularization, 1e15),
        shrinkage=_require_positive("shrinkage", shrinkage, 1.0),
        n_projections=require_integer("n_projections", n_projections, 0, _MAX_PROJECTIONS),
        interactions=None if interactions is None else _validate_interactions(interactions),
    )
    return WeakLearner(
        fit=settings._get_fit_function(),
        prepare=settings,
        goals=(Goal.MEAN,),
        per_class=False,
        packed_trees=True,
    )


def _validate_interactions(interactions: Any) -> tuple[tuple[str | int, ...], ...]:
    def is_collection(value: Any) -> bool:
        return isinstance(value, Collection) and not isinstance(value, str)

    # An iterator is rejected because the model stores its options, and would find it exhausted.
    if not is_collection(interactions) or not all(
        is_collection(pair) and len(pair) == 2 for pair in interactions
    ):
        raise ValueError(f"interactions must list pairs of columns, not {interactions!r}")
    return tuple(map(tuple, interactions))


def _require_positive(name: str, value: Any, maximum: float) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) <= maximum:
        raise ValueError(f"{name} must be a number in (0, {maximum:g}], not {value!r}")
    return float(value)


@hookimpl
def boostkit_learners() -> dict[str, Callable[..., Any]]:
    return {"random_tree": random_tree}
