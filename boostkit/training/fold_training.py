"""Train several folds to the same round count, on separate threads."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from boostkit.data.targets import Targets, validate_targets
from boostkit.model.ensemble import Ensemble
from boostkit.model.history import History
from boostkit.model.model import Model
from boostkit.runtime.array_types import Flags
from boostkit.runtime.jit import is_compiled
from boostkit.runtime.thread_pool import (
    MIN_COST_PER_THREAD,
    Team,
    create_thread_pool,
    resolve_thread_count,
)
from boostkit.training.dataset import TrainingRows
from boostkit.training.held_out import HeldOutRows
from boostkit.training.preparation import create_trainer, estimate_fit_cost, select_training_rows
from boostkit.training.splitting import reset_baseline

# The cost of one held-out score in one round, in histogram updates.
_SCORING_COST = 16


class FoldTrainer:
    """The trainer of one fold, which any thread may advance."""

    def __init__(
        self,
        model: Model,
        rows: TrainingRows,
        row_mask: Flags,
        balance: bool,
        seed: int,
        team: Team,
    ) -> None:
        self.rows = select_training_rows(model, rows, row_mask)
        if balance:
            self.rows = self.rows._replace(targets=_balance_classes(self.rows.targets))
        model = replace(model, class_weights=self.rows.targets.class_weights)
        self._initial_model = reset_baseline(model, self.rows.targets)
        self.trainer = create_trainer(self._initial_model, self.rows, seed, team)
        self.trainer.disable_perfect_stop()
        self._batches: list[tuple[Ensemble, History]] = []
        self._lock = threading.Lock()

    def advance(self, last_round: int) -> None:
        with self._lock:
            while self.trainer.n_rounds < last_round and not self.trainer.stop_reason:
                self._batches.append(self.trainer.run_batch(last_round - self.trainer.n_rounds))

    def pop_batch(self) -> tuple[Ensemble, History]:
        """Return the rounds since the previous call."""
        batches, self._batches = self._batches, []
        if len(batches) == 1:
            return batches[0]
        return (
            self._initial_model.ensemble.concatenate([ensemble for ensemble, _ in batches]),
            self._initial_model.history.concatenate([history for _, history in batches]),
        )


def _balance_classes(targets: Targets) -> Targets:
    """Return `targets` with the "balanced" class weights of these rows alone."""
    assert targets.classes is not None
    y = targets.classes[targets.labels]
    options: dict[str, Any] = {"class_weight": "balanced", "classes": targets.classes}
    balanced = validate_targets(y, targets.sample_weight, len(y), regression=False, **options)
    return balanced._replace(sample_weight=targets.sample_weight)


class FoldGroup:
    """Fold trainers and their threads. No result depends on which thread runs a fold."""

    def __init__(
        self, folds: list[FoldTrainer], map_tasks: Callable[..., Any], team: Team, n_workers: int
    ) -> None:
        self.folds, self.team, self._map_tasks, self._n_workers = folds, team, map_tasks, n_workers
        self.n_rounds = 0

    @property
    def is_stopped(self) -> bool:
        return all(fold.trainer.stop_reason for fold in self.folds)

    @contextlib.contextmanager
    def lend_threads(self, rows: HeldOutRows, n_rounds: int) -> Iterator[None]:
        """Score `rows` on as many threads as are idle between batches.

        A pool's threads busy-wait, so this one must not exist while the folds train.
        """
        cost = _SCORING_COST * rows.scores.size * n_rounds if self._n_workers > 1 else 0
        with create_thread_pool(self._n_workers, cost) as team:
            rows.team = team if team.size > self.team.size else self.team
            yield
        rows.team = self.team

    def run_batch(self, n_rounds: int) -> list[tuple[Ensemble, History]]:
        """Run at most `n_rounds` rounds of every fold that has not stopped, and return them."""
        running = [fold for fold in self.folds if not fold.trainer.stop_reason]
        n_rounds = min(n_rounds, *(2 * fold.trainer.batch_size for fold in running))
        # Two tasks per fold balance the load when the threads do not divide the folds.
        first_rounds = (n_rounds + 1) // 2 if len(running) % self._n_workers else n_rounds
        stops = sorted({self.n_rounds + first_rounds, self.n_rounds + n_rounds})
        tasks = [(fold, stop) for stop in stops for fold in running]
        list(self._map_tasks(lambda task: task[0].advance(task[1]), tasks))
        self.n_rounds = max(fold.trainer.n_rounds for fold in self.folds)
        return [fold.pop_batch() for fold in self.folds]


@contextlib.contextmanager
def create_fold_group(
    model: Model,
    rows: TrainingRows,
    masks: Sequence[Flags],
    n_rounds: int,
    balance: bool,
    seed: int,
) -> Iterator[FoldGroup]:
    """Yield a trainer for each mask of training rows, and join every thread on exit."""
    cost, n_threads = (
        estimate_fit_cost(model, rows, n_rounds),
        resolve_thread_count(model.n_threads),
    )
    n_workers = min(n_threads, len(masks), 1 + len(masks) * cost // MIN_COST_PER_THREAD)
    # Python functions hold the GIL, and may not be thread-safe.
    if not (is_compiled(model.learner.fit) and model.algorithm_spec.is_compiled):
        n_workers = 1
    with contextlib.ExitStack() as stack:
        map_tasks: Callable[..., Any] = map
        if n_workers == 1:
            teams = [stack.enter_context(create_thread_pool(n_threads, cost))] * len(masks)
        else:
            teams = [
                stack.enter_context(create_thread_pool(n_threads // n_workers, cost)) for _ in masks
            ]
            map_tasks = stack.enter_context(ThreadPoolExecutor(n_workers)).map
        folds = map_tasks(
            lambda mask, team: FoldTrainer(model, rows, mask, balance, seed, team), masks, teams
        )
        yield FoldGroup(list(folds), map_tasks, teams[0], n_workers)
