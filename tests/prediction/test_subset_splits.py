"""Compare every strategy with a NumPy traversal, on subset splits of any size."""

import numpy as np
import pytest

from boostkit.data.schema import Schema
from boostkit.prediction.split_conditions import MAX_BREAKPOINT_CODE
from tests.support.subset_forests import create_code_matrix, create_random_ensemble, traverse_tree


def check_strategies(level_counts, depths, n_outputs, max_listed):
    rng = np.random.default_rng(0)
    categories = {column: range(count) for column, count in enumerate(level_counts)}
    schema = Schema(len(level_counts) + 1, categories=categories)
    ensemble, trees = create_random_ensemble(rng, schema, depths, n_outputs, max_listed)
    matrix = create_code_matrix(rng, schema, 1100)
    matrix[:5, :-1] = np.array([[0], [255], [256], [2**31], [1e300]])
    outputs = np.array([traverse_tree(tree, matrix) for tree in trees])

    np.testing.assert_array_equal(list(ensemble.iter_outputs(matrix, 1)), outputs)
    scores = ensemble.predict_scores(np.asfortranarray(matrix), 1)
    np.testing.assert_allclose(scores, np.tensordot(ensemble.alphas, outputs, 1), atol=1e-12)
    single_rows = [ensemble.predict_scores(row[None], 1)[0] for row in matrix]
    np.testing.assert_array_equal(single_rows, scores)
    np.testing.assert_array_equal(ensemble.predict_scores(matrix[:70], 1), scores[:70])
    if n_outputs == 1:
        weights = np.broadcast_to(ensemble.alphas[:, None, None], outputs.shape)
        medians = np.quantile(outputs, 0.5, axis=0, weights=weights, method="inverted_cdf")
        np.testing.assert_array_equal(ensemble.predict_medians(matrix, 1), medians)


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("depths", [[1] * 60, [0, 1, 2, 5] * 8])
@pytest.mark.parametrize(
    ("level_counts", "max_listed"),
    [
        ((1, 2, 9), 3),
        ((62, 63, MAX_BREAKPOINT_CODE + 1, MAX_BREAKPOINT_CODE + 2), 300),
        ((5, 256, 3000), 2000),
    ],
)
def test_strategies_match_numpy_traversal(level_counts, max_listed, depths, n_outputs):
    check_strategies(level_counts, depths, n_outputs, max_listed)


def test_strategies_match_numpy_traversal_with_a_million_levels():
    check_strategies((1_000_000,), [1, 1, 1, 2, 2], 1, 200_000)


def test_node_traversal_of_large_tree_matches_numpy_traversal():
    check_strategies((4, 300), [13], 1, 100)
