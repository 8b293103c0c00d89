"""Find the training rows with the highest boosting weights, which often are mislabeled."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from boostkit.data.validation import require_aligned_index
from boostkit.model.errors import require_model
from boostkit.model.model import Model
from boostkit.runtime.array_types import Floats, Ints
from boostkit.runtime.limits import MAX_ROWS, require_integer


class HighWeightRows(NamedTuple):
    """The result of `heaviest_rows`.

    Attributes:
        rows: Row indices into X, in order of decreasing weight.
        weights: Each of those rows' fraction of the total weight.
    """

    rows: Ints
    weights: Floats


def heaviest_rows(
    model: Model, X: Any, y: Any, n: int = 10, sample_weight: Any = None
) -> HighWeightRows:
    """Find the `n` rows with the highest weight after the last round.

    The weights of LogitBoost, L2Boost and custom algorithms saturate or are constant, so for them
    it ranks rows by their fraction of the loss. Under the exponential loss, the two are equal.

    Args:
        model: A fitted model.
        X: The feature matrix, with the model's columns.
        y: The labels of `X`.
        n: The maximum number of rows to return. Rows of zero weight are never returned.
        sample_weight: The sample weights, as passed to `fit`.

    Returns:
        The row indices and their normalized weights.
    """
    require_model(model)
    require_integer("n", n, 0, MAX_ROWS)
    if (compute_losses := model.algorithm_spec.compute_row_losses) is not None:
        weights = _compute_loss_fractions(compute_losses, model, X, y, sample_weight)
    else:
        weights = model.weights(X, y, sample_weight)
    weights = weights.reshape(len(weights), -1).sum(axis=1)
    rows = np.argsort(-weights, kind="stable")[: min(n, int(np.count_nonzero(weights)))]
    return HighWeightRows(rows, weights[rows])


def _compute_loss_fractions(
    compute_losses: Callable[..., Floats], model: Model, X: Any, y: Any, sample_weight: Any
) -> Floats:
    require_aligned_index(X, y, sample_weight)
    scores = model.decision_function(X).reshape(-1, model.ensemble.n_outputs)
    targets, losses = model.validate_targets(y, sample_weight, len(scores)), np.zeros(len(scores))
    rows = targets.weighted_rows
    losses[rows] = targets.initial_weights * compute_losses(scores[rows], targets)
    return losses / (losses.sum() or 1.0)
