"""The affine map from a model's score F to the points of a credit scorecard."""

import math
import numbers
from dataclasses import dataclass

import numpy as np

from boostkit.export.links import find_link
from boostkit.model.errors import NotExplainableError
from boostkit.model.model import Model
from boostkit.runtime.array_types import Floats, Ints

# Beyond this, a float64 sum of integer points is no longer exact in every database.
_MAX_POINTS = 2.0**40


@dataclass(frozen=True)
class PointScale:
    """score = base_score + points_to_double_odds · log₂(odds / base_odds), with the odds of
    `classes[1]`. Its attributes are the options of `scorecard`.
    """

    base_score: float = 600
    base_odds: float = 50
    points_to_double_odds: float = 20

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
            minimum = -math.inf if name == "base_score" else 0.0
            if not is_number or not minimum < float(value) < math.inf:
                expected = "a finite number" + " above 0" * (minimum == 0.0)
                raise ValueError(f"{name} must be {expected}, got {value!r}")


def compute_point_map(model: Model, scale: PointScale) -> tuple[float, float]:
    """Return the points for one unit of F, and the score at F = 0."""
    if model.classes is None or (len(model.classes) > 2 and not model.is_multi_label):
        kind = "is a regression" if model.classes is None else f"has {len(model.classes)} classes"
        raise ValueError(
            "base_score, base_odds and points_to_double_odds scale the odds of two classes, but "
            f"the model {kind}; omit them for points in the units of decision_function"
        )
    if (link := find_link(model)) is None:
        raise NotExplainableError(
            "integer points need log odds that are linear in F, but those of "
            f"algorithm={model.algorithm!r} are not; fit with calibrate=True"
        )
    slope, offset = link.scale, float(link.offsets[0])
    factor = scale.points_to_double_odds / math.log(2.0)
    return factor * slope, scale.base_score + factor * (offset - math.log(scale.base_odds))


def round_points(points: Floats) -> Ints:
    if (largest := np.abs(points).max()) > _MAX_POINTS:
        raise ValueError(
            f"a rule has {largest:.3g} points, more than the limit of {_MAX_POINTS:.3g}; lower "
            "base_score or points_to_double_odds"
        )
    return np.rint(points).astype(np.int64)
