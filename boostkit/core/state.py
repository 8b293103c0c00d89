"""The training state of the boosting loop, the `Algorithm` interface, and shared kernels."""

import enum
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, cast

import numpy as np

from boostkit.contract.task import Goal, Task
from boostkit.core.loss_context import LossContext, LossFunctions
from boostkit.data.targets import Targets
from boostkit.runtime.array_ops import clear
from boostkit.runtime.array_types import Floats, Floats2D, ReadOnlyFloats
from boostkit.runtime.jit import allocating, inlined, is_compiled, kernel
from boostkit.runtime.simd_float64x8 import fast_max
from boostkit.runtime.thread_pool import SUM, Team, allreduce, span
from boostkit.runtime.workspace import Workspace, flattened

# Weights are clipped here instead of underflowing, so that ε = 0 means no misclassified row.
MIN_WEIGHT = 1e-300
# The index in `totals` of the sum of the weights, which `normalize_chunk` divides by.
TOTAL_WEIGHT = 2


class StopReason(enum.IntEnum):
    N_ROUNDS = 0
    PERFECT = 1
    NO_EDGE = 2
    CONTRACT_VIOLATION = 3


class BoostingState(Workspace):
    """Mutable training state. `task` has read-only views of `weights` (D) and `targets`."""

    task: Task
    weights: Floats2D
    targets: Floats2D
    scores: Floats2D
    learning_rate: float = 1.0
    # An index into `Algorithm.losses`.
    loss_index: int = 0
    stop_reason: int = StopReason.N_ROUNDS
    # Whether any number of a row's targets may be +1. `task.labels` is then unused.
    is_multi_label: bool = False

    alpha: float = 0.0
    train_error: float = 0.0
    # The logarithm of the loss that bounds the training error: of Π Z, for the exponential loss.
    log_of_loss: float = 0.0
    # An upper bound on |F| after the rounds so far.
    max_abs_score: float = 0.0
    # For this round's hypothesis: the minimum of y h(x), and Σ D y h(x).
    min_margin: float = 0.0
    correlation: float = 0.0
    # For R2, this round's maximum of |h(x) − y|. For additive regression, that of the residuals.
    max_absolute_error: float = 0.0
    # The logarithm of the maximum factor by which a weight clipped at MIN_WEIGHT has since grown.
    min_weight_growth: float = 0.0

    # The values that the loss compares the scores with, flattened. Unused by built-in classifiers.
    y: ReadOnlyFloats
    # For additive regression: the initial score, which the first hypothesis includes and replaces.
    baseline: float = 0.0
    is_first_round: bool = False
    # The multiple of this round's hypothesis that minimizes the squared residuals.
    optimal_step: float = 0.0
    # Set by custom algorithms only.
    loss_context: LossContext = cast(LossContext, Workspace())

    # The results of a pass over the rows: per chunk, and summed over the chunks.
    chunk_totals: Floats2D
    totals: Floats


class Algorithm(NamedTuple):
    """A boosting algorithm, as `create_algorithm` returns it. Its fields are internal.

    Attributes:
        name: the value of the `algorithm` parameter.
        goal: what the weak learner must output.
        initialize_state: returns the state before the first round.
        compute_error: returns ε, the weighted error of the hypothesis in `state.task`.
        compute_alpha: returns α given ε, or 0 if the hypothesis has no edge.
        update_weights: the weight update. Adds α h to the scores, updates D and returns Z. Stores
            the α that it applied in `state.alpha`.
        recompute_weights: sets D from `state.scores` alone.
        compute_probabilities: maps (n, K) scores to (n, K) probabilities, for K > 2.
        compute_bound_factor: given K, returns c such that c Π Z bounds the training error.
        is_regression: whether y holds numbers instead of class labels.
        losses: the allowed values of the `loss` parameter, the default first.
        supports_allreduce: whether training can run on rows partitioned across processes.
        supports_multi_label: whether y may have one column for each label.
        binary_equivalent: the algorithm to run instead when K = 2.
        replay_rounds: restores `state.scores` from each round's (α, outputs). None if the scores
            are the ensemble's Σ α h.
        compute_row_losses: maps (scores, targets) to each row's loss. None if the weights D are
            already proportional to it.
        compute_baseline: for regression, returns the prediction of a model with no rounds.
        prepare_first_round: sets the first targets and weights, once the learning rate is known.
        transform_scores: maps scores to those of the exponential loss with the same probabilities.
        loss_functions: the functions that define a custom algorithm.
    """

    name: str
    goal: Goal
    initialize_state: Callable[[Goal, Targets, Team], BoostingState]
    compute_error: Callable[[BoostingState], float]
    compute_alpha: Callable[[BoostingState, float], float]
    update_weights: Callable[[BoostingState, float], float]
    recompute_weights: Callable[[BoostingState], None]
    compute_probabilities: Callable[..., Floats2D] | None
    compute_bound_factor: Callable[[int], float] | None
    is_regression: bool = False
    losses: tuple[str, ...] = ()
    supports_allreduce: bool = True
    supports_multi_label: bool = False
    binary_equivalent: Algorithm | None = None
    replay_rounds: Callable[[BoostingState, Iterable[tuple[float, Floats2D]]], None] | None = None
    compute_row_losses: Callable[[Floats2D, Targets], Floats] | None = None
    compute_baseline: Callable[[Targets, Team | None], float] | None = None
    prepare_first_round: Callable[[BoostingState], None] | None = None
    transform_scores: Callable[[Floats2D], Floats2D] | None = None
    loss_functions: LossFunctions | None = None

    @property
    def is_compiled(self) -> bool:
        """Whether the compiled loop can call the algorithm's functions."""
        return is_compiled(self.update_weights)

    @property
    def is_additive(self) -> bool:
        """Whether the model is Σ α h, as opposed to the weighted median of its hypotheses."""
        return self.replay_rounds is None


@inlined
def get_chunk_rows(state: BoostingState, chunk: int) -> tuple[int, int]:
    start, stop = span(len(state.weights), chunk, len(state.chunk_totals))
    return max(start, 0), stop


@allocating
def gather_outputs(state: BoostingState, start: int, stop: int) -> Floats:
    """Return this round's h(x) for rows `start:stop`, flattened from (n_rows, n_outputs)."""
    task, n_outputs = state.task, state.task.n_outputs
    outputs, leaves = np.empty((stop - start) * n_outputs), task.leaves[start:stop]
    values, last_leaf = flattened(task.values), np.uint32(task.n_leaves - 1)
    for i in range(len(leaves) if n_outputs == 1 else 0):
        outputs[i] = values[min(leaves[i], last_leaf)]
    for i in range(len(leaves) if n_outputs > 1 else 0):
        source, target = np.uint64(min(leaves[i], last_leaf) * n_outputs), np.uint64(i * n_outputs)
        for output in range(np.uint64(n_outputs)):
            outputs[target + output] = values[source + output]
    return outputs


@kernel
def reduce_chunk_totals(state: BoostingState) -> None:
    """Sum `chunk_totals` into `totals`, in chunk order so that the result is deterministic."""
    totals = state.totals
    clear(totals)
    for chunk in range(len(state.chunk_totals)):
        for i in range(len(totals)):
            totals[i] += state.chunk_totals[chunk, i]
    allreduce(state.task.team, totals, SUM)


@kernel
def normalize_chunk(state: BoostingState, chunk: int, thread_index: int) -> None:
    """Divide the chunk's weights by their total over all rows, and clip at MIN_WEIGHT."""
    start, stop = get_chunk_rows(state, chunk)
    weights, scale = flattened(state.weights[start:stop]), 1.0 / state.totals[TOTAL_WEIGHT]
    for i in range(len(weights)):
        weights[i] = fast_max(weights[i] * scale, MIN_WEIGHT)


@inlined
def find_argmax(scores: Floats2D, row: int) -> int:
    """Return the index of the maximum of `scores[row]`; the lowest index on a tie."""
    row_scores, max_score, argmax = scores[np.uint64(row)], -math.inf, 0
    for label in range(len(row_scores)):
        max_score = fast_max(row_scores[label], max_score)
    is_before_max = True
    for label in range(len(row_scores)):
        is_before_max &= row_scores[label] < max_score
        argmax += is_before_max
    return argmax
