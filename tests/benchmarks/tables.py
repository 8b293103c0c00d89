"""Raw frames and sparse matrices, conversion included, and the cost of the estimator's wrapper."""

from functools import partial

import lightgbm
import numpy as np
import xgboost
from scipy import sparse

import boostkit
from boostkit.sklearn import AdaBoostClassifier
from tests.benchmarks.optional import catboost
from tests.support.public_datasets import read_codes, read_frame, split_rows
from tests.support.synthetic_data import create_postcode_frame

ROUNDS = 200


def get_text_columns(X):
    return [] if sparse.issparse(X) else list(X.select_dtypes(exclude="number"))


def pass_through(X):
    return X


def convert_text_to_categories(X):
    """LightGBM and XGBoost take text only as pandas categories."""
    return X if sparse.issparse(X) else X.astype(dict.fromkeys(get_text_columns(X), "category"))


def fill_missing_text(X):
    """CatBoost rejects missing values in text columns."""
    return X if sparse.issparse(X) else X.fillna(dict.fromkeys(get_text_columns(X), "missing"))


def fit_catboost(X, y):
    model = catboost.CatBoostClassifier(ROUNDS, depth=1, verbose=False, allow_writing_files=False)
    return model.fit(X, y, cat_features=get_text_columns(X))


def fit_lightgbm(X, y):
    return lightgbm.LGBMClassifier(n_estimators=ROUNDS, num_leaves=2, verbose=-1).fit(X, y)


def fit_xgboost(X, y):
    return xgboost.XGBClassifier(n_estimators=ROUNDS, max_depth=1, enable_categorical=True).fit(
        X, y
    )


LIBRARIES = {
    "boostkit": (pass_through, partial(boostkit.fit, n_rounds=ROUNDS)),
    "lightgbm": (convert_text_to_categories, fit_lightgbm),
    "xgboost": (convert_text_to_categories, fit_xgboost),
    **({"catboost": (fill_missing_text, fit_catboost)} if catboost else {}),
}


def bind_with_conversion(convert, function, X, *arguments):
    return lambda: function(convert(X), *arguments)


def iter_fit_and_predict_cases(title, X, y):
    """Predictions are for the training rows, because XGBoost rejects an unseen category."""
    fits = {name: bind_with_conversion(*steps, X, y) for name, steps in LIBRARIES.items()}
    yield f"fit, {title}", fits
    yield (
        f"predict, {title}",
        {
            name: bind_with_conversion(LIBRARIES[name][0], fit().predict, X)
            for name, fit in fits.items()
        },
    )


def iter_cases():
    for name in ("adult", "diabetes_readmission"):
        frame, labels = read_frame(name)
        train, _ = split_rows(name, len(labels))
        y = (labels == labels[0]).astype(int)
        yield from iter_fit_and_predict_cases(f"raw {name}", frame.iloc[train], y[train])

    for kind, slope in (("informative", 0.5), ("noise", 0.0)):
        X, y = create_postcode_frame(500_000, 100_000, slope)
        yield from iter_fit_and_predict_cases(f"100,000 levels and 9 {kind} columns", X, y)

    X = sparse.csr_matrix(sparse.random_array((50_000, 5_000), density=0.004, rng=0))
    signal = X @ np.random.default_rng(0).normal(size=X.shape[1])
    yield from iter_fit_and_predict_cases("sparse 50,000 × 5,000", X, (signal > 0).astype(int))

    X, y = read_codes("spambase")
    yield (
        "AdaBoostClassifier against boostkit.fit, spambase (1× is no overhead)",
        {
            "boostkit": partial(AdaBoostClassifier(n_estimators=ROUNDS).fit, X, y),
            "boostkit.fit": partial(boostkit.fit, X, y, n_rounds=ROUNDS),
        },
    )
