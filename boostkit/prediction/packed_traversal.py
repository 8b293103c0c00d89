"""Add packed trees to running scores, one round at a time, without building a predictor."""

from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from boostkit.data.table import Table, read_column
from boostkit.runtime.array_ops import copy_into
from boostkit.runtime.array_types import Bytes2D, Floats, Floats2D, Indices, Ints
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import allocating, inlined, jit, kernel, viewing
from boostkit.runtime.thread_pool import Team, share
from boostkit.runtime.workspace import Workspace, flattened
from boostkit.trees import packed_tree as layout
from boostkit.trees.linear_terms import compute_linear_term
from boostkit.trees.packed_tree import HEADER_SIZE, NODE_SIZE, packed_extras, packed_node

_Ints2D = Annotated[NDArray[np.int64], types.int64[:, ::1]]
_TILE_ROWS = 4096
_BITSET_SIZE = 32 * layout.SUBSET_WORDS


class RunningScores(Workspace):
    """The scores of a table's rows. Each fold is a range of rows with its own trees."""

    table: Table
    team: Team
    scores: Floats2D
    tile_starts: Ints
    tile_folds: Ints
    # A column-major copy of a dense table. A tile copies a column when a tree first reads it.
    columns: Floats2D
    is_copied: Bytes2D
    # The trees to add. By fold and round: the offset in `params`, and α, which is 0 for no tree.
    params: Floats = np.empty(0)
    starts: _Ints2D = np.empty((0, 0), np.int64)
    alphas: Floats2D = np.empty((0, 0))
    cost_per_round: int = 0
    first_round: int = 0
    stop_round: int = 0


def create_running_scores(
    table: Table, fold_starts: Ints, scores: Floats2D, team: Team
) -> RunningScores:
    sizes = np.diff(fold_starts)
    n_tiles = -(-sizes // _TILE_ROWS)
    tile_starts = [
        start + np.arange(count) * size // max(count, 1)
        for start, size, count in zip(fold_starts[:-1], sizes, n_tiles, strict=True)
    ]
    n_copied = 0 if table.is_sparse else table.n_columns
    return RunningScores(
        table=table.by_column(),
        team=team,
        scores=scores,
        tile_starts=np.concatenate([*tile_starts, fold_starts[-1:]]),
        tile_folds=np.repeat(np.arange(len(sizes)), n_tiles),
        columns=np.empty((n_copied, table.n_rows)),
        is_copied=np.zeros((n_tiles.sum(), n_copied), np.uint8),
    )


@jit
def add_rounds(job: RunningScores, first_round: int, stop_round: int) -> None:
    """Add α h(x) of the rounds in `range(first_round, stop_round)` to `job.scores`."""
    job.first_round, job.stop_round = first_round, stop_round
    estimated_cost = job.cost_per_round * (stop_round - first_round)
    share(job.team, job_addresses(_add_to_tile, job), len(job.tile_folds), estimated_cost)


@allocating
def _add_to_tile(job: RunningScores, tile: int, thread_index: int) -> None:
    fold, scores = (
        job.tile_folds[tile],
        job.scores[job.tile_starts[tile] : job.tile_starts[tile + 1]],
    )
    buffers, rows = np.empty((2, len(scores))), np.empty((2, len(scores)), np.uint32)
    for round_index in range(job.first_round, job.stop_round):
        alpha = job.alphas[fold, round_index]
        if alpha == 0.0:
            continue
        packed = job.params[job.starts[fold, round_index] :]
        n_nodes, root = int(packed[0]), packed_node(packed, 0)
        if n_nodes == 3 and root[layout.COLUMN] >= 0 and root[layout.EXTRA] < 0:
            column = _get_column(job, tile, int(root[layout.COLUMN]), buffers[0])
            _add_stump(packed, alpha, column, scores)
            continue
        for row in range(len(scores)):
            rows[0, row] = row
        if n_nodes == 3:
            _add_stump(
                packed, alpha, _read_split(job, tile, packed, root, rows[0], buffers), scores
            )
            continue
        # A node's rows are rows[0, start:stop]. Parents precede their children.
        ranges = np.empty((n_nodes, 2), np.int64)
        ranges[0, 0], ranges[0, 1] = 0, len(scores)
        for index in range(n_nodes):
            node, start, stop = packed_node(packed, index), ranges[index, 0], ranges[index, 1]
            node_rows, child, middle = rows[0, start:stop], int(node[layout.CHILD]), start
            if node[layout.COLUMN] == layout.LEAF:
                _add_leaf(_get_outputs(packed, index), alpha, node_rows, scores)
                continue
            if start < stop:
                values = _read_split(job, tile, packed, node, node_rows, buffers)
                middle += _partition_rows(node, values, node_rows, rows[1])
            ranges[child, 0], ranges[child, 1] = start, middle
            ranges[child + 1, 0], ranges[child + 1, 1] = middle, stop


@viewing
def _get_outputs(packed: Floats, leaf: int) -> Floats:
    start = (
        HEADER_SIZE + NODE_SIZE * packed[0] + packed_node(packed, leaf)[layout.CHILD] * packed[2]
    )
    return packed[int(start) : int(start + packed[2])]


@allocating
def _get_column(job: RunningScores, tile: int, column: int, buffer: Floats) -> Floats:
    start, is_sparse = job.tile_starts[tile], len(job.columns) == 0
    values = buffer if is_sparse else job.columns[column, start : start + len(buffer)]
    if is_sparse or not job.is_copied[tile, column]:
        read_column(job.table, column, start, values)
        if not is_sparse:
            job.is_copied[tile, column] = 1
    return values


@allocating
def _read_split(
    job: RunningScores, tile: int, packed: Floats, node: Floats, rows: Indices, buffers: Floats2D
) -> Floats:
    """Return an array whose entries at `rows` are to be compared with `_get_threshold(node)`."""
    column, extra, values = int(node[layout.COLUMN]), int(node[layout.EXTRA]), buffers[1]
    if column >= 0 and extra < 0:
        return _get_column(job, tile, column, buffers[0])
    extras = packed_extras(packed)[extra:]
    if column >= 0:
        _route_categories(extras, _get_column(job, tile, column, buffers[0]), rows, values)
        return values
    for row in rows:
        values[row] = 0.0
    for term in range(1, 1 + 3 * int(extras[0]), 3):
        features = _get_column(job, tile, int(extras[term]), buffers[0])
        coefficient, center = extras[term + 1], extras[term + 2]
        for row in rows:
            values[row] += compute_linear_term(features[row], coefficient, center)
    return values


@kernel
def _route_categories(extras: Floats, codes: Floats, rows: Indices, sides: Floats) -> None:
    """Write 0 for the rows that go left and 1 for those that go right. NaN stays NaN."""
    if extras[0] >= 0.0:
        for row in rows:
            code = codes[row]
            bit = int(code) if (code >= 0.0) & (code < _BITSET_SIZE) else _BITSET_SIZE - 1
            goes_left = (int(extras[np.uint64(bit >> 5)]) >> (bit & 31)) & 1
            sides[row] = 1.0 - goes_left + 0.0 * code
        return
    listed, default_left = extras[2 : 2 + int(extras[1])], extras[0] == layout.DEFAULT_LEFT_LIST
    for row in rows:
        code, index, size = codes[row], 0, len(listed)
        while size > 1:
            index += (size >> 1) * (listed[np.uint64(index + (size >> 1))] <= code)
            size -= size >> 1
        sides[row] = ((size == 1 and listed[index] == code) == default_left) + 0.0 * code


@inlined
def _get_threshold(node: Floats) -> float:
    return 0.5 if node[layout.COLUMN] >= 0 and node[layout.EXTRA] >= 0 else node[layout.THRESHOLD]


@inlined
def _goes_right(value: float, threshold: float, missing_right: bool) -> bool:
    return (value > threshold) | ((value != value) & missing_right)


@kernel
def _partition_rows(node: Floats, values: Floats, rows: Indices, buffer: Indices) -> int:
    """Move the rows that go left to the front, and return their count."""
    threshold, missing_right = _get_threshold(node), node[layout.MISSING_LEFT] == 0.0
    n_right = np.uint64(0)
    for start in range(0, len(rows), 64):
        # The sides come first: a CPU may make a load wait for the addresses of earlier stores.
        block, mask = rows[start : start + 64], 0
        for i in range(len(block)):
            mask |= int(_goes_right(values[block[i]], threshold, missing_right)) << i
        for i in range(len(block)):
            row = block[i]
            rows[np.uint64(start + i) - n_right], buffer[n_right] = row, row
            n_right += np.uint64(mask >> i & 1)
    n_left = len(rows) - np.int64(n_right)
    copy_into(rows[n_left:], buffer[: len(rows) - n_left])
    return n_left  # type: ignore[return-value]


@kernel
def _add_leaf(outputs: Floats, alpha: float, rows: Indices, scores: Floats2D) -> None:
    if len(outputs) == 1:
        flat_scores, term = flattened(scores), alpha * outputs[0]
        for row in rows:
            flat_scores[row] += term
        return
    for row in rows:
        for output in range(len(outputs)):
            scores[row, output] += alpha * outputs[output]


@allocating
def _add_stump(packed: Floats, alpha: float, values: Floats, scores: Floats2D) -> None:
    root, left, right = packed_node(packed, 0), _get_outputs(packed, 1), _get_outputs(packed, 2)
    threshold, missing_right = _get_threshold(root), root[layout.MISSING_LEFT] == 0.0
    if len(left) == 1:
        flat_scores, left_term, right_term = flattened(scores), alpha * left[0], alpha * right[0]
        for row in range(len(values)):
            is_right = _goes_right(values[row], threshold, missing_right)
            flat_scores[row] += right_term if is_right else left_term
        return
    terms = np.empty((2, len(left)))
    for output in range(len(left)):
        terms[0, output], terms[1, output] = alpha * left[output], alpha * right[output]
    for row in range(len(values)):
        side = np.uint64(_goes_right(values[row], threshold, missing_right))
        for output in range(len(left)):
            scores[row, output] += terms[side, output]
