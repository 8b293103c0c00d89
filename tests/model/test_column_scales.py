import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from boostkit.model.column_scales import compute_column_scales


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array, sparse.csc_array])
def test_scales_are_standard_deviations_of_finite_values(convert):
    X = np.array([[0, 0, np.nan, 0], [0, 4, 1, 0], [0, 0, 7, 0], [0, 4, np.inf, np.nan]])
    assert compute_column_scales(convert(X)) == pytest.approx((0, 2, 3, 0))
    assert compute_column_scales(convert(np.zeros((3, 2)))) == (0, 0)


def test_wide_sparse_matrix_is_not_densified():
    X = sparse.eye_array(64, 200_000, format="csc")
    tracemalloc.start()
    try:
        scales = compute_column_scales(X)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 64 * 200_000 * 8 / 4
    assert scales[63:65] == pytest.approx((63**0.5 / 64, 0))
