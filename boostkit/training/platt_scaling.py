"""Fit a `Calibration` to rows that the model was not trained on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boostkit.core.calibration import Calibration
from boostkit.core.logistic_terms import differentiate_binary_log_sum_exp
from boostkit.data.duplicate_rows import Hashes
from boostkit.data.targets import Targets
from boostkit.model.model import Model
from boostkit.runtime.array_types import Flags, Floats, Floats2D, Ints
from boostkit.runtime.thread_pool import Team, allreduce_sum
from boostkit.training.held_out import HeldOutRows

# Overfitting grows with rounds per row, so a fit of this fraction of the rounds on this fraction of
# the rows needs about the same scale as the whole. On a large table, half is close enough.
_SMALL_TABLE_FRACTION, _LARGE_TABLE_FRACTION, _LARGE_TABLE_ROWS = 0.8, 0.5, 10_000
# The few parameters need only this many of the other rows.
_MIN_HOLDOUT_ROWS, _HOLDOUT_FRACTION = 4096, 0.05
# The parameters are fitted after 1, 4, 16, ... rounds, and after the last.
_ROUND_RATIO = 4
# A resumed model keeps its calibration until its rounds have grown by this factor, so that
# resuming many times does not repeat the second fit each time.
_MAX_ROUND_GROWTH = 1.2
_MAX_NEWTON_STEPS = 100
# In nats over all rows: far below the sampling error of the parameters.
_MIN_LOSS_DECREASE = 1e-3
_MIN_RELATIVE_SCALE = 1e-6


def needs_holdout(model: Model) -> bool:
    """Return whether `model`, fitted without an `eval_set`, is calibrated on an internal split."""
    is_default = model.learner.name == "tree" or model.calibration is not None
    is_requested = is_default if model.calibrate is None else model.calibrate
    return is_requested and model.classes is not None and model.n_rounds > 0


def calibrate_on_rows(models: Sequence[Model], rows: HeldOutRows) -> Calibration | None:
    """Return the calibration of held-out `rows`, each scored by the model of its fold."""
    n_rounds = max(model.n_rounds for model in models)
    if models[0].calibrate is False or models[0].classes is None or n_rounds == 0:
        return None
    rounds = _select_rounds(n_rounds)
    return Calibration(rounds, *_fit_parameters(models, rounds, rows))


def calibrate_on_holdout(
    model: Model,
    targets: Targets,
    fit_rows: Callable[[Flags, int], Model],
    get_rows: Callable[[Flags], Any],
    hash_rows: Callable[[], Hashes | None],
    seed: int,
    team: Team,
) -> Model:
    """Return `model` with the calibration of a second fit that holds out some training rows.

    Args:
        fit_rows: fits that many rounds, with the options of `model`, on the rows of a mask.
        get_rows: returns the matrix of the rows of a mask.
        hash_rows: returns hashes that keep the copies of a row on one side, or None.
    """
    if not needs_holdout(model):
        return replace(model, calibration=None)
    if model.calibration and model.n_rounds <= _MAX_ROUND_GROWTH * model.calibration.rounds[-1]:
        return model
    is_large = targets.total_rows >= _LARGE_TABLE_ROWS
    fraction = _LARGE_TABLE_FRACTION if is_large else _SMALL_TABLE_FRACTION
    row_hashes = hash_rows()
    is_unused = targets.sample_stratified(1.0 - fraction, seed, row_hashes)
    # With the same seed, the smaller sample is part of the larger.
    max_rows = max(_MIN_HOLDOUT_ROWS, _HOLDOUT_FRACTION * targets.total_rows)
    is_sampled = targets.sample_stratified(max_rows / targets.total_rows, seed, row_hashes)
    is_held_out = is_unused & is_sampled
    held_out = targets.select_rows(is_held_out, team)
    labels = held_out.flatten_labels().labels
    class_sizes = np.bincount(labels, minlength=targets.n_classes).astype(np.float64)
    allreduce_sum(team, class_sizes)
    rounds = _select_rounds(model.n_rounds)
    holdout_rounds = np.ceil(fraction * rounds).astype(np.int64)
    if np.count_nonzero(class_sizes) < 2:
        return replace(model, calibration=None)
    if (holdout_model := fit_rows(~is_unused, int(holdout_rounds[-1]))).n_rounds == 0:
        return replace(model, calibration=None)
    matrix, holdout_rounds = (
        get_rows(is_held_out),
        np.minimum(holdout_rounds, holdout_model.n_rounds),
    )
    rows = HeldOutRows(holdout_model, matrix, held_out, team)
    scales, offsets = _fit_parameters([holdout_model], holdout_rounds, rows)
    # On fewer rows a hypothesis may be perfect or nearly so, and its α then inflates F.
    ratios = np.cumsum(holdout_model.ensemble.compute_max_abs_terms(matrix))[holdout_rounds - 1]
    ratios /= np.cumsum(model.ensemble.compute_max_abs_terms(matrix))[rounds - 1]
    is_perfect = "perfect" in (holdout_model.stop_reason, model.stop_reason)
    scales *= ratios if is_perfect else np.maximum(ratios, 1.0)
    return replace(model, calibration=Calibration(rounds, scales, offsets))


def _select_rounds(n_rounds: int) -> Ints:
    powers = _ROUND_RATIO ** np.arange(n_rounds.bit_length() // 2 + 1)
    return np.append(powers[powers < n_rounds], n_rounds)


def _fit_parameters(
    models: Sequence[Model], rounds: Ints, rows: HeldOutRows
) -> tuple[Floats, Floats2D]:
    """Return the scale and the offsets after each of these numbers of rounds."""
    stages = rows.replay_scores([model.ensemble for model in models], rounds)
    fitted = [fit_platt_parameters(scores, rows.targets, rows.team) for scores in stages]
    scales, offsets = zip(*fitted, strict=True)
    return np.array(scales), np.array(offsets)


def fit_platt_parameters(scores: Floats2D, targets: Targets, team: Team) -> tuple[float, Floats]:
    """Return the scale and the offsets that minimize the regularized log loss, by Newton's method.

    As in Platt's method the labels are smoothed, so that separable rows give a finite scale. Each
    offset has a standard normal prior, and all stay 0 if some class has no row.
    """
    targets, scores = targets.flatten_labels(), targets.flatten_scores(scores)
    n_classes, weights = targets.n_classes, targets.initial_weights
    differentiate: Any = _differentiate_log_sum_exp
    if n_classes == 2:
        # The scores of the two classes are −F / 2 and F / 2.
        by_class, differentiate = scores[:, 0], differentiate_binary_log_sum_exp
        weighted = weights * by_class
        squares = 0.5 * np.einsum("i,i", weighted, by_class)
        label_sum = np.einsum("i,i", weighted, targets.labels - 0.5)
    else:
        by_class = scores.T.copy()
        by_class -= by_class.mean(axis=0)
        squares = np.einsum("ki,ki,i", by_class, by_class, weights)
        label_sum = np.einsum("i,i", by_class[targets.labels, np.arange(len(weights))], weights)
    class_weights = np.bincount(targets.labels, weights, n_classes)
    sums = np.append(class_weights, [np.einsum("i,i", weights, weights), squares])
    allreduce_sum(team, sums)
    row_count, score_unit = 1.0 / sums[-2], float(np.sqrt(sums[-1])) or 1.0
    by_class = by_class / score_unit
    # Every class gets `other_share` of a row's weight, and the row's label `label_excess` more.
    smoothing = 1.0 / (row_count + 2.0)
    other_share = smoothing / (n_classes - 1)
    label_excess = 1.0 - smoothing - other_share
    target_sums = label_excess * np.append(label_sum / score_unit, class_weights)
    target_sums[1:] += other_share * class_weights.sum()
    precision = np.append(1e-12, np.full(n_classes, 1.0 / row_count))

    def compute_objective(parameters: Floats) -> tuple[float, Floats, Floats2D]:
        loss, gradient, hessian = differentiate(by_class, weights, parameters)
        packed = np.concatenate(
            [[loss - parameters @ target_sums], gradient - target_sums, hessian.ravel()]
        )
        allreduce_sum(team, packed)
        penalty, size = precision * parameters, len(parameters)
        hessian = packed[1 + size :].reshape(size, size) + np.diag(precision)
        return packed[0] + 0.5 * penalty @ parameters, packed[1 : 1 + size] + penalty, hessian

    parameters = np.append(1.0, np.zeros(n_classes))
    is_free = np.full(1 + n_classes, sums[:-2].all())
    loss, gradient, hessian = compute_objective(parameters)
    step_size = 1.0
    for _ in range(_MAX_NEWTON_STEPS):
        is_free[0] = parameters[0] > _MIN_RELATIVE_SCALE or gradient[0] < 0.0
        step = np.zeros(len(parameters))
        step[is_free] = np.linalg.solve(hessian[is_free][:, is_free], gradient[is_free])
        if step_size * (step @ gradient) * row_count < _MIN_LOSS_DECREASE:
            break
        candidate = parameters - step_size * step
        candidate[0] = max(candidate[0], _MIN_RELATIVE_SCALE)
        if (objective := compute_objective(candidate))[0] < loss:
            parameters, (loss, gradient, hessian), step_size = candidate, objective, 1.0
        else:
            step_size /= 4.0
    offsets = parameters[1:]
    return parameters[0] / score_unit, np.diff(offsets) if n_classes == 2 else offsets


def _differentiate_log_sum_exp(
    scores: Floats2D, weights: Floats, parameters: Floats
) -> tuple[float, Floats, Floats2D]:
    """Return Σ weight · ln Σ exp(scale · scores + offsets), its gradient and its Hessian.

    `scores` is (K, n), and `parameters` holds the scale and then the K offsets.
    """
    p = parameters[0] * scores + parameters[1:, None]
    max_logits = p.max(axis=0)
    normalizers = np.exp(p - max_logits, out=p).sum(axis=0)
    p /= normalizers
    weighted, mean_scores = p * weights, np.einsum("ki,ki->i", p, scores)
    centered, class_weights = scores - mean_scores, weighted.sum(axis=1)
    covariances = weighted * centered
    hessian = np.empty((len(parameters), len(parameters)))
    hessian[0, 0] = np.einsum("ki,ki->", covariances, centered)
    hessian[0, 1:] = hessian[1:, 0] = covariances.sum(axis=1)
    hessian[1:, 1:] = np.diag(class_weights) - weighted @ p.T
    value = (weights * (max_logits + np.log(normalizers))).sum()
    return value, np.append((weights * mean_scores).sum(), class_weights), hessian
