"""Defaults and checks for `fit(resume=model)`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from boostkit.data.schema import Schema
from boostkit.data.targets import ClassWeight, Targets
from boostkit.inputs.conversion import infer_categories, prepare_prediction_data
from boostkit.model.category_recoding import extend_categories
from boostkit.model.errors import require_model
from boostkit.model.model import Model
from boostkit.model.parameters import TrainingParameters, validate_parameters


class _DefaultName(str):
    """A default argument, distinct from an equal value that the caller passes."""


class _DefaultNumber(float):
    """The same for a number."""


DEFAULT_LEARNER, DEFAULT_ALGORITHM = _DefaultName("stump"), _DefaultName("discrete")
DEFAULT_LEARNING_RATE = DEFAULT_SUBSAMPLE = _DefaultNumber(1.0)


def validate_resume_parameters(
    model: Model, learner: Any, algorithm: Any, learning_rate: Any, loss: Any, subsample: Any
) -> TrainingParameters:
    """Return the parameters of a resumed fit. Omitted arguments take the values of `model`."""
    require_model(model, "resume")
    if model.is_average:
        kind = "a blend of candidates" if model.candidates else "an average of folds"
        raise ValueError(
            f"resume: the model is {kind}, not one boosting run, so it cannot be continued; "
            "fit it again with more rounds"
        )
    parameters = validate_parameters(
        model.learner if learner is DEFAULT_LEARNER else learner,
        model.algorithm if algorithm is DEFAULT_ALGORITHM else algorithm,
        model.learning_rate if learning_rate is DEFAULT_LEARNING_RATE else learning_rate,
        loss or model.loss,
        model.subsample if subsample is DEFAULT_SUBSAMPLE else subsample,
    )
    if (parameters.algorithm, parameters.loss) != (model.algorithm, model.loss):
        raise ValueError(
            f"resume: the model has algorithm={model.algorithm!r} and loss={model.loss!r}, which "
            f"cannot change; got algorithm={parameters.algorithm!r} and loss={parameters.loss!r}"
        )
    old, new = model.learner, parameters.learner
    is_same = new.predict is old.predict or new.name == old.name
    if not (new.packed_trees == old.packed_trees and (new.packed_trees or is_same)):
        raise ValueError(f"resume: the model's learner {old.name!r} cannot become {new.name!r}")
    return parameters


def check_sample_weight_given(model: Model, sample_weight: Any) -> None:
    if model.has_sample_weight and sample_weight is None:
        raise ValueError(
            "resume: the model was fitted with sample_weight, but got sample_weight=None; pass "
            "the weights again, or ones to continue without weights"
        )


def check_categorical_unchanged(schema: Schema, categorical: Any) -> None:
    requested = schema.get_column_indices(categorical, "categorical")
    if added := sorted(requested - set(schema.categories)):
        raise ValueError(
            f"resume: categorical names {[schema.names[index] for index in added]}, which the "
            "model reads as numbers; a column's type cannot change"
        )


def add_new_categories(model: Model, X: Any, matrix: Any, targets: Targets) -> tuple[Model, Any]:
    """Add the new categories of X to `model`, and re-encode `matrix`, the weighted rows of X."""
    new_levels = infer_categories(X, model.schema, targets) if model.schema.categories else {}
    ensemble = extend_categories(model.ensemble, new_levels)
    if ensemble is model.ensemble:
        return model, matrix
    model = replace(model, ensemble=ensemble)
    matrix = prepare_prediction_data(X, model.schema)
    return model, targets.drop_zero_weight_rows(matrix)


def drop_zero_weight_labels(class_weight: ClassWeight, labels: tuple[Any, ...]) -> ClassWeight:
    """Return `class_weight` without `labels`, the classes that the first fit gave a weight of 0."""
    if not isinstance(class_weight, Mapping):
        return class_weight
    if reweighted := [label for label in labels if class_weight.get(label, 0) != 0]:
        raise ValueError(
            f"resume: class_weight must still be 0 for {reweighted}; a model cannot gain a class"
        )
    return {label: weight for label, weight in class_weight.items() if label not in labels}
