"""Count what `max_thresholds` limits, from a model's splits."""

import numpy as np


def count_thresholds(model):
    """By column name: the distinct finite thresholds, or the category groups less one."""
    forest, schema, counts = model.ensemble.forest, model.schema, {}
    for column, name in enumerate(schema.names):
        nodes = np.flatnonzero(forest.column == column)
        if schema.is_unordered[column]:
            codes = np.arange(-1, len(schema.categories[column]))
            sides = [forest.route_codes_left(node, codes) for node in nodes]
            counts[name] = max(len(set(zip(*sides, strict=True))) - 1, 0)
        else:
            counts[name] = len(set(forest.threshold[nodes]) - {np.inf})
    return counts
