"""Training releases its memory and threads, also after an exception."""

import gc
import sys
import threading
import tracemalloc

import pytest

import boostkit
from tests.runtime.helpers import X, Y


def test_repeated_fits_leak_no_memory_or_threads():
    failing_learner = boostkit.WeakLearner(fit=lambda *_: 1 / 0, predict=lambda *_: None)

    def run_fits(count):
        for index in range(count):
            n_rows = 20_000 if index % 50 == 0 else 200
            boostkit.fit(X[:n_rows], Y[:n_rows], n_rounds=20).predict(X[:n_rows])
            with pytest.raises(boostkit.LearnerError):
                boostkit.fit(X[:n_rows], Y[:n_rows], learner=failing_learner)
        gc.collect()
        # Python caches up to 4,096 attribute names, which would be counted as a leak.
        sys._clear_internal_caches()
        return tracemalloc.get_traced_memory()[0], threading.active_count()

    run_fits(1)
    tracemalloc.start()
    try:
        (memory, threads), (later_memory, later_threads) = run_fits(20), run_fits(500)
    finally:
        tracemalloc.stop()
    assert later_memory - memory < 100_000
    assert later_threads == threads
