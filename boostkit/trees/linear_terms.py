"""The formula of a linear split, which training and prediction must evaluate identically."""

from boostkit.runtime.jit import inlined


@inlined
def compute_linear_term(value: float, coefficient: float, center: float) -> float:
    """Return one term of a `LINEAR` split: coefficient · (value − center), or 0 for NaN."""
    return coefficient * (value - center) if value == value else 0.0
