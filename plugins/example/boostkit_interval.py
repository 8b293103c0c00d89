"""The interval stump: one vote where low <= x <= high in one column, and the other elsewhere."""

from collections.abc import Callable

import boostkit
import numpy as np
from boostkit.kit import Floats, Floats2D, jit, midpoint

COLUMN, LOW, HIGH, VOTE = range(4)


@jit
def fit(X: Floats2D, y: Floats, weights: Floats) -> Floats:
    """The interval with the least weighted error. A missing value is outside every interval.

    The edge is vote · (2 Σ_inside w y − Σ w y), so the best interval is a maximum subarray.
    """
    signed_weights = weights * y
    total = signed_weights.sum()
    params = np.array([0.0, np.inf, -np.inf, -1.0 if total > 0 else 1.0])
    best_edge = abs(total)
    for column in range(X.shape[1]):
        values, sums = _sum_by_value(X[:, column], signed_weights)
        for vote in (1.0, -1.0):
            first, inside = 0, 0.0
            for last in range(len(values)):
                if inside < 0.0:
                    first, inside = last, 0.0
                inside += vote * sums[last]
                if 2.0 * inside - vote * total > best_edge:
                    best_edge = 2.0 * inside - vote * total
                    params[COLUMN], params[VOTE] = column, vote
                    params[LOW], params[HIGH] = _compute_bounds(values, first, last)
    return params


@jit
def _sum_by_value(column: Floats, signed_weights: Floats) -> tuple[Floats, Floats]:
    """Return the column's sorted distinct values, and the sum of `signed_weights` for each."""
    values, sums, n_distinct = np.empty(len(column)), np.zeros(len(column)), 0
    for row in np.argsort(column):
        if np.isnan(column[row]):
            continue
        if n_distinct == 0 or column[row] != values[n_distinct - 1]:
            values[n_distinct] = column[row]
            n_distinct += 1
        sums[n_distinct - 1] += signed_weights[row]
    return values[:n_distinct], sums[:n_distinct]


@jit
def _compute_bounds(values: Floats, first: int, last: int) -> tuple[float, float]:
    """Return midpoints to the neighboring values; `low` is mirrored to exclude the lower one."""
    low = -midpoint(-values[first], -values[first - 1]) if first else -np.inf
    high = midpoint(values[last], values[last + 1]) if last + 1 < len(values) else np.inf
    return low, high


@jit
def predict(params: Floats, X: Floats2D) -> Floats:
    votes = np.empty(len(X))
    for row in range(len(X)):
        is_inside = params[LOW] <= X[row, int(params[COLUMN])] <= params[HIGH]
        votes[row] = params[VOTE] if is_inside else -params[VOTE]
    return votes


def interval_stump() -> boostkit.WeakLearner:
    return boostkit.WeakLearner(
        fit=fit,
        predict=predict,
        # As text, because an open end is infinite and JSON has no such number.
        to_json=lambda params: [str(number) for number in params],
        from_json=lambda texts: np.array([float(text) for text in texts]).reshape(4),
    )


@boostkit.hookimpl
def boostkit_learners() -> dict[str, Callable[..., boostkit.WeakLearner]]:
    return {"interval_stump": interval_stump}
