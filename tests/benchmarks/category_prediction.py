"""Benchmark prediction with many category levels against the same forest shape with few."""

import functools

import numpy as np

from boostkit.data.schema import Schema
from boostkit.prediction.predictor import create_predictor
from tests.support.subset_forests import create_code_matrix, create_random_ensemble


def create_problem(n_levels, depth):
    rng = np.random.default_rng(0)
    schema = Schema(4, categories=dict.fromkeys(range(4), range(n_levels)))
    ensemble, _ = create_random_ensemble(rng, schema, [depth] * 100, max_listed=min(n_levels, 2000))
    matrix = create_code_matrix(rng, schema, 100_000)
    ensemble.predict_scores(matrix, 1)
    return {
        "predict": functools.partial(ensemble.predict_scores, matrix, 1),
        "build predictor": functools.partial(
            create_predictor, ensemble.forest, ensemble.alphas, 4, merge_stumps=True
        ),
    }


def iter_cases():
    for depth in (1, 3):
        baseline = create_problem(200, depth)
        for n_levels in (1000, 1_000_000):
            for action, run in create_problem(n_levels, depth).items():
                title = f"{action}, depth {depth}, {n_levels:,} levels"
                yield title, {"boostkit": run, "200 levels": baseline[action]}
