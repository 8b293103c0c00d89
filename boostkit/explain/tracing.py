"""A step-by-step trace of discrete AdaBoost with stumps, for small datasets."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from boostkit.data.schema import OTHER_CODE, Schema
from boostkit.data.table import Table
from boostkit.data.targets import validate_targets
from boostkit.data.validation import require_aligned_index
from boostkit.explain.trace_report import CandidateHypothesis, Trace, TracedRound
from boostkit.inputs.conversion import prepare_training_data
from boostkit.runtime.array_types import Floats, Floats2D
from boostkit.runtime.jit import get_python_function
from boostkit.runtime.limits import require_integer
from boostkit.splits.threshold_selection import midpoint
from boostkit.training.fit import fit
from boostkit.trees.nodes import Constant, Stump

# Rows × columns × rounds: about the number of lines that a trace prints.
MAX_TRACED_CELLS = 200_000
_TIE_TOLERANCE = 1e-12
# The subsets of n categories hold n² / 2 in total, so a larger column lists only its best subset.
_MAX_ENUMERATED_CATEGORIES = 255


def trace(
    X: Any,
    y: Any,
    n_rounds: int = 3,
    *,
    learning_rate: float = 1.0,
    categorical: Any = None,
    sample_weight: Any = None,
) -> Trace:
    """Fit discrete AdaBoost with stumps to two classes, and record every step.

    Args:
        X: The feature matrix.
        y: The labels, of exactly two classes.
        n_rounds: The maximum number of rounds.
        learning_rate: The factor applied to each α, as in `fit`.
        categorical: The categorical columns, as in `fit`.
        sample_weight: The sample weights, as in `fit`.

    Returns:
        Each round's candidates, selected hypothesis and updated weights.

    Raises:
        ValueError: If `y` does not have two classes, or rows × columns × `n_rounds` exceeds
            200,000.
    """
    require_integer("n_rounds", n_rounds, 0, MAX_TRACED_CELLS)
    require_aligned_index(X, y, sample_weight)
    create_targets = functools.partial(validate_targets, y, sample_weight, regression=False)
    matrix, schema, targets = prepare_training_data(X, categorical, create_targets)
    if targets.is_multi_label:
        raise ValueError("trace requires two classes, but y is multi-label; pass one column")
    if targets.n_classes != 2:
        raise ValueError(f"trace requires two classes, but y has {targets.n_classes}")
    if (size := matrix.shape[0] * matrix.shape[1] * max(n_rounds, 1)) > MAX_TRACED_CELLS:
        raise ValueError(
            f"trace is for small data, but rows × columns × n_rounds is {size:,}, more than "
            f"{MAX_TRACED_CELLS:,}; reduce X or n_rounds, or use model.history"
        )
    model = fit(
        X,
        y,
        n_rounds=n_rounds,
        learning_rate=learning_rate,
        categorical=categorical,
        sample_weight=sample_weight,
    )
    dense, signs = Table(matrix, schema).to_dense(), np.where(targets.labels == 1, 1.0, -1.0)
    rows = targets.weighted_rows
    weights = [model[:count].weights(X, y, sample_weight) for count in range(model.n_rounds + 1)]
    rounds = tuple(
        TracedRound(
            tuple(_iter_candidates(dense, schema, signs * weights[index][rows])),
            hypothesis,
            float(model.history.error[index]),
            float(model.alphas[index]),
            float(model.history.z[index]),
            weights[index + 1],
        )
        for index, hypothesis in enumerate(model.hypotheses)
    )
    has_other = (dense == OTHER_CODE).any(axis=0) & schema.is_unordered
    return Trace(
        rounds,
        model,
        bool(np.isnan(dense).any()),
        schema,
        tuple(has_other.tolist()),
        labels=np.ravel(y),
        scores=model.decision_function(X),
        predictions=model.predict(X),
    )


def _iter_candidates(
    dense: Floats2D, schema: Schema, signed_weights: Floats
) -> Iterator[CandidateHypothesis]:
    """Yield every candidate. Its edge is Σ signed_weights · h, and its error is (1 − edge) / 2."""
    total = float(signed_weights.sum())
    for feature, column in enumerate(dense.T):
        is_missing = np.isnan(column)
        values, inverse = np.unique(column[~is_missing], return_inverse=True)
        sums = np.bincount(inverse, signed_weights[~is_missing])
        if schema.is_unordered[feature]:
            # The optimal subset is a prefix of the categories in this order.
            order = np.argsort(sums, kind="stable")
            values, sums = values[order], sums[order]
        edges = 2 * sums.cumsum()[: None if is_missing.any() else -1] - total
        with_missing = edges + 2 * signed_weights[is_missing].sum()
        missing_left = np.abs(with_missing) > np.abs(edges) + _TIE_TOLERANCE
        missing_left[len(values) - 1 :] = False
        edges = np.where(missing_left, with_missing, edges)
        is_truncated = schema.is_categorical[feature] and len(values) > _MAX_ENUMERATED_CATEGORIES
        for index in [int(np.abs(edges).argmax())] if is_truncated else range(len(edges)):
            vote = 1.0 if edges[index] > 0 else -1.0
            stump = Stump(feature, None, vote, -vote, bool(missing_left[index]))
            stump = _set_split(stump, schema, values, index + 1)
            yield CandidateHypothesis(stump, max(1 - abs(float(edges[index])), 0) / 2)
    yield CandidateHypothesis(Constant(1.0 if total > 0 else -1.0), (1 - abs(total)) / 2)


def _set_split(stump: Stump, schema: Schema, values: Floats, n_left: int) -> Stump:
    """Return a copy of `stump` that sends the first `n_left` of its column's `values` left."""
    assert stump.feature is not None
    if stump.feature not in schema.categories:
        pair = values[n_left - 1 : n_left + 1].tolist()
        threshold = get_python_function(midpoint)(*pair) if len(pair) == 2 else math.inf
        return replace(stump, threshold=threshold)
    codes, known = values[:n_left].astype(np.int64).tolist(), schema.categories[stump.feature]
    if stump.feature in schema.ordered:
        left, other_left = known[: codes[-1] + 1], stump.missing_left
    else:
        left = tuple(known[code] for code in codes if code != OTHER_CODE)
        other_left = OTHER_CODE in codes
    right = tuple(itertools.filterfalse(set(left).__contains__, known)) if other_left else None
    return replace(stump, categories=left, other_left=other_left, right_categories=right)
