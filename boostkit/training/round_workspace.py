"""Reuse a built-in learner's buffers between the calls of `boost_round` on one `Dataset`."""

import weakref
from typing import Any, NamedTuple

import numpy as np

from boostkit.core.state import BoostingState
from boostkit.data.table import Table
from boostkit.data.targets import Targets
from boostkit.learners.adapters import BoundLearner, bind_learner
from boostkit.learners.builtin import TreeSettings
from boostkit.model.ensemble import Ensemble, TreeEnsemble
from boostkit.model.model import Model
from boostkit.runtime.thread_pool import Team
from boostkit.trees import packed_tree as layout
from boostkit.trees.forest import Forest


class RoundWorkspace(NamedTuple):
    """The state and the bound learner of a round. `key` is None if they cannot be reused."""

    key: tuple[Any, ...] | None
    targets: Targets
    state: BoostingState
    learner: BoundLearner


# A call removes the entry while it runs, so no two threads use one workspace.
_idle_workspaces: weakref.WeakKeyDictionary[Table, RoundWorkspace] = weakref.WeakKeyDictionary()


def acquire_workspace(
    model: Model, table: Table, targets: Targets, team: Team, has_weights: bool
) -> RoundWorkspace:
    """Return a workspace for one round of `model`.

    Args:
        model: an empty model with the round's options.
        table, targets: the training rows.
        team: the thread pool.
        has_weights: whether the caller sets the weights and, where they matter, the scores.
            Otherwise the round needs a new initial state.
    """
    settings, key = model.learner.prepare, None
    # Other learners may keep state between rounds, and `monotone` may be a mutable object.
    if type(settings) is TreeSettings and settings.monotone is None and not settings.max_thresholds:
        key = model.learner.fit, settings, model.algorithm_spec, model.loss, team.size
    idle = _idle_workspaces.pop(table, None)
    if has_weights and idle and idle.key == key and _have_equal_weights(idle.targets, targets):
        state = idle.state
        state.task.team, state.learning_rate, state.scores[:] = team, model.learning_rate, 0.0
        state.log_of_loss = state.max_abs_score = state.min_weight_growth = 0.0
        return idle
    state = model.restore_state(table.matrix, targets, team)
    return RoundWorkspace(key, targets, state, bind_learner(model.learner, table, state.task))


def release_workspace(table: Table, workspace: RoundWorkspace) -> None:
    if workspace.key is not None and not workspace.state.stop_reason:
        _idle_workspaces[table] = workspace


def _have_equal_weights(first: Targets, second: Targets) -> bool:
    return first is second or np.array_equal(first.initial_weights, second.initial_weights)


def build_hypothesis(ensemble: Ensemble, workspace: RoundWorkspace) -> Any:
    """Return the only hypothesis of `ensemble`.

    `unpack_forest` is vectorized over many trees, and for one it takes longer than the round.
    """
    if workspace.key is not None and not ensemble.schema.categories:
        assert isinstance(ensemble, TreeEnsemble)
        n_nodes, empty = int(ensemble.params[0]), np.empty(0, np.int64)
        value_offset = layout.HEADER_SIZE + layout.NODE_SIZE * n_nodes
        nodes = ensemble.params[layout.HEADER_SIZE : value_offset].reshape(n_nodes, -1).T
        vars(ensemble)["forest"] = Forest(
            roots=np.array([0, n_nodes]),
            column=nodes[layout.COLUMN].astype(np.int64),
            threshold=nodes[layout.THRESHOLD],
            missing_left=nodes[layout.MISSING_LEFT] != 0,
            child=nodes[layout.CHILD].astype(np.int64),
            cover=nodes[layout.COVER],
            extra=np.full(n_nodes, -1),
            values=ensemble.params[value_offset:].reshape(-1, ensemble.n_outputs),
            subset_default_left=np.empty(0, np.bool_),
            subset_starts=empty,
            subset_codes=empty,
            term_starts=empty,
            terms=np.empty((0, 3)),
        )
    return ensemble.build_hypotheses()[0]
