"""Conversion between an ensemble and the fields of a `Document` that hold its hypotheses."""

from dataclasses import replace
from typing import Any

import numpy as np

from boostkit.contract.weak_learner import WeakLearner
from boostkit.core.state import Algorithm
from boostkit.data.schema import Schema
from boostkit.model.ensemble import Ensemble, GenericEnsemble, TreeEnsemble
from boostkit.model.mixed_ensemble import MixedEnsemble
from boostkit.model.serialization import learners, trees
from boostkit.model.serialization.schema import Document, Part, require, to_array_of_length
from boostkit.runtime.array_types import Floats

_MAX_ABS_SCORE = 1e300
# A regression target may itself be as large as 1e300.
_MAX_REGRESSION_SCORE = 1e307


def to_fields(ensemble: Ensemble) -> dict[str, Any]:
    fields: dict[str, Any] = {"trees": None, "params": None, "offsets": []}
    if isinstance(ensemble, TreeEnsemble):
        return fields | {"trees": trees.to_section(ensemble)}
    if isinstance(ensemble, GenericEnsemble):
        return fields | {"params": learners.params_to_json(ensemble), "offsets": ensemble.offsets}
    assert isinstance(ensemble, MixedEnsemble)
    parts = [
        Part(
            learners.to_section(part.learner) if isinstance(part, GenericEnsemble) else None,
            **to_fields(part),
        )
        for part in ensemble.parts
    ]
    return fields | {"parts": parts, "part_indices": ensemble.part_indices.tolist()}


def from_document(
    document: Document, learner: WeakLearner, schema: Schema, n_outputs: int
) -> Ensemble:
    alphas = np.array(document.alphas, np.float64)
    if not document.parts and not document.part_indices:
        return _read_part(document, learner, schema, n_outputs, alphas)
    require(
        document.trees is None and document.params is None and not document.offsets,
        "a model with parts must have no trees, params or offsets outside them",
    )
    indices = to_array_of_length("part_indices", document.part_indices, len(alphas), np.int64)
    require((indices < len(document.parts)).all(), "part_indices has an index beyond the parts")
    parts = []
    for index, part in enumerate(document.parts):
        part_learner = None if part.learner is None else learners.from_section(part.learner)
        parts.append(_read_part(part, part_learner, schema, n_outputs, alphas[indices == index]))
    return MixedEnsemble(schema, n_outputs, alphas, tuple(parts), indices)


def _read_part(
    part: Document | Part,
    learner: WeakLearner | None,
    schema: Schema,
    n_outputs: int,
    alphas: Floats,
) -> Ensemble:
    owner = "a part without a learner"
    if learner is not None:
        owner = f"a model of learner {learner.name!r}"
    if learner is None or learner.packed_trees:
        if part.trees is None or part.params is not None or part.offsets:
            raise ValueError(f"{owner} must have trees and no params or offsets")
        return trees.from_section(part.trees, schema, n_outputs, alphas)
    if part.params is None or part.trees is not None:
        raise ValueError(f"{owner} must have params and no trees")
    require(len(part.offsets) <= len(alphas), "offsets has more entries than there are rounds")
    ensemble = learners.params_from_json(part.params, learner, schema, n_outputs, alphas)
    return replace(ensemble, offsets=tuple(part.offsets))


def require_finite_sums(ensemble: Ensemble, algorithm: Algorithm) -> None:
    parts = ensemble.parts if isinstance(ensemble, MixedEnsemble) else (ensemble,)
    with np.errstate(over="ignore"):
        max_score = ensemble.alphas.sum()
        if algorithm.is_additive:
            max_score *= max(np.abs(_get_known_outputs(part)).max(initial=1.0) for part in parts)
    limit = _MAX_REGRESSION_SCORE if algorithm.is_regression else _MAX_ABS_SCORE
    require(max_score < limit, "its alphas or values are so large that scores would overflow")


def _get_known_outputs(part: Ensemble) -> Any:
    return part.offsets if isinstance(part, GenericEnsemble) else part.forest.values  # type: ignore[attr-defined]
