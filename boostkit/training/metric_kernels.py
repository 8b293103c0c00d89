"""Compiled validation metrics."""

import math

import numpy as np

from boostkit.core.scaled_log_loss import ScaledLogLoss, evaluate_scores
from boostkit.prediction.packed_traversal import RunningScores, add_rounds
from boostkit.runtime.array_types import Flags, Floats, Floats2D, Ints, ReadOnlyFloats
from boostkit.runtime.jit import inlined, jit, summing
from boostkit.runtime.thread_pool import MAXIMUM, SUM, Team, allreduce
from boostkit.runtime.workspace import Workspace, flattened


class SquaredError(Workspace):
    team: Team
    values: ReadOnlyFloats
    weights: ReadOnlyFloats
    scores: Floats2D
    # The maximum of |y|. Residuals are divided by it, so that their squares stay in range.
    unit: float = 0.0


@jit
def compute_rmse(metric: SquaredError) -> float:
    total = np.empty(1)
    if metric.unit == 0.0:
        total[0] = 1e-300
        for value in metric.values:
            total[0] = max(total[0], abs(value))
        allreduce(metric.team, total, MAXIMUM)
        metric.unit = total[0] if total[0] > 1e-300 else 1.0
    total[0] = _sum_squared_residuals(metric)
    allreduce(metric.team, total, SUM)
    return metric.unit * math.sqrt(total[0])


@inlined
def _scale_residual(residual: float, scale: float) -> float:
    """A separate function, so that the caller's reassociation cannot square before it scales."""
    return residual * scale


@summing
def _sum_squared_residuals(metric: SquaredError) -> float:
    scores, scale, total = flattened(metric.scores), 1.0 / metric.unit, 0.0
    for row in range(len(scores)):
        residual = _scale_residual(scores[row] - metric.values[row], scale)
        total += metric.weights[row] * (residual * residual)
    return total


@jit
def evaluate_classification_rounds(
    job: RunningScores, metric: ScaledLogLoss, out: Floats2D
) -> None:
    """Add each round of `job`, and write its error and its scaled log loss to a row of `out`."""
    for index in range(len(out)):
        add_rounds(job, index, index + 1)
        out[index, 0], out[index, 1] = evaluate_scores(metric)


@jit
def evaluate_regression_rounds(job: RunningScores, metric: SquaredError, out: Floats2D) -> None:
    """Add each round of `job`, and write its RMSE to both entries of a row of `out`."""
    for index in range(len(out)):
        add_rounds(job, index, index + 1)
        out[index, 0] = out[index, 1] = compute_rmse(metric)


@jit
def integrate_ranking_curves(
    scores: Floats, order: Ints, is_positive: Flags, weights: ReadOnlyFloats
) -> tuple[float, float]:
    """Return the area under the ROC curve and the average precision. `order` sorts `scores`."""
    positives = negatives = previous_positives = previous_negatives = area = precision_sum = 0.0
    for rank in range(len(order) - 1, -1, -1):
        row = order[rank]
        positives += weights[row] * is_positive[row]
        negatives += weights[row] * (not is_positive[row])
        if rank == 0 or scores[order[rank - 1]] != scores[row]:
            area += (negatives - previous_negatives) * 0.5 * (positives + previous_positives)
            precision_sum += (positives - previous_positives) * positives / (positives + negatives)
            previous_positives, previous_negatives = positives, negatives
    return area / positives / negatives, precision_sum / positives
