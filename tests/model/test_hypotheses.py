"""`predict` of the hypotheses of a model."""

import copy
import dataclasses
import pickle

import numpy as np
import pytest

import boostkit
from tests.support import model_factories


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("learner", ["stump", "tree"])
def test_weighted_predictions_sum_to_decision_function(learner, n_classes):
    model = model_factories.fit_model(learner, "real", n_classes)
    X = model_factories.create_edge_case_rows(model)
    reordered = X[X.columns[::-1]]
    for hypotheses in (model.hypotheses, pickle.loads(pickle.dumps(model.hypotheses))):
        outputs = [hypothesis.predict(reordered) for hypothesis in hypotheses]
        scores = np.tensordot(model.alphas, outputs, 1)
        np.testing.assert_allclose(scores, model.decision_function(X), atol=1e-9, strict=True)


def test_stump_predicts_votes_and_equals_constructed_stump():
    stump = boostkit.boost_round([[0], [1], [2]], [0, 1, 1]).hypothesis
    assert copy.deepcopy(stump).predict([[0.5], [0.6]]).tolist() == [-1, 1]
    constructed = boostkit.Stump(0, 0.5, -1.0, 1.0, stump.missing_left)
    assert (stump, repr(stump), hash(stump)) == (constructed, repr(constructed), hash(constructed))
    with pytest.raises(ValueError, match="column"):
        stump.predict([[0, 1]])
    with pytest.raises(TypeError, match="needs a hypothesis from"):
        dataclasses.replace(stump, threshold=2.0).predict([[0]])


def test_constant_predicts_its_value():
    (constant,) = boostkit.fit([[1], [1]], [2.0, 4.0], algorithm="l2").hypotheses
    assert constant == boostkit.Constant(3.0)
    assert pickle.loads(pickle.dumps(constant)).predict([[7], [8]]).tolist() == [3, 3]
