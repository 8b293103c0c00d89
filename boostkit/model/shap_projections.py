"""Divide the Shapley value of each projection (a linear split's sum) among its columns."""

from boostkit.prediction.feature_block import FeatureBlockLayout
from boostkit.runtime.array_ops import clear
from boostkit.runtime.array_types import Floats, Floats2D
from boostkit.runtime.jit import inlined, kernel

# The minimum gives equal shares if all terms are 0, and the maximum keeps their sum finite.
_MIN_MAGNITUDE, _MAX_MAGNITUDE = 1e-200, 1e100


@inlined
def _compute_magnitude(value: float, coefficient: float, center: float) -> float:
    magnitude = abs(coefficient * (value - center))
    return min(magnitude, _MAX_MAGNITUDE) if magnitude > _MIN_MAGNITUDE else _MIN_MAGNITUDE


@kernel
def distribute_projections(
    layout: FeatureBlockLayout, block: Floats2D, n_outputs: int, norms: Floats, totals: Floats2D
) -> None:
    """Add each projection's rows of `totals` to its columns' rows, in proportion to |term|.

    Unlike shares of the signed sum, these stay in [0, 1] when the terms cancel. A projection that
    reads no column is constant, and goes to the last rows, the intercept's. `norms` is a buffer.
    """
    for projection in range(len(layout.term_starts) - 1):
        first, stop = layout.term_starts[projection], layout.term_starts[projection + 1]
        source_row = (len(layout.selection.columns) + projection) * n_outputs
        clear(norms)
        for term in range(first, stop):
            values = block[layout.term_feature_rows[term]]
            coefficient, center = layout.terms[term, 1], layout.terms[term, 2]
            for i in range(len(norms) if coefficient else 0):
                norms[i] += _compute_magnitude(values[i], coefficient, center)
        for output in range(n_outputs):
            source = totals[source_row + output]
            for i in range(0 if norms[0] else len(norms)):
                totals[layout.n_features * n_outputs + output, i] += source[i]
            for term in range(first, stop):
                feature_row = layout.term_feature_rows[term]
                values, target = block[feature_row], totals[feature_row * n_outputs + output]
                coefficient, center = layout.terms[term, 1], layout.terms[term, 2]
                for i in range(len(norms) if coefficient else 0):
                    share = _compute_magnitude(values[i], coefficient, center) / norms[i]
                    target[i] += share * source[i]
