"""The interfaces beyond `fit` and `predict` on an array, against each peer's equivalent."""

from functools import partial

import lightgbm
import numpy as np
import xgboost

import boostkit
from boostkit.explain import scorecard
from boostkit.sklearn import AdaBoostClassifier, AdaBoostRegressor
from tests.benchmarks.interfaces import bind_methods, create_boosters, fit_estimators
from tests.benchmarks.problems import generate_dataset
from tests.benchmarks.tables import LIBRARIES, bind_with_conversion
from tests.benchmarks.validation import run_lightgbm_cv, run_rounds
from tests.support.synthetic_data import create_postcode_frame

N_ROWS, N_COLUMNS, N_ROUNDS = 20_000, 20, 100
SHAPE = f"{N_ROWS:,} × {N_COLUMNS}"
LIGHTGBM_STUMP = {"objective": "binary", "num_leaves": 2, "verbose": -1}
XGBOOST_STUMP = {"objective": "binary:logistic", "max_depth": 1}


def create_lightgbm_dataset(X, y):
    return lightgbm.Dataset(X, y, params=LIGHTGBM_STUMP).construct()


def run_lightgbm_updates(dataset, n_rounds):
    booster = lightgbm.Booster(LIGHTGBM_STUMP, dataset)
    for _ in range(n_rounds):
        booster.update()


def iter_dataset_cases():
    X, y, *_ = generate_dataset(N_ROWS, N_COLUMNS, "linear", seed=31)
    yield (
        f"Dataset and its first round, {SHAPE}",
        {
            "boostkit": lambda: boostkit.boost_round(boostkit.Dataset(X, y)),
            "LightGBM": lambda: run_lightgbm_updates(create_lightgbm_dataset(X, y), 1),
            "XGBoost": lambda: xgboost.train(XGBOOST_STUMP, xgboost.QuantileDMatrix(X, y), 1),
        },
    )
    dataset, lightgbm_dataset = boostkit.Dataset(X, y), create_lightgbm_dataset(X, y)
    peers = {
        "LightGBM": partial(run_lightgbm_updates, lightgbm_dataset, N_ROUNDS),
        "XGBoost": partial(xgboost.train, XGBOOST_STUMP, xgboost.QuantileDMatrix(X, y), N_ROUNDS),
    }
    fit = partial(boostkit.fit, dataset, n_rounds=N_ROUNDS)
    yield f"fit on a Dataset, {SHAPE}", {"boostkit": fit, **peers}
    yield f"boost_round, {SHAPE}", {"boostkit": partial(run_rounds, dataset, N_ROUNDS), **peers}
    yield (
        f"cross_validate, 5 folds, {SHAPE}",
        {
            "boostkit": partial(boostkit.cross_validate, X, y, n_rounds=N_ROUNDS),
            "LightGBM": partial(run_lightgbm_cv, X, y, 1, N_ROUNDS),
        },
    )


def iter_estimator_cases(title, estimators, X, y, method):
    yield f"fit, {title}, {SHAPE}", bind_methods(estimators, "fit", X, y)
    fit_estimators(estimators, X, y)
    yield f"{method}, {title}, {SHAPE}", bind_methods(estimators, method, X)
    yield f"{method}, {title}, one row", bind_methods(estimators, method, X[:1])


def iter_task_cases():
    X, y, *_ = generate_dataset(N_ROWS, N_COLUMNS, seed=32)
    noise = np.random.default_rng(32).normal(size=(N_ROWS, 6))
    tree = boostkit.make_learner("tree", max_depth=3)
    options = {"n_estimators": N_ROUNDS, "learner": tree}

    estimators = {"boostkit": AdaBoostClassifier(**options, calibrate=True)}
    estimators |= create_boosters(N_ROUNDS, 3, "Classifier")
    yield from iter_estimator_cases("calibrated, depth 3", estimators, X, y, "predict_proba")

    estimators = {"boostkit": AdaBoostRegressor(**options, algorithm="l2", learning_rate=0.1)}
    estimators |= create_boosters(N_ROUNDS, 3, "Regressor")
    targets = (X[:, :10] ** 2).sum(axis=1) + noise[:, 0]
    yield from iter_estimator_cases('"l2", depth 3', estimators, X, targets, "predict")

    estimators = {
        "boostkit": AdaBoostClassifier(n_estimators=N_ROUNDS, algorithm="real"),
        "XGBoost": xgboost.XGBClassifier(n_estimators=N_ROUNDS, max_depth=1),
    }
    labels = (X[:, :6] + X[:, 6:12] + noise > 0).astype(int)
    yield from iter_estimator_cases("6 labels", estimators, X, labels, "predict_proba")


def iter_frame_cases():
    X, y = create_postcode_frame(N_ROWS, 50, slope=0.5)
    models = {name: fit(convert(X), y) for name, (convert, fit) in LIBRARIES.items()}
    card = scorecard(models["boostkit"])
    for size, rows in [(f"{N_ROWS:,} rows", X), ("one row", X[:1])]:
        predictors = {
            name: bind_with_conversion(LIBRARIES[name][0], model.predict_proba, rows)
            for name, model in models.items()
        }
        yield f"predict_proba, frame with text, {size}", predictors
        predictors = predictors | {"boostkit": partial(card.score, rows)}
        yield f"scorecard.score, frame with text, {size}", predictors


def iter_cases():
    yield from iter_dataset_cases()
    yield from iter_task_cases()
    yield from iter_frame_cases()
