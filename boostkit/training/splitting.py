"""Split the training rows for validation."""

import numbers
from dataclasses import replace
from typing import Any

from boostkit.data.duplicate_rows import hash_copied_rows
from boostkit.data.targets import Targets
from boostkit.model.model import Model
from boostkit.runtime.array_types import Flags
from boostkit.training.dataset import TrainingRows
from boostkit.training.preparation import select_training_rows

DEFAULT_VALIDATION_FRACTION = 0.1


def resolve_validation_fraction(
    validation_fraction: Any, eval_set: Any, early_stopping: Any, eval_metric: Any
) -> float | None:
    """Return the fraction of the rows to hold out, or None."""
    if validation_fraction is not None:
        if eval_set is not None:
            raise ValueError("got both eval_set and validation_fraction; pass only one of them")
        if (
            not isinstance(validation_fraction, numbers.Real)
            or not 0 < float(validation_fraction) < 1
        ):
            raise ValueError(
                f"validation_fraction must be a number in (0, 1), not {validation_fraction!r}"
            )
        return float(validation_fraction)
    if eval_set is None and early_stopping is not None:
        return DEFAULT_VALIDATION_FRACTION
    if eval_set is None and eval_metric is not None:
        raise ValueError(
            f"eval_metric={eval_metric!r} needs validation rows; pass eval_set, "
            "validation_fraction or early_stopping"
        )
    return None


def sample_validation_rows(matrix: Any, targets: Targets, fraction: float, seed: int) -> Flags:
    return targets.sample_stratified(fraction, seed, hash_copied_rows(matrix, targets))


def split_validation_rows(
    model: Model, rows: TrainingRows, fraction: float, seed: int
) -> tuple[TrainingRows, tuple[Any, Targets]]:
    """Return the training rows, and the matrix and targets of `fraction` of each class."""
    is_held_out = sample_validation_rows(rows.table.matrix, rows.targets, fraction, seed)
    if not is_held_out.any():
        raise ValueError(
            f"validation_fraction={fraction:g} holds out none of the {len(is_held_out)} rows; "
            "pass a larger fraction or an eval_set"
        )
    return select_training_rows(model, rows, ~is_held_out), rows.extract_rows(is_held_out)


def reset_baseline(model: Model, targets: Targets) -> Model:
    """Return an initial model whose baseline depends on `targets` only, not on held-out rows."""
    compute_baseline = model.algorithm_spec.compute_baseline
    if model.n_rounds or model.classes is not None or compute_baseline is None:
        return model
    return replace(model, baseline=compute_baseline(targets, None))
