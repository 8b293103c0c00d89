"""Convert a table as `fit` does, without training."""

import numpy as np

from boostkit.data.targets import validate_targets
from boostkit.inputs.conversion import prepare_training_data


def convert_training_data(X, categorical=None):
    """Return the matrix and the schema."""
    return prepare_training_data(
        X, categorical, lambda n: validate_targets(np.arange(n) % 2, None, n, regression=False)
    )[:2]
