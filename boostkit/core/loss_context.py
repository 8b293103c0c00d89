"""The functions that define a custom algorithm, and the workspace through which they are called."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

from numba import types

from boostkit.runtime.array_types import Floats
from boostkit.runtime.workspace import Workspace

VECTOR_TYPE = types.Array(types.float64, 1, "C", readonly=True)
_RESULT_TYPE = types.Array(types.float64, 1, "A", readonly=True)

ElementwiseFunction = Annotated[
    Callable[[Floats, Floats], Floats], types.FunctionType(_RESULT_TYPE(VECTOR_TYPE, VECTOR_TYPE))
]
AlphaRule = Annotated[Callable[[float], float], types.FunctionType(types.float64(types.float64))]


class AlgorithmError(ValueError):
    """A function of a custom algorithm raised an exception or returned an invalid value."""


class LossFunctions(NamedTuple):
    """The arguments of `create_algorithm`, wrapped so that Python callers get validated results."""

    loss: ElementwiseFunction
    gradient: ElementwiseFunction
    hessian: ElementwiseFunction | None
    alpha: AlphaRule | None


class LossContext(Workspace):
    """The state of a custom algorithm. Arrays are flattened from (n_rows, n_outputs)."""

    loss: ElementwiseFunction
    gradient: ElementwiseFunction
    hessian: ElementwiseFunction
    alpha: AlphaRule
    has_hessian: bool
    has_alpha: bool

    initial_weights: Floats
    gradients: Floats
    # This round's h(x), and F + α h for the α that is being evaluated.
    outputs: Floats
    trial_scores: Floats
    mean_loss: float = 0.0
    # The minimum loss of a wrong sign, which scales the mean loss to a bound on the error.
    unit_loss: float = 1.0
