import copy
import datetime
import decimal
import json
import os
import pickle
from dataclasses import replace

import numba
import numpy as np
import pandas as pd
import pytest

import boostkit
from boostkit.model.category_recoding import prune_categories
from boostkit.runtime.limits import MAX_DEPTH
from boostkit.testing import verify
from tests.support import model_factories


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def save_and_load(model, path):
    model.save(path)
    return boostkit.load(path)


def assert_models_equal(actual, model, X):
    assert actual.decision_function(X).tobytes() == model.decision_function(X).tobytes()
    assert repr(actual.hypotheses) == repr(model.hypotheses)
    for name in ("algorithm", "learning_rate", "loss", "baseline", "stop_reason", "schema"):
        assert repr(getattr(actual, name)) == repr(getattr(model, name))
    assert actual.learner.name == model.learner.name
    for name in ("classes", "class_weights", "alphas"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(model, name), strict=True)
    np.testing.assert_equal(vars(actual.history), vars(model.history))
    assert not actual.alphas.flags.writeable


@model_factories.parametrize_methods()
def test_saved_and_pickled_models_are_the_same(path, learner, algorithm, n_classes):
    model = model_factories.fit_model(learner, algorithm, n_classes)
    X = model_factories.create_edge_case_rows(model)
    loaded = save_and_load(model, path)
    assert_models_equal(loaded, model, X)
    assert loaded.ensemble.forest.cover.tobytes() == model.ensemble.forest.cover.tobytes()
    assert_models_equal(pickle.loads(pickle.dumps(model)), model, X)
    empty_model = replace(model[:0], ensemble=prune_categories(model[:0].ensemble))
    assert_models_equal(save_and_load(model[:0], path), empty_model, X)


@pytest.mark.parametrize(
    "create_model", [model_factories.create_extreme_model, model_factories.create_deep_model]
)
def test_extreme_numbers_are_strict_json(path, create_model):
    model, X = create_model()
    losses = np.resize([np.inf, np.nan, -0.0], model.n_rounds)
    model = replace(model, history=replace(model.history, eval_error=losses, eval_loss=losses))
    assert_models_equal(save_and_load(model, path), model, X)
    json.loads(path.read_bytes(), parse_constant=pytest.fail)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([-3, 7], np.int8),
        np.array([2**63, 2**63 + 1], np.uint64),
        np.array([0.1, np.inf], np.float32),
        np.array(["1", "né'\"\n"], "U9"),
        np.array(["a", "b"], np.dtypes.StringDType()),
        np.array([b"a", b"\xff"]),
        np.array(["2020-01-01", "2021-01-01"], "M8[ns]"),
        np.array([1, 2], "m8[D]"),
        np.array([1, 10**30]),
        np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
        np.array([decimal.Decimal("0.10"), decimal.Decimal(2)]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_type(path, labels):
    model = boostkit.fit([[0], [1]], labels)
    assert repr(save_and_load(model, path).predict([[0], [1]])) == repr(model.predict([[0], [1]]))


def test_deepest_tree_prints_compares_and_pickles(path):
    model, X = model_factories.create_deep_model()
    (tree,) = model.hypotheses
    assert repr(tree).count("feature=0") == MAX_DEPTH
    model.save(path)
    for restored in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), boostkit.load(path)):
        assert {tree} == set(restored.hypotheses)
        assert repr(restored.hypotheses) == repr(model.hypotheses)
        np.testing.assert_array_equal(restored.decision_function(X), model.decision_function(X))
    assert tree != replace(tree, left=tree.right, right=tree.left)


def test_tree_repr_is_nested():
    assert repr(model_factories.create_deep_model(2)[0].hypotheses[0]) == (
        "Tree(feature=0, threshold=4.0, left=Stump(feature=0, threshold=1.0, left=1.0, right=2.0, "
        "missing_left=False), right=0.0, missing_left=True)"
    )


def test_loaded_model_resumes_with_its_options(path):
    X, y = model_factories.create_table()
    options = {"monotone": {0: 1, "age": -1}, "max_features": 1.0, "max_depth": np.int64(2)}
    learner = boostkit.make_learner("tree", **options)
    model = boostkit.fit(
        X, y, learner=learner, n_rounds=4, learning_rate=0.3, class_weight={0: 3}, eval_set=(X, y)
    )
    loaded = save_and_load(model, path)
    assert_models_equal(loaded, model, X)
    assert loaded.learner.options == options
    assert_models_equal(
        *(
            boostkit.fit(X, y, resume=initial_model, n_rounds=4)
            for initial_model in (loaded, model)
        ),
        X,
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_reformatted_and_reencoded_file_loads(path, encoding):
    X, y = model_factories.create_table()
    learner = boostkit.make_learner("tree", max_features=1.0)
    model = boostkit.fit(X, y * 1.0, learner=learner, n_rounds=3)
    model.save(path)
    # JavaScript tools write 1.0 as 1.
    content = json.loads(path.read_bytes(), parse_float=lambda s: json.loads(s.removesuffix(".0")))
    path.write_text(json.dumps(content, indent="\t", sort_keys=True), encoding, newline="\r\n")
    assert_models_equal(boostkit.load(path), model, X)
    assert repr(boostkit.load(path).learner.options) == "{'max_features': 1.0}"


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("version", 4, "newer .* upgrade boostkit"),
        ("format", "other", "not a boostkit model"),
        ("algorithm", "r2", "must be null"),
        ("learner.name", "absent", "'absent'.*plugin"),
        ("learner.options", {"max_depth": 0}, "max_depth"),
        ("alphas.0", -1, r"alphas\[0\]"),
        ("alphas.0", 1e308, "overflow"),
        ("history.z", [0.5], "history.z has 1 entries"),
        ("classes.labels", [0, 1, 2], "trees.values has"),
        ("classes.labels", [1, 0], "sorted"),
        ("classes.labels", [0, 1.5], "dtype"),
        ("classes.dtype", "V999999999", "not a type for labels"),
        ("classes.weights", [1], "classes.weights"),
        ("columns.names.0", "age", "must all differ"),
        ("columns.categories", {}, "no categories"),
        ("columns.temporal", {"6": "time"}, "beyond its count"),
        ("trees", None, "must have trees"),
        ("trees.left.0", 0, "child is out of range"),
        ("trees.left.0", 2**30, "child is out of range"),
        ("trees.threshold.0", "nan", "NaN"),
        ("trees.subset_codes.0", 7, "category that its column lacks"),
        ("trees.subset_splits.0", 10**6, "subset_splits"),
        ("trees.subset_default_left", [], "subset_default_left has 0 entries"),
        ("columns.ordered", [0], "ordered names a column that has no categories"),
        ("columns.ordered", [2, 2], "ordered must all differ"),
        ("surprise", 1, "unknown field"),
    ],
)
def test_inconsistent_file_raises(path, field, value, message):
    model_factories.fit_model("tree").save(path)
    container = content = json.loads(path.read_bytes())
    *parents, last = (int(key) if key.isdigit() else key for key in field.split("."))
    for key in parents:
        container = container[key]
    container[last] = value
    path.write_text(json.dumps(content))
    with pytest.raises(ValueError, match=f"cannot load .*model.json: .*{message}"):
        boostkit.load(path)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "truncated"),
        (b'{"format": "boostkit", "version": 1, "alphas": [0.', "truncated"),
        (b"[]", "not a boostkit model"),
        (b'{"format":' + b"[" * 100_000, "nested too deeply"),
        (pickle.dumps([1]), "is not JSON"),
    ],
    ids=["empty", "truncated", "list", "deep", "pickle"],
)
def test_non_model_file_raises(path, data, message):
    path.write_bytes(data)
    with pytest.raises(ValueError, match=message):
        boostkit.load(path)


def test_failed_save_leaves_the_old_file(path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError("no space left")

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="no space"):
        model_factories.fit_model().save(path)
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_saving_follows_links_and_keeps_permissions(path):
    path.touch(0o600)
    link = path.with_name("link.json")
    link.symlink_to(path)
    model_factories.fit_model().save(str(link))
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert boostkit.load(path).n_rounds == model_factories.fit_model().n_rounds
    with pytest.raises(ValueError, match="regular file"):
        model_factories.fit_model().save(path.parent)


def fit_sign(X, y, weights):
    edges = (weights * y) @ np.where(X > 0, 1.0, -1.0)
    return np.array([np.abs(edges).argmax(), np.sign(edges[np.abs(edges).argmax()])])


@numba.njit
def predict_sign(params, X):
    return np.where(X[:, int(params[0])] > 0, params[1], -params[1])


SIGN = boostkit.WeakLearner(fit_sign, predict_sign, to_json=np.ndarray.tolist, from_json=np.array)
X_SIGNS = np.random.default_rng(0).normal(size=(60, 3))


class SignPlugin:
    @boostkit.hookimpl
    def boostkit_learners(self):
        return {
            "sign": lambda extra=None: SIGN,
            "opaque": lambda: replace(SIGN, to_json=None),
            "nan_params": lambda: replace(SIGN, to_json=lambda params: np.nan),
        }


@pytest.fixture
def fit_signs():
    boostkit.register(plugin := SignPlugin())
    yield lambda learner, y=(0, 1, 1): boostkit.fit(
        X_SIGNS, np.take(y, X_SIGNS.argmax(axis=1)), learner=learner, n_rounds=4
    )
    boostkit.unregister(plugin)


@pytest.mark.parametrize("y", [(0, 1, 1), (0, 1, 2)])
def test_plugin_with_json_hooks_round_trips(path, fit_signs, y):
    model = fit_signs("sign", y)
    assert_models_equal(save_and_load(model, path), model, X_SIGNS)


def test_load_rejects_out_of_range_index_for_compiled_plugin(path, fit_signs):
    fit_signs("sign").save(path)
    content = json.loads(path.read_bytes())
    content["params"][-1][0] = 3
    path.write_text(json.dumps(content))
    with pytest.raises(ValueError, match="'sign' raised IndexError"):
        boostkit.load(path)


def test_save_rejects_unloadable_models(path, fit_signs):
    with pytest.raises(TypeError, match=r"'opaque'.*to_json"):
        fit_signs("opaque").save(path)
    with pytest.raises(ValueError, match=r"'nan_params'.*finite JSON"):
        fit_signs("nan_params").save(path)
    with pytest.raises(ValueError, match=r"'fit_sign'.*register"):
        fit_signs(SIGN).save(path)
    with pytest.raises(TypeError, match="option extra of learner 'sign'"):
        fit_signs(boostkit.make_learner("sign", extra=print)).save(path)
    with pytest.raises(TypeError, match=r"the labels.*Interval"):
        fit_signs("sign", pd.interval_range(0, 3).tolist()).save(path)
    assert not list(path.parent.iterdir())


def test_zero_class_weight_survives_load_and_verify(path):
    X, y = np.arange(6.0)[:, None], ["a", "a", "b", "c", "b", "a"]
    model = boostkit.fit(X, y, n_rounds=3, class_weight={"c": 0})
    model.save(path)
    assert (boostkit.load(path).weights(X, y) == model.weights(X, y)).all()
    verify(boostkit.load(path), X, y)


def test_tuple_labels_round_trip(path):
    X, y = np.arange(4.0)[:, None], pd.Series([(1, 2), (1, 2), (3, 4), (3, 4)])
    boostkit.fit(X, y).save(path)
    assert boostkit.load(path).predict(X).tolist() == y.tolist()
