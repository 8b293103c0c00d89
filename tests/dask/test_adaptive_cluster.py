"""A fit must count as activity for adaptive scaling and for the scheduler's idle timeout."""

import time

import dask.array as da

import boostkit
import boostkit.dask
from boostkit.dask.driver import Driver
from tests.benchmarks.cluster import create_local_client
from tests.dask.helpers import assert_models_equal, make_dataset, to_dask_array, wait_until


def test_adaptive_cluster_is_busy_from_placement_until_the_fit_ends(monkeypatch):
    X, y = make_dataset()
    call_workers, idle_states = Driver._run_on_workers, []

    def get_idle_state(dask_scheduler):
        # The first call only records the task transitions since the previous check.
        dask_scheduler.check_idle()
        return dask_scheduler.check_idle(), dask_scheduler.workers_to_close()

    def call_workers_after_delay(driver, function, *args):
        if (
            function.__name__ in ("connect_workers", "start_training", "poll_status")
            and len(idle_states) < 3
        ):
            time.sleep(1)  # Longer than the adaptive cluster needs to retire an idle worker.
            idle_states.append(client.run_on_scheduler(get_idle_state))
            # The only task thread must remain available for other work.
            assert da.ones(3).sum().compute() == 3
        return call_workers(driver, function, *args)

    monkeypatch.setattr(Driver, "_run_on_workers", call_workers_after_delay)
    with create_local_client(memory_limit=None, n_workers=0) as client:
        client.cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=5)
        model = boostkit.dask.fit(to_dask_array(X), to_dask_array(y), client=client, n_rounds=20)
        assert idle_states == [(None, [])] * 3
        wait_until(lambda: not client.nthreads())
        assert [event["action"] for _, event in client.get_events("boostkit")] == ["end"]
    assert_models_equal(model, boostkit.fit(X, y, n_rounds=20))


def test_idle_timeout_does_not_close_the_scheduler_during_a_fit(monkeypatch):
    X, y = make_dataset()
    call_workers, statuses = Driver._run_on_workers, []

    def set_idle_timeout(dask_scheduler, seconds):
        dask_scheduler.idle_timeout = seconds
        return dask_scheduler.status.name

    def call_workers_after_timeout(driver, function, *args):
        if function.__name__ == "poll_status" and not statuses:
            client.run_on_scheduler(set_idle_timeout, seconds=0.1)
            time.sleep(1)  # The scheduler checks the timeout every 0.25 s.
            statuses.append(client.run_on_scheduler(set_idle_timeout, seconds=None))
        return call_workers(driver, function, *args)

    monkeypatch.setattr(Driver, "_run_on_workers", call_workers_after_timeout)
    with create_local_client(memory_limit=None, n_workers=1) as client:
        model = boostkit.dask.fit(to_dask_array(X), to_dask_array(y), client=client, n_rounds=20)
        assert statuses == ["running"]
        assert model.n_rounds == 20
        # Without a fit, the same timeout closes the scheduler.
        client.run_on_scheduler(set_idle_timeout, seconds=0.1)
        wait_until(lambda: client.cluster.scheduler.status.name != "running")
