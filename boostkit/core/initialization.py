"""The state before the first round: zero scores, encoded targets and the initial weights D¹."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.contract.task import Goal, new_task
from boostkit.core.state import MIN_WEIGHT, BoostingState
from boostkit.data.targets import Targets
from boostkit.runtime.array_types import Floats2D
from boostkit.runtime.thread_pool import Team

_EPSILON = 2.0**-52
_MIN_SMOOTHING = 1e-10


def initialize_classification_state(
    goal: Goal, targets: Targets, team: Team, **task_options: Any
) -> BoostingState:
    """Encode the labels as ±1: one column for two classes, else one column per class."""
    if targets.indicators is not None:
        return _initialize_multi_label_state(goal, targets, targets.indicators, team)
    weights, n_classes = targets.initial_weights.reshape(-1, 1).copy(), targets.n_classes
    if n_classes <= 2:
        signs = np.subtract(2 * targets.labels, 1.0).reshape(-1, 1)
    else:
        is_label = targets.labels[:, None] == np.arange(n_classes)
        signs = np.where(is_label, 1.0, -1.0)
        if goal != Goal.CLASS:
            # AdaBoost.MH: half of a row's weight goes to its label, half to the other classes.
            fractions = np.where(is_label, 0.5, 0.5 / (n_classes - 1))
            weights = np.maximum(weights * fractions, MIN_WEIGHT)
    return create_state(goal, targets, signs, weights, team, **task_options)


def _initialize_multi_label_state(
    goal: Goal, targets: Targets, indicators: NDArray[np.bool_], team: Team
) -> BoostingState:
    """A row's labels share its weight equally, so that Π Z bounds the Hamming loss."""
    weights = np.maximum(targets.flatten_labels().initial_weights, MIN_WEIGHT)
    unlabeled = targets._replace(classes=None, labels=np.zeros_like(targets.labels))
    signs = np.where(indicators, 1.0, -1.0)
    state = create_state(goal, unlabeled, signs, weights.reshape(signs.shape), team)
    state.is_multi_label = True
    return state


def initialize_residual_state(goal: Goal, targets: Targets, team: Team) -> BoostingState:
    """For additive regression. `Algorithm.prepare_first_round` sets the targets."""
    weights = targets.initial_weights.reshape(-1, 1).copy()
    return create_state(goal, targets, np.zeros_like(weights), weights, team, signed=False)


def create_state(
    goal: Goal,
    targets: Targets,
    encoded_targets: Floats2D,
    weights: Floats2D,
    team: Team,
    **task_options: Any,
) -> BoostingState:
    """Return a state with zero scores, for `encoded_targets` of shape (n_rows, n_outputs)."""
    task = new_task(
        goal,
        targets.labels,
        encoded_targets,
        weights,
        counts=targets.sample_weight,
        shares=targets.initial_weights,
        smoothing=max(0.5 / (targets.total_weight * encoded_targets.shape[1]), _MIN_SMOOTHING),
        # Covers the rounding error of a sum over all rows.
        tolerance=_EPSILON * (4096 + targets.total_rows / 8),
        team=team,
        **task_options,
    )
    task.classes = targets.classes
    return BoostingState(
        task=task,
        weights=weights,
        targets=encoded_targets,
        y=np.require(targets.values, requirements=["C", "A"]),
        scores=np.zeros(encoded_targets.shape),
        chunk_totals=np.zeros((len(task.chunk_sums), 16)),
        totals=np.zeros(4),
    )
