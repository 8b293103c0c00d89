"""The folds of `cross_validate`."""

import heapq
import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from boostkit.data.duplicate_rows import hash_copied_rows
from boostkit.data.targets import Targets
from boostkit.data.validation import is_missing, to_vector
from boostkit.runtime.array_types import Flags, Ints
from boostkit.runtime.limits import MAX_ROWS, require_integer
from boostkit.training.dataset import Dataset, TrainingRows


class Fold(NamedTuple):
    """Masks over the rows with positive weight."""

    is_training: Flags
    is_held_out: Flags


def create_folds(cv: Any, X: Any, y: Any, groups: Any, rows: TrainingRows, seed: int) -> list[Fold]:
    """Return validated folds. X, y and `groups` still include the rows with zero weight."""
    targets = rows.targets
    n_rows = targets.n_input_rows
    if isinstance(cv, numbers.Number) or cv is None or isinstance(cv, str):
        n_folds = require_integer("cv", cv, 2, MAX_ROWS)
        fold_by_row = assign_folds(rows, encode_groups(groups, targets), n_folds, seed)
        folds = [Fold(fold_by_row != index, fold_by_row == index) for index in range(n_folds)]
    else:
        X, y = (np.empty((len(X), 0)), X.y) if isinstance(X, Dataset) else (X, y)
        folds = [
            Fold(*(_to_mask(indices, n_rows, index)[targets.weighted_rows] for indices in split))
            for index, split in enumerate(_read_splits(cv, X, y, groups))
        ]
    if not folds:
        raise ValueError(f"cv gave no folds: {cv!r}")
    return validate_folds(folds, targets)


def validate_folds(folds: list[Fold], targets: Targets) -> list[Fold]:
    for index, fold in enumerate(folds):
        _validate_fold(fold, index, targets)
    return folds


def assign_folds(rows: TrainingRows, group_by_row: Ints | None, n_folds: int, seed: int) -> Ints:
    """Return the fold that holds out each row."""
    rng = np.random.default_rng(seed)
    if group_by_row is None:
        return _assign_distinct_rows(rows, n_folds, rng)
    return _assign_groups(group_by_row, rows.targets.labels, n_folds, rng)


def _require_enough(n_folds: int, count: int, description: str) -> None:
    if n_folds > count:
        raise ValueError(
            f"cv={n_folds} would leave a fold empty: there are {count} {description} with positive "
            "weight"
        )


def _assign_distinct_rows(rows: TrainingRows, n_folds: int, rng: np.random.Generator) -> Ints:
    """Return each row's fold. Copies of a row share one, unless a fold would then be empty."""
    labels = rows.targets.labels
    if (hashes := hash_copied_rows(rows.table.matrix, rows.targets)) is not None:
        _, first_rows, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        if n_folds <= len(first_rows):
            return _assign_rows(labels[first_rows], n_folds, rng)[inverse]
    return _assign_rows(labels, n_folds, rng)


def _assign_rows(labels: Any, n_folds: int, rng: np.random.Generator) -> Ints:
    """Return each row's fold: round-robin over the rows, shuffled within each class."""
    _require_enough(n_folds, len(labels), "rows")
    order = rng.permutation(len(labels))
    fold_by_row = np.empty(len(labels), np.int64)
    fold_by_row[order[np.argsort(labels[order], kind="stable")]] = np.arange(len(labels)) % n_folds
    return fold_by_row


def encode_groups(groups: Any, targets: Targets) -> Ints | None:
    """Return a group index for each row with positive weight, or None without `groups`."""
    if groups is None:
        return None
    groups = to_vector(groups, "groups", targets.n_input_rows)[targets.weighted_rows]
    index: dict[Any, int] = {}
    codes = [index.setdefault(group, len(index)) for group in groups.tolist()]
    if any(map(is_missing, index)):
        raise ValueError("groups has missing values (NaN or None); give every row a group")
    return np.array(codes)


def _assign_groups(groups: Ints, labels: Any, n_folds: int, rng: np.random.Generator) -> Ints:
    """Return each row's fold. The groups are stratified by their rarest class.

    Within a stratum, the largest remaining group goes to the fold with the fewest of its rows.
    """
    sizes = np.bincount(groups)
    _require_enough(n_folds, len(sizes), "groups")
    rarity_ranks = np.bincount(labels).argsort(kind="stable").argsort()
    strata = np.full(len(sizes), len(rarity_ranks))
    np.minimum.at(strata, groups, rarity_ranks[labels])
    order = np.lexsort((rng.permutation(len(sizes)), -sizes, strata))
    fold_by_group = np.empty(len(sizes), np.int64)
    # Entries are (rows of this stratum, all rows, fold).
    heap = [(0, 0, fold) for fold in range(n_folds)]
    for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        heap = sorted((0, total, fold) for _, total, fold in heap)
        for group, size in zip(members.tolist(), sizes[members].tolist(), strict=True):
            stratum_total, total, fold = heap[0]
            heapq.heapreplace(heap, (stratum_total + size, total + size, fold))
            fold_by_group[group] = fold
    return fold_by_group[groups]


def _read_splits(cv: Any, X: Any, y: Any, groups: Any) -> list[tuple[Any, Any]]:
    if hasattr(cv, "split"):
        return list(cv.split(X, y) if groups is None else cv.split(X, y, groups))
    splits = list(cv) if isinstance(cv, Iterable) else [cv]
    if not all(isinstance(split, tuple | list) and len(split) == 2 for split in splits):
        raise TypeError(
            "cv must be a fold count, a scikit-learn splitter, or an iterable of (training, "
            f"held-out) row indices; got {type(cv).__name__}"
        )
    if groups is not None:
        raise ValueError("groups does not apply when cv lists the row indices; pass groups=None")
    return splits


def _to_mask(indices: Any, n_rows: int, fold: int) -> Flags:
    indices, mask = np.asarray(indices), np.zeros(n_rows, np.bool_)
    if indices.dtype == np.bool_ and indices.shape == mask.shape:
        return indices
    if indices.size:
        if indices.dtype.kind not in "iu" or not 0 <= indices.min() <= indices.max() < n_rows:
            raise ValueError(f"cv: fold {fold} must hold integer row indices in [0, {n_rows})")
        mask[indices] = True
    if np.count_nonzero(mask) < indices.size:
        raise ValueError(f"cv: fold {fold} repeats a row index; use sample_weight to repeat a row")
    return mask


def _validate_fold(fold: Fold, index: int, targets: Targets) -> None:
    for mask, description in zip(fold, ("training", "held-out"), strict=True):
        if not mask.any():
            raise ValueError(f"cv: fold {index} has no {description} rows with positive weight")
    if (fold.is_training & fold.is_held_out).any():
        raise ValueError(f"cv: fold {index} trains on some of its held-out rows")
    labels = targets.labels[fold.is_training]
    if targets.classes is not None and not targets.is_multi_label and labels.min() == labels.max():
        raise ValueError(
            f"cv: the training rows of fold {index} have only the class "
            f"{targets.classes.tolist()[labels[0]]!r}; a fold needs two classes, so use a "
            "stratified cv, with each class in two or more rows and groups"
        )
