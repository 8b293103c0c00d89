"""The result of `trace`, and its text, HTML and data frame forms."""

import html
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boostkit.data.formatting import (
    abbreviate_categories,
    format_categories,
    format_table,
    format_thresholds,
)
from boostkit.data.schema import Schema
from boostkit.explain.scorecard_format import TextTable, format_html
from boostkit.model.model import Model
from boostkit.runtime.array_types import Floats
from boostkit.trees.nodes import Constant, Stump

_MAX_EXPANDED_CANDIDATES = 12
type _Columns = dict[str, NDArray[Any]]


class CandidateHypothesis(NamedTuple):
    """A hypothesis that a round could have selected.

    Attributes:
        hypothesis: A stump with the polarity of lower error, or a constant.
        error: Its weighted error.
    """

    hypothesis: Stump | Constant
    error: float


class TracedRound(NamedTuple):
    """One round of a `Trace`.

    Attributes:
        candidates: One candidate per split, then the constant hypothesis.
        hypothesis: The selected hypothesis.
        error: Its weighted error ε.
        alpha: Its coefficient α.
        z: The normalizer Z of the weight update.
        weights: The row weights after the update.
    """

    candidates: tuple[CandidateHypothesis, ...]
    hypothesis: Stump | Constant
    error: float
    alpha: float
    z: float
    weights: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Sequence[TracedRound]):
    """A sequence of `TracedRound` that prints as a worked example.

    Attributes:
        rounds: The traced rounds, in order.
        model: The fitted model.
        has_missing: Whether X has missing values.
        schema: The training schema, which also has the categories that the model has pruned.
        has_other: By column, whether X has values that are not among its categories.
        labels: Each row's label in y.
        scores: Each row's final F(x).
        predictions: Each row's final predicted label.
    """

    rounds: tuple[TracedRound, ...]
    model: Model
    has_missing: bool
    schema: Schema
    has_other: tuple[bool, ...]
    labels: NDArray[Any]
    scores: Floats
    predictions: NDArray[Any]

    def __len__(self) -> int:
        return len(self.rounds)

    def __getitem__(self, index: Any) -> Any:
        return self.rounds[index]

    def __repr__(self) -> str:
        sections = [self._format_legend()]
        for index, traced in enumerate(self.rounds):
            lines = [
                *format_table(self._format_candidates(traced), 1).splitlines(),
                *self._format_choice(index),
                *textwrap.wrap(" ".join(["weights:", *(f"{w:.5f}" for w in traced.weights)]), 94),
            ]
            sections.append("\n  ".join([f"Round {index + 1}", *lines]))
        sections.append(f"Stopped: {self.model.stop_reason}")
        table = format_table(_format_columns(self._get_predictions()), 0)
        return "\n\n".join([*sections, "\n".join(self._format_formula()), table])

    def _repr_html_(self) -> str:
        parts = [_format_paragraph([self._format_legend()])]
        for index, traced in enumerate(self.rounds):
            table = format_html([TextTable("", self._format_candidates(traced), 1)])
            is_open = " open" * (len(traced.candidates) <= _MAX_EXPANDED_CANDIDATES)
            parts += [
                f"<h4>Round {index + 1}</h4>",
                f"<details{is_open}><summary>{len(traced.candidates):,} candidates</summary>",
                f"{table}</details>",
                _format_paragraph(self._format_choice(index)),
            ]
        parts += [
            f"<h4>Stopped: {html.escape(self.model.stop_reason)}</h4>",
            _format_paragraph(self._format_formula()),
            format_html([TextTable("", _format_columns(self._get_row_columns()), 0)]),
        ]
        # These CSS classes stop MathJax from typesetting "$5 to $10" in a notebook.
        return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])

    def to_frame(self, backend: Any = "pandas", *, table: str = "rounds") -> Any:
        """Convert one table of the trace to a data frame.

        Args:
            backend: "pandas", "polars" or "pyarrow".
            table: "rounds", "candidates" or "rows".

        Returns:
            For "rounds", the columns `round`, `rule`, `error`, `alpha`, `z` and `train_error`. For
                "candidates", `round`, `rule` and `error`. For "rows", `row`, `label`, `weight_<t>`
                after each round t, `score` and `prediction`. A rule is the condition for +1.
        """
        import narwhals

        builders = {
            "rounds": self._get_round_columns,
            "candidates": self._get_candidate_columns,
            "rows": self._get_row_columns,
        }
        if table not in builders:
            raise ValueError(f"table must be one of {', '.join(builders)}, not {table!r}")
        columns = {
            name: values.tolist() if values.dtype.kind in "OU" else values.copy()
            for name, values in builders[table]().items()
        }
        return narwhals.from_dict(columns, backend=backend).to_native()

    def _get_round_columns(self) -> _Columns:
        history, schema = self.model.history, self.model.schema
        return {
            "round": np.arange(1, len(self) + 1),
            "rule": np.array([self._format_rule(r.hypothesis, schema) for r in self.rounds], str),
            "error": history.error,
            "alpha": self.model.alphas,
            "z": history.z,
            "train_error": history.train_error,
        }

    def _get_candidate_columns(self) -> _Columns:
        candidates = [candidate for traced in self.rounds for candidate in traced.candidates]
        counts = np.array([len(traced.candidates) for traced in self.rounds], np.int64)
        return {
            "round": np.repeat(np.arange(1, len(self) + 1), counts),
            "rule": np.array([self._format_rule(h, self.schema) for h, _ in candidates], object),
            "error": np.array([error for _, error in candidates]),
        }

    def _get_row_columns(self) -> _Columns:
        weights = {f"weight_{t}": traced.weights for t, traced in enumerate(self.rounds, 1)}
        return self._get_predictions(**weights)

    def _get_predictions(self, **weights: Floats) -> _Columns:
        inputs = {"row": np.arange(len(self.labels)), "label": self.labels}
        return inputs | weights | {"score": self.scores, "prediction": self.predictions}

    def _format_legend(self) -> str:
        assert self.model.classes is not None
        return "+1 is {1!r} and -1 is {0!r}.".format(*self.model.classes.tolist())

    def _format_candidates(self, traced: TracedRound) -> list[list[str]]:
        rows = [
            [self._format_rule(hypothesis, self.schema), f"{error:.5f}"]
            for hypothesis, error in traced.candidates
        ]
        return [["votes +1 where", "error"], *rows]

    def _format_choice(self, index: int) -> list[str]:
        traced = self.rounds[index]
        return [
            f"chosen: {self._format_rule(traced.hypothesis, self.model.schema)}",
            f"ε = {traced.error:.5f}, α = {traced.alpha:.5f}, Z = {traced.z:.5f}, "
            f"training error = {self.model.history.train_error[index]:.5f}",
        ]

    def _format_formula(self) -> list[str]:
        terms = [
            f"{traced.alpha:.5f} · [{self._format_rule(traced.hypothesis, self.model.schema)}]"
            for traced in self.rounds
        ]
        first, *rest = terms or ["0"]
        note = "where [rule] is +1 if the rule holds, else -1. A score F(x) > 0 predicts +1."
        return [f"F(x) = {first}", *(f"     + {term}" for term in rest), note]

    def _format_rule(self, hypothesis: Any, schema: Schema) -> str:
        """Format the condition for a vote of +1. `hypothesis` refers to `schema`'s categories."""
        if isinstance(hypothesis, Constant):
            return "always" if hypothesis.value == 1 else "never"
        feature, is_left = hypothesis.feature, hypothesis.left > 0
        name, operator = schema.names[feature], "<=" if is_left else ">"
        if feature in schema.ordered:
            rule = f"{operator} {format_categories(hypothesis.categories[-1:])}"
        elif hypothesis.categories is not None:
            takes_other = hypothesis.other_left == is_left
            sides = dict.fromkeys(schema.categories[feature], not is_left)
            sides |= dict.fromkeys(hypothesis.categories, is_left)
            categories = [
                value for value in self.schema.categories[feature] if sides.get(value, takes_other)
            ]
            rule = f"in ({abbreviate_categories(categories)})"
            rule += " or other" if takes_other and self.has_other[feature] else ""
        elif hypothesis.threshold == math.inf:
            return f"{name} is {'present' if is_left else 'missing'}"
        else:
            labels = format_thresholds([hypothesis.threshold], schema.temporal.get(feature))
            rule = f"{operator} {labels[0]}"
        takes_missing = self.has_missing and hypothesis.missing_left == is_left
        return f"{name} {rule}{' or missing' if takes_missing else ''}"


def _format_columns(columns: _Columns) -> list[list[str]]:
    """Return the header and the rows, with scores and weights rounded."""
    cells = (
        [
            f"{value:z.5f}" if name.startswith(("score", "weight")) else str(value)
            for value in values
        ]
        for name, values in columns.items()
    )
    return [list(columns), *map(list, zip(*cells, strict=True))]


def _format_paragraph(lines: list[str]) -> str:
    return f'<p style="white-space:pre-wrap">{html.escape("\n".join(lines))}</p>'
