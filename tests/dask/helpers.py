import time

import dask.array as da
import numpy as np

UNEVEN_CHUNKS = (0, 700, 1, 0, 199, 300, 0)
N_ROWS = sum(UNEVEN_CHUNKS)


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def make_dataset(n_classes=2, seed=0):
    """Return rows sorted by class, with missing values and few distinct values."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, [4, 30, 255, 100], (N_ROWS, 4)) / [4, 30, 255, 100]
    signal = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(0, 0.3, N_ROWS)
    y = np.searchsorted(np.quantile(signal, np.arange(1, n_classes) / n_classes), signal)
    X[rng.random(N_ROWS) < 0.1, 1] = np.nan
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


def to_dask_array(array, chunks=UNEVEN_CHUNKS):
    return da.from_array(array, chunks=(chunks, *array.shape[1:]))


def assert_models_equal(actual, expected):
    assert (actual.n_rounds, actual.stop_reason) == (expected.n_rounds, expected.stop_reason)
    assert actual.schema == expected.schema
    np.testing.assert_array_equal(actual.classes, expected.classes)
    np.testing.assert_allclose(actual.alphas, expected.alphas, rtol=1e-8)
    np.testing.assert_allclose(actual.ensemble.params, expected.ensemble.params, 1e-8, 1e-10)
    for name, metric in expected.history.get_arrays().items():
        if metric is not None:
            np.testing.assert_allclose(getattr(actual.history, name), metric, 1e-8, 1e-12)


def persist_on_both_workers(client, *arrays):
    """Persisted, so that each half is on its own worker, and can be computed again."""
    persisted = []
    for array in arrays:
        halves = zip(np.array_split(array, 2), client.nthreads(), strict=True)
        chunks = []
        for half, address in halves:
            future = client.submit(
                np.copy, half, workers=[address], allow_other_workers=True, pure=False
            )
            future.result()
            chunks.append(da.from_delayed(future, half.shape, half.dtype))
        persisted.append(da.concatenate(chunks))
    return persisted
