"""Worker failures and interrupts during a fit."""

import _thread
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import numpy as np
import pytest

import boostkit
import boostkit.dask
from tests.dask.helpers import (
    assert_models_equal,
    make_dataset,
    persist_on_both_workers,
    to_dask_array,
    wait_until,
)


def get_training_pids(client):
    """Return the PID, by rank, of each worker that has completed over 500 allreduces."""

    def get_rank_and_pid(dask_worker):
        extension = dask_worker.extensions.get("boostkit")
        runs = [store.run for store in extension.stores.values()] if extension else []
        return [
            (run.communicator.rank, os.getpid())
            for run in runs
            if run and run.communicator.traffic.n_exchanges > 500
        ]

    return dict(pair for pairs in client.run(get_rank_and_pid).values() for pair in pairs)


def fit_and_kill(client, rank, X, y, before_kill=None, **options):
    with ThreadPoolExecutor(1) as pool:
        fit_future = pool.submit(boostkit.dask.fit, X, y, client=client, **options)
        wait_until(lambda: fit_future.done() or rank in get_training_pids(client))
        if not fit_future.done():
            process = get_training_pids(client)[rank]
            if before_kill:
                before_kill()
            os.kill(process, signal.SIGKILL)
        return fit_future.result()


@pytest.mark.parametrize(
    ("rank", "learner", "n_rounds"),
    [(0, "stump", 500), (1, boostkit.make_learner("tree", max_thresholds=20), 150)],
)
def test_recovery_from_killed_worker_matches_local_fit(client, rank, learner, n_rounds):
    (X, y), validation_data = make_dataset(2 + rank), make_dataset(2 + rank, seed=1)
    options = {"learner": learner, "n_rounds": n_rounds, "eval_set": validation_data}
    n_events = len(client.get_events("boostkit"))
    actual = fit_and_kill(client, rank, *persist_on_both_workers(client, X, y), **options)
    _, recovery = client.get_events("boostkit")[n_events]
    assert recovery["action"] == "recover"
    assert_models_equal(actual, boostkit.fit(X, y, **options))


def test_changed_partition_raises(client, tmp_path):
    X, y = make_dataset()
    np.save(path := tmp_path / "X.npy", X)
    lazy = da.from_delayed(dask.delayed(np.load)(path), X.shape, X.dtype)
    with pytest.raises(boostkit.dask.LostPartitionError, match="partition 0 changed"):
        fit_and_kill(
            client, 0, lazy, to_dask_array(y), lambda: np.save(path, X[::-1]), n_rounds=10**6
        )


def test_unrecoverable_partition_raises(client):
    X, y = make_dataset()
    client.log_event("boostkit", {"action": "none yet"})
    lazy = da.from_delayed(client.scatter(X, hash=False), X.shape, X.dtype)
    with pytest.raises(boostkit.dask.LostPartitionError, match="cannot be recomputed"):
        fit_and_kill(client, 0, lazy, to_dask_array(y), n_rounds=10**6)
    assert client.get_events("boostkit")[-1][1]["action"] == "recover"


def test_interrupt_releases_cluster_resources(client, request):
    # A shell's background job ignores Ctrl-C unless it is told otherwise.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))

    def interrupt():
        wait_until(lambda: get_training_pids(client))
        _thread.interrupt_main()

    X, y = map(to_dask_array, make_dataset())
    before = set(client.who_has())
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        boostkit.dask.fit(X, y, n_rounds=10**6)
    wait_until(lambda: set(client.who_has()) <= before)


def test_recovery_keeps_wide_categorical_columns(client):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(20, size=8000), rng.integers(400, size=8000)]).astype(float)
    y = X[:, 0] / 5 + 3 * (X[:, 1] % 2) + rng.logistic(size=8000) > 3.5
    X[:400, 1], X[-400:, 1] = np.nan, np.arange(1000, 1400)
    options = {"categorical": [1], "n_rounds": 500, "calibrate": False}
    n_events = len(client.get_events("boostkit"))
    actual = fit_and_kill(client, 0, *persist_on_both_workers(client, X, y), **options)
    assert client.get_events("boostkit")[n_events][1]["action"] == "recover"
    assert len(actual.schema.categories[1]) > 100
    assert_models_equal(actual, boostkit.fit(X, y, **options))
