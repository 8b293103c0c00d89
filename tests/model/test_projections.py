"""Trees whose linear splits share projections, against ordinary trees on the projected columns."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import boostkit
from boostkit.model.column_scales import compute_column_scales
from boostkit.trees.forest_packing import pack_forest
from boostkit.trees.packed_tree import LINEAR
from tests.support.model_factories import create_model_from_trees, create_stump

RNG = np.random.default_rng(0)
X = np.where(RNG.random((700, 4)) < 0.05, np.nan, RNG.normal(size=(700, 4)) * [1, 10, 1, 1])
# Rows of (column, coefficient, center): two terms for the first projection, three for the second.
TERMS = np.array([[0, 1.0, 0.1], [1, -0.1, 0.3], [1, 0.05, 0.0], [2, 1.5, -0.2], [3, 0.0, 0.0]])
TERM_VALUES = np.nan_to_num(TERMS[:, 1] * (X[:, TERMS[:, 0].astype(int)] - TERMS[:, 2]))
PROJECTED = np.column_stack([X, np.add.reduceat(TERM_VALUES, [0, 2], axis=1)])


def fit_models(n_classes):
    """Return a model of PROJECTED, and the equivalent one with linear splits on X."""
    signal = np.sin(2 * PROJECTED[:, 4]) * PROJECTED[:, 5] + np.nan_to_num(X[:, 3]) / 2
    y = signal.argsort().argsort() * n_classes // len(X)
    learner = boostkit.make_learner("tree", max_depth=6)
    model = boostkit.fit(PROJECTED, y, learner=learner, algorithm="logit", n_rounds=19)
    forest = model.ensemble.forest
    is_linear = forest.column >= 4
    params, starts = pack_forest(
        forest._replace(
            column=np.where(is_linear, LINEAR, forest.column),
            extra=np.where(is_linear, forest.column - 4, -1),
            term_starts=np.array([0, 2, 5]),
            terms=TERMS,
        )
    )
    schema = boostkit.fit(X, y, n_rounds=1).schema
    ensemble = replace(model.ensemble, schema=schema, params=params, starts=starts)
    return model, replace(model, ensemble=ensemble)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_shared_projections_are_computed_and_saved_once(n_classes, tmp_path):
    reference, model = fit_models(n_classes)
    assert model.ensemble.predictor.node_arrays.layout.n_features == 4 + 2
    model.save(tmp_path / "model.json")
    assert sorted(json.loads((tmp_path / "model.json").read_text())["trees"]["n_terms"]) == [2, 3]
    expected = reference.decision_function(PROJECTED)
    for copy in (model, boostkit.load(tmp_path / "model.json")):
        np.testing.assert_array_equal(copy.decision_function(X), expected)
        np.testing.assert_array_equal(copy.decision_function(X[:3]), expected[:3])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_contributions_divide_the_shapley_value_of_each_projection(n_classes):
    reference, model = fit_models(n_classes)
    values = reference.contributions(PROJECTED).reshape(len(X), 7, -1)
    expected = values[:, [0, 1, 2, 3, 6]]
    for player, terms in [(4, [0, 1]), (5, [2, 3])]:
        magnitudes = np.abs(TERM_VALUES[:, terms])
        magnitudes[~magnitudes.any(axis=1)] = 1
        shares = magnitudes / magnitudes.sum(axis=1, keepdims=True)
        expected[:, TERMS[terms, 0].astype(int)] += shares[:, :, None] * values[:, [player]]
    actual = model.contributions(X)
    np.testing.assert_allclose(actual, expected.squeeze(), atol=1e-12)
    np.testing.assert_allclose(actual.sum(axis=1), model.decision_function(X), atol=1e-11)


def test_contributions_are_bounded_for_cancelling_missing_and_infinite_terms():
    model = create_model_from_trees([create_stump(LINEAR, 0.5, extras=[2, 0, 1, 0, 1, -1, 0])])
    rows = [[3, 1, 9], [5, 5 + 1e-12, 9], [0, 0, 9], [np.nan, -2, 9], [np.inf, 1, 9]]
    expected = [[0.75, 0.25], [-0.5, -0.5], [-0.5, -0.5], [0, 1], [1, 0]]
    actual = model.contributions(rows) / model.alphas[0]
    np.testing.assert_allclose(actual, np.pad(expected, [(0, 0), (0, 2)]), atol=1e-12)


@pytest.mark.parametrize("terms", [[0], [1, 0, 0.0, 0.0]])
def test_constant_projection_contributes_to_the_intercept(terms):
    model = create_model_from_trees([create_stump(LINEAR, 0.5, extras=terms)])
    np.testing.assert_allclose(model.contributions([[1, 2, 3]]), [[0, 0, 0, -model.alphas[0]]])


@pytest.mark.parametrize(
    ("scales", "shares"),
    [
        ((), [[0.5, 0.5, 0, 0], [0, 0.5, 0.5, 0]]),
        ((0.0,) * 4, [[0.5, 0.5, 0, 0], [0, 0.5, 0.5, 0]]),
        ((3.0, 10.0, 1.0, 1.0), [[0.75, 0.25, 0, 0], [0, 0.25, 0.75, 0]]),
    ],
)
def test_importances_divide_each_projection_by_its_scaled_coefficients(scales, shares, tmp_path):
    reference, model = fit_models(2)
    replace(model, column_scales=scales).save(tmp_path / "model.json")
    expected = reference.feature_importances @ np.vstack([np.eye(4), shares])
    np.testing.assert_allclose(boostkit.load(tmp_path / "model.json").feature_importances, expected)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csc_array])
def test_column_scales_skip_non_finite_values(convert):
    matrix = np.array([[1, np.nan, 1e300, 0], [np.inf, np.nan, -1e300, 0], [5, np.nan, np.nan, 0]])
    assert compute_column_scales(convert(matrix)) == (pytest.approx(2), 0, pytest.approx(1e300), 0)
