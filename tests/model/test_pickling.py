"""The pickle format, and the module paths of version 0.2.0."""

import copy
import pickle
import pickletools
import subprocess
import sys
from dataclasses import replace

import joblib
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import boostkit
from boostkit import kit, pickling
from boostkit.sklearn import AdaBoostClassifier
from tests.fixtures.version_0_2 import generate

X = np.random.default_rng(0).normal(size=(60, 3))
Y = X[:, 0] + X[:, 1] > 0


def find_boostkit_modules(data):
    strings = {value for _, value, _ in pickletools.genops(data) if isinstance(value, str)}
    return {value for value in strings if value.startswith("boostkit")}


def load_fixture(name):
    return pickle.loads((generate.DIRECTORY / f"{name}.pickle").read_bytes())


def fit_sign(X, y, weights):
    return int(np.abs((weights * y) @ np.sign(X)).argmax())


def predict_sign(column, X):
    return np.where(X[:, column] > 0, 1.0, -1.0)


class SignPlugin:
    @boostkit.hookimpl
    def boostkit_learners(self):
        return {"sign": lambda unused=None: boostkit.WeakLearner(fit_sign, predict_sign)}


@pytest.mark.parametrize("path", sorted(generate.DIRECTORY.glob("*.pickle")), ids=lambda p: p.stem)
def test_model_pickle_names_only_the_stable_function(path):
    stored = load_fixture(path.stem)
    model = getattr(stored, "model_", stored)
    data = pickle.dumps(model)
    assert find_boostkit_modules(data) == {"boostkit.pickling"}
    restored = pickle.loads(data).learner
    assert (restored.name, restored.fit) == (model.learner.name, model.learner.fit)
    assert type(restored.name) is str


@pytest.mark.parametrize(
    "learner",
    [
        boostkit.make_learner("tree", max_depth=1),
        replace(boostkit.make_learner("stump"), prepare=kit.TreeSettings(min_samples_leaf=20)),
        replace(boostkit.make_learner("tree", max_depth=2), name="custom", options={"size": 2}),
        boostkit.WeakLearner(
            kit.fit_tree, prepare=kit.TreeSettings(max_depth=2), per_class=False, packed_trees=True
        ),
    ],
)
def test_modified_builtin_learner_round_trips(learner):
    data = pickle.dumps(learner)
    assert find_boostkit_modules(data) == {"boostkit.pickling"}
    for restored in (pickle.loads(data), copy.copy(learner), copy.deepcopy(learner)):
        assert (restored, restored.options) == (learner, learner.options)


def test_estimator_learner_ignores_later_changes_to_its_option():
    estimator = LogisticRegression(max_iter=50)
    learner = boostkit.make_learner("estimator", estimator=estimator)
    estimator.set_params(max_iter=70)
    model = boostkit.fit(X, Y, learner=pickle.loads(pickle.dumps(learner)), n_rounds=1)
    assert model.hypotheses[0].estimators[0].max_iter == 50


def test_user_learner_loads_without_its_plugin():
    boostkit.register(plugin := SignPlugin())
    learner = boostkit.make_learner("sign", unused=1)
    model = boostkit.fit(X, Y, learner=learner, n_rounds=2, eval_set=(X, Y))
    data = pickle.dumps(model)
    boostkit.unregister(plugin)
    assert find_boostkit_modules(data) == {"boostkit.pickling"}
    restored = pickle.loads(data)
    assert (restored.learner, restored.learner.options) == (learner, {"unused": 1})
    np.testing.assert_array_equal(restored.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("mmap_mode", [None, "r"])
def test_joblib_round_trips(tmp_path, mmap_mode):
    estimator = load_fixture("sklearn-classifier-leaf")
    rows = generate.create_rows(25, 1)[0]
    joblib.dump(estimator, tmp_path / "model.joblib")
    restored = joblib.load(tmp_path / "model.joblib", mmap_mode)
    assert restored.model_.learner == estimator.model_.learner
    np.testing.assert_array_equal(restored.predict_proba(rows), estimator.predict_proba(rows))


def test_newer_pickle_format_raises(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pickling, "VERSION", pickling.VERSION + 1)
        data = pickle.dumps(load_fixture("defaults"))
    with pytest.raises(ValueError, match=r"newer .* upgrade boostkit"):
        pickle.loads(data)


def test_missing_fields_get_their_defaults():
    assert pickling.restore_object(1, "schema", {"n_columns": 2}) == kit.Schema(2)


@pytest.mark.parametrize(
    ("module", "name", "expected"),
    [
        ("options", "_DefaultName", str),
        ("single_round", "Step", boostkit.Step),
        ("trees.views", "Tree", boostkit.Tree),
        ("compiled.arrays", "clear", kit.clear),
        ("contract.tally", "tally", kit.tally),
        ("trees.packed", "pack_tree", kit.pack_tree),
    ],
)
def test_version_0_2_names_resolve(module, name, expected):
    assert pickle.loads(f"cboostkit.{module}\n{name}\n.".encode()) is expected


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ((generate.DIRECTORY / "defaults.pickle").read_bytes(), "Model(algorithm='discrete'"),
        (b"cboostkit.compiled.arrays\nclear\n.", "clear"),
        (b"cboostkit.trees.views\n_from_postfix\n.", "function"),
        (b"cboostkit.sklearn.base\nMember\n.", "RoundEstimator"),
    ],
    ids=["model", "kit", "hypothesis", "member"],
)
def test_version_0_2_pickle_loads_when_pickle_imports_boostkit(data, expected):
    code = "import pickle, sys; print(ascii(pickle.load(sys.stdin.buffer)))"
    assert expected in subprocess.check_output([sys.executable, "-c", code], input=data).decode()


@pytest.mark.parametrize("learner", ["stump", "tree"])
@pytest.mark.parametrize("algorithm", ["discrete", "logit"])
def test_step_pickle_names_only_the_stable_function(learner, algorithm):
    options = {"learner": learner, "algorithm": algorithm}
    step = boostkit.boost_round(X, Y, **options)
    data = pickle.dumps(step)
    assert find_boostkit_modules(data) == {"boostkit.pickling"}
    restored = pickle.loads(data)
    assert restored[:4] == step[:4]
    assert restored.hypothesis.predict(X).tolist() == step.hypothesis.predict(X).tolist()
    actual, expected = (boostkit.boost_round(X, Y, s.weights, **options) for s in (restored, step))
    assert actual[:4] == expected[:4]


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_round_estimator_pickle_names_only_the_stable_function(estimator):
    entry = AdaBoostClassifier(estimator, n_estimators=2).fit(X, Y).estimators_[0]
    data = pickle.dumps(entry)
    assert find_boostkit_modules(data) == {"boostkit.pickling"}
    assert pickle.loads(data).predict(X).tolist() == entry.predict(X).tolist()
