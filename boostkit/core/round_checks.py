"""Steps of a round that all algorithms share: seeding, output validation, the perfect fit."""

import math

from boostkit.contract.leaf_statistics import check_leaf_indices
from boostkit.contract.task import Goal, Task
from boostkit.core.state import BoostingState, StopReason
from boostkit.runtime.array_ops import scramble
from boostkit.runtime.jit import jit

# The α of an error of machine epsilon: ½ ln((1 − ε) / ε) at ε = 2⁻⁵².
_MAX_FINITE_ALPHA = 0.5 * math.log(2.0**52)
# A real-valued hypothesis with a smaller minimum margin is not treated as a perfect fit.
_MIN_PERFECT_MARGIN = 1e-3


@jit
def compute_round_seed(seed: int, round_index: int) -> int:
    """A 31-bit seed that depends only on `seed` and `round_index`, so a resumed fit matches."""
    return scramble(scramble(seed) + round_index + 1) & 0x7FFFFFFF


@jit
def begin_round(task: Task, seed: int, round_index: int) -> None:
    """Set the round's seed and clear the previous round's outputs."""
    task.seed = compute_round_seed(seed, round_index)
    task.n_leaves = 0
    task.tallied = False


@jit
def has_invalid_outputs(task: Task) -> bool:
    """Return whether an output is missing, not finite, or not allowed by `task.goal`."""
    if not 0 < task.n_leaves <= len(task.values):
        return True
    if not task.tallied:
        check_leaf_indices(task, task.leaves)
    if task.has_invalid_leaves:
        return True
    for leaf in range(task.n_leaves):
        total = 0.0
        for output in range(task.n_outputs):
            value = task.values[leaf, output]
            total += value
            if not math.isfinite(value) or (task.goal == Goal.VOTE and abs(value) != 1.0):
                return True
            if task.goal == Goal.CLASS and value != 0.0 and value != 1.0:
                return True
        if task.goal == Goal.CLASS and total != 1.0:
            return True
    return False


@jit
def compute_perfect_fit_alpha(state: BoostingState, error: float) -> float:
    """If ε = 0, stop training and return a finite α that outweighs all earlier rounds; else 0."""
    if error > 0.0 or state.min_margin < _MIN_PERFECT_MARGIN:
        return 0.0
    state.stop_reason = StopReason.PERFECT.value
    return (state.max_abs_score + _MAX_FINITE_ALPHA) / state.min_margin
