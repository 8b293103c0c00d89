"""A model's hypotheses and their weights α, as packed trees or as learner-defined params."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from boostkit.contract.weak_learner import WeakLearner
from boostkit.data.schema import Schema
from boostkit.data.table import Table
from boostkit.inputs.conversion import prepare_prediction_data
from boostkit.inputs.small_batch import convert_small_batch
from boostkit.learners.adapters import validate_outputs, wrap_learner_errors
from boostkit.prediction import predict_parallel
from boostkit.prediction.predict_small_batch import ArrayPredictor, create_array_predictor
from boostkit.prediction.predictor import EnsemblePredictor, create_predictor
from boostkit.prediction.ranked_median import OutputRanks, rank_outputs
from boostkit.prediction.staged_weighted_median import compute_staged_medians
from boostkit.runtime.array_types import Floats, Floats2D, Ints
from boostkit.trees import forest, nodes
from boostkit.trees.packed_tree import LEAF
from boostkit.trees.subset_recoding import align_defaults_with_missing

_MAX_BUFFERED_OUTPUTS = 1 << 22
_MIN_MEDIAN_ROUNDS = 64


def set_read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False)
class Ensemble(ABC):
    """Hypotheses and their weights. Every `matrix` comes from `prepare_prediction_data`."""

    schema: Schema
    n_outputs: int
    alphas: Floats

    @abstractmethod
    def build_hypotheses(self) -> tuple[Any, ...]: ...

    @abstractmethod
    def predict_outputs(
        self, table: Table, rounds: range, n_threads: int | None
    ) -> NDArray[np.float64]:
        """Return h(x), of shape (len(rounds), n_rows, n_outputs)."""

    @abstractmethod
    def truncate(self, n_rounds: int) -> Self: ...

    @abstractmethod
    def concatenate(self, others: list[Self]) -> Self: ...

    def convert_input(self, X: Any) -> Any:
        return prepare_prediction_data(X, self.schema)

    def predict_scores(self, matrix: Any, n_threads: int | None) -> Floats2D:
        scores = np.zeros((matrix.shape[0], self.n_outputs))
        for _ in self.iter_scores(matrix, n_threads, scores):
            pass
        return scores

    def iter_scores(
        self, matrix: Any, n_threads: int | None, scores: Floats2D | None = None
    ) -> Iterator[Floats2D]:
        """Add each round's α h(x) to `scores`, zeros by default, and yield that same array."""
        scores = np.zeros((matrix.shape[0], self.n_outputs)) if scores is None else scores
        for alpha, outputs in zip(self.alphas, self.iter_outputs(matrix, n_threads), strict=True):
            scores += alpha * outputs
            yield scores

    def iter_medians(self, matrix: Any, n_threads: int | None) -> Iterator[Floats2D]:
        """Yield the weighted median after each round, holding one block of rounds at a time."""
        n_rows, start = matrix.shape[0], 0
        while start < len(self.alphas):
            size = max(_MIN_MEDIAN_ROUNDS, min(3 * start, _MAX_BUFFERED_OUTPUTS // max(n_rows, 1)))
            stop = min(start + size, len(self.alphas))
            block = np.empty((stop - start, n_rows, 1))
            for rows, medians in self.truncate(stop).iter_median_chunks(matrix, n_threads):
                block[:, rows, 0] = medians[start:]
            yield from map(np.copy, block)
            start = stop

    def compute_max_abs_terms(self, matrix: Any) -> Floats:
        """Return each round's maximum |α h(x)|."""
        low, high = self.compute_output_range(matrix)
        return self.alphas * np.maximum(-low, high)

    def compute_output_range(self, matrix: Any) -> tuple[Floats, Floats]:
        """Return each round's minimum and maximum output: over leaves for trees, else over rows."""
        ranges = [(outputs.min(), outputs.max()) for outputs in self.iter_outputs(matrix, None)]
        low, high = np.reshape(ranges, (-1, 2)).T
        return low, high

    def iter_outputs(self, matrix: Any, n_threads: int | None) -> Iterator[Floats2D]:
        """Yield each round's h(x), of shape (n_rows, n_outputs)."""
        table = Table(matrix, self.schema)
        for rounds in self._iter_round_blocks(table.n_rows * self.n_outputs):
            yield from self.predict_outputs(table, rounds, n_threads)

    def _iter_round_blocks(self, size_per_round: int) -> Iterator[range]:
        rounds = range(len(self.alphas))
        step = max(1, _MAX_BUFFERED_OUTPUTS // max(size_per_round, 1))
        return (rounds[first : first + step] for first in rounds[::step])

    def iter_median_chunks(
        self, matrix: Any, n_threads: int | None
    ) -> Iterator[tuple[slice, Floats2D]]:
        """Yield a slice of rows and their staged weighted medians, of shape (n_rounds, n_rows)."""
        rounds = range(len(self.alphas))
        step = max(1, _MAX_BUFFERED_OUTPUTS // max(len(rounds), 1))
        for start in range(0, matrix.shape[0], step):
            rows = slice(start, start + step)
            outputs = self.predict_outputs(Table(matrix[rows], self.schema), rounds, n_threads)
            yield rows, compute_staged_medians(outputs[:, :, 0], self.alphas, n_threads)

    def predict_medians(self, matrix: Any, n_threads: int | None) -> Floats2D:
        """Return the weighted median of h(x), of shape (n_rows, 1). Requires at least one round."""
        medians = np.empty((matrix.shape[0], 1))
        for rows, staged in self.iter_median_chunks(matrix, n_threads):
            medians[rows, 0] = staged[-1]
        return medians

    def _concatenate_alphas(self, others: list[Self]) -> Floats:
        return set_read_only(np.concatenate([ensemble.alphas for ensemble in [self, *others]]))


@dataclass(frozen=True, eq=False)
class TreeEnsemble(Ensemble):
    """Round t's packed tree is params[starts[t] : starts[t + 1]]."""

    params: Floats
    starts: Ints

    @functools.cached_property
    def forest(self) -> forest.Forest:
        unpacked = forest.unpack_forest(self.params, self.starts, self.n_outputs)
        forest.validate_forest(unpacked, self.schema.n_columns)
        if self.schema.other_is_missing:
            return align_defaults_with_missing(unpacked, self.schema)
        return unpacked

    @functools.cached_property
    def predictor(self) -> EnsemblePredictor:
        merged = create_predictor(
            self.forest, self.alphas, self.schema.n_columns, merge_stumps=True
        )
        merged.is_multi_label = self.schema.is_multi_label
        return merged

    @functools.cached_property
    def array_predictor(self) -> ArrayPredictor:
        return create_array_predictor(self.predictor)

    @functools.cached_property
    def staged_predictor(self) -> EnsemblePredictor:
        return create_predictor(
            self.forest, np.ones_like(self.alphas), self.schema.n_columns, merge_stumps=False
        )

    @functools.cached_property
    def output_ranks(self) -> OutputRanks:
        return rank_outputs(self.staged_predictor, self.alphas)

    def build_hypotheses(self) -> tuple[Any, ...]:
        hypotheses = []
        for tree in range(len(self.alphas)):
            hypotheses.append(nodes.build_hypothesis(self.forest, tree, self.schema))
            vars(hypotheses[-1])["_ensemble"] = self._select_rounds(range(tree, tree + 1))
        return tuple(hypotheses)

    def predict_first_hypothesis(self, X: Any) -> NDArray[np.float64]:
        """The implementation of a hypothesis's `predict`."""
        outputs = next(self.iter_outputs(prepare_prediction_data(X, self.schema), 1))
        return outputs[:, 0] if self.n_outputs == 1 else outputs

    def predict_outputs(
        self, table: Table, rounds: range, n_threads: int | None
    ) -> NDArray[np.float64]:
        predictor = self._get_staged_predictor(rounds)
        return predict_parallel.predict_per_tree(predictor, table, n_threads)

    def convert_input(self, X: Any) -> Any:
        """Unlike another learner's `predict`, trees do not depend on the dtype or sparsity of X."""
        matrix = convert_small_batch(X, self.schema)
        return super().convert_input(X) if matrix is None else matrix

    def predict_scores(self, matrix: Any, n_threads: int | None) -> Floats2D:
        if (scores := self.array_predictor(matrix)) is not None:
            return scores.reshape(len(scores), self.n_outputs)
        return predict_parallel.predict_raw(self.predictor, Table(matrix, self.schema), n_threads)

    def iter_scores(
        self, matrix: Any, n_threads: int | None, scores: Floats2D | None = None
    ) -> Iterator[Floats2D]:
        """Buffer leaf codes, which are smaller than the outputs."""
        scores = np.zeros((matrix.shape[0], self.n_outputs)) if scores is None else scores
        table = Table(matrix, self.schema)
        for rounds in self._iter_round_blocks(table.n_rows):
            predictor = self._get_staged_predictor(rounds)
            codes = predict_parallel.predict_leaf_codes(predictor, table, n_threads)
            for tree, alpha in enumerate(self.alphas[rounds.start : rounds.stop].tolist()):
                predict_parallel.add_leaf_outputs(predictor, tree, codes[tree], alpha, scores)
                yield scores

    def _get_staged_predictor(self, rounds: range) -> EnsemblePredictor:
        selected = self if len(rounds) == len(self.alphas) else self._select_rounds(rounds)
        return selected.staged_predictor

    def predict_medians(self, matrix: Any, n_threads: int | None) -> Floats2D:
        table = Table(matrix, self.schema)
        return predict_parallel.predict_medians(
            self.staged_predictor, table, self.output_ranks, n_threads
        )

    def compute_output_range(self, matrix: Any) -> tuple[Floats, Floats]:
        trees = self.forest
        is_leaf = trees.column == LEAF
        rows, first = trees.child[is_leaf], forest.compute_offsets(is_leaf)[trees.roots[:-1]]
        low, high = trees.values.min(axis=1)[rows], trees.values.max(axis=1)[rows]
        return np.minimum.reduceat(low, first), np.maximum.reduceat(high, first)

    def truncate(self, n_rounds: int) -> Self:
        return self._select_rounds(range(n_rounds))

    def _select_rounds(self, rounds: range) -> Self:
        starts = self.starts[rounds.start : rounds.stop + 1]
        alphas = self.alphas[rounds.start : rounds.stop]
        params = self.params[starts[0] : starts[-1]]
        return replace(self, alphas=alphas, params=params, starts=starts - starts[0])

    def concatenate(self, others: list[Self]) -> Self:
        ensembles = [self, *others]
        params = np.concatenate([ensemble.params for ensemble in ensembles])
        starts = forest.compute_offsets(
            np.concatenate([np.diff(ensemble.starts) for ensemble in ensembles])
        )
        return replace(self, alphas=self._concatenate_alphas(others), params=params, starts=starts)


@dataclass(frozen=True, eq=False)
class GenericEnsemble(Ensemble):
    """Each round's params as the learner returned them; a tuple by class for one-vs-rest fits.

    `offsets` are added to the outputs of the first rounds, to move the baselines of averaged
    regression models into one round.
    """

    learner: WeakLearner
    params: tuple[Any, ...]
    offsets: tuple[float, ...] = ()

    def get_offset(self, round_index: int) -> float:
        return self.offsets[round_index] if round_index < len(self.offsets) else 0.0

    def build_hypotheses(self) -> tuple[Any, ...]:
        return self.params

    def predict_outputs(
        self, table: Table, rounds: range, n_threads: int | None
    ) -> NDArray[np.float64]:
        learner, n_rows = self.learner, table.n_rows
        assert learner.predict is not None
        data = table.to_dense() if learner.prepare is None else table
        n_fits = self.n_outputs if learner.per_class else 1
        outputs = np.empty((len(rounds), n_rows, n_fits, self.n_outputs // n_fits))
        for index, round_index in enumerate(rounds if n_rows else ()):
            fits = self.params[round_index] if n_fits > 1 else [self.params[round_index]]
            for fit, params in enumerate(fits):
                with wrap_learner_errors(learner, "in predict"):
                    predictions = learner.predict(params, data)
                outputs[index, :, fit] = validate_outputs(
                    learner, predictions, (n_rows, outputs.shape[3])
                )
            if offset := self.get_offset(round_index):
                outputs[index] += offset
        if not np.isfinite(outputs).all():
            raise learner.create_error("must predict finite numbers, but gave NaN or infinity")
        return outputs.reshape(len(rounds), n_rows, self.n_outputs)

    def truncate(self, n_rounds: int) -> Self:
        params, offsets = self.params[:n_rounds], self.offsets[:n_rounds]
        return replace(self, alphas=self.alphas[:n_rounds], params=params, offsets=offsets)

    def concatenate(self, others: list[Self]) -> Self:
        params = tuple(entry for ensemble in [self, *others] for entry in ensemble.params)
        return replace(self, alphas=self._concatenate_alphas(others), params=params)
