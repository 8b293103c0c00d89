"""MadaBoost (Domingo and Watanabe): AdaBoost whose weights never exceed their initial values.

    D ∝ D¹ min(1, exp(−y F))                    α = learning_rate · ½ ln((1 − ε) / ε)

These weights are the gradient of a loss that is exponential for positive margins and linear for
negative ones, so a mislabeled row cannot dominate the fit.
"""

import math

import numpy as np

import boostkit
from boostkit import kit


@kit.jit
def compute_loss(y: kit.Floats, scores: kit.Floats) -> kit.Floats:
    return np.exp(-np.maximum(y * scores, 0.0)) - np.minimum(y * scores, 0.0)


@kit.jit
def compute_gradient(y: kit.Floats, scores: kit.Floats) -> kit.Floats:
    return -y * np.exp(-np.maximum(y * scores, 0.0))


@kit.jit
def compute_alpha(error: float) -> float:
    return 0.5 * math.log((1.0 - error) / error)


MADABOOST = boostkit.create_algorithm(compute_loss, compute_gradient, alpha=compute_alpha)
