"""The client side of training: distribute partitions, poll workers, and recover from failures."""

import time
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from dataclasses import asdict, replace
from typing import Any

import dask
from distributed import Client, Future, KilledWorker, as_completed

from boostkit.dask import worker
from boostkit.dask.allreduce import CommunicationError
from boostkit.dask.partitions import DelayedPartition, create_delayed_constant
from boostkit.dask.shard import BinningSpec
from boostkit.dask.training import Batch, Schedule
from boostkit.model.model import Model
from boostkit.training.progress import ProgressBar

EVENT_TOPIC = "boostkit"
_MAX_STALLED_ATTEMPTS = 4
# Above the default of 0, so that a lease starts before the partitions that are still queued.
_LEASE_PRIORITY = 100


class LostPartitionError(RuntimeError):
    """A partition could not be recomputed, or changed when it was recomputed."""


def compute_tasks(
    client: Client, tasks: list[Any], on_result: Callable[[Any], None] | None = None
) -> list[Any]:
    """Compute delayed tasks, and release their futures even after an error."""
    futures = client.compute(tasks)
    try:
        if on_result is not None:
            for batch in as_completed(futures, loop=client.loop).batches():
                for result in client.gather(batch):
                    on_result(result)
        return client.gather(futures)
    except (CancelledError, KilledWorker) as error:
        raise LostPartitionError(
            f"a partition was lost and cannot be recomputed ({error}); data that was scattered "
            "has no task graph, so read X and y from files, in partitions that fit in memory"
        ) from error
    finally:
        for future in futures:
            future.release()


class Driver:
    """Coordinates one fit. `fingerprints` are the training partitions' checksums when sketched."""

    def __init__(
        self,
        client: Client,
        binning_spec: BinningSpec,
        train_partitions: list[DelayedPartition],
        eval_partitions: list[DelayedPartition],
        fingerprints: Iterable[int],
    ) -> None:
        self._client, self._binning_spec, self._fit_id = client, binning_spec, uuid.uuid4().hex
        self._partitions = train_partitions + eval_partitions
        self._n_train_partitions = len(train_partitions)
        self._sketch_fingerprints = dict(enumerate(fingerprints))
        self._locations: dict[int, worker.PartitionLocation] = {}
        self._leases: dict[str, Future] = {}

    def close(self) -> None:
        if self._client.status == "running":
            self._release_leases(set(self._leases))
            self._run_on_workers(worker.release_fit)

    def _acquire_lease(self, location: worker.PartitionLocation) -> None:
        """Prevent adaptive scaling and idle timeouts from closing a worker that holds rows."""
        if location.store_id not in self._leases:
            self._leases[location.store_id] = self._client.submit(
                worker.hold_lease,
                self._fit_id,
                location.store_id,
                workers=[location.address],
                priority=_LEASE_PRIORITY,
                pure=False,
            )

    def _release_leases(self, store_ids: set[str]) -> None:
        for store_id in store_ids:
            self._leases.pop(store_id).release()

    def run(self, model: Model, schedule: Schedule, progress: ProgressBar) -> Model:
        attempt_index = n_stalled = 0
        while n_stalled < _MAX_STALLED_ATTEMPTS:
            attempt, new_batches = self._plan_attempt(attempt_index), list[Batch]()
            try:
                self._run_on_workers(worker.connect_workers, attempt)
                self._run_on_workers(
                    worker.start_training, self._binning_spec, model, model.ensemble, schedule
                )
                return self._poll_workers(attempt, new_batches, progress)
            except CommunicationError as error:
                cause = error
            model = replace(
                model,
                ensemble=model.ensemble.concatenate([ensemble for ensemble, _ in new_batches]),
                history=model.history.concatenate([history for _, history in new_batches]),
            )
            attempt_index, n_stalled = attempt_index + 1, 0 if new_batches else n_stalled + 1
            self._client.log_event(EVENT_TOPIC, {"action": "recover", "round": model.n_rounds})
        raise RuntimeError(
            f"the fit lost a worker {n_stalled} times without finishing a round; check that the "
            "workers have memory for their binned rows, and can reach each other"
        ) from cause

    def _run_on_workers(self, function: Callable[..., Any], *args: Any) -> dict[str, Any]:
        """Run `function` on every reachable worker, and return the responses by address."""
        responses = self._client.run(function, self._fit_id, *args, on_error="return")
        for response in responses.values():
            if isinstance(response, Exception) and not isinstance(response, OSError):
                raise response
        return {
            address: value for address, value in responses.items() if not isinstance(value, OSError)
        }

    def _plan_attempt(self, attempt_index: int) -> worker.Attempt:
        """Stop training, and ensure that every partition is stored on a live worker."""
        while True:
            store_ids = self._run_on_workers(worker.stop_training)
            live_addresses = {store_id: address for address, store_id in sorted(store_ids.items())}
            self._release_leases(self._leases.keys() - live_addresses.keys())
            stored_indices = {
                index
                for index, location in self._locations.items()
                if location.store_id in live_addresses
            }
            missing = sorted(set(range(len(self._partitions))) - stored_indices)
            if not missing:
                break
            self._store_partitions(missing)
        partitions: dict[str, list[int]] = {}
        for index, location in sorted(self._locations.items()):
            self._acquire_lease(location)
            partitions.setdefault(location.store_id, []).append(index)
        return worker.Attempt(
            attempt_index,
            {store_id: live_addresses[store_id] for store_id in partitions},
            partitions,
        )

    def _store_partitions(self, indices: list[int]) -> None:
        store = dask.delayed(worker.store_partition, pure=False)
        binning_spec = create_delayed_constant(self._binning_spec)
        tasks = [
            store(
                self._fit_id,
                index,
                binning_spec,
                index >= self._n_train_partitions,
                *self._partitions[index],
            )
            for index in indices
        ]
        try:
            locations = compute_tasks(self._client, tasks, self._acquire_lease)
        except Exception as error:
            if not self._locations or isinstance(error, LostPartitionError):
                raise
            raise LostPartitionError(
                f"a worker was lost, and its partitions cannot be recomputed: {error!r}"
            ) from error
        for index, location in zip(indices, locations, strict=True):
            current = location.fingerprints
            previous = self._locations.get(index, location).fingerprints
            sketched = self._sketch_fingerprints.get(index, current[0])
            if current != previous or current[0] != sketched:
                eval_index = index - self._n_train_partitions
                name = index if eval_index < 0 else f"{eval_index} of eval_set"
                raise LostPartitionError(
                    f"partition {name} changed when it was recomputed; its source "
                    "must not change during a fit, and anything random in it needs a seed"
                )
            self._locations[index] = location

    def _poll_workers(
        self, attempt: worker.Attempt, new_batches: list[Batch], progress: ProgressBar
    ) -> Model:
        start_time = time.perf_counter()
        while True:
            statuses: list[worker.WorkerStatus] = list(
                self._run_on_workers(worker.poll_status).values()
            )
            for status in statuses:
                new_batches += status.new_batches
                for _, history in status.new_batches:
                    progress.update_from_history(history)
                if status.model is not None:
                    metrics = {"n_workers": len(attempt.addresses), **asdict(status.traffic)}
                    elapsed = time.perf_counter() - start_time
                    self._client.log_event(
                        EVENT_TOPIC, {"action": "end", "elapsed": elapsed} | metrics
                    )
                    return status.model
            if errors := [status.error for status in statuses if status.error is not None]:
                raise min(errors, key=lambda error: isinstance(error, CommunicationError))
            if lost := attempt.addresses.keys() - {status.store_id for status in statuses}:
                raise CommunicationError(
                    f"lost {', '.join(attempt.addresses[store_id] for store_id in lost)}"
                )
