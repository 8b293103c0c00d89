"""The weak learner contract. docs/learner-contract.md is its reference."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from boostkit.contract.task import Goal


class LearnerError(ValueError):
    """A weak learner violated the contract. If it raised an exception, that is the `__cause__`."""


@dataclass(frozen=True)
class WeakLearner:
    """A weak learner: `fit(X, y, weights) -> params` and `predict(params, X) -> ±1`.

    Only these two functions are required. The other attributes enable optional features.

    Attributes:
        fit: Trains one hypothesis and returns its params.
        predict: Returns the outputs of a hypothesis, given its params.
        prepare: `prepare(table, task) -> workspace`, called once per fit. With it, the signatures
            are `fit(workspace, task) -> params`, which writes its training outputs into the task,
            and `predict(params, table)`.
        goals: The supported kinds of output, which determine the supported algorithms.
        per_class: If true, the learner has one output and is fitted once per output. If false, it
            fits all outputs in one call.
        packed_trees: Whether the params come from `kit.pack_tree`. If so, boostkit evaluates,
            explains, saves and exports them, and `predict` is not needed.
        to_json: Converts params to JSON values, so that models can be saved.
        from_json: The inverse of `to_json`.
        name: The learner's name. Set by `make_learner`; defaults to the name of `fit`.
        options: The keyword arguments that were passed to `make_learner`.
    """

    fit: Callable[..., Any]
    predict: Callable[..., Any] | None = None
    prepare: Callable[..., Any] | None = None
    goals: Collection[Goal] = (Goal.VOTE,)
    per_class: bool = True
    packed_trees: bool = False
    to_json: Callable[[Any], Any] | None = None
    from_json: Callable[[Any], Any] | None = None
    name: str = ""
    options: Mapping[str, Any] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        if not callable(self.fit) or not (self.packed_trees or callable(self.predict)):
            raise TypeError(
                "a WeakLearner needs two functions, fit and predict, "
                f"got fit={self.fit!r}, predict={self.predict!r}"
            )
        received = f"got prepare={self.prepare!r}, per_class={self.per_class}"
        if self.packed_trees and (self.prepare is None or self.per_class):
            raise TypeError(
                f"a WeakLearner with packed_trees needs prepare and per_class=False, {received}"
            )
        if self.prepare is None and not self.per_class:
            raise TypeError(f"a WeakLearner with per_class=False needs prepare, {received}")
        if self.per_class and Goal.CLASS in self.goals:
            raise TypeError(
                f"a WeakLearner with Goal.CLASS needs prepare and per_class=False, {received}"
            )
        if not self.name:
            object.__setattr__(self, "name", getattr(self.fit, "__qualname__", repr(self.fit)))
        object.__setattr__(self, "goals", frozenset(map(Goal, self.goals)))

    def create_error(self, message: str) -> LearnerError:
        """Return a `LearnerError` whose text is this learner's name followed by `message`."""
        return LearnerError(f"weak learner {self.name!r} {message}")
