"""Blends of cross-validated candidates, including opaque learners."""

import dataclasses

import numpy as np

import boostkit
from boostkit.training.blending import blend_models

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4))
SIGNAL = 100 + X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * RNG.normal(size=len(X))
TARGETS = {
    "regression": SIGNAL,
    "binary": SIGNAL > 100,
    "multiclass": np.digitize(SIGNAL, [99.5, 100.5]),
}


def fit_least_squares(X, y, weights):
    design = np.column_stack([X, np.ones(len(X))])
    return np.linalg.solve(design.T * weights @ design, design.T @ (weights * y))


def predict_linear(params, X):
    return X @ params[:-1] + params[-1]


LINEAR_LEARNER = boostkit.WeakLearner(
    fit_least_squares,
    predict_linear,
    goals=[boostkit.Goal.MEAN],
    to_json=np.ndarray.tolist,
    from_json=np.array,
    name="linear",
)


class LinearPlugin:
    @boostkit.hookimpl
    def boostkit_learners(self):
        return {"linear": lambda: LINEAR_LEARNER}


def fit_candidates(task, learners):
    """Return one three-fold average for each learner. They have different numbers of rounds."""
    options = {"algorithm": "l2" if task == "regression" else "logit", "learning_rate": 0.3}
    return [
        boostkit.cross_validate(
            X, TARGETS[task], cv=3, learner=learner, n_rounds=4 * (index + 1), **options
        ).model
        for index, learner in enumerate(learners)
    ]


def create_blend(models, weights):
    candidates = tuple(
        boostkit.Candidate(model.learner.name, 0.5, weight, model.n_rounds)
        for model, weight in zip(models, weights, strict=True)
    )
    return dataclasses.replace(blend_models(models, weights), candidates=candidates)
