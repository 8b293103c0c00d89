import dataclasses
import json
import math
import pickle

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

import boostkit
from boostkit import export
from boostkit.training.blending import blend_models
from tests.support.blends import (
    LINEAR_LEARNER,
    SIGNAL,
    TARGETS,
    LinearPlugin,
    X,
    create_blend,
    fit_candidates,
)

OTHER_LEARNER = dataclasses.replace(LINEAR_LEARNER)


@pytest.fixture
def linear_plugin():
    boostkit.register(plugin := LinearPlugin())
    yield
    boostkit.unregister(plugin)


@pytest.mark.usefixtures("linear_plugin")
@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize(
    "learners",
    [
        ["tree", "stump"],
        [LINEAR_LEARNER],
        [LINEAR_LEARNER, OTHER_LEARNER],
        ["tree", LINEAR_LEARNER, "stump"],
    ],
)
def test_blend_is_the_weighted_sum_and_an_ordinary_model(task, learners, tmp_path):
    models = fit_candidates(task, learners)
    weights = np.arange(1, len(models) + 1) / sum(range(len(models) + 1))
    blend = create_blend(models, weights)
    expected = np.tensordot(weights, [model.decision_function(X) for model in models], 1)
    np.testing.assert_allclose(blend.decision_function(X), expected, atol=1e-11)
    assert blend.calibration is None
    assert len(blend.hypotheses) == len(blend.history) == sum(m.n_rounds for m in models)

    stages = list(blend.staged_decision_function(X))
    for n_rounds in (1, 2, 7, blend.n_rounds):
        prefix = blend[:n_rounds]
        scores = prefix.decision_function(X)
        np.testing.assert_allclose(scores, stages[n_rounds - 1], atol=1e-11)
        prefix.save(tmp_path / "blend.json")
        for copy in (boostkit.load(tmp_path / "blend.json"), pickle.loads(pickle.dumps(prefix))):
            np.testing.assert_array_equal(copy.decision_function(X), scores)
            assert copy.candidates == blend.candidates
    if task == "regression":
        for model in (blend, *models):
            means = [stage.mean() for stage in model.staged_predict(X)]
            np.testing.assert_allclose(means, SIGNAL.mean(), atol=0.2)
    else:
        assert np.abs(blend.margins(X, TARGETS[task])).max() <= 1


def test_prefix_holds_the_same_fraction_of_each_candidate():
    first, second = fit_candidates("binary", ["tree", "stump"])
    blend = blend_models([first, second], [0.5, 2.0])[:18]
    expected = 0.5 * first[:6].decision_function(X) + 2 * second[:12].decision_function(X)
    np.testing.assert_allclose(blend.decision_function(X), expected, atol=1e-12)
    assert sorted(blend.history.z) == sorted([*first.history.z[:6], *second.history.z[:12]])


def test_candidate_without_rounds_contributes_its_baseline():
    empty, model = fit_candidates("regression", [LINEAR_LEARNER, "tree"])
    blend = blend_models([empty[:0], model], [0.75, 0.25])
    np.testing.assert_allclose(blend.predict(X), 0.75 * empty.baseline + 0.25 * model.predict(X))
    assert blend.learner.name == "tree"


def test_mix_raises_the_errors_of_its_opaque_learner(tmp_path):
    blend = create_blend(fit_candidates("binary", ["tree", LINEAR_LEARNER]), [0.9, 0.1])
    for operation, message in [
        (lambda: blend.contributions(X), "'linear' are opaque"),
        (lambda: blend.feature_importances, "'linear' does not say"),
        (lambda: export.to_sql(blend, "sqlite"), "cannot export learner 'linear'"),
        (lambda: blend.save(tmp_path / "blend.json"), "learner 'linear'.*register"),
    ]:
        with pytest.raises(ValueError, match=message):
            operation()


def test_mix_combines_the_importances_of_its_parts():
    learner = boostkit.make_learner("estimator", estimator=DecisionTreeRegressor(max_depth=2))
    models = fit_candidates("regression", ["tree", learner])
    shares = [0.5 * model.alphas.sum() for model in models]
    expected = np.average([model.feature_importances for model in models], 0, shares)
    np.testing.assert_allclose(blend_models(models, [0.5, 0.5]).feature_importances, expected)


@pytest.mark.usefixtures("linear_plugin")
@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda document: document["part_indices"].pop(), "part_indices has"),
        (lambda document: document["part_indices"].__setitem__(0, 2), "beyond the parts"),
        (lambda document: document["parts"][1].update(learner=None), "must have trees"),
        (lambda document: document["parts"][1].update(offsets=[1.0] * 99), "offsets has more"),
        (lambda document: document.update(params=[]), "outside them"),
    ],
)
def test_corrupt_mix_is_rejected(corrupt, message, tmp_path):
    path = tmp_path / "blend.json"
    create_blend(fit_candidates("regression", ["stump", LINEAR_LEARNER]), [0.5, 0.5]).save(path)
    corrupt(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=message):
        boostkit.load(path)


def test_repr_lists_the_candidates(tmp_path):
    candidates = (
        boostkit.Candidate("tree", 0.31, 1.0, 1200),
        boostkit.Candidate("oblique_stump", math.inf, 0.0, 7),
    )
    model = dataclasses.replace(fit_candidates("binary", ["tree"])[0], candidates=candidates)
    model.save(tmp_path / "blend.json")
    assert repr(boostkit.load(tmp_path / "blend.json")).splitlines()[:4] == [
        "Model(algorithm='logit')",
        "  candidate      out-of-fold loss  weight  rounds",
        "  tree                    0.31000   1.000   1,200",
        "  oblique_stump               inf   0.000       7",
    ]


def test_resume_refuses_averages_and_blends():
    [average] = fit_candidates("binary", ["stump"])
    with pytest.raises(ValueError, match="resume: the model is an average of folds"):
        boostkit.fit(X, TARGETS["binary"], resume=average)
    holdout_blend = dataclasses.replace(create_blend([average], [1.0]), n_averaged=1)
    with pytest.raises(ValueError, match="resume: the model is a blend"):
        boostkit.fit(X, TARGETS["binary"], resume=holdout_blend)
