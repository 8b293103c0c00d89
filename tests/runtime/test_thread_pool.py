"""Training with concurrent threads, fork and signals."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.runtime.helpers import PROJECT_ROOT, fit_alphas, run_python, start_python

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def test_concurrent_fits_give_identical_alphas():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: fit_alphas(), range(8))) == [fit_alphas()] * 8


@posix_only
def test_fit_works_in_forked_child():
    code = """
import os
from tests.runtime.helpers import fit_alphas
expected = fit_alphas()
if os.fork() == 0:
    os._exit(0 if fit_alphas() == expected else 1)
print(os.wait()[1])
"""
    assert run_python(code, PROJECT_ROOT) == ["0"]


@posix_only
@pytest.mark.parametrize("options", ["{}", "{'learner': 'tree'}"])
def test_sigint_interrupts_fit_and_joins_worker_threads(options):
    code = f"""
import signal, threading, boostkit
from tests.runtime.helpers import X, Y
signal.signal(signal.SIGINT, signal.default_int_handler)
boostkit.fit(X, Y, n_rounds=2, **{options})
try:
    print("started", flush=True)
    boostkit.fit(X, Y, n_rounds=10**12, learning_rate=0.01, **{options})
except KeyboardInterrupt:
    print(threading.active_count())
"""
    process = start_python(code, PROJECT_ROOT)
    try:
        process.stdout.readline()
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0].split() == ["1"]
    finally:
        process.kill()
