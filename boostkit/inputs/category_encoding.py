"""Map a column's values to the category codes of a schema."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from boostkit.data.normalization import normalize_category
from boostkit.data.schema import OTHER_CODE, Schema
from boostkit.data.validation import warn_caller
from boostkit.inputs.columns import DictionaryEncodedColumn
from boostkit.runtime.array_types import Floats

# A smaller batch can consist of new categories by chance.
_MIN_WARNING_ROWS = 100
# A batch with fewer distinct values can consist of pruned levels by chance.
_MIN_WARNING_LEVELS = 25


def encode_levels(
    column: DictionaryEncodedColumn, schema: Schema, index: int, is_training: bool
) -> Floats:
    """Return the matrix value for each of `column.distinct`, then NaN for position -1."""
    if index not in schema.categories:
        return np.full(len(column.distinct) + 1, np.nan)
    codes = np.append(match_categories(column.distinct, schema, index, is_training), np.nan)
    if None in column.distinct:
        codes[:-1][[value is None for value in column.distinct]] = np.nan
    expects_known_value = index in schema.low_cardinality or index in schema.high_coverage
    if not is_training and expects_known_value and schema.categories[index]:
        _warn_if_all_unknown(column, codes, schema, index)
    if schema.other_is_missing or index in schema.ordered:
        codes[codes == OTHER_CODE] = np.nan
    return codes


def match_categories(
    values: Sequence[Any], schema: Schema, index: int, is_exact: bool = False
) -> Floats:
    """Return each value's code: by an exact match, else by its normalized form, else OTHER_CODE."""
    if not schema.categories[index]:
        return np.full(len(values), float(OTHER_CODE))
    codes = _get_codes(schema.get_category_codes(index), values)
    if is_exact or not schema.allows_normalization(index):
        return codes
    if (is_unmatched := codes == OTHER_CODE).any():
        forms = list(map(normalize_category, itertools.compress(values, is_unmatched.tolist())))
        codes[is_unmatched] = _get_codes(schema.get_category_codes(index, normalized=True), forms)
    return codes


def _get_codes(codes: Mapping[Any, int], values: Sequence[Any]) -> Floats:
    defaults = itertools.repeat(OTHER_CODE, len(values))
    return np.fromiter(map(codes.get, values, defaults, strict=True), np.float64, len(values))


def _warn_if_all_unknown(
    column: DictionaryEncodedColumn, codes: Floats, schema: Schema, index: int
) -> None:
    if len(column.positions) < _MIN_WARNING_ROWS or not (codes == OTHER_CODE).any():
        return
    # One known value among the first rows settles it without a pass over the column.
    if any((codes[column.positions[:stop]] >= 0).any() for stop in (_MIN_WARNING_ROWS, None)):
        return
    unknown = column.positions[codes[column.positions] == OTHER_CODE]
    min_level_count = 1 if index in schema.low_cardinality else _MIN_WARNING_LEVELS
    if len(unknown) >= _MIN_WARNING_ROWS and len(np.unique(unknown)) >= min_level_count:
        warn_caller(
            f"no value of column {schema.names[index]!r} is a category of the model: X has "
            f"{column.distinct[unknown[0]]!r}, and fit had {schema.categories[index][0]!r}; "
            "check that the column is encoded as it was in fit"
        )
