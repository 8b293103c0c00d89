"""Merge the hypotheses of several models into one ensemble, with one copy of their params."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boostkit.model.ensemble import Ensemble, GenericEnsemble, TreeEnsemble
from boostkit.model.history import History
from boostkit.model.mixed_ensemble import MixedEnsemble
from boostkit.model.model import Model
from boostkit.runtime.array_types import Floats, Ints
from boostkit.trees.forest import compute_offsets
from boostkit.trees.packed_tree import HEADER_SIZE, NODE_SIZE


def interleave_models(
    template: Model, models: Sequence[Model], weights: Floats, order: Ints
) -> Model:
    """Return `template` with the hypotheses, history and baseline of Σ weight · model.

    `order` permutes the concatenated rounds of `models`, and must keep each model's in sequence.
    For a weighted median, a model's α are normalized to sum to its weight.
    """
    counts = [model.n_rounds for model in models]
    sources = np.repeat(np.arange(len(models)), counts)[order]
    rounds = np.concatenate([np.arange(count) for count in counts])[order]
    baselines = weights * [model.baseline for model in models]
    baseline = float(baselines.sum())
    if not len(order):
        return replace(template, baseline=baseline)
    alphas = np.concatenate([model.alphas for model in models])[order]
    if not template.is_additive and len(models) > 1:
        alphas /= np.bincount(sources, alphas)[sources]
    alphas *= weights[sources]

    offsets = np.zeros(len(order))
    if template.is_additive and template.classes is None:
        # Each model's first hypothesis includes its baseline. Moving all of them into the first
        # round makes every prefix predict y.
        first_rounds = np.flatnonzero(rounds == 0)
        offsets[first_rounds] = -baselines[sources[first_rounds]]
        offsets[0] += baseline
        offsets[first_rounds] /= alphas[first_rounds]

    history = models[0].history.concatenate([model.history for model in models[1:]])
    arrays: dict[str, Any] = {
        name: None if values is None else values[order]
        for name, values in history.get_arrays().items()
    }
    arrays["metrics"] = {name: values[order] for name, values in history.metrics.items()}
    ensemble = _gather_parts([model.ensemble for model in models], sources, rounds, alphas, offsets)
    return replace(template, baseline=baseline, ensemble=ensemble, history=History(**arrays))


def _gather_parts(
    ensembles: list[Ensemble], sources: Ints, rounds: Ints, alphas: Floats, offsets: Floats
) -> Ensemble:
    """Return one ensemble for all trees and one per opaque learner; a mix if that is several."""
    keys = [id(part.learner) if isinstance(part, GenericEnsemble) else 0 for part in ensembles]
    groups, part_indices = np.unique(
        np.array([keys.index(key) for key in keys])[sources], return_inverse=True
    )
    parts = []
    for index, group in enumerate(groups.tolist()):
        mask, first = part_indices == index, ensembles[group]
        hypotheses = [
            (ensembles[source], round_index)
            for source, round_index in zip(
                sources[mask].tolist(), rounds[mask].tolist(), strict=True
            )
        ]
        gather = _gather_trees if isinstance(first, TreeEnsemble) else _gather_generic
        parts.append(replace(first, alphas=alphas[mask], **gather(hypotheses, offsets[mask])))
    if len(parts) == 1:
        return parts[0]
    return MixedEnsemble(parts[0].schema, parts[0].n_outputs, alphas, tuple(parts), part_indices)


def _gather_trees(hypotheses: list[tuple[Any, int]], offsets: Floats) -> dict[str, Any]:
    """Return the `TreeEnsemble` fields of these rounds, with `offsets` added to their leaves."""
    trees = [part.params[part.starts[i] : part.starts[i + 1]] for part, i in hypotheses]
    params, starts = np.concatenate(trees), compute_offsets(np.array([*map(len, trees)]))
    for index in np.flatnonzero(offsets):
        n_nodes, n_values, n_outputs = trees[index][:HEADER_SIZE].astype(np.int64)
        first_value = starts[index] + HEADER_SIZE + NODE_SIZE * n_nodes
        params[first_value : first_value + n_values * n_outputs] += offsets[index]
    return {"params": params, "starts": starts}


def _gather_generic(hypotheses: list[tuple[Any, int]], offsets: Floats) -> dict[str, Any]:
    """Return the `GenericEnsemble` fields of these rounds, with `offsets` added to theirs."""
    offsets = offsets + [part.get_offset(index) for part, index in hypotheses]
    return {
        "params": tuple(part.params[index] for part, index in hypotheses),
        "offsets": tuple(np.trim_zeros(offsets, "b").tolist()),
    }
