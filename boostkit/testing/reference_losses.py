"""Reference implementations of L2Boost and of custom algorithms, in NumPy."""

import math

import numpy as np

from boostkit.core.gradient_descent import MAX_STEP_CHANGES
from boostkit.core.loss_context import LossFunctions
from boostkit.core.state import MIN_WEIGHT
from boostkit.data.targets import Targets
from boostkit.model.model import Model
from boostkit.runtime.array_types import Floats, Floats2D
from boostkit.testing.reference_algorithms import (
    REFERENCE_ALGORITHMS,
    TIE_TOLERANCE,
    ConfidenceRated,
    ReferenceAlgorithm,
    RoundMetrics,
    logsumexp,
)


class LossSurface:
    """A custom algorithm's mean loss as a function of the scores, and the steps that it allows."""

    def __init__(self, functions: LossFunctions, y: Floats2D, weights: Floats2D) -> None:
        self.functions, self.y, self.weights = functions, y.ravel(), weights.ravel()

    def compute_loss(self, scores: Floats2D) -> float:
        return float(self.weights @ self.functions.loss(self.y, scores.ravel()))

    def compute_gradients(self, scores: Floats2D) -> Floats2D:
        return self.functions.gradient(self.y, scores.ravel()).reshape(scores.shape)

    def compute_step_range(self, scores: Floats2D, outputs: Floats2D, error: float) -> Floats:
        """Return the range of the step before the learning rate, over all ways to break ties."""
        if self.functions.alpha is not None:
            return np.full(2, self.functions.alpha(max(error, MIN_WEIGHT)))
        start = 1.0
        if self.functions.hessian is not None:
            hessians = self.functions.hessian(self.y, scores.ravel())
            slope = self.weights @ (self.compute_gradients(scores) * outputs).ravel()
            with np.errstate(invalid="ignore"):
                newton_step = -slope / (self.weights @ (hessians * outputs.ravel() ** 2))
            start = float(newton_step) if 0 < newton_step < math.inf else 1.0
        steps = start * 2.0 ** np.arange(-MAX_STEP_CHANGES - 1, MAX_STEP_CHANGES + 2)
        losses = np.array([self.compute_loss(scores + step * outputs) for step in steps])
        losses[np.isnan(losses)] = math.inf
        padded = np.pad(losses, 1, constant_values=math.inf)
        ceiling = np.minimum(np.minimum(padded[:-2], padded[2:]), self.compute_loss(scores))
        local_minima = steps[losses <= ceiling * (1 + TIE_TOLERANCE)]
        return local_minima[[0, -1]] if len(local_minima) else steps[[0, 0]]

    def halve_steps(
        self, steps: Floats, scores: Floats2D, outputs: Floats2D
    ) -> tuple[float, float]:
        """Halve each end of a range of α until the loss decreases: surely, and possibly."""
        loss, (low, high) = self.compute_loss(scores), steps
        for _ in range(MAX_STEP_CHANGES):
            if self.compute_loss(scores + low * outputs) < loss * (1 - TIE_TOLERANCE):
                break
            low /= 2
        is_unique = steps[0] == steps[1]
        while is_unique and self.compute_loss(scores + high * outputs) > loss * (1 + TIE_TOLERANCE):
            high /= 2
        return low, high


class CustomClassifier(ConfidenceRated):
    def __init__(self, model: Model, targets: Targets) -> None:
        super().__init__(model, targets)
        assert model.algorithm_spec.loss_functions is not None
        functions, weights = model.algorithm_spec.loss_functions, np.exp(self.log_initial_weights)
        self.surface, self.learning_rate = (
            LossSurface(functions, self.signs, weights),
            model.learning_rate,
        )
        self.unit_loss = functions.loss(np.array([-1.0, 1.0]), np.zeros(2)).min()
        self.steps = np.ones(2)

    def compute_log_weights(self) -> Floats2D:
        descents = -self.signs * self.surface.compute_gradients(self.scores)
        logs = np.log(np.maximum(np.exp(self.log_initial_weights) * descents, MIN_WEIGHT))
        return logs - logsumexp(logs)

    def compute_alpha(self, log_error: float, outputs: Floats2D) -> float:
        self.steps = self.surface.compute_step_range(self.scores, outputs, math.exp(log_error))
        return self.steps[1] if self.has_edge(self.signs, outputs) else 0.0

    def compute_step_range(self, alpha: float, outputs: Floats2D) -> tuple[float, float]:
        return self.surface.halve_steps(self.learning_rate * self.steps, self.scores, outputs)

    def compute_log_of_loss(self) -> float:
        return math.log(max(self.surface.compute_loss(self.scores) / self.unit_loss, MIN_WEIGHT))

    def compute_bound(self) -> float:
        factor = 1 if self.n_classes == 2 else 2 * (self.n_classes - 1)
        return factor * math.exp(self.compute_log_of_loss())


class L2(ReferenceAlgorithm):
    """L2Boost. The scores start at the baseline, which the first hypothesis replaces."""

    error_tolerance = 1e-10

    def __init__(self, model: Model, targets: Targets) -> None:
        super().__init__(model, targets)
        self.y, self.baseline = targets.values[:, None], model.baseline
        self.scores, self.is_first_round = np.full_like(self.y, model.baseline), True

    def is_baseline_optimal(self) -> bool:
        mean = np.average(self.y[:, 0], weights=self.initial_weights)
        return abs(self.baseline - mean) <= TIE_TOLERANCE * np.abs(self.y).max()

    def is_exact(self) -> bool:
        return np.abs(self.y - self.scores).max() <= 1e-14 * np.abs(self.y).max()

    def compute_norm(self, values: Floats2D) -> float:
        """√(Σ D v²), without overflow."""
        return float(np.hypot.reduce(np.sqrt(self.initial_weights) * np.abs(values[:, 0])))

    def compute_residuals(self) -> Floats2D:
        return self.y - self.scores

    def compute_margins(self, outputs: Floats2D) -> Floats2D:
        return outputs

    def compute_metrics(self, outputs: Floats2D) -> RoundMetrics:
        residuals = self.y - self.baseline if self.is_first_round else self.compute_residuals()
        changes = outputs - self.baseline if self.is_first_round else outputs
        directions = [
            values / (self.compute_norm(values) or 1.0) for values in (residuals, changes)
        ]
        cosine = float(self.initial_weights @ (directions[0] * directions[1])[:, 0])
        alpha = 1.0 if self.is_first_round else self.compute_alpha(outputs) if cosine > 0 else 0.0
        # The floor keeps a small ε from being treated as clipped, which would exempt α.
        return RoundMetrics(math.log(max(1 - max(cosine, 0.0) ** 2, 1e-100)), 0.0, alpha)

    def compute_alpha(self, outputs: Floats2D) -> float:
        return 1.0

    def compute_step_range(self, alpha: float, outputs: Floats2D) -> tuple[float, float]:
        if self.is_first_round:
            return 1.0, 1.0
        residuals, low, high = self.compute_residuals(), alpha, alpha
        norm = self.compute_norm(residuals)
        while low and self.compute_norm(residuals - low * outputs) > norm * (1 - TIE_TOLERANCE):
            low /= 2
        while self.compute_norm(residuals - high * outputs) > norm * (1 + TIE_TOLERANCE):
            high /= 2
        return low, high

    def add_round(self, alpha: float, outputs: Floats2D) -> None:
        super().add_round(alpha, outputs)
        self.scores = alpha * outputs + (0.0 if self.is_first_round else self.scores)
        self.is_first_round = False

    def compute_log_of_loss(self) -> float:
        return 2 * math.log(max(self.compute_train_error_range()[0], MIN_WEIGHT))

    def compute_log_weights(self) -> Floats2D:
        return self.log_initial_weights

    def compute_train_error_range(self) -> tuple[float, float]:
        rmse = self.compute_norm(self.y - self.scores)
        return rmse, rmse

    def compute_score_range(self) -> tuple[Floats2D, Floats2D]:
        tolerance = TIE_TOLERANCE * self.max_abs_score
        return self.scores - tolerance, self.scores + tolerance

    def compute_bound(self) -> None:
        return None


class CustomRegressor(L2):
    def __init__(self, model: Model, targets: Targets) -> None:
        super().__init__(model, targets)
        assert model.algorithm_spec.loss_functions is not None
        functions, weights = model.algorithm_spec.loss_functions, self.initial_weights[:, None]
        self.surface, self.learning_rate = (
            LossSurface(functions, self.y, weights),
            model.learning_rate,
        )
        self.steps = np.ones(2)

    def is_baseline_optimal(self) -> bool:
        shift = TIE_TOLERANCE * (np.abs(self.y).max() + abs(self.baseline) or 1.0)
        below, above = (
            self.initial_weights @ self.surface.compute_gradients(self.scores + side)[:, 0]
            for side in (-shift, shift)
        )
        tolerance = TIE_TOLERANCE * np.abs(self.surface.compute_gradients(self.scores)).max()
        return bool(below <= tolerance and above >= -tolerance)

    def is_exact(self) -> bool:
        return self.surface.compute_loss(self.scores) == 0

    def compute_residuals(self) -> Floats2D:
        return -self.surface.compute_gradients(self.scores)

    def compute_alpha(self, outputs: Floats2D) -> float:
        self.steps = self.surface.compute_step_range(self.scores, outputs, 0.0)
        return self.steps[1]

    def compute_step_range(self, alpha: float, outputs: Floats2D) -> tuple[float, float]:
        if self.is_first_round:
            return 1.0, 1.0
        return self.surface.halve_steps(self.learning_rate * self.steps, self.scores, outputs)

    def compute_log_of_loss(self) -> float:
        return math.log(max(self.surface.compute_loss(self.scores), MIN_WEIGHT))

    def compute_train_error_range(self) -> tuple[float, float]:
        loss = self.surface.compute_loss(self.scores)
        return loss, loss


def create_reference(model: Model, targets: Targets) -> ReferenceAlgorithm:
    algorithm = model.algorithm_spec
    if algorithm.loss_functions is not None:
        return (CustomRegressor if algorithm.is_regression else CustomClassifier)(model, targets)
    return (REFERENCE_ALGORITHMS | {"l2": L2})[algorithm.name](model, targets)
