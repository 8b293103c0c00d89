"""Convert the `class_weight` parameter to one factor for each class."""

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boostkit.runtime.array_types import Floats

ClassWeight = str | Mapping[Any, float] | None


class FittedClassWeights(NamedTuple):
    """The class weights stored in a fitted model."""

    by_class: Floats


def compute_class_weights(class_weight: Any, classes: NDArray[Any], class_totals: Floats) -> Floats:
    if isinstance(class_weight, FittedClassWeights):
        return class_weight.by_class
    if isinstance(class_weight, str) and class_weight == "balanced":
        # The rows that a resumed model is given may lack a class.
        mean_total = class_totals.sum() / np.count_nonzero(class_totals)
        return mean_total / np.where(class_totals > 0, class_totals, mean_total)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f'class_weight must be "balanced" or a dict, not {class_weight!r}')
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    if unknown and not all(label in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown}, but the classes are {labels}")
    weights = [class_weight.get(label, 1.0) for label in labels]
    if not all(
        isinstance(weight, numbers.Real) and 0 <= float(weight) <= 1e100 for weight in weights
    ):
        raise ValueError(f"class_weight must hold finite, non-negative numbers, not {weights}")
    return np.array(weights, np.float64)
