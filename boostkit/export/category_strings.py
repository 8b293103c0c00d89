"""The strings that match a category, which a schema stores in one canonical format."""

import contextlib
import datetime
import re
from collections.abc import Sequence

from boostkit.data.schema import Schema

_FRACTION = r"(\.\d{3}|\.\d{6})?"
_TIMESTAMP = re.compile(rf"\d{{4}}-\d\d-\d\d(T\d\d:\d\d(:\d\d{_FRACTION})?)?")
_TIME = re.compile(rf"(\d\d:\d\d:\d\d){_FRACTION}([+-]\d\d:\d\d)?")
_DURATION = re.compile(r"(?:(-?\d+) days?, )?(1?\d|2[0-3]):([0-5]\d):([0-5]\d)(?:\.(\d{6}))?")
# The SQL dialects format an interval as its microsecond count followed by this suffix.
DURATION_SUFFIX = " microseconds"


def are_timestamps(texts: Sequence[str]) -> bool:
    if all(map(_TIMESTAMP.fullmatch, texts)):
        # Text that only looks like timestamps may name no real day, or one instant twice.
        with contextlib.suppress(ValueError):
            return len(set(map(datetime.datetime.fromisoformat, texts))) == len(texts)
    return False


def are_durations(texts: Sequence[str]) -> bool:
    return all(map(_DURATION.fullmatch, texts))


def get_category_strings(schema: Schema, column: int) -> list[list[str]]:
    """Return, for each category of `column`, its canonical string and then its aliases."""
    texts = [str(category) for category in schema.categories[column]]
    if len(set(texts)) < len(texts):
        raise ValueError(
            f"cannot export column {schema.names[column]!r}: some of its categories differ only in "
            "type, as 1 and '1' do; convert them to one type and fit again"
        )
    formatters = [_format_time]
    if are_timestamps(texts):
        formatters.append(_format_timestamp)
    if are_durations(texts):
        formatters.append(_format_duration)
    strings, assigned = [], set(texts)
    for text in texts:
        aliases = {alias for formatter in formatters for alias in formatter(text)} - assigned
        assigned |= aliases
        strings.append([text, *sorted(aliases)])
    return strings


def _format_timestamp(text: str) -> list[str]:
    """Return Python's formats, and those of databases, which drop a fraction's trailing zeros."""
    timestamp = datetime.datetime.fromisoformat(text)
    padded = [timestamp.isoformat(separator) for separator in " T"]
    return padded + [string.rstrip("0") for string in padded if timestamp.microsecond]


def _format_time(text: str) -> list[str]:
    """Databases drop a fraction's trailing zeros, and a UTC offset's zero minutes."""
    if not (match := _TIME.fullmatch(text)):
        return []
    seconds, fraction, offset = match.groups("")
    return [seconds + fraction.rstrip("0").rstrip(".") + offset.removesuffix(":00")]


def _format_duration(text: str) -> list[str]:
    match = _DURATION.fullmatch(text)
    assert match is not None
    days, hours, minutes, seconds, microseconds = map(int, match.groups("0"))
    seconds += 60 * (minutes + 60 * (hours + 24 * days))
    return [f"{seconds * 1_000_000 + microseconds}{DURATION_SUFFIX}"]
