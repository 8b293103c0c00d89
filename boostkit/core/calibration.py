"""Calibrated probabilities: a scale and an offset on F that never change the predicted class."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from boostkit.core import link_functions
from boostkit.core.state import find_argmax
from boostkit.runtime.array_types import Floats, Floats2D, Ints
from boostkit.runtime.jit import jit

# The minimum difference between the predicted class's logit and any other.
MIN_LOGIT_GAP = 1e-12


@dataclass(frozen=True, eq=False)
class Calibration:
    """Platt scaling: P = σ(scale · F + offsets[0]) for two classes, else softmax of the same.

    Where that would change the predicted class, the leading logits are set to their midpoint. The
    optimal scale changes as F grows, so it is also stored for a few earlier rounds and
    interpolated between them.

    Attributes:
        rounds: the increasing numbers of rounds at which the parameters were fitted.
        scale_by_round: (len(rounds),), positive.
        offsets_by_round: (len(rounds), n_outputs). The labels of a multi-label model are each
            calibrated as two classes, and share one offset.
    """

    rounds: Ints
    scale_by_round: Floats
    offsets_by_round: Floats2D

    def __post_init__(self) -> None:
        for array in vars(self).values():
            array.flags.writeable = False

    def __repr__(self) -> str:
        offsets = np.array2string(self.offsets, precision=4, threshold=6, separator=", ")
        return f"Calibration(scale={self.scale:.4g}, offsets={offsets})"

    @property
    def scale(self) -> float:
        """The factor applied to the full model's F."""
        return float(self.scale_by_round[-1])

    @property
    def offsets(self) -> Floats:
        """The (n_outputs,) offsets added to the full model's scaled F."""
        return self.offsets_by_round[-1]

    def truncate(self, n_rounds: int) -> Self:
        """Return the calibration of a truncated model.

        Args:
            n_rounds: the number of leading rounds, at least 1.

        Returns:
            A calibration whose last parameters are interpolated at `n_rounds`.
        """
        index = int(np.searchsorted(self.rounds, n_rounds))
        if index == len(self.rounds):
            return self
        rounds = np.append(self.rounds[:index], n_rounds)
        scales, offsets = self.scale_by_round[: index + 1], self.offsets_by_round[: index + 1]
        if n_rounds < self.rounds[index]:
            lower, upper = self.rounds[index - 1 : index + 1]
            fraction = math.log(n_rounds / lower) / math.log(upper / lower)
            scales, offsets = scales.copy(), offsets.copy()
            scales[-1] = scales[-2] * (scales[-1] / scales[-2]) ** fraction
            offsets[-1] = offsets[-2] + (offsets[-1] - offsets[-2]) * fraction
        return type(self)(rounds, scales, offsets)

    def compute_probabilities(self, scores: Floats2D) -> Floats2D:
        """Convert scores to calibrated probabilities.

        Args:
            scores: F, of shape (n_rows, n_outputs).

        Returns:
            Probabilities of shape (n_rows, n_classes).
        """
        logits = _compute_logits(scores, self.scale, self.offsets)
        if scores.shape[1] == 1:
            return link_functions.compute_binary_probabilities(logits)
        return link_functions.compute_multiclass_probabilities(logits, 1.0, 0.0, False)


@jit
def _compute_logits(scores: Floats2D, scale: float, offsets: Floats) -> Floats2D:
    """Return logits whose argmax is that of `scores`; for one output, half the log odds."""
    logits = np.empty(scores.shape)
    for row in range(len(scores) if len(offsets) == 1 else 0):
        logit = 0.5 * (scale * scores[row, 0] + offsets[0])
        logits[row, 0] = max(logit, MIN_LOGIT_GAP) if scores[row, 0] > 0.0 else min(logit, 0.0)
    for row in range(len(scores) if len(offsets) > 1 else 0):
        predicted, max_logit = find_argmax(scores, row), -math.inf
        for label in range(len(offsets)):
            logits[row, label] = scale * (scores[row, label] - scores[row, predicted])
            logits[row, label] += offsets[label]
            max_logit = max(max_logit, logits[row, label])
        midpoint = 0.5 * (logits[row, predicted] + max_logit)
        for label in range(len(offsets)):
            logits[row, label] = min(logits[row, label], midpoint - MIN_LOGIT_GAP)
        logits[row, predicted] = midpoint
    return logits
