"""Recognize prediction input that needs no validation by scikit-learn."""

from typing import Any

import numpy as np

from boostkit.data.validation import is_sparse
from boostkit.inputs.small_batch import get_frame_labels


def can_skip_validation(estimator: Any, X: Any) -> bool:
    """Whether X is a frame with the fitted names, or a float matrix of the fitted width.

    `validate_data` would dominate the cost of predicting a few rows.
    """
    if (names := getattr(estimator, "feature_names_in_", None)) is not None:
        return bool(get_frame_labels(X) == names.tolist())
    if not (type(X) is np.ndarray or is_sparse(X)):
        return False
    has_expected_width = X.shape[1:] == (getattr(estimator, "n_features_in_", None),)
    return bool(has_expected_width and X.shape[0] and X.dtype.kind == "f")
