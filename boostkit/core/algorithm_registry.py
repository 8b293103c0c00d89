"""The plugin that provides the built-in algorithms, and any algorithm's initial state."""

from boostkit.contract.hookspecs import hookimpl
from boostkit.core.discrete import DISCRETE
from boostkit.core.l2 import L2
from boostkit.core.logitboost import LOGIT
from boostkit.core.r2 import R2
from boostkit.core.real_gentle import GENTLE, REAL
from boostkit.core.samme import SAMME
from boostkit.core.state import Algorithm, BoostingState
from boostkit.data.targets import Targets
from boostkit.runtime.thread_pool import Team

BUILTIN_ALGORITHMS = {
    algorithm.name: algorithm for algorithm in (DISCRETE, SAMME, REAL, GENTLE, LOGIT, L2, R2)
}


@hookimpl
def boostkit_algorithms() -> dict[str, Algorithm]:
    return BUILTIN_ALGORITHMS


def get_output_count(n_classes: int, is_multi_label: bool) -> int:
    """Return the number of score columns: 1 for regression or two classes, else `n_classes`."""
    return n_classes if n_classes > 2 or is_multi_label else 1


def create_initial_state(
    algorithm: Algorithm, targets: Targets, learning_rate: float, loss: str | None, team: Team
) -> BoostingState:
    """Return the state before the first round. `loss` is one of `algorithm.losses`, or None."""
    state = algorithm.initialize_state(algorithm.goal, targets, team)
    state.learning_rate = learning_rate
    state.loss_index = algorithm.losses.index(loss) if loss else 0
    if algorithm.is_additive and algorithm.compute_baseline is not None:
        state.scores[:] = state.baseline = algorithm.compute_baseline(targets, team)
    if algorithm.prepare_first_round is not None:
        algorithm.prepare_first_round(state)
    return state
