"""Train and predict on Dask arrays and data frames. It needs the `dask` extra."""

from boostkit.dask.api import fit
from boostkit.dask.driver import LostPartitionError
from boostkit.dask.prediction import decision_function, predict, predict_proba

__all__ = ["LostPartitionError", "decision_function", "fit", "predict", "predict_proba"]
