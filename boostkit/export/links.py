"""The parameters of the function that maps a model's scores to `predict_proba`."""

import math
from typing import NamedTuple

import numpy as np

from boostkit.core import exponential_loss, logitboost, samme
from boostkit.core.link_functions import compute_binary_probabilities
from boostkit.model.model import Model
from boostkit.runtime.array_types import Floats

# Beyond this, exp overflows or underflows, which is an error in PostgreSQL.
MAX_EXPONENT = 700.0
_SOFTMAX_SCALES = {samme.compute_probabilities: 2.0, logitboost.compute_probabilities: 1.0}


class Link(NamedTuple):
    """The logits are z = scale · F + offsets.

    Attributes:
        kind: "sigmoid" for P = σ(z) of each output alone, "softmax" for P ∝ exp(z), or
            "normalized_sigmoid" for P ∝ σ(z).
        offsets: (n_outputs,).
        is_calibrated: whether z is clipped so that the most probable class is the one F predicts.
    """

    kind: str
    scale: float
    offsets: Floats
    is_calibrated: bool = False


def find_link(model: Model) -> Link | None:
    """Return a classifier's link, or None if it is an arbitrary Python function."""
    n_outputs, algorithm = model.ensemble.n_outputs, model.algorithm_spec
    is_independent = n_outputs == 1 or model.is_multi_label
    if (calibration := model.calibration) is not None:
        offsets = np.broadcast_to(calibration.offsets, n_outputs)
        return Link("sigmoid" if is_independent else "softmax", calibration.scale, offsets, True)
    if (slope := _find_transform_slope(model)) is None:
        return None
    if is_independent:
        return Link("sigmoid", 2.0 * slope, np.zeros(n_outputs))
    if algorithm.compute_probabilities is exponential_loss.compute_probabilities:
        return Link("normalized_sigmoid", 2.0 * slope, np.full(n_outputs, -math.log(n_outputs - 1)))
    if algorithm.compute_probabilities not in _SOFTMAX_SCALES:
        return None
    scale = _SOFTMAX_SCALES[algorithm.compute_probabilities] * slope
    return Link("softmax", scale, np.zeros(n_outputs))


def _find_transform_slope(model: Model) -> float | None:
    """A custom loss's log odds are linear in F for MadaBoost and for the logistic loss."""
    if (transform := model.algorithm_spec.transform_scores) is None:
        return 1.0
    slope = 2.0 * float(transform(np.array([[0.5]]))[0, 0])
    scores = np.outer([-1.0, 1.0], np.geomspace(1e-3, 100, 1000)).reshape(-1, 1)
    actual, linear = map(compute_binary_probabilities, (transform(scores), slope * scores))
    return slope if np.allclose(actual, linear, rtol=0, atol=1e-10) else None
