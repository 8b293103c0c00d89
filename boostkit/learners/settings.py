"""What the trainer may assume about a built-in learner, beyond the public contract."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from boostkit.contract.weak_learner import WeakLearner


class BuiltinSettings(ABC):
    """The options of a built-in learner. An instance is that learner's `prepare` callable."""

    @abstractmethod
    def _get_fit_function(self) -> Callable[..., Any]:
        """Return the `fit` of the learner with these settings."""

    @abstractmethod
    def _needs_values(self) -> bool:
        """Return whether training reads the values of X, and not only their bins."""


def is_builtin_learner(learner: WeakLearner) -> bool:
    """Return whether `learner` has built-in settings and their own `fit`, whatever its name."""
    settings = learner.prepare
    # A subclass of a built-in class may override anything.
    if type(settings) not in BuiltinSettings.__subclasses__():
        return False
    assert isinstance(settings, BuiltinSettings)
    return learner.fit is settings._get_fit_function()


def reads_only_bins(learner: WeakLearner) -> bool:
    """Return whether `learner` can train on a table that has bins and no values."""
    settings: Any = learner.prepare
    return is_builtin_learner(learner) and not settings._needs_values()
