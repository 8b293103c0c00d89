"""Sample the rows from which bin thresholds are computed."""

import numpy as np

from boostkit.data.table import CSC, Table, prefetch_rows, read_column
from boostkit.runtime.array_ops import scramble
from boostkit.runtime.array_types import Indices, Ints
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import allocating, inlined, jit
from boostkit.runtime.simd import bitcast_to_int64
from boostkit.runtime.thread_pool import Team, share
from boostkit.runtime.workspace import Workspace

_SAMPLE_ROWS = 1 << 14
_EXACT_SAMPLE_ROWS = 1 << 11
_HASH_TILE = 512


def sample_rows(table: Table, exact: bool, team: Team) -> Indices:
    """Return the indices of the rows from which to compute quantiles."""
    n_rows = table.n_rows
    if exact:
        # Exact thresholds do not depend on the bins, so any spread of rows will do.
        size = n_rows if table.is_sparse else min(_EXACT_SAMPLE_ROWS, n_rows)
        return (np.arange(size) * n_rows // size).astype(np.uint32)
    if n_rows <= _SAMPLE_ROWS:
        return np.arange(n_rows, dtype=np.uint32)
    # Choosing by content makes the bins the same for shuffled, repeated or weighted rows.
    job = _HashJob(table=table, team=team, hashes=np.zeros(n_rows, np.int64))
    _hash_rows(job)
    hashes = job.hashes.view(np.uint64)
    limit = 2**64 * 5 // 4 * _SAMPLE_ROWS // n_rows
    while True:
        distinct = np.sort(hashes[hashes < limit] if limit < 2**64 else hashes)
        distinct = distinct[np.flatnonzero(distinct[1:] != distinct[:-1])]
        if len(distinct) >= _SAMPLE_ROWS:
            return np.flatnonzero(hashes <= distinct[_SAMPLE_ROWS - 1]).astype(np.uint32)
        if limit >= 2**64:
            return np.arange(n_rows, dtype=np.uint32)
        limit *= 4


class _HashJob(Workspace):
    table: Table
    team: Team
    hashes: Ints


@inlined
def _hash_value(value: float) -> int:
    """Hash zero to 0, so that sparse and dense rows agree, and all NaNs to one value."""
    return scramble(bitcast_to_int64(value + 0.0) if value == value else 1)


@allocating
def _hash_chunk(job: _HashJob, chunk: int, thread: int) -> None:
    table, start = job.table, chunk * _HASH_TILE
    hashes = job.hashes[start : start + _HASH_TILE]
    values = np.empty(len(hashes))
    for column in range(table.n_columns):
        read_column(table, column, start, values)
        for i in range(0, _HASH_TILE if table.n_columns <= _HASH_TILE // 4 else 0, 8):
            prefetch_rows(table, start + _HASH_TILE, column * _HASH_TILE + i)
        for i in range(len(values)):
            hashes[i] += _hash_value(values[i])


@jit
def _hash_rows(job: _HashJob) -> None:
    table = job.table
    if table.layout == CSC:
        for index in range(table.indptr[-1]):
            job.hashes[table.indices[index]] += _hash_value(table.data[index])
        return
    n_chunks = -(-table.n_rows // _HASH_TILE)
    share(job.team, job_addresses(_hash_chunk, job), n_chunks, table.n_rows * table.n_columns)
