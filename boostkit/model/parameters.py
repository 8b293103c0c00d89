"""Validation of the training parameters that a model stores."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from boostkit.contract.weak_learner import WeakLearner
from boostkit.learners.registry import get_algorithm, get_algorithms, resolve_learner
from boostkit.learners.subsampling import Subsample, validate_subsample


class TrainingParameters(NamedTuple):
    learner: WeakLearner
    algorithm: str
    learning_rate: float
    loss: str | None
    subsample: Subsample

    @property
    def is_regression(self) -> bool:
        return get_algorithm(self.algorithm).is_regression

    def check_algorithm_supported(self, n_classes: int, is_multi_label: bool) -> None:
        if is_multi_label:
            self._check_multi_label_supported()
        goal = get_algorithm(self.algorithm, n_classes).goal
        if goal not in self.learner.goals:
            supported = [
                name
                for name in get_algorithms()
                if get_algorithm(name, n_classes).goal in self.learner.goals
            ]
            raise self.learner.create_error(
                f"cannot serve algorithm={self.algorithm!r} here, which needs Goal.{goal.name} "
                f"outputs; it serves {', '.join(supported) or 'none'}"
            )

    def _check_multi_label_supported(self) -> None:
        if self.algorithm not in (supported := get_multi_label_algorithms()):
            raise ValueError(
                f"algorithm={self.algorithm!r} does not support multi-label y (several columns); "
                f"use one of {', '.join(supported)}"
            )
        if self.subsample == "balanced":
            raise ValueError('subsample="balanced" does not support multi-label y; pass a fraction')


def get_multi_label_algorithms() -> list[str]:
    return [name for name, spec in get_algorithms().items() if spec.supports_multi_label]


def validate_parameters(
    learner: Any, algorithm: Any, learning_rate: Any, loss: Any, subsample: Any = 1.0
) -> TrainingParameters:
    losses = get_algorithm(algorithm).losses
    if not isinstance(learning_rate, numbers.Real) or not 0 < float(learning_rate) <= 2:
        raise ValueError(f"learning_rate must be a number in (0, 2], not {learning_rate!r}")
    if loss is not None and loss not in losses:
        choices = "; ".join(
            f'for algorithm="{name}", one of {", ".join(spec.losses)}'
            for name, spec in get_algorithms().items()
            if spec.losses
        )
        raise ValueError(f"loss={loss!r} does not suit algorithm={algorithm!r}: loss is {choices}")
    loss = loss or next(iter(losses), None)
    # `join` converts subclasses of str, such as the defaults of `fit`, to plain str.
    learner = "".join(learner) if isinstance(learner, str) else learner
    subsample = validate_subsample(subsample, get_algorithm(algorithm).is_regression)
    return TrainingParameters(
        resolve_learner(learner), "".join(algorithm), float(learning_rate), loss, subsample
    )


def validate_calibrate(calibrate: Any, is_regression: bool) -> bool | None:
    if calibrate is None:
        return None
    if not isinstance(calibrate, bool | np.bool_):
        raise TypeError(f"calibrate must be True, False or None, got {calibrate!r}")
    if calibrate and is_regression:
        raise ValueError("calibrate=True applies to class probabilities, not to regression")
    return bool(calibrate)
