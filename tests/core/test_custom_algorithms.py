"""Algorithms from `create_algorithm`, against the built-in ones that minimize the same losses."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import strategies as st

import boostkit
from boostkit import Goal, create_algorithm, kit
from boostkit.testing import BrokenRule, check_algorithm, verify
from tests.learners.test_adapters import COMPILED_LEARNER, PYTHON_LEARNER

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
VALUES = 5 + 2 * X[:, 0] + X[:, 1] + RNG.normal(size=200)
LABELS = {2: VALUES > 5, 3: np.digitize(VALUES, [4, 6])}


def compute_exponential_loss(y, scores):
    return np.exp(-y * scores)


def compute_exponential_gradient(y, scores):
    return -y * np.exp(-y * scores)


EXPONENTIAL = compute_exponential_loss, compute_exponential_gradient
SQUARED = (lambda y, F: (y - F) ** 2), (lambda y, F: 2 * (F - y))
LOGISTIC = (
    lambda y, F: np.logaddexp(0, -y * F),
    lambda y, F: -y / (1 + np.exp(y * F)),
    lambda y, F: 0.25 / np.cosh(F / 2) ** 2,
)
HUBER = (
    lambda y, F: np.where(abs(y - F) < 1, (y - F) ** 2 / 2, abs(y - F) - 0.5),
    lambda y, F: np.clip(F - y, -1, 1),
    lambda y, F: 1.0 * (abs(y - F) < 1),
)
QUANTILE = (
    lambda y, F: np.maximum(0.9 * (y - F), 0.1 * (F - y)),
    lambda y, F: np.where(y > F, -0.9, 0.1),
)


@pytest.fixture
def fit_custom():
    def fit(algorithm, y, **options):
        boostkit.register("custom", algorithm)
        return boostkit.fit(X, y, algorithm="custom", **{"n_rounds": 20} | options)

    yield fit
    if "custom" in boostkit.available_algorithms():
        boostkit.unregister("custom")


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("learner", ["stump", "tree", PYTHON_LEARNER, COMPILED_LEARNER])
def test_exponential_loss_reproduces_adaboost(fit_custom, learner, n_classes):
    algorithm = create_algorithm(*EXPONENTIAL, alpha=lambda error: 0.5 * np.log(1 / error - 1))
    y, options = LABELS[n_classes], {"learner": learner, "calibrate": False, "n_rounds": 8}
    # Unequal weights prevent ties, which the plain learners would break by rounding error.
    options["sample_weight"] = weights = np.random.default_rng(1).uniform(1, 2, len(y))
    model, expected = fit_custom(algorithm, y, **options), boostkit.fit(X, y, **options)
    np.testing.assert_allclose(model.alphas, expected.alphas)
    np.testing.assert_allclose(model.history.z, expected.history.z)
    np.testing.assert_allclose(model.history.train_error, expected.history.train_error)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X))
    verify(model, X, y, weights)


@pytest.mark.parametrize("hessian", [None, lambda y, F: np.full(len(y), 2.0)])
def test_squared_loss_reproduces_l2_after_constant_round(fit_custom, hessian):
    algorithm = create_algorithm(*SQUARED, hessian, regression=True)
    model = fit_custom(algorithm, VALUES, learning_rate=0.3, n_rounds=21)
    expected = boostkit.fit(X, VALUES, algorithm="l2", learning_rate=0.3, n_rounds=20)
    assert model[:1].predict(X) == pytest.approx(VALUES.mean())
    np.testing.assert_allclose(model.predict(X), expected.predict(X))
    np.testing.assert_allclose(model.history.train_error[1:], expected.history.train_error**2)
    verify(model, X, VALUES)


def test_compiled_functions_give_same_model_as_plain_ones(fit_custom):
    loss, gradient = map(kit.jit, EXPONENTIAL)
    algorithm = create_algorithm(loss, gradient, loss)
    assert algorithm.is_compiled
    compiled = fit_custom(algorithm, LABELS[3])
    plain = fit_custom(create_algorithm(*EXPONENTIAL, compute_exponential_loss), LABELS[3])
    np.testing.assert_allclose(compiled.alphas, plain.alphas)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_quantile_loss_covers_ninety_percent_at_any_scale(fit_custom, scale):
    algorithm = create_algorithm(*QUANTILE, regression=True)
    model = fit_custom(algorithm, scale * VALUES, learning_rate=0.3, n_rounds=100)
    assert np.mean(scale * VALUES <= model.predict(X)) == pytest.approx(0.9, abs=0.03)
    assert model.history.train_error[-1] < 0.5 * model.history.train_error[0]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_follow_from_loss(fit_custom, n_classes):
    y, constant = LABELS[n_classes], boostkit.make_learner("tree", min_samples_leaf=1000)
    algorithm = create_algorithm(*LOGISTIC, goal=Goal.MEAN)
    model = fit_custom(algorithm, y, learner=constant, n_rounds=200, calibrate=False)
    assert model.predict_proba(X[:1])[0] == pytest.approx(np.bincount(y) / len(y), abs=1e-5)


@pytest.mark.parametrize(
    "algorithm",
    [
        "mada",
        "l2",
        create_algorithm(*EXPONENTIAL, goal=Goal.CONFIDENCE),
        create_algorithm(*LOGISTIC),
        create_algorithm(lambda y, F: np.maximum(1 - y * F, 0), lambda y, F: -y * (y * F < 1)),
        create_algorithm(*HUBER, regression=True),
        create_algorithm(*QUANTILE, regression=True),
    ],
    ids=["mada", "l2", "exponential", "logistic", "hinge", "huber", "quantile"],
)
def test_check_algorithm_accepts_correct_definitions(algorithm):
    names = boostkit.available_algorithms()
    check_algorithm(algorithm)
    assert boostkit.available_algorithms() == names


def test_check_algorithm_takes_domain_of_y():
    poisson = create_algorithm(
        lambda y, F: y * (np.expm1(F - np.log(y)) - (F - np.log(y))),
        lambda y, F: np.exp(F) - y,
        lambda y, F: np.exp(F),
        regression=True,
    )
    check_algorithm(poisson, targets=st.integers(1, 20).map(float), max_examples=10)


@pytest.mark.parametrize(
    ("algorithm", "message"),
    [
        (create_algorithm(EXPONENTIAL[0], LOGISTIC[1]), "gradient"),
        (create_algorithm(*EXPONENTIAL, LOGISTIC[2]), "hessian"),
        (create_algorithm(SQUARED[0], lambda y, F: F - y, regression=True), "gradient"),
    ],
)
def test_check_algorithm_rejects_wrong_derivative(algorithm, message):
    with pytest.raises(BrokenRule, match=rf"derivatives_match: {message}\(y="):
        check_algorithm(algorithm, max_examples=3, max_rows=3, max_rounds=1)


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ((EXPONENTIAL[0], lambda y, F: y), "must not increase with the margin"),
        ((EXPONENTIAL[0], lambda y, F: y * np.nan), "NaN or infinity"),
        ((lambda y, F: 0.1 - y * F, lambda y, F: -y), "must be non-negative"),
        ((lambda y, F: -y * F, lambda y, F: -y), "must be positive at 0"),
        ((EXPONENTIAL[0], lambda y, F: 1.0), r"gradient must return shape \(200,\)"),
        ((*EXPONENTIAL, lambda y, F: 1 / 0), "^the algorithm's hessian raised ZeroDivisionError"),
        ((EXPONENTIAL[0], lambda y, F: F.fill(0)), "read-only"),
    ],
)
def test_invalid_function_gives_error_that_names_it(fit_custom, functions, message):
    with pytest.raises(boostkit.AlgorithmError, match=message):
        fit_custom(create_algorithm(*functions), LABELS[2])


@pytest.mark.parametrize(
    "options",
    [
        {"goal": Goal.CLASS},
        {"regression": True, "goal": Goal.VOTE},
        {"regression": True, "alpha": abs},
    ],
)
def test_conflicting_arguments_are_rejected(options):
    with pytest.raises(ValueError, match=r"goal must be|alpha cannot"):
        create_algorithm(*EXPONENTIAL, **options)


def test_stored_model_needs_its_algorithm(fit_custom, tmp_path):
    model = fit_custom(create_algorithm(*LOGISTIC), LABELS[3])
    model.save(tmp_path / "model.json")
    pickled = pickle.dumps(model)
    for restored in (boostkit.load(tmp_path / "model.json"), pickle.loads(pickled)):
        np.testing.assert_array_equal(restored.predict_proba(X), model.predict_proba(X))
    boostkit.unregister("custom")
    with pytest.raises(ValueError, match=r"cannot load .* not 'custom'.* install its plugin"):
        boostkit.load(tmp_path / "model.json")
    with pytest.raises(ValueError, match=r"not 'custom'.* install its plugin"):
        pickle.loads(pickled).predict_proba(X)


@pytest.mark.parametrize("regression", [False, True])
def test_resumed_fit_equals_uninterrupted_fit(fit_custom, regression):
    y, functions = (VALUES, HUBER) if regression else (LABELS[3], LOGISTIC)
    model = fit_custom(create_algorithm(*functions, regression=regression), y)
    resumed = boostkit.fit(X, y, resume=model[:7], n_rounds=13)
    np.testing.assert_allclose(resumed.decision_function(X), model.decision_function(X))
    with pytest.raises(AssertionError, match="round 20: α"):
        verify(replace(model, learning_rate=0.3), X, y)


def test_regression_stops_early_on_its_own_loss(fit_custom):
    y = VALUES + np.random.default_rng(2).normal(0, 2, len(VALUES))
    options = {"eval_set": (X, VALUES), "early_stopping": 3, "n_rounds": 500, "learner": "tree"}
    model = fit_custom(create_algorithm(*HUBER, regression=True), y, **options)
    assert model.stop_reason == "early_stopping"
    assert model.history.eval_loss[-1] == pytest.approx(HUBER[0](VALUES, model.predict(X)).mean())


def test_hook_registers_algorithms_and_names_cannot_conflict():
    class Plugin:
        @boostkit.hookimpl
        def boostkit_algorithms(self):
            return {"logistic": create_algorithm(*LOGISTIC)}

    boostkit.register(plugin := Plugin())
    try:
        assert boostkit.fit(X, LABELS[2], algorithm="logistic").algorithm == "logistic"
        for name in ("logistic", "l2", "mada"):
            with pytest.raises(ValueError, match=f"both provide an algorithm named '{name}'"):
                boostkit.register(name, create_algorithm(*EXPONENTIAL))
    finally:
        boostkit.unregister(plugin)
    assert "logistic" not in boostkit.available_algorithms()


def test_madaboost_caps_weights_and_uses_adaboost_alpha():
    y = LABELS[2]
    model = boostkit.fit(X, y, algorithm="mada", n_rounds=50)
    margins = np.where(y, 1, -1) * model.decision_function(X)
    weights, errors = model.weights(X, y), model.history.error
    assert 0 < np.count_nonzero(margins < 0) < len(y)
    np.testing.assert_allclose(weights / weights.max(), np.minimum(1, np.exp(-margins)))
    np.testing.assert_allclose(model.alphas, 0.5 * np.log((1 - errors) / errors))
