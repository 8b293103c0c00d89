"""Path-dependent TreeSHAP: exact Shapley values of a sum of trees, for blocks of rows.

A column that is left out sends a row down both sides of a split, in proportion to their covers.
On the path to a leaf of value v, let z_j be the product of those proportions at column j's splits,
and o_j be 1 if the row agrees with all of them and 0 if not. The leaf then gives column i

    v (o_i − z_i) ∫₀¹ Π_{j≠i} g_j(t) dt,      g_j(t) = z_j + t (o_j − z_j).

The integrand is a polynomial, so Gauss–Legendre quadrature is exact with half as many points as
the path has columns. At each point, one pass down a tree forms the products, and one pass up sums
them over the leaves. For a stump, all this comes to its output less its mean output.

A projection of linear splits counts as one column, whose value `shap_projections` then divides.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.data.table import Table
from boostkit.inputs.conversion import prepare_prediction_data
from boostkit.model.errors import require_tree_sum
from boostkit.model.model_data import ModelData
from boostkit.model.shap_paths import PathStatistics, compute_path_statistics
from boostkit.model.shap_projections import distribute_projections
from boostkit.prediction.feature_block import allocate_block, load_block
from boostkit.prediction.node_traversal import NodeArrays, create_node_arrays, get_child
from boostkit.runtime.array_ops import clear
from boostkit.runtime.array_types import Bytes, Bytes2D, Floats, Floats2D
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import allocating, inlined, jit, kernel
from boostkit.runtime.limits import require_room
from boostkit.runtime.thread_pool import Team, create_thread_pool, share, span
from boostkit.runtime.workspace import Workspace, flattened
from boostkit.trees.packed_tree import LEAF

_MAX_BLOCK_ROWS, _MIN_BLOCK_ROWS = 256, 32
_CACHE_SIZE_ELEMENTS = 1 << 16
_MAX_CHUNKS = 64
# Ctrl-C is handled only between jobs, so the estimated cost of one job is limited.
_MAX_COST_PER_JOB = 1 << 29

# A row's state at a node, for the feature of the parent's split: it left the path at an earlier
# split on that feature, it diverges at this split, or it satisfies all of them.
_OFF_PATH, _DIVERGES, _ON_PATH = 0, 1, 2


class _ShapJob(Workspace):
    nodes: NodeArrays
    alphas: Floats
    paths: PathStatistics
    table: Table
    team: Team
    max_nodes: int
    block_rows: int
    first_block: int = 0
    n_blocks: int = 0
    n_chunks: int = 0
    intercepts: Floats
    # Shape (n_rows, (n_columns + 1) * n_outputs).
    out: Floats2D


def compute_contributions(model: ModelData, X: Any) -> NDArray[np.float64]:
    trees = require_tree_sum(model, "contributions")
    table = Table(prepare_prediction_data(X, model.schema), model.schema)
    shape = (table.n_rows, table.n_columns + 1, trees.n_outputs)
    size = f"contributions of shape {shape}"
    require_room(size, 8 * shape[0] * shape[1] * shape[2], "pass fewer rows at a time")
    out = np.zeros((shape[0], shape[1] * shape[2]))
    nodes, sizes = create_node_arrays(trees.forest, table.n_columns), np.diff(trees.forest.roots)
    paths = compute_path_statistics(trees.forest, nodes.feature_row)
    baseline = 0.0 if model.n_rounds else model.baseline
    max_nodes = int(sizes.max(initial=1))
    max_rows = min(_CACHE_SIZE_ELEMENTS // max_nodes, _MAX_BLOCK_ROWS)
    rows = max(max_rows // _MIN_BLOCK_ROWS, 1) * _MIN_BLOCK_ROWS
    cost_per_row = (
        1 + (nodes.layout.n_features + int(sizes @ paths.n_points) // 4) * trees.n_outputs
    )
    with create_thread_pool(model.n_threads, table.n_rows * cost_per_row) as team:
        job = _ShapJob(
            nodes=nodes,
            alphas=trees.alphas.copy(),
            paths=paths,
            table=table,
            team=team,
            max_nodes=max_nodes,
            block_rows=rows,
            intercepts=trees.alphas @ paths.means[trees.forest.roots[:-1]] + baseline,
            out=out,
        )
        n_blocks = -(-table.n_rows // rows)
        step = max(_MAX_COST_PER_JOB // (rows * cost_per_row), team.size)
        for first in range(0, n_blocks, step):
            job.first_block, job.n_blocks = first, min(step, n_blocks - first)
            job.n_chunks = min(job.n_blocks, _MAX_CHUNKS if team.size > 1 else 1)
            _run_job(job, job.n_blocks * rows * cost_per_row)
    return out if trees.n_outputs == 1 else out.reshape(shape)


@jit
def _run_job(job: _ShapJob, estimated_cost: int) -> None:
    share(job.team, job_addresses(_explain_chunk, job), job.n_chunks, estimated_cost)


@allocating
def _explain_chunk(job: _ShapJob, chunk: int, thread_index: int) -> None:
    nodes, paths, rows, n_outputs = job.nodes, job.paths, job.block_rows, len(job.intercepts)
    layout = nodes.layout
    block = allocate_block(layout, rows)
    # By feature, then the intercept, and by output.
    totals = np.empty(((layout.n_features + 1) * n_outputs, block.shape[1]))
    products, sums = np.empty((job.max_nodes, rows)), np.empty((job.max_nodes, rows))
    states = np.empty((job.max_nodes, rows), np.uint8)
    first, last = span(job.n_blocks, chunk, job.n_chunks)
    for start in range((job.first_block + first) * rows, (job.first_block + last) * rows, rows):
        n_rows = min(rows, job.table.n_rows - start)
        load_block(layout, job.table, start, n_rows, block)
        clear(flattened(totals))
        for tree in range(len(job.alphas)):
            if nodes.roots[tree + 1] - nodes.roots[tree] == 3:
                _add_stump(job, tree, block, states[0], totals)
                continue
            _compute_path_states(job, tree, block, states)
            count = paths.n_points[tree]
            for point in range(count):
                t, weight = paths.points[count, point], paths.point_weights[count, point]
                _compute_path_products(job, tree, t, job.alphas[tree] * weight, states, products)
                for output in range(n_outputs):
                    _accumulate_contributions(job, tree, t, output, states, products, sums, totals)
        distribute_projections(layout, block, n_outputs, sums[0], totals)
        for i in range(n_rows):
            row = job.out[start + i]
            for output in range(n_outputs):
                for feature in range(len(layout.selection.columns)):
                    index = layout.selection.columns[feature] * n_outputs + output
                    row[index] = totals[feature * n_outputs + output, i]
                constants = totals[layout.n_features * n_outputs + output, i]
                row[len(row) - n_outputs + output] = job.intercepts[output] + constants


@inlined
def _evaluate_split(nodes: NodeArrays, node: int, block: Floats2D, goes_right: Bytes) -> None:
    values, threshold = block[nodes.feature_row[node]], nodes.threshold[node]
    if nodes.subset[node] >= 0:
        for i in range(len(goes_right)):
            goes_right[i] = get_child(nodes, node, block, i) - nodes.child[node]
    elif nodes.missing_left[node]:
        for i in range(len(goes_right)):
            goes_right[i] = values[i] > threshold
    else:
        for i in range(len(goes_right)):
            goes_right[i] = not values[i] <= threshold


@kernel
def _add_stump(
    job: _ShapJob, tree: int, block: Floats2D, goes_right: Bytes, totals: Floats2D
) -> None:
    nodes, means, n_outputs = job.nodes, job.paths.means, len(job.intercepts)
    root, alpha = nodes.roots[tree], job.alphas[tree]
    _evaluate_split(nodes, root, block, goes_right)
    for output in range(n_outputs):
        left = alpha * (means[root + 1, output] - means[root, output])
        right = alpha * (means[root + 2, output] - means[root, output])
        total = totals[nodes.feature_row[root] * n_outputs + output]
        for i in range(len(goes_right)):
            total[i] += right if goes_right[i] else left


@kernel
def _compute_path_states(job: _ShapJob, tree: int, block: Floats2D, states: Bytes2D) -> None:
    """Fill `states` for every row and non-root node. The root's entry is a scratch buffer."""
    nodes, root, goes_right = job.nodes, job.nodes.roots[tree], states[0]
    for node in range(root, nodes.roots[tree + 1]):
        if nodes.feature_row[node] == LEAF:
            continue
        _evaluate_split(nodes, node, block, goes_right)
        child = nodes.child[node]
        left, right = states[child - root], states[child + 1 - root]
        for i in range(len(goes_right)):
            left[i], right[i] = _ON_PATH - goes_right[i], _DIVERGES + goes_right[i]
        if job.paths.previous_node[child] >= 0:
            previous_states = states[job.paths.previous_node[child] - root]
            for i in range(len(previous_states)):
                is_on_path = previous_states[i] == _ON_PATH
                left[i], right[i] = left[i] * is_on_path, right[i] * is_on_path


@inlined
def _get_previous_z(paths: PathStatistics, node: int) -> float:
    return paths.z[paths.previous_node[node]] if paths.previous_node[node] >= 0 else 1.0


@inlined
def _select_by_state(state: int, off_path: float, diverges: float, on_path: float) -> float:
    otherwise = off_path if state == _OFF_PATH else diverges
    return on_path if state == _ON_PATH else otherwise


@kernel
def _compute_path_products(
    job: _ShapJob, tree: int, t: float, scale: float, states: Bytes2D, products: Floats2D
) -> None:
    """Compute scale · Π g_j(t) at each node. A repeated feature's g replaces its previous one."""
    nodes, paths, root = job.nodes, job.paths, job.nodes.roots[tree]
    for i in range(products.shape[1]):
        products[0, i] = scale
    for node in range(root, nodes.roots[tree + 1]):
        if nodes.feature_row[node] == LEAF:
            continue
        for child in range(nodes.child[node], nodes.child[node] + 2):
            previous_g, g_out = (
                t + _get_previous_z(paths, child) * (1 - t),
                paths.z[child] * (1 - t),
            )
            off_path, diverges, on_path = (
                paths.fraction[child],
                g_out / previous_g,
                (t + g_out) / previous_g,
            )
            parent_product, product = products[node - root], products[child - root]
            state = states[child - root]
            for i in range(len(product)):
                product[i] = parent_product[i] * _select_by_state(
                    state[i], off_path, diverges, on_path
                )


@kernel
def _accumulate_contributions(
    job: _ShapJob,
    tree: int,
    t: float,
    output: int,
    states: Bytes2D,
    products: Floats2D,
    sums: Floats2D,
    totals: Floats2D,
) -> None:
    """Add (o − z) / g of the leaves below each split to its feature, minus the previous term."""
    nodes, paths, root = job.nodes, job.paths, job.nodes.roots[tree]
    for node in range(nodes.roots[tree + 1] - 1, root - 1, -1):
        if nodes.feature_row[node] == LEAF:
            continue
        node_sum = sums[node - root]
        total = totals[nodes.feature_row[node] * len(job.intercepts) + output]
        clear(node_sum)
        for child in range(nodes.child[node], nodes.child[node] + 2):
            z, previous_z = paths.z[child], _get_previous_z(paths, child)
            is_leaf = nodes.feature_row[child] == LEAF
            previous = (1 - previous_z) / (t + previous_z * (1 - t))
            diverges, on_path = -1 / (1 - t) - previous, (1 - z) / (t + z * (1 - t)) - previous
            child_sum = products[child - root] if is_leaf else sums[child - root]
            value, state = paths.means[child, output] if is_leaf else 1.0, states[child - root]
            for i in range(len(node_sum)):
                term = value * child_sum[i]
                node_sum[i] += term
                total[i] += term * _select_by_state(state[i], 0.0, diverges, on_path)
