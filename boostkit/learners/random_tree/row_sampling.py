"""Draw the rows that choose a tree's splits, in proportion to their gradients.

As in minimal variance sampling (Ibragimov and Gusev), a row's sums are divided by its probability,
so that they stay unbiased. Rows that the model already fits are rarely visited.
"""

import numpy as np

from boostkit.learners.random_tree.state import CELL_SIZE, N_LANES, RandomTreeGrower, draw_uniform
from boostkit.runtime.jit import kernel, summing
from boostkit.runtime.simd import count_trailing_zeros
from boostkit.runtime.workspace import flattened

# The sum of the probabilities is in fixed point, which adds in one cycle.
_FRACTION_BITS = 24
# Relative to the mean magnitude of the targets. It bounds the variance of the Hessian sums.
_IMPORTANCE_FLOOR = 0.2
# With huge sample weights, a smaller unit would overflow the gains in float32.
_MIN_UNIT_WEIGHT = 1e-9


@kernel
def sample_rows(grower: RandomTreeGrower) -> None:
    """Set `sampled_rows` to at most about `sample_size` rows, and their `gradients`."""
    rows, probabilities = grower.sampled_rows, grower.importances
    scale = np.float32(grower.sample_size / max(_compute_importances(grower), 1e-30))
    for row in range(len(probabilities)):
        probabilities[row] = min(probabilities[row] * scale, np.float32(1.0))
    # Systematic sampling: a row is drawn if the running sum passes an integer.
    remainder, one = int(draw_uniform(grower) * 2**_FRACTION_BITS), np.float32(2**_FRACTION_BITS)
    n_sampled = 0
    for start in range(0, len(probabilities), 64):
        block, mask = probabilities[start : start + 64], 0
        for i in range(len(block)):
            remainder += int(block[i] * one)
            mask |= (remainder >> _FRACTION_BITS) << i
            remainder &= 2**_FRACTION_BITS - 1
        while mask:
            rows[np.uint64(n_sampled)] = start + count_trailing_zeros(mask)
            n_sampled, mask = n_sampled + 1, mask & (mask - 1)
    grower.n_sampled_rows = n_sampled
    grower.sample_unit = max(grower.task.unit_weight, _MIN_UNIT_WEIGHT)
    if grower.n_output_lanes == 1:
        _gather_gradients(grower)
    else:
        _gather_sketched_gradients(grower)


@summing
def _compute_importances(grower: RandomTreeGrower) -> float:
    """Set each row's importance to |gradient| plus a multiple of its Hessian. Return the sum."""
    task, importances, total = grower.task, grower.importances, 0.0
    weights, targets = flattened(task.weights), flattened(task.targets)
    center, inverse_radius, n_outputs = task.centre, 1.0 / task.radius, task.n_outputs
    for i in range(len(weights)):
        total += weights[i] * abs(targets[i] - center)
    floor, total = max(_IMPORTANCE_FLOOR * total * inverse_radius, 1e-12), 0.0
    if n_outputs == 1:
        for row in range(len(importances)):
            importance = weights[row] * (abs(targets[row] - center) * inverse_radius + floor)
            importances[row], total = importance, total + importance
        return total
    for row in range(len(importances)):
        importance = 0.0
        for i in range(np.uint64(row * n_outputs), np.uint64((row + 1) * n_outputs)):
            importance += weights[i] * (abs(targets[i] - center) * inverse_radius + floor)
        importances[row], total = importance, total + importance
    return total


@kernel
def _gather_gradients(grower: RandomTreeGrower) -> None:
    task, gradients, probabilities = grower.task, grower.gradients, grower.importances
    weights, targets = flattened(task.weights), flattened(task.targets)
    rows, center = grower.sampled_rows[: grower.n_sampled_rows], task.centre
    inverse_unit, inverse_radius = 1.0 / grower.sample_unit, 1.0 / task.radius
    for i in range(len(rows)):
        hessian = weights[rows[i]] * inverse_unit / probabilities[rows[i]]
        gradients[2 * i] = hessian * ((targets[rows[i]] - center) * inverse_radius)
        gradients[2 * i + 1] = hessian


@kernel
def _gather_sketched_gradients(grower: RandomTreeGrower) -> None:
    """Sum the outputs into N_LANES random groups with random signs: a count sketch."""
    task, lanes, signs = grower.task, grower.output_lanes, grower.output_signs
    for output in range(len(lanes)):
        other = int(draw_uniform(grower) * (output + 1))
        lanes[output] = lanes[other]
        lanes[other] = 2 * (output % N_LANES)
        signs[output] = (1.0 if draw_uniform(grower) < 0.5 else -1.0) / task.radius
    center, inverse_unit = task.centre, 1.0 / grower.sample_unit
    for i in range(grower.n_sampled_rows):
        row, cell = grower.sampled_rows[i], grower.gradients[CELL_SIZE * i :]
        weights, targets = task.weights[row], task.targets[row]
        scale = inverse_unit / grower.importances[row]
        for index in range(CELL_SIZE):
            cell[index] = 0.0
        for output in range(len(lanes)):
            hessian, lane = weights[output] * scale, lanes[output]
            cell[lane] += np.float32(hessian * ((targets[output] - center) * signs[output]))
            cell[lane + np.uint32(1)] += np.float32(hessian)
