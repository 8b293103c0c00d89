"""Input arrays and output buffers of one call to `WeakLearner.fit`."""

import enum
from typing import Annotated, Any, cast

import numpy as np
from numba import types
from numpy.typing import NDArray

from boostkit.runtime.array_types import Floats2D, Indices, ReadOnlyFloats, ReadOnlyFloats2D
from boostkit.runtime.jit import jit
from boostkit.runtime.limits import MAX_CLUSTER_LEAVES
from boostkit.runtime.thread_pool import Team
from boostkit.runtime.workspace import Workspace

Labels = Annotated[NDArray[np.uint16], types.Array(types.uint16, 1, "C", readonly=True)]

_TARGETS_PER_CHUNK = 8192
_MAX_CHUNKS = 32
MAX_PARALLEL_SUMS = 1024


class Goal(enum.IntEnum):
    """The kind of output that a boosting algorithm requires from a hypothesis."""

    VOTE = 0
    """−1 or +1 for each output, with the minimum weighted error."""
    CLASS = 1
    """1 for one class and 0 for the others, with the minimum weighted error."""
    CONFIDENCE = 2
    """Half the weighted log odds of each output."""
    MEAN = 3
    """The weighted least-squares fit to each output's targets."""


class Task(Workspace):
    """The weighted training rows of one round, and the buffers for the hypothesis's outputs.

    A hypothesis partitions the rows: row i outputs `values[leaves[i]]`. `report` derives the
    partition from per-row outputs. Weights are summed by *channel*: one per class for `Goal.CLASS`,
    and otherwise two per output, its negative and its positive weight.

    Attributes:
        goal: The required kind of output, a `Goal` value.
        n_outputs: The number of outputs of a hypothesis.
        n_channels: The number of weight sums per leaf.
        by_label: Whether each row has one weight, whose channel is the row's label.
        labels: Class indices, of shape (n_rows,).
        targets: The values to fit, of shape (n_rows, n_outputs).
        weights: This round's weights, of shape (n_rows, 1) or (n_rows, n_outputs).
        signed: Whether every target is −1 or +1.
        centre: The midpoint of the target range.
        radius: The maximum distance of a target from `centre`.
        counts: The sample weights, of shape (n_rows,).
        shares: The normalized initial weights, of shape (n_rows,).
        has_uniform_weights: Whether all `shares` are equal.
        smoothing: Added to both weight sums of the odds for `Goal.CONFIDENCE`.
        unit_weight: The weight that counts as 1 in an L2 penalty: by default, that of an average
            row for one output.
        tolerance: Weight sums that differ by less than this, relative to the total, are tied.
        has_constant_weights: Whether the algorithm changes only the targets, as L2Boost does.
        is_sampled: Whether `subsample` gives some rows a weight and a count of 0.
        seed: This round's random seed.
        attempt: How many samples this round has discarded, because their hypothesis had no edge.
        team: The thread pool.
        rescaled: Whether `weights` are the previous round's times `factors[leaf, channel]`.
        factors: The weight multipliers, of shape (max_leaves, n_channels).
        n_leaves: Set by the learner: the number of leaves.
        leaves: Set by the learner: leaf indices, of shape (n_rows,).
        values: Set by the learner: leaf outputs, of shape (max_leaves, n_outputs).
        tallied: Whether `sums` is up to date. Reset it after changing `leaves`.
        sums: The result of `tally`, of shape (max_leaves, n_channels).
        classes: The user's label for each class index, or None. Not available in compiled code.
    """

    goal: int
    n_outputs: int
    n_channels: int
    by_label: bool
    labels: Labels
    targets: ReadOnlyFloats2D
    weights: ReadOnlyFloats2D
    signed: bool
    centre: float
    radius: float
    counts: ReadOnlyFloats
    shares: ReadOnlyFloats
    has_uniform_weights: bool
    smoothing: float
    unit_weight: float
    tolerance: float
    has_constant_weights: bool = False
    is_sampled: bool = False
    seed: int = 0
    attempt: int = 0
    team: Team
    rescaled: bool = False
    factors: Floats2D

    n_leaves: int = 0
    leaves: Indices
    values: Floats2D

    has_invalid_leaves: bool = False
    tallied: bool = False
    sums: Floats2D
    chunk_sums: Floats2D

    # Unannotated, so that it is not a compiled field.
    classes = cast("NDArray[Any] | None", None)


def new_task(
    goal: Goal,
    labels: NDArray[np.uint16],
    targets: Floats2D,
    weights: Floats2D,
    *,
    counts: ReadOnlyFloats,
    shares: ReadOnlyFloats,
    smoothing: float,
    tolerance: float,
    team: Team,
    signed: bool = True,
    centre: float = 0.0,
    radius: float = 1.0,
) -> Task:
    """Create a task, for example to call another learner from your own.

    The arrays are not copied, so the caller may update them between rounds. Each argument sets
    the `Task` attribute of the same name.

    Args:
        goal: The required kind of output.
        labels: Class indices, of shape (n_rows,).
        targets: The values to fit, of shape (n_rows, n_outputs).
        weights: The weights, of shape (n_rows, 1) or (n_rows, n_outputs).
        counts: The sample weights.
        shares: The normalized initial weights.
        smoothing: The smoothing term for `Goal.CONFIDENCE`.
        tolerance: The relative tie tolerance.
        team: The thread pool.
        signed: Whether every target is −1 or +1.
        centre: The midpoint of the target range.
        radius: The maximum distance of a target from `centre`.

    Returns:
        A task with newly allocated output buffers.
    """
    n_rows, n_outputs = targets.shape
    n_channels = n_outputs if goal == Goal.CLASS else 2 * n_outputs
    # The pages of unused leaves are never written, so they use no physical memory.
    max_leaves = max(n_rows, n_channels) + (MAX_CLUSTER_LEAVES if team.allreduce_handle else 2**8)
    n_chunks = min(_MAX_CHUNKS, -(-targets.size // _TARGETS_PER_CHUNK)) or 1
    return Task(
        goal=goal,
        n_outputs=n_outputs,
        n_channels=n_channels,
        by_label=signed and weights.shape[1] == 1,
        labels=labels,
        targets=targets,
        weights=weights,
        signed=signed,
        centre=centre,
        radius=radius,
        counts=counts,
        shares=shares,
        has_uniform_weights=n_rows == 0 or bool(shares.min() == shares.max()),
        smoothing=smoothing,
        unit_weight=2.0 * smoothing,
        tolerance=tolerance,
        team=team,
        factors=np.empty((max_leaves, n_channels)),
        leaves=np.zeros(n_rows, np.uint32),
        values=np.empty((max_leaves, n_outputs)),
        sums=np.empty((max_leaves, n_channels)),
        chunk_sums=np.empty((n_chunks, MAX_PARALLEL_SUMS)),
    )


def derived_task(task: Task, labels: Labels, targets: Floats2D, weights: Floats2D) -> Task:
    """Create a task with the goal, rows and settings of `task` and different targets.

    Args:
        task: The task to copy the settings from.
        labels: Class indices, of shape (n_rows,).
        targets: The values to fit, of shape (n_rows, n_outputs).
        weights: The weights, of shape (n_rows, 1) or (n_rows, n_outputs).

    Returns:
        A task that references these arrays and has its own output buffers.
    """
    derived = new_task(
        Goal(task.goal),
        labels,
        targets,
        weights,
        counts=task.counts,
        shares=task.shares,
        smoothing=task.smoothing,
        tolerance=task.tolerance,
        team=task.team,
        signed=task.signed,
        centre=task.centre,
        radius=task.radius,
    )
    derived.is_sampled = task.is_sampled
    return derived


@jit
def report(task: Task, outputs: Floats2D) -> None:
    """Set `task.leaves`, `task.values` and `task.n_leaves` from per-row outputs.

    Args:
        task: The current task.
        outputs: The outputs on the training rows, of shape (n_rows,) or (n_rows, n_outputs).

    Raises:
        ValueError: If `outputs` has another shape.
    """
    n_rows, n_outputs = task.targets.shape
    if outputs.shape[0] != n_rows or outputs.size != n_rows * n_outputs:
        raise ValueError("outputs must have the shape (n_rows,) or (n_rows, n_outputs)")
    leaves, values, flat = task.leaves, task.values, outputs.flat
    n_signed = 0
    if n_outputs == 1:
        for row in range(n_rows):
            leaves[row] = flat[row] > 0
            n_signed += (flat[row] == 1) | (flat[row] == -1)
    task.tallied = False
    if n_signed == n_rows:
        task.n_leaves, values[0, 0], values[1, 0] = 2, -1.0, 1.0
        return
    task.n_leaves = n_rows
    for row in range(n_rows):
        leaves[row] = row
        for output in range(n_outputs):
            values[row, output] = flat[row * n_outputs + output]
