"""Training targets: validated labels or regression values, with sample and class weights."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from boostkit.data.class_weights import ClassWeight, FittedClassWeights, compute_class_weights
from boostkit.data.label_matrix import compute_strata, is_label_matrix, read_label_matrix
from boostkit.data.labels import encode_labels, get_class_indices, validate_classes
from boostkit.data.validation import is_missing, to_finite_floats, to_vector
from boostkit.runtime.array_types import Floats, Floats2D
from boostkit.runtime.thread_pool import Team, allreduce_sum

__all__ = [
    "ClassWeight",
    "FittedClassWeights",
    "Targets",
    "encode_labels",
    "is_missing",
    "normalize_weights",
    "to_vector",
    "validate_sample_weight",
    "validate_targets",
    "zero_weights_for_labels",
]

_MIN_INITIAL_WEIGHT = 1e-300
# Larger sample weights are rescaled together, so that their sums stay finite.
_MAX_SAMPLE_WEIGHT = 1e100
# Relative to the maximum weight, so that the ratio of two classes' totals stays finite.
_MIN_RELATIVE_WEIGHT = 1e-290
# A cumulative sum over 1e6 uniform row weights has a relative error of 2e-11, so this
# is wider than the tolerance in prediction/weighted_median.py, which sums over rounds.
_MEDIAN_TOLERANCE = 1e-9


class Targets(NamedTuple):
    """The targets and weights of the rows with positive weight.

    Attributes:
        classes: The sorted labels, or the columns of multi-label y; None for regression.
        labels: Each row's index into `classes`. For multi-label y it serves stratification only.
        values: Each row's y, for regression.
        sample_weight: Frequency weights: a weight of 2 equals a repeated row.
        initial_weights: The initial distribution, D¹.
        class_weights: Each class's multiplier of `sample_weight` in D¹.
        row_mask: Selects these rows from the input; None if it selects all.
        total_rows: The row count over all processes of the fit.
        total_weight: The sum of `sample_weight` over all processes of the fit.
        zero_weight_labels: Labels excluded from `classes` by a class weight of 0.
        indicators: Multi-label y, of shape (n_rows, n_labels); otherwise None.
    """

    classes: NDArray[Any] | None
    labels: NDArray[np.uint16]
    values: Floats
    sample_weight: Floats
    initial_weights: Floats
    class_weights: Floats | None
    row_mask: NDArray[np.bool_] | None
    total_rows: int
    total_weight: float
    zero_weight_labels: tuple[Any, ...] = ()
    indicators: NDArray[np.bool_] | None = None

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def is_multi_label(self) -> bool:
        return self.indicators is not None

    @property
    def weighted_rows(self) -> slice | NDArray[np.bool_]:
        """An index that selects these rows from the caller's."""
        return slice(None) if self.row_mask is None else self.row_mask

    @property
    def n_input_rows(self) -> int:
        """The row count of y, including the rows with zero weight."""
        return len(self.labels if self.row_mask is None else self.row_mask)

    def drop_zero_weight_rows(self, matrix: Any) -> Any:
        """Return these rows of the caller's `matrix`, with no copy if they are all of them."""
        return matrix if self.row_mask is None else matrix[self.row_mask]

    def sample_stratified(
        self, fraction: float, seed: int, row_hashes: NDArray[np.uint64] | None = None
    ) -> NDArray[np.bool_]:
        """Return a mask of `fraction` of each class's rows, but never of all of them.

        Rows of a class with equal `row_hashes` are selected together.
        """
        rng = np.random.default_rng(seed)
        if row_hashes is None:
            order = rng.permutation(len(self.labels))
        else:
            order = np.argsort(row_hashes * (rng.integers(2**64, dtype=np.uint64) | 1))
        order = order[np.argsort(self.labels[order], kind="stable")]
        sizes = np.bincount(self.labels)
        sample_sizes = np.minimum(np.round(fraction * sizes), sizes - 1)
        stops = np.cumsum(sizes) - sizes + sample_sizes
        row_mask = np.empty(len(order), np.bool_)
        row_mask[order] = np.arange(len(order)) < np.repeat(stops, sizes)
        if row_hashes is not None:
            first_unselected = order[stops.astype(np.intp)[self.labels]]
            row_mask &= row_hashes != row_hashes[first_unselected]
        return row_mask

    def select_rows(self, row_mask: NDArray[np.bool_], team: Team) -> Self:
        """Return these rows, with their weights normalized over every process of `team`."""
        row_weights, weights = self.sample_weight[row_mask], self.initial_weights[row_mask]
        totals = np.array([len(row_weights), row_weights.sum(), weights.sum()])
        allreduce_sum(team, totals)
        return self._replace(
            labels=self.labels[row_mask],
            values=self.values[row_mask] if self.classes is None else self.values,
            indicators=None if self.indicators is None else self.indicators[row_mask],
            sample_weight=row_weights,
            initial_weights=normalize_weights(weights, totals[2]),
            row_mask=None,
            total_rows=int(totals[0]),
            total_weight=float(totals[1]),
        )

    def flatten_labels(self) -> Targets:
        """Return multi-label targets as two classes, with one row for each row and label."""
        if self.indicators is None:
            return self
        n_labels = self.n_classes
        return self._replace(
            classes=np.arange(2),
            labels=self.indicators.ravel().astype(np.uint16),
            sample_weight=np.repeat(self.sample_weight, n_labels),
            initial_weights=np.repeat(self.initial_weights / n_labels, n_labels),
            row_mask=None,
            total_rows=self.total_rows * n_labels,
            total_weight=self.total_weight * n_labels,
            indicators=None,
        )

    def flatten_scores(self, scores: Floats2D) -> Floats2D:
        """Return a view of C-contiguous `scores` with the rows of `flatten_labels`."""
        return scores.reshape(-1, 1) if self.is_multi_label else scores

    def compute_median(self) -> float:
        order = np.argsort(self.values)
        cumulative = np.cumsum(self.initial_weights[order])
        index = np.searchsorted(cumulative, (0.5 - _MEDIAN_TOLERANCE) * cumulative[-1])
        return float(self.values[order[index]])


def validate_targets(
    y: Any,
    sample_weight: Any,
    n_rows: int,
    *,
    regression: bool,
    class_weight: ClassWeight | FittedClassWeights = None,
    classes: NDArray[Any] | None = None,
    multi_label: bool = False,
) -> Targets:
    """Validate y and the weights.

    If a model's `classes` are given, y must hold a subset of them or, if that model is
    `multi_label`, have a column for each. Without `classes`, the shape of y decides.
    """
    if n_rows == 0:
        raise ValueError("X has no rows")
    if multi_label or (classes is None and not regression and is_label_matrix(y)):
        if class_weight is not None:
            raise ValueError("class_weight does not apply to multi-label y; use sample_weight")
        return _validate_multi_label(y, sample_weight, n_rows, classes)
    values = to_vector(y, "y", n_rows)
    row_weights, row_mask = validate_sample_weight(sample_weight, n_rows)
    if row_mask is not None:
        values, row_weights = values[row_mask], row_weights[row_mask]
    labels, floats, class_weights = np.zeros(len(values), np.uint16), np.empty(0), None
    if regression:
        if class_weight is not None:
            raise ValueError("class_weight does not apply to regression; use sample_weight")
        floats = to_finite_floats(values, "y")
        if np.abs(floats).max() > 1e300:
            extreme = floats[np.abs(floats).argmax()]
            raise ValueError(f"y holds numbers beyond ±1e300, such as {extreme:g}; rescale it")
    else:
        unique_labels, labels = encode_labels(values)
        are_classes_new = classes is None
        if classes is None:
            classes = validate_classes(unique_labels, len(values))
        else:
            labels = get_class_indices(unique_labels, classes)[labels]
        if class_weight is not None:
            class_totals = np.bincount(labels, row_weights, len(classes)).astype(np.float64)
            class_weights = compute_class_weights(class_weight, classes, class_totals)
            if not class_weights.all() and not are_classes_new:
                raise ValueError(
                    f"class_weight is zero for {classes[class_weights == 0].tolist()}, but a model "
                    "cannot lose a class; give those rows a sample_weight of 0"
                )
            if not class_weights.all():
                # A zero-weight class is dropped, like a zero-weight row.
                return _drop_zero_weight_classes(y, sample_weight, n_rows, classes, class_weights)
    weights = row_weights if class_weights is None else row_weights * class_weights[labels]
    initial_weights = normalize_weights(weights, float(weights.sum()))
    total = float(row_weights.sum())
    return Targets(
        classes,
        labels,
        floats,
        row_weights,
        initial_weights,
        class_weights,
        row_mask,
        len(labels),
        total,
    )


def _validate_multi_label(
    y: Any, sample_weight: Any, n_rows: int, classes: NDArray[Any] | None
) -> Targets:
    matrix = read_label_matrix(y, n_rows)
    matrix = matrix if classes is None else matrix.select_labels(classes)
    weighted = validate_targets(np.zeros(n_rows), sample_weight, n_rows, regression=True)
    indicators = matrix.to_indicators(weighted.row_mask)
    labels = compute_strata(indicators)
    return weighted._replace(
        classes=matrix.names, labels=labels, values=np.empty(0), indicators=indicators
    )


def normalize_weights(weights: Floats, total: float) -> Floats:
    initial_weights = weights / total
    return np.maximum(initial_weights, _MIN_INITIAL_WEIGHT, out=initial_weights)


def validate_sample_weight(
    sample_weight: Any, n_rows: int, name: str = "sample_weight"
) -> tuple[Floats, NDArray[np.bool_] | None]:
    """Return frequency weights, and a mask of the positive ones (None if all are positive)."""
    if sample_weight is None:
        return np.ones(n_rows), None
    row_weights = to_finite_floats(to_vector(sample_weight, name, n_rows), name)
    if row_weights.min() < 0:
        raise ValueError(f"{name} is negative in row {row_weights.argmin()}; weights are counts")
    row_mask, max_weight = row_weights > 0, row_weights.max()
    if max_weight == 0:
        raise ValueError(f"{name} is zero for every row; at least one weight must be positive")
    relative = row_weights / max_weight
    mean = relative.sum() / np.count_nonzero(row_mask)
    if max_weight > _MAX_SAMPLE_WEIGHT:
        row_weights = relative * _MAX_SAMPLE_WEIGHT
    elif mean * max_weight < 1:
        row_weights = relative / mean
    row_weights = np.where(
        row_mask, np.maximum(row_weights, _MIN_RELATIVE_WEIGHT * row_weights.max()), 0.0
    )
    return row_weights, None if row_mask.all() else row_mask


def has_non_unit_weights(sample_weight: Any) -> bool:
    """Return whether these valid weights give another fit than `sample_weight=None`."""
    if sample_weight is None:
        return False
    return bool((validate_sample_weight(sample_weight, len(sample_weight))[0] != 1).any())


def zero_weights_for_labels(
    zero_weight_labels: tuple[Any, ...], y: Any, sample_weight: Any, n_rows: int
) -> Any:
    """Return `sample_weight`, with 0 for rows whose label is in `zero_weight_labels`."""
    if not zero_weight_labels or n_rows == 0:
        return sample_weight
    row_weights = validate_sample_weight(sample_weight, n_rows)[0]
    rows = np.flatnonzero(row_weights)
    unique_labels, labels = encode_labels(to_vector(y, "y", n_rows)[rows])
    row_weights[rows] *= np.array(
        [label not in zero_weight_labels for label in unique_labels.tolist()]
    )[labels]
    if not row_weights.any():
        raise ValueError(f"class_weight is zero for every class in y, {unique_labels.tolist()}")
    return row_weights


def _drop_zero_weight_classes(
    y: Any, sample_weight: Any, n_rows: int, classes: NDArray[Any], class_weights: Floats
) -> Targets:
    zero_weight_labels = tuple(classes[class_weights == 0].tolist())
    remaining = zero_weights_for_labels(zero_weight_labels, y, sample_weight, n_rows)
    class_weight = dict(zip(classes.tolist(), class_weights.tolist(), strict=True))
    targets = validate_targets(y, remaining, n_rows, regression=False, class_weight=class_weight)
    return targets._replace(zero_weight_labels=zero_weight_labels)
