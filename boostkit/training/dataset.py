"""`boostkit.Dataset`: training data that is validated and binned once."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple, Never

import numpy as np
from numpy.typing import NDArray

from boostkit.data.bin_cache import enable_bin_cache
from boostkit.data.label_matrix import LabelMatrix, is_label_matrix, read_label_matrix
from boostkit.data.schema import OTHER_CODE, Schema
from boostkit.data.table import Table
from boostkit.data.targets import ClassWeight, Targets, encode_labels, validate_targets
from boostkit.data.validation import is_sparse, require_aligned_index, to_vector
from boostkit.inputs.columns import (
    Column,
    DictionaryEncodedColumn,
    NumericColumn,
    read_array_column,
)
from boostkit.inputs.conversion import prepare_training_data
from boostkit.inputs.sources import ColumnSource, open_source
from boostkit.model.ensemble import set_read_only
from boostkit.runtime.array_types import Flags
from boostkit.runtime.thread_pool import create_thread_pool


class TrainingRows(NamedTuple):
    """The encoded rows with positive weight. `bin_table` caches the bins of `table`."""

    table: Table
    targets: Targets

    def select_rows(self, row_mask: Flags, *, has_values: bool = True) -> TrainingRows:
        """Return a subset of the rows, whose bins are taken from those of `table`.

        Without `has_values`, a dense matrix is replaced by a view of one NaN, which uses no memory.
        """
        table, targets = self.table, self._select_targets(row_mask)
        if has_values or table.is_sparse:
            matrix = _select_matrix_rows(table.matrix, row_mask)
        else:
            matrix = np.broadcast_to(np.nan, (targets.total_rows, table.n_columns))
        return create_training_rows(matrix, table.schema, targets, (table, row_mask))

    def extract_rows(self, row_mask: Flags) -> tuple[Any, Targets]:
        """Return the matrix and the targets of a subset of the rows, for evaluation."""
        return _select_matrix_rows(self.table.matrix, row_mask), self._select_targets(row_mask)

    def _select_targets(self, row_mask: Flags) -> Targets:
        with create_thread_pool(None, 0) as team:
            return self.targets.select_rows(row_mask, team)


def create_training_rows(
    matrix: Any, schema: Schema, targets: Targets, source: tuple[Table, Flags] | None = None
) -> TrainingRows:
    table = Table(matrix, schema)
    enable_bin_cache(table, targets.sample_weight, source)
    return TrainingRows(table, targets)


def _select_matrix_rows(matrix: Any, row_mask: Flags) -> Any:
    if is_sparse(matrix):
        return matrix[row_mask]
    if matrix.flags.f_contiguous:
        return matrix.T.compress(row_mask, axis=1).T
    return matrix.compress(row_mask, axis=0)


class Dataset:
    """Training data that is validated and binned once, for any number of fits and threads.

    It is immutable, and holds a copy of its arguments. It serves classification and regression.

    Args:
        X: the training rows, as in `fit`.
        y: each row's label or regression target, or a multi-label matrix.
        sample_weight: frequency weights, as in `fit`.
        categorical: further columns to treat as categories, by name or index.

    Raises:
        ValueError, TypeError: an argument is invalid.
    """

    __slots__ = ("_pooled_columns", "_rows", "_sample_weight", "_targets", "_y")

    def __init__(self, X: Any, y: Any, sample_weight: Any = None, categorical: Any = None) -> None:
        def create_weights_only(n_rows: int) -> Targets:
            self._y = _copy_y(y, n_rows)
            return validate_targets(np.zeros(n_rows), sample_weight, n_rows, regression=True)

        require_aligned_index(X, y, sample_weight)
        matrix, schema, weighted = prepare_training_data(X, categorical, create_weights_only)
        self._sample_weight = (
            None if sample_weight is None else set_read_only(np.array(sample_weight, np.float64))
        )
        matrix = matrix.tocsc(copy=True) if is_sparse(matrix) else matrix.copy(order="K")
        self._rows = create_training_rows(matrix, schema, weighted)
        self._targets: dict[bool, Targets] = {}
        if isinstance(self._y, LabelMatrix):
            self._y.to_indicators(weighted.row_mask)
        else:
            _require_complete(self._y[weighted.weighted_rows])
        # A resumed model may list a level that `matrix` holds as OTHER_CODE.
        self._pooled_columns: dict[int, Column] = {}
        for index in schema.categories:
            if (_get_column(matrix, index) == OTHER_CODE).any():
                column = open_source(X).read(index, schema.names[index], True)
                assert isinstance(column, DictionaryEncodedColumn)
                positions = column.positions[weighted.weighted_rows].copy()
                self._pooled_columns[index] = column._replace(positions=positions)

    def __len__(self) -> int:
        return len(self._y)

    def __repr__(self) -> str:
        return f"Dataset({len(self):,} rows, {self.shape[1]:,} columns)"

    def __array__(self, *arguments: Any, **options: Any) -> Never:
        raise TypeError(
            "a Dataset is only for fit, cross_validate and boost_round; pass the original X"
        )

    def __getstate__(self) -> tuple[Any, ...]:
        table, weighted = self._rows
        rows = table.matrix, table.schema, weighted
        return rows, self._y, self._sample_weight, self._pooled_columns

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        rows, y, weights, self._pooled_columns = state
        self._rows, self._targets, self._y = create_training_rows(*rows), {}, _copy_y(y, len(y))
        self._sample_weight = None if weights is None else set_read_only(weights)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns of X."""
        return len(self), self._rows.table.n_columns

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The column names of a data frame, or "x0", "x1", ... for an array."""
        return self._rows.table.schema.names

    @property
    def y(self) -> NDArray[Any]:
        """The labels or regression targets, as a read-only array."""
        return np.asarray(self._y)

    @property
    def sample_weight(self) -> NDArray[np.float64] | None:
        """The sample weights as a read-only array, or None."""
        return self._sample_weight

    def _decode_rows(self) -> tuple[Any, Any, Any]:
        """Return X, y and sample_weight without zero-weight rows, to encode with another schema."""
        table, weighted = self._rows
        matrix, schema, rows = table.matrix, table.schema, weighted.weighted_rows

        def read_column(index: int, name: str, as_category: bool | None) -> Column:
            values = _get_column(matrix, index)
            if index in schema.categories:
                positions = np.nan_to_num(values, nan=-1).astype(np.intp)
                column = DictionaryEncodedColumn(list(schema.categories[index]), positions)
                return self._pooled_columns.get(index, column)
            if index in schema.temporal:
                return NumericColumn(schema.temporal[index], values)
            return read_array_column(values, name, as_category)

        is_numeric = not (schema.categories or schema.temporal)
        source = ColumnSource(
            matrix.shape,
            schema.given_names,
            read_column,
            matrix if table.is_sparse else None,
            lambda: matrix if is_numeric else None,
        )
        weights = None if self._sample_weight is None else self._sample_weight[rows]
        return source, self._y[rows], weights

    def _get_rows(self, regression: bool, class_weight: ClassWeight) -> TrainingRows:
        create_targets = functools.partial(
            validate_targets, self._y, self._sample_weight, len(self), regression=regression
        )
        if class_weight is not None:
            return self._attach_targets(create_targets(class_weight=class_weight))
        if regression not in self._targets:
            self._targets[regression] = create_targets()
        return self._attach_targets(self._targets[regression])

    def _attach_targets(self, targets: Targets) -> TrainingRows:
        table, weighted = self._rows
        if not targets.zero_weight_labels and targets.total_rows == weighted.total_rows:
            return TrainingRows(table, targets)
        assert targets.row_mask is not None
        schema = replace(table.schema, zero_weight_labels=targets.zero_weight_labels)
        row_mask = targets.row_mask[weighted.weighted_rows]
        return create_training_rows(_select_matrix_rows(table.matrix, row_mask), schema, targets)


def _copy_y(y: Any, n_rows: int) -> NDArray[Any] | LabelMatrix:
    if is_label_matrix(y):
        return read_label_matrix(y, n_rows)
    return set_read_only(to_vector(y, "y", n_rows).copy())


def _get_column(matrix: Any, index: int) -> NDArray[Any]:
    return matrix[:, [index]].toarray()[:, 0] if is_sparse(matrix) else matrix[:, index]


def _require_complete(y: NDArray[Any]) -> None:
    """Reject a y that neither classification nor regression accepts."""
    try:
        validate_targets(y, None, len(y), regression=True)
    except TypeError, ValueError:
        if y.dtype.kind == "f":
            raise
        encode_labels(y)


def prepare_training_rows(
    X: Any,
    y: Any,
    sample_weight: Any,
    categorical: Any,
    *,
    regression: bool,
    class_weight: ClassWeight = None,
) -> TrainingRows:
    """Return the rows of a `Dataset`, or else validate X and y without copying them."""
    if isinstance(X, Dataset):
        reject_dataset_arguments(y=y, sample_weight=sample_weight, categorical=categorical)
        return X._get_rows(regression, class_weight)
    require_aligned_index(X, y, sample_weight)
    create_targets = functools.partial(
        validate_targets, y, sample_weight, regression=regression, class_weight=class_weight
    )
    return create_training_rows(*prepare_training_data(X, categorical, create_targets))


def reject_dataset_arguments(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise TypeError(f"{name} must be None when X is a Dataset; pass it to Dataset instead")
