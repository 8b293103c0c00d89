"""The log loss of validation scores at their best temperature, which early stopping minimizes.

    min over scale of  Σ weight · −ln P(label),  where P = σ(scale · F) or softmax(scale · F)

AdaBoost's scores keep growing long after their ranking is good, so a loss at a fixed scale rises
too early. The best scale changes little in a round, so one Newton step usually finds it.
"""

import math
from typing import Any

import numpy as np

from boostkit.contract.task import Labels
from boostkit.core.logistic_terms import MAX_LOGIT, TILE_SIZE, compute_logistic_terms, compute_odds
from boostkit.core.state import find_argmax
from boostkit.data.targets import Targets
from boostkit.runtime.array_ops import clear, log1p_inplace
from boostkit.runtime.array_types import Floats, Floats2D, ReadOnlyFloats
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import allocating, jit, kernel, summing
from boostkit.runtime.simd_float64x8 import fast_min
from boostkit.runtime.thread_pool import SUM, Team, allreduce, share, span
from boostkit.runtime.workspace import Workspace, flattened

_ERROR, _LOSS, _GRADIENT, _HESSIAN, _N_SUMS = range(5)
# Each row's distance from the maximum score: that of its label, and the sums over the other
# classes of odds, odds · distance and odds · distance².
_LABEL_GAP, _ODDS, _FIRST_MOMENT, _SECOND_MOMENT, _IS_WRONG = range(5)
_MAX_SCORE, _N_TIED, _N_BUFFERS = range(5, 8)
_TILE_SCORES, _CHUNK_SCORES, _MAX_CHUNKS = 2048, 4096, 32
# Below this relative decrease, the quadratic model gives the minimum to about 10⁻⁵.
_MAX_PREDICTED_DECREASE = 1e-3
_MAX_NEWTON_STEPS = 40
_MAX_SCALE_RATIO = 4.0
# Multiples of 1 / learning_rate. Separable rows have no best scale, so at _MAX_SCALE their loss
# keeps decreasing while the margins grow.
_MIN_SCALE, _MAX_SCALE = 1e-9, 20.0


class ScaledLogLoss(Workspace):
    team: Team
    labels: Labels
    weights: ReadOnlyFloats
    scores: Floats2D
    scale: float
    min_scale: float
    max_scale: float
    chunk_sums: Floats2D
    sums: Floats


def create_scaled_log_loss(
    targets: Targets, scores: Floats2D, learning_rate: float, team: Team
) -> ScaledLogLoss:
    targets, scores = targets.flatten_labels(), targets.flatten_scores(scores)
    scale = 1.0 / min(learning_rate, 1.0)
    return ScaledLogLoss(
        team=team,
        labels=targets.labels,
        weights=targets.initial_weights,
        scores=scores,
        scale=2.0 * scale,
        min_scale=_MIN_SCALE * scale,
        max_scale=_MAX_SCALE * scale,
        chunk_sums=np.zeros((min(1 + scores.size // _CHUNK_SCORES, _MAX_CHUNKS), 16)),
        sums=np.zeros(_N_SUMS),
    )


@jit
def evaluate_scores(metric: ScaledLogLoss) -> tuple[float, float]:
    """Return the error and the minimum log loss of `metric.scores`, and update its `scale`."""
    sums, lower, upper, loss = metric.sums, 0.0, math.inf, 0.0
    for _ in range(_MAX_NEWTON_STEPS):
        _accumulate_sums(metric)
        scale, loss, gradient, hessian = metric.scale, sums[_LOSS], sums[_GRADIENT], sums[_HESSIAN]
        lower, upper = (scale, upper) if gradient < 0.0 else (lower, scale)
        newton_scale = scale - gradient / max(hessian, 1e-300)
        clipped_scale = min(max(newton_scale, metric.min_scale), metric.max_scale)
        step = clipped_scale - scale
        decrease = -step * (gradient + 0.5 * hessian * step)
        if decrease <= _MAX_PREDICTED_DECREASE * loss:
            metric.scale, loss = clipped_scale, loss - decrease
            break
        # Far from the minimum the Hessian may vanish, so the step is limited and bracketed.
        metric.scale = max(clipped_scale, scale / _MAX_SCALE_RATIO)
        if not lower < metric.scale < upper:
            metric.scale = math.sqrt(lower * upper)
    return sums[_ERROR], loss


@kernel
def _accumulate_sums(metric: ScaledLogLoss) -> None:
    n_chunks, sums = len(metric.chunk_sums), metric.sums
    share(metric.team, job_addresses(_accumulate_chunk, metric), n_chunks, 8 * metric.scores.size)
    clear(sums)
    for chunk in range(n_chunks):
        for index in range(_N_SUMS):
            sums[index] += metric.chunk_sums[chunk, index]
    allreduce(metric.team, sums, SUM)


@allocating
def _accumulate_chunk(metric: ScaledLogLoss, chunk: int, thread_index: int) -> None:
    n_rows, n_outputs = metric.scores.shape
    chunk_start, chunk_stop = span(n_rows, chunk, len(metric.chunk_sums))
    tile_rows = min(max(_TILE_SCORES // n_outputs, 32), TILE_SIZE)
    buffers = np.empty((_N_BUFFERS if n_outputs > 1 else 0, tile_rows))
    terms, sums = np.empty((3, tile_rows), np.float32), metric.chunk_sums[chunk]
    clear(sums)
    for start in range(chunk_start, chunk_stop, tile_rows):
        stop = min(start + tile_rows, chunk_stop)
        scores, labels = metric.scores[start:stop], metric.labels[start:stop]
        weights = metric.weights[start:stop]
        if n_outputs == 1:
            _add_binary_tile(flattened(scores), labels, weights, metric.scale, terms, sums)
        else:
            _compute_multiclass_moments(scores, labels, metric.scale, buffers, terms)
            _add_tile(weights, metric.scale, buffers, sums)


@summing
def _add_binary_tile(
    scores: Floats, labels: Labels, weights: Floats, scale: float, terms: Any, sums: Floats
) -> None:
    logits, losses, probabilities = terms[0, : len(scores)], terms[1], terms[2]
    error = margin_deficit = loss = mean_logit = logit_variance = 0.0
    for i in range(len(scores)):
        score_difference = abs(scores[i])
        error_weight = weights[i] if (scores[i] > 0.0) != (labels[i] != 0) else 0.0
        error += error_weight
        margin_deficit += error_weight * score_difference
        logits[i] = fast_min(scale * score_difference, MAX_LOGIT)
    compute_logistic_terms(logits, losses, probabilities)
    for i in range(len(scores)):
        moment = logits[i] * probabilities[i]
        loss += weights[i] * losses[i]
        mean_logit += weights[i] * moment
        logit_variance += weights[i] * (moment * (logits[i] - moment))
    sums[_ERROR], sums[_LOSS] = sums[_ERROR] + error, sums[_LOSS] + loss + scale * margin_deficit
    sums[_GRADIENT] += margin_deficit - mean_logit / scale
    sums[_HESSIAN] += logit_variance / (scale * scale)


@summing
def _compute_multiclass_moments(
    scores: Floats2D, labels: Labels, scale: float, buffers: Floats2D, terms: Any
) -> None:
    """The inner loops are over rows, so that they vectorize for any number of classes."""
    n_rows, n_classes = scores.shape
    max_scores, n_tied = buffers[_MAX_SCORE, :n_rows], buffers[_N_TIED, :n_rows]
    total, first_moment = buffers[_ODDS, :n_rows], buffers[_FIRST_MOMENT, :n_rows]
    second_moment = buffers[_SECOND_MOMENT, :n_rows]
    for i in range(n_rows):
        predicted = find_argmax(scores, i)
        max_scores[i], buffers[_IS_WRONG, i] = scores[i, predicted], predicted != labels[i]
        buffers[_LABEL_GAP, i] = max_scores[i] - scores[i, labels[i]]
        total[i] = first_moment[i] = second_moment[i] = 0.0
        n_tied[i] = -1.0
    logits, odds = terms[0, :n_rows], terms[1, :n_rows]
    for label in range(n_classes):
        for i in range(n_rows):
            logits[i] = fast_min(scale * (max_scores[i] - scores[i, label]), MAX_LOGIT)
        for i in range(n_rows):
            odds[i] = compute_odds(logits[i])
        for i in range(n_rows):
            moment = odds[i] * logits[i]
            # Adding the 1 of the maximum to the other odds would round the small ones away.
            n_tied[i] += logits[i] == 0.0
            total[i] += odds[i] if logits[i] > 0.0 else 0.0
            first_moment[i] += moment
            second_moment[i] += moment * logits[i]
    for i in range(n_rows):
        total[i] += n_tied[i]
        first_moment[i] *= 1.0 / scale
        second_moment[i] *= 1.0 / (scale * scale)


@summing
def _add_tile(weights: Floats, scale: float, buffers: Floats2D, sums: Floats) -> None:
    label_gap, odds, is_wrong = buffers[_LABEL_GAP], buffers[_ODDS], buffers[_IS_WRONG]
    first_moment, second_moment = buffers[_FIRST_MOMENT], buffers[_SECOND_MOMENT]
    error = loss = gradient = hessian = 0.0
    for i in range(len(weights)):
        max_probability = 1.0 / (1.0 + odds[i])
        mean_gap = first_moment[i] * max_probability
        error += weights[i] * is_wrong[i]
        gradient += weights[i] * (label_gap[i] - mean_gap)
        hessian += weights[i] * (second_moment[i] * max_probability - mean_gap * mean_gap)
    log1p_inplace(odds[: len(weights)])
    for i in range(len(weights)):
        loss += weights[i] * (odds[i] + scale * label_gap[i])
    sums[_ERROR], sums[_LOSS] = sums[_ERROR] + error, sums[_LOSS] + loss
    sums[_GRADIENT], sums[_HESSIAN] = sums[_GRADIENT] + gradient, sums[_HESSIAN] + hessian
