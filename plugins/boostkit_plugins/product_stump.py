"""A product of stumps, h(x) = s₁(x) ⋯ sₘ₋₁(x) · stump(x), where each s is −1 or +1.

With the other factors fixed, the optimal factor is the best stump for targets flipped by their
sign, so the factors are fitted by coordinate descent. Under XOR no single column has an edge, so
the descent starts from the best of the plain stump's split and several median splits.
"""

import functools
import math

import numpy as np

from boostkit import WeakLearner, kit
from boostkit.kit import (
    CHILD,
    COLUMN,
    COVER,
    EXTRA,
    LEAF,
    NODE_SIZE,
    SUBSET_WORDS,
    Floats,
    Goal,
    Task,
    allocating,
    jit,
    kernel,
)
from boostkit_plugins.loss import compute_mean_loss

# The hypothesis is stored as a tree of 2ᵐ leaves, and a row's sides are the bits of a byte.
MAX_FACTORS = 8
_INIT_BINS = 32
# Up to this many columns, every median split is tried. Beyond it, a seeded sample is.
_MAX_EXHAUSTIVE_COLUMNS = 16
_N_RANDOM_INITS = 8
_MIN_COVER = 1e-300


class ProductWorkspace(kit.Workspace):
    flipped_task: Task
    labels: kit.WritableLabels
    targets: kit.Floats2D
    exact_grower: kit.Grower
    coarse_grower: kit.Grower
    coarse_bins: kit.Bins
    # By factor, its split as a packed node and then its subset. An unused factor is a LEAF.
    factors: kit.Floats2D
    n_extras: kit.Ints
    # By row, bit f says whether factor f sends it right, where the factor is −1.
    side_bits: kit.Bytes
    initial_side_bits: kit.Bytes
    # Parity lookup table: 1 if the bit pattern has an odd number of set bits.
    is_odd: kit.Bytes
    bin_index_buffer: kit.Bytes
    bin_weights: Floats
    rng_state: int = 0


def create_learner(n_features: int) -> WeakLearner:
    n_factors = kit.require_integer("n_features", n_features, 1, MAX_FACTORS)
    return WeakLearner(
        fit=fit,
        prepare=functools.partial(prepare, n_factors),
        goals=(Goal.VOTE, Goal.CONFIDENCE, Goal.MEAN),
        per_class=False,
        packed_trees=True,
    )


def prepare(n_factors: int, table: kit.Table, task: Task) -> ProductWorkspace:
    table, labels, targets = table.by_column(), task.labels.copy(), task.targets.copy()
    flipped_task = kit.derived_task(task, labels, targets, task.weights)
    coarse_bins = kit.bin_table(table, task.counts, _INIT_BINS, task.team)
    max_extras = SUBSET_WORDS + max(map(len, table.schema.categories.values()), default=0)
    return ProductWorkspace(
        flipped_task=flipped_task,
        labels=labels,
        targets=targets,
        exact_grower=kit.TreeSettings()(table, flipped_task),
        coarse_grower=kit.TreeSettings().create_grower(coarse_bins, flipped_task),
        coarse_bins=coarse_bins,
        factors=np.zeros((n_factors, NODE_SIZE + max_extras)),
        n_extras=np.zeros(n_factors, np.int64),
        side_bits=np.zeros(table.n_rows, np.uint8),
        initial_side_bits=np.zeros(table.n_rows, np.uint8),
        is_odd=np.bitwise_count(np.arange(2**n_factors)) % 2,
        bin_index_buffer=np.empty(table.n_rows, np.uint8),
        bin_weights=np.empty(kit.MAX_BINS + 1),
    )


@jit
def fit(workspace: ProductWorkspace, task: Task) -> Floats:
    n_factors = len(workspace.factors)
    workspace.flipped_task.centre, workspace.flipped_task.radius = task.centre, task.radius
    workspace.side_bits[:] = 0
    workspace.factors[:, COLUMN] = LEAF
    best_loss = _refit_factor(workspace, task, 0)
    best_tree = _report_hypothesis(workspace, task, 0)
    if n_factors == 1 or best_loss == 0.0:
        return best_tree
    n_initialized = _initialize_factors(workspace, task)
    # The initial splits occupy the first factors, which must be refitted before reporting.
    for iteration in range(2 * n_factors):
        factor = (n_initialized + iteration) % n_factors
        loss = _refit_factor(workspace, task, factor)
        if iteration < n_factors - 1:
            continue
        if loss < best_loss - task.tolerance:
            best_loss, best_tree = loss, _report_hypothesis(workspace, task, factor)
        elif iteration >= 2 * n_factors - 2:
            break
    return best_tree


@kernel
def _flip_targets(workspace: ProductWorkspace, task: Task) -> None:
    """Reflect the targets of the rows where the factors multiply to −1."""
    side_bits, is_odd, center = workspace.side_bits, workspace.is_odd, task.centre
    if task.by_label:
        for row in range(len(side_bits)):
            workspace.labels[row] = task.labels[row] ^ is_odd[side_bits[row]]
        return
    for row in range(len(side_bits)):
        sign = 1.0 - 2.0 * is_odd[side_bits[row]]
        for output in range(task.n_outputs):
            workspace.targets[row, output] = center + sign * (task.targets[row, output] - center)


@allocating
def _refit_factor(workspace: ProductWorkspace, task: Task, factor: int) -> float:
    """Replace one factor by the best stump given the others, and return the product's loss."""
    side_bits = workspace.side_bits
    leaves = workspace.flipped_task.leaves
    split = workspace.factors[factor]
    for row in range(len(side_bits)):
        side_bits[row] &= ~(1 << factor)
    _flip_targets(workspace, task)
    stump = kit.fit_stump(workspace.exact_grower, workspace.flipped_task)
    kit.copy_into(split, kit.packed_node(stump, 0))
    kit.copy_into(split[NODE_SIZE:], kit.packed_extras(stump))
    workspace.n_extras[factor] = len(kit.packed_extras(stump))
    for row in range(len(side_bits)):
        side_bits[row] |= leaves[row] << factor
    return compute_mean_loss(workspace.flipped_task)


@allocating
def _initialize_factors(workspace: ProductWorkspace, task: Task) -> int:
    """Set `side_bits` to the initial splits of lowest loss, and return their count."""
    side_bits, n_columns = workspace.side_bits, len(workspace.coarse_bins.n_bins)
    workspace.rng_state = task.seed
    best_loss, n_initialized = _evaluate_initialization(workspace, task, math.inf), 1
    for size in range(1, min(len(workspace.factors), n_columns)):
        is_exhaustive = size == 1 and n_columns <= _MAX_EXHAUSTIVE_COLUMNS
        for candidate in range(n_columns if is_exhaustive else _N_RANDOM_INITS):
            side_bits[:] = 0
            for factor in range(size):
                _split_at_median(
                    workspace,
                    task,
                    candidate if is_exhaustive else _sample_column(workspace),
                    factor,
                )
            loss = _evaluate_initialization(workspace, task, best_loss)
            if loss < best_loss:
                best_loss, n_initialized = loss, size
    kit.copy_into(side_bits, workspace.initial_side_bits)
    return n_initialized


@kernel
def _sample_column(workspace: ProductWorkspace) -> int:
    workspace.rng_state = kit.scramble(workspace.rng_state + 1)
    return (workspace.rng_state & 0xFFFFFFFFFFFF) % len(workspace.coarse_bins.n_bins)


@allocating
def _evaluate_initialization(workspace: ProductWorkspace, task: Task, best_loss: float) -> float:
    """Save `side_bits` as the initialization if it improves `best_loss`; return the best loss."""
    _flip_targets(workspace, task)
    kit.fit_stump(workspace.coarse_grower, workspace.flipped_task)
    loss = compute_mean_loss(workspace.flipped_task)
    if loss >= best_loss - task.tolerance:
        return best_loss
    kit.copy_into(workspace.initial_side_bits, workspace.side_bits)
    return loss


@allocating
def _split_at_median(workspace: ProductWorkspace, task: Task, column: int, factor: int) -> None:
    side_bits, bin_weights = workspace.side_bits, workspace.bin_weights
    bin_indices = kit.column_codes(workspace.coarse_bins, column, workspace.bin_index_buffer)
    kit.clear(bin_weights)
    for row in range(len(side_bits)):
        bin_weights[bin_indices[row]] += task.shares[row]
    first_right, left = 0, 0.0
    while (
        first_right < kit.MAX_BINS and left + 0.5 * bin_weights[first_right] < 0.5 - task.tolerance
    ):
        left, first_right = left + bin_weights[first_right], first_right + 1
    for row in range(len(side_bits)):
        side_bits[row] |= (bin_indices[row] >= first_right) << factor


@allocating
def _report_hypothesis(workspace: ProductWorkspace, task: Task, last_factor: int) -> Floats:
    """Write the product into the task and pack it. Factor `last` gives the outputs."""
    side_bits = workspace.side_bits
    flipped_task = workspace.flipped_task
    n_patterns = len(workspace.is_odd)
    leaf_indices, covers = np.empty(n_patterns, np.uint32), np.zeros(n_patterns)
    for pattern in range(n_patterns):
        leaf_indices[pattern] = workspace.is_odd[
            pattern & ~(1 << last_factor)
        ] * flipped_task.n_leaves + (pattern >> last_factor & 1)
    for row in range(len(side_bits)):
        task.leaves[row] = leaf_indices[side_bits[row]]
        covers[side_bits[row]] += task.shares[row]
    task.n_leaves, task.tallied = 2 * flipped_task.n_leaves, False
    for side in range(flipped_task.n_leaves):
        for output in range(task.n_outputs):
            value = task.values[side, output] = flipped_task.values[side, output]
            task.values[flipped_task.n_leaves + side, output] = task.centre - (value - task.centre)
    return _pack_tree(
        workspace.factors, workspace.n_extras, leaf_indices, covers, task.values[: task.n_leaves]
    )


@allocating
def _pack_tree(
    factors: kit.Floats2D,
    extra_counts: kit.Ints,
    leaf_indices: kit.Indices,
    covers: Floats,
    values: kit.Floats2D,
) -> Floats:
    """A full tree with a level for each used factor. Node i has the children 2i + 1 and 2i + 2."""
    nodes, patterns = np.zeros((2 * len(covers), NODE_SIZE)), np.zeros(2 * len(covers), np.int64)
    extras, n_extras, first_leaf = np.empty(extra_counts.sum()), 0, 0
    for factor in range(len(factors)):
        split = factors[factor]
        if split[COLUMN] == LEAF:
            continue
        for node in range(first_leaf, 2 * first_leaf + 1):
            kit.copy_into(nodes[node], split[:NODE_SIZE])
            nodes[node, CHILD] = 2 * node + 1
            nodes[node, EXTRA] = n_extras if split[EXTRA] >= 0 else -1
            patterns[2 * node + 1], patterns[2 * node + 2] = (
                patterns[node],
                patterns[node] | 1 << factor,
            )
        first_leaf = 2 * first_leaf + 1
        if split[EXTRA] >= 0:
            kit.copy_into(extras[n_extras:], split[NODE_SIZE : NODE_SIZE + extra_counts[factor]])
            n_extras += extra_counts[factor]
    for node in range(2 * first_leaf, -1, -1):
        if node < first_leaf:
            nodes[node, COVER] = nodes[2 * node + 1, COVER] + nodes[2 * node + 2, COVER]
            continue
        nodes[node, COLUMN], nodes[node, EXTRA] = LEAF, -1
        nodes[node, CHILD] = leaf_indices[patterns[node]]
        nodes[node, COVER] = max(covers[patterns[node]], _MIN_COVER)
    return kit.pack_tree(nodes[: 2 * first_leaf + 1], values, extras[:n_extras])
