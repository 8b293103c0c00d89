"""Predict a whole table, with its blocks distributed over worker threads."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from boostkit.data.table import Table
from boostkit.prediction.bitmask_intrinsics import BLOCK_ROWS
from boostkit.prediction.feature_block import load_block
from boostkit.prediction.predict_blocks import (
    PredictionBuffers,
    compute_leaf_codes,
    compute_split_masks,
    create_buffers,
    predict_block,
    round_up_to_words,
)
from boostkit.prediction.predictor import VECTOR_SIZE, EnsemblePredictor
from boostkit.prediction.ranked_median import OutputRanks, compute_ranked_medians, look_up_ranks
from boostkit.runtime.array_ops import allocate_aligned, copy_into
from boostkit.runtime.array_types import Floats2D, Indices, Indices2D, Ints
from boostkit.runtime.intrinsics import atomic_add, job_addresses
from boostkit.runtime.jit import allocating, inlined, jit, kernel
from boostkit.runtime.thread_pool import Team, create_thread_pool, share
from boostkit.runtime.workspace import Workspace, flattened

_STUMP_CHUNK_ROWS = 4 * BLOCK_ROWS
_COST_PER_MEDIAN_TREE = 3


class _PredictionJob(Workspace):
    predictor: EnsemblePredictor
    table: Table
    team: Team
    block_rows: int
    # The first row that no thread has claimed.
    cursor: Ints
    out: Floats2D


class _MedianJob(Workspace):
    prediction: _PredictionJob
    output_ranks: OutputRanks


class _LeafCodeJob(Workspace):
    prediction: _PredictionJob
    codes: Indices2D


def predict_raw(predictor: EnsemblePredictor, table: Table, n_threads: int | None) -> Floats2D:
    """Return the raw scores Σ α h, of shape (n_rows, n_outputs)."""
    out = np.empty((table.n_rows, predictor.n_outputs))
    _run_job(_dispatch_sums, predictor, table, out, n_threads)
    return out


def predict_per_tree(
    predictor: EnsemblePredictor, table: Table, n_threads: int | None
) -> NDArray[np.float64]:
    """Return α h, of shape (n_trees, n_rows, n_outputs). `predictor` must not merge stumps."""
    out = np.empty((len(predictor.trees) * table.n_rows, predictor.n_outputs))
    _run_job(_dispatch_per_tree, predictor, table, out, n_threads)
    return out.reshape(len(predictor.trees), table.n_rows, predictor.n_outputs)


def predict_leaf_codes(
    predictor: EnsemblePredictor, table: Table, n_threads: int | None
) -> Indices2D:
    """Return the (n_trees, n_rows) leaf codes. `predictor` must not merge stumps."""

    def dispatch(job: _PredictionJob, estimated_cost: int) -> None:
        _dispatch_leaf_codes(_LeafCodeJob(prediction=job, codes=codes), estimated_cost)

    codes = np.empty((len(predictor.trees), table.n_rows), np.uint32)
    _run_job(dispatch, predictor, table, np.empty((0, 0)), n_threads, extra_cost_per_tree=1)
    return codes


@jit
def add_leaf_outputs(
    predictor: EnsemblePredictor, tree: int, codes: Indices, alpha: float, scores: Floats2D
) -> None:
    """Add `alpha` times the outputs of `tree` at each row's leaf code to `scores`."""
    outputs = predictor.outputs[predictor.output_starts[tree] :]
    if predictor.n_outputs == 1:
        values, totals = flattened(outputs), scores[:, 0]
        for i in range(len(codes)):
            totals[i] += alpha * values[codes[i]]
    else:
        for i in range(len(codes)):
            code = codes[i]
            for output in range(scores.shape[1]):
                scores[i, output] += alpha * outputs[code, output]


def predict_medians(
    predictor: EnsemblePredictor, table: Table, output_ranks: OutputRanks, n_threads: int | None
) -> Floats2D:
    """Return each row's α-weighted median. `predictor` needs one output and no merged stumps."""

    def dispatch(job: _PredictionJob, estimated_cost: int) -> None:
        _dispatch_medians(_MedianJob(prediction=job, output_ranks=output_ranks), estimated_cost)

    out = np.empty((table.n_rows, 1))
    _run_job(dispatch, predictor, table, out, n_threads, _COST_PER_MEDIAN_TREE)
    return out


def _run_job(
    dispatch: Callable[[_PredictionJob, int], None],
    predictor: EnsemblePredictor,
    table: Table,
    out: Floats2D,
    n_threads: int | None,
    extra_cost_per_tree: int = 0,
) -> None:
    # A column-major table is read fastest in long blocks.
    n_block_rows = predictor.block_rows if table.is_row_major else BLOCK_ROWS
    cost_per_row = predictor.cost_per_row + extra_cost_per_tree * len(predictor.trees)
    estimated_cost = table.n_rows * cost_per_row + out.size
    with create_thread_pool(n_threads, estimated_cost) as team:
        cursor = np.zeros(1, np.int64)
        job = _PredictionJob(
            predictor=predictor,
            table=table,
            team=team,
            block_rows=n_block_rows,
            cursor=cursor,
            out=out,
        )
        dispatch(job, estimated_cost)


@jit
def _dispatch_sums(job: _PredictionJob, estimated_cost: int) -> None:
    share(job.team, job_addresses(_predict_sums_chunk, job), job.team.size, estimated_cost)


@jit
def _dispatch_per_tree(job: _PredictionJob, estimated_cost: int) -> None:
    share(job.team, job_addresses(_predict_per_tree_chunk, job), job.team.size, estimated_cost)


@jit
def _dispatch_leaf_codes(job: _LeafCodeJob, estimated_cost: int) -> None:
    team = job.prediction.team
    share(team, job_addresses(_predict_leaf_codes_chunk, job), team.size, estimated_cost)


@jit
def _dispatch_medians(job: _MedianJob, estimated_cost: int) -> None:
    team = job.prediction.team
    share(team, job_addresses(_predict_medians_chunk, job), team.size, estimated_cost)


@inlined
def _claim_blocks(job: _PredictionJob) -> range:
    """Claim the next rows atomically, and return their blocks' start rows (empty at the end)."""
    n_rows = BLOCK_ROWS if len(job.predictor.trees) else _STUMP_CHUNK_ROWS
    first = atomic_add(job.cursor, 0, n_rows)
    return range(first, min(first + n_rows, job.table.n_rows), job.block_rows)


@kernel
def _prepare_block(job: _PredictionJob, start: int, buffers: PredictionBuffers) -> int:
    """Load the block at row `start`, compute its split masks, and return its row count."""
    n_rows = min(job.block_rows, job.table.n_rows - start)
    load_block(job.predictor.node_arrays.layout, job.table, start, n_rows, buffers.block)
    compute_split_masks(job.predictor, buffers, n_rows)
    return n_rows


@allocating
def _predict_sums_chunk(job: _PredictionJob, chunk: int, thread_index: int) -> None:
    buffers = create_buffers(job.predictor, job.block_rows)
    while job.cursor[0] < job.table.n_rows:
        for start in _claim_blocks(job):
            n_rows = _prepare_block(job, start, buffers)
            predict_block(job.predictor, buffers, job.out[start : start + n_rows])


@allocating
def _predict_per_tree_chunk(job: _PredictionJob, chunk: int, thread_index: int) -> None:
    predictor, buffers = job.predictor, create_buffers(job.predictor, job.block_rows)
    while job.cursor[0] < job.table.n_rows:
        for start in _claim_blocks(job):
            n_rows = _prepare_block(job, start, buffers)
            for tree in predictor.trees:
                compute_leaf_codes(predictor, tree, buffers, round_up_to_words(n_rows))
                outputs, codes = predictor.outputs[predictor.output_starts[tree] :], buffers.codes
                for output in range(predictor.n_outputs):
                    target = job.out[tree * job.table.n_rows + start :, output]
                    for i in range(n_rows):
                        target[i] = outputs[codes[i], output]


@allocating
def _predict_leaf_codes_chunk(code_job: _LeafCodeJob, chunk: int, thread_index: int) -> None:
    job = code_job.prediction
    buffers = create_buffers(job.predictor, job.block_rows)
    while job.cursor[0] < job.table.n_rows:
        for start in _claim_blocks(job):
            n_rows = _prepare_block(job, start, buffers)
            for tree in job.predictor.trees:
                compute_leaf_codes(job.predictor, tree, buffers, round_up_to_words(n_rows))
                copy_into(code_job.codes[tree, start:], buffers.codes[:n_rows])


@allocating
def _predict_medians_chunk(median_job: _MedianJob, chunk: int, thread_index: int) -> None:
    job, output_ranks = median_job.prediction, median_job.output_ranks
    predictor, buffers = job.predictor, create_buffers(job.predictor, job.block_rows)
    # One row per tree, padded by a cache line to map to different cache sets.
    width = min(BLOCK_ROWS, round_up_to_words(job.table.n_rows)) + 2 * VECTOR_SIZE
    ranks = allocate_aligned(len(predictor.trees), width // 2).view(np.uint32)
    while job.cursor[0] < job.table.n_rows:
        for start in _claim_blocks(job):
            n_rows = _prepare_block(job, start, buffers)
            codes = buffers.codes[: round_up_to_words(n_rows)]
            for tree in predictor.trees:
                compute_leaf_codes(predictor, tree, buffers, len(codes))
                first, stop = predictor.output_starts[tree], predictor.output_starts[tree + 1]
                look_up_ranks(output_ranks.ranks[first:], stop - first, codes, ranks[tree])
            compute_ranked_medians(output_ranks, ranks, flattened(job.out[start : start + n_rows]))
