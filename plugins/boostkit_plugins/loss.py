"""The loss for comparing hypotheses from separate split searches."""

import math

from boostkit.kit import Goal, Task, kernel


@kernel
def compute_mean_loss(task: Task) -> float:
    """Return the weighted mean loss for `task.goal`. Requires a prior `kit.tally(task)`."""
    loss = total_weight = 0.0
    for leaf in range(task.n_leaves):
        for channel in range(task.n_channels):
            weight = task.sums[leaf, channel]
            loss = loss + weight * _compute_unit_loss(task, leaf, channel)
            total_weight = total_weight + weight
    return loss / total_weight


@kernel
def _compute_unit_loss(task: Task, leaf: int, channel: int) -> float:
    if task.goal == Goal.CLASS:
        return 1.0 - task.values[leaf, channel]
    target_sign = 1.0 if channel & 1 else -1.0
    margin = target_sign * (task.values[leaf, channel >> 1] - task.centre) / task.radius
    if task.goal == Goal.CONFIDENCE:
        return math.exp(-margin)
    # For votes this is the error. For means it is the squared error, up to a constant.
    return 0.25 * (1.0 - margin) ** 2
