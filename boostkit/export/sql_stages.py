"""SQL expressions in stages, each of which computes its values once for the next, and arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

from boostkit.runtime.array_types import Floats2D

_ALIAS = "_bk"
# Maps one literal for each leaf to one CASE for each tree.
type CaseBuilder = Callable[[list[str]], list[str]]


def format_reference(index: int) -> str:
    """Return the previous subquery's value at `index`."""
    return f"{_ALIAS}.v{index}"


def _join_numbers(numbers: Iterable[float]) -> str:
    return ",".join(map(repr, numbers))


class StagedExpression(ABC):
    """Builds one scalar expression. Only its first stage may read the table's columns."""

    def __init__(self) -> None:
        self._stages: list[list[str]] = []

    def add_stage(self, expressions: list[str]) -> list[str]:
        """Return references to `expressions`, which are valid in the next stage only."""
        self._stages.append(expressions)
        return [format_reference(index) for index in range(len(expressions))]

    def build(self, result: str) -> str:
        """Return the expression that evaluates every stage, and then `result`."""
        return self._nest_stages(result) if self._stages else result

    @abstractmethod
    def _nest_stages(self, result: str) -> str: ...

    @abstractmethod
    def build_array(self, elements: list[str]) -> str: ...

    def build_element(self, array: str, index: int) -> str:
        return f"{array}[{index + 1}]"


class SubqueryExpression(StagedExpression):
    def _nest_stages(self, result: str) -> str:
        source = ""
        for stage in self._stages:
            values = ",\n ".join(f"{value} AS v{index}" for index, value in enumerate(stage))
            # OFFSET keeps the optimizer from copying an expression into each of its references.
            source = f"\nFROM (SELECT {values}{source} LIMIT 1 OFFSET 0) AS {_ALIAS}"
        return f"(SELECT {result}{source})"

    @abstractmethod
    def build_vector_sum(self, build_cases: CaseBuilder, leaf_scores: Floats2D) -> str:
        """Return the array of the trees' sums for all outputs, with one CASE for each tree."""


class SQLiteExpression(SubqueryExpression):
    def build_array(self, elements: list[str]) -> str:
        return f"json_array({', '.join(elements)})"

    def build_element(self, array: str, index: int) -> str:
        return f"({array} ->> {index})"

    def build_vector_sum(self, build_cases: CaseBuilder, leaf_scores: Floats2D) -> str:
        cases = build_cases([f"'[{_join_numbers(scores.tolist())}]'" for scores in leaf_scores])
        sums = [f"SUM(column1 ->> {output})" for output in range(leaf_scores.shape[1])]
        rows = ",\n ".join(f"({case})" for case in cases)
        return f"(SELECT {self.build_array(sums)} FROM (VALUES {rows}))"


class PostgreSQLExpression(SubqueryExpression):
    def build_array(self, elements: list[str]) -> str:
        return f"ARRAY[{', '.join(elements)}]"

    def build_vector_sum(self, build_cases: CaseBuilder, leaf_scores: Floats2D) -> str:
        # Not VALUES, whose expressions PostgreSQL initializes again for every row of the table.
        indices = self.build_array(build_cases(list(map(str, range(1, len(leaf_scores) + 1)))))
        sums = [
            f"SUM(('{{{_join_numbers(scores.tolist())}}}'::FLOAT8[])[{_ALIAS}_leaf])"
            for scores in leaf_scores.T
        ]
        return f"(SELECT {self.build_array(sums)} FROM unnest({indices}) AS {_ALIAS}_leaf)"


class DuckDBExpression(StagedExpression):
    """Uses lambdas. DuckDB runs a correlated subquery as a join, under the columns' collations."""

    def add_stage(self, expressions: list[str]) -> list[str]:
        super().add_stage(expressions)
        # With a dot, a table column named as the lambda's parameter would take precedence.
        return [f"{_ALIAS}['v{index}']" for index in range(len(expressions))]

    def _nest_stages(self, result: str) -> str:
        source, *steps = (
            "{" + ",\n ".join(f"'v{index}': {value}" for index, value in enumerate(stage)) + "}"
            for stage in self._stages
        )
        return self._apply_steps(source, [*steps, result], _ALIAS)

    def _apply_steps(self, value: str, steps: list[str], parameter: str) -> str:
        items = f"[{value}]"
        for step in steps:
            items = f"list_transform({items},\nlambda {parameter}: {step})"
        return f"{items}[1]"

    def build_array(self, elements: list[str]) -> str:
        return f"[{', '.join(elements)}]"

    def build_leaf_sum(self, indices: str, leaf_scores: Floats2D) -> str:
        """Return the sum of the rows of `leaf_scores` that the list `indices` selects."""
        parameter = f"{_ALIAS}_leaves"
        sums = [
            f"list_sum(list_select('[{_join_numbers(scores.tolist())}]'::FLOAT8[], {parameter}))"
            for scores in leaf_scores.T
        ]
        return self._apply_steps(indices, [self.build_array(sums)], parameter)


EXPRESSION_TYPES: dict[str, Callable[[], StagedExpression]] = {
    "sqlite": SQLiteExpression,
    "duckdb": DuckDBExpression,
    "postgresql": PostgreSQLExpression,
}
