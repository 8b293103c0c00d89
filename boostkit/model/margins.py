"""Classification margins, normalized to [−1, 1]."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.data.targets import Targets
from boostkit.model.ensemble import Ensemble
from boostkit.runtime.array_types import Floats2D


def compute_margins(
    ensemble: Ensemble, matrix: Any, scores: Floats2D, targets: Targets
) -> NDArray[np.float64]:
    """Return the margins of `scores`, the F of `matrix`; NaN for rows that `targets` omits."""
    rows, labels = targets.weighted_rows, targets.labels
    scores, (low, high) = scores[rows], ensemble.compute_output_range(matrix)
    max_margins = np.maximum(-low, high)
    if targets.indicators is not None:
        margins = np.where(targets.indicators, scores, -scores)
    elif targets.n_classes == 2:
        margins = np.where(labels == 1, 1, -1) * scores[:, 0]
    else:
        label_cells = np.arange(len(labels)), labels
        margins, scores[label_cells] = scores[label_cells], -np.inf
        margins -= scores.max(axis=1)
        max_margins = np.where(low == 0, high, 2 * max_margins)
    result = np.full((matrix.shape[0], *margins.shape[1:]), np.nan)
    result[rows] = np.clip(margins / (ensemble.alphas @ max_margins or 1.0), -1.0, 1.0)
    return result
