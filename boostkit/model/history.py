"""The per-round metrics of a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from boostkit.runtime.array_types import Floats


@dataclass(frozen=True, eq=False)
class History:
    """Training metrics, as read-only arrays of shape (n_rounds,).

    Attributes:
        error: ε, the hypothesis's weighted error.
        z: the normalizer Z.
        bound: a proven bound on `train_error`; None for regression, which has none.
        train_error: the model's error under the initial weights; for "l2" its root mean squared
            error, for "r2" its mean absolute error, and for a custom regressor its mean loss.
        eval_error: the same error on the validation rows; None without any.
        eval_loss: what early stopping minimizes: the first `eval_metric`, or 1 minus it for "auc"
            and "average_precision".
        metrics: each `eval_metric` on the validation rows, by name.
    """

    error: Floats
    z: Floats
    bound: Floats | None
    train_error: Floats
    eval_error: Floats | None = None
    eval_loss: Floats | None = None
    metrics: Mapping[str, Floats] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for values in (*self.get_arrays().values(), *self.metrics.values()):
            if values is not None:
                values.flags.writeable = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Load a pickle of version 0.2.0."""
        History.__init__(self, **state)

    def __len__(self) -> int:
        return len(self.error)

    def get_arrays(self) -> dict[str, Any]:
        """Return every attribute except `metrics`, by name."""
        return {name: values for name, values in vars(self).items() if name != "metrics"}

    def truncate(self, n_rounds: int) -> Self:
        """Return the metrics of the first `n_rounds` rounds."""
        arrays = (
            None if array is None else array[:n_rounds] for array in self.get_arrays().values()
        )
        metrics = {name: values[:n_rounds] for name, values in self.metrics.items()}
        return type(self)(*arrays, metrics=metrics)  # type: ignore[arg-type, misc]

    def concatenate(self, others: list[Self]) -> Self:
        """Append the rounds of `others`. A metric that any history lacks is omitted, or None."""
        histories = [self, *others]
        fields = zip(*(history.get_arrays().values() for history in histories), strict=True)
        concatenated = (
            None if any(array is None for array in arrays) else np.concatenate(arrays)
            for arrays in fields
        )
        metrics = {
            name: np.concatenate([history.metrics[name] for history in histories])
            for name in self.metrics
            if all(name in history.metrics for history in others)
        }
        return type(self)(*concatenated, metrics=metrics)  # type: ignore[arg-type, misc]
