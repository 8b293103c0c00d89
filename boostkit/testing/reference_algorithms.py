"""Reference implementations of the algorithms in NumPy, sharing no arithmetic with the loop.

The weights are recomputed from the scores in every round, so rounding error does not accumulate,
and are stored as logarithms, so they cannot underflow.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from boostkit.core.logitboost import MAX_STEP_HALVINGS
from boostkit.core.logitboost_kernels import MAX_RESPONSE
from boostkit.core.state import MIN_WEIGHT
from boostkit.data.targets import Targets
from boostkit.model.model import Model
from boostkit.runtime.array_types import Floats, Floats2D

# Scores closer than this, relative to their size, may be ranked either way by rounding.
TIE_TOLERANCE = 1e-9


def logsumexp(logs: Floats) -> float:
    """ln Σ exp(logs)."""
    maximum = logs.max(initial=-math.inf)
    return maximum if maximum == -math.inf else maximum + math.log(np.exp(logs - maximum).sum())


class RoundMetrics(NamedTuple):
    """A hypothesis's metrics under the current weights.

    Attributes:
        log_error: ln ε.
        min_margin: the minimum y h(x); positive only if no row is misclassified.
        alpha: its α at learning rate 1, unless it is perfect; not above 0 with no edge.
    """

    log_error: float
    min_margin: float
    alpha: float


class ReferenceAlgorithm(ABC):
    """An algorithm's training state, updated by replaying a fitted model's hypotheses."""

    # The absolute rounding error of ε, where that is a difference of nearly equal numbers.
    error_tolerance = 0.0

    def __init__(self, model: Model, targets: Targets) -> None:
        self.initial_weights = targets.initial_weights
        self.log_initial_weights: Floats2D = np.log(targets.initial_weights)[:, None]
        self.margins: Floats2D = np.zeros((len(targets.initial_weights), 1))
        self.max_abs_score = 0.0

    @abstractmethod
    def compute_margins(self, outputs: Floats2D) -> Floats2D:
        """y h(x), for each entry of the distribution."""

    @abstractmethod
    def compute_metrics(self, outputs: Floats2D) -> RoundMetrics: ...

    @abstractmethod
    def compute_train_error_range(self) -> tuple[float, float]:
        """The minimum and maximum training error over all ways to break near ties."""

    @abstractmethod
    def compute_score_range(self) -> tuple[Floats2D, Floats2D]:
        """Likewise for `decision_function`, by row and output."""

    @abstractmethod
    def compute_bound(self) -> float | None: ...

    def compute_step_range(self, alpha: float, outputs: Floats2D) -> tuple[float, float]:
        """Return the range of the α that is applied when the formula gives `alpha`."""
        return alpha, alpha

    def add_round(self, alpha: float, outputs: Floats2D) -> None:
        margins = self.compute_margins(outputs)
        self.margins = self.margins + alpha * margins
        self.max_abs_score += alpha * np.abs(margins).max()

    def compute_log_of_loss(self) -> float:
        """ln Π Z = ln Σ D¹ exp(−y F)."""
        return logsumexp(self.log_initial_weights - self.margins)

    def compute_log_weights(self) -> Floats2D:
        """ln D, where D = D¹ exp(−y F) / Π Z."""
        return self.log_initial_weights - self.margins - self.compute_log_of_loss()

    def compute_log_mean(self, losses: Floats2D) -> float:
        """ln Σ D · losses."""
        return logsumexp(self.compute_log_weights() + np.log(losses))

    def compute_discrete_alpha(self, log_error: float, n_choices: int = 2) -> float:
        """½ (ln((1 − ε) / ε) + ln(K − 1))."""
        log_odds = np.log1p(-min(math.exp(log_error), 1.0)) - log_error
        return 0.5 * (log_odds + math.log(n_choices - 1))


class Discrete(ReferenceAlgorithm):
    """Discrete AdaBoost and, with more than two classes or multi-label y, AdaBoost.MH."""

    def __init__(self, model: Model, targets: Targets) -> None:
        super().__init__(model, targets)
        self.n_classes = targets.n_classes
        self.is_multi_label = targets.is_multi_label
        self.is_label = targets.labels[:, None] == np.arange(self.n_classes)
        if targets.indicators is not None:
            self.is_label = targets.indicators
        self.signs = np.where(self.is_label, 1.0, -1.0)[:, -model.ensemble.n_outputs :]
        self.scores = np.zeros_like(self.signs)
        self.log_initial_weights = self.log_initial_weights + self.compute_log_class_fractions()

    def compute_log_class_fractions(self) -> Floats2D | float:
        """The log fraction of a row's initial weight per class: ½ for its label."""
        if self.is_multi_label:
            return np.full(self.n_classes, -math.log(self.n_classes))
        if self.n_classes == 2:
            return 0.0
        return np.log(np.where(self.is_label, 0.5, 0.5 / (self.n_classes - 1)))

    def compute_margins(self, outputs: Floats2D) -> Floats2D:
        return self.signs * outputs

    def compute_metrics(self, outputs: Floats2D) -> RoundMetrics:
        margins = self.compute_margins(outputs)
        log_error = self.compute_log_mean((1.0 - np.sign(margins)) / 2)
        return RoundMetrics(log_error, margins.min(), self.compute_alpha(log_error, outputs))

    def compute_alpha(self, log_error: float, outputs: Floats2D) -> float:
        return self.compute_discrete_alpha(log_error)

    def add_round(self, alpha: float, outputs: Floats2D) -> None:
        super().add_round(alpha, outputs)
        self.scores += alpha * outputs

    def get_class_scores(self) -> Floats2D:
        """A score for every class: −F and F, if there are two."""
        return np.hstack([-self.scores, self.scores]) if self.n_classes == 2 else self.scores

    def compute_train_error_range(self) -> tuple[float, float]:
        scores, tolerance = self.get_class_scores(), TIE_TOLERANCE * self.max_abs_score
        if self.is_multi_label:
            margins = self.signs * self.scores
        else:
            max_others = np.where(self.is_label, -np.inf, scores).max(axis=1)
            margins = (scores[self.is_label] - max_others)[:, None]
        is_wrong = np.array([margins < -tolerance, margins <= tolerance])
        minimum, maximum = is_wrong.mean(axis=2) @ self.initial_weights
        return minimum, maximum

    def compute_score_range(self) -> tuple[Floats2D, Floats2D]:
        return (
            self.scores - TIE_TOLERANCE * self.max_abs_score,
            self.scores + TIE_TOLERANCE * self.max_abs_score,
        )

    def compute_bound(self) -> float:
        factor = 1.0 if self.is_multi_label else math.sqrt(self.n_classes - 1)
        return factor * np.exp(self.compute_log_of_loss())


class Samme(Discrete):
    def compute_log_class_fractions(self) -> float:
        return 0.0

    def compute_margins(self, outputs: Floats2D) -> Floats2D:
        return 2.0 * outputs[self.is_label][:, None] - 1.0

    def compute_alpha(self, log_error: float, outputs: Floats2D) -> float:
        return self.compute_discrete_alpha(log_error, self.n_classes)

    def compute_bound(self) -> float:
        return np.exp(self.compute_log_of_loss())


class ConfidenceRated(Discrete):
    """Real and Gentle AdaBoost, whose hypotheses are real-valued."""

    def compute_alpha(self, log_error: float, outputs: Floats2D) -> float:
        return 1.0 if self.has_edge(self.signs, outputs) else 0.0

    def has_edge(self, targets: Floats2D, outputs: Floats2D) -> bool:
        terms = np.exp(self.compute_log_weights()) * targets * outputs
        return terms.sum() > -TIE_TOLERANCE * np.abs(terms).sum()


class Logit(ConfidenceRated):
    def compute_probabilities(self) -> tuple[Floats2D, Floats2D]:
        """p and 1 − p for every class. The second is summed, since subtracting loses precision."""
        scores = self.get_class_scores()
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        p = odds / odds.sum(axis=1, keepdims=True)
        return p, p @ (1.0 - np.eye(self.n_classes))

    def compute_log_weights(self) -> Floats2D:
        p, not_p = self.compute_probabilities()
        hessians = np.maximum(p * not_p, np.where(self.is_label, not_p, p) / MAX_RESPONSE)
        weights = (self.initial_weights[:, None] * hessians)[:, -self.scores.shape[1] :]
        logs = np.log(np.maximum(weights, MIN_WEIGHT))
        return logs - logsumexp(logs)

    def compute_alpha(self, log_error: float, outputs: Floats2D) -> float:
        p, not_p = self.compute_probabilities()
        abs_responses = np.minimum(1.0 / np.where(self.is_label, p, not_p), MAX_RESPONSE)
        has_edge = self.has_edge(self.signs * abs_responses[:, -outputs.shape[1] :], outputs)
        return (self.n_classes - 1) / self.n_classes if has_edge else 0.0

    def compute_step_range(self, alpha: float, outputs: Floats2D) -> tuple[float, float]:
        scores, log_of_loss, step_range = self.scores, self.compute_log_of_loss(), []
        for tolerance in (-TIE_TOLERANCE, TIE_TOLERANCE):
            for step in alpha * 0.5 ** np.arange(MAX_STEP_HALVINGS + 1):
                self.scores = scores + step * outputs
                if self.compute_log_of_loss() <= log_of_loss + tolerance:
                    break
            step_range.append(step)
        self.scores = scores
        return step_range[0], step_range[1]

    def compute_log_of_loss(self) -> float:
        """The logarithm of the mean log loss, relative to that of no rounds."""
        scores = self.get_class_scores()
        losses = np.logaddexp.reduce(scores - scores[self.is_label][:, None], axis=1)
        return math.log(max(self.initial_weights @ losses, MIN_WEIGHT) / math.log(self.n_classes))

    def compute_bound(self) -> float:
        return math.log2(self.n_classes) * np.exp(self.compute_log_of_loss())


class R2(ReferenceAlgorithm):
    """AdaBoost.R2, in which 1 − 2L replaces y h(x)."""

    def __init__(self, model: Model, targets: Targets) -> None:
        super().__init__(model, targets)
        self.loss, self.y = model.loss, targets.values[:, None]
        median = targets.compute_median()
        self.rounding_tolerance = 1e-14 * ((np.abs(self.y - median).max() or 1.0) + abs(median))
        # Each row's outputs so far in ascending order, and the α of each.
        self.sorted_outputs = self.sorted_alphas = np.empty((len(self.y), 0))

    def compute_losses(self, outputs: Floats2D) -> Floats2D:
        errors = np.abs(outputs - self.y)
        if errors.max() <= self.rounding_tolerance:
            return np.zeros_like(errors)
        relative = errors / errors.max()
        if self.loss == "exponential":
            return -np.expm1(-relative)
        return relative**2 if self.loss == "square" else relative

    def compute_margins(self, outputs: Floats2D) -> Floats2D:
        return 1.0 - 2.0 * self.compute_losses(outputs)

    def compute_metrics(self, outputs: Floats2D) -> RoundMetrics:
        losses = self.compute_losses(outputs)
        log_error = self.compute_log_mean(losses)
        alpha = self.compute_discrete_alpha(log_error)
        # The first hypothesis is kept even without an edge, so that the median is defined.
        if not self.sorted_outputs.size and alpha < TIE_TOLERANCE:
            alpha = 1.0
        return RoundMetrics(log_error, 0.0 if losses.any() else 1.0, alpha)

    def add_round(self, alpha: float, outputs: Floats2D) -> None:
        super().add_round(alpha, outputs)
        sorted_outputs = np.hstack([self.sorted_outputs, outputs])
        sorted_alphas = np.hstack([self.sorted_alphas, np.full_like(outputs, alpha)])
        order = np.argsort(sorted_outputs, axis=1, kind="stable")
        self.sorted_outputs = np.take_along_axis(sorted_outputs, order, axis=1)
        self.sorted_alphas = np.take_along_axis(sorted_alphas, order, axis=1)

    def compute_score_range(self) -> tuple[Floats2D, Floats2D]:
        cumulative = np.cumsum(self.sorted_alphas, axis=1)
        total = cumulative[:, -1:]
        indices = [
            (cumulative >= (0.5 + side) * total).argmax(axis=1)
            for side in (-TIE_TOLERANCE, TIE_TOLERANCE)
        ]
        medians = np.take_along_axis(self.sorted_outputs, np.transpose(indices), axis=1)
        return medians[:, :1], medians[:, 1:]

    def compute_train_error_range(self) -> tuple[float, float]:
        low, high = self.compute_score_range()
        minimum = np.abs(np.clip(self.y, low, high) - self.y)
        maximum = np.maximum(high - self.y, self.y - low)
        weights = self.initial_weights
        return float(weights @ minimum[:, 0]), float(weights @ maximum[:, 0])

    def compute_bound(self) -> None:
        return None


REFERENCE_ALGORITHMS: dict[str, type[ReferenceAlgorithm]] = {
    "discrete": Discrete,
    "samme": Samme,
    "real": ConfidenceRated,
    "gentle": ConfidenceRated,
    "logit": Logit,
    "r2": R2,
}
