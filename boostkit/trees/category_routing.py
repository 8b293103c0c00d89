"""How the splits of a forest route a column's categories, other values and missing values."""

import numpy as np

from boostkit.data.schema import OTHER_CODE, Schema
from boostkit.runtime.array_types import Ints
from boostkit.trees.forest import Forest


def is_other_missing(schema: Schema, column: int) -> bool:
    """Return whether a value that is not a category of `column` is encoded as missing."""
    return schema.other_is_missing or column in schema.ordered


def partition_categories(forest: Forest, node: int, schema: Schema) -> tuple[bool, Ints]:
    """Return whether `node` sends other values left, and the codes that go to the opposite side."""
    column, subset = int(forest.column[node]), forest.extra[node]
    n_categories = len(schema.categories[column])
    if is_other_missing(schema, column):
        other_left = bool(forest.missing_left[node])
    else:
        other_left = bool(forest.route_codes_left(node, np.array([OTHER_CODE]))[0])
    if subset >= 0 and forest.subset_default_left[subset] == other_left:
        codes = forest.get_listed_codes(node)
        return other_left, codes[codes < n_categories]
    goes_left = forest.route_codes_left(node, np.arange(n_categories))
    return other_left, np.flatnonzero(goes_left != other_left)
