"""The ensemble of a blend whose hypotheses come from an opaque learner and from other learners."""

import functools
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from boostkit.data.table import Table
from boostkit.model.ensemble import Ensemble
from boostkit.runtime.array_types import Floats, Floats2D, Ints


@dataclass(frozen=True, eq=False)
class MixedEnsemble(Ensemble):
    """Round t is the next hypothesis of parts[part_indices[t]]. `alphas` overrides the parts' α."""

    parts: tuple[Ensemble, ...]
    part_indices: Ints

    @functools.cached_property
    def weighted_parts(self) -> list[tuple[Ensemble, Ints]]:
        """Each part that has hypotheses, with this ensemble's α, and its round indices."""
        rounds = (np.flatnonzero(self.part_indices == index) for index in range(len(self.parts)))
        return [
            (replace(part, alphas=self.alphas[indices]), indices)
            for part, indices in zip(self.parts, rounds, strict=True)
            if len(indices)
        ]

    def build_hypotheses(self) -> tuple[Any, ...]:
        iterators = [iter(part.build_hypotheses()) for part in self.parts]
        return tuple(next(iterators[index]) for index in self.part_indices.tolist())

    def predict_outputs(
        self, table: Table, rounds: range, n_threads: int | None
    ) -> NDArray[np.float64]:
        outputs = np.empty((len(rounds), table.n_rows, self.n_outputs))
        for part, indices in self.weighted_parts:
            start, stop = np.searchsorted(indices, [rounds.start, rounds.stop]).tolist()
            if start < stop:
                outputs[indices[start:stop] - rounds.start] = part.predict_outputs(
                    table, range(start, stop), n_threads
                )
        return outputs

    def predict_scores(self, matrix: Any, n_threads: int | None) -> Floats2D:
        scores = np.zeros((matrix.shape[0], self.n_outputs))
        for part, _ in self.weighted_parts:
            scores += part.predict_scores(matrix, n_threads)
        return scores

    def compute_output_range(self, matrix: Any) -> tuple[Floats, Floats]:
        low, high = np.empty((2, len(self.alphas)))
        for part, indices in self.weighted_parts:
            low[indices], high[indices] = part.compute_output_range(matrix)
        return low, high

    def truncate(self, n_rounds: int) -> Self:
        indices = self.part_indices[:n_rounds]
        counts = np.bincount(indices, minlength=len(self.parts)).tolist()
        parts = tuple(part.truncate(count) for part, count in zip(self.parts, counts, strict=True))
        return replace(self, alphas=self.alphas[:n_rounds], parts=parts, part_indices=indices)

    def concatenate(self, others: list[Self]) -> Self:
        parts, indices = self.parts, [self.part_indices]
        for other in others:
            indices.append(other.part_indices + len(parts))
            parts += other.parts
        alphas = self._concatenate_alphas(others)
        return replace(self, alphas=alphas, parts=parts, part_indices=np.concatenate(indices))
