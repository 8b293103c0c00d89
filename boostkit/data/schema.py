"""Column metadata that a model stores from its training data."""

import functools
import itertools
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from boostkit.data.normalization import normalize_category
from boostkit.runtime.array_types import Flags, Ints

# The category code of a value that is not in `Schema.categories`: rare in training, or unseen.
OTHER_CODE = -1


@dataclass(frozen=True)
class Schema:
    """The column count, names and types of the training data.

    Attributes:
        n_columns: The number of columns.
        given_names: The column names if X was a data frame, otherwise None.
        categories: By column index, the categories in order of their codes. Any other value
            has OTHER_CODE, which is not missing.
        temporal: By column index, "datetime" (days since 1970, UTC), "duration" or "time" (days).
        zero_weight_labels: Labels whose class weight was 0. Their rows also get weight 0 later.
        ordered: The columns of `categories` that split by a threshold on the code. A value outside
            their order is missing.
        other_is_missing: Whether OTHER_CODE is read as missing, as in models of version 0.2.
        exact_match: The columns in which two training values had the same normalized form. Their
            values are matched exactly, and those of other columns also after normalization.
        low_cardinality: The categorical columns that, if the model uses them, list every training
            value. A large batch without a known value in one of them gives a warning.
        ignored: By column index, why no split is possible: "ids", "constant" or "missing"; or
            "mostly_ids" if most of the column's observations are pooled into OTHER_CODE.
        is_multi_label: Whether y had one column for each label, so each output is decided alone.
        high_coverage: The other categorical columns in which unseen values are improbable, and
            of whose levels a fifth or more are listed. They give the `low_cardinality` warning.
    """

    n_columns: int
    given_names: tuple[str, ...] | None = None
    categories: Mapping[int, tuple[Any, ...]] = field(default_factory=dict)
    temporal: Mapping[int, str] = field(default_factory=dict)
    zero_weight_labels: tuple[Any, ...] = ()
    ordered: frozenset[int] = frozenset()
    other_is_missing: bool = False
    exact_match: frozenset[int] = frozenset()
    low_cardinality: frozenset[int] = frozenset()
    ignored: Mapping[int, str] = field(default_factory=dict, compare=False)
    is_multi_label: bool = False
    high_coverage: frozenset[int] = field(default=frozenset(), compare=False)

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """The column names: `given_names`, or "x0", "x1" and so on."""
        return self.given_names or tuple(f"x{column}" for column in range(self.n_columns))

    @functools.cached_property
    def is_categorical(self) -> Flags:
        """A Boolean mask of the categorical columns."""
        mask = np.zeros(self.n_columns, np.bool_)
        mask[list(self.categories)] = True
        return mask

    @functools.cached_property
    def is_unordered(self) -> Flags:
        """A Boolean mask of the categorical columns that split by subsets."""
        mask = self.is_categorical.copy()
        mask[list(self.ordered)] = False
        return mask

    @functools.cached_property
    def n_unordered_categories(self) -> Ints:
        """Each unordered column's number of categories, and 0 for the other columns."""
        counts = np.zeros(self.n_columns, np.int64)
        counts[list(self.categories)] = [len(values) for values in self.categories.values()]
        return counts * self.is_unordered

    @functools.cached_property
    def has_feature_names(self) -> bool:
        """Whether the training columns had names other than pandas's default of 0, 1 and so on."""
        return any(name != str(index) for index, name in enumerate(self.given_names or ()))

    @functools.cached_property
    def _category_codes(self) -> dict[tuple[int, bool], dict[Any, int]]:
        return {}

    def get_category_codes(self, column: int, normalized: bool = False) -> Mapping[Any, int]:
        """Return the codes of the column with index `column`, by category or `normalized` form."""
        if (column, normalized) not in self._category_codes:
            categories = self.categories[column]
            keys = map(normalize_category, categories) if normalized else categories
            self._category_codes[column, normalized] = dict(zip(keys, itertools.count()))
        return self._category_codes[column, normalized]

    def allows_normalization(self, column: int) -> bool:
        """Return whether values of the column with index `column` also match by normalized form."""
        return not self.other_is_missing and column not in self.exact_match

    def get_column_indices(self, columns: Any, parameter: str) -> set[int]:
        """Apply `get_column_index` to `columns`: one column, an iterable, a mask or None."""
        is_multiindex_label = isinstance(columns, tuple) and str(columns) in self.names
        if isinstance(columns, str) or is_multiindex_label or not isinstance(columns, Iterable):
            columns = [] if columns is None else [columns]
        elif hasattr(columns, "iloc") and columns.dtype.kind == "b":  # type: ignore[attr-defined]
            mask: Any = columns
            if mask.index.tolist() != list(range(len(mask))):
                columns = mask.index[mask]
        columns = list(columns)
        if columns and all(isinstance(column, bool | np.bool_) for column in columns):
            if len(columns) != self.n_columns:
                raise ValueError(
                    f"{parameter} is a Boolean mask of length {len(columns)}, but X has "
                    f"{self.n_columns} columns; give one entry for each column"
                )
            return set(np.flatnonzero(columns).tolist())
        return {self.get_column_index(column, parameter) for column in columns}

    def get_column_index(self, column: Any, parameter: str) -> int:
        """Return the index of a column.

        Args:
            column: A column name, index or MultiIndex tuple.
            parameter: The parameter name to show in error messages.

        Raises:
            ValueError: If `column` is unknown or ambiguous.
        """
        if isinstance(column, str | tuple) and str(column) in self.names:
            return self.names.index(str(column))
        is_index = isinstance(column, numbers.Integral) and not isinstance(column, bool)
        if is_index and 0 <= int(column) < self.n_columns:
            if str(column) in self.names and self.names[int(column)] != str(column):
                raise ValueError(
                    f"{parameter} names the column {column}, which is one column's index and "
                    f"another's name; write {self.names[int(column)]!r} or {str(column)!r}"
                )
            return int(column)
        if is_index and str(column) in self.names:
            return self.names.index(str(column))
        raise ValueError(
            f"{parameter} names the column {column!r}, which is not in X; give a column name "
            f"or an index below {self.n_columns}"
        )
