"""Reason codes: the rules that cost a row the most points, against the best rule of each table."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from boostkit.explain.scorecard_terms import Term, find_cells, get_cell_points

_MAX_CHUNK_ENTRIES = 1 << 22


class ReasonCode(NamedTuple):
    """A rule that lowers a row's score.

    Attributes:
        column: The key of the rule's table in `Scorecard.columns` or `Scorecard.pairs`.
        rule: The text of the rule or, in a two-way table, of its two rules.
        points_lost: The distance from the points of the table's best rule; above 0.
    """

    column: str | tuple[str, ...]
    rule: str | tuple[str, ...]
    points_lost: float


def find_reason_codes(
    terms: Sequence[Term], matrix: Any, n_reasons: int, output: int, sign: int
) -> list[list[ReasonCode]]:
    """Rank each row's rules by their loss of `sign` · points. Ties go to the earlier term."""
    n_rows = matrix.shape[0]
    if not terms:
        return [[] for _ in range(n_rows)]
    points = [sign * get_cell_points(term)[:, output] for term in terms]
    losses = np.concatenate([values.max() - values for values in points])
    offsets = np.cumsum([0, *map(len, points)])

    @functools.cache
    def create_reason(cell: int) -> ReasonCode:
        index = int(np.searchsorted(offsets, cell, side="right")) - 1
        axes, shape = terms[index].axes, terms[index].points.shape[:-1]
        rule_indices = np.unravel_index(cell - offsets[index], shape)
        rules = tuple(axis.rules[i] for axis, i in zip(axes, rule_indices, strict=True))
        if len(axes) == 1:
            return ReasonCode(axes[0].name, rules[0], losses[cell].item())
        return ReasonCode(tuple(axis.name for axis in axes), rules, losses[cell].item())

    reasons, step = [], 1 + _MAX_CHUNK_ENTRIES // len(terms)
    for start in range(0, n_rows, step):
        chunk = matrix[start : start + step]
        cells = np.column_stack([find_cells(term, chunk) for term in terms]) + offsets[:-1]
        order = np.argsort(-losses[cells], axis=1, kind="stable")[:, :n_reasons]
        cells = np.take_along_axis(cells, order, axis=1)
        rows = np.where(losses[cells] > 0, cells, -1).tolist()
        reasons += [[create_reason(cell) for cell in row if cell >= 0] for row in rows]
    return reasons
