"""Limit training to the rounds that fit before a deadline."""

import math
import time

from boostkit.model.ensemble import Ensemble
from boostkit.model.history import History


class Deadline:
    """A trainer callback that starts timing on creation. `end_time` is a `time.monotonic` value."""

    def __init__(self, end_time: float) -> None:
        self._start_time, self._end_time, self._n_rounds = time.monotonic(), end_time, 0

    def compute_max_rounds(self, n_rounds: int) -> float:
        """Return the round count at which to check again, or `n_rounds` if no further one fits."""
        if self._end_time == math.inf:
            return math.inf
        if n_rounds == 0:
            return 1
        now = time.monotonic()
        remaining_rounds = n_rounds * (self._end_time - now) / max(now - self._start_time, 1e-9)
        return n_rounds if remaining_rounds < 1 else n_rounds + 1 + remaining_rounds // 2

    @property
    def max_rounds(self) -> float:
        return self.compute_max_rounds(self._n_rounds)

    def update(self, ensemble: Ensemble, history: History) -> None:
        self._n_rounds += len(history)


def compute_partial_deadline(deadline: float, fraction: float) -> float:
    """Return the time at which `fraction` of the time from now to `deadline` has passed."""
    now = time.monotonic()
    return now + fraction * (deadline - now)
