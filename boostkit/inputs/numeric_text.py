"""Reject a text column that holds unparsed numbers or dates, which would lose their order."""

import contextlib
import datetime
import re
from collections.abc import Callable
from typing import Any

from boostkit.inputs.category_selection import MAX_LOW_CARDINALITY

_MIN_PARSED_FRACTION = 0.9
_SAMPLE_SIZE = 100
_NUMBER_SYMBOLS = str.maketrans(
    "\N{MINUS SIGN}", "-", ",'%$€£\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
)
# These patterns only detect values, so the locale and the order of day and month do not matter.
_DAY, _YEAR, _SEPARATOR = r"(0?[1-9]|[12]\d|3[01])", r"(\d\d|\d{4})", r"([-/. ]|, )"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(({_DAY}|{_MONTH}){_SEPARATOR}({_DAY}|{_MONTH}){_SEPARATOR}{_YEAR}"
    rf"|\d{{4}}{_SEPARATOR}{_DAY}{_SEPARATOR}{_DAY})([ T]\d+:\d\d.*)?",
    re.IGNORECASE,
)
# Numbers like (1.5), 1.2 kg, 101 257.30 and 10.125.730.
_FORMATTED_NUMBER = re.compile(
    r"\([\d.]+\)|-?\d+(\.\d+ ?| )[A-Za-z]{1,3}|-?\d{1,3}([ .]\d{3}){1,2}(\.?\d\d?)?"
)
# No number is written like V57, 02139 or 12345-6789.
_CODE = re.compile(r"[A-Za-z]+-?\d.*|0\d+|\d+[-_]\d+")
# Fewer codes than this are invalid cells, such as a repeated header.
_MIN_CODE_COUNT, _MIN_CODE_FRACTION = 3, 0.01


def require_categorical_text(values: list[Any], name: str) -> None:
    """Raise if the distinct `values` are many, nearly all numbers or dates, and not codes."""
    sample = values[:: max(1, len(values) // _SAMPLE_SIZE)]
    _require_split_fields(sample, name)
    if len(values) <= MAX_LOW_CARDINALITY:
        return
    if sum(map(_is_number_or_date, sample)) < _MIN_PARSED_FRACTION * len(sample):
        return
    texts = [value for value in values if isinstance(value, str)]
    code_count = sum(_CODE.fullmatch(text) is not None for text in texts)
    min_code_count = max(_MIN_CODE_COUNT, _MIN_CODE_FRACTION * len(texts))
    if all(map(str.isdigit, texts)) or code_count >= min_code_count:
        return
    raise ValueError(
        f"column {name!r} holds numbers or dates as text, such as {find_non_number(texts)!r}. "
        "Parse them when you read the file (in pandas.read_csv: na_values, thousands, decimal, "
        "parse_dates; in polars.read_csv: null_values, decimal_comma, try_parse_dates), or pass "
        f"categorical=[{name!r}] if they are categories"
    )


def _require_split_fields(values: list[Any], name: str) -> None:
    """Raise if `name` and all `values` contain the same field separator."""
    for separator in ";\t":
        if separator in name and all(separator in str(v) for v in values if v is not None):
            raise ValueError(
                f"column {name!r} has {separator!r} in its name and its values; read the file with "
                f"that separator (sep in pandas, separator in Polars), or pass "
                f"categorical=[{name!r}] if it is one column"
            )


def find_non_number(values: list[Any]) -> Any:
    """Return the first value that `float` rejects, or else the first value that is not None."""
    present = [value for value in values if value is not None]
    return next((value for value in present if not _can_parse(float, value)), present[0])


def _is_number_or_date(value: Any) -> bool:
    if not isinstance(value, str):
        return False
    text = value.strip()
    number = text.translate(_NUMBER_SYMBOLS)
    return (
        _can_parse(float, number)
        or _can_parse(datetime.datetime.fromisoformat, text)
        or bool(_FORMATTED_NUMBER.fullmatch(number) or _DATE.fullmatch(text))
    )


def _can_parse(parse: Callable[..., object], *arguments: str) -> bool:
    with contextlib.suppress(ValueError):
        parse(*arguments)
        return True
    return False
