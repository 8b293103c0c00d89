import contextlib
import threading

import pytest

from tests.benchmarks.cluster import create_local_client
from tests.dask.helpers import (
    wait_until,
)


@pytest.fixture(scope="package")
def get_cluster_client():
    """Share one cluster, and replace it if a killed worker has not been restarted in time."""
    client = None

    def get_client():
        nonlocal client
        if client is not None:
            with contextlib.suppress(TimeoutError):
                client.wait_for_workers(2, timeout=30)
                return client
            stack.close()
        client = stack.enter_context(create_local_client(memory_limit=None))
        return client

    with contextlib.ExitStack() as stack:
        yield get_client


@pytest.fixture
def client(get_cluster_client):
    """Check after each test that no rows or training threads remain on the workers."""
    cluster_client = get_cluster_client()
    yield cluster_client

    def count_leaked_resources(dask_worker):
        extension = dask_worker.extensions.get("boostkit")
        threads = [thread for thread in threading.enumerate() if thread.name == "boostkit-rounds"]
        return len(threads) + len(extension.stores if extension else ())

    wait_until(lambda: not any(cluster_client.run(count_leaked_resources).values()))
