"""Check that a column has the type that it had in fit."""

from typing import Any

import numpy as np

from boostkit.data.schema import Schema
from boostkit.inputs.columns import (
    EMPTY,
    NUMBER,
    Column,
    DictionaryEncodedColumn,
    NumericColumn,
    is_formatted_date,
)
from boostkit.inputs.numeric_text import find_non_number

_KIND_DESCRIPTIONS = {
    "number": "numbers",
    "datetime": "dates",
    "duration": "durations",
    "time": "times of day",
}


def require_fitted_type(column: Column, schema: Schema, index: int) -> None:
    name, categories = schema.names[index], schema.categories.get(index)
    fitted_kind = schema.temporal.get(index, NUMBER)
    expected = _KIND_DESCRIPTIONS[fitted_kind]
    remedy = "convert it back"
    if isinstance(column, NumericColumn):
        if column.kind == fitted_kind or np.isnan(column.values).all():
            return
        actual = _KIND_DESCRIPTIONS[column.kind]
    elif column.kind == EMPTY or categories == ():
        return
    elif categories is None:
        actual = f"text, such as {find_non_number(column.distinct)!r}"
    else:
        expected = "text" if isinstance(categories[0], str) else "numbers"
        are_text = {kind is str for kind in set(map(type, column.distinct)) - {type(None)}}
        if column.has_dates and not any(map(is_formatted_date, categories)):
            actual = "dates"
        elif not any(isinstance(value, str) in are_text for value in categories):
            actual = "numbers" if expected == "text" else "text"
            if {"true", "false"} & {str(value).lower() for value in categories}:
                remedy += ", or parse markers such as '?' as missing in the training data and refit"
        else:
            if False in are_text:
                _require_same_precision(column, name, categories)
            return
        expected += f", such as {categories[0]!r},"
    raise TypeError(f"column {name!r} held {expected} in fit, but now holds {actual}; {remedy}")


def _require_same_precision(
    column: DictionaryEncodedColumn, name: str, categories: tuple[Any, ...]
) -> None:
    """Reject a precision change: float32 0.1 would not match the category float64 0.1."""
    fitted = {value for value in categories if type(value) is float}
    if not fitted:
        return
    unseen = {value for value in column.distinct if type(value) is float} - fitted
    for exact, others in ((fitted, unseen), (unseen, fitted)):
        rounded = np.clip([*others], -1e38, 1e38).astype(np.float32)
        if collisions := exact & set(rounded.tolist()):
            raise TypeError(
                f"column {name!r} has a category near {min(collisions):.6g} that differs from the "
                "fitted one only in precision; convert the column to the dtype that it had in fit"
            )
