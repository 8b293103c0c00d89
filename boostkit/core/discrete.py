"""Discrete AdaBoost (Freund and Schapire) and, for more than two classes, AdaBoost.MH."""

import math

from boostkit.contract.task import Goal
from boostkit.core import exponential_loss
from boostkit.core.initialization import initialize_classification_state
from boostkit.core.state import Algorithm, BoostingState
from boostkit.runtime.jit import jit


@jit
def compute_alpha(state: BoostingState, error: float) -> float:
    """α = learning_rate · ½ ln((1 − ε) / ε), or 0 if ε ≥ ½."""
    if error >= 0.5 - state.task.tolerance:
        return 0.0
    return state.learning_rate * 0.5 * math.log((1.0 - error) / error)


DISCRETE = Algorithm(
    name="discrete",
    goal=Goal.VOTE,
    initialize_state=initialize_classification_state,
    compute_error=exponential_loss.compute_weighted_error,
    compute_alpha=compute_alpha,
    update_weights=exponential_loss.update_weights,
    recompute_weights=exponential_loss.recompute_weights,
    compute_probabilities=exponential_loss.compute_probabilities,
    compute_bound_factor=exponential_loss.compute_bound_factor,
    supports_multi_label=True,
)
