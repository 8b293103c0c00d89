"""The progress bar."""

import math
import time
from typing import Any

from boostkit.model.ensemble import Ensemble
from boostkit.model.history import History
from boostkit.runtime.terminal import is_interactive

_DELAY_SECONDS = 2.0


class ProgressBar:
    """A trainer callback. `enabled=None` shows the bar after a delay, in interactive sessions."""

    max_rounds = math.inf

    def __init__(self, enabled: bool | None, n_rounds: int | None) -> None:
        self._enabled, self._n_rounds, self._n_completed = enabled, n_rounds, 0
        self._start_time = time.monotonic()
        self._bar: Any = None
        self.description = ""

    def update(self, ensemble: Ensemble, history: History) -> None:
        self.update_from_history(history)

    def update_from_history(self, batch: History) -> None:
        if self._bar is None and self._should_display():
            from tqdm import tqdm

            self._bar = tqdm(total=self._n_rounds, initial=self._n_completed, unit="round")
        self._n_completed += len(batch)
        if self._bar is not None and len(batch):
            metrics = {"error": batch.error[-1]}
            if batch.bound is not None:
                metrics = {"train_error": batch.train_error[-1], "bound": batch.bound[-1]}
            self._bar.set_description(self.description, refresh=False)
            self._bar.set_postfix(metrics, refresh=False)
            self._bar.update(len(batch))

    def _should_display(self) -> bool:
        if self._enabled is not None:
            return self._enabled
        return time.monotonic() - self._start_time > _DELAY_SECONDS and is_interactive()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
