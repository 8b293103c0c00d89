"""Models that have a scorecard, with rows that reach their edge cases."""

import functools

import boostkit
from tests.support import model_factories
from tests.support.category_models import create_listed_model


@functools.cache
def fit_pair_model(n_classes=2):
    learner = boostkit.make_learner("tree", max_depth=2)
    X, y = model_factories.create_table(n_classes)
    return boostkit.fit(X, y, learner=learner, algorithm="real", n_rounds=15, calibrate=False)


def iter_edge_case_models(size=300):
    """Yield (model, X): stumps, pairs, deep trees on one or two columns, and stored categories.

    `size` is the depth of the deepest tree, and the number of stored categories.
    """
    for model in (model_factories.fit_model(), fit_pair_model(), fit_pair_model(n_classes=3)):
        yield model, model_factories.create_edge_case_rows(model)
    X, y = model_factories.create_table()
    rows = model_factories.create_edge_case_rows(fit_pair_model())
    learner = boostkit.make_learner("tree", max_depth=8)
    for columns in (["age"], [model_factories.TOWN], ["age", model_factories.TOWN]):
        result = boostkit.cross_validate(X[columns], y, 2, learner=learner, n_rounds=3)
        yield result.model, rows[columns]
    yield model_factories.create_deep_model(depth=size)
    yield create_listed_model(size)
    yield create_listed_model(size, other_is_missing=True)
    yield model_factories.fit_model()[:0], rows
