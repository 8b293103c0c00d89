"""Convert scores to predictions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.model.model_data import ModelData
from boostkit.runtime.array_types import Floats2D


def decode_scores(model: ModelData, scores: Floats2D) -> NDArray[Any]:
    """Return regression values, labels or, for a multi-label model, 0 or 1 for each label."""
    if model.classes is None:
        return scores[:, 0]
    if model.is_multi_label:
        return (scores > 0.0).astype(np.int64)
    return model.classes.take(predict_class_indices(scores))


def predict_class_indices(scores: Floats2D) -> NDArray[Any]:
    """Return each row's predicted class index. Ties go to the lowest index."""
    if scores.shape[1] > 2:
        return scores.argmax(axis=1)
    return (scores[:, -1] > (0.0 if scores.shape[1] == 1 else scores[:, 0])).view(np.uint8)
