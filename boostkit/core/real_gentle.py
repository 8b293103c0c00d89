"""Real AdaBoost (Schapire and Singer) and Gentle AdaBoost (Friedman, Hastie and Tibshirani).

Both use real-valued hypotheses: half the log odds, or the weighted mean of y.
"""

from boostkit.contract.task import Goal
from boostkit.core.discrete import DISCRETE
from boostkit.core.state import BoostingState
from boostkit.runtime.jit import jit


@jit
def compute_alpha(state: BoostingState, error: float) -> float:
    """α = learning_rate, if Σ D y h(x), which is about the square of the edge, is positive."""
    return state.learning_rate if state.correlation > state.task.tolerance**2 else 0.0


REAL = DISCRETE._replace(name="real", goal=Goal.CONFIDENCE, compute_alpha=compute_alpha)
GENTLE = DISCRETE._replace(name="gentle", goal=Goal.MEAN, compute_alpha=compute_alpha)
