"""The pluggy hooks through which plugins register weak learners and algorithms."""

from collections.abc import Callable, Mapping
from typing import Any

import pluggy

from boostkit.contract.weak_learner import WeakLearner

hookspec = pluggy.HookspecMarker("boostkit")
hookimpl = pluggy.HookimplMarker("boostkit")


@hookspec
def boostkit_learners() -> Mapping[str, Callable[..., WeakLearner]]:  # type: ignore[empty-body]
    """Return a mapping from learner name to a factory that takes the options as keywords."""


@hookspec
def boostkit_algorithms() -> Mapping[str, Any]:  # type: ignore[empty-body]
    """Return a mapping from algorithm name to the result of `create_algorithm`."""
