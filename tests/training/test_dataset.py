import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import boostkit
from boostkit.data import bin_cache

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 4))
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + RNG.normal(size=600)
Y = (SIGNAL > 0).astype(int)
Y3 = np.digitize(SIGNAL, [-0.6, 0.6])
WEIGHTS = RNG.integers(0, 3, 600)
FRAME = pd.DataFrame(
    {
        "x": np.where(X[:, 3] > 1, np.nan, X[:, 1]),
        "group": np.digitize(X[:, 0], [-1, 0, 1]).astype(str),
        "id": RNG.integers(0, 400, 600).astype(str),
        "day": pd.to_datetime(RNG.integers(0, 900, 600), unit="D"),
    }
)
FEATURES = {"array": X, "frame": FRAME, "csr": sparse.csr_array(X * (X > 0))}


@pytest.fixture
def binning_calls(monkeypatch):
    calls, compute_bins = [], bin_cache.compute_bins

    def record_call(table, counts, max_bins, team):
        calls.append(max_bins)
        return compute_bins(table, counts, max_bins, team)

    monkeypatch.setattr(bin_cache, "compute_bins", record_call)
    return calls


@pytest.mark.parametrize("kind", FEATURES)
@pytest.mark.parametrize(
    "options",
    [{}, {"learner": "tree"}, {"algorithm": "r2"}, {"class_weight": {0: 2.0, 1: 1.0, 2: 1.0}}],
)
def test_dataset_gives_the_same_model_as_its_arguments(kind, options):
    features, dataset = FEATURES[kind], boostkit.Dataset(FEATURES[kind], Y3, WEIGHTS)
    expected = boostkit.fit(features, Y3, sample_weight=WEIGHTS, n_rounds=8, **options)
    for source in (dataset, pickle.loads(pickle.dumps(dataset))):
        actual = boostkit.fit(source, n_rounds=8, **options)
        np.testing.assert_array_equal(actual.predict(features), expected.predict(features))
        np.testing.assert_array_equal(actual.alphas, expected.alphas)
        assert repr(actual) == repr(expected)
        assert actual.has_sample_weight


@pytest.mark.parametrize("kind", FEATURES)
def test_resume_accepts_a_dataset(kind):
    features = FEATURES[kind]
    first = boostkit.fit(features[:400], Y[:400], n_rounds=8, algorithm="real")
    expected = boostkit.fit(features, Y, sample_weight=WEIGHTS, resume=first, n_rounds=8)
    actual = boostkit.fit(boostkit.Dataset(features, Y, WEIGHTS), resume=first, n_rounds=8)
    np.testing.assert_array_equal(actual.history.z, expected.history.z)


def test_predicting_a_dataset_raises():
    dataset = boostkit.Dataset(X, Y)
    with pytest.raises(TypeError, match="pass the original X"):
        boostkit.fit(dataset, n_rounds=1).predict(dataset)


def test_zero_class_weight_drops_the_class():
    options = {"class_weight": {1: 0.0}, "n_rounds": 5}
    actual = boostkit.fit(boostkit.Dataset(X, Y3, WEIGHTS), **options)
    expected = boostkit.fit(X, Y3, sample_weight=WEIGHTS, **options)
    assert actual.classes.tolist() == [0, 2]
    assert actual.hypotheses == expected.hypotheses
    assert actual.schema == expected.schema


def test_dataset_is_independent_of_its_arguments():
    features, y, weights = X.copy(), Y.copy(), WEIGHTS.astype(float)
    dataset = boostkit.Dataset(features, y, weights)
    features[:], y[:], weights[:] = 0, 0, 1
    expected = boostkit.fit(X, Y, sample_weight=WEIGHTS, n_rounds=5)
    assert boostkit.fit(dataset, n_rounds=5).hypotheses == expected.hypotheses
    with pytest.raises(AttributeError):
        dataset.y = y
    with pytest.raises(ValueError, match="read-only"):
        dataset.y[0] = 1


def test_threads_and_the_calibration_split_share_one_binning(binning_calls):
    dataset, names = boostkit.Dataset(X, Y), ["stump", "tree"] * 3
    with ThreadPoolExecutor(3) as executor:
        models = list(executor.map(lambda name: boostkit.fit(dataset, learner=name), names))
    assert sorted(binning_calls, key=str) == [255, None]
    assert models[1].calibration is not None
    for name, model in zip(names, models, strict=True):
        assert model.hypotheses == boostkit.fit(X, Y, learner=name).hypotheses


def test_bins_are_released_with_the_dataset():
    dataset = boostkit.Dataset(X, Y)
    boostkit.boost_round(dataset)
    bins = weakref.ref(bin_cache._caches[dataset._rows.table].bins[None])
    gc.disable()
    try:
        del dataset
        assert bins() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("name", ["y", "sample_weight", "categorical"])
def test_data_arguments_beside_a_dataset_raise(name):
    with pytest.raises(TypeError, match=f"{name} must be None"):
        boostkit.fit(boostkit.Dataset(X, Y), **{name: Y})


@pytest.mark.parametrize(
    ("y", "message"),
    [(Y[:5], "lengths"), (Y + np.nan, "missing"), (["a", None] * 300, "missing labels")],
)
def test_invalid_y_raises_at_construction(y, message):
    with pytest.raises(ValueError, match=message):
        boostkit.Dataset(X, y)


@pytest.mark.parametrize("y", [Y, Y3])
@pytest.mark.parametrize("algorithm", boostkit.available_algorithms())
@pytest.mark.parametrize("sample_weight", [None, WEIGHTS])
def test_repeated_boost_round_matches_fit(algorithm, y, sample_weight):
    dataset, weights = boostkit.Dataset(X, y, sample_weight), sample_weight
    model = boostkit.fit(dataset, algorithm=algorithm, learning_rate=0.5, n_rounds=6)
    for alpha, z in zip(model.alphas, model.history.z, strict=True):
        step = boostkit.boost_round(
            dataset, weights=weights, algorithm=algorithm, learning_rate=0.5
        )
        assert (step.alpha, step.z) == pytest.approx((alpha, z))
        weights = pickle.loads(pickle.dumps(3 * step.weights))
    np.testing.assert_allclose(step.weights, model.weights(X, y, sample_weight), atol=1e-12)


def test_boost_round_omits_rows_with_zero_weight():
    step = boostkit.boost_round(boostkit.Dataset(X, Y), weights=WEIGHTS)
    expected = boostkit.boost_round(X[WEIGHTS > 0], Y[WEIGHTS > 0], WEIGHTS[WEIGHTS > 0])
    assert step.hypothesis == expected.hypothesis
    np.testing.assert_allclose(step.weights[WEIGHTS > 0], expected.weights)
    assert not step.weights[WEIGHTS == 0].any()


@pytest.mark.parametrize("learner", ["stump", "tree"])
@pytest.mark.parametrize("y", [Y, Y3])
def test_boost_round_does_not_depend_on_earlier_calls(y, learner):
    dataset, steps, weights = boostkit.Dataset(X, y), [], np.ones(len(y))
    for index in range(12):
        step = boostkit.boost_round(dataset, weights=weights, learner=learner)
        steps.append((weights, step))
        weights = RNG.random(len(y)) ** 4 if index % 4 == 3 else step.weights
    for weights, step in steps:
        expected = boostkit.boost_round(X, y, weights, learner)
        assert (step.hypothesis, step.alpha) == (expected.hypothesis, expected.alpha)
        np.testing.assert_array_equal(step.weights, expected.weights)
    np.testing.assert_array_equal(step.hypothesis.predict(X), expected.hypothesis.predict(X))
