"""`verify` for averages of folds and blends, whose rounds come from several boosting runs.

The model does not store each run's rows, so the rounds cannot be replayed.
"""

import bisect
import math
from typing import Any

import numpy as np

from boostkit.data.targets import Targets
from boostkit.model.model import Model
from boostkit.runtime.array_types import Floats2D
from boostkit.testing.assertions import (
    MAX_BOUND,
    NEGLIGIBLE,
    TOLERANCE,
    require,
    require_scores,
    require_valid_outputs,
    require_within_bound,
)
from boostkit.testing.reference_algorithms import Discrete
from boostkit.testing.reference_losses import create_reference

# Held-out rows can make F worse than a constant by chance, but not by this many standard errors.
_MAX_STANDARD_ERRORS = 5.0


def verify_average(model: Model, X: Any, matrix: Any, targets: Targets) -> None:
    """Check `model` on the rows `X`, whose encoding is `matrix`."""
    _verify_candidates(model)
    if not model.n_rounds:
        return
    rows, reference = targets.weighted_rows, create_reference(model, targets)
    stages = model.ensemble.iter_outputs(matrix, None), model.staged_decision_function(X)
    for index, (outputs, staged_scores) in enumerate(zip(*stages, strict=True)):
        try:
            _verify_recorded_round(model, index)
            require_valid_outputs(model.algorithm_spec.goal, outputs[rows])
            reference.add_round(model.alphas[index], outputs[rows])
            require_scores("staged_decision_function", staged_scores[rows], reference)
        except AssertionError as failure:
            raise AssertionError(f"round {index + 1}: {failure}") from None
    scores = model.decision_function(X)[rows].reshape(len(targets.initial_weights), -1)
    require_scores("decision_function", scores, reference)
    _verify_loss_ratios(model)
    if isinstance(reference, Discrete):
        _verify_labels(model, X, targets, reference)
        _require_no_negative_edge(scores, reference.signs, targets)
    else:
        _require_no_negative_edge(scores, targets.values[:, None], targets)


def _verify_candidates(model: Model) -> None:
    weights = [candidate.weight for candidate in model.candidates] or [1.0]
    require(
        min(weights) >= 0 and 0 < sum(weights) < math.inf,
        f"the candidates' weights must be non-negative with a positive sum, got {weights}",
    )
    require(
        model.classes is not None or abs(sum(weights) - 1) <= TOLERANCE,
        f"the candidates' weights must sum to 1 for regression, got {weights}",
    )


def _verify_recorded_round(model: Model, index: int) -> None:
    history, alpha, error = model.history, model.alphas[index], model.history.error[index]
    require(0 < alpha < math.inf, f"α is {alpha:.12g}, but must be positive and finite")
    require(0 <= error <= 1 + TOLERANCE, f"ε is {error:.12g}, but must be in [0, 1]")
    require(history.z[index] >= 0, f"Z is {history.z[index]:.12g}, but must not be negative")
    if history.bound is not None:
        require_within_bound("train_error", history.train_error[index], history.bound[index])


def _verify_loss_ratios(model: Model) -> None:
    """Z is the ratio of a run's successive losses, so loss / Z must be an earlier round's loss."""
    if not model.is_additive:
        return
    history, power = model.history, 2 if model.algorithm == "l2" else 1
    name = "train_error" if history.bound is None else "bound"
    n_runs = model.n_averaged * (sum(candidate.weight > 0 for candidate in model.candidates) or 1)
    earlier_losses: list[float] = []
    first_rounds = []
    for index, (loss, z) in enumerate(zip(getattr(history, name), history.z, strict=True)):
        previous = loss / z ** (1 / power) if z else math.inf
        position = bisect.bisect_left(earlier_losses, previous * (1 - TOLERANCE))
        is_matched = position < bisect.bisect_right(earlier_losses, previous * (1 + TOLERANCE))
        if not (is_matched or loss <= NEGLIGIBLE or loss >= MAX_BOUND):
            first_rounds.append(index + 1)
        bisect.insort(earlier_losses, loss)
    require(
        len(first_rounds) <= n_runs,
        f"{name} and Z of rounds {first_rounds[: n_runs + 1]} continue no earlier round, but the "
        f"model has only {n_runs} boosting runs",
    )


def _verify_labels(model: Model, X: Any, targets: Targets, reference: Discrete) -> None:
    rows, calibration = targets.weighted_rows, model.calibration
    require(
        calibration is None or np.all(calibration.scale_by_round > 0),
        "calibration must have positive scales",
    )
    labels, probabilities = model.predict(X)[rows], model.predict_proba(X)[rows]
    if model.is_multi_label:
        is_wrong = np.mean(labels != reference.is_label, axis=1)
        probabilities = np.column_stack([1 - probabilities.ravel(), probabilities.ravel()])
        is_predicted = labels.reshape(-1, 1) == np.arange(2)
    else:
        is_predicted = labels[:, None] == model.classes
        is_wrong = ~is_predicted[reference.is_label]
    require(
        np.all(probabilities >= 0) and np.all(np.abs(probabilities.sum(axis=1) - 1) <= TOLERANCE),
        "predict_proba must give non-negative probabilities that sum to 1",
    )
    require(
        np.all(probabilities[is_predicted] >= probabilities.max(axis=1) - TOLERANCE),
        "predict differs from the most probable class of predict_proba",
    )
    error = float(targets.initial_weights @ is_wrong)
    low, high = reference.compute_train_error_range()
    require(
        low - TOLERANCE <= error <= high + TOLERANCE,
        f"predict has the error {error:.12g}, but the recomputed scores have {low:.12g}",
    )
    require_within_bound("the error of predict", error, reference.compute_bound())


def _require_no_negative_edge(scores: Floats2D, y: Floats2D, targets: Targets) -> None:
    weights = targets.initial_weights
    scaled = (values / (np.abs(values).max() or 1.0) for values in (scores, y))
    centered_scores, centered_y = (values - weights @ values for values in scaled)
    terms = weights * (centered_scores * centered_y).sum(axis=1)
    require(
        terms.sum() >= -_MAX_STANDARD_ERRORS * np.linalg.norm(terms) - TOLERANCE,
        "the scores are negatively correlated with y on this data",
    )
