import numpy as np
import pytest
from sklearn.model_selection import RepeatedKFold

import boostkit
from tests.support.public_datasets import read_frame, split_rows


def find_misclassified(frame, y, train, test, **options):
    model = boostkit.fit(frame.iloc[train], y[train], **options)
    return model.predict(frame.iloc[test]) != y[test]


@pytest.mark.parametrize(("algorithm", "max_error"), [("discrete", 0.145), ("real", 0.135)])
def test_raw_adult_test_error_is_within_bound(algorithm, max_error):
    frame, y = read_frame("adult")
    train, test = split_rows("adult", len(y))
    error = find_misclassified(frame, y, train, test, n_rounds=200, algorithm=algorithm).mean()
    print(f"adult, {algorithm}: {error:.2%}")
    assert error <= max_error


@pytest.mark.parametrize(
    ("name", "published"),
    [("breast_cancer_wisconsin", 0.044), ("house_votes_84", 0.037), ("german_credit", 0.249)],
)
def test_raw_tables_match_published_errors(name, published):
    frame, y = read_frame(name)
    folds = RepeatedKFold(n_splits=10, n_repeats=10, random_state=0).split(y)
    error = np.concatenate([find_misclassified(frame, y, *fold) for fold in folds]).mean()
    print(f"{name}: {error:.2%}")
    assert error <= published + 0.015
