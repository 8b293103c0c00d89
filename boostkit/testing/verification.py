"""`verify`: compare a model's recorded metrics with a reference implementation."""

import math
from typing import Any

import numpy as np

from boostkit.data.targets import Targets
from boostkit.data.validation import require_aligned_index
from boostkit.inputs.conversion import prepare_prediction_data, prepare_training_data
from boostkit.model.errors import require_model
from boostkit.model.model import Model
from boostkit.runtime.array_types import Floats, Floats2D
from boostkit.testing.assertions import (
    MAX_BOUND,
    NEGLIGIBLE,
    TOLERANCE,
    require,
    require_scores,
    require_valid_outputs,
    require_within_bound,
)
from boostkit.testing.average_verification import verify_average
from boostkit.testing.reference_algorithms import ReferenceAlgorithm, RoundMetrics
from boostkit.testing.reference_losses import L2, CustomClassifier, create_reference
from boostkit.training.dataset import Dataset, reject_dataset_arguments
from boostkit.training.splitting import sample_validation_rows

_LEARNING_RATE_RANGE = 0.0, 2.0


def verify(model: Model, X: Any, y: Any = None, sample_weight: Any = None) -> None:
    """Recompute every ε, α, Z, training error and bound from the model's hypotheses.

    The rounds of an average of folds or a blend cannot be replayed, so its recorded metrics and its
    predictions are checked for consistency instead.

    Args:
        model: a fitted model.
        X: the features that the model was fitted on, or the `Dataset`. Rows that `fit` held out
            for `validation_fraction` are held out again.
        y: the labels or regression targets that it was fitted on.
        sample_weight: the sample weights of the fit. The model stores its class weights.

    Raises:
        AssertionError: naming the first round and metric that differ.
        TypeError: if `model` is not a boostkit model.
    """
    require_model(model)
    if isinstance(X, Dataset):
        reject_dataset_arguments(y=y, sample_weight=sample_weight)
        X, y, sample_weight = X._decode_rows()
    require_aligned_index(X, y, sample_weight)
    matrix = prepare_prediction_data(X, model.schema)
    targets = model.validate_targets(y, sample_weight, matrix.shape[0])
    if model.validation_split is not None:
        sample_weight = _exclude_validation_rows(model, X, targets, *model.validation_split)
        targets = model.validate_targets(y, sample_weight, matrix.shape[0])
    rows = targets.weighted_rows
    _require_complete_history(model)
    with np.errstate(divide="ignore", over="ignore", under="ignore"):
        if model.is_average:
            verify_average(model, X, matrix, targets)
            return
        reference = create_reference(model, targets)
        if isinstance(reference, L2):
            require(
                reference.is_baseline_optimal(),
                f"baseline is {model.baseline:.12g}, which does not minimize the loss on this data",
            )
        for index, outputs in enumerate(model.ensemble.iter_outputs(matrix, None)):
            try:
                _verify_round(model, index, outputs[rows], reference)
            except AssertionError as failure:
                raise AssertionError(f"round {index + 1}: {failure}") from None
        if model.n_rounds:
            scores = model.decision_function(X)[rows].reshape(-1, model.ensemble.n_outputs)
            require_scores("decision_function", scores, reference)
            if isinstance(reference, CustomClassifier):
                # Where a gradient reaches 0, the weights depend on the last digits of the scores.
                reference.scores = scores
        expected = np.exp(reference.compute_log_weights())
    weights = model.weights(X, y, sample_weight)[rows].reshape(expected.shape)
    require(
        weights.min() >= 0 and np.abs(weights - expected).sum() <= TOLERANCE,
        "model.weights differs from the normalized weights recomputed from the rounds",
    )


def _exclude_validation_rows(
    model: Model, X: Any, targets: Targets, fraction: float, seed: int
) -> Floats:
    """Return the sample weights of the fit, with 0 for the rows that it held out."""
    # The split depends on the encoding of the fit, and the model's categories are pruned.
    categorical = [model.feature_names[index] for index in model.schema.categories] or None
    matrix = prepare_training_data(X, categorical, lambda _: targets)[0]
    weights = np.zeros(targets.n_input_rows)
    is_held_out = sample_validation_rows(matrix, targets, fraction, seed)
    weights[targets.weighted_rows] = targets.sample_weight * ~is_held_out
    return weights


def _require_complete_history(model: Model) -> None:
    for name in ("error", "z", "train_error", *([] if model.classes is None else ["bound"])):
        values = getattr(model.history, name)
        require(
            np.shape(values) == (model.n_rounds,),
            f"history.{name} must have one entry for each of the {model.n_rounds} rounds, "
            f"got shape {np.shape(values)}",
        )


def _require_close(name: str, recorded: float, low: float, high: float | None = None) -> None:
    high = low if high is None else high
    require(
        low * (1 - TOLERANCE) - NEGLIGIBLE <= recorded <= high * (1 + TOLERANCE) + NEGLIGIBLE,
        f"{name} is {recorded:.12g} in the model, but {low:.12g} on this data",
    )


def _verify_round(
    model: Model, index: int, outputs: Floats2D, reference: ReferenceAlgorithm
) -> None:
    history, alpha = model.history, model.alphas[index]
    require_valid_outputs(model.algorithm_spec.goal, outputs)
    expected = reference.compute_metrics(outputs)
    error, error_tolerance = math.exp(expected.log_error), reference.error_tolerance
    if not abs(history.error[index] - error) < error_tolerance:
        _require_close("ε", history.error[index], error)
    is_last = index == model.n_rounds - 1
    # A fit may be resumed at another rate, and the model stores only the latest.
    rates = _LEARNING_RATE_RANGE
    if is_last and 0 < expected.alpha < math.inf:
        low, high = reference.compute_step_range(model.learning_rate * expected.alpha, outputs)
        rates = low / expected.alpha, high / expected.alpha
    claims_perfect = is_last and model.stop_reason == "perfect"
    claims_dominant = claims_perfect and not isinstance(reference, L2)
    _verify_alpha(alpha, expected, rates, reference.max_abs_score, claims_dominant)

    previous_log_of_loss = reference.compute_log_of_loss()
    reference.add_round(alpha, outputs)
    if claims_perfect and isinstance(reference, L2):
        require(reference.is_exact(), 'stop_reason is "perfect", but the residuals are not 0')
    _require_close(
        "Z", history.z[index], np.exp(reference.compute_log_of_loss() - previous_log_of_loss)
    )
    minimum, maximum = reference.compute_train_error_range()
    _require_close("train_error", history.train_error[index], minimum, maximum)
    if (bound := reference.compute_bound()) is not None and history.bound is not None:
        _require_close("bound", min(history.bound[index], MAX_BOUND), min(bound, MAX_BOUND))
        require_within_bound("train_error", history.train_error[index], bound)


def _verify_alpha(
    alpha: float,
    expected: RoundMetrics,
    rates: tuple[float, float],
    max_abs_score: float,
    claims_perfect: bool,
) -> None:
    require(0 < alpha < math.inf, f"α is {alpha:.12g}, but must be positive and finite")
    is_dominant = alpha * expected.min_margin > max_abs_score
    if claims_perfect or expected.alpha == math.inf:
        require(expected.min_margin > 0, 'stop_reason is "perfect", but the hypothesis is not')
        require(is_dominant, f"α is {alpha:.12g}, too small to outweigh the earlier rounds")
    elif not is_dominant:
        minimum, maximum = (rate * expected.alpha for rate in rates)
        tolerance = TOLERANCE * max(alpha, 1.0)
        is_clipped = expected.log_error < math.log(NEGLIGIBLE) and expected.min_margin <= 0
        require(
            alpha <= maximum + tolerance and (is_clipped or alpha >= minimum - tolerance),
            f"α is {alpha:.12g} in the model, but {maximum:.12g} on this data at learning rate "
            f"{rates[1]:g}",
        )
