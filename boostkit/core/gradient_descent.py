"""The rounds of a custom algorithm: gradient descent on its loss (AnyBoost, by Mason et al.).

    classification: targets y = ±1, with D ∝ −D¹ y ∂loss/∂F
    regression:     targets −∂loss/∂F, with D = D¹
    α = learning_rate · step, halved until the loss decreases

Z is the factor by which a round changes the mean loss. The functions that call the author's run
compiled if those are compiled, and otherwise interpreted; the row loops are always compiled.
"""

import math

from boostkit.core import l2, logitboost
from boostkit.core.loss_context import AlgorithmError, LossContext
from boostkit.core.state import (
    MIN_WEIGHT,
    BoostingState,
    StopReason,
    find_argmax,
    gather_outputs,
)
from boostkit.runtime.array_ops import copy_into
from boostkit.runtime.array_types import Floats
from boostkit.runtime.jit import allocating, jit, kernel
from boostkit.runtime.workspace import flattened

# How often a step is doubled, or halved, at most.
MAX_STEP_CHANGES = 100
_LENGTH_ERROR = "the algorithm's functions must return one value for each element of y"


@jit
def compute_error(state: BoostingState) -> float:
    """Return ε, as LogitBoost defines it for classes and L2Boost for regression."""
    copy_into(state.loss_context.outputs, gather_outputs(state, 0, len(state.scores)))
    if state.task.signed:
        return logitboost.compute_weighted_error(state)
    return l2.compute_unexplained_fraction(state)


@jit
def compute_alpha(state: BoostingState, error: float) -> float:
    """Return an α that decreases the loss, or 0 if there is none."""
    context = state.loss_context
    if state.is_first_round:
        return 1.0
    if state.correlation <= state.task.tolerance:
        return 0.0

    def evaluate_step(step: float) -> float:
        return _average_losses(context, context.loss(state.y, _compute_trial_scores(state, step)))

    step = 1.0
    if context.has_alpha:
        step = context.alpha(error)
        if not 0.0 <= step < math.inf:
            raise AlgorithmError("the algorithm's alpha must return a finite, non-negative number")
    else:
        if context.has_hessian:
            hessians = context.hessian(state.y, _compute_trial_scores(state, 0.0))
            step = _compute_newton_step(context, hessians)
        # A line search over powers of two, because a Newton step can be far off, or undefined.
        loss = evaluate_step(step)
        factor = 2.0 if loss <= context.mean_loss and evaluate_step(2.0 * step) < loss else 0.5
        for _ in range(MAX_STEP_CHANGES):
            next_loss = evaluate_step(factor * step)
            if loss <= context.mean_loss and not next_loss < loss:
                break
            step, loss = factor * step, next_loss
    alpha = state.learning_rate * step
    for _ in range(MAX_STEP_CHANGES):
        if evaluate_step(alpha) < context.mean_loss:
            return alpha
        alpha *= 0.5
    return 0.0


@jit
def update_weights(state: BoostingState, alpha: float) -> float:
    """Add α h to the scores, and recompute the weights or targets. Return Z."""
    context, previous_log_of_loss = state.loss_context, state.log_of_loss
    scores = _apply_step(state, alpha)
    _store_gradients(state, context.loss(state.y, scores), context.gradient(state.y, scores))
    if context.mean_loss == 0.0 and not state.task.signed:
        state.stop_reason = StopReason.PERFECT.value
    return math.exp(state.log_of_loss - previous_log_of_loss)


def recompute_weights(state: BoostingState) -> None:
    context, scores = state.loss_context, state.scores.ravel()
    # Compiled functions have a signature for read-only arrays only.
    scores.flags.writeable = False
    _store_gradients(state, context.loss(state.y, scores), context.gradient(state.y, scores))


def prepare_first_round(state: BoostingState) -> None:
    """For regression, the first hypothesis is fitted to the baseline, so that Σ α h includes it."""
    recompute_weights(state)
    if not state.task.signed:
        state.targets[:] = state.task.centre = state.baseline
        state.task.radius, state.is_first_round = 1.0, True


@jit
def _compute_trial_scores(state: BoostingState, step: float) -> Floats:
    context, scores = state.loss_context, flattened(state.scores)
    trial_scores, outputs = context.trial_scores, context.outputs
    for i in range(len(scores)):
        trial_scores[i] = (0.0 if state.is_first_round else scores[i]) + step * outputs[i]
    return trial_scores


@jit
def _apply_step(state: BoostingState, alpha: float) -> Floats:
    scores, max_abs_output = _compute_trial_scores(state, alpha), 0.0
    copy_into(flattened(state.scores), scores)
    for output in state.loss_context.outputs:
        max_abs_output = max(max_abs_output, abs(output))
    state.alpha, state.max_abs_score = alpha, state.max_abs_score + alpha * max_abs_output
    return scores


@jit
def _average_losses(context: LossContext, losses: Floats) -> float:
    if len(losses) != len(context.outputs):
        raise AlgorithmError(_LENGTH_ERROR)
    total = 0.0
    for i in range(len(losses)):
        if losses[i] < 0.0:
            raise AlgorithmError("the algorithm's loss must be non-negative; add a constant to it")
        total += context.initial_weights[i] * losses[i]
    return total


@jit
def _compute_newton_step(context: LossContext, hessians: Floats) -> float:
    """Return the Newton step along h, or 1 if the loss has no positive curvature there."""
    if len(hessians) != len(context.outputs):
        raise AlgorithmError(_LENGTH_ERROR)
    slope = curvature = 0.0
    for i in range(len(hessians)):
        weighted_output = context.initial_weights[i] * context.outputs[i]
        slope -= weighted_output * context.gradients[i]
        curvature += weighted_output * context.outputs[i] * hessians[i]
    step = slope / curvature
    return step if 0.0 < step < math.inf else 1.0


@jit
def _store_gradients(state: BoostingState, losses: Floats, gradients: Floats) -> None:
    """Set the metrics and the next round's task from the current losses and gradients."""
    context, task = state.loss_context, state.task
    context.mean_loss, max_abs_gradient = _average_losses(context, losses), MIN_WEIGHT
    if len(gradients) != len(losses):
        raise AlgorithmError(_LENGTH_ERROR)
    for i in range(len(gradients)):
        if not (math.isfinite(gradients[i]) and math.isfinite(losses[i])):
            raise AlgorithmError("the algorithm's loss or gradient returned NaN or infinity")
        context.gradients[i] = gradients[i]
        max_abs_gradient = max(max_abs_gradient, abs(gradients[i]))
    state.log_of_loss = math.log(max(context.mean_loss / context.unit_loss, MIN_WEIGHT))
    state.is_first_round = False
    if task.signed:
        _set_weights(state)
        state.train_error = _compute_train_error(state)
        return
    for row in range(len(gradients)):
        state.targets[row, 0] = -gradients[row]
    task.centre, task.radius = 0.0, max_abs_gradient
    state.max_absolute_error, state.train_error = max_abs_gradient, context.mean_loss


@allocating
def _set_weights(state: BoostingState) -> None:
    context, weights, total = state.loss_context, flattened(state.weights), 0.0
    for i in range(len(weights)):
        descent = -state.y[i] * context.gradients[i]
        if descent < 0.0:
            raise AlgorithmError(
                "the algorithm's gradient has the sign of y, but a classification loss must not "
                "increase with the margin y * score"
            )
        weights[i] = max(context.initial_weights[i] * descent, MIN_WEIGHT)
        total += weights[i]
    for i in range(len(weights)):
        weights[i] = max(weights[i] / total, MIN_WEIGHT)


@kernel
def _compute_train_error(state: BoostingState) -> float:
    task, scores, error = state.task, state.scores, 0.0
    for row in range(len(scores)):
        predicted = find_argmax(scores, row) if task.n_outputs > 1 else int(scores[row, 0] > 0.0)
        error += task.shares[row] * (predicted != task.labels[row])
    return error
