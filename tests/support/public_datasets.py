"""The public datasets, read from the directory that BOOSTKIT_DATA names."""

import os
from pathlib import Path

import numpy as np
import pytest

CLASSIFICATION_TABLES = [
    "adult",
    "letter",
    "satimage",
    "spambase",
    "sonar",
    "breast_cancer_wisconsin",
    "house_votes_84",
    "german_credit",
    "higgs_sample",
    "magic_gamma",
    "skin_segmentation",
    "diabetes_readmission",
    "titanic",
    "caravan",
    "taxi_tips",
    "stackoverflow_remote",
    "nass_crashes",
    "optdigits",
    "texture",
    "ann_thyroid",
]
# The number of training rows in the standard split.
TRAINING_ROWS = {
    "adult": 32561,
    "letter": 16000,
    "satimage": 4435,
    "higgs_sample": 7000,
    "abalone": 3133,
}


def get_data_path(filename):
    directory = os.environ.get("BOOSTKIT_DATA")
    if not directory:
        pytest.skip("set BOOSTKIT_DATA to the directory of public datasets")
    return Path(directory, filename)


def read_frame(name):
    """The raw table and its labels."""
    import pandas as pd

    frame = pd.read_csv(
        get_data_path(f"{name}.csv.gz"), keep_default_na=False, na_values=[""], low_memory=False
    )
    return frame.drop(columns="target"), frame["target"].to_numpy()


def read_codes(name):
    """The table as numbers: text as sorted codes, and missing cells as -1."""
    frame, y = read_frame(name)
    for column in frame.select_dtypes(exclude="number"):
        frame[column] = frame[column].astype("category").cat.codes
    return np.ascontiguousarray(frame.fillna(-1).to_numpy(np.float64)), y


def split_rows(name, n_rows):
    """Training and test rows: the standard split, or else a shuffled three quarters."""
    if name in TRAINING_ROWS:
        return np.split(np.arange(n_rows), [TRAINING_ROWS[name]])
    return np.split(np.random.default_rng(0).permutation(n_rows), [n_rows * 3 // 4])


def read_split(name):
    """X, y, X_test, y_test, with text as codes."""
    X, y = read_codes(name)
    train, test = split_rows(name, len(y))
    return X[train], y[train], X[test], y[test]


def read_high_cardinality_split(name):
    """X, X_test, y, y_test of a raw table, with binary labels: chem97's is a score of 6 or more."""
    X, y = read_frame(name)
    y = y >= 6 if name == "chem97" else y == y[0]
    train, test = split_rows(name, len(y))
    return X.iloc[train], X.iloc[test], y[train], y[test]
