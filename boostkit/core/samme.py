"""SAMME (Zhu, Zou, Rosset and Hastie): each hypothesis predicts one of K > 2 classes."""

import math

from boostkit.contract.task import Goal
from boostkit.core.discrete import DISCRETE
from boostkit.core.link_functions import compute_multiclass_probabilities
from boostkit.core.state import BoostingState
from boostkit.runtime.array_types import Floats2D
from boostkit.runtime.jit import jit


@jit
def compute_alpha(state: BoostingState, error: float) -> float:
    """α = learning_rate · ½ (ln((1 − ε) / ε) + ln(K − 1)), or 0 if ε ≥ 1 − 1/K."""
    n_classes = state.task.n_outputs
    if error >= 1.0 - 1.0 / n_classes - state.task.tolerance:
        return 0.0
    return state.learning_rate * 0.5 * (math.log((1.0 - error) / error) + math.log(n_classes - 1))


def compute_probabilities(scores: Floats2D) -> Floats2D:
    """P(class k) ∝ exp(2 F_k), which minimizes the expected loss."""
    return compute_multiclass_probabilities(scores, 2.0, 0.0, False)


def compute_bound_factor(n_classes: int) -> float:
    """A misclassified row's label has at most half of Σ α, so its loss is at least 1."""
    return 1.0


SAMME = DISCRETE._replace(
    name="samme",
    goal=Goal.CLASS,
    binary_equivalent=DISCRETE,
    supports_allreduce=False,
    supports_multi_label=False,
    compute_alpha=compute_alpha,
    compute_probabilities=compute_probabilities,
    compute_bound_factor=compute_bound_factor,
)
