"""Fit a scorecard with few thresholds to the probabilities of an unrestricted additive model.

On few rows, thresholds that are fitted to the labels spend their budget on noise.
"""

from dataclasses import replace

import numpy as np

from boostkit.auto.recipes import Recipe
from boostkit.model.model import Model
from boostkit.training.cross_validator import pool_targets
from boostkit.training.dataset import TrainingRows, create_training_rows
from boostkit.training.preparation import train_model

# With more rows, the labels give as accurate a scorecard.
_MAX_ROWS = 10_000
# The targets have no noise, so the steps need no shrinkage.
_N_ROUNDS, _LEARNING_RATE = 300, 1.0
_MIN_PROBABILITY = 1e-9


def can_distill(rows: TrainingRows) -> bool:
    targets = rows.targets
    return targets.n_classes == 2 and not targets.is_multi_label and targets.total_rows <= _MAX_ROWS


def distill_model(
    teacher: Model, recipe: Recipe, rows: TrainingRows, seed: int, deadline: float
) -> Model:
    """Train `recipe` on two copies of each row, weighted by the probabilities of the two labels."""
    matrix, n_rows = rows.table.matrix, rows.table.n_rows
    probabilities = teacher._compute_probabilities(
        teacher._predict_scores(matrix), teacher.calibration
    )
    factors = probabilities.clip(_MIN_PROBABILITY).ravel()
    indices = np.arange(n_rows).repeat(2)
    targets = pool_targets(rows.targets, indices)
    weights = factors * targets.initial_weights
    targets = targets._replace(
        labels=np.tile(np.arange(2, dtype=np.uint16), n_rows),
        sample_weight=factors * targets.sample_weight,
        initial_weights=weights / weights.sum(),
        total_weight=rows.targets.total_weight,
    )
    copies = matrix.tocsr()[indices] if rows.table.is_sparse else matrix[indices]
    soft_rows = create_training_rows(copies, rows.table.schema, targets)
    fields = {
        name: getattr(teacher, name) for name in ("n_threads", "has_sample_weight", "candidates")
    }
    recipe = recipe._replace(learning_rate=_LEARNING_RATE)
    return train_model(
        replace(recipe.create_model(soft_rows), **fields), soft_rows, _N_ROUNDS, seed, deadline
    )
