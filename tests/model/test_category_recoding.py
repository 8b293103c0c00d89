"""Packing, pruning and extending the categories of a model do not change its scores."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import boostkit
from boostkit.data.schema import Schema
from boostkit.model.category_recoding import extend_categories, prune_categories
from boostkit.trees.forest import unpack_forest
from boostkit.trees.forest_packing import pack_forest
from boostkit.trees.packed_tree import DEFAULT_LEFT_LIST, LINEAR
from tests.support.model_factories import create_model_from_trees, create_stump
from tests.support.subset_forests import create_random_ensemble, traverse_tree

LEVEL_COUNTS = (5, 200, 3000)


def create_wide_model(other_is_missing=False):
    """Return a model of the even numbers as levels, its trees, and X with odd numbers too."""
    rng = np.random.default_rng(0)
    categories = {index: tuple(range(0, 2 * n, 2)) for index, n in enumerate(LEVEL_COUNTS)}
    schema = Schema(4, categories=categories, other_is_missing=other_is_missing)
    ensemble, trees = create_random_ensemble(rng, schema, [1, 1, 1, 3] * 6, max_listed=10)
    X = rng.integers(0, 2 * np.array([*LEVEL_COUNTS, 1]), (4000, 4)).astype(float)
    X[rng.random(X.shape) < 0.1] = np.nan
    model = create_model_from_trees([create_stump(0, 0.0)] * len(trees))
    return replace(model, ensemble=ensemble), trees, X


def create_frame(levels, n_repeats):
    return pd.DataFrame({"level": [f"level {level}" for level in np.repeat(levels, n_repeats)]})


def test_pack_forest_inverts_unpack_forest():
    forest = create_wide_model()[0].ensemble.forest
    np.testing.assert_equal(unpack_forest(*pack_forest(forest), 1), forest)


@pytest.mark.parametrize("other_is_missing", [False, True])
def test_pruned_saved_and_pickled_models_have_identical_scores(tmp_path, other_is_missing):
    model, trees, X = create_wide_model(other_is_missing)
    codes = X.copy()
    codes[:, :3] = np.where(X[:, :3] % 2 == 1, np.nan if other_is_missing else -1, X[:, :3] / 2)
    expected = model.alphas @ np.array([traverse_tree(tree, codes)[:, 0] for tree in trees])
    scores = model.decision_function(X)
    np.testing.assert_allclose(scores, expected, atol=1e-12)

    model.save(tmp_path / "model.json")
    pruned = prune_categories(model.ensemble)
    assert prune_categories(pruned) is pruned
    for loaded in (boostkit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert loaded.schema == pruned.schema
        np.testing.assert_array_equal(loaded.decision_function(X), scores)


def test_contributions_of_wide_splits_sum_to_scores():
    model, _, X = create_wide_model()
    scores = model.decision_function(X)
    np.testing.assert_allclose(model.contributions(X).sum(axis=1), scores, atol=1e-11)


def test_prune_categories_keeps_listed_levels_and_small_columns():
    model, trees, _ = create_wide_model()
    categories = prune_categories(model.ensemble).schema.categories
    splits = [split for tree_splits, _ in trees for split in tree_splits]
    assert categories[0] == (0, 2, 4, 6, 8)
    for column in (1, 2):
        listed = {2 * code for split in splits if split[0] == column for code in split[-1]}
        assert categories[column] == tuple(sorted(listed))
    assert model[:0].schema == model.schema


@pytest.mark.parametrize("other_is_missing", [False, True])
def test_extend_categories_keeps_scores(other_is_missing):
    model, _, X = create_wide_model(other_is_missing)
    extended = replace(model, ensemble=extend_categories(model.ensemble, {0: (1, 3), 1: (7,)}))
    assert extended.schema.categories[0] == (0, 1, 2, 3, 4, 6, 8)
    assert not extended.schema.other_is_missing
    np.testing.assert_array_equal(extended.decision_function(X), model.decision_function(X))


def test_columns_read_as_numbers_keep_their_levels():
    template = create_wide_model(other_is_missing=True)[0]
    trees = [create_stump(1, 7.5), create_stump(LINEAR, 9.0, extras=[1, 2, 1.0, 0.0])]
    ensemble = create_model_from_trees(trees, template).ensemble
    assert prune_categories(ensemble).schema.categories == {**template.schema.categories, 0: ()}
    assert extend_categories(ensemble, {1: (1,), 2: (1,)}).schema == template.schema


def test_pruned_column_still_separates_missing_values():
    template, _, X = create_wide_model()
    model = create_model_from_trees([create_stump(2, 0, extras=[DEFAULT_LEFT_LIST, 0])], template)
    assert (pickle.loads(pickle.dumps(model)).predict(X) == np.isnan(X[:, 2])).all()


def test_unused_addresses_are_not_stored(tmp_path):
    X = pd.DataFrame({"x": np.arange(400.0), "email": [f"u{i}@example.org" for i in range(400)]})
    model = boostkit.fit(X, X["x"] > 150, sample_weight=np.full(400, 5))
    model.save(tmp_path / "model.json")
    assert model.schema.categories == {1: ()}
    assert b"example.org" not in (tmp_path / "model.json").read_bytes() + pickle.dumps(model)


def test_load_rejects_unsorted_codes(tmp_path):
    create_wide_model()[0].save(path := tmp_path / "model.json")
    content = json.loads(path.read_bytes())
    content["trees"]["subset_codes"] = [0] * len(content["trees"]["subset_codes"])
    path.write_text(json.dumps(content))
    with pytest.raises(ValueError, match="subset_codes must increase"):
        boostkit.load(path)


@pytest.mark.parametrize("learner", ["stump", "tree"])
def test_resume_learns_new_categories(learner):
    levels, rng = np.arange(80), np.random.default_rng(1)
    X, labels = create_frame(levels, 40), np.repeat(levels % 2, 40)
    y, is_old = labels ^ (rng.random(len(X)) < 0.05), np.arange(len(X)) < len(X) // 2
    model = boostkit.fit(X[is_old], y[is_old], learner=learner, n_rounds=3)
    resumed = boostkit.fit(X, y, resume=model, n_rounds=30)
    assert np.mean(model.predict(X) != labels) > 0.2
    assert (resumed.predict(X) == labels).all()
    np.testing.assert_array_equal(resumed[:3].decision_function(X), model.decision_function(X))


def test_resume_learns_ordered_column_that_was_unused(tmp_path):
    grades = pd.Categorical(["low", "middle", "high"] * 20, ["low", "middle", "high"], ordered=True)
    X = pd.DataFrame({"x": np.arange(60.0), "grade": grades})
    model = boostkit.fit(X, X["x"] > 29, n_rounds=1)
    assert model.schema.categories == {1: ()}
    boostkit.fit(X, X["grade"] == "high", resume=model, n_rounds=5).save(tmp_path / "model.json")
    loaded = boostkit.load(tmp_path / "model.json")
    assert loaded.schema.ordered == {1}
    stump = next(stump for stump in loaded.hypotheses if getattr(stump, "feature", 0) == 1)
    assert (stump.categories, stump.other_left) == (("low", "middle"), stump.missing_left)


def test_hypothesis_lists_left_categories_on_first_read():
    template = create_wide_model()[0]
    trees = [create_stump(2, 0, extras=[DEFAULT_LEFT_LIST, 2, 0, 2999])]
    (stump,) = create_model_from_trees(trees, template).hypotheses
    assert callable(vars(stump)["categories"])
    assert (stump.categories, stump.other_left) == (tuple(range(2, 5998, 2)), True)
    assert pickle.loads(pickle.dumps(stump)) == stump


def test_column_that_is_only_tested_for_missing_values_stores_no_level(tmp_path):
    X = create_frame(range(100), 10).reindex(range(2000))
    y = X["level"].isna()
    model = boostkit.fit(X, y)
    model.save(tmp_path / "model.json")
    assert "level 0" not in (tmp_path / "model.json").read_text()
    assert (boostkit.load(tmp_path / "model.json").predict(X) == y).all()
