"""Class weights, validation, early stopping, resuming, constraints and progress."""

import pickle

import numpy as np
import pandas as pd
import pytest

import boostkit
from boostkit import explain
from tests.support import reference_implementation

ALGORITHMS = ["discrete", "samme", "real", "gentle", "logit", "r2"]
rng = np.random.default_rng(0)
X = rng.normal(size=(900, 4))
SIGNAL = X[:, 0] + np.sin(3 * X[:, 1]) + 0.7 * rng.normal(size=900)
TREE = boostkit.make_learner("tree")


def create_targets(algorithm, n_classes=2):
    return SIGNAL if algorithm == "r2" else np.digitize(SIGNAL, [0.8, -0.5][: n_classes - 1])


def test_class_weight_scales_initial_weights():
    y = create_targets("discrete")
    model = boostkit.fit(X, y, class_weight="balanced", n_rounds=9)
    expected = boostkit.fit(X, y, sample_weight=1 / np.bincount(y)[y], n_rounds=9)
    assert model.hypotheses == expected.hypotheses
    assert model[:0].weights(X, y)[y == 1].sum() == pytest.approx(0.5)
    without = boostkit.fit(X, create_targets("discrete", 3), class_weight={0: 0}, n_rounds=2)
    assert without.classes.tolist() == [1, 2]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_resumed_fit_matches_single_fit_and_its_stages(algorithm, n_classes):
    y, options = (
        create_targets(algorithm, n_classes),
        {"algorithm": algorithm, "learner": TREE, "learning_rate": 0.5},
    )
    single_fit = boostkit.fit(X, y, n_rounds=20, **options)
    resumed = boostkit.fit(X, y, n_rounds=10, resume=boostkit.fit(X, y, n_rounds=10, **options))
    assert resumed.n_rounds == 20
    np.testing.assert_allclose(
        resumed.decision_function(X), single_fit.decision_function(X), atol=1e-9
    )
    np.testing.assert_allclose(resumed.history.z, single_fit.history.z, rtol=1e-9)
    for k, predicted in enumerate(single_fit.staged_predict(X), 1):
        assert (predicted == single_fit[:k].predict(X)).all()
        errors = np.abs(predicted - y) if algorithm == "r2" else predicted != y
        assert single_fit.history.train_error[k - 1] == pytest.approx(errors.mean())
    if algorithm != "r2":
        *_, probabilities = single_fit.staged_predict_proba(X)
        assert probabilities.sum(axis=1) == pytest.approx(1)
        assert (probabilities.argmax(axis=1) == single_fit.predict(X)).all()
        assert (single_fit.history.train_error <= single_fit.history.bound).all()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_early_stopping_ends_at_the_lowest_loss(algorithm):
    y = create_targets(algorithm)
    options = {"algorithm": algorithm, "learner": TREE, "eval_set": (X[400:], y[400:])}
    model = boostkit.fit(X[:400], y[:400], n_rounds=10**15, early_stopping=5, **options)
    longer = boostkit.fit(X[:400], y[:400], n_rounds=model.n_rounds + 5, **options)
    assert model.stop_reason == "early_stopping"
    assert model.n_rounds == longer.history.eval_loss.argmin() + 1
    predicted = model.predict(X[400:])
    errors = np.abs(predicted - y[400:]) if algorithm == "r2" else predicted != y[400:]
    assert model.history.eval_error[-1] == pytest.approx(errors.mean())


def test_r2_predicts_the_weighted_median():
    model = boostkit.fit(X, SIGNAL, algorithm="r2", learner=TREE, n_rounds=25)
    outputs = np.hstack(
        [reference_implementation.compute_outputs(tree, X) for tree in model.hypotheses]
    )
    order = outputs.argsort(axis=1)
    middle = (model.alphas[order].cumsum(axis=1) >= model.alphas.sum() / 2).argmax(axis=1)
    assert (model.predict(X) == np.sort(outputs, axis=1)[np.arange(900), middle]).all()


@pytest.mark.parametrize("learner", ["stump", "tree"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_monotone_constraints_hold(algorithm, learner):
    def compute_score_differences(monotone):
        constrained = boostkit.make_learner(learner, monotone=monotone)
        model = boostkit.fit(
            X, create_targets(algorithm), algorithm=algorithm, learner=constrained, n_rounds=40
        )
        grid = np.repeat(X[:30], 50, axis=0)
        grid[:, 1] = np.tile(np.linspace(-3, 3, 50), 30)
        return np.diff(model.decision_function(grid).reshape(30, 50))

    assert compute_score_differences({1: 1}).min() >= 0
    assert compute_score_differences({"x1": -1}).max() <= 0
    if learner == "tree":
        assert compute_score_differences(None).min() < 0 < compute_score_differences(None).max()


def count_leaf_rows(node, X):
    if not hasattr(node, "feature"):
        return [len(X)]
    left = reference_implementation.goes_left(node, X)
    return count_leaf_rows(node.left, X[left]) + count_leaf_rows(node.right, X[~left])


def test_trees_obey_size_limits():
    def fit_trees(seed=0, **options):
        learner = boostkit.make_learner("tree", **options)
        return boostkit.fit(
            X, create_targets("real"), learner=learner, n_rounds=4, seed=seed
        ).hypotheses

    assert {len(count_leaf_rows(tree, X)) for tree in fit_trees(max_depth=None, max_leaves=11)} == {
        11
    }
    assert (
        min(min(count_leaf_rows(tree, X)) for tree in fit_trees(max_depth=9, min_samples_leaf=20))
        == 20
    )
    assert len(fit_trees(max_depth=None, max_bins=None)) == 1
    assert fit_trees(max_features=1) == fit_trees(max_features=1) != fit_trees(1, max_features=1)
    with pytest.raises(ValueError, match="max_depth"):
        fit_trees(max_depth=1001)


def test_progress_bar_appears_only_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr("boostkit.training.progress._DELAY_SECONDS", 0)
    boostkit.fit(X, create_targets("discrete"))
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    boostkit.fit(X, create_targets("discrete"))
    stderr = capsys.readouterr().err
    assert all(word in stderr for word in ("100/100", "train_error", "bound"))


@pytest.mark.parametrize("algorithm", ["discrete", "logit"])
def test_zero_weight_class_is_ignored_after_fit(algorithm):
    y = create_targets("discrete", 3)
    row_mask, options = y > 0, {"algorithm": algorithm, "n_rounds": 5}
    model = boostkit.fit(X, y, class_weight={0: 0, 1: 2}, eval_set=(X, y), **options)
    rows = X[row_mask], y[row_mask]
    expected = boostkit.fit(*rows, class_weight={1: 2}, eval_set=rows, **options)
    model = pickle.loads(pickle.dumps(model))
    assert model.history.eval_loss == pytest.approx(expected.history.eval_loss)
    assert model.weights(X, y)[row_mask] == pytest.approx(expected.weights(*rows))
    assert not model.weights(X, y)[~row_mask].any()
    assert model.margins(X, y)[row_mask] == pytest.approx(expected.margins(*rows))
    assert np.isnan(model.margins(X, y)[~row_mask]).all()
    assert row_mask[explain.heaviest_rows(model, X, y, n=len(y)).rows].all()
    longer = boostkit.fit(*rows, resume=expected, n_rounds=5).decision_function(X)
    for class_weight in (None, {0: 0, 1: 2}):
        resumed = boostkit.fit(X, y, resume=model, n_rounds=5, class_weight=class_weight)
        assert resumed.decision_function(X) == pytest.approx(longer)
    with pytest.raises(ValueError, match=r"labels \[3\]"):
        model.weights(X, np.where(row_mask, y, 3))
    with pytest.raises(ValueError, match="cannot gain a class"):
        boostkit.fit(X, y, resume=model, class_weight={0: 1})


def test_resume_keeps_classes_column_types_and_n_threads():
    y = create_targets("discrete", 3)
    model = boostkit.fit(X, y, n_rounds=2, n_threads=1)
    assert boostkit.fit(X, y, resume=model, n_rounds=1).n_threads == 1
    with pytest.raises(ValueError, match="cannot lose a class"):
        boostkit.fit(X, y, resume=model, class_weight={0: 0})
    with pytest.raises(ValueError, match=r"categorical names \['x1'\]"):
        boostkit.fit(X, y, resume=model, categorical=[1])


def test_balanced_weights_stay_finite_where_resumed_rows_lack_a_class():
    y = create_targets("discrete", 3)
    model = boostkit.fit(X, y, n_rounds=2)
    resumed = boostkit.fit(X[y > 0], y[y > 0], resume=model, n_rounds=1, class_weight="balanced")
    counts = np.bincount(y)[1:]
    assert resumed.class_weights == pytest.approx([1, *(counts.mean() / counts)])


@pytest.mark.parametrize("n_sets", [0, 2, 3])
def test_list_of_eval_sets_raises(n_sets):
    y = create_targets("discrete")
    with pytest.raises(TypeError, match=f"a list of {n_sets}"):
        boostkit.fit(X, y, eval_set=[(X, y)] * n_sets)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("name", "options"),
    [("stump", {}), ("stump", {"max_bins": 8}), ("tree", {"min_samples_leaf": 60})],
)
def test_boost_round_matches_fit_with_row_count_options(name, options, n_classes):
    ranks = (SIGNAL + X[:, 3]).argsort().argsort()
    frame, y = (
        pd.DataFrame({"x": X[:, 0], "town": (ranks // 5).astype(str)}),
        create_targets("", n_classes),
    )
    learner, weights = boostkit.make_learner(name, **options), np.ones(len(y))
    for alpha in boostkit.fit(frame, y, learner=learner, n_rounds=8).alphas:
        step = boostkit.boost_round(frame, y, weights, learner)
        assert step.alpha == pytest.approx(alpha)
        weights = step.weights


def test_list_of_one_eval_set_is_accepted():
    y = create_targets("discrete")
    listed, plain = (boostkit.fit(X, y, eval_set=rows) for rows in ([(X, y)], (X, y)))
    assert (listed.history.eval_loss == plain.history.eval_loss).all()


@pytest.mark.parametrize(("offset", "slope"), [(1, 9), (50, 0)])
def test_resume_requires_the_sample_weight_again(tmp_path, offset, slope):
    y = create_targets("discrete")
    model = boostkit.fit(X, y, sample_weight=offset + slope * y, n_rounds=2)
    model.save(tmp_path / "model.json")
    for start in (model, model[:1], boostkit.load(tmp_path / "model.json")):
        with pytest.raises(ValueError, match="sample_weight"):
            boostkit.fit(X, y, resume=start)
    unweighted = boostkit.fit(X, y, resume=model, sample_weight=np.ones(len(y)), n_rounds=1)
    assert boostkit.fit(X, y, resume=unweighted, n_rounds=1).n_rounds == 4


def test_default_read_from_a_model_overrides_the_resumed_option():
    y = create_targets("discrete")
    stumps = boostkit.fit(X, y, n_rounds=1)
    tree_model = boostkit.fit(X, y, learner=TREE, n_rounds=1, learning_rate=0.5)
    options = {"learner": stumps.learner.name, "learning_rate": stumps.learning_rate}
    resumed = boostkit.fit(X, y, resume=tree_model, n_rounds=1, **options)
    assert type(resumed.hypotheses[-1]) is boostkit.Stump
    assert resumed.learning_rate == 1
    assert type(stumps.learner.name) is type(stumps.algorithm) is str


@pytest.mark.parametrize("name", ["fit", "boost_round", "cross_validate"])
def test_unknown_option_points_to_make_learner(name):
    with pytest.raises(TypeError, match=rf'^{name} has no .*make_learner\("tree", max_depth=4\)'):
        getattr(boostkit, name)(X, create_targets("discrete"), max_depth=4)
