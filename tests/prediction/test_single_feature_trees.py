from dataclasses import replace

import numpy as np
import pytest

from boostkit.data.schema import Schema
from boostkit.model import category_recoding
from boostkit.trees.forest_packing import pack_forest
from tests.support.subset_forests import create_code_matrix, create_random_ensemble, traverse_tree


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("n_levels", [0, 6, 700])
def test_single_feature_trees_are_merged_into_tables(n_levels, n_outputs):
    """Random splits give unreachable leaves, and repeated or more than 254 thresholds."""
    rng = np.random.default_rng(0)
    schema = Schema(1, None, {0: tuple(range(n_levels))} if n_levels else {})
    ensemble, trees = create_random_ensemble(rng, schema, [3, 1, 4, 2] * 20, n_outputs, 5)
    matrix = create_code_matrix(rng, schema, 1500)
    if not n_levels:
        forest = ensemble.forest._replace(threshold=ensemble.forest.threshold.round(2))
        ensemble = replace(ensemble, params=pack_forest(forest)[0])
        trees = [([(0, np.round(t, 2), *rest) for _, t, *rest in s], v) for s, v in trees]
        matrix = np.vstack([matrix.round(2), [[np.inf], [-np.inf]]])
    assert not len(ensemble.predictor.trees)
    expected = np.tensordot(ensemble.alphas, [traverse_tree(tree, matrix) for tree in trees], 1)
    scores = ensemble.predict_scores(matrix, 1)
    np.testing.assert_allclose(scores, expected, atol=1e-12)
    np.testing.assert_array_equal(ensemble.predict_scores(matrix[:5], 1), scores[:5])


def test_trees_on_several_features_are_not_merged():
    ensemble, trees = create_random_ensemble(np.random.default_rng(0), Schema(2), [2] * 200)
    expected = [i for i, (splits, _) in enumerate(trees) if len({s[0] for s in splits}) > 1]
    assert ensemble.predictor.trees.tolist() == expected


def test_pruning_low_cardinality_columns_does_not_unpack_the_forest():
    schema = Schema(2, None, {0: ("a", "b", "c"), 1: ("d", "e")})
    first_column = Schema(1, None, {0: schema.categories[0]})
    ensemble = create_random_ensemble(np.random.default_rng(0), first_column, [3] * 4)[0]
    pruned = category_recoding.prune_categories(ensemble := replace(ensemble, schema=schema))
    assert pruned.schema.categories == {0: ("a", "b", "c"), 1: ()}
    assert "forest" not in vars(ensemble)
