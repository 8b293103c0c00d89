"""Labels and probabilities in SQL, from the expressions for F."""

import datetime
from decimal import Decimal
from typing import Any

import numpy as np

from boostkit.core.calibration import MIN_LOGIT_GAP
from boostkit.core.link_functions import SIGMOID_TAIL
from boostkit.export.links import MAX_EXPONENT, Link
from boostkit.export.sql_dialects import Dialect, DuckDB, SQLite
from boostkit.export.sql_scores import build_sum
from boostkit.export.sql_stages import StagedExpression

# Older versions of SQLite allow a function 127 arguments.
_MAX_ARGUMENTS = 100


def build_extremum(function: str, values: list[str]) -> str:
    """Apply `function`, a dialect's minimum or maximum, to any number of `values`."""
    if len(values) > _MAX_ARGUMENTS:
        halves = values[: len(values) // 2], values[len(values) // 2 :]
        values = [build_extremum(function, half) for half in halves]
    return f"{function}({', '.join(values)})"


def format_label(label: Any, dialect: Dialect) -> str:
    """Return a literal of the SQL type that corresponds to the type of `label`."""
    is_sqlite = isinstance(dialect, SQLite)
    value = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, np.datetime64 | np.timedelta64) and isinstance(value, int):
        rounded = label.astype(f"{label.dtype.kind}8[us]")
        value = rounded.item() if rounded == label else None
    match value:
        case bool():
            return str(value).upper()
        case int() if not is_sqlite or -(2**63) <= value < 2**63:
            return str(int(value))
        case Decimal() if value.is_finite():
            return f"{value:f}"
        case float():
            return dialect.format_exact_number(value)
        case str():
            return dialect.quote_string(value)
        case bytes() if is_sqlite:
            return f"X'{value.hex()}'"
        case bytes() if isinstance(dialect, DuckDB):
            return f"unhex('{value.hex()}')"
        case bytes():
            return f"decode('{value.hex()}', 'hex')"
        case datetime.date() | datetime.time() if is_sqlite:
            return f"'{value}'"
        case datetime.datetime():
            return f"TIMESTAMP{'TZ' if value.tzinfo else ''} '{value}'"
        case datetime.date():
            return f"DATE '{value}'"
        case datetime.time():
            return f"TIME{'TZ' if value.tzinfo else ''} '{value}'"
        case datetime.timedelta() if is_sqlite:
            return dialect.format_exact_number(value / datetime.timedelta(days=1))
        case datetime.timedelta():
            microseconds = value.seconds * 1_000_000 + value.microseconds
            return f"INTERVAL '{value.days} days {microseconds} microseconds'"
    raise ValueError(
        f"cannot export the label {label!r}: the database has no type for it; fit on labels that "
        'are text or numbers, or pass output="score"'
    )


class OutputBuilder:
    """Adds the stages that follow F to `expression`."""

    def __init__(self, expression: StagedExpression, dialect: Dialect) -> None:
        self._add_stage, self._dialect = expression.add_stage, dialect
        self._format = dialect.format_number

    def build_sign_labels(self, scores: list[str], negative: str, positive: str) -> list[str]:
        # No ELSE, so that a NULL score gives a NULL label.
        return [
            f"CASE WHEN {score} > 0 THEN {positive} WHEN {score} <= 0 THEN {negative} END"
            for score in self._add_stage(scores)
        ]

    def build_argmax_label(self, scores: list[str], labels: list[str]) -> str:
        maximum, *scores = self._add_maximum(scores)
        return self._build_selection(maximum, scores, labels)

    def build_probabilities(self, scores: list[str], link: Link) -> list[str]:
        """Return one probability for each of `scores`."""
        scale, offsets = self._format(link.scale), list(map(self._format, link.offsets.tolist()))
        if link.kind == "sigmoid":
            return [
                self._build_independent_probability(score, scale, offsets[0], link.is_calibrated)
                for score in self._add_stage(scores)
            ]
        maximum, *scores = self._add_maximum(scores)
        if link.kind == "normalized_sigmoid":
            shift = self._build_max(
                f"{self._format(SIGMOID_TAIL)} - {scale} * {maximum}", offsets[0]
            )
            weights = [self._build_sigmoid(f"{scale} * {score} + {shift}") for score in scores]
        elif link.is_calibrated:
            weights = self._build_calibrated_weights(maximum, scores, scale, offsets)
        else:
            weights = [self._build_exp(f"{scale} * ({score} - {maximum})") for score in scores]
        weights = self._add_stage(weights)
        total, *weights = self._add_stage([build_sum(weights), *weights])
        return [f"({weight} / {total})" for weight in weights]

    def _build_independent_probability(
        self, score: str, scale: str, offset: str, is_calibrated: bool
    ) -> str:
        logit = f"{scale} * {score}"
        if is_calibrated:
            if_positive = self._build_max(f"{logit} + {offset}", self._format(2 * MIN_LOGIT_GAP))
            otherwise = self._build_min(f"{logit} + {offset}", self._format(0))
            logit = f"CASE WHEN {score} > 0 THEN {if_positive} ELSE {otherwise} END"
        return self._build_sigmoid(logit)

    def _build_calibrated_weights(
        self, maximum: str, scores: list[str], scale: str, offsets: list[str]
    ) -> list[str]:
        """Return the unnormalized probabilities of `Calibration.compute_probabilities`."""
        logits = [
            f"{scale} * ({score} - {maximum}) + {offset}"
            for score, offset in zip(scores, offsets, strict=True)
        ]
        predicted = self._build_selection(maximum, scores, list(map(str, range(len(scores)))))
        max_logit = build_extremum(self._dialect.maximum_function, logits)
        midpoint = f"({self._build_selection(maximum, scores, offsets)} + {max_logit}) / 2"
        predicted, midpoint, *logits = self._add_stage([predicted, midpoint, *logits])
        gap = self._format(-MIN_LOGIT_GAP)
        return [
            f"CASE WHEN {predicted} = {index} THEN {self._format(1)} "
            f"ELSE {self._build_exp(self._build_min(f'{logit} - {midpoint}', gap))} END"
            for index, logit in enumerate(logits)
        ]

    def _add_maximum(self, scores: list[str]) -> list[str]:
        """Return references to the maximum of `scores`, and then to each of them."""
        scores = self._add_stage(scores)
        return self._add_stage([build_extremum(self._dialect.maximum_function, scores), *scores])

    def _build_selection(self, maximum: str, scores: list[str], results: list[str]) -> str:
        """Select the result of the first score that equals `maximum`."""
        clauses = (f"WHEN {a} THEN {b}" for a, b in zip(scores, results, strict=True))
        return f"CASE {maximum} {' '.join(clauses)} END"

    def _build_sigmoid(self, logit: str) -> str:
        exponent = self._build_min(f"-({logit})", self._format(MAX_EXPONENT))
        return f"(1 / (1 + {self._build_exp(exponent)}))"

    def _build_exp(self, exponent: str) -> str:
        return f"EXP({self._build_max(exponent, self._format(-MAX_EXPONENT))})"

    def _build_min(self, *values: str) -> str:
        return build_extremum(self._dialect.minimum_function, list(values))

    def _build_max(self, *values: str) -> str:
        return build_extremum(self._dialect.maximum_function, list(values))
