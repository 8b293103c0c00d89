"""Library-independent columns: numeric or dictionary-encoded."""

import datetime
import decimal
import numbers
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boostkit.data.targets import is_missing
from boostkit.data.validation import to_float_array

# The other kinds are the values of `Schema.temporal`. An all-missing column matches any kind.
NUMBER, CATEGORY, EMPTY = "number", "category", "empty"

_DAY = datetime.timedelta(days=1)
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_EXACT_IN_FLOAT32 = 2**24
_KINDS: tuple[tuple[Any, str], ...] = (
    (str | bytes, CATEGORY),
    (datetime.date | np.datetime64, "datetime"),
    (datetime.timedelta | np.timedelta64, "duration"),
    (datetime.time, "time"),
    (numbers.Real | decimal.Decimal | np.bool_, NUMBER),
)


class NumericColumn(NamedTuple):
    """Floats, with NaN for a missing value. Dates and times are in days."""

    kind: str
    values: NDArray[Any]


class DictionaryEncodedColumn(NamedTuple):
    """Row i holds `distinct[positions[i]]`. Index -1 and the value None both mean missing.

    If `is_ordered`, `distinct` holds the declared levels in their declared order.
    `is_plain_text` marks strings that neither a dtype nor `categorical=` declares as categories.
    `has_dates` marks strings that were formatted from dates.
    `is_declared` marks a column that `categorical=` names.
    """

    distinct: list[Any]
    positions: NDArray[Any]
    is_ordered: bool = False
    is_plain_text: bool = False
    has_dates: bool = False
    is_declared: bool = False

    @property
    def kind(self) -> str:
        return CATEGORY if any(value is not None for value in self.distinct) else EMPTY


Column = NumericColumn | DictionaryEncodedColumn


def read_array_column(values: NDArray[Any], name: str, as_category: bool | None) -> Column:
    """Convert a 1-D array to a column. With `as_category=None`, infer the kind from `values`."""
    kind = values.dtype.kind
    if kind in "OT":
        return infer_column_kind(factorize_objects(values.tolist(), name), name, as_category)
    if as_category or kind in "US":
        distinct, positions = np.unique(values, return_inverse=True)
        # `tolist` would turn nanosecond datetimes into integers.
        levels = list(distinct) if kind in "Mm" else distinct.tolist()
        return infer_column_kind(DictionaryEncodedColumn(levels, positions), name, as_category)
    if kind in "Mm":
        return NumericColumn("datetime" if kind == "M" else "duration", _array_to_days(values))
    if kind in "iu" and values.size and max(-int(values.min()), values.max()) <= _EXACT_IN_FLOAT32:
        return NumericColumn(NUMBER, values.astype(np.float32))
    return NumericColumn(NUMBER, to_float_array(values, f"column {name!r}"))


def factorize_objects(values: list[Any], name: str) -> DictionaryEncodedColumn:
    try:
        index = {value: i for i, value in enumerate(dict.fromkeys(values))}
    except TypeError as error:
        raise create_column_type_error(name, error) from None
    return DictionaryEncodedColumn(
        list(index), np.fromiter(map(index.__getitem__, values), np.intp, len(values))
    )


def create_column_type_error(name: str, detail: object) -> TypeError:
    return TypeError(f"column {name!r} must hold numbers, text or dates, one to a cell: {detail}")


def infer_column_kind(
    column: DictionaryEncodedColumn, name: str, as_category: bool | None
) -> Column:
    """Convert a column of Python objects to the kind that their types imply."""
    types = set(map(type, column.distinct)) - {type(None)}
    column = column._replace(is_plain_text=str in types and not as_category)
    if types <= ({str, int} if as_category else {str}):
        return column
    distinct = [None if is_missing(value) else value for value in column.distinct]
    kinds = set(map(_get_type_kind, set(map(type, distinct)) - {type(None)}))
    if as_category or kinds <= {CATEGORY}:
        # Distinct objects, such as b"a" and "a", can have the same scalar.
        merged = factorize_objects([_to_json_scalar(value) for value in distinct], name)
        positions = column.positions
        if len(merged.distinct) < len(distinct):
            positions = np.append(merged.positions, -1)[positions]
        return column._replace(
            distinct=merged.distinct, positions=positions, has_dates=kinds == {"datetime"}
        )
    if len(kinds) > 1:
        examples = {_get_type_kind(type(value)): value for value in distinct if value is not None}
        raise TypeError(
            f"column {name!r} mixes values such as {' and '.join(map(repr, examples.values()))}; "
            "convert them to one type, with None or NaN for a missing value"
        )
    kind = kinds.pop()
    if kind is None:
        raise create_column_type_error(
            name, repr(next(value for value in distinct if value is not None))
        )
    valid_indices = [i for i, value in enumerate(distinct) if value is not None]
    floats = np.full(len(distinct) + 1, np.nan)
    if kind == NUMBER:
        floats[valid_indices] = to_float_array(
            np.array([distinct[i] for i in valid_indices]), f"column {name!r}"
        )
    else:
        floats[valid_indices] = [_scalar_to_days(distinct[i]) for i in valid_indices]
    return NumericColumn(kind, floats[column.positions])


def _get_type_kind(value_type: type) -> str | None:
    return next((kind for types, kind in _KINDS if issubclass(value_type, types)), None)


def is_formatted_date(category: Any) -> bool:
    """Return whether `category` is the string that some date has as a category."""
    try:
        return bool(_to_json_scalar(datetime.datetime.fromisoformat(category)) == category)
    except TypeError, ValueError:
        return False


def _to_json_scalar(value: Any) -> str | int | float | None:
    """Return a category as a JSON scalar that is independent of the source library and dtype."""
    kind = _get_type_kind(type(value))
    if value is None or isinstance(value, bool):
        return value
    if kind == NUMBER:
        if isinstance(value, np.bool_):
            return bool(value)
        is_integer = isinstance(value, numbers.Integral) or float(value).is_integer()
        return int(value) if is_integer else float(value)
    if kind == "datetime":
        timestamp = (
            value if isinstance(value, np.datetime64) else _to_utc(value).replace(tzinfo=None)
        )
        return str(np.datetime_as_string(np.array(timestamp, "M8[us]"), unit="auto"))
    if kind == "duration":
        return str(np.timedelta64(value, "us").item())
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _array_to_days(values: Any) -> Any:
    """Convert whole days and the remainder separately, so that every time unit rounds equally."""
    days = values.astype(f"{values.dtype.kind}8[D]")
    return days.astype(np.int64) + (values - days) / np.timedelta64(1, "D")


def _to_utc(timestamp: datetime.date) -> datetime.datetime:
    if not isinstance(timestamp, datetime.datetime):
        timestamp = datetime.datetime.combine(timestamp, datetime.time())
    return timestamp.replace(tzinfo=timestamp.tzinfo or datetime.UTC).astimezone(datetime.UTC)


def _scalar_to_days(value: Any) -> float:
    if isinstance(value, np.generic):
        return float(_array_to_days(value))
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value, datetime.UTC)
    if isinstance(value, datetime.date):
        value = _to_utc(value) - _EPOCH
    days, remainder = divmod(value, _DAY)
    return float(days + remainder / _DAY)
