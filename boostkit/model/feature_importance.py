"""Feature importances, and the order in which boosting selected the features."""

from typing import Any

import numpy as np

from boostkit.model.ensemble import Ensemble, GenericEnsemble, TreeEnsemble
from boostkit.model.errors import NotExplainableError, require_model
from boostkit.model.mixed_ensemble import MixedEnsemble
from boostkit.model.model_data import ModelData
from boostkit.model.node_statistics import compute_split_distances, get_node_tree_indices
from boostkit.runtime.array_types import Floats, Ints
from boostkit.trees.forest import Forest, concatenate_ranges
from boostkit.trees.packed_tree import LEAF, LINEAR

_Scales = tuple[float, ...]


def compute_feature_importances(model: ModelData) -> Floats:
    rounds, columns, importances = _compute_importances(model.ensemble, model.column_scales)
    totals = np.bincount(
        columns, np.abs(model.alphas[rounds]) * importances, model.schema.n_columns
    )
    return totals / (totals.sum() or 1.0)


def selection_order(model: ModelData) -> dict[str, int]:
    """Return the features in the order in which boosting first used them.

    Args:
        model: a fitted model.

    Returns:
        For each feature name, the first round (from 1) that used it.

    Raises:
        NotExplainableError: the hypotheses are not trees and have no `feature_importances_`.
    """
    require_model(model)
    rounds, columns, importances = _compute_importances(model.ensemble, model.column_scales)
    first_rounds: dict[str, int] = {}
    for index in np.argsort(rounds, kind="stable"):
        if importances[index] > 0:
            first_rounds.setdefault(model.feature_names[columns[index]], int(rounds[index]) + 1)
    return first_rounds


def _compute_importances(ensemble: Ensemble, scales: _Scales) -> tuple[Ints, Ints, Floats]:
    """Return parallel arrays: round, feature, and the feature's effect on that round's output."""
    if isinstance(ensemble, TreeEnsemble):
        return _compute_split_importances(ensemble, scales)
    if isinstance(ensemble, MixedEnsemble):
        return _compute_mixed_importances(ensemble, scales)
    assert isinstance(ensemble, GenericEnsemble)
    reported = [_get_reported_importances(ensemble, params) for params in ensemble.params]
    by_round = np.reshape(reported, (len(reported), ensemble.schema.n_columns))
    rounds, columns = np.nonzero(by_round)
    return rounds, columns, by_round[rounds, columns]


def _compute_mixed_importances(
    ensemble: MixedEnsemble, scales: _Scales
) -> tuple[Ints, Ints, Floats]:
    """The parts' importances have different units, so each part gets its share of Σ α."""
    entries = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    for part, indices in ensemble.weighted_parts:
        rounds, columns, importances = _compute_importances(part, scales)
        scale = part.alphas.sum() / (part.alphas[rounds] @ importances or 1.0)
        entries.append((indices[rounds], columns, scale * importances))
    rounds, columns, importances = map(np.concatenate, zip(*entries, strict=True))
    return rounds, columns, importances


def _compute_split_importances(trees: TreeEnsemble, scales: _Scales) -> tuple[Ints, Ints, Floats]:
    """A split's cover, times the RMS distance between an output on its left and one on its right.

    The distance between the two sides' means would give the first split of an XOR nothing.
    """
    forest = trees.forest
    splits = np.flatnonzero(forest.column != LEAF)
    importances = forest.cover[splits] * compute_split_distances(forest)[splits]

    is_linear, rounds = forest.column[splits] == LINEAR, get_node_tree_indices(forest)[splits]
    projections = forest.extra[splits[is_linear]]
    sizes = np.diff(forest.term_starts)[projections]
    terms = concatenate_ranges(forest.term_starts[projections], sizes)
    shares = _compute_term_shares(forest, scales)[terms]
    return (
        np.append(rounds[~is_linear], np.repeat(rounds[is_linear], sizes)),
        np.append(forest.column[splits[~is_linear]], forest.terms[terms, 0].astype(np.int64)),
        np.append(importances[~is_linear], np.repeat(importances[is_linear], sizes) * shares),
    )


def _compute_term_shares(forest: Forest, scales: _Scales) -> Floats:
    """Divide each projection by |coefficient| · column scale; equally if that is unknown or 0."""
    projections = np.repeat(np.arange(len(forest.term_starts) - 1), np.diff(forest.term_starts))
    columns, coefficients = forest.terms[:, 0].astype(np.int64), forest.terms[:, 1]
    weights = (coefficients != 0).astype(np.float64)
    if scales:
        spreads = np.abs(coefficients) * np.take(scales, columns)
        totals = np.bincount(projections, spreads)[projections]
        weights = np.where((totals > 0) & np.isfinite(totals), spreads, weights)
    totals = np.bincount(projections, weights)[projections]
    return weights / np.where(totals > 0, totals, 1.0)


def _get_reported_importances(ensemble: GenericEnsemble, params: Any) -> Floats:
    """The `feature_importances_` of a round's params or their `estimators`, averaged."""
    is_per_class = ensemble.learner.per_class and ensemble.n_outputs > 1
    fits = params if is_per_class else getattr(params, "estimators", [params])
    try:
        importances = [fitted.feature_importances_ for fitted in fits]
    except AttributeError as error:
        raise NotExplainableError(
            f"learner {ensemble.learner.name!r} does not say which columns it uses: its "
            "hypotheses have no feature_importances_; try sklearn.inspection.permutation_importance"
        ) from error
    return np.mean(importances, axis=0)
