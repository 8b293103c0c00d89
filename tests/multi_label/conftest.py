import numpy as np
import pytest


@pytest.fixture
def problem():
    """X and four noisy labels of different frequencies. Some rows have no label."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 5))
    scores = X @ rng.normal(size=(5, 4)) + rng.normal(size=(300, 4))
    return X, (scores > [0.0, 1.0, -0.5, 2.0]).astype(np.int64)
