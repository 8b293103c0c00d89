"""Low-latency prediction of small NumPy arrays, with no input conversion or thread pool."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import from_dtype, types
from numpy import empty, ndarray
from numpy.typing import NDArray

from boostkit.prediction.column_gather import gather_rows
from boostkit.prediction.feature_block import compute_linear_features
from boostkit.prediction.predict_blocks import compute_split_masks, create_buffers, predict_block
from boostkit.prediction.predict_rows import predict_rows
from boostkit.prediction.predictor import EnsemblePredictor
from boostkit.runtime.array_types import Floats, Floats2D
from boostkit.runtime.jit import jit
from boostkit.runtime.thread_pool import MIN_COST_PER_THREAD

# Up to this many rows, `predict_rows` is faster than a block.
_MAX_ROWWISE_ROWS = 8
ArrayPredictor = Callable[[Any], NDArray[np.float64] | None]


def create_array_predictor(predictor: EnsemblePredictor) -> ArrayPredictor:
    """Return a function of X that computes raw scores, or returns None for an unsupported X.

    X must be a float32 or float64 array with too few rows for worker threads.
    """
    n_columns, n_outputs = (
        len(predictor.node_arrays.layout.selection.feature_rows),
        predictor.n_outputs,
    )
    max_rows = MIN_COST_PER_THREAD // (predictor.cost_per_row + n_outputs)

    def predict(X: Any) -> NDArray[np.float64] | None:
        if type(X) is not ndarray or X.ndim != 2:
            return None
        n_rows, width = X.shape
        is_rowwise = n_rows <= _MAX_ROWWISE_ROWS
        if width != n_columns or not (is_rowwise or (n_rows < max_rows and X.flags.c_contiguous)):
            return None
        compiled = (_row_kernels if is_rowwise else _block_kernels)[X.dtype]
        if compiled is None:
            return None
        scores = empty(n_rows * n_outputs)
        compiled(predictor, X, scores)
        return scores if n_outputs == 1 else scores.reshape(n_rows, n_outputs)

    return predict


@jit
def _predict_blocks(predictor: EnsemblePredictor, X: Floats2D, scores: Floats) -> None:
    buffers = create_buffers(predictor, predictor.block_rows)
    out = scores.reshape(len(X), predictor.n_outputs)
    for start in range(0, len(X), predictor.block_rows):
        rows = X[start : start + predictor.block_rows]
        gather_rows(predictor.node_arrays.layout.selection, rows, buffers.block)
        compute_linear_features(predictor.node_arrays.layout, buffers.block)
        compute_split_masks(predictor, buffers, len(rows))
        predict_block(predictor, buffers, out[start : start + len(rows)])


class _SpecializationCache(dict[np.dtype[Any], Callable[..., None] | None]):
    """A function's compiled specializations by dtype of X, which bypasses Numba's dispatch."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def __missing__(self, dtype: np.dtype[Any]) -> Callable[..., None] | None:
        if dtype not in (np.float64, np.float32):
            return None
        rows = types.Array(from_dtype(dtype), 2, "A", readonly=True)
        self[dtype] = self._function.compile(
            (EnsemblePredictor._numba_type_, rows, types.float64[::1])
        )
        return self[dtype]


_row_kernels = _SpecializationCache(predict_rows)
_block_kernels = _SpecializationCache(_predict_blocks)
