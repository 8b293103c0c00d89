"""Small inputs with known expected values."""

import dataclasses

import numpy as np
import pytest

import boostkit

TEXTBOOK_X = np.arange(10.0)[:, None]
TEXTBOOK_Y = np.array([1, 1, 1, -1, -1, -1, 1, 1, 1, -1])


def to_column(values):
    return np.array(values, float)[:, None]


def assert_models_equal(model, expected):
    assert model.hypotheses == expected.hypotheses
    assert model.classes.tolist() == expected.classes.tolist()
    np.testing.assert_allclose(model.alphas, expected.alphas, rtol=1e-12)


@pytest.fixture
def textbook_model():
    return boostkit.fit(TEXTBOOK_X, TEXTBOOK_Y, n_rounds=3)


def test_textbook_example_gives_published_rounds(textbook_model):
    assert [(h.threshold, h.left, h.right) for h in textbook_model.hypotheses] == [
        (2.5, 1, -1),
        (8.5, 1, -1),
        (5.5, -1, 1),
    ]
    assert textbook_model.history.error == pytest.approx([3 / 10, 3 / 14, 2 / 11])
    assert textbook_model.alphas == pytest.approx([0.42365, 0.64964, 0.75204], abs=1e-5)
    assert textbook_model.history.z == pytest.approx([0.916515, 0.820652, 0.771389], abs=1e-6)
    assert textbook_model.history.train_error == pytest.approx([0.3, 0.3, 0])
    assert textbook_model.history.bound[-1] == pytest.approx(0.5801925)
    assert textbook_model.predict_proba(TEXTBOOK_X)[::3, 1] == pytest.approx(
        [0.65532, 0.25882, 0.87611, 0.34468], abs=1e-5
    )
    assert textbook_model[:1].weights(TEXTBOOK_X, TEXTBOOK_Y) == pytest.approx(
        [1 / 14] * 6 + [1 / 6] * 3 + [1 / 14]
    )
    assert textbook_model[:2].weights(TEXTBOOK_X, TEXTBOOK_Y) == pytest.approx(
        [1 / 22] * 3 + [1 / 6] * 3 + [7 / 66] * 3 + [1 / 22]
    )
    margins = (
        TEXTBOOK_Y * textbook_model.decision_function(TEXTBOOK_X) / textbook_model.alphas.sum()
    )
    assert textbook_model.margins(TEXTBOOK_X, TEXTBOOK_Y) == pytest.approx(margins)
    assert (textbook_model.stop_reason, textbook_model.feature_names) == ("n_rounds", ("x0",))


def test_model_is_immutable_and_arguments_are_unmodified():
    X, y, weights = TEXTBOOK_X.copy(), TEXTBOOK_Y.copy(), np.arange(1.0, 11)
    model = boostkit.fit(X, y, sample_weight=weights, n_rounds=3)
    boostkit.boost_round(X, y, weights)
    assert (X.tolist(), y.tolist(), weights.tolist()) == (
        TEXTBOOK_X.tolist(),
        TEXTBOOK_Y.tolist(),
        [*range(1, 11)],
    )
    assert all(array.flags.writeable for array in (X, y, weights))
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.stop_reason = "perfect"
    assert not any(a.flags.writeable for a in (model.alphas, model.classes, model.history.z))


@pytest.mark.parametrize(("criterion", "threshold"), [(None, 7.5), ("gini", 2.5)])
def test_error_and_gini_criteria_select_different_thresholds(criterion, threshold):
    learner = boostkit.make_learner("stump", criterion=criterion)
    model = boostkit.fit(
        to_column(range(9)), [1, 1, 1, 0, 0, 1, 1, 1, 0], n_rounds=1, learner=learner
    )
    assert model.hypotheses[0].threshold == threshold


@pytest.mark.parametrize("learner", ["stump", "tree"])
@pytest.mark.parametrize(
    "values",
    [
        1700000000 + np.arange(4),
        1e-8 * np.arange(4),
        [1.5e308, 1.6e308, 1.7e308, 1.79e308],
        1 + 2.0**-52 * np.arange(4),
        5e-324 * np.arange(-1, 3),
        [-np.inf, 0, 1, np.inf],
        [-np.inf, -np.inf, np.inf, np.inf],
        [0, 1, np.nan, np.nan],
    ],
)
def test_perfect_split_stops_after_one_round(values, learner):
    model = boostkit.fit(to_column(values), [0, 0, 1, 1], learner=learner)
    assert (model.stop_reason, len(model.history.error)) == ("perfect", 1)
    assert np.isfinite(model.alphas).all()
    assert model.predict(to_column(values)).tolist() == [0, 0, 1, 1]
    assert model.predict(to_column([model.hypotheses[0].threshold] * 40)).tolist() == [0] * 40


def test_identical_rows_predict_class_frequency():
    model = boostkit.fit(np.ones((10, 1)), [1] + [0] * 9)
    assert model.predict_proba([[1]])[0, 1] == pytest.approx(0.1)


def test_perfect_hypothesis_outweighs_earlier_rounds():
    round_outputs = iter(
        [
            np.where(np.arange(10) == error_index, -TEXTBOOK_Y, TEXTBOOK_Y)
            for error_index in (0, 1, 2, -1)
        ]
    )
    learner = boostkit.WeakLearner(
        fit=lambda *_: next(round_outputs), predict=lambda outputs, X: outputs
    )
    model = boostkit.fit(TEXTBOOK_X, TEXTBOOK_Y, learner=learner, learning_rate=0.5)
    assert (model.n_rounds, model.stop_reason, model.history.train_error[-1]) == (4, "perfect", 0)
    assert model.alphas[-1] > model.alphas[:-1].sum()
    assert model.history.z[-1] == pytest.approx(np.exp(-model.alphas[-1]), rel=1e-9, abs=0)


def test_xor_has_no_edge_for_stumps_but_a_tree_solves_it():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    with pytest.warns(boostkit.NoEdgeWarning, match="multi-feature stumps"):
        model = boostkit.fit(X, y)
    assert (model.n_rounds, model.stop_reason, model.hypotheses) == (0, "no_edge", ())
    assert (model.predict_proba(X * 9) == 0.5).all()
    assert boostkit.fit(X, y, learner="tree").predict(X).tolist() == y


@pytest.mark.filterwarnings("error")
def test_zero_weight_row_is_ignored(textbook_model):
    X, y = [*TEXTBOOK_X, [2.2]], [*TEXTBOOK_Y, 7]
    model = boostkit.fit(X, y, n_rounds=3, sample_weight=[1] * 10 + [0])
    assert_models_equal(model, textbook_model)
    assert model.weights(X, y, [1] * 10 + [0])[-1] == 0


@pytest.mark.parametrize("scale", [1e308, 1e-308, 0.1])
def test_fit_is_invariant_to_sample_weight_scale(textbook_model, scale):
    assert_models_equal(
        boostkit.fit(TEXTBOOK_X, TEXTBOOK_Y, n_rounds=3, sample_weight=np.full(10, scale)),
        textbook_model,
    )


def test_z_is_exact_normalizer_at_low_learning_rate():
    model = boostkit.fit(TEXTBOOK_X, TEXTBOOK_Y, n_rounds=20, learning_rate=0.1)
    assert model.history.bound[-1] == pytest.approx(0.769908, abs=1e-6)
    assert model.history.bound[-1] == pytest.approx(
        np.exp(-TEXTBOOK_Y * model.decision_function(TEXTBOOK_X)).mean()
    )


def test_twenty_thousand_rounds_stay_finite():
    X = np.random.default_rng(0).normal(size=(40, 2))
    y = X.sum(axis=1) > 0
    model = boostkit.fit(X, y, n_rounds=20_000)
    assert model.n_rounds == 20_000
    assert np.isfinite([model.alphas, model.history.z, model.history.bound]).all()
    weights = model[:-1].weights(X, y)
    assert (weights.sum(), weights.min()) == pytest.approx((1, 0), abs=1e-12)
    last = model.decision_function(X) - model[:-1].decision_function(X)
    assert model.history.error[-1] == pytest.approx(weights[(last > 0) != y].sum())


def test_underflowed_weight_recovers():
    y, weight_history = np.array([1, -1, 1, -1]), []

    def fit(X, y, weights):
        # Row 0 is classified correctly for 4,000 rounds, and misclassified afterwards.
        weight_history.append(weights[0])
        error_rows = [1 + np.argmin(weights[1:])] + [0] * (len(weight_history) > 4000)
        return np.where(np.isin(np.arange(4), error_rows), -y, y)

    learner = boostkit.WeakLearner(fit=fit, predict=lambda outputs, X: outputs)
    model = boostkit.fit(np.zeros((4, 1)), y, learner=learner, n_rounds=6000)
    assert model[:4000].decision_function(np.zeros((4, 1)))[0] > 2000
    assert weight_history[3999] < 1e-290
    assert weight_history[-1] > 0.01
    assert weight_history[-1] == pytest.approx(
        model[: len(weight_history) - 1].weights(np.zeros((4, 1)), y)[0]
    )


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [0.5, 2.5], [-7, 10**12]])
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, ">f8", np.longdouble, object])
def test_fit_is_invariant_to_label_type_and_dtype(textbook_model, labels, dtype):
    y, X = (
        [labels[int(label > 0)] for label in TEXTBOOK_Y],
        np.repeat(TEXTBOOK_X, 2, axis=1).astype(dtype),
    )
    model = boostkit.fit(X, y, n_rounds=3)
    assert model.hypotheses == textbook_model.hypotheses
    assert model.predict(X[::-1]).tolist() == y[::-1]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"sample_weight": [-1] + [1] * 9}, "negative"),
        ({"sample_weight": [np.nan] + [1] * 9}, "NaN"),
        ({"sample_weight": [0] * 10}, "zero for every row"),
        ({"y": [np.nan] + [0, 1, 1] * 3}, "missing labels"),
        ({"y": [None] + ["a", "b", "b"] * 3}, "missing labels, such as None, in 1 of 10 rows"),
        ({"y": [np.nan] + ["a", "b", "b"] * 3}, "missing labels"),
        ({"y": [1] * 10}, "one class"),
        ({"y": [0, 1]}, "10 rows but y has 2"),
        ({"y": np.linspace(0, 1, 10)}, 'algorithm="l2"'),
        ({"X": np.empty((0, 1)), "y": []}, "no rows"),
        ({"X": np.arange(10)}, "two-dimensional"),
        ({"X": np.zeros((2000, 1)), "y": np.arange(2000)}, "limit of 1,000"),
        ({"X": np.broadcast_to(0.0, (2**31, 1))}, "limit"),
        ({"learning_rate": 2.1}, "learning_rate"),
        ({"n_rounds": -1}, "n_rounds"),
        ({"n_threads": 0}, "n_threads"),
        ({"algorithm": "m1"}, "discrete, samme"),
        ({"loss": "square"}, "loss"),
        ({"eval_metric": "auc"}, "eval_set"),
        ({"eval_set": (np.zeros((2, 2)), [1, -1])}, "eval_set.*2 columns"),
        ({"class_weight": {5: 1}}, "class_weight"),
    ],
)
def test_invalid_input_error_names_cause(overrides, message):
    with pytest.raises(ValueError, match=message):
        boostkit.fit(**{"X": TEXTBOOK_X, "y": TEXTBOOK_Y} | overrides)


def test_predict_rejects_wrong_column_count(textbook_model):
    with pytest.raises(ValueError, match="2 columns"):
        textbook_model.predict(np.zeros((3, 2)))


def test_training_error_stays_zero_on_four_class_intervals():
    model = boostkit.fit(to_column(range(80)), np.arange(80) // 20, n_rounds=500)
    assert (model.history.train_error[20:] == 0).all()
    assert (model.predict(to_column(range(80))) == np.arange(80) // 20).all()


def test_r2_without_signal_stops_with_no_edge():
    model = boostkit.fit(to_column([0, 0, 1, 1]), [0, 1, 0, 1], algorithm="r2")
    assert (model.predict([[0], [1]]).tolist(), model.stop_reason) == ([0.5, 0.5], "no_edge")


@pytest.mark.parametrize("outlier", [1e6, 1e9, 1e12])
def test_outlier_does_not_reduce_regression_tree_precision(outlier):
    y = np.append(np.arange(100) >= 50, outlier)
    learner = boostkit.make_learner("tree", max_depth=2)
    model = boostkit.fit(to_column(range(101)), y, algorithm="r2", learner=learner, n_rounds=1)
    assert model.hypotheses[0].left.threshold == 49.5
    assert model.predict(to_column(range(101))) == pytest.approx(y, abs=1e-9)


@pytest.mark.parametrize("learner", ["stump", "tree"])
def test_all_missing_column_is_never_split(learner):
    model = boostkit.fit(np.full((10, 1), np.nan), [0] * 9 + [1], learner=learner)
    assert model.predict_proba([[np.nan], [1]])[:, 1] == pytest.approx([0.1, 0.1])


def test_balancing_classes_of_extreme_weight():
    weights = np.where(TEXTBOOK_Y > 0, 1e160, 1e-160)
    model = boostkit.fit(
        TEXTBOOK_X, TEXTBOOK_Y, sample_weight=weights, class_weight="balanced", n_rounds=3
    )
    assert_models_equal(
        model, boostkit.fit(TEXTBOOK_X, TEXTBOOK_Y, class_weight="balanced", n_rounds=3)
    )
    assert model[:0].weights(TEXTBOOK_X, TEXTBOOK_Y, weights)[
        TEXTBOOK_Y > 0
    ].sum() == pytest.approx(0.5)


@pytest.mark.parametrize("algorithm", ["real", "gentle", "logit"])
def test_balanced_leaf_outputs_zero_despite_rounding(algorithm):
    X, y = [[0.0], [0.0], [0.0], [0.0], [1.0]], [0, 0, 0, 1, 1]
    for last in range(1, 30):
        model = boostkit.fit(
            X, y, n_rounds=1, algorithm=algorithm, sample_weight=[1, 2, 4, 7, last]
        )
        assert model.hypotheses[0].left == 0.0
