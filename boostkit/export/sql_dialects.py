"""SQL dialects: identifier quoting, literals and column casts for each database."""

import ipaddress
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from decimal import Decimal

from boostkit.export.category_strings import DURATION_SUFFIX, are_durations, are_timestamps

_MICROSECONDS_PER_DAY = 86_400_000_000
_MILLISECONDS_PER_DAY = 86_400_000
_JULIAN_DAY_OF_1970 = 2440587.5
_POSTGRES_NAME_BYTES = 63
# A float32 has 24 significant bits, and the midpoint of two has a few more.
_FLOAT32_MIDPOINT_BITS = 40


def _quote(text: str, delimiter: str) -> str:
    if "\0" in text:
        raise ValueError(f"cannot export {text!r}: SQL text cannot hold a NUL character")
    return delimiter + text.replace(delimiter, delimiter * 2) + delimiter


def _is_ip_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


class Dialect(ABC):
    exact_collation = "binary"
    minimum_function, maximum_function = "LEAST", "GREATEST"

    def quote_identifier(self, name: str) -> str:
        return _quote(name, '"')

    def normalize_identifier(self, name: str) -> bytes:
        """Return a key that is equal for names that the database treats as one column."""
        return name.encode().lower()

    def quote_string(self, text: str) -> str:
        return _quote(text, "'")

    @abstractmethod
    def format_number(self, value: float) -> str:
        """A literal that is read as a double."""

    def format_exact_number(self, value: float) -> str:
        """Return a bit-exact double literal, for a value that rows are compared with."""
        return self.format_number(value)

    def format_split_number(self, value: float, variable: str) -> str:
        """`format_exact_number` for a large forest. `variable` is any expression of the row."""
        return self.format_exact_number(value)

    def cast_to_text(self, column: str, categories: Sequence[str]) -> str:
        """Text that is compared exactly, even if the column's own collation ignores case."""
        return f'{self._format_category(column, categories)} COLLATE "{self.exact_collation}"'

    def _format_category(self, column: str, categories: Sequence[str]) -> str:
        return f"CAST({column} AS TEXT)"

    def cast_to_number(self, column: str, constants: Sequence[float]) -> str:
        """A double, or NULL where the value is missing. It will be compared with `constants`."""
        return self.replace_nan_with_null(f"CAST({column} AS FLOAT8)")

    def cast_integer_category(self, column: str, is_boolean: bool) -> str:
        if is_boolean:
            return f"CAST({column} AS INTEGER)"
        # A floating-point column may hold NaN. The uncast column keeps integers beyond 2**53 exact.
        number = self.replace_nan_with_null(f"CAST({column} AS FLOAT8)")
        return f"(CASE WHEN {number} IS NOT NULL THEN {column} END)"

    def build_validity_check(self, column: str, kind: str) -> str | None:
        """A condition that is false for a value that the database would silently misread.

        `kind` is "number", "timestamp_category" or a value of `Schema.temporal`.
        """
        return None

    def build_lookup(
        self,
        value: str,
        thresholds: list[float],
        scores: list[float],
        format_score: Callable[[float], str],
        format_threshold: Callable[[float], str],
    ) -> str:
        """`scores` has one entry for each interval, then one for a missing `value`."""
        comparisons = [f"<= {format_threshold(threshold)}" for threshold in thresholds]
        # An infinite threshold only separates missing values: no number is above it.
        if thresholds[-1] == math.inf:
            scores = [*scores[:-2], scores[-1]]
            comparisons.pop()
            thresholds = thresholds[:-1]
        comparisons.append(f"> {format_threshold(thresholds[-1])}" if thresholds else "IS NOT NULL")
        clauses = " ".join(
            f"WHEN {value} {comparison} THEN {format_score(score)}"
            for comparison, score in zip(comparisons, scores[:-1], strict=True)
        )
        return f"CASE {clauses} ELSE {format_score(scores[-1])} END"

    def replace_nan_with_null(self, expression: str) -> str:
        # Here NaN equals itself, and is greater than every number.
        return f"NULLIF({expression}, 'NaN')"

    @abstractmethod
    def cast_to_days(self, column: str, kind: str) -> str:
        """Return whole days plus the remainder, which rounds as in inputs/columns.py."""

    def _microseconds_to_days(self, microseconds: str) -> str:
        day = self.format_number(_MICROSECONDS_PER_DAY)
        days = f"FLOOR({microseconds} / {day})"
        return f"({days} + ({microseconds} - {days} * {day}) / {day})"


class SQLite(Dialect):
    minimum_function, maximum_function = "MIN", "MAX"

    def quote_identifier(self, name: str) -> str:
        # In double quotes, the name of an absent column would silently become a string.
        return _quote(name, "`")

    def format_number(self, value: float) -> str:
        return repr(float(value)).replace("inf", "9e999")

    def format_exact_number(self, value: float) -> str:
        return self._format_exact(value, "{}")

    def format_split_number(self, value: float, variable: str) -> str:
        # SQLite compares each constant operand with all earlier ones, which takes quadratic time.
        return self._format_exact(value, f"COALESCE({{}}, {variable})")

    def _format_exact(self, value: float, template: str) -> str:
        """SQLite can misread a decimal's last bit, but not an integer scaled by powers of two."""
        if math.isinf(value) or (Decimal(repr(value)) == Decimal(value) and abs(value) < 1e15):
            return template.format(self.format_number(value))
        fraction, exponent = math.frexp(value)
        n_steps, last_step = divmod(abs(exponent - 53), 62)
        significand = template.format(int(fraction * 2**53))
        factors = [f"CAST({significand} AS REAL)", 2**last_step, *[2**62] * n_steps]
        return "(" + (" * " if exponent > 53 else " / ").join(map(str, factors)) + ")"

    def build_validity_check(self, column: str, kind: str) -> str | None:
        if kind == "timestamp_category":
            check = f"{column} NOT GLOB '*:*[-+Z]*'"
        elif kind in ("datetime", "time"):
            check = f"typeof({column}) = 'text' AND julianday({column}) IS NOT NULL"
            # julianday converts to UTC, but boostkit ignores the offset of a time of day.
            check += f" AND {column} NOT GLOB '*:*[-+]*'" if kind == "time" else ""
        else:
            # The comparison converts only well-formed text; CAST reads any other as a prefix or 0.
            check = f"CAST({column} AS NUMERIC) = {column}"
        return f"NULLIF({column}, '') IS NULL OR {check}"

    def cast_integer_category(self, column: str, is_boolean: bool) -> str:
        return f"CAST(NULLIF({column}, '') AS NUMERIC)"

    def cast_to_number(self, column: str, constants: Sequence[float]) -> str:
        # An imported CSV file has empty strings for missing values, which CAST would make 0.
        return f"CAST(NULLIF({column}, '') AS REAL)"

    def replace_nan_with_null(self, expression: str) -> str:
        return f"({expression})"

    def cast_to_days(self, column: str, kind: str) -> str:
        if kind == "duration":
            return self.cast_to_number(column, ())
        midnight, day = f"julianday(date({column}))", self.format_number(_MILLISECONDS_PER_DAY)
        remainder = f"ROUND((julianday({column}) - {midnight}) * {day}) / {day}"
        return (
            f"({remainder})"
            if kind == "time"
            else f"({midnight} - {_JULIAN_DAY_OF_1970} + {remainder})"
        )


class DuckDB(Dialect):
    def format_number(self, value: float) -> str:
        if math.isinf(value):
            return f"CAST('{value}' AS FLOAT8)"
        # Without an exponent it would be a DECIMAL.
        digits = repr(float(value))
        return digits if "e" in digits else f"{digits}e0"

    def _format_category(self, column: str, categories: Sequence[str]) -> str:
        text = super()._format_category(column, categories)
        if are_timestamps(categories):
            type_name = "TIMESTAMP WITH TIME ZONE"
            formatted = f"CAST(make_timestamp(epoch_us(TRY_CAST({text} AS TIMESTAMPTZ))) AS TEXT)"
        elif are_durations(categories):
            type_name = "INTERVAL"
            formatted = f"epoch_us(TRY_CAST({text} AS INTERVAL)) || '{DURATION_SUFFIX}'"
        else:
            return text
        return f"(CASE WHEN typeof({column}) = '{type_name}' THEN {formatted} ELSE {text} END)"

    def cast_to_days(self, column: str, kind: str) -> str:
        value = f"CAST({column} AS TIME)" if kind == "time" else column
        return self._microseconds_to_days(f"epoch_us({value})")


class PostgreSQL(Dialect):
    exact_collation = "C"

    def normalize_identifier(self, name: str) -> bytes:
        return name.encode()[:_POSTGRES_NAME_BYTES]

    def quote_string(self, text: str) -> str:
        # What a backslash means in a plain string depends on a setting; after E it does not.
        return ("E" if "\\" in text else "") + _quote(text.replace("\\", "\\\\"), "'")

    def format_number(self, value: float) -> str:
        return f"FLOAT8 '{float(value)!r}'"

    def _dispatch_on_type(self, column: str, type_name: str, if_type: str, otherwise: str) -> str:
        """Both branches must pass type checking for every type that `column` may have."""
        # COALESCE resolves a domain to its base type.
        condition = f"pg_typeof(COALESCE({column}, NULL)) = REGTYPE '{type_name}'"
        return f"(CASE WHEN {condition} THEN {if_type} ELSE {otherwise} END)"

    def _format_category(self, column: str, categories: Sequence[str]) -> str:
        text = super()._format_category(column, categories)
        if are_timestamps(categories):
            # JSON uses ISO 8601 under every DateStyle.
            iso = f"(to_jsonb({column}) #>> '{{}}')"
            utc = f"to_jsonb(CAST({iso} AS TIMESTAMPTZ) AT TIME ZONE 'UTC') #>> '{{}}'"
            return self._dispatch_on_type(column, "timestamptz", utc, iso)
        if are_durations(categories):
            microseconds = self._extract_microseconds(f"CAST({text} AS INTERVAL)", "duration")
            formatted = f"CAST({microseconds} AS BIGINT) || '{DURATION_SUFFIX}'"
            return self._dispatch_on_type(column, "interval", formatted, text)
        if any(category.endswith(" ") or _is_ip_address(category) for category in categories):
            # concat gives what a client receives; CAST trims char(n) and adds a netmask to inet.
            return f"(CASE WHEN {column} IS NOT NULL THEN concat({column}) END)"
        return text

    def cast_to_number(self, column: str, constants: Sequence[float]) -> str:
        finite = [constant for constant in constants if math.isfinite(constant)]
        text = f"CAST({column} AS TEXT)"
        widened, parsed = f"CAST({column} AS FLOAT8)", f"CAST({text} AS FLOAT8)"
        if set(finite) <= {0, 0.5, 1}:
            # The column may be a boolean, which has no cast to FLOAT8.
            expression = f"CASE {text} WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE {parsed} END"
        elif all((math.frexp(x)[0] * 2**_FLOAT32_MIDPOINT_BITS).is_integer() for x in finite):
            expression = widened
        else:
            # The model was fitted on doubles. A client parses the real 0.1 as the double 0.1.
            expression = self._dispatch_on_type(column, "real", parsed, widened)
        return self.replace_nan_with_null(expression)

    def build_lookup(
        self,
        value: str,
        thresholds: list[float],
        scores: list[float],
        format_score: Callable[[float], str],
        format_threshold: Callable[[float], str],
    ) -> str:
        """A binary search that reads `value` once, and gives the JIT compiler two constants."""
        # Negated, because width_bucket puts a value that equals a bound in the upper interval.
        bounds = ",".join(repr(-threshold) for threshold in reversed(thresholds))
        table = ",".join(map(repr, reversed(scores[:-1])))
        index = f"1 + width_bucket(-{value}, CAST('{{{bounds}}}' AS FLOAT8[]))"
        missing_score = format_score(scores[-1])
        return f"COALESCE((CAST('{{{table}}}' AS FLOAT8[]))[{index}], {missing_score})"

    def _extract_microseconds(self, value: str, kind: str) -> str:
        seconds = f"EXTRACT(EPOCH FROM {f'CAST({value} AS TIME)' if kind == 'time' else value})"
        if kind == "duration":
            # EPOCH counts a year as 365.25 days, and psycopg as 365.
            seconds = f"({seconds} - EXTRACT(YEAR FROM {value}) * 21600)"
        return f"{seconds} * 1000000"

    def cast_to_days(self, column: str, kind: str) -> str:
        return self._microseconds_to_days(
            f"CAST({self._extract_microseconds(column, kind)} AS FLOAT8)"
        )


DIALECTS: dict[str, Dialect] = {"sqlite": SQLite(), "duckdb": DuckDB(), "postgresql": PostgreSQL()}
