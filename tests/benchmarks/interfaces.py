"""The methods of the scikit-learn estimators, against each peer's scikit-learn estimator."""

import collections
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from scipy import sparse
from sklearn import ensemble

from boostkit.sklearn import AdaBoostClassifier, AdaBoostRegressor
from tests.benchmarks.optional import catboost
from tests.benchmarks.problems import generate_dataset


def create_classifiers(rounds):
    return {
        "boostkit": AdaBoostClassifier(n_estimators=rounds),
        **create_boosters(rounds, 1, "Classifier"),
    }


def create_boosters(rounds, depth, kind):
    histogram_booster = getattr(ensemble, f"HistGradientBoosting{kind}")
    estimators = {
        "LightGBM": getattr(lightgbm, f"LGBM{kind}")(
            n_estimators=rounds, max_depth=depth, num_leaves=2**depth, verbose=-1
        ),
        "XGBoost": getattr(xgboost, f"XGB{kind}")(n_estimators=rounds, max_depth=depth),
        "HistGradientBoosting": histogram_booster(
            max_iter=rounds, max_depth=depth, early_stopping=False
        ),
    }
    if catboost:
        estimators["CatBoost"] = getattr(catboost, f"CatBoost{kind}")(
            rounds, depth=depth, verbose=False, allow_writing_files=False
        )
    return estimators


def bind_methods(estimators, method, *arguments):
    return {
        name: partial(getattr(estimator, method), *arguments)
        for name, estimator in estimators.items()
        if hasattr(estimator, method)
    }


def wrap_generators(stages):
    return {
        name: lambda generate=generate: collections.deque(generate(), maxlen=0)
        for name, generate in stages.items()
    }


def fit_estimators(estimators, X, y):
    return {name: estimator.fit(X, y) for name, estimator in estimators.items()}


def iter_classifier_cases(n_rows, n_classes, rounds):
    X, y, X_test, _ = generate_dataset(n_rows, 30, "linear", n_classes, seed=21)
    title = f"{n_classes} classes, {len(X_test):,} × 30"
    models = fit_estimators(create_classifiers(rounds), X, y)
    for method in ("predict", "predict_proba"):
        yield f"{method}, {title}", bind_methods(models, method, X_test)
    yield (
        f"predict_proba, {n_classes} classes, one row",
        bind_methods(models, "predict_proba", X_test[:1]),
    )
    for method in ("staged_predict", "staged_predict_proba"):
        yield f"{method}, {title}", wrap_generators(bind_methods(models, method, X_test))


def iter_input_cases():
    X, y, X_test, _ = generate_dataset(50_000, 30, variant="mostly zeros", seed=22)
    names = [f"column {j}" for j in range(30)]
    for form, convert in [
        ("float32 Fortran order", partial(np.asfortranarray, dtype=np.float32)),
        ("pandas frame", partial(pd.DataFrame, columns=names)),
        ("CSR matrix", sparse.csr_matrix),
    ]:
        models, train, test = create_classifiers(200), convert(X), convert(X_test)
        if sparse.issparse(train):
            del models["HistGradientBoosting"]
        yield f"fit, {form}, 50,000 × 30", bind_methods(models, "fit", train, y)
        fit_estimators(models, train, y)
        yield f"predict_proba, {form}, 50,000 × 30", bind_methods(models, "predict_proba", test)
        yield f"predict_proba, {form}, one row", bind_methods(models, "predict_proba", test[:1])


def iter_validation_cases():
    X, y, *held_out = generate_dataset(50_000, 30, seed=23)
    fits, validation_data = bind_methods(create_classifiers(200), "fit", X, y), tuple(held_out)
    options = {
        "boostkit": {"eval_set": validation_data},
        "LightGBM": {"eval_X": validation_data[0], "eval_y": validation_data[1]},
        "XGBoost": {"eval_set": [validation_data], "verbose": False},
        "CatBoost": {"eval_set": validation_data},
    }
    implementations = {
        name: partial(fits[name], **fit_options)
        for name, fit_options in options.items()
        if name in fits
    }
    yield "fit with an eval_set, 50,000 × 30 each", implementations


def iter_regressor_cases():
    X, _, X_test, _ = generate_dataset(50_000, 30, seed=24)
    y = (X[:, :10] ** 2).sum(axis=1) + np.random.default_rng(24).normal(size=len(X))
    models = {
        "boostkit": AdaBoostRegressor(n_estimators=100),
        **create_boosters(100, 3, "Regressor"),
    }
    yield "fit, regression at depth 3, 50,000 × 30", bind_methods(models, "fit", X, y)
    fit_estimators(models, X, y)
    yield "predict, regression at depth 3, 50,000 × 30", bind_methods(models, "predict", X_test)
    yield "predict, regression at depth 3, one row", bind_methods(models, "predict", X_test[:1])


def iter_cases():
    yield from iter_classifier_cases(50_000, 2, 200)
    yield from iter_classifier_cases(10_000, 10, 100)
    yield from iter_input_cases()
    yield from iter_validation_cases()
    yield from iter_regressor_cases()
