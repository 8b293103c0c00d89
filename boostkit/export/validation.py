"""Check that a model is exportable, and read the tree data that all exporters need."""

from typing import Any

import numpy as np

from boostkit.model.ensemble import TreeEnsemble
from boostkit.model.model import Model
from boostkit.trees.forest import Forest


def unwrap_estimator(model: Any) -> tuple[Model, Any]:
    """Return the `Model` of a model or fitted estimator, and its `decision_function` classes."""
    if isinstance(model, Model):
        return model, model.classes
    if isinstance(getattr(model, "model_", None), Model):
        return model.model_, getattr(model, "classes_", None)
    if type(model).__module__.startswith("boostkit.sklearn"):
        raise ValueError(f"cannot export an unfitted {type(model).__name__}; call fit first")
    raise TypeError(
        "model must be a boostkit model or a fitted boostkit.sklearn estimator, "
        f"not {type(model).__name__}"
    )


def get_output_indices(model: Model, classes: Any) -> list[int] | None:
    """For each of `classes`, its index in `model.classes`; None if the two are the same.

    A zero-weight class, which only an estimator lists, gets the index `len(model.classes)`.
    Its score is the minimum of the other classes' scores, minus 1.
    """
    if model.classes is None or len(classes) == len(model.classes):
        return None
    indices = np.full(len(classes), len(model.classes))
    indices[np.searchsorted(classes, model.classes)] = np.arange(len(model.classes))
    return indices.tolist()


def get_exportable_forest(model: Model, format_name: str) -> Forest:
    if not model.is_additive:
        raise ValueError(
            f"cannot export algorithm={model.algorithm!r} to {format_name}: it predicts a "
            'weighted median, which is not a sum of trees; fit with algorithm="l2"'
        )
    if not isinstance(model.ensemble, TreeEnsemble):
        raise ValueError(
            f"cannot export learner {model.learner.name!r} to {format_name}: only learners "
            "that return packed trees, such as stumps and trees, can be exported"
        )
    return model.ensemble.forest


def get_used_columns(forest: Forest) -> list[int]:
    return np.union1d(forest.column[forest.column >= 0], forest.terms[:, 0]).astype(int).tolist()


def has_text(categories: tuple[Any, ...]) -> bool:
    return any(not isinstance(category, int | float) for category in categories)
