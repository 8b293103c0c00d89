"""Labels, categories and options, whose types plain JSON would lose.

Such a value is written as {type: content}. So is a whole float, which editors turn into an integer.
"""

import datetime
import decimal
import math
import re
import uuid
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from boostkit.model.serialization.schema import require, require_utf8

# A datetime is also a date, so it must be tried first.
_TEXT_ENCODED_TYPES: dict[str, type] = {
    "datetime": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
    "timedelta": datetime.timedelta,
    "decimal": decimal.Decimal,
    "uuid": uuid.UUID,
    "bytes": bytes,
}
_LABEL_DTYPE = re.compile(r"[<>|]([biuf]\d|[US]\d{1,5}|O|[Mm]8\[\d{0,3}[a-zA-Z]{1,2}\])|T")


def to_json(value: Any, description: str) -> Any:
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind not in "Mm":
        value = value.tolist()
    if type(value) is str:
        require_utf8(value, description)
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return value if math.isfinite(value) and not value.is_integer() else {"float": repr(value)}
    if isinstance(value, list | tuple):
        items = [to_json(item, description) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, Mapping):
        return {"dict": [to_json(list(pair), description) for pair in value.items()]}
    for tag, value_type in _TEXT_ENCODED_TYPES.items():
        if isinstance(value, value_type):
            # Subclasses, such as pandas's Timestamp, may hold more than their base class can.
            is_date = isinstance(value, datetime.date)
            text = value.isoformat() if is_date else msgspec.to_builtins(value)  # type: ignore[attr-defined]
            if from_json({tag: text}) == value:
                return {tag: text}
    raise TypeError(
        f"cannot save {description}: {value!r}, of type {type(value).__name__}, has no JSON "
        "form; use text or numbers, or pickle the model"
    )


def from_json(encoded: Any) -> Any:
    match list(encoded.items()) if isinstance(encoded, dict) else None:
        case None:
            return list(map(from_json, encoded)) if isinstance(encoded, list) else encoded
        case [("float", str(text))]:
            return float(text)
        case [("tuple", list(items))]:
            return tuple(from_json(items))
        case [("dict", list(items))]:
            pairs = msgspec.convert(from_json(items), list[tuple[Any, Any]])
            require_distinct([key for key, _ in pairs], "the keys of a dict")
            return dict(pairs)
        case [(tag, str(text))] if tag in _TEXT_ENCODED_TYPES:
            return msgspec.convert(text, _TEXT_ENCODED_TYPES[tag])
    raise ValueError(f"{encoded!r:.80} is no known kind of value")


def require_distinct(values: list[Any], description: str) -> None:
    try:
        n_distinct = len(set(values))
    except TypeError:
        raise ValueError(f"{description} must be single values") from None
    require(n_distinct == len(values), f"{description} must all differ")


def labels_to_json(classes: NDArray[Any]) -> tuple[str, list[Any]]:
    """The dtype's name, and the labels."""
    dtype = "T" if classes.dtype.kind == "T" else classes.dtype.str
    if not _LABEL_DTYPE.fullmatch(dtype) or classes.ndim != 1:
        raise TypeError(f"cannot save labels such as {classes[0]!r:.80}; use text or numbers")
    return dtype, to_json(_to_python_list(classes), "the labels")


def labels_from_json(dtype: str, encoded: list[Any], *, is_sorted: bool) -> NDArray[Any]:
    require(_LABEL_DTYPE.fullmatch(dtype), f"classes.dtype {dtype!r} is not a type for labels")
    labels = from_json(encoded)
    require_distinct(labels, "classes.labels")
    try:
        with np.errstate(all="ignore"):
            classes = np.fromiter(labels, object) if dtype == "|O" else np.array(labels, dtype)
        is_valid = classes.ndim == 1 and _to_python_list(classes) == labels
        is_valid &= not is_sorted or labels == sorted(labels)
    except TypeError, ValueError, ArithmeticError:
        is_valid = False
    require(is_valid, f"classes.labels must be sorted values of dtype {dtype}")
    return classes


def _to_python_list(classes: NDArray[Any]) -> list[Any]:
    """NumPy's dates and durations are counts of their dtype's unit."""
    return (classes.astype(np.int64) if classes.dtype.kind in "Mm" else classes).tolist()
