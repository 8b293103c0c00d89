import importlib.util
import json
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx.reference import ReferenceEvaluator

import boostkit
from boostkit.export import to_onnx
from tests.support import model_factories


def create_input_feed(proto, X):
    if isinstance(X, np.ndarray):
        return {"X": X}
    names = {entry.key: json.loads(entry.value) for entry in proto.metadata_props}
    if "seen" in X:
        days, remainder = divmod(X["seen"] - pd.Timestamp(0), pd.Timedelta(days=1))
        X = X.assign(seen=days + remainder / pd.Timedelta(days=1))
    dtypes = {"X": float, "text": str}
    return {
        key: X[names[key]].to_numpy(object).astype(dtypes[key]) for key in dtypes.keys() & names
    }


def assert_scores_match(model, X):
    proto = to_onnx(model)
    onnx.checker.check_model(proto, full_check=True)
    evaluators = [ReferenceEvaluator(proto)]
    if importlib.util.find_spec("onnxruntime"):
        import onnxruntime

        evaluators.append(onnxruntime.InferenceSession(proto.SerializeToString()))
    for evaluator in evaluators:
        with np.errstate(invalid="ignore", over="ignore"):
            (scores,) = evaluator.run(["scores"], create_input_feed(proto, X))
        np.testing.assert_allclose(scores, model.decision_function(X), 0, 1e-9, strict=True)


@pytest.mark.parametrize(("n_classes", "class_weight"), model_factories.ESTIMATOR_CASES)
def test_estimator_exports_its_decision_function(n_classes, class_weight):
    estimator, X = model_factories.fit_estimator(n_classes, class_weight)
    assert_scores_match(estimator, X)
    metadata = {entry.key: entry.value for entry in to_onnx(estimator).metadata_props}
    assert json.loads(metadata["classes"]) == list(range(n_classes))


@model_factories.parametrize_methods("discrete", "samme", "real", "gentle", "logit")
def test_exported_scores_match_decision_function(learner, algorithm, n_classes):
    model = model_factories.fit_model(learner, algorithm, n_classes)
    assert_scores_match(model, model_factories.create_edge_case_rows(model))


@pytest.mark.parametrize(
    "create_model",
    [
        model_factories.create_extreme_model,
        model_factories.create_deep_model,
        model_factories.create_deep_two_column_model,
    ],
)
def test_scores_match_for_extreme_thresholds_and_depth(create_model, request):
    # The reference evaluator recurses once for each level of a tree.
    recursion_limit = sys.getrecursionlimit()
    request.addfinalizer(lambda: sys.setrecursionlimit(recursion_limit))
    sys.setrecursionlimit(10_000)
    model, X = create_model()
    assert_scores_match(model, X)
    assert_scores_match(model, X[:1])


def test_numeric_split_on_category_codes():
    assert_scores_match(
        model_factories.create_numeric_code_model(), model_factories.create_table()[0]
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_model_without_rounds_exports_matching_scores(n_classes):
    assert_scores_match(
        model_factories.fit_model(n_classes=n_classes)[:0], model_factories.create_table()[0]
    )


def test_scores_match_for_deep_trees_of_many_categories():
    rng = np.random.default_rng(0)
    codes = rng.integers(80, size=(4000, 4))
    y = rng.normal(size=(80, 4))[codes, np.arange(4)].sum(axis=1) > 0
    frame = pd.DataFrame(codes, columns=list("abcd")).astype(str)
    model = boostkit.fit(frame, y, learner=boostkit.make_learner("tree", max_depth=7), n_rounds=5)
    assert min(map(len, model.schema.categories.values())) > 64
    assert_scores_match(model, frame)
    assert_scores_match(model[:0], frame)


def test_scores_match_for_timestamp_categories():
    assert_scores_match(*model_factories.create_timestamp_model())


def test_large_integers_and_ids_use_text_input():
    frame = pd.DataFrame(
        {"big": pd.Categorical([2**60, 2**60 + 1] * 20), "id": [f"id{n}" for n in range(40)]}
    )
    assert_scores_match(boostkit.fit(frame, [0, 1] * 20), frame)


def test_trees_are_not_copied_for_each_class():
    model = model_factories.fit_model("tree", "logit", 3)
    (node,) = (node for node in to_onnx(model).graph.node if node.op_type == "TreeEnsemble")
    assert len(onnx.helper.get_node_attr_value(node, "tree_roots")) == model.n_rounds


def test_unexportable_model_error_names_cause():
    for model, cause in model_factories.iter_unexportable_models():
        with pytest.raises(ValueError, match=cause):
            to_onnx(model)
