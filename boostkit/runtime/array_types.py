"""Array annotations that carry their Numba type, for workspace fields and kernels."""

from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

Floats = Annotated[NDArray[np.float64], types.float64[::1]]
Floats2D = Annotated[NDArray[np.float64], types.float64[:, ::1]]
Singles = Annotated[NDArray[np.float32], types.float32[::1]]
Singles2D = Annotated[NDArray[np.float32], types.float32[:, ::1]]
Ints = Annotated[NDArray[np.int64], types.int64[::1]]
Ints2D = Annotated[NDArray[np.int64], types.int64[:, ::1]]
# Unsigned, so that Numba omits its negative-index check.
Indices = Annotated[NDArray[np.uint32], types.uint32[::1]]
Indices2D = Annotated[NDArray[np.uint32], types.uint32[:, ::1]]
Bytes = Annotated[NDArray[np.uint8], types.uint8[::1]]
Bytes2D = Annotated[NDArray[np.uint8], types.uint8[:, ::1]]
Flags = Annotated[NDArray[np.bool_], types.boolean[::1]]
ReadOnlyFloats = Annotated[NDArray[np.float64], types.Array(types.float64, 1, "C", readonly=True)]
ReadOnlyFloats2D = Annotated[NDArray[np.float64], types.Array(types.float64, 2, "C", readonly=True)]
