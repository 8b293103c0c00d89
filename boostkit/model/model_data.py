"""The fields of a fitted model: the input of SHAP, feature importances and serialization."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.contract.weak_learner import WeakLearner
from boostkit.core.calibration import Calibration
from boostkit.core.state import Algorithm
from boostkit.data.schema import Schema
from boostkit.learners.registry import get_algorithm
from boostkit.model.ensemble import Ensemble
from boostkit.model.history import History
from boostkit.runtime.array_types import Floats, Ints


@dataclass(frozen=True)
class Candidate:
    """A learner that `fit_auto` cross-validated.

    Attributes:
        name: the learner's name in `repr(model)`.
        loss: its out-of-fold loss.
        weight: its factor in the blend's F; 0 if the blend does not use it.
        n_rounds: its number of boosting rounds.
    """

    name: str
    loss: float
    weight: float
    n_rounds: int


@dataclass(frozen=True, eq=False, repr=False)
class ModelData:
    """The base class of `Model`, which documents the fields.

    Pickles store the fields by name, so a new one needs a default; see `boostkit.pickling`.
    """

    algorithm: str
    learner: WeakLearner
    learning_rate: float
    loss: str | None
    classes: NDArray[Any] | None
    class_weights: Floats | None
    baseline: float
    ensemble: Ensemble
    history: History
    stop_reason: str
    n_threads: int | None = None
    calibrate: bool | None = None
    calibration: Calibration | None = None
    has_sample_weight: bool = False
    subsample: float | str = 1.0
    validation_split: tuple[float, int] | None = None
    n_averaged: int = 1
    candidates: tuple[Candidate, ...] = ()
    fold_indices: tuple[int, ...] = ()
    column_scales: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        for array in (self.classes, self.class_weights, self.alphas):
            if array is not None:
                array.flags.writeable = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Load a pickle of version 0.2.0, with defaults for the fields added since."""
        schema = replace(state["ensemble"].schema, other_is_missing=True)
        ModelData.__init__(self, **state | {"ensemble": replace(state["ensemble"], schema=schema)})

    @functools.cached_property
    def algorithm_spec(self) -> Algorithm:
        """The functions that make up the model's algorithm."""
        return get_algorithm(self.algorithm, 0 if self.classes is None else len(self.classes))

    @property
    def is_additive(self) -> bool:
        """Whether the model is Σ α h, as it is for every algorithm but "r2"."""
        return self.classes is not None or self.algorithm_spec.is_additive

    @property
    def is_average(self) -> bool:
        """Whether the model is an average of folds or a blend, and so not one boosting run."""
        return self.n_averaged > 1 or bool(self.candidates)

    @property
    def schema(self) -> Schema:
        """The names and types of the training columns."""
        return self.ensemble.schema

    @property
    def is_multi_label(self) -> bool:
        """Whether y had one column for each of `classes`, so that a row can have any of them."""
        return self.schema.is_multi_label

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The column names of the training data frame, or "x0", "x1", ... for an array."""
        return self.schema.names

    @property
    def n_rounds(self) -> int:
        """The number of boosting rounds in the model."""
        return len(self.alphas)

    @property
    def alphas(self) -> Floats:
        """The weight α of each hypothesis, of shape (n_rounds,)."""
        return self.ensemble.alphas

    def get_round_folds(self) -> Ints:
        """Return `fold_indices`, padded with −1 to the shape (n_rounds,)."""
        padding = [-1] * (self.n_rounds - len(self.fold_indices))
        return np.array([*self.fold_indices, *padding], np.int64)

    @functools.cached_property
    def hypotheses(self) -> tuple[Any, ...]:
        """Each round's `Stump`, `Tree` or `Constant`, or else the params that its learner gave."""
        return self.ensemble.build_hypotheses()
