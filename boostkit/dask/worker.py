"""Worker-side state of a fit, and the remote calls that the driver makes.

Rows are stored outside Dask's data store, which would keep both the partitions and the shard.
"""

import asyncio
import contextlib
import threading
import traceback
import uuid
from dataclasses import dataclass, field, replace
from typing import Any

from distributed import get_worker, secede

from boostkit.dask.allreduce import CommunicationError, CommunicationStatistics, TreeAllReduce
from boostkit.dask.shard import BinningSpec, Shard, StoredPartition, bin_partition
from boostkit.dask.training import Batch, Schedule, train
from boostkit.model.ensemble import Ensemble
from boostkit.model.model import Model
from boostkit.training.options import prefix_eval_set_errors

EXTENSION = "boostkit"
_POLL_TIMEOUT_SECONDS = 0.2


@dataclass(frozen=True)
class PartitionLocation:
    """The store that holds a partition, and its fingerprints before and after binning."""

    store_id: str
    address: str
    fingerprints: tuple[int, int]


@dataclass(frozen=True)
class Attempt:
    """One training attempt on a fixed worker set. Both dicts are keyed by store ID."""

    index: int
    addresses: dict[str, str]
    partitions: dict[str, list[int]]


@dataclass(frozen=True)
class WorkerStatus:
    """A worker's status. Only rank 0 reports rounds, because all ranks compute the same ones."""

    store_id: str
    new_batches: list[Batch] = field(default_factory=list)
    model: Model | None = None
    error: BaseException | None = None
    traffic: CommunicationStatistics = field(default_factory=CommunicationStatistics)


class TrainingRun:
    """One worker's state during an attempt."""

    def __init__(self, attempt_index: int, communicator: TreeAllReduce) -> None:
        self.attempt_index, self.communicator = attempt_index, communicator
        self.new_batches: list[Batch] = []
        self.model: Model | None = None
        self.error: BaseException | None = None
        self.finished = asyncio.Event()
        self.finished.set()


class FitStore:
    """One fit's rows on one worker. A worker restarted at the same address has a new `store_id`."""

    def __init__(self) -> None:
        self.store_id = uuid.uuid4().hex
        self.pending_partitions: dict[int, StoredPartition] = {}
        self.shard: Shard | None = None
        self.run: TrainingRun | None = None
        self.released = threading.Event()

    async def stop_training(self) -> None:
        if self.run is not None:
            self.run.communicator.abort()
            await self.run.finished.wait()

    def start_training(self, binning_spec: BinningSpec, model: Model, schedule: Schedule) -> None:
        run, loop = self.run, asyncio.get_running_loop()
        assert run is not None

        def run_training() -> None:
            try:
                self.shard = self.shard or Shard(binning_spec)
                pending = self.pending_partitions
                self.shard.add_partitions([pending.pop(index) for index in sorted(pending)])
                run.model = train(self.shard, run.communicator, model, schedule, run.new_batches)
            except BaseException as error:
                run.error = run.communicator.failure or error
                # Otherwise the traceback would keep the weights and histograms alive.
                traceback.clear_frames(error.__traceback__)
            loop.call_soon_threadsafe(run.finished.set)

        run.finished.clear()
        threading.Thread(target=run_training, name="boostkit-rounds", daemon=True).start()


class WorkerExtension:
    """The Dask worker extension that holds one `FitStore` per fit."""

    def __init__(self) -> None:
        self.stores: dict[str, FitStore] = {}
        self._released: set[str] = set()
        self._lock = threading.Lock()

    def get_store(self, fit_id: str) -> FitStore:
        with self._lock:
            # A canceled task may run after its fit is released, and must not leak a store.
            if fit_id in self._released:
                return FitStore()
            return self.stores.setdefault(fit_id, FitStore())

    async def release(self, fit_id: str) -> None:
        with self._lock:
            self._released.add(fit_id)
            store = self.stores.pop(fit_id, None)
        if store is not None:
            store.released.set()
            await store.stop_training()

    async def close(self) -> None:
        for fit_id in list(self.stores):
            await self.release(fit_id)

    async def contribute(
        self, fit_id: str, attempt: int, sender: int, values: bytes, operation: int
    ) -> bytes | None:
        """Handle a child rank's RPC. None means that the attempt was aborted or is unknown."""
        run = self.stores[fit_id].run if fit_id in self.stores else None
        if run is None or run.attempt_index != attempt:
            return None
        try:
            return await run.communicator.contribute(sender, values, operation)
        except CommunicationError:
            return None


def _get_extension(worker: Any) -> WorkerExtension:
    return worker.extensions.setdefault(EXTENSION, WorkerExtension())


def store_partition(
    fit_id: str,
    index: int,
    binning_spec: BinningSpec,
    is_eval_set: bool,
    X: Any,
    y: Any,
    sample_weight: Any,
) -> PartitionLocation:
    """The last pass: read and bin a partition, and store it on the worker that runs this task."""
    reader = binning_spec.eval_reader if is_eval_set else binning_spec.train_reader
    assert reader is not None
    with prefix_eval_set_errors() if is_eval_set else contextlib.nullcontext():
        rows = reader.read(X, y, sample_weight)
    partition = StoredPartition(rows) if is_eval_set else bin_partition(binning_spec, rows)
    store = _get_extension(get_worker()).get_store(fit_id)
    store.pending_partitions[index] = partition
    return PartitionLocation(
        store.store_id,
        get_worker().address,
        (rows.compute_fingerprint(), partition.compute_fingerprint()),
    )


def hold_lease(fit_id: str, store_id: str) -> None:
    """A task that runs until the fit is released, and occupies none of the worker's task threads.

    The rounds run outside tasks, so without it the scheduler would consider the worker idle.
    """
    store = _get_extension(get_worker()).stores.get(fit_id)
    if store is not None and store.store_id == store_id:
        secede()
        store.released.wait()


async def stop_training(fit_id: str, dask_worker: Any) -> str:
    """Stop any training, keep the rows, and return the store ID."""
    store = _get_extension(dask_worker).get_store(fit_id)
    await store.stop_training()
    return store.store_id


async def connect_workers(fit_id: str, attempt: Attempt, dask_worker: Any) -> None:
    extension, addresses = _get_extension(dask_worker), list(attempt.addresses.values())
    store = extension.get_store(fit_id)
    # Drop duplicates from tasks that ran twice and are assigned to another worker.
    assigned_indices = set(attempt.partitions.get(store.store_id, ()))
    store.pending_partitions = {
        index: partition
        for index, partition in store.pending_partitions.items()
        if index in assigned_indices
    }

    async def send(receiver: int, sender: int, values: bytes, operation: int) -> bytes:
        try:
            total = await dask_worker.rpc(addresses[receiver]).boostkit_contribute(
                fit_id=fit_id,
                attempt=attempt.index,
                sender=sender,
                values=values,
                operation=operation,
            )
        except OSError as error:
            raise CommunicationError(f"cannot reach {addresses[receiver]}: {error}") from None
        if total is None:
            raise CommunicationError(f"{addresses[receiver]} has stopped training")
        return total

    if assigned_indices:
        dask_worker.handlers["boostkit_contribute"] = extension.contribute
        rank = list(attempt.addresses).index(store.store_id)
        store.run = TrainingRun(attempt.index, TreeAllReduce(rank, len(addresses), send))


async def start_training(
    fit_id: str,
    binning_spec: BinningSpec,
    model: Model,
    ensemble: Ensemble,
    schedule: Schedule,
    dask_worker: Any,
) -> None:
    # Pickling a model prunes its categories, but training needs the codes of the shards.
    model = replace(model, ensemble=ensemble)
    store = _get_extension(dask_worker).get_store(fit_id)
    if store.run is not None:
        n_threads = schedule.n_threads or dask_worker.state.nthreads
        store.start_training(binning_spec, model, replace(schedule, n_threads=n_threads))


async def poll_status(fit_id: str, dask_worker: Any) -> WorkerStatus:
    """Wait briefly for training to finish, then return the progress since the last poll."""
    store = _get_extension(dask_worker).get_store(fit_id)
    if (run := store.run) is None:
        return WorkerStatus(store.store_id)
    await asyncio.wait(
        [wait_task := asyncio.create_task(run.finished.wait())], timeout=_POLL_TIMEOUT_SECONDS
    )
    wait_task.cancel()
    new_batches = run.new_batches[:]
    del run.new_batches[: len(new_batches)]
    if run.communicator.rank:
        return WorkerStatus(store.store_id, error=run.error)
    return WorkerStatus(store.store_id, new_batches, run.model, run.error, run.communicator.traffic)


async def release_fit(fit_id: str, dask_worker: Any) -> None:
    await _get_extension(dask_worker).release(fit_id)
