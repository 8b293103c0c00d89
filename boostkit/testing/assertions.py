"""Checks that apply both to one boosting run and to an average of several."""

from typing import Any

import numpy as np

from boostkit.contract.task import Goal
from boostkit.runtime.array_types import Floats2D
from boostkit.testing.reference_algorithms import ReferenceAlgorithm

TOLERANCE = 1e-8
# The loop clips weights at MIN_WEIGHT, so it overstates an ε or a loss below this.
NEGLIGIBLE = 1e-150
# The recorded bound is capped below the maximum float.
MAX_BOUND = 1e300


def require(condition: Any, message: str) -> None:
    """An `assert` that `python -O` keeps."""
    if not condition:
        raise AssertionError(message)


def require_valid_outputs(goal: Goal, outputs: Floats2D) -> None:
    if goal == Goal.VOTE:
        require(np.all(np.abs(outputs) == 1), "the hypothesis must output only -1 and +1")
    if goal == Goal.CLASS:
        is_one_hot = np.isin(outputs, (0, 1)).all() and np.all(outputs.sum(axis=1) == 1)
        require(is_one_hot, "the hypothesis must output 1 for one class and 0 for the others")


def require_scores(method: str, scores: Any, reference: ReferenceAlgorithm) -> None:
    low, high = reference.compute_score_range()
    scores = scores.reshape(low.shape)
    require(
        np.all((low <= scores) & (scores <= high)),
        f"{method} differs from the scores recomputed from the hypotheses and α",
    )


def require_within_bound(name: str, error: float, bound: float) -> None:
    require(
        error <= bound * (1 + TOLERANCE) + NEGLIGIBLE,
        f"{name} {error:.12g} exceeds its bound {bound:.12g}",
    )
