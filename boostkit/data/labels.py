"""Validate class labels and encode them as class indices."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.data.validation import is_missing
from boostkit.runtime.limits import MAX_CLASSES, require_at_most, require_room

_SUGGEST_R2 = 'for regression, pass algorithm="l2"'


def encode_labels(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.uint16]]:
    """Return the sorted unique labels, and each row's index into them."""
    if values.dtype.kind == "c":
        raise TypeError(f"y holds complex numbers ({values.dtype}), which cannot be labels")
    if values.dtype.kind in "biuf":
        low, high = values.min(), values.max()
        is_high = values == high
        if low != high and np.count_nonzero(is_high | (values == low)) == len(values):
            return np.array([low, high]), is_high.astype(np.uint16)
    unique_labels = _sort_unique_objects(values) if values.dtype.kind == "O" else np.unique(values)
    _require_present(unique_labels[-1:], values)
    if unique_labels.dtype.kind == "S" and b"?" in unique_labels:
        raise ValueError("y has the label b'?', which is ARFF's missing value; drop those rows")
    if (
        unique_labels.dtype.kind == "f"
        and len(unique_labels) > 2
        and (unique_labels != np.floor(unique_labels)).any()
    ):
        raise ValueError(f"y is continuous, but the algorithm classifies; {_SUGGEST_R2}")
    require_at_most(f"classes in y ({_SUGGEST_R2})", len(unique_labels), MAX_CLASSES)
    if values.dtype.kind == "O":
        index = {label: i for i, label in enumerate(unique_labels.tolist())}
        return unique_labels, np.fromiter(
            map(index.__getitem__, values.tolist()), np.uint16, len(values)
        )
    return unique_labels, np.searchsorted(unique_labels, values).astype(np.uint16)


def _sort_unique_objects(values: NDArray[Any]) -> NDArray[Any]:
    """Return the sorted unique values, in a native dtype if the conversion is lossless."""
    try:
        distinct = set(values.tolist())
        _require_present(distinct, values)
        ordered = sorted(distinct)
    except TypeError as error:
        raise TypeError(
            f"y mixes labels of different types, or has ones that cannot be sorted ({error}); "
            "convert them to text or to numbers"
        ) from None
    if all(map(np.isscalar, ordered)) and set((typed := np.array(ordered)).tolist()) == distinct:
        return typed
    return np.fromiter(ordered, object)


def _require_present(labels: Iterable[Any], values: NDArray[Any]) -> None:
    if any(map(is_missing, labels)):
        # `values` may be a partition or lack the rows of weight 0, so a row index would mislead.
        missing = [value for value in values if is_missing(value)]
        raise ValueError(
            f"y has missing labels, such as {missing[0]}, in {len(missing):,} of "
            f"{len(values):,} rows; drop those rows"
        )


def validate_classes(classes: NDArray[Any], n_rows: int) -> NDArray[Any]:
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class with weight, {classes.tolist()[0]!r}; boosting needs two or more"
        )
    remedy = f"use fewer rows or classes; {_SUGGEST_R2}"
    if len(classes) > 2:
        require_room("a weight for each row and class", 8 * n_rows * len(classes), remedy)
    return classes


def get_class_indices(unique_labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.uint16]:
    index = {label: i for i, label in enumerate(classes.tolist())}
    if unknown := [label for label in unique_labels.tolist() if label not in index]:
        raise ValueError(f"y has labels {unknown[:5]} that are not among the classes {list(index)}")
    return np.array([index[label] for label in unique_labels.tolist()], np.uint16)
