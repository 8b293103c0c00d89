import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pytest

import boostkit
from boostkit.testing import verify
from tests.learners.test_adapters import COMPILED_LEARNER, PYTHON_LEARNER, Y_BINARY, X


def make_plugin(**factories):
    """An instance of a class that is defined afresh, as by a notebook cell."""

    class Plugin:
        @boostkit.hookimpl
        def boostkit_learners(self):
            return factories

    return Plugin()


@pytest.fixture
def registered_plugin():
    plugin = make_plugin(mine=lambda: PYTHON_LEARNER)
    boostkit.register(plugin)
    yield plugin
    boostkit.unregister(plugin)


def test_registered_learner_is_listed_and_fits_by_name(registered_plugin):
    assert "mine" in boostkit.available_learners()
    by_name, direct = (
        boostkit.fit(X, Y_BINARY, learner=candidate, n_rounds=4)
        for candidate in ("mine", PYTHON_LEARNER)
    )
    assert by_name.learner.name == "mine"
    assert by_name.alphas.tolist() == direct.alphas.tolist()


def test_model_works_after_unregister():
    plugin = make_plugin(passing=lambda: PYTHON_LEARNER)
    boostkit.register(plugin)
    model = boostkit.fit(X, Y_BINARY, learner="passing", n_rounds=4)
    boostkit.unregister(plugin)
    assert "passing" not in boostkit.available_learners()
    verify(model, X, Y_BINARY)
    with pytest.raises(ValueError, match="not registered"):
        boostkit.unregister(plugin)


def test_registering_again_replaces_the_plugin():
    first, second = (
        make_plugin(cell=lambda: PYTHON_LEARNER),
        make_plugin(cell=lambda: COMPILED_LEARNER),
    )
    for plugin in (first, first, second):
        boostkit.register(plugin)
    assert boostkit.make_learner("cell").fit is COMPILED_LEARNER.fit
    boostkit.unregister(second)
    assert "cell" not in boostkit.available_learners()


@pytest.mark.parametrize("name", ["mine", "stump"])
def test_name_conflict_raises_and_leaves_registry_unchanged(registered_plugin, name):
    class ConflictingPlugin:
        @boostkit.hookimpl
        def boostkit_learners(self):
            return {"harmless": lambda: COMPILED_LEARNER, name: lambda: COMPILED_LEARNER}

    before = boostkit.available_learners()
    with pytest.raises(
        ValueError, match=f"ConflictingPlugin both provide a learner named '{name}'"
    ):
        boostkit.register(ConflictingPlugin())
    assert boostkit.available_learners() == before
    assert boostkit.make_learner(name).fit is not COMPILED_LEARNER.fit


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (object(), "no boostkit_learners"),
        (type(make_plugin()), "not its class"),
        (make_plugin(odd=PYTHON_LEARNER), "factory"),
    ],
)
def test_malformed_plugin_is_rejected(plugin, message):
    before = boostkit.available_learners()
    with pytest.raises(TypeError, match=message):
        boostkit.register(plugin)
    assert boostkit.available_learners() == before


def test_unknown_names_and_options_list_the_known_ones(registered_plugin):
    with pytest.raises(ValueError, match=r"unknown learner 'stmup'.*mine.*stump, tree"):
        boostkit.fit(X, Y_BINARY, learner="stmup")
    with pytest.raises(TypeError, match=r"'depth'.*max_depth"):
        boostkit.make_learner("tree", depth=2)


def test_failing_entry_point_warns_and_others_load(tmp_path):
    files = {
        "offer-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: offer\nVersion: 1\n",
        "offer-1.dist-info/entry_points.txt": "[boostkit]\nbad = bad_one\ngood = good_one\n",
        "bad_one.py": "raise ImportError('needs a library')",
        "good_one.py": "import boostkit\n@boostkit.hookimpl\ndef boostkit_learners():\n"
        "    return {'installed': lambda: boostkit.WeakLearner(min, max)}",
    }
    (tmp_path / "offer-1.dist-info").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    script = "import boostkit as b; print(b.make_learner('installed').name); b.make_learner('bad')"
    path = os.pathsep.join(map(str, [tmp_path, Path(boostkit.__file__).parents[1], *sys.path]))
    process = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert process.stdout.split() == ["installed"]
    assert "RuntimeWarning: the boostkit plugin 'bad' failed to load" in process.stderr
    assert "needs a library" in process.stderr.splitlines()[-1]


@pytest.mark.parametrize("frozen", [False, True])
def test_dataclass_plugins_are_registered_by_identity(frozen):
    @dataclasses.dataclass(frozen=frozen)
    class Plugin:
        name: str = dataclasses.field(compare=False)

        @boostkit.hookimpl
        def boostkit_learners(self):
            return {self.name: lambda: boostkit.make_learner("stump")}

    initial_names = boostkit.available_learners()
    first, second, replacement = Plugin("first"), Plugin("second"), Plugin("first")
    for plugin in (first, first, second, replacement):
        boostkit.register(plugin)
    assert boostkit.available_learners() == sorted([*initial_names, "first", "second"])
    with pytest.raises(ValueError, match="not registered"):
        boostkit.unregister(first)
    boostkit.unregister(second)
    assert boostkit.make_learner("first").name == "first"
    boostkit.unregister(replacement)
    assert boostkit.available_learners() == initial_names


@pytest.mark.parametrize("is_factory", [False, True])
def test_register_by_name_needs_no_class(tmp_path, is_factory):
    learner = boostkit.make_learner("tree", max_depth=2)
    boostkit.register("mine", PYTHON_LEARNER)
    boostkit.register("mine", (lambda: learner) if is_factory else learner)
    try:
        boostkit.fit(X, Y_BINARY, learner="mine", n_rounds=4).save(tmp_path / "model.json")
        loaded = boostkit.load(tmp_path / "model.json")
    finally:
        boostkit.unregister("mine")
    assert loaded.hypotheses == boostkit.fit(X, Y_BINARY, learner=learner, n_rounds=4).hypotheses
    with pytest.raises(ValueError, match="'mine' is not registered"):
        boostkit.unregister("mine")


def test_register_by_name_rejects_taken_name_and_missing_definition():
    with pytest.raises(ValueError, match="both provide a learner named 'stump'"):
        boostkit.register("stump", PYTHON_LEARNER)
    with pytest.raises(TypeError, match="needs a WeakLearner"):
        boostkit.register("mine")
