"""Infer a schema by summarizing each row partition and merging the summaries."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from boostkit.data.normalization import normalize_category
from boostkit.data.schema import Schema
from boostkit.data.targets import Targets
from boostkit.data.validation import is_sparse
from boostkit.inputs.category_selection import (
    MAX_LOW_CARDINALITY,
    CategoryStatistics,
    filter_levels,
    merge_statistics,
    select_categories,
)
from boostkit.inputs.columns import CATEGORY, EMPTY, NUMBER, Column, DictionaryEncodedColumn
from boostkit.inputs.numeric_text import require_categorical_text
from boostkit.inputs.observations import are_equal, count_observations
from boostkit.inputs.sources import ColumnSource

_MAX_BLOCK_SIZE = 2**20
# The fraction of single-observation levels' rows estimates the probability of an unseen level.
_MAX_UNSEEN_FRACTION = 0.05


class PartitionStatistics(NamedTuple):
    """One partition's column names, and its kinds and category statistics by column index."""

    base_schema: Schema
    kinds: dict[int, str]
    category_statistics: dict[int, CategoryStatistics]
    ordered_levels: dict[int, tuple[Any, ...]]
    plain_text: set[int]


def read_columns(source: ColumnSource, categorical: Any) -> dict[int, Column]:
    base_schema = Schema(source.shape[1], source.names)
    declared = base_schema.get_column_indices(categorical, "categorical")
    columns = {
        index: source.read(index, base_schema.names[index], index in declared or None)
        for index in sorted(declared.union(source.get_dense_indices()))
    }
    for index in declared:
        if isinstance(column := columns[index], DictionaryEncodedColumn):
            columns[index] = column._replace(is_declared=True)
    return columns


def summarize_partition(
    source: ColumnSource, columns: dict[int, Column], targets: Targets
) -> PartitionStatistics:
    """Summarize the rows of one partition that `targets.row_mask` selects."""
    encoded = {i: c for i, c in columns.items() if isinstance(c, DictionaryEncodedColumn)}
    return PartitionStatistics(
        Schema(source.shape[1], source.names),
        {index: column.kind for index, column in columns.items()},
        {
            index: count_observations(column, columns, source.sparse, targets.row_mask)
            for index, column in encoded.items()
        },
        {
            index: tuple(value for value in column.distinct if value is not None)
            for index, column in encoded.items()
            if column.is_ordered
        },
        {index for index, column in encoded.items() if column.is_plain_text},
    )


def infer_schema(summaries: Sequence[PartitionStatistics]) -> Schema:
    base_schema = summaries[0].base_schema
    for summary in summaries:
        if summary.base_schema != base_schema:
            raise ValueError(
                f"the partitions of X have different columns: {list(base_schema.names)} and "
                f"{list(summary.base_schema.names)}"
            )
    categories, temporal, ignored = {}, {}, {}
    ordered, exact_match, low_cardinality, high_coverage = set(), set(), set(), set()
    for index in summaries[0].kinds:
        name = base_schema.names[index]
        kind, declared_levels = _merge_column_types(summaries, index, name)
        if kind != CATEGORY:
            if kind != NUMBER:
                temporal[index] = kind
            continue
        if declared_levels:
            levels: Sequence[Any] = declared_levels
            categories[index] = declared_levels
            ordered.add(index)
        else:
            statistics = merge_statistics([each.category_statistics[index] for each in summaries])
            if any(index in summary.plain_text for summary in summaries):
                require_categorical_text(statistics.values, name)
            levels, categories[index] = (
                filter_levels(statistics),
                select_categories(statistics, name),
            )
            single_fraction = np.sum(statistics.counts == 1) / max(1, statistics.counts.sum())
            if len(categories[index]) < len(levels) and single_fraction > 0.5:
                ignored[index] = "mostly_ids"
            elif len(levels) > MAX_LOW_CARDINALITY and single_fraction <= _MAX_UNSEEN_FRACTION:
                high_coverage.add(index)
        if not categories[index]:
            ignored[index] = "ids" if levels else "missing"
            continue
        if len(set(map(normalize_category, levels))) < len(levels):
            exact_match.add(index)
        if declared_levels or len(levels) <= MAX_LOW_CARDINALITY:
            low_cardinality.add(index)
    return replace(
        base_schema,
        categories=categories,
        temporal=temporal,
        ordered=frozenset(ordered),
        exact_match=frozenset(exact_match),
        low_cardinality=frozenset(low_cardinality),
        ignored=ignored,
        high_coverage=frozenset(high_coverage),
    )


def _merge_column_types(
    summaries: Sequence[PartitionStatistics], index: int, name: str
) -> tuple[str, tuple[Any, ...] | None]:
    """Return the column's kind and ordered levels, which all non-empty partitions must share."""
    types = {
        (summary.kinds[index], summary.ordered_levels.get(index))
        for summary in summaries
        if summary.kinds[index] != EMPTY
    }
    if len(types) > 1:
        descriptions = sorted(f"order {levels[:5]}" if levels else kind for kind, levels in types)
        raise TypeError(
            f"column {name!r} differs between partitions: {descriptions}; give all the same dtype"
        )
    return types.pop() if types else (CATEGORY, None)


def find_constant_columns(matrix: Any) -> dict[int, str]:
    """Return the `Schema.ignored` entries for the constant columns of a dense matrix."""
    if is_sparse(matrix):
        return {}
    indices, start = np.arange(matrix.shape[1]), 1
    # Most columns vary within the first rows, so the blocks start small.
    while len(indices) and start < len(matrix):
        stop = start + min(16 * start, 1 + _MAX_BLOCK_SIZE // len(indices))
        indices = indices[are_equal(matrix[start:stop, indices], matrix[0, indices]).all(axis=0)]
        start = stop
    return {i: "missing" if np.isnan(matrix[0, i]) else "constant" for i in indices.tolist()}
