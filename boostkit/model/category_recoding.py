"""Remove or add categories in an ensemble's schema, and renumber the codes in its trees."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from boostkit.data.schema import OTHER_CODE
from boostkit.inputs.category_selection import MAX_LOW_CARDINALITY, sort_levels
from boostkit.model.ensemble import Ensemble, TreeEnsemble
from boostkit.runtime.array_types import Ints
from boostkit.trees.forest import Forest
from boostkit.trees.forest_kernels import mark_used_columns
from boostkit.trees.forest_packing import pack_forest
from boostkit.trees.subset_recoding import group_by_column, renumber_codes

Categories = Mapping[int, tuple[Any, ...]]

# With a smaller fraction of its levels listed, a valid batch can match none of a column's.
_MIN_LISTED_FRACTION = 0.2


def prune_categories(ensemble: Ensemble) -> Ensemble:
    """Return an ensemble with identical scores, whose schema has only the levels that it needs."""
    schema = ensemble.schema
    if not isinstance(ensemble, TreeEnsemble) or not any(schema.categories.values()):
        return ensemble
    numeric_columns, subset_columns = _find_used_columns(ensemble)
    pruned, listed_codes = dict[int, tuple[Any, ...]](), None
    for column, levels in schema.categories.items():
        if column in numeric_columns or not levels:
            continue
        if column not in subset_columns:
            pruned[column] = ()
        elif len(levels) > MAX_LOW_CARDINALITY and column not in schema.ordered:
            listed_codes = listed_codes or _group_listed_codes(ensemble.forest)
            codes = listed_codes[column]
            is_kept = np.zeros(len(levels), np.bool_)
            is_kept[codes[codes < len(levels)]] = True
            if not is_kept.any():
                # Its splits test for missing values, and a column without levels is not read.
                pruned[column] = (type(levels[0])(),)
            elif not is_kept.all():
                pruned[column] = tuple(itertools.compress(levels, is_kept.tolist()))
    return _replace_categories(ensemble, pruned, subset_columns) if pruned else ensemble


def extend_categories(ensemble: Ensemble, new_levels: Categories) -> Ensemble:
    """Return an ensemble with the same scores, whose schema also lists `new_levels`.

    Columns whose codes are read as numbers, and those of opaque learners, keep their levels.
    """
    schema = ensemble.schema
    if not isinstance(ensemble, TreeEnsemble):
        return ensemble
    numeric_columns, subset_columns = _find_used_columns(ensemble)
    extended = {
        column: levels
        if column in schema.ordered
        else sort_levels([*schema.categories[column], *levels])
        for column, levels in new_levels.items()
        if levels and column not in numeric_columns
    }
    # `forest` has already made the missing side of each subset split its default side.
    other_is_missing = schema.other_is_missing and not numeric_columns.isdisjoint(schema.categories)
    if not extended and other_is_missing == schema.other_is_missing:
        return ensemble
    recoded = _replace_categories(ensemble, extended, subset_columns)
    # A model of version 0.2 has no record of colliding normalized forms.
    exact_match = frozenset(schema.categories) if schema.other_is_missing else schema.exact_match
    schema = replace(recoded.schema, other_is_missing=other_is_missing, exact_match=exact_match)
    return replace(recoded, schema=schema)


def _find_used_columns(ensemble: TreeEnsemble) -> tuple[set[int], set[int]]:
    """Return the columns of threshold splits and linear splits, and those of subset splits."""
    as_number, as_subset = np.zeros((2, ensemble.schema.n_columns), np.bool_)
    mark_used_columns(ensemble.params, ensemble.starts, as_number, as_subset)
    return set(np.flatnonzero(as_number).tolist()), set(np.flatnonzero(as_subset).tolist())


def _group_listed_codes(forest: Forest) -> dict[int, Ints]:
    """Return, for each column that has subset splits, the codes that they list."""
    nodes = forest.find_subset_splits()
    return {
        column: forest.gather_listed_codes(nodes[indices])[1]
        for column, indices in group_by_column(forest.column[nodes]).items()
    }


def _replace_categories(
    ensemble: TreeEnsemble, changed: Categories, subset_columns: set[int]
) -> TreeEnsemble:
    old_levels = ensemble.schema.categories
    high_coverage = ensemble.schema.high_coverage - {
        column
        for column, levels in changed.items()
        if len(levels) < _MIN_LISTED_FRACTION * len(old_levels[column])
    }
    schema = replace(
        ensemble.schema, categories={**old_levels, **changed}, high_coverage=high_coverage
    )
    code_maps = {}
    for column in changed.keys() & subset_columns:
        get_code = schema.get_category_codes(column).get
        codes = map(get_code, old_levels[column], itertools.repeat(OTHER_CODE))
        code_maps[column] = np.fromiter(codes, np.int64, len(old_levels[column]))
    if not code_maps and not schema.other_is_missing:
        return replace(ensemble, schema=schema)
    params, starts = pack_forest(renumber_codes(ensemble.forest, code_maps))
    return replace(ensemble, schema=schema, params=params, starts=starts)
