"""Held-out rows, and their scores after each round: of one model, or pooled over several folds."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boostkit.data.table import Table
from boostkit.data.targets import Targets
from boostkit.model.ensemble import Ensemble, TreeEnsemble
from boostkit.model.model import Model
from boostkit.prediction.packed_traversal import RunningScores, add_rounds, create_running_scores
from boostkit.runtime.array_types import Floats2D, Ints
from boostkit.runtime.thread_pool import Team
from boostkit.trees.forest import compute_offsets
from boostkit.trees.packed_tree import NODE_SIZE


class HeldOutRows:
    """Rows with running scores. The model of fold f scores `fold_starts[f] : fold_starts[f + 1]`.

    Methods take one ensemble per fold. A fold with fewer rounds keeps its last scores.
    """

    def __init__(
        self,
        model: Model,
        matrix: Any,
        targets: Targets,
        team: Team,
        fold_starts: Ints | None = None,
    ) -> None:
        n_rows = matrix.shape[0]
        fold_starts = np.array([0, n_rows]) if fold_starts is None else fold_starts
        self.matrix, self.targets, self.team = matrix, targets, team
        self.folds = list(itertools.starmap(slice, itertools.pairwise(fold_starts.tolist())))
        self.scores = np.zeros((n_rows, model.ensemble.n_outputs))
        self._n_threads, self._is_additive = model.n_threads, model.is_additive
        self._running_scores = None
        if self._is_additive and isinstance(model.ensemble, TreeEnsemble):
            table = Table(matrix, model.schema)
            self._running_scores = create_running_scores(table, fold_starts, self.scores, team)

    def load_trees(self, ensembles: Sequence[Ensemble]) -> RunningScores | None:
        """Return the job that adds these rounds in compiled code; None if it cannot."""
        if (job := self._running_scores) is None:
            return None
        trees = [ensemble for ensemble in ensembles if isinstance(ensemble, TreeEnsemble)]
        shape = len(trees), count_rounds(trees)
        starts, alphas = np.zeros(shape, np.int64), np.zeros(shape)
        offsets = compute_offsets(np.array([len(ensemble.params) for ensemble in trees]))
        for fold, ensemble in enumerate(trees):
            starts[fold, : len(ensemble.alphas)] = offsets[fold] + ensemble.starts[:-1]
            alphas[fold, : len(ensemble.alphas)] = ensemble.alphas
        job.params = np.concatenate([ensemble.params for ensemble in trees])
        job.starts, job.alphas, job.team = starts, alphas, self.team
        mean_nodes = len(job.params) // (NODE_SIZE * max(alphas.size, 1))
        job.cost_per_round = self.scores.size * int(mean_nodes).bit_length()
        return job

    def iter_scores(
        self, ensembles: Sequence[Ensemble], rounds: Iterable[int]
    ) -> Iterator[Floats2D]:
        """Add `ensembles` to `scores`, and yield it after each of these increasing round counts.

        A weighted median is not a running sum, so its ensembles must start at the first round.
        """
        job = self.load_trees(ensembles)
        stages = (
            [] if job else list(map(self._iter_fold_scores, ensembles, self.folds, strict=True))
        )
        for start, stop in itertools.pairwise(itertools.chain([0], rounds)):
            if job is not None:
                add_rounds(job, start, stop)
            for fold_stages in stages:
                for _ in itertools.islice(fold_stages, stop - start):
                    pass
            yield self.scores

    def replay_scores(self, ensembles: Sequence[Ensemble], rounds: Ints) -> Iterator[Floats2D]:
        """Reset `scores`, and yield those of whole models after each of these round counts."""
        self.scores[:] = 0.0
        return self.iter_scores(ensembles, rounds.tolist())

    def remove_rounds(self, ensembles: Sequence[Ensemble], first_round: int) -> None:
        """Subtract the rounds from the index `first_round` on, which is faster than a replay."""
        negated = [
            replace(each, alphas=-each.alphas * (np.arange(len(each.alphas)) >= first_round))
            for each in ensembles
        ]
        next(self.iter_scores(negated, [count_rounds(ensembles)]))

    def compute_scores(self, models: Sequence[Model]) -> Floats2D:
        """Return the scores of each fold's whole model."""
        pairs = zip(models, self.folds, strict=True)
        return np.concatenate([model._predict_scores(self.matrix[rows]) for model, rows in pairs])

    def _iter_fold_scores(self, ensemble: Ensemble, rows: slice) -> Iterator[Any]:
        if self._is_additive:
            yield from ensemble.iter_scores(self.matrix[rows], self._n_threads, self.scores[rows])
            return
        for medians in ensemble.iter_medians(self.matrix[rows], self._n_threads):
            self.scores[rows] = medians
            yield medians


def count_rounds(ensembles: Sequence[Ensemble]) -> int:
    return max(len(ensemble.alphas) for ensemble in ensembles)
