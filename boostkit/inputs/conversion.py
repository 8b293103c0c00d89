"""Convert X to the numeric matrix for training or prediction, with categories as codes."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.data.normalization import normalize_category
from boostkit.data.schema import OTHER_CODE, Schema
from boostkit.data.targets import Targets
from boostkit.data.validation import (
    require_column_count,
    require_nonempty,
    to_numeric_matrix,
    warn_caller,
)
from boostkit.inputs.category_encoding import encode_levels, match_categories
from boostkit.inputs.category_selection import select_categories
from boostkit.inputs.column_checks import require_fitted_type
from boostkit.inputs.columns import Column, DictionaryEncodedColumn, NumericColumn
from boostkit.inputs.schema_inference import (
    find_constant_columns,
    infer_schema,
    read_columns,
    summarize_partition,
)
from boostkit.inputs.sources import ColumnSource, has_column_names, open_source

_MISSING_NAMES_WARNING = (
    "X does not have valid feature names, but the model was fitted with feature names; "
    "its columns are matched by position"
)


@dataclass(frozen=True)
class PositionalData:
    """X without column names, about which the caller has already warned."""

    X: Any


def prepare_training_data(X: Any, categorical: Any, create_targets: Any) -> tuple[Any, Schema, Any]:
    """Return the matrix, the schema and `create_targets(n_rows)`, without zero-weight rows."""
    if categorical is not None or has_column_names(X):
        matrix, schema, targets = _convert_training_columns(X, categorical, create_targets)
    else:
        matrix = to_numeric_matrix(X)
        require_nonempty(matrix.shape)
        schema, targets = Schema(matrix.shape[1]), create_targets(matrix.shape[0])
    matrix = targets.drop_zero_weight_rows(matrix)
    ignored = find_constant_columns(matrix) | dict(schema.ignored)
    schema = replace(schema, zero_weight_labels=targets.zero_weight_labels, ignored=ignored)
    return matrix, schema, targets


def prepare_prediction_data(X: Any, schema: Schema) -> Any:
    """Return X as a matrix with the column order and category codes of `schema`."""
    if is_positional := isinstance(X, PositionalData):
        X = X.X
    if schema.categories or schema.temporal or isinstance(X, ColumnSource) or has_column_names(X):
        source = open_source(X)
        matrix, has_names = _convert_prediction_columns(source, schema), source.names is not None
    else:
        matrix, has_names = to_numeric_matrix(X), False
        require_column_count(matrix.shape[1], schema)
    if schema.has_feature_names and not (has_names or is_positional):
        warn_caller(_MISSING_NAMES_WARNING)
    return matrix


def add_feature_name_warning(predict: Callable[[Any], Any], schema: Schema) -> Callable[[Any], Any]:
    """Make a fast path for arrays, which returns None for other X, warn as the slow path does."""

    def predict_with_warning(X: Any) -> Any:
        if (scores := predict(X)) is not None:
            warn_caller(_MISSING_NAMES_WARNING)
        return scores

    return predict_with_warning if schema.has_feature_names else predict


def infer_categories(X: Any, schema: Schema, targets: Targets) -> Mapping[int, tuple[Any, ...]]:
    """Return, for each unordered column, the sorted levels of X that match none in `schema`.

    An ordered column whose levels were pruned gets the ordered levels of X.
    """
    source = open_source(X)
    _require_no_new_numbers(source, schema)
    source, columns = _read_prediction_columns(source, schema, reads_unlisted=True)
    summary, new_categories = summarize_partition(source, columns, targets), {}
    for index, categories in schema.categories.items():
        if index in schema.ordered:
            if not categories:
                new_categories[index] = summary.ordered_levels.get(index, ())
            continue
        levels = select_categories(summary.category_statistics[index], schema.names[index])
        is_new = match_categories(levels, schema, index) == OTHER_CODE
        levels = tuple(itertools.compress(levels, is_new))
        if schema.allows_normalization(index):
            # Normalized forms must stay unique: the other spellings match the first one.
            first_levels = {normalize_category(level): level for level in reversed(levels)}
            levels = tuple(filter(set(first_levels.values()).__contains__, levels))
        new_categories[index] = levels
    return new_categories


def _require_no_new_numbers(source: ColumnSource, schema: Schema) -> None:
    """Reject numbers in a column that is categorical because it had no value in the first fit."""
    source_indices = _match_columns(source, schema)
    for index, categories in schema.categories.items():
        if categories or schema.ignored.get(index) != "missing":
            continue
        column = source.read(source_indices[index], name := schema.names[index], None)
        if isinstance(column, NumericColumn) and not np.isnan(column.values).all():
            raise TypeError(
                f"resume: column {name!r} was all missing in the first fit and is typed as "
                f"categorical, but now has {column.kind} values; repeat the first fit with a float "
                "or datetime dtype for it, or give it a categorical dtype if it holds categories"
            )


def _convert_training_columns(
    X: Any, categorical: Any, create_targets: Callable[[int], Targets]
) -> tuple[Any, Schema, Targets]:
    source = open_source(X)
    require_nonempty(source.shape)
    targets, columns = create_targets(source.shape[0]), read_columns(source, categorical)
    schema = infer_schema([summarize_partition(source, columns, targets)])
    return _build_matrix(source, columns, schema, is_training=True), schema, targets


def _convert_prediction_columns(source: ColumnSource, schema: Schema) -> Any:
    is_whole_frame = schema.n_columns == source.shape[1] and not (
        schema.categories or schema.temporal
    )
    if is_whole_frame and (matrix := source.get_float_matrix()) is not None:
        return _select_columns(matrix, _match_columns(source, schema))
    source, columns = _read_prediction_columns(source, schema, reads_unlisted=False)
    return _build_matrix(source, columns, schema, is_training=False)


def _read_prediction_columns(
    source: ColumnSource, schema: Schema, reads_unlisted: bool
) -> tuple[ColumnSource, dict[int, Column]]:
    """Return `source` with its sparse matrix in the schema's column order, and the other columns.

    Without `reads_unlisted`, a column that lists no category is not read, except that a split can
    test whether an id is missing.
    """
    source_indices = _match_columns(source, schema)
    indices: Sequence[int] = range(schema.n_columns)
    if source.sparse is not None:
        dense_indices = np.flatnonzero(np.isin(source_indices, source.dense_indices)).tolist()
        indices = sorted({*dense_indices, *schema.categories, *schema.temporal})
        source = source._replace(sparse=_select_columns(source.sparse, source_indices))
    columns: dict[int, Column] = {}
    for index in indices:
        source_index, categories = source_indices[index], schema.categories.get(index)
        is_unlisted = categories == () and not reads_unlisted
        if is_unlisted and schema.ignored.get(index) != "ids":
            columns[index] = DictionaryEncodedColumn([], np.full(source.shape[0], -1))
        elif is_unlisted and (is_missing := source.read_missing_mask(source_index)) is not None:
            columns[index] = DictionaryEncodedColumn([""], -is_missing.view(np.int8))
        else:
            columns[index] = source.read(source_index, schema.names[index], categories is not None)
            require_fitted_type(columns[index], schema, index)
    return source, columns


def _match_columns(source: ColumnSource, schema: Schema) -> Sequence[int]:
    """Return the index in `source` of each schema column, matched by name if both have names."""
    if source.names is None or (schema.given_names is None and not source.requires_names):
        require_column_count(source.shape[1], schema)
        return range(schema.n_columns)
    index_by_name = {name: index for index, name in enumerate(source.names)}
    if missing_names := [name for name in schema.names if name not in index_by_name]:
        raise ValueError(f"X lacks columns that the model was fitted on: {missing_names[:20]}")
    return [index_by_name[name] for name in schema.names]


def _select_columns(matrix: Any, indices: Sequence[int]) -> Any:
    return matrix if list(indices) == list(range(matrix.shape[1])) else matrix[:, indices]


def _build_matrix(
    source: ColumnSource, columns: dict[int, Column], schema: Schema, is_training: bool
) -> Any:
    def write_column(index: int, out: NDArray[Any]) -> NDArray[Any]:
        if isinstance(column := columns[index], NumericColumn):
            out[:] = column.values
            return out
        codes = encode_levels(column, schema, index, is_training).astype(out.dtype)
        return codes.take(column.positions, out=out, mode="wrap")

    if source.sparse is not None:
        arrays = (write_column(index, np.empty(source.shape[0])) for index in columns)
        return _replace_sparse_columns(source.sparse, list(columns), arrays)
    dtypes = {
        column.values.dtype for column in columns.values() if isinstance(column, NumericColumn)
    }
    shape = source.shape[0], schema.n_columns
    matrix = np.empty(shape, np.result_type(np.float32, *dtypes), order="F")
    for index in columns:
        write_column(index, matrix[:, index])
    return matrix


def _replace_sparse_columns(matrix: Any, indices: list[int], arrays: Iterable[Any]) -> Any:
    from scipy import sparse

    if not indices:
        return matrix
    order = np.arange(matrix.shape[1])
    order[indices] = matrix.shape[1] + np.arange(len(indices))
    replacements = [sparse.csc_array(array[:, None]) for array in arrays]
    return sparse.hstack([matrix, *replacements], format="csc")[:, order]
