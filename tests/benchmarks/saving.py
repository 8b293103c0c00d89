"""Save and load a model of 10,000 rounds, against LightGBM's of the same shape."""

import functools
import tempfile
from pathlib import Path

import lightgbm
import numpy as np

import boostkit


def iter_cases(n_rounds=10_000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 20))
    y = X[:, :5].sum(axis=1) + 2 * rng.normal(size=len(X)) > 0
    for learner, depth in (("stump", 1), ("tree", 3)):
        model = boostkit.fit(X, y, learner=learner, n_rounds=n_rounds, learning_rate=0.1)
        options = {"objective": "binary", "max_depth": depth, "learning_rate": 0.01, "verbose": -1}
        booster = lightgbm.train(options, lightgbm.Dataset(X, y), n_rounds)
        assert model.n_rounds == booster.num_trees() == n_rounds
        with tempfile.TemporaryDirectory() as directory:
            model_path, booster_path = Path(directory, "model.json"), Path(directory, "model.txt")
            savers = {
                "boostkit": functools.partial(model.save, model_path),
                "lightgbm": functools.partial(booster.save_model, booster_path),
            }
            loaders = {
                "boostkit": functools.partial(boostkit.load, model_path),
                "lightgbm": functools.partial(lightgbm.Booster, model_file=booster_path),
            }
            for save in savers.values():
                save()
            yield f"save {n_rounds:,} {learner}s", savers
            yield f"load {n_rounds:,} {learner}s", loaders
