"""Large models that mix every kind of tree, as a blend of several learners does."""

from dataclasses import replace

import numpy as np

import boostkit
from boostkit.core.calibration import Calibration
from boostkit.trees.forest import compute_offsets
from boostkit.trees.packed_tree import LEAF, LINEAR
from tests.support import model_factories


def create_full_tree(rng, depth, n_outputs, columns, linear_fraction):
    """Return a packed tree of 2**depth leaves, whose splits are on `columns` or are linear."""
    n_splits, nodes, extras = 2**depth - 1, [], []
    for node in range(n_splits):
        is_linear = rng.random() < linear_fraction
        column, extra = (LINEAR, len(extras)) if is_linear else (rng.choice(columns), -1)
        nodes.append([column, rng.normal(), rng.integers(2), 2 * node + 1, 0.5, extra])
        if is_linear:
            extras += [3, *np.column_stack([[0, 1, 3], rng.normal(size=(3, 2))]).ravel()]
    nodes += [[LEAF, 0, 0, row, 0.5, -1] for row in range(n_splits + 1)]
    values = rng.normal(size=(n_splits + 1) * n_outputs)
    return np.concatenate([[len(nodes), n_splits + 1, n_outputs], np.ravel(nodes), values, extras])


def create_blend(n_classes, n_trees):
    """Return a calibrated model: fitted learners, plus `n_trees` random trees of depth 6."""
    X, y = model_factories.create_table(n_classes)
    template, *others = (
        boostkit.fit(X, y, learner=learner, algorithm="logit", n_rounds=15, calibrate=False)
        for learner in ("stump", "tree", "oblique_stump")
    )
    assert all(model.schema.categories == template.schema.categories for model in others)
    rng, n_outputs = np.random.default_rng(0), template.ensemble.n_outputs
    trees = [create_full_tree(rng, 6, n_outputs, [0, 1], 0.05) for _ in range(n_trees)]
    trees += [create_full_tree(rng, 8, n_outputs, [index % 2], 0) for index in range(n_trees // 10)]
    random_trees = replace(
        template.ensemble,
        alphas=np.full(len(trees), len(trees) ** -0.5),
        params=np.concatenate(trees),
        starts=compute_offsets(np.array([len(tree) for tree in trees])),
    )
    ensemble = template.ensemble.concatenate([*(model.ensemble for model in others), random_trees])
    return replace(
        template,
        ensemble=ensemble,
        history=boostkit.History(*[ensemble.alphas] * 4),
        calibration=Calibration(np.array([1]), np.array([0.7]), rng.normal(size=(1, n_outputs))),
    )
