"""Tables and models with many categories, other values, missing values and an ordered column."""

import functools
import itertools
from dataclasses import replace

import numpy as np
import pandas as pd

import boostkit
from boostkit.data.schema import Schema
from boostkit.trees.packed_tree import DEFAULT_LEFT_LIST, DEFAULT_RIGHT_LIST
from tests.support.model_factories import (
    create_leaf,
    create_model_from_trees,
    create_stump,
    create_tree,
)

SIZES = ["tiny", "small", "medium", "large", "huge"]


def create_category_table(n_levels=3000, n_rows=30_000, seed=0):
    """Return X and y. Levels of one row, missing values and each `size` have their own effect."""
    rng = np.random.default_rng(seed)
    code, size = rng.integers(n_levels, size=n_rows), rng.integers(len(SIZES), size=n_rows)
    is_rare, is_missing = rng.integers(10, size=n_rows) == [[0], [1]]
    postcodes = np.where(is_rare, [f"r{seed}x{row}" for row in range(n_rows)], code.astype("U"))
    X = pd.DataFrame(
        {
            "postcode": ("p" + pd.Series(postcodes)).mask(is_missing),
            "size": pd.Categorical.from_codes(size - (rng.random(n_rows) < 0.1), SIZES, True),
        }
    )
    effect = np.select([is_rare, is_missing], [3, -3], 4 * (code % 2) - 2)
    return X, (effect + size - 2 + rng.logistic(size=n_rows) / 2 > 0).astype(int)


@functools.cache
def fit_category_model(learner="stump"):
    return boostkit.fit(*create_category_table(), learner=learner, algorithm="real", n_rounds=8)


@functools.cache
def create_listed_model(n_levels, other_is_missing=False, has_trees=True):
    """Return a model of every combination of default side and missing side, and rows to score."""
    rng = np.random.default_rng(0)
    texts = tuple(f"it's {code}" for code in range(n_levels))
    categories = {0: texts, 1: tuple(range(0, 2 * n_levels, 2)), 2: texts[::-1]}
    schema = Schema(
        3,
        ("text", "number", "ordered"),
        categories,
        ordered=frozenset([2]),
        other_is_missing=other_is_missing,
    )

    def create_list(default_side, n_codes=n_levels // 3):
        return [default_side, n_codes, *np.sort(rng.choice(n_levels, n_codes, replace=False))]

    trees = [create_stump(2, n_levels // 3, False), create_stump(2, n_levels // 2 + 0.5, True)]
    for side, missing_left in itertools.product([DEFAULT_LEFT_LIST, DEFAULT_RIGHT_LIST], [0, 1]):
        trees += [create_stump(column, 0, missing_left, create_list(side)) for column in (0, 1)]
        trees.append(create_stump(0, 0, missing_left, create_list(side, 0)))
        for n_codes in [0, n_levels // 3] * has_trees:
            first, second = create_list(side), create_list(side, n_codes)
            nodes = [
                [0, 0, missing_left, 1, 1, 0],
                [1, 0, missing_left, 3, 0.5, len(first)],
                [2, n_levels // 4 + 0.5, missing_left, 5, 0.5, -1],
                *map(create_leaf, range(4)),
            ]
            trees.append(create_tree(nodes, rng.normal(size=4), first + second))
    template = create_model_from_trees([create_stump(0, 0.5)])[:0]
    template = replace(template, ensemble=replace(template.ensemble, schema=schema))
    rows = {}
    for name, values, unseen in zip(
        schema.names, categories.values(), ["new", 1, "new"], strict=True
    ):
        pool = [*(values[code] for code in rng.integers(n_levels, size=100)), *[unseen, None] * 20]
        rows[name] = [pool[index] for index in rng.integers(len(pool), size=300)]
    return create_model_from_trees(trees, template), pd.DataFrame(rows)
