"""Detect copies of rows, which a holdout split must keep on one side.

Identical rows are either copies of one observation, as after a join or oversampling, or independent
observations that coincide because the columns have few values. Splitting copies leaks their labels.
Grouping independent observations hides from the model values that it will meet in prediction.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.data.targets import Targets
from boostkit.data.validation import is_sparse

Hashes = NDArray[np.uint64]

_CHUNK_VALUES = 1 << 16
# Rows that differ in this many leading columns need no hash of the other columns.
_PREFIX_COLUMNS = 4
# With fewer distinct rows, a holdout of whole groups is too small to estimate anything.
_MIN_DISTINCT_ROWS = 32
# Copies share their target, so more conflicts than this indicate independent observations.
_MAX_CONFLICT_RATE = 0.1
# Copies make a pair of rows identical at least this many times more often than chance does.
_MIN_COLLISION_RATIO = 2.0
_SAMPLE_ROWS = 2048


def hash_copied_rows(matrix: Any, targets: Targets) -> Hashes | None:
    """Return each row's hash if `matrix` holds copies of rows, and otherwise None."""
    if not is_sparse(matrix) and not _has_duplicates(
        compute_row_hashes(matrix[:, :_PREFIX_COLUMNS])
    ):
        return None
    hashes = compute_row_hashes(matrix)
    has_copies = _has_duplicates(hashes) and not _are_coincidental(
        hashes, targets, matrix.__getitem__
    )
    return hashes if has_copies else None


def hash_shard_rows(
    chunks: Iterable[Any], targets: Targets, get_rows: Callable[[slice], Any]
) -> Hashes | None:
    """Like `hash_copied_rows`, but also without duplicates: another shard may hold the copies."""
    hashes = np.concatenate([np.empty(0, np.uint64), *map(compute_row_hashes, chunks)])
    is_coincidental = _has_duplicates(hashes) and _are_coincidental(hashes, targets, get_rows)
    return None if is_coincidental else hashes


def compute_row_hashes(matrix: Any) -> Hashes:
    """Return hashes that depend on the values only, not on the dtype or the layout."""
    n_rows, n_columns = matrix.shape
    multipliers = np.random.default_rng(0).integers(2**64, size=n_columns, dtype=np.uint64) | 1
    if is_sparse(matrix):
        words = type(matrix)((_to_words(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
        return np.asarray(words @ multipliers)
    hashes, chunk_size = np.empty(n_rows, np.uint64), max(1, _CHUNK_VALUES // n_columns)
    for start in range(0, n_rows, chunk_size):
        rows = slice(start, start + chunk_size)
        hashes[rows] = np.einsum("ij,j->i", _to_words(matrix[rows]), multipliers)
    return hashes


def _to_words(values: NDArray[Any]) -> Hashes:
    """Map ±0 to 0, and fold the exponent into the low bits, which are 0 in small integers."""
    words = np.add(values, 0.0, dtype=np.float64).view(np.uint64)
    words ^= words >> 32
    return words


def _has_duplicates(hashes: Hashes) -> bool:
    return not np.diff(np.sort(hashes)).all()


def _are_coincidental(hashes: Hashes, targets: Targets, get_rows: Callable[[slice], Any]) -> bool:
    """Return whether the rows with equal hashes are independent observations."""
    n_rows, order = len(hashes), np.argsort(hashes)
    is_repeat = np.diff(hashes[order]) == 0
    group_sizes = np.diff(np.flatnonzero(np.r_[True, ~is_repeat, True]))
    if len(group_sizes) < _MIN_DISTINCT_ROWS:
        return True
    y = (targets.values if targets.classes is None else targets.labels)[order]
    conflicting_groups = np.unique(hashes[order[1:][is_repeat & (y[1:] != y[:-1])]])
    if len(conflicting_groups) > _MAX_CONFLICT_RATE * np.count_nonzero(group_sizes > 1):
        return True
    sample = get_rows(slice(None, None, max(1, n_rows // _SAMPLE_ROWS)))
    collision_rate = group_sizes @ (group_sizes - 1) / (n_rows * (n_rows - 1))
    return bool(collision_rate < _MIN_COLLISION_RATIO * _estimate_chance_collision_rate(sample))


def _estimate_chance_collision_rate(sample: Any) -> float:
    """Return the probability that two rows are identical if the columns are independent.

    Only integers, such as counts, indicators and category codes, are equal by chance.
    """
    n_rows, n_columns = sample.shape
    rows, columns = sample.nonzero()
    if len(rows) == 0:
        return 1.0
    values = np.nan_to_num(np.ravel(sample[rows, columns]), nan=-(2.0**24))
    if (values != np.round(values)).any():
        return 0.0
    # A complex number sorts as the pair (column, value).
    pairs, counts = np.unique(columns + 1j * values, return_counts=True)
    zero_counts = n_rows - np.bincount(columns, minlength=n_columns)
    squares = zero_counts**2 + np.bincount(pairs.real.astype(np.intp), counts**2, n_columns)
    return float(np.prod(squares / n_rows**2))
