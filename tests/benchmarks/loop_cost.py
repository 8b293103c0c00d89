"""The boosting loop's overhead, measured with a trivial learner, compiled and in Python.

Divide a time by the number of rounds in its title for the cost of one round.
"""

import functools

import numba
import numpy as np

import boostkit

N_ROUNDS = 20_000


def fit(X, y, weights):
    """Return constant params: the only column of X holds the outputs."""
    return np.ones(1)


def predict(params, X):
    return X[:, 0]


def fit_model(X, y, learner, n_rounds):
    # This learning_rate keeps the error below 0.5, so the fit never stops with "no_edge".
    model = boostkit.fit(X, y, learner=learner, n_rounds=n_rounds, learning_rate=1e-5)
    assert model.n_rounds == n_rounds
    return model


def iter_cases(n_rounds=N_ROUNDS):
    learners = {
        "boostkit": boostkit.WeakLearner(numba.njit(fit), numba.njit(predict)),
        "plain Python learner": boostkit.WeakLearner(fit, predict),
    }
    for n_rows in (16, 1000):
        y = np.resize([1.0, -1.0], n_rows)
        X = np.where(np.arange(n_rows) % 4 == 0, -y, y)[:, None]
        yield (
            f"loop overhead, {n_rows:,} rows, {n_rounds:,} rounds",
            {
                name: functools.partial(fit_model, X, y, learner, n_rounds)
                for name, learner in learners.items()
            },
        )
