"""Serialization of a learner by name and options, and of its params by `to_json`/`from_json`."""

import json
from typing import Any

import numpy as np

from boostkit.contract.weak_learner import WeakLearner
from boostkit.data.schema import Schema
from boostkit.learners.adapters import wrap_learner_errors
from boostkit.learners.registry import available_learners, make_learner
from boostkit.model.ensemble import GenericEnsemble
from boostkit.model.serialization import typed_values
from boostkit.model.serialization.schema import Learner, require
from boostkit.runtime.array_types import Floats
from boostkit.runtime.jit import get_python_function, is_compiled


def to_section(learner: WeakLearner) -> Learner:
    name = learner.name
    if not _has_json_form(learner):
        raise TypeError(
            f"cannot save a model of learner {name!r}, which has no JSON form: its WeakLearner "
            "needs to_json and from_json. The model can still be pickled"
        )
    options = {
        option: typed_values.to_json(value, f"option {option} of learner {name!r}")
        for option, value in learner.options.items()
    }
    section = Learner(name, options)
    if name not in available_learners() or _get_capabilities(
        from_section(section)
    ) != _get_capabilities(learner):
        raise ValueError(
            f"cannot save a model of learner {name!r}, because load could not find it by that "
            "name; register a plugin that provides it, and fit with its registered name"
        )
    return section


def from_section(section: Learner) -> WeakLearner:
    options = {option: typed_values.from_json(value) for option, value in section.options.items()}
    try:
        return make_learner(section.name, **options)
    except Exception as error:
        is_known = section.name in available_learners()
        remedy = "" if is_known else ". Install or register the plugin that provides it"
        raise ValueError(
            f"its learner {section.name!r} cannot be created: {error}{remedy}"
        ) from error


def params_to_json(ensemble: GenericEnsemble) -> list[Any]:
    """One entry for each time that the learner was fitted."""
    learner, fits = ensemble.learner, ensemble.params
    assert learner.to_json is not None
    if _get_fits_per_round(learner, ensemble.n_outputs) > 1:
        fits = tuple(params for by_class in fits for params in by_class)
    with wrap_learner_errors(learner, "in to_json"):
        entries = [learner.to_json(params) for params in fits]
    try:
        return json.loads(json.dumps(entries, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise learner.create_error(
            f"must give plain, finite JSON values from to_json: {error}"
        ) from None


def params_from_json(
    entries: list[Any], learner: WeakLearner, schema: Schema, n_outputs: int, alphas: Floats
) -> GenericEnsemble:
    if learner.from_json is None:
        raise learner.create_error("has no from_json, so it cannot read its params")
    n_fits = _get_fits_per_round(learner, n_outputs)
    n_expected = n_fits * len(alphas)
    require(
        len(entries) == n_expected, f"params has {len(entries)} entries, but needs {n_expected}"
    )
    with wrap_learner_errors(learner, "in from_json"):
        fits = [learner.from_json(entry) for entry in entries]
    if learner.prepare is None and is_compiled(learner.predict):
        _check_indices(learner, fits, schema.n_columns)
    if n_fits > 1:
        fits = [tuple(fits[start : start + n_fits]) for start in range(0, n_expected, n_fits)]
    return GenericEnsemble(schema, n_outputs, alphas, learner, tuple(fits))


def _check_indices(learner: WeakLearner, fits: list[Any], n_columns: int) -> None:
    """Run a compiled `predict` in Python on one row, to check the params' indices for bounds."""
    assert learner.predict is not None
    predict, row = get_python_function(learner.predict), np.ones((1, n_columns))
    with (
        wrap_learner_errors(learner, "when its params were tried on one row"),
        np.errstate(all="ignore"),
    ):
        for params in fits:
            predict(params, row)


def _has_json_form(learner: WeakLearner) -> bool:
    return learner.packed_trees or None not in (learner.to_json, learner.from_json)


def _get_capabilities(learner: WeakLearner) -> tuple[bool, ...]:
    return _has_json_form(learner), learner.packed_trees, learner.per_class


def _get_fits_per_round(learner: WeakLearner, n_outputs: int) -> int:
    return n_outputs if learner.per_class else 1
