"""Holdout splits of tables with identical rows."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import log_loss

import boostkit
from boostkit.data.duplicate_rows import hash_copied_rows, hash_shard_rows
from boostkit.data.targets import validate_targets


def create_noisy_table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    return X, X[:, 0] + 2 * rng.normal(size=n_rows) > 0


def create_targets(y):
    return validate_targets(y, None, len(y), regression=False)


@pytest.mark.parametrize("copy_counts", [2, 5, np.arange(600) % 7 + 1])
def test_copied_rows_give_a_log_loss_below_the_prior(copy_counts):
    X, y = (np.repeat(array, copy_counts, axis=0) for array in create_noisy_table(600))
    X_test, y_test = create_noisy_table(5000, seed=1)
    model = boostkit.fit(X, y, learner="tree", n_rounds=200)
    assert log_loss(y_test, model.predict_proba(X_test)) < np.log(2)


@pytest.mark.parametrize("noise", [0.0, 0.2])
@pytest.mark.parametrize("n_codes", [8, 600])
def test_independent_observations_of_few_cells_keep_their_frequencies(n_codes, noise):
    rng = np.random.default_rng(0)
    codes, is_positive = rng.integers(n_codes, size=20_000), rng.permutation(n_codes) % 2 == 1
    y = is_positive[codes] ^ (rng.random(len(codes)) < noise)
    X = codes[:, None].astype(float)
    model = boostkit.fit(X, y, learner="tree", categorical=[0], n_rounds=20)
    probabilities = model.predict_proba(X)[np.arange(len(y)), is_positive[codes].astype(int)]
    assert probabilities.mean() == pytest.approx(1 - noise, abs=0.03)


@pytest.mark.parametrize("convert", [np.asarray, np.float32, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("is_binary", [False, True])
def test_copies_stay_on_one_side_of_a_stratified_sample(convert, is_binary):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 30)), rng.random(500) < 0.3
    X = (X > 0).astype(float) if is_binary else np.where(X > 2, np.nan, X)
    targets = create_targets(np.tile(y, 3))
    hashes = hash_copied_rows(convert(np.tile(X, (3, 1))), targets)
    assert len(np.unique(hashes)) == 500
    first, second, third = targets.sample_stratified(0.2, 0, hashes).reshape(3, 500)
    assert first.tolist() == second.tolist() == third.tolist()
    assert [first[y].mean(), first[~y].mean()] == pytest.approx([0.2, 0.2], abs=0.01)
    assert (first != targets.sample_stratified(0.2, 1, hashes)[:500]).any()


@pytest.mark.parametrize("noise", [0.0, 0.2])
@pytest.mark.parametrize("n_columns", [3, 12])
def test_coinciding_binary_rows_are_not_copies(n_columns, noise):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(10_000, n_columns)).astype(float)
    y = (X.sum(axis=1) % 2 == 1) ^ (rng.random(len(X)) < noise)
    assert hash_copied_rows(X, create_targets(y)) is None


def test_shards_hold_out_the_same_copies():
    X, y = create_noisy_table(600)
    masks = []
    for order in (np.arange(600), np.random.default_rng(1).permutation(600)):
        targets = create_targets(y[order])
        hashes = hash_shard_rows(np.array_split(X[order], 3), targets, X[order].__getitem__)
        masks.append(targets.sample_stratified(0.2, 0, hashes)[np.argsort(order)])
    assert masks[0].sum() == pytest.approx(120, abs=1)
    assert masks[0].tolist() == masks[1].tolist()


@pytest.mark.parametrize(("n_rounds", "tolerance"), [(1, 0.02), (100, 0.05)])
def test_resume_without_eval_set_stays_calibrated(n_rounds, tolerance):
    (X, y), eval_set = create_noisy_table(3000), create_noisy_table(3000, seed=1)
    first = boostkit.fit(X, y, n_rounds=100, eval_set=eval_set)
    resumed = boostkit.fit(X, y, n_rounds=n_rounds, resume=first)
    expected = boostkit.fit(X, y, n_rounds=n_rounds, resume=first, eval_set=eval_set)
    assert resumed.calibration.rounds[-1] == (100 if n_rounds == 1 else 200)
    assert np.abs(resumed.predict_proba(X) - expected.predict_proba(X)).mean() < tolerance
    assert boostkit.fit(X, y, n_rounds=1, resume=first, calibrate=False).calibration is None


@pytest.mark.parametrize("uses_folds", [False, True])
def test_copies_do_not_leak_into_validation_rows(uses_folds):
    X, y = (np.repeat(array, 5, axis=0) for array in create_noisy_table(600))
    X_test, y_test = create_noisy_table(5000, seed=1)
    options = {"learner": "tree", "n_rounds": 200}
    if uses_folds:
        model = boostkit.cross_validate(X, y, **options).model
    else:
        model = boostkit.fit(X, y, validation_fraction=0.3, **options)
    # The Bayes error is 0.35; with leaked copies the validation error approaches 0.
    assert model.history.eval_error[-1] > 0.3
    assert log_loss(y_test, model.predict_proba(X_test)) < np.log(2) + 0.02
