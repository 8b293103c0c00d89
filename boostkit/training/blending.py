"""Combine the averaged models of several candidate learners into one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boostkit.model.model import Model
from boostkit.training.interleaving import interleave_models


def blend_models(models: Sequence[Model], weights: Sequence[float]) -> Model:
    """Return the uncalibrated model whose F is Σ weight · F of `models`.

    The models must be additive, with the same classes and unpruned schema. The other fields, such
    as `learner` and `algorithm`, are those of the model with the greatest weight, so `weights`
    must convert each F to that algorithm's scale. Opaque learners take precedence, so that errors
    about them name one. Hypotheses are ordered by their relative position in their model, so a
    prefix of the result holds about the same fraction of each.
    """
    scales = np.array(weights, np.float64)
    if not len(models) or scales.shape != (len(models),) or not (scales > 0).all():
        raise ValueError(
            f"weights must have one positive number for each of {len(models)} models, got {weights}"
        )
    progress = np.concatenate([np.arange(model.n_rounds) / model.n_rounds for model in models])
    priorities = [
        (model.n_rounds > 0, not model.learner.packed_trees, weight)
        for model, weight in zip(models, weights, strict=True)
    ]
    template = models[priorities.index(max(priorities))]
    order = np.argsort(progress, kind="stable")
    folds = np.concatenate([model.get_round_folds() for model in models])[order]
    has_folds = {model.n_averaged for model in models} - {1} == {template.n_averaged}
    blend = interleave_models(template, models, scales, order)
    return replace(blend, calibration=None, fold_indices=tuple(folds.tolist()) if has_folds else ())
