"""Documented size limits, and the checks that reject larger input before training starts."""

import numbers

MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 10_000_000
MAX_CLASSES = 1_000
MAX_DEPTH = 1_000
MAX_CLUSTER_LEAVES = 2**16
# A bin index is a uint8, and index 255 is reserved for missing values.
MAX_BINS = 255
# With more categories a column is wide: its bin indices are uint32.
MAX_BYTE_CATEGORIES = MAX_BINS - 1
# Per column. A category code must be exact in float32.
MAX_CATEGORIES = 10_000_000
# The maximum size of a single array that a fit derives from its input.
MAX_ARRAY_BYTES = 8 * 2**30


def require_at_most(name: str, value: int, limit: int) -> None:
    if value > limit:
        raise ValueError(f"{name}: {value:,} is more than the limit of {limit:,}")


def require_room(what: str, n_bytes: int, advice: str) -> None:
    """Check an allocation against the 8 GiB limit for one array.

    Args:
        what: A description of the array, for the error message.
        n_bytes: The size of the array.
        advice: The remedy, for the error message.

    Raises:
        ValueError: If `n_bytes` exceeds the limit.
    """
    if n_bytes > MAX_ARRAY_BYTES:
        raise ValueError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB, more than the limit of "
            f"{MAX_ARRAY_BYTES >> 30} GiB; {advice}"
        )


def require_integer(name: str, value: object, least: int, most: int) -> int:
    """Validate an integer parameter.

    Args:
        name: The parameter name, for the error message.
        value: The value received.
        least: The inclusive minimum.
        most: The inclusive maximum.

    Returns:
        `value` as a Python `int`.

    Raises:
        TypeError: If `value` is not an integer, or is a `bool`.
        ValueError: If `value` is out of range.
    """
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not least <= int(value) <= most:
        raise ValueError(f"{name} must be from {least:,} to {most:,}, not {value}")
    return int(value)
