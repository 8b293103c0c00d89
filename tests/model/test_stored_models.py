"""Models stored by earlier versions load completely, and give the same outputs."""

import pickle

import numpy as np
import pandas as pd
import pytest

import boostkit
from tests.fixtures.version_0_2 import generate

FIXTURES = generate.DIRECTORY.with_name("format1")
PATHS = sorted([*generate.DIRECTORY.glob("*.json"), *generate.DIRECTORY.glob("*.pickle")])


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.name)
def test_stored_model_gives_the_same_outputs(path):
    stored = boostkit.load(path) if path.suffix == ".json" else pickle.loads(path.read_bytes())
    model = getattr(stored, "model_", stored)
    X = generate.create_rows(25, 1)[0][list(model.feature_names)]
    expected = np.load(generate.DIRECTORY / "expected.npz")[path.stem]
    for loaded in (stored, pickle.loads(pickle.dumps(stored))):
        np.testing.assert_allclose(generate.compute_outputs(loaded, X), expected, rtol=1e-12)
    assert len(model.hypotheses) == len(model.history) == model.n_rounds
    assert repr(stored)
    assert model.schema.other_is_missing
    if "town" in X:
        X_train, target = generate.create_rows(120, 0)
        n_classes = 3 if path.stem == "options" or model.classes is None else len(model.classes)
        y = target if model.classes is None else generate.create_labels(target, n_classes)
        resumed = boostkit.fit(X_train, y, resume=model, n_rounds=1)
        assert resumed.n_rounds == model.n_rounds + 1
        old_scores = resumed[: model.n_rounds].decision_function(X)
        np.testing.assert_allclose(old_scores, model.decision_function(X), rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "name", ["stumps", "real_trees", "samme_trees", "r2_trees", "linear_splits"]
)
def test_format_1_still_loads(name):
    model = boostkit.load(FIXTURES / f"{name}.json")
    rows = pd.read_csv(FIXTURES / "rows.csv", parse_dates=["seen"])
    expected = pd.read_csv(FIXTURES / f"{name}.csv")
    np.testing.assert_allclose(model.predict(rows).astype(float), expected.pop("prediction"))
    np.testing.assert_allclose(model.decision_function(rows), expected.squeeze(), 0, 1e-12)


def test_format_2_still_loads():
    model = boostkit.load(FIXTURES.with_name("format2") / "weightless_class.json")
    X, y = np.arange(6.0)[:, None], ["a", "a", "b", "c", "b", "a"]
    assert model.predict(X).tolist() == ["a", "a", "b", "b", "b", "a"]
    assert np.flatnonzero(model.weights(X, y) == 0).tolist() == [3]
