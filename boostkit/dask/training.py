"""Data-parallel training: each worker runs the boosting loop on its shard, with allreduce."""

import math
from dataclasses import dataclass, replace

import numpy as np

from boostkit.dask.allreduce import CommunicationStatistics, TreeAllReduce
from boostkit.dask.shard import Shard
from boostkit.data.bin_indices import BinIndices
from boostkit.data.binned_dataset import build_binned_dataset
from boostkit.data.duplicate_rows import Hashes, hash_shard_rows
from boostkit.data.table import Table
from boostkit.data.targets import Targets
from boostkit.learners.adapters import bind_learner
from boostkit.learners.builtin import TreeSettings
from boostkit.learners.registry import make_learner
from boostkit.model.ensemble import Ensemble, TreeEnsemble
from boostkit.model.history import History
from boostkit.model.model import Model
from boostkit.runtime.array_types import Flags
from boostkit.runtime.limits import MAX_CLUSTER_LEAVES
from boostkit.runtime.thread_pool import Team, create_thread_pool
from boostkit.training.evaluation import create_evaluator
from boostkit.training.platt_scaling import calibrate_on_holdout
from boostkit.training.trainer import Trainer
from boostkit.trees.packed_tree import LEAF

Batch = tuple[Ensemble, History]


@dataclass(frozen=True)
class Schedule:
    n_rounds: int
    early_stopping: int | None
    seed: int
    n_threads: int | None


def train(
    shard: Shard,
    communicator: TreeAllReduce,
    initial_model: Model,
    schedule: Schedule,
    new_batches: list[Batch],
) -> Model:
    """Continue training from `initial_model`, appending each round to `new_batches`."""
    # An unpickled learner has no compiled code, so create it again.
    learner = make_learner(initial_model.learner.name, **initial_model.learner.options)
    shard.allreduce_bin_statistics(communicator)
    ignored = shard.find_constant_columns() | dict(initial_model.schema.ignored)
    ensemble = replace(
        initial_model.ensemble, schema=replace(initial_model.schema, ignored=ignored)
    )
    initial_model = replace(
        initial_model, ensemble=ensemble, learner=learner, n_threads=schedule.n_threads
    )
    with create_thread_pool(schedule.n_threads, shard.rows.matrix.size * schedule.n_rounds) as team:
        communicator.attach(team)
        targets = shard.binning_spec.train_reader.create_targets(shard.rows)
        if compute_baseline := initial_model.algorithm_spec.compute_baseline:
            initial_model = replace(initial_model, baseline=compute_baseline(targets, team))
        trainer = _create_trainer(
            initial_model, shard, shard.bin_indices, targets, schedule.seed, team
        )
        trainer.new_batches, communicator.traffic = new_batches, CommunicationStatistics()
        if (reader := shard.binning_spec.eval_reader) is not None:
            eval_rows = shard.eval_data.matrix, reader.create_targets(shard.eval_data)
            # Evaluate from round 0, because the best round may precede a worker failure.
            evaluator = create_evaluator(
                initial_model[:0], *eval_rows, schedule.early_stopping, team
            )
            evaluator.update(initial_model.ensemble, initial_model.history)
            return evaluator.finalize_model(trainer.run(schedule.n_rounds, [evaluator]))
        model = trainer.run(schedule.n_rounds)
        del trainer

        def fit_rows(row_mask: Flags, n_rounds: int) -> Model:
            rows = shard.select_bin_indices(row_mask), targets.select_rows(row_mask, team)
            return _create_trainer(model[:0], shard, *rows, schedule.seed, team).run(n_rounds)

        def hash_rows() -> Hashes | None:
            chunks = (chunk for _, chunk in shard.iter_decoded_rows())
            return hash_shard_rows(chunks, targets, shard.decode_rows)

        return calibrate_on_holdout(
            model, targets, fit_rows, shard.decode_rows, hash_rows, schedule.seed, team
        )


def _create_trainer(
    model: Model, shard: Shard, bin_indices: BinIndices, targets: Targets, seed: int, team: Team
) -> _SynchronousTrainer:
    table = Table(shard.binning_spec.train_reader.create_empty_data().matrix, model.schema)
    state = model.restore_state(table.matrix, targets, team, shard.iter_decoded_rows())
    assert isinstance(model.ensemble, TreeEnsemble)
    grower = _get_tree_settings(model).create_grower(
        build_binned_dataset(table, bin_indices, False, team),
        state.task,
        model.ensemble.forest if model.n_rounds else None,
    )
    learner = bind_learner(replace(model.learner, prepare=lambda *_: grower), table, state.task)
    trainer = _SynchronousTrainer(model, state, learner, seed)
    trainer.new_batches, trainer.settings = [], _get_tree_settings(model)
    return trainer


def _get_tree_settings(model: Model) -> TreeSettings:
    assert isinstance(model.learner.prepare, TreeSettings)
    return model.learner.prepare


class _SynchronousTrainer(Trainer):
    """Runs one round per batch: time-based batch sizes would desynchronize the ranks."""

    new_batches: list[Batch]
    settings: TreeSettings

    def run_batch(self, n_rounds: int) -> Batch:
        batch = super().run_batch(1)
        _check_leaf_limit(batch[0], self.settings)
        # Omit the final round, so that recovery never resumes a model that has stopped.
        if not self.stop_reason:
            self.new_batches.append(batch)
        return batch


def _check_leaf_limit(tree: Ensemble, settings: TreeSettings) -> None:
    """Raise if MAX_CLUSTER_LEAVES, rather than the user's options, limited the tree."""
    assert isinstance(tree, TreeEnsemble)
    if min(settings.max_leaves or math.inf, 2**settings.max_depth) <= MAX_CLUSTER_LEAVES:
        return
    if np.count_nonzero(tree.forest.column == LEAF) >= MAX_CLUSTER_LEAVES:
        raise ValueError(
            f"a tree reached {MAX_CLUSTER_LEAVES:,} leaves, the most that boostkit.dask can grow; "
            f"set max_leaves to {MAX_CLUSTER_LEAVES:,} or less, or lower max_depth"
        )
