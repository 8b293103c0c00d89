"""Combine the models of several folds into one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boostkit.core.calibration import Calibration
from boostkit.model.model import Model
from boostkit.runtime.array_types import Ints
from boostkit.training.interleaving import interleave_models


def average_models(models: Sequence[Model]) -> tuple[Model, Ints]:
    """Return the average of `models`, and the round index that each of its hypotheses had.

    The models must have the same schema and calibration. The result has the first round of every
    model, then every second round, and so on. For a weighted median, each model gets equal weight.
    """
    rounds = np.concatenate([np.arange(model.n_rounds) for model in models])
    order = np.argsort(rounds, kind="stable")
    folds = np.repeat(np.arange(len(models)), [model.n_rounds for model in models])
    longest = max(models, key=lambda model: model.n_rounds)
    average = replace(
        interleave_models(longest, models, np.full(len(models), 1 / len(models)), order),
        n_averaged=len(models),
        fold_indices=tuple(folds[order].tolist()),
        calibration=longest.calibration and _renumber_rounds(longest.calibration, rounds[order]),
    )
    return average, rounds[order]


def _renumber_rounds(calibration: Calibration, rounds: Ints) -> Calibration:
    """Return the calibration of an average whose hypotheses had the sorted indices `rounds`."""
    counts = np.searchsorted(rounds, calibration.rounds)
    scales, offsets = calibration.scale_by_round, calibration.offsets_by_round
    if counts[0] == 1:
        return Calibration(counts, scales, offsets)
    # The first hypothesis alone has this fraction of the first round's scores.
    scales = np.append(scales[0] * counts[0], scales)
    return Calibration(np.append(1, counts), scales, np.vstack([offsets[:1], offsets]))
