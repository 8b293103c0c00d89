"""`fit_auto`'s settings and their peers, each at its defaults, as functions that fit a table."""

import functools
import warnings

import lightgbm
import xgboost
from chimeraboost import ChimeraBoostClassifier, ChimeraBoostRegressor
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

import boostkit
from tests.benchmarks.optional import catboost


def find_categorical_columns(X):
    return [index for index, dtype in enumerate(X.dtypes) if dtype == "category"]


def fit_boostkit(X, y, is_regression, n_threads, **options):
    task = "regression" if is_regression else "classification"
    return boostkit.fit_auto(X, y, task=task, n_threads=n_threads, progress=False, **options)


def fit_catboost(X, y, is_regression, n_threads):
    estimator = catboost.CatBoostRegressor if is_regression else catboost.CatBoostClassifier
    model = estimator(thread_count=n_threads, verbose=0, allow_writing_files=False)
    return model.fit(X, y, cat_features=find_categorical_columns(X))


def fit_chimeraboost(X, y, is_regression, n_threads):
    estimator = ChimeraBoostRegressor if is_regression else ChimeraBoostClassifier
    model = estimator(thread_count=n_threads, random_state=0)
    return model.fit(X, y, cat_features=find_categorical_columns(X) or None)


def fit_ebm(X, y, is_regression, n_threads, **options):
    estimator = ExplainableBoostingRegressor if is_regression else ExplainableBoostingClassifier
    with warnings.catch_warnings(action="ignore"):
        return estimator(n_jobs=n_threads, **options).fit(X, y)


def fit_lightgbm(X, y, is_regression, n_threads):
    estimator = lightgbm.LGBMRegressor if is_regression else lightgbm.LGBMClassifier
    return estimator(n_jobs=n_threads, verbose=-1).fit(X, y)


def fit_xgboost(X, y, is_regression, n_threads):
    estimator = xgboost.XGBRegressor if is_regression else xgboost.XGBClassifier
    return estimator(n_jobs=n_threads, enable_categorical=True).fit(X, y)


MODELS = {
    "fit_auto": fit_boostkit,
    "fit_auto, trees": functools.partial(fit_boostkit, learners=["tree"]),
    "fit_auto, order 1": functools.partial(fit_boostkit, max_interaction_order=1),
    "fit_auto, order 2": functools.partial(fit_boostkit, max_interaction_order=2),
    **({"CatBoost": fit_catboost} if catboost else {}),
    "ChimeraBoost": fit_chimeraboost,
    "LightGBM": fit_lightgbm,
    "XGBoost": fit_xgboost,
    "EBM, no pairs": functools.partial(fit_ebm, interactions=0),
    "EBM": fit_ebm,
}
