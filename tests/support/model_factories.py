"""Generated tables and models that the tests of saving and exporting share."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import boostkit
from boostkit.model.ensemble import TreeEnsemble
from boostkit.runtime.limits import MAX_DEPTH
from boostkit.sklearn import AdaBoostClassifier
from boostkit.trees.forest import compute_offsets
from boostkit.trees.packed_tree import LEAF, LINEAR

TOWN = 'town"; DROP TABLE rows; --`<b>'
TOWNS = ["O'Hare", "a;b", "<i>", "back\\slash'", "Zürich", "", "100%"]
# Learner, algorithm and number of classes. Product stumps do not support SAMME.
METHODS = [
    (learner, algorithm, n_classes)
    for learner in ("stump", "tree", "product_stump", "oblique_stump")
    for algorithm in ("discrete", "samme", "real", "gentle", "logit", "r2")
    for n_classes in (2, 3)
    if (learner, algorithm) != ("product_stump", "samme")
]


def parametrize_methods(*algorithms):
    selected = [method for method in METHODS if method[1] in algorithms or not algorithms]
    return pytest.mark.parametrize(("learner", "algorithm", "n_classes"), selected)


def create_table(n_classes=2, n_rows=300, seed=0):
    """Return informative numeric, missing, text, categorical, boolean and date columns, and y."""
    rng = np.random.default_rng(seed)
    size, age, flag = rng.normal(size=n_rows), rng.normal(size=n_rows), rng.random(n_rows) < 0.5
    town, grade = rng.integers(len(TOWNS), size=n_rows), rng.integers(4, size=n_rows)
    hours = rng.integers(2000, size=n_rows)
    is_missing = rng.random(n_rows) < 0.2
    score = size + np.where(is_missing, 2, age) + town % 3 + grade % 2 + flag + hours / 700
    frame = pd.DataFrame(
        {
            "size": size,
            "age": np.where(is_missing, np.nan, age),
            TOWN: pd.Series(np.array(TOWNS, object)[town]).mask(rng.random(n_rows) < 0.1),
            "grade": pd.Categorical(10 * grade - 10),
            "flag": pd.Categorical(flag),
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h"),
        }
    )
    return frame, score.argsort().argsort() * n_classes // n_rows


@functools.cache
def fit_model(learner="stump", algorithm="discrete", n_classes=2, n_rounds=25):
    return boostkit.fit(
        *create_table(n_classes), learner=learner, algorithm=algorithm, n_rounds=n_rounds
    )


# The number of classes, and a class_weight that may remove some from the estimator's model_.
ESTIMATOR_CASES = [(2, None), (3, None), (3, {1: 0}), (5, {0: 0, 3: 0})]


def fit_estimator(n_classes, class_weight):
    X, y = create_table(n_classes)
    return AdaBoostClassifier(n_estimators=10, class_weight=class_weight).fit(X, y), X


def create_edge_case_rows(model):
    """New rows with unseen categories and infinities, and rows on and beside each threshold."""
    frame = create_table(seed=1)[0]
    frame.loc[:20, TOWN] = "unseen"
    frame["grade"] = frame["grade"].astype(float)
    frame.loc[10:30, "grade"] = [77.0, np.nan, 0.5] * 7
    frame.loc[40:45, "size"] = [np.inf, -np.inf, np.nan] * 2
    frame["seen"] += pd.to_timedelta(np.arange(len(frame)) % 2 * 30, "min")
    frame.loc[50:55, "seen"] = pd.NaT
    frames, forest = [frame], model.ensemble.forest
    for column, name in enumerate(["size", "age"]):
        thresholds = get_neighboring_floats(forest.threshold[forest.column == column])
        frames.append(
            frame.sample(len(thresholds), replace=True, random_state=0).assign(**{name: thresholds})
        )
    return pd.concat(frames, ignore_index=True)


def get_neighboring_floats(values):
    return np.concatenate([values, np.nextafter(values, -np.inf), np.nextafter(values, np.inf)])


def create_leaf(row):
    return [LEAF, 0, 0, row, 0.5, -1]


def create_tree(nodes, values, extras=()):
    return np.concatenate([[len(nodes), len(values), 1], np.ravel(nodes), values, extras])


def create_stump(column, threshold, missing_left=False, extras=()):
    split = [column, threshold, missing_left, 1, 1, 0 if len(extras) else -1]
    return create_tree([split, create_leaf(0), create_leaf(1)], [-1.0, 1.0], extras)


def create_model_from_trees(trees, template=None):
    """A two-class model of these packed trees, with a distinct α for each round."""
    template = template or boostkit.fit(np.eye(3), [0, 1, 1], n_rounds=1)
    alphas = np.random.default_rng(0).uniform(0.1, 1, len(trees))
    starts = compute_offsets(np.array([len(tree) for tree in trees]))
    ensemble = TreeEnsemble(template.schema, 1, alphas, np.concatenate(trees), starts)
    return replace(template, ensemble=ensemble, history=boostkit.History(*[alphas] * 4))


def create_extreme_model():
    """Every kind of numeric node, thresholds of every size, and rows on and beside them."""
    rng = np.random.default_rng(0)
    thresholds = [-np.inf, np.inf, 0.0, 2.5, 0.1, 5e-324, 1e-310, 1.7e308, -1e22, 2.0**53]
    thresholds = np.append(thresholds, rng.normal(size=60) * 10.0 ** rng.integers(-300, 300, 60))
    trees = [create_stump(0, threshold, side) for threshold in thresholds for side in (False, True)]
    trees.append(create_tree([create_leaf(0)], [0.25]))
    other_columns = rng.choice(
        [np.nan, np.inf, -np.inf, *rng.normal(size=9)], (3 * len(thresholds) + 1, 2)
    )
    X = np.column_stack([np.append(get_neighboring_floats(thresholds), np.nan), other_columns])
    for first, second in X[np.isfinite(X[:, 1:]).all(axis=1), 1:][:20]:
        terms = [2, 1, 0.3, 0.1, 2, -0.7, 0.2]
        projection = 0.3 * (first - 0.1) + -0.7 * (second - 0.2)
        trees.append(create_stump(LINEAR, projection, first > 0, terms))
    trees.append(create_stump(LINEAR, 0.1, extras=[1, 2, -2.0, 0.5]))
    return create_model_from_trees(trees), X


def create_deep_model(depth=MAX_DEPTH, last_column=0):
    """Return a model of one tree that splits its left and right child alternately, and X.

    The last level splits column `last_column`. If that is 0, the tree uses only one column.
    """
    nodes = [None]
    node_index = 0
    for level in range(depth):
        side, child = level % 2, len(nodes)
        nodes[node_index] = [0, level if side else 2 * depth - level, level % 3 == 0, child, 1, -1]
        nodes[node_index][0] = last_column if level == depth - 1 else 0
        nodes += [create_leaf(level), create_leaf(level)]
        node_index = child + side
    nodes[node_index] = create_leaf(depth)
    X = np.tile(np.append(np.arange(2.0 * depth + 2), np.nan)[:, None], 3)
    return create_model_from_trees([create_tree(nodes, np.arange(depth + 1.0))]), X


def create_deep_two_column_model():
    return create_deep_model(last_column=1)


def create_numeric_code_model():
    """Splits that a plugin may make: thresholds and terms on a categorical column's codes."""
    trees = [
        create_stump(2, 2.5),
        create_stump(2, np.inf),
        create_stump(3, np.inf, True),
        create_stump(3, 0.5, True),
    ]
    trees.append(create_stump(LINEAR, 0.4, extras=[2, 2, 0.5, 3.0, 3, -1.0, 1.0]))
    return create_model_from_trees(trees, fit_model())


def create_timestamp_model():
    """Return a model that distinguishes timestamps of every precision, and its frame."""
    times = ["00:00", "05:00", "05:30", "05:30:07", "05:30:07.25", "05:30:07.000125"]
    moments = pd.to_datetime([f"2024-01-10 {time}" for time in times] * 20, format="ISO8601")
    frame = pd.DataFrame({"moment": moments})
    template = boostkit.fit(frame, np.arange(120) % 2, categorical=["moment"], n_rounds=1)
    return create_model_from_trees(
        [create_stump(0, code + 0.5) for code in range(6)], template
    ), frame


def fit_constant(X, y, weights):
    return np.sign(weights @ y)


def predict_constant(params, X):
    return np.full(len(X), params)


def iter_unexportable_models():
    """Yield (model, substring that the export's error message must contain)."""
    X, y = np.arange(8.0)[:, None], [0, 1, 1, 1, 1, 1, 1, 1]
    learner = boostkit.WeakLearner(fit_constant, predict_constant, name="mine")
    yield boostkit.fit(X, y, learner=learner, n_rounds=1), "learner 'mine'"
    yield boostkit.fit(X, y, algorithm="r2", n_rounds=1), "algorithm='r2'"
