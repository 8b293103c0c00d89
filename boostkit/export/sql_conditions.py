"""The SQL expressions that read a column: split conditions, table lookups and validity guards."""

import functools
from collections.abc import Callable

from boostkit.data.schema import OTHER_CODE, Schema
from boostkit.export import validation
from boostkit.export.category_strings import are_timestamps, get_category_strings
from boostkit.export.sql_dialects import Dialect
from boostkit.export.sql_stages import format_reference
from boostkit.trees.category_routing import is_other_missing, partition_categories
from boostkit.trees.forest import Forest
from boostkit.trees.packed_tree import LINEAR

FALSE = "1 = 0"


class ConditionBuilder:
    def __init__(self, forest: Forest, schema: Schema, dialect: Dialect) -> None:
        self._forest, self._schema, self._dialect = forest, schema, dialect
        used = validation.get_used_columns(forest)
        self._names = {column: dialect.quote_identifier(schema.names[column]) for column in used}
        self._keys = {
            column: self._build_category_keys(column)
            for column in used
            if column in schema.categories
        }
        self._format_split_number: Callable[[float], str] = dialect.format_exact_number
        self.numeric_values = {column: self._build_numeric_value(column) for column in used}

    def build_validity_guards(self) -> list[str]:
        """Terms that are 0, or NULL for a row with a value that the database would misread."""
        guards = []
        for column, name in self._names.items():
            kind = self._schema.temporal.get(column, "number")
            categories = self._schema.categories.get(column)
            if categories is not None and (not categories or validation.has_text(categories)):
                if not categories or not are_timestamps(list(map(str, categories))):
                    continue
                kind = "timestamp_category"
            if check := self._dialect.build_validity_check(name, kind):
                guards.append(f"CASE WHEN {check} THEN 0 END")
        return guards

    def extract_inputs(self) -> list[str]:
        """Return the expressions that read columns; later conditions use their stage references."""
        inputs: list[str] = []

        def extract(expression: str) -> str:
            inputs.append(expression)
            return format_reference(len(inputs) - 1)

        projected = set(self._forest.terms[:, 0].astype(int).tolist())
        self.numeric_values = {
            column: extract(value)
            for column, value in self.numeric_values.items()
            if column not in self._keys or column in projected
        }
        self._keys = {
            column: (extract(operand), keys) for column, (operand, keys) in self._keys.items()
        }
        self._format_split_number = functools.partial(
            self._dialect.format_split_number, variable=format_reference(0)
        )
        return inputs

    def build_lookup(
        self,
        column: int,
        thresholds: list[float],
        scores: list[float],
        format_number: Callable[[float], str],
    ) -> str:
        """Return the expression for one output of a `ColumnTable`."""
        if column not in self._keys:
            value = self.numeric_values[column]
            return self._dialect.build_lookup(
                value, thresholds, scores, format_number, self._format_split_number
            )
        operand, keys = self._keys[column]
        *category_scores, other_score, missing_score = scores
        keys_by_score: dict[float, list[str]] = {}
        for key, score in zip(keys, category_scores, strict=True):
            if score != other_score:
                keys_by_score.setdefault(score, []).append(key)
        clauses = [
            f"WHEN {operand} IN ({', '.join(members)}) THEN {format_number(score)}"
            for score, members in keys_by_score.items()
        ]
        if missing_score != other_score:
            clauses.append(f"WHEN {operand} IS NULL THEN {format_number(missing_score)}")
        default = format_number(other_score)
        return f"CASE {' '.join(clauses)} ELSE {default} END" if clauses else default

    def require_distinct_names(self) -> None:
        names, normalize_identifier = self._schema.names, self._dialect.normalize_identifier
        used = {normalize_identifier(names[column]): names[column] for column in self._names}
        for column_name in names:
            if used.get(normalize_identifier(column_name), column_name) != column_name:
                raise ValueError(
                    f"cannot export: the database treats the columns {column_name!r} and "
                    f"{used[normalize_identifier(column_name)]!r} as one; rename one and refit"
                )

    def build_condition(self, node: int) -> str:
        """Return a condition that is true only for rows that `node` sends opposite to missing
        values.
        """
        forest, column = self._forest, int(self._forest.column[node])
        if column in self._keys:
            operand, keys = self._keys[column]
            other_left, codes = partition_categories(forest, node, self._schema)
            members = ", ".join(keys[code] for code in codes.tolist())
            if other_left == forest.missing_left[node]:
                return f"{operand} IN ({members})" if members else FALSE
            return f"{operand} NOT IN ({members})" if members else f"{operand} IS NOT NULL"
        value = (
            self._build_projection(forest.extra[node])
            if column == LINEAR
            else self.numeric_values[column]
        )
        threshold = self._format_split_number(float(forest.threshold[node]))
        return f"{value} {'>' if forest.missing_left[node] else '<='} {threshold}"

    def _build_projection(self, linear_index: int) -> str:
        forest, format_exact_number = self._forest, self._format_split_number
        terms = forest.terms[
            forest.term_starts[linear_index] : forest.term_starts[linear_index + 1]
        ].tolist()
        zero, products = self._dialect.format_number(0), []
        for column, coefficient, center in terms:
            value = self.numeric_values[int(column)]
            product = (
                f"{format_exact_number(coefficient)} * ({value} - {format_exact_number(center)})"
            )
            products.append(f"CASE WHEN {value} IS NULL THEN {zero} ELSE {product} END")
        return self._dialect.replace_nan_with_null(" + ".join(products) or zero)

    def _build_numeric_value(self, column: int) -> str:
        """Return `column` as the trees read it: a number, a day count or a category code."""
        dialect, name = self._dialect, self._names[column]
        if column in self._keys:
            operand, keys = self._keys[column]
            clauses = [f"WHEN {operand} IN ({key}) THEN {code}" for code, key in enumerate(keys)]
            if not is_other_missing(self._schema, column):
                clauses.append(f"WHEN {operand} IS NOT NULL THEN {OTHER_CODE}")
            return f"CASE {' '.join(clauses)} END" if clauses else "CAST(NULL AS INTEGER)"
        kind = self._schema.temporal.get(column)
        thresholds = self._forest.threshold[self._forest.column == column].tolist()
        return (
            dialect.cast_to_days(name, kind) if kind else dialect.cast_to_number(name, thresholds)
        )

    def _build_category_keys(self, column: int) -> tuple[str, list[str]]:
        """Return the operand of `column`, which is NULL if missing, and its category literals."""
        dialect, name = self._dialect, self._names[column]
        categories = self._schema.categories[column]
        if not categories:
            return name, []
        if validation.has_text(categories):
            strings = get_category_strings(self._schema, column)
            keys = [", ".join(map(dialect.quote_string, texts)) for texts in strings]
            return dialect.cast_to_text(name, list(map(str, categories))), keys
        if any(isinstance(category, float) for category in categories):
            values = list(map(float, categories))
            return dialect.cast_to_number(name, values), list(
                map(dialect.format_exact_number, values)
            )
        is_boolean = any(isinstance(category, bool) for category in categories)
        operand = dialect.cast_integer_category(name, is_boolean)
        return operand, [str(int(category)) for category in categories]
