"""`boostkit.boost_round`: one boosting round, as a pure function."""

from typing import Any, NamedTuple, Never

import numpy as np

from boostkit.contract.task import Goal
from boostkit.contract.weak_learner import WeakLearner
from boostkit.core.state import MIN_WEIGHT, Algorithm, BoostingState
from boostkit.data.targets import Targets, normalize_weights, validate_sample_weight
from boostkit.data.validation import validate_shape
from boostkit.model.parameters import validate_parameters
from boostkit.runtime.array_types import Floats, Floats2D
from boostkit.runtime.thread_pool import create_thread_pool
from boostkit.training.dataset import Dataset, prepare_training_rows
from boostkit.training.options import reject_unknown_options, validate_schedule
from boostkit.training.round_workspace import acquire_workspace, build_hypothesis, release_workspace
from boostkit.training.trainer import Trainer, create_empty_model


class Step(NamedTuple):
    """The result of `boost_round`.

    Attributes:
        hypothesis: the fitted hypothesis, or None if it was no better than chance.
        alpha: its weight α; 0 without a hypothesis.
        error: its weighted error ε.
        z: the normalizer Z.
        weights: the next round's weights, which sum to 1; unchanged without a hypothesis.
    """

    hypothesis: Any
    alpha: float
    error: float
    z: float
    weights: Floats


class WeightsWithScores(np.ndarray):
    """Weights that keep D¹ and F, for algorithms whose next round the weights do not determine."""

    context: tuple[Floats, Floats2D] | None

    def __array_finalize__(self, source: Any) -> None:
        self.context = getattr(source, "context", None)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else super().__array_wrap__(array, context, False)


def attach_context(weights: Floats, context: tuple[Floats, Floats2D] | None) -> Floats:
    result = weights.view(WeightsWithScores)
    result.context = context
    return result


def boost_round(
    X: Any,
    y: Any = None,
    weights: Any = None,
    learner: str | WeakLearner = "stump",
    learning_rate: float = 1.0,
    seed: int = 0,
    *,
    algorithm: str = "discrete",
    loss: str | None = None,
    n_threads: int | None = None,
    **unknown_options: Never,
) -> Step:
    """Run one boosting round. No argument is changed.

    Args:
        X: a `Dataset`, or the training rows as in `fit`, which every call bins again.
        y: each row's label or regression target; None with a `Dataset`.
        weights: one boosting weight per row, at any scale; None for the initial weights. With more
            than two classes, the next weights may have shape (n, K), and can be passed back in that
            shape. Where the round also depends on the scores F, as for "logit", `Step.weights`
            carries them, and any other array starts from F = 0.
        learner: a registered name or a `WeakLearner`.
        learning_rate: multiplies α; in (0, 2].
        seed: the random seed, for learners that sample.
        algorithm, loss, n_threads: as in `fit`.

    Returns:
        The hypothesis, α, ε, Z and the next weights.
    """
    reject_unknown_options(unknown_options, boost_round)
    parameters = validate_parameters(learner, algorithm, learning_rate, loss)
    validate_schedule(1, seed, None, None)
    validate_shape(shape := np.shape(X))
    distribution = _normalize_weights(weights, shape[0])
    table, targets, row_index = _prepare_rows(X, y, distribution, parameters.is_regression)
    parameters.check_algorithm_supported(targets.n_classes, targets.is_multi_label)
    initial_model = create_empty_model(table.schema, targets, *parameters)
    needs_scores = _depends_on_scores(initial_model.algorithm_spec)
    context = getattr(weights, "context", None) if needs_scores else None
    if needs_scores and distribution is not None:
        row_weights = (distribution.sum(axis=1) if context is None else context[0])[row_index]
        if context is None or len(row_weights) < np.count_nonzero(context[0]):
            row_weights = normalize_weights(row_weights, row_weights.sum())
        targets = targets._replace(initial_weights=row_weights)
    is_by_class = (
        initial_model.ensemble.n_outputs > 1 and initial_model.algorithm_spec.goal != Goal.CLASS
    )
    # A weight per row is divided among the classes as in the initial state.
    has_weights = distribution is not None and (distribution.shape[1] > 1) == is_by_class
    has_weights &= context is not None or not needs_scores
    with create_thread_pool(n_threads, table.n_stored) as team:
        workspace = acquire_workspace(initial_model, table, targets, team, has_weights)
        state = workspace.state
        # Histograms are updated instead of rebuilt if the weights are those of the previous round.
        state.task.rescaled &= np.array_equal(np.ravel(weights), state.weights.ravel())
        if context is not None:
            state.scores[:] = context[1][row_index]
            state.max_abs_score = np.abs(state.scores).max()
            initial_model.algorithm_spec.recompute_weights(state)
        if distribution is not None:
            selected = distribution[row_index]
            is_subset = len(selected) < len(distribution)
            _set_weights(state, selected / selected.sum() if is_subset else selected)
        ensemble, history = Trainer(initial_model, state, workspace.learner, int(seed)).run_batch(1)
    next_weights = _expand_rows(state.weights, row_index, shape[0])
    next_weights = next_weights[:, 0] if next_weights.shape[1] == 1 else next_weights
    if needs_scores:
        initial_weights = _expand_rows(targets.initial_weights, row_index, shape[0])
        scores = _expand_rows(state.scores, row_index, shape[0])
        next_weights = attach_context(next_weights, (initial_weights, scores))
    if not len(history):
        return Step(None, 0.0, initial_model.algorithm_spec.compute_error(state), 1.0, next_weights)
    release_workspace(table, workspace)
    alpha, error, z = float(ensemble.alphas[0]), float(history.error[0]), float(history.z[0])
    return Step(build_hypothesis(ensemble, workspace), alpha, error, z, next_weights)


def _depends_on_scores(algorithm: Algorithm) -> bool:
    """Return whether a round needs more than D, which for the exponential loss is all its state."""
    return algorithm.is_regression or algorithm.compute_row_losses is not None


def _prepare_rows(
    X: Any, y: Any, distribution: Floats2D | None, regression: bool
) -> tuple[Any, Targets, Any]:
    """Return the table and the targets of the rows with positive weight, and their index in X."""
    # As in `fit`, boosting weights are not counts of rows: they affect neither the bins, the
    # categories nor `min_samples_leaf`.
    has_weight = None if distribution is None or distribution.all() else distribution.any(axis=1)
    is_dataset = isinstance(X, Dataset)
    rows = prepare_training_rows(
        X, y, None if is_dataset else has_weight, None, regression=regression
    )
    row_index: Any = rows.targets.weighted_rows
    if is_dataset and has_weight is not None and not (row_mask := has_weight[row_index]).all():
        if not row_mask.any():
            raise ValueError("weights is zero for every row whose sample_weight is positive")
        rows, row_index = rows.select_rows(row_mask), np.arange(len(X))[row_index][row_mask]
    return *rows, row_index


def _expand_rows(values: Any, row_index: Any, n_rows: int) -> Any:
    """Return a copy of `values` with zeros for the rows that `row_index` omits."""
    if len(values) == n_rows:
        return values.copy()
    expanded = np.zeros((n_rows, *values.shape[1:]))
    expanded[row_index] = values
    return expanded


def _normalize_weights(weights: Any, n_rows: int) -> Floats2D | None:
    """Validate `weights`, and return them with a sum of 1 and shape (n, 1) or (n, K)."""
    if weights is None or n_rows == 0:
        return None
    shape = np.shape(weights)
    is_by_class = len(shape) == 2 and shape[0] == n_rows and shape[1] > 1
    if type(weights) is np.ndarray and weights.dtype == np.float64 and weights.ndim <= 2:
        # The weights of a previous round need no conversion.
        total = weights.sum() if shape[:1] == (n_rows,) else 0.0
        if 0.5 < total < 2.0 and weights.min() >= 0.0:
            return weights.reshape(n_rows, -1) / total
    flat, size = (np.ravel(weights), np.size(weights)) if is_by_class else (weights, n_rows)
    counts = validate_sample_weight(flat, size, "weights")[0]
    return counts.reshape(n_rows, -1) / counts.sum()


def _set_weights(state: BoostingState, weights: Floats2D) -> None:
    """Overwrite `state.weights`. A single weight per row keeps the row's class proportions."""
    n_columns = state.weights.shape[1]
    if weights.shape[1] not in (1, n_columns):
        raise ValueError(f"weights has {weights.shape[1]} columns; y needs {n_columns}")
    if weights.shape[1] < n_columns:
        weights = weights * (state.weights / state.weights.sum(axis=1, keepdims=True))
    np.maximum(weights, MIN_WEIGHT, out=state.weights)
