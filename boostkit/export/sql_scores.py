"""F in SQL: one lookup for the trees of each single column, and one CASE for every other tree."""

import functools
from collections.abc import Sequence

from boostkit.data.schema import Schema
from boostkit.export import validation
from boostkit.export.column_tables import ColumnTable
from boostkit.export.duckdb_traversal import build_leaf_indices
from boostkit.export.score_terms import ScoreTerms
from boostkit.export.sql_conditions import FALSE, ConditionBuilder
from boostkit.export.sql_dialects import Dialect, DuckDB, PostgreSQL
from boostkit.export.sql_stages import (
    DuckDBExpression,
    StagedExpression,
    SubqueryExpression,
    format_reference,
)
from boostkit.export.table_trees import convert_tables
from boostkit.trees.packed_tree import LEAF

# Databases limit an expression's depth, and a plain sum is as deep as it is long.
_MAX_TERMS_PER_GROUP = 32
# A larger model converts each column once, and evaluates each split once for all outputs.
_MAX_INLINE_COLUMN_READS = 4096
# PostgreSQL allows a stage 1,664 values, and a categorical column may need two.
_MAX_STAGED_COLUMNS = 800


def build_sum(terms: list[str]) -> str:
    while len(terms) > _MAX_TERMS_PER_GROUP:
        starts = range(0, len(terms), _MAX_TERMS_PER_GROUP)
        terms = [build_sum(terms[start : start + _MAX_TERMS_PER_GROUP]) for start in starts]
    return _build_ordered_sum(terms)


def _build_ordered_sum(terms: list[str]) -> str:
    return "(" + "\n + ".join(terms) + ")"


class ScoreBuilder:
    def __init__(self, terms: ScoreTerms, schema: Schema, dialect: Dialect) -> None:
        forest, self._terms, self._schema = terms.forest, terms, schema
        self._format_score = (
            dialect.format_exact_number if terms.is_ordered else dialect.format_number
        )
        self._conditions = ConditionBuilder(forest, schema, dialect)
        self._conditions.require_distinct_names()
        self._guards = self._conditions.build_validity_guards()
        nodes = terms.list_nodes()
        is_leaf = forest.column[nodes] == LEAF
        self._splits, self._leaves = nodes[~is_leaf], nodes[is_leaf]
        self._leaf_scores = terms.compute_leaf_scores(self._leaves)
        n_reads = len(self._splits) + len(forest.terms)
        if not isinstance(dialect, PostgreSQL):
            n_thresholds = sum(len(table.thresholds) for table in terms.tables.values())
            n_reads += n_thresholds * forest.values.shape[1]
        self._is_large = n_reads > _MAX_INLINE_COLUMN_READS
        self._inputs: list[str] = []
        can_stage = len(validation.get_used_columns(forest)) <= _MAX_STAGED_COLUMNS
        if self._is_large and can_stage and not isinstance(dialect, DuckDB):
            self._inputs = self._conditions.extract_inputs()
            if self._guards:
                self._inputs.append(build_sum(self._guards))
                self._guards = [format_reference(len(self._inputs) - 1)]

    def build_scores(self, expression: StagedExpression, outputs: Sequence[int]) -> list[str]:
        """Return F for each of `outputs`, valid in the next stage of the empty `expression`."""
        if self._inputs:
            expression.add_stage(self._inputs)
        if self._is_large and isinstance(expression, DuckDBExpression):
            return self._build_traversal_scores(expression, outputs)
        if self._is_large and isinstance(expression, SubqueryExpression):
            has_vectors = len(outputs) > 1 and len(self._terms.trees) > 0
            if has_vectors and not self._terms.is_ordered:
                array = expression.build_vector_sum(
                    self._build_cases, self._leaf_scores[:, outputs]
                )
                return self._add_arrays(expression, [array], self._terms.tables, outputs)
        return [self._build_score(output) for output in outputs]

    def _build_traversal_scores(
        self, expression: DuckDBExpression, outputs: Sequence[int]
    ) -> list[str]:
        tables, arrays = self._terms.tables, []
        categorical = {column: tables[column] for column in tables.keys() & self._schema.categories}
        numeric = {column: tables[column] for column in tables if column not in categorical}
        for terms in (
            convert_tables(self._terms._replace(tables=numeric), self._schema),
            self._terms,
        ):
            if len(terms.trees):
                indices = build_leaf_indices(
                    terms.forest, terms.trees, self._conditions.numeric_values
                )
                leaf_scores = terms.compute_leaf_scores(terms.list_nodes(LEAF))[:, outputs]
                arrays.append(expression.build_leaf_sum(indices, leaf_scores))
        return self._add_arrays(expression, arrays, categorical, outputs)

    def _add_arrays(
        self,
        expression: StagedExpression,
        arrays: list[str],
        tables: dict[int, ColumnTable],
        outputs: Sequence[int],
    ) -> list[str]:
        """Return, for each of `outputs`, the sum of its element of `arrays` and of `tables`."""
        table_sums = [
            build_sum(self._build_lookups(tables, output) + self._guards or ["0"])
            for output in outputs
        ]
        references = expression.add_stage(table_sums + arrays)
        table_sums, arrays = references[: len(outputs)], references[len(outputs) :]
        return [
            build_sum([table_sum, *(expression.build_element(array, index) for array in arrays)])
            for index, table_sum in enumerate(table_sums)
        ]

    def _build_score(self, output: int) -> str:
        literals = list(map(self._format_score, self._leaf_scores[:, output].tolist()))
        terms = self._build_lookups(self._terms.tables, output) + self._build_cases(literals)
        if self._terms.is_ordered:
            return _build_ordered_sum([*terms, build_sum(self._guards)] if self._guards else terms)
        return build_sum(terms + self._guards)

    def _build_lookups(self, tables: dict[int, ColumnTable], output: int) -> list[str]:
        return [
            self._conditions.build_lookup(
                column, thresholds.tolist(), scores[:, output].tolist(), self._format_score
            )
            for column, (thresholds, scores) in tables.items()
        ]

    def _build_cases(self, leaf_literals: list[str]) -> list[str]:
        literals = dict(zip(self._leaves.tolist(), leaf_literals, strict=True))
        roots = self._terms.forest.roots[self._terms.trees].tolist()
        return [self._build_case(root, literals) for root in roots]

    def _build_case(self, node: int, literals: dict[int, str]) -> str:
        clauses = []
        while node in self._branches:
            condition, if_true, node = self._branches[node]
            clauses.append(f"WHEN {condition} THEN {self._build_case(if_true, literals)}")
        return f"CASE {' '.join(clauses)} ELSE {literals[node]} END" if clauses else literals[node]

    @functools.cached_property
    def _branches(self) -> dict[int, tuple[str, int, int]]:
        """For each split: a condition, the child where it is true, and the other child.

        The other child continues the same CASE. It is the one that needs more nesting, so that
        nesting grows only with the logarithm of the leaves, whatever the tree's depth.
        """
        forest = self._terms.forest
        branches, nesting = {}, [0] * len(forest.column)
        for node in self._splits[::-1].tolist():
            left, missing_left = int(forest.child[node]), int(forest.missing_left[node])
            condition = self._conditions.build_condition(node)
            if_true, if_false = left + missing_left, left + 1 - missing_left
            if nesting[if_true] > nesting[if_false]:
                condition = f"NOT COALESCE({condition}, {FALSE})"
                if_true, if_false = if_false, if_true
            branches[node] = condition, if_true, if_false
            nesting[node] = max(nesting[if_true] + 1, nesting[if_false])
        return branches
