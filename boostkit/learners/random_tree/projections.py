"""Choose linear combinations of columns for the random tree to split on.

Some are ridge regressions of the targets, which for classes are Fisher's discriminants. The others
are differences of two correlated columns, in which trees cannot otherwise see the small variance.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from boostkit.contract.task import Task
from boostkit.data.table import Table, extract_submatrix
from boostkit.runtime.array_types import Floats, Floats2D, Ints

_MAX_ROWS, _MAX_SCREENED_COLUMNS, _MAX_COLUMNS, _MAX_TERMS = 3000, 2000, 100, 32
_REGRESSION_FRACTION = 0.4
# Added to the correlations at random, so that folds choose different pairs.
_PAIR_NOISE = 0.3
# Outside this range of standard deviations, a coefficient or a square could overflow.
_MIN_SCALE, _MAX_SCALE = 1e-140, 1e140


def choose_projections(
    table: Table, task: Task, n_projections: int, rng: np.random.Generator
) -> list[Floats2D]:
    """Return at most `n_projections` arrays, with a (column, coefficient, center) row per term."""
    columns = np.flatnonzero(~table.is_categorical)
    if not n_projections or len(columns) < 2:
        return []
    rows = _draw_indices(table.n_rows, _MAX_ROWS, rng)
    columns = columns[_draw_indices(len(columns), _MAX_SCREENED_COLUMNS, rng)]
    X = extract_submatrix(table, rows, columns)
    weights = task.shares[rows] / task.shares[rows].sum()
    X, centers, scales = _standardize(X.astype(np.float64, copy=False), weights)
    responses = _standardize((task.targets[rows] - task.centre) / task.radius, weights)[0]
    correlations = np.einsum("ij,ik->jk", X, responses * weights[:, None])
    usable = np.flatnonzero(scales > 0)
    ranking = np.argsort(-np.abs(correlations[usable]).max(axis=1), kind="stable")
    usable = usable[np.sort(ranking[:_MAX_COLUMNS])]
    if len(usable) < 2:
        return []
    X = X[:, usable] * np.sqrt(weights)[:, None]
    covariance, ridge = X.T @ X, len(usable) / len(rows)
    n_regressions = min(
        round(_REGRESSION_FRACTION * n_projections), len(usable) * task.n_outputs // 2
    )
    regressions = _iter_regressions(covariance, correlations[usable], ridge, rng)
    directions = [
        *itertools.islice(regressions, n_regressions),
        *itertools.islice(_iter_differences(covariance, rng), n_projections - n_regressions),
    ]
    return [
        np.column_stack([columns[terms], coefficients / scales[terms], centers[terms]])
        for indices, coefficients in directions
        for terms in [usable[indices]]
    ]


def _draw_indices(size: int, max_count: int, rng: np.random.Generator) -> Ints:
    return (
        np.sort(rng.choice(size, max_count, replace=False)) if size > max_count else np.arange(size)
    )


def _standardize(X: Floats2D, weights: Floats) -> tuple[Floats2D, Floats, Floats]:
    """Return standard scores, centers and scales. Missing values and unusable columns are 0."""
    with np.errstate(all="ignore"):
        is_present = X == X
        centers = np.einsum("ij,i->j", np.where(is_present, X, 0.0), weights)
        centers /= np.einsum("ij,i->j", is_present, weights)
        X = np.where(is_present, X - centers, 0.0)
        scales = np.sqrt(np.einsum("ij,ij,i->j", X, X, weights))
        # A constant column has a scale of the order of its center's rounding error.
        is_usable = (scales > np.maximum(_MIN_SCALE, 1e-12 * np.abs(centers))) & (
            scales < _MAX_SCALE
        )
        return np.where(is_usable, X / scales, 0.0), centers, np.where(is_usable, scales, 0.0)


def _iter_regressions(
    covariance: Floats2D, correlations: Floats2D, ridge: float, rng: np.random.Generator
) -> Iterator[tuple[Ints, Floats]]:
    """Regress each output on its best columns, then random contrasts on random columns."""
    n_columns, n_outputs = correlations.shape
    covariance = covariance + ridge * np.eye(n_columns)
    full_coefficients = np.linalg.solve(covariance, correlations)
    for output in rng.permutation(n_outputs):
        ranking = np.argsort(-np.abs(full_coefficients[:, output]), kind="stable")
        indices = np.sort(ranking[:_MAX_TERMS])
        yield (
            indices,
            np.linalg.solve(covariance[indices][:, indices], correlations[indices, output]),
        )
    while True:
        n_terms = max(2, min(round(n_columns * rng.uniform(0.3, 0.8)), _MAX_TERMS))
        indices, outputs = np.sort(rng.permutation(n_columns)[:n_terms]), rng.permutation(n_outputs)
        contrast = correlations[indices][:, outputs[:2]] @ [1.0, -1.0][:n_outputs]
        yield indices, np.linalg.solve(covariance[indices][:, indices], contrast)


def _iter_differences(
    covariance: Floats2D, rng: np.random.Generator
) -> Iterator[tuple[Ints, Floats]]:
    """Yield the difference of each pair, the most correlated first, and then each pair's sum."""
    pairs = np.column_stack(np.triu_indices(len(covariance), 1))
    correlations = covariance[pairs[:, 0], pairs[:, 1]]
    order = np.argsort(-np.abs(correlations) - _PAIR_NOISE * rng.random(len(pairs)), kind="stable")
    for sign in (-1.0, 1.0):
        for pair in order:
            yield pairs[pair], np.array([1.0, sign if correlations[pair] >= 0 else -sign])
