"""Format thresholds, categories and tables as text."""

import datetime
from collections.abc import Sequence
from typing import Any

_MAX_PRINTED_CATEGORIES = 12
_EPOCH = datetime.datetime(1970, 1, 1)
_FIRST_DAY, _LAST_DAY = (datetime.datetime.min - _EPOCH).days, (datetime.datetime.max - _EPOCH).days


def format_thresholds(thresholds: Sequence[float], temporal: str | None = None) -> list[str]:
    """Format one column's thresholds, at full precision if two short labels would be equal."""
    labels = [_format_threshold(float(threshold), temporal) for threshold in thresholds]
    is_ambiguous = len(set(labels)) < len(set(thresholds))
    return [repr(float(threshold)) for threshold in thresholds] if is_ambiguous else labels


def _format_threshold(value: float, temporal: str | None) -> str:
    if temporal is None or not _FIRST_DAY <= value <= _LAST_DAY:
        return f"{value:.12g}"
    elapsed = datetime.timedelta(milliseconds=round(value * 86_400_000))
    if temporal == "datetime":
        return str(_EPOCH + elapsed).removesuffix(" 00:00:00")
    return f"-{-elapsed}" if value < 0 else str(elapsed)


def format_categories(categories: Sequence[Any]) -> str:
    """Join `categories`, quoting strings so that none reads as two categories or as missing."""
    return ", ".join(
        repr(str(value)) if isinstance(value, str) else str(value) for value in categories
    )


def abbreviate_categories(categories: Sequence[Any]) -> str:
    """Format the first few `categories`, and the count of the rest."""
    text = format_categories(categories[:_MAX_PRINTED_CATEGORIES])
    n_omitted = len(categories) - _MAX_PRINTED_CATEGORIES
    return f"{text} and {n_omitted:,} more" if n_omitted > 0 else text


def format_category_range(categories: Sequence[Any]) -> str:
    """Format consecutive ordered `categories` by their first and last."""
    first, last = format_categories(categories[:1]), format_categories(categories[-1:])
    return first if len(categories) == 1 else f"{first} to {last}"


def format_table(rows: Sequence[Sequence[str]], n_text_columns: int) -> str:
    """Format a table with the first `n_text_columns` left-aligned and the rest right-aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if index < n_text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )
