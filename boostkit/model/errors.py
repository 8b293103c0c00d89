"""Checks that an argument is a model, and that the model has an exact explanation."""

from boostkit.model.ensemble import TreeEnsemble
from boostkit.model.model_data import ModelData
from boostkit.trees.packed_tree import LINEAR


class NotExplainableError(ValueError, AttributeError):
    """The model has no exact explanation. As an AttributeError, it makes `hasattr` return False."""


def require_model(model: object, parameter: str = "model") -> None:
    if not isinstance(model, ModelData):
        raise TypeError(
            f"{parameter} must be a boostkit model, got {type(model).__name__}; for a fitted "
            "boostkit.sklearn estimator, pass its model_"
        )


def require_tree_ensemble(model: ModelData, operation: str) -> TreeEnsemble:
    if not isinstance(model.ensemble, TreeEnsemble):
        raise NotExplainableError(
            f"{operation} must look inside the hypotheses, but those of learner "
            f"{model.learner.name!r} are opaque; use stumps or trees"
        )
    return model.ensemble


def require_tree_sum(model: ModelData, operation: str) -> TreeEnsemble:
    """Return the trees, if the model is their sum."""
    require_model(model)
    if not model.is_additive:
        raise NotExplainableError(
            f"{operation} needs a model that is a sum, but algorithm={model.algorithm!r} predicts "
            'a weighted median; see feature_importances, or fit with algorithm="l2"'
        )
    return require_tree_ensemble(model, operation)


def require_additive_trees(model: ModelData, operation: str) -> TreeEnsemble:
    """Return the trees, if the model is their sum and every split tests a single feature."""
    trees = require_tree_sum(model, operation)
    if (trees.forest.column == LINEAR).any():
        raise NotExplainableError(
            f"{operation} needs splits on one column each, but learner {model.learner.name!r} "
            "splits on sums of columns; see feature_importances"
        )
    return trees
