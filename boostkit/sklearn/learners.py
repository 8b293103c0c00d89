"""Convert scikit-learn estimators and `learner__` parameters to weak learners."""

import numbers
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from boostkit import WeakLearner, available_learners, make_learner
from boostkit.learners.builtin import TreeSettings
from boostkit.learners.registry import get_default_options, resolve_learner

_NATIVE_CRITERIA = {DecisionTreeClassifier: "gini", DecisionTreeRegressor: "squared_error"}
_TRANSLATED_PARAMS = {
    "criterion",
    "max_depth",
    "max_features",
    "max_leaf_nodes",
    "min_samples_leaf",
    "monotonic_cst",
    "random_state",
}


def validate_estimator(estimator: Any, learner: Any) -> None:
    if learner is not None:
        raise ValueError(f"got both {estimator=} and {learner=}; pass only one")
    if isinstance(estimator, str | WeakLearner):
        raise TypeError(
            f"estimator must be a scikit-learn estimator, got {estimator!r}; "
            "pass a boostkit learner as learner="
        )


def create_learner(estimator: Any, regression: bool) -> WeakLearner:
    """Return the native tree if it supports all of `estimator`'s options, else the adapter."""
    if not _is_native(estimator) or (regression and type(estimator) is DecisionTreeClassifier):
        return make_learner("estimator", estimator=estimator)
    min_samples_leaf, monotonic_cst = estimator.min_samples_leaf, estimator.monotonic_cst
    return make_learner(
        "tree",
        max_depth=estimator.max_depth,
        max_leaves=estimator.max_leaf_nodes,
        # min_samples_leaf=1 means no constraint, even for rows with weight below 1.
        min_samples_leaf=0 if min_samples_leaf == 1 else min_samples_leaf,
        max_features=estimator.max_features,
        criterion="gini",
        max_bins=None,
        monotone=None if monotonic_cst is None else list(monotonic_cst),
    )


def _is_native(estimator: Any) -> bool:
    estimator_type = type(estimator)
    if (
        estimator_type not in _NATIVE_CRITERIA
        or estimator.criterion != _NATIVE_CRITERIA[estimator_type]
    ):
        return False
    default_params = {
        name: value
        for name, value in vars(estimator_type()).items()
        if name not in _TRANSLATED_PARAMS
    }
    return isinstance(estimator.min_samples_leaf, numbers.Integral) and all(
        np.array_equal(getattr(estimator, name), default)
        for name, default in default_params.items()
    )


def get_learner_params(learner: Any) -> dict[str, Any]:
    """The learner's options or their defaults, with nested parameters as `<option>__<name>`."""
    options = get_default_options(learner) if isinstance(learner, str) else {}
    if isinstance(learner, WeakLearner):
        options = get_default_options(learner.name) | dict(learner.options)
    return options | {
        f"{option}__{name}": value
        for option, estimator in options.items()
        if hasattr(estimator, "get_params")
        for name, value in estimator.get_params().items()
    }


def select_default_learner(default: str | WeakLearner, params: dict[str, Any]) -> str | WeakLearner:
    """Return "tree" if `params` has a tree option, such as max_depth, that `default` lacks."""
    tree_options = get_default_options("tree").keys() - get_learner_params(default).keys()
    return "tree" if tree_options & params.keys() else default


def replace_learner_options(learner: str | WeakLearner, params: dict[str, Any]) -> WeakLearner:
    """A new learner with `params` applied. A key `<option>__<name>` sets a nested parameter."""
    name, options = (learner, {}) if isinstance(learner, str) else _get_factory_arguments(learner)
    if name not in available_learners():
        raise ValueError(
            f"learner__{next(iter(params))} requires a registered learner, one of "
            f"{available_learners()}, got {name!r}"
        )
    options |= {key: value for key, value in params.items() if "__" not in key}
    for key, value in params.items():
        option, _, nested_name = key.partition("__")
        if nested_name:
            if not hasattr(options.get(option), "set_params"):
                raise ValueError(f"learner__{key}: learner {name!r} has no estimator {option!r}")
            options[option] = clone(options[option]).set_params(**{nested_name: value})
    try:
        return make_learner(name, **options)
    except TypeError as error:
        raise ValueError(
            f"invalid learner__ parameter: {error}. For another learner's options, also set "
            'learner, as in set_params(learner="tree", learner__max_depth=4)'
        ) from error


def _get_factory_arguments(learner: WeakLearner) -> tuple[str, dict[str, Any]]:
    resolved_learner = resolve_learner(learner)
    return resolved_learner.name, dict(resolved_learner.options)


def set_min_leaf_weight(learner: str | WeakLearner, min_weight: float) -> WeakLearner:
    """Return a copy of the stump or tree learner with at least `min_weight` per leaf."""
    learner = resolve_learner(learner)
    settings = learner.prepare
    if not isinstance(settings, TreeSettings):
        raise ValueError(
            f"min_weight_fraction_leaf is for built-in stumps and trees, not {learner.name!r}"
        )
    min_weight = max(min_weight, settings.min_samples_leaf or 0)
    return replace(learner, prepare=replace(settings, min_samples_leaf=min_weight))
