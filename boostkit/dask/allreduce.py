"""Allreduce over a tree of worker connections: reduce to rank 0, then broadcast."""

import asyncio
import ctypes
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from boostkit.runtime.array_types import Floats
from boostkit.runtime.jit import jit
from boostkit.runtime.thread_pool import SUM, Team

FAN_IN = 8

_Callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
Send = Callable[[int, int, bytes, int], Awaitable[bytes]]


class CommunicationError(ConnectionError):
    """Another worker is unreachable, or the driver aborted training."""


@dataclass
class CommunicationStatistics:
    """One worker's allreduce count, bytes contributed and seconds waited."""

    n_exchanges: int = 0
    n_bytes: int = 0
    seconds: float = 0.0


class TreeAllReduce:
    """One rank's node in the allreduce tree. It runs on the worker's event loop.

    `send(receiver, sender, values, operation)` calls `contribute` on the rank `receiver`.
    """

    def __init__(self, rank: int, world_size: int, send: Send) -> None:
        self.rank, self._send = rank, send
        self._n_contributors = 1 + len(
            range(world_size)[FAN_IN * rank + 1 : FAN_IN * (rank + 1) + 1]
        )
        self._loop = asyncio.get_running_loop()
        self._contributions: dict[int, bytes] = {}
        self._total: asyncio.Future[bytes] = self._loop.create_future()
        self._aborted: asyncio.Future[None] = self._loop.create_future()
        self._callback = _Callback(self._allreduce_address)
        self.traffic = CommunicationStatistics()
        self.failure: BaseException | None = None

    def abort(self) -> None:
        """Make every pending and future allreduce raise `CommunicationError`."""
        self._aborted.cancel()

    async def contribute(self, sender: int, values: bytes, operation: int) -> bytes:
        """Submit the values of this rank or a child, and await the result over all ranks."""
        self._contributions[sender], total = values, self._total
        if len(self._contributions) == self._n_contributors and not self._aborted.done():
            contributions = self._contributions
            self._contributions = {}
            self._total = self._loop.create_future()
            self._reduce_task = asyncio.create_task(
                self._reduce_and_forward(contributions, operation, total)
            )
        futures: list[asyncio.Future[Any]] = [total, self._aborted]
        await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
        if not total.done():
            raise CommunicationError("allreduce was aborted")
        return total.result()

    async def _reduce_and_forward(
        self, contributions: dict[int, bytes], operation: int, total: asyncio.Future[bytes]
    ) -> None:
        try:
            if len(sizes := set(map(len, contributions.values()))) > 1:
                raise RuntimeError(
                    f"allreduce received buffers of different sizes ({sorted(sizes)} bytes); "
                    "install the same boostkit version on every worker"
                )
            # Reduce in rank order, so that rounding does not depend on arrival order.
            buffers = [np.frombuffer(contributions[rank]) for rank in sorted(contributions)]
            values = (np.add if operation == SUM else np.maximum).reduce(buffers).tobytes()
            if self.rank:
                values = await self._send((self.rank - 1) // FAN_IN, self.rank, values, operation)
            total.set_result(values)
        except Exception as error:
            if not self._aborted.done():
                total.set_exception(error)

    def allreduce(self, values: Floats, operation: int) -> None:
        """Reduce `values` in place by SUM or MAXIMUM. It blocks, so never call it on the loop."""
        start_time = time.perf_counter()
        contribution = self.contribute(self.rank, values.tobytes(), operation)
        total = asyncio.run_coroutine_threadsafe(contribution, self._loop).result()
        values[...] = np.frombuffer(total).reshape(values.shape)
        self.traffic.n_exchanges += 1
        self.traffic.n_bytes += values.nbytes
        self.traffic.seconds += time.perf_counter() - start_time

    def attach(self, team: Team) -> None:
        """Install this as the team's allreduce. After an error, `failure` holds the cause."""
        team.allreduce_handle = ctypes.cast(self._callback, ctypes.c_void_p).value or 0
        team.allreduce_function = _run_allreduce

    def _allreduce_address(self, address: int, length: int, operation: int) -> int:
        try:
            self.allreduce(np.asarray((ctypes.c_double * length).from_address(address)), operation)
        except BaseException as error:
            # An exception cannot cross a C callback.
            self.failure = error
        return self.failure is not None


@intrinsic
def _call_callback(typing: Any, callback: Any, address: Any, length: Any, operation: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function_type = ir.FunctionType(ir.IntType(64), [ir.IntType(64)] * 3)
        return builder.call(builder.inttoptr(args[0], function_type.as_pointer()), args[1:])

    return types.int64(types.int64, types.int64, types.int64, types.int64), generate


@jit
def _run_allreduce(callback_address: int, values: Floats, operation: int) -> None:
    if _call_callback(callback_address, np.int64(values.ctypes.data), len(values), operation):
        raise RuntimeError("allreduce failed")
