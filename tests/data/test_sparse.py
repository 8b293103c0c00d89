import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import boostkit


def create_dense_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 12)) * (rng.random((400, 12)) < 0.3)
    X[:, 5] = rng.integers(-1, 3, 400)
    y = X[:, :4].sum(axis=1) + X[:, 5] % 2 + rng.normal(size=400)
    X[rng.random(X.shape) < 0.02] = np.nan
    return X, y


def assert_same_model(matrix, X, y, **options):
    expected, model = boostkit.fit(X, y, **options), boostkit.fit(matrix, y, **options)
    assert model.n_rounds > 1
    assert_allclose(model.alphas, expected.alphas)
    assert_allclose(model.decision_function(matrix), expected.decision_function(X), atol=1e-9)


@pytest.mark.parametrize(
    "sparse_type", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_matrix]
)
@pytest.mark.parametrize("categorical", [None, [5]])
def test_sparse_format_matches_dense_model(sparse_type, categorical):
    X, y = create_dense_data()
    weights = np.arange(400) % 3
    assert_same_model(sparse_type(X), X, y > 0, categorical=categorical, sample_weight=weights)


@pytest.mark.parametrize("learner", ["stump", "tree"])
@pytest.mark.parametrize("algorithm", ["discrete", "samme", "real", "gentle", "logit", "r2"])
def test_sparse_matches_dense_for_each_algorithm(learner, algorithm):
    X, y = create_dense_data()
    y = y if algorithm == "r2" else np.digitize(y, [0, 1])
    assert_same_model(sparse.csr_array(X), X, y, learner=learner, algorithm=algorithm, n_rounds=8)


def test_non_canonical_matrix_is_accepted_and_not_mutated():
    entries, columns = [2.0, 1.0, 1.0, 0.0, 1.0], [1, 0, 1, 1, 1]
    matrix = sparse.csr_array((entries, columns, [0, 3, 4, 5]), shape=(3, 2))
    y = [1, 0, 1]
    assert boostkit.fit(matrix, y).hypotheses == boostkit.fit(matrix.toarray(), y).hypotheses
    assert_array_equal(matrix.data, entries)
    assert_array_equal(matrix.indices, columns)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_large_sparse_fit_peak_memory_is_below_one_gigabyte():
    script = """
import pathlib, re
import numpy as np, boostkit
from scipy import sparse
X = sparse.random_array((100_000, 100_000), density=5e-4, format="csr", rng=0)
model = boostkit.fit(X, X[:, :2000].sum(axis=1) > 0.4, n_rounds=5)
assert (X.nnz, model.n_rounds, len(model.predict(X))) == (5_000_000, 5, 100_000)
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""
    # Compiling takes memory of its own, so it happens here and the child loads the result.
    X, y = create_dense_data()
    boostkit.fit(sparse.csr_array(X), y > 0).predict(sparse.csr_array(X))
    kibibytes = int(subprocess.check_output([sys.executable, "-c", script]))
    print(f"peak memory: {kibibytes * 1024 / 1e6:.0f} MB")
    assert kibibytes * 1024 < 1e9
