"""The public tables of 500 rows or more, their splits, and the test loss."""

import functools

import numpy as np
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

from tests.support.public_datasets import read_frame

TWO_CLASSES, MANY_CLASSES, REGRESSION = "Two classes", "Many classes", "Regression"
TUNING_TABLES = {
    "breast_cancer_wisconsin": TWO_CLASSES,
    "titanic": TWO_CLASSES,
    "german_credit": TWO_CLASSES,
    "spambase": TWO_CLASSES,
    "stackoverflow_remote": TWO_CLASSES,
    "magic_gamma": TWO_CLASSES,
    "nass_crashes": TWO_CLASSES,
    "adult": TWO_CLASSES,
    "diabetes_readmission": TWO_CLASSES,
    "texture": MANY_CLASSES,
    "satimage": MANY_CLASSES,
    "letter": MANY_CLASSES,
    "concrete": REGRESSION,
    "ames_housing": REGRESSION,
    "abalone": REGRESSION,
    "chem97": REGRESSION,
}
# No default of fit_auto was chosen on these.
HELD_OUT_TABLES = {
    "caravan": TWO_CLASSES,
    "higgs_sample": TWO_CLASSES,
    "taxi_tips": TWO_CLASSES,
    "skin_segmentation": TWO_CLASSES,
    "optdigits": MANY_CLASSES,
    "ann_thyroid": MANY_CLASSES,
    "california_housing": REGRESSION,
    "diamonds": REGRESSION,
}
TABLES = TUNING_TABLES | HELD_OUT_TABLES


@functools.cache
def load_table(name):
    """Text as pandas categories, in which a missing cell is a category: CatBoost needs that."""
    X, y = read_frame(name)
    for column in X.select_dtypes(exclude="number"):
        X[column] = X[column].astype(str).fillna("missing").astype("category")
    X.columns = [f"x{index}" for index in range(X.shape[1])]
    is_regression = TABLES[name] == REGRESSION
    return X, y.astype(float) if is_regression else np.unique(y, return_inverse=True)[1]


def split_table(name, seed):
    """X, X_test, y, y_test, with 30% of the rows for the test."""
    X, y = load_table(name)
    strata = None if TABLES[name] == REGRESSION else y
    return train_test_split(X, y, test_size=0.3, random_state=seed, stratify=strata)


def compute_loss(name, y, predictions):
    return (root_mean_squared_error if TABLES[name] == REGRESSION else log_loss)(y, predictions)
