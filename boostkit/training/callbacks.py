"""Run the user's `callbacks` after each round."""

import contextlib
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boostkit.model.ensemble import Ensemble, set_read_only
from boostkit.model.history import History
from boostkit.model.model import Model
from boostkit.runtime.array_types import Floats
from boostkit.training.evaluation import Evaluator

RoundCallback = Callable[[int, Mapping[str, Floats]], bool | None]
Callbacks = RoundCallback | Sequence[RoundCallback] | None


class ModelCallback:
    """The base class of a callback that reads the model so far. `fit` sets `build_model`."""

    build_model: Callable[[], Model]


def validate_callbacks(callbacks: Any) -> tuple[RoundCallback, ...]:
    entries = () if callbacks is None else callbacks
    entries = tuple(entries) if isinstance(entries, list | tuple) else (entries,)
    for entry in entries:
        try:
            # A builtin may have no signature.
            with contextlib.suppress(ValueError):
                inspect.signature(entry).bind(0, {})
        except TypeError:
            raise TypeError(
                f"callbacks must be functions of (n_rounds, metrics), got {entry!r}"
            ) from None
    return entries


class CallbackRunner:
    """A trainer callback that follows `evaluator`, and reports each round that it has recorded."""

    def __init__(
        self, callbacks: Sequence[RoundCallback], initial_model: Model, evaluator: Evaluator | None
    ) -> None:
        self._callbacks, self._evaluator = callbacks, evaluator
        self._train_errors = initial_model.history.train_error
        # The training error of a weighted median is computed only after the fit.
        self._has_train_errors = initial_model.is_additive
        self.n_reported, self.is_stopped = initial_model.n_rounds, False

    @property
    def max_rounds(self) -> float:
        if not self._callbacks:
            return math.inf
        return 0 if self.is_stopped else len(self._train_errors) + 1

    def update(self, ensemble: Ensemble, history: History) -> None:
        self.add_batch(history.train_error)

    def add_batch(self, train_errors: Floats) -> None:
        if not self._callbacks:
            return
        self._train_errors = set_read_only(np.append(self._train_errors, train_errors))
        # An evaluator that defers its metrics is asked for them as the rounds grow by a quarter.
        if self._evaluator and len(self._train_errors) >= 1.25 * self.n_reported:
            self._evaluator.flush()
        self._report_rounds()

    def flush(self) -> None:
        if self._callbacks and self._evaluator:
            self._evaluator.flush()
            self._report_rounds()

    def finalize_model(self, model: Model) -> Model:
        """Return `model`, ended at the round at which a callback returned True."""
        self.flush()
        return (
            replace(model[: self.n_reported], stop_reason="callback") if self.is_stopped else model
        )

    def _report_rounds(self) -> None:
        metrics = self._evaluator.metrics if self._evaluator else {}
        if self._has_train_errors:
            metrics["train_error"] = self._train_errors
        n_available = self._evaluator.n_rounds if self._evaluator else len(self._train_errors)
        while self.n_reported < n_available and not self.is_stopped:
            self.n_reported += 1
            for callback in self._callbacks:
                so_far = {name: values[: self.n_reported] for name, values in metrics.items()}
                result = callback(self.n_reported, so_far)
                self.is_stopped |= isinstance(result, bool | np.bool_) and bool(result)
