from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

import boostkit
from boostkit.testing import strategies, verify

CLASSIFIERS = ["discrete", "samme", "real", "gentle", "logit"]
ALGORITHMS = [*CLASSIFIERS, "r2"]
TEXTBOOK_DATA = np.arange(10.0)[:, None], np.array([1, 1, 1, -1, -1, -1, 1, 1, 1, -1])


def create_noisy_data(algorithm, n_classes=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 3))
    y = X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=120)
    return X, y if algorithm == "r2" else y.argsort().argsort() * n_classes // 120


def fit_model(algorithm, n_classes=3, **options):
    X, y = create_noisy_data(algorithm, n_classes)
    model = boostkit.fit(X, y, algorithm=algorithm, learner="tree", n_rounds=6, **options)
    assert model.n_rounds == 6
    return model, X, y


def replace_alphas(model, alphas):
    return replace(model, ensemble=replace(model.ensemble, alphas=np.array(alphas)))


@pytest.mark.parametrize("learner", ["stump", "tree"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_generated_fits_verify(algorithm, learner):
    values = strategies.cells(missing=True, extreme=True)

    @settings(max_examples=25)
    @given(strategies.problems([algorithm], values=values, max_rounds=12))
    def check_problem(problem):
        verify(problem.fit(learner), problem.X, problem.y, problem.sample_weight)

    check_problem()


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("class_weight", ["balanced", {0: 5.0}])
@pytest.mark.parametrize("algorithm", CLASSIFIERS)
def test_verify_uses_stored_class_weights_and_requires_sample_weight(
    algorithm, class_weight, n_classes
):
    sample_weight = np.arange(120) % 4
    model, X, y = fit_model(
        algorithm,
        n_classes,
        sample_weight=sample_weight,
        class_weight=class_weight,
        learning_rate=0.3,
    )
    verify(model, X, y, sample_weight)
    with pytest.raises(AssertionError, match="round 1: ε"):
        verify(model, X, y)


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_wrong_regression_loss_is_detected(loss):
    model, X, y = fit_model("r2", loss=loss)
    verify(model, X, y)
    with pytest.raises(AssertionError, match="round 1: ε"):
        verify(replace(model, loss="square" if loss == "linear" else "linear"), X, y)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_slices_and_resumed_fits_verify(algorithm):
    model, X, y = fit_model(algorithm)
    for variant in (model[:0], model[:3], boostkit.fit(X, y, resume=model, n_rounds=3)):
        verify(variant, X, y)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_fit_resumed_at_other_learning_rates_verifies(algorithm):
    model, X, y = fit_model(algorithm, learning_rate=0.5)
    for rate in (1.2, 0.1):
        model = boostkit.fit(X, y, resume=model, n_rounds=1, learning_rate=rate)
        verify(model, X, y)
    assert model.n_rounds == 8
    with pytest.raises(AssertionError, match=r"round 8: α .* at learning rate 0\.5"):
        verify(replace(model, learning_rate=0.5), X, y)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("factor", "metric"), [(1.00001, "Z"), (4.1, "α")])
def test_modified_earlier_alpha_is_detected(algorithm, factor, metric):
    model, X, y = fit_model(algorithm, learning_rate=0.5)
    with pytest.raises(AssertionError, match=f"round 2: {metric} is"):
        verify(replace_alphas(model, model.alphas * [1, factor, 1, 1, 1, 1]), X, y)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_perfect_round_verifies(algorithm):
    X, y = np.arange(9.0)[:, None], np.arange(9) // 3
    model = boostkit.fit(X, y, algorithm=algorithm, learner="tree")
    assert model.stop_reason == "perfect"
    verify(model, X, y)


def test_perfect_round_must_outweigh_earlier_rounds():
    X, y = TEXTBOOK_DATA
    model = boostkit.fit(X, y, resume=boostkit.fit(X, y, n_rounds=2), learner="tree")
    assert (model.stop_reason, model.n_rounds) == ("perfect", 3)
    verify(model, X, y)
    with pytest.raises(AssertionError, match=r"round 3: .* too small to outweigh"):
        verify(replace_alphas(model, [*model.alphas[:2], 1.0]), X, y)
    with pytest.raises(AssertionError, match="but the hypothesis is not"):
        verify(replace(model[:2], stop_reason="perfect"), X, y)


@pytest.mark.parametrize("algorithm", ["discrete", "real", "logit"])
def test_fit_with_underflowing_loss_verifies(algorithm):
    model = boostkit.fit(*TEXTBOOK_DATA, n_rounds=4000, algorithm=algorithm)
    assert model.history.bound[-1] < 1e-200
    verify(model, *TEXTBOOK_DATA)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    ("field", "name"),
    [("error", "ε"), ("z", "Z"), ("train_error", "train_error"), ("bound", "bound")],
)
def test_modified_history_is_detected(algorithm, field, name):
    model, X, y = fit_model(algorithm, learning_rate=0.5)
    if getattr(model.history, field) is None:
        assert (algorithm, field) == ("r2", "bound")
        return
    values = getattr(model.history, field).copy()
    values[2] *= 1.00001
    for modified, message in [(values, f"round 3: {name} is"), (values[:5], "one entry for each")]:
        with pytest.raises(AssertionError, match=message):
            verify(replace(model, history=replace(model.history, **{field: modified})), X, y)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("factor", [1.00001, 0.99999, -1.0, np.nan])
def test_modified_last_alpha_is_detected(algorithm, factor):
    model, X, y = fit_model(algorithm)
    with pytest.raises(AssertionError, match="round 6: α is"):
        verify(replace_alphas(model, model.alphas * [1, 1, 1, 1, 1, factor]), X, y)


def test_modified_threshold_is_detected():
    model = boostkit.fit(*TEXTBOOK_DATA, n_rounds=3)
    params = np.where(model.ensemble.params == 8.5, 7.5, model.ensemble.params)
    with pytest.raises(AssertionError, match="round 2: ε"):
        verify(replace(model, ensemble=replace(model.ensemble, params=params)), *TEXTBOOK_DATA)


@pytest.mark.parametrize("method", ["decision_function", "weights"])
@pytest.mark.parametrize("algorithm", ["discrete", "r2"])
def test_incorrect_model_method_is_detected(algorithm, method, monkeypatch):
    model, X, y = fit_model(algorithm)
    original = getattr(boostkit.Model, method)
    monkeypatch.setattr(boostkit.Model, method, lambda *arguments: 1.0001 * original(*arguments))
    with pytest.raises(AssertionError, match=method):
        verify(model, X, y)


def test_invalid_input_raises_value_or_type_error():
    X, y = TEXTBOOK_DATA
    with pytest.raises(ValueError, match="lengths must match"):
        verify(boostkit.fit(X, y), X, y[:5])
    with pytest.raises(TypeError, match="boostkit model"):
        verify(X, X, y)
