"""Labels and probabilities of every kind of model, in every export format."""

import contextlib
import importlib.util
import itertools
import json
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx.reference import ReferenceEvaluator

import boostkit
from boostkit.core.calibration import Calibration
from boostkit.export import sql_scores, to_onnx, to_sql
from tests.export.test_onnx import create_input_feed
from tests.export.test_sql import assert_scores_match, open_table
from tests.support import category_models, large_models, model_factories
from tests.support.model_factories import create_stump, create_table

DIALECTS = ["sqlite", "duckdb", "postgresql"]
all_dialects = pytest.mark.parametrize("dialect", DIALECTS)
all_formats = pytest.mark.parametrize("format_name", ["onnx", *DIALECTS])


def run_onnx(model, X):
    proto = to_onnx(model)
    onnx.checker.check_model(proto, full_check=True)
    if importlib.util.find_spec("onnxruntime"):
        import onnxruntime

        evaluator = onnxruntime.InferenceSession(proto.SerializeToString())
    else:
        evaluator = ReferenceEvaluator(proto)
    with np.errstate(invalid="ignore", over="ignore"):
        outputs = evaluator.run(None, create_input_feed(proto, X))
    return dict(zip([output.name for output in proto.graph.output], outputs, strict=True))


def query_output(db, model, dialect, output, as_array=False):
    """Return one value, or one list of values, for each row."""
    sql = to_sql(model, dialect, output, as_array=as_array)
    if isinstance(sql, list):
        assert not as_array
        return [list(row) for row in db.execute(f"SELECT {', '.join(sql)} FROM data").fetchall()]
    values = [value for (value,) in db.execute(f"SELECT {sql} FROM data").fetchall()]
    return [json.loads(v) if as_array and isinstance(v, str) else v for v in values]


def assert_outputs_match(model, X, format_name, as_array=False):
    labels, probabilities = model.predict(X), model.predict_proba(X)
    if format_name == "onnx":
        outputs = run_onnx(model, X)
        actual_labels, actual = outputs["label"].tolist(), outputs["probabilities"]
    else:
        with open_table(model, X, format_name) as db:
            actual_labels = query_output(db, model, format_name, "label", as_array)
            actual = np.array(query_output(db, model, format_name, "probability", as_array))
        if labels.ndim == 1 and probabilities.shape[1] == 2:
            probabilities = probabilities[:, 1]
    assert actual_labels == labels.tolist()
    np.testing.assert_allclose(actual, probabilities, 0, 1e-9, strict=True)


def add_calibration(model):
    """Set offsets so large that they would change many labels, if they were not clipped."""
    n_offsets = 1 if model.is_multi_label else model.ensemble.n_outputs
    offsets = np.array([[1.5, -2.0, 0.5, 0.0][:n_offsets]])
    return replace(model, calibration=Calibration(np.array([1]), np.array([0.8]), offsets))


@all_formats
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("algorithm", ["discrete", "samme", "real", "gentle", "logit", "mada"])
def test_uncalibrated_outputs_match(format_name, algorithm, n_classes):
    model = model_factories.fit_model("stump", algorithm, n_classes, n_rounds=40)
    assert model.calibration is None
    assert_outputs_match(model, model_factories.create_edge_case_rows(model), format_name)


@all_formats
@pytest.mark.parametrize("n_classes", [2, 3])
def test_calibrated_outputs_match(format_name, n_classes):
    model = add_calibration(model_factories.fit_model("tree", "logit", n_classes))[:5]
    assert_outputs_match(model, model_factories.create_edge_case_rows(model), format_name)


@all_formats
@pytest.mark.parametrize("as_array", [False, True])
def test_multi_label_outputs_match(format_name, as_array):
    X, y = create_table(4)
    model = boostkit.fit(X, np.column_stack([y > 0, y > 1, y % 2]), n_rounds=40)
    assert_outputs_match(add_calibration(model) if as_array else model, X, format_name, as_array)


@all_formats
def test_averaged_model_outputs_match(format_name):
    X, y = create_table(3)
    model = boostkit.cross_validate(X, y, cv=3, n_rounds=15).model
    assert model.calibration is not None
    assert_outputs_match(model, X, format_name, as_array=True)


@all_formats
@pytest.mark.parametrize(("n_classes", "class_weight"), model_factories.ESTIMATOR_CASES)
def test_estimator_outputs_match(format_name, n_classes, class_weight):
    assert_outputs_match(*model_factories.fit_estimator(n_classes, class_weight), format_name)


@all_formats
@pytest.mark.parametrize("n_classes", [2, 3])
def test_blend_outputs_match(format_name, n_classes):
    model = large_models.create_blend(n_classes, n_trees=45)
    X = create_table(seed=1)[0][:20]
    assert_outputs_match(model, X, format_name, as_array=True)


@all_dialects
@pytest.mark.parametrize(
    "create_model",
    [
        model_factories.create_extreme_model,
        model_factories.create_deep_two_column_model,
        lambda: (model_factories.create_numeric_code_model(), create_table()[0]),
        lambda: category_models.create_listed_model(300),
        lambda: category_models.create_listed_model(300, other_is_missing=True),
    ],
)
def test_large_model_form_handles_every_kind_of_split(dialect, create_model, monkeypatch):
    monkeypatch.setattr(sql_scores, "_MAX_INLINE_COLUMN_READS", 0)
    model, X = create_model()
    assert_scores_match(model, X[:: len(X) // 200], dialect)


@all_dialects
def test_large_model_form_handles_scores_of_many_classes(dialect, monkeypatch):
    monkeypatch.setattr(sql_scores, "_MAX_INLINE_COLUMN_READS", 0)
    X, y = create_table(3)
    X = X.rename(columns={"size": "_bk_leaf", "age": "_bk_tree", "grade": "column1"})
    learner = boostkit.make_learner("tree", max_depth=2)
    model = boostkit.fit(X, y, learner=learner, algorithm="logit", n_rounds=40, calibrate=False)
    with open_table(model, X, dialect) as db:
        for as_array in (False, True):
            scores = query_output(db, model, dialect, "score", as_array)
            np.testing.assert_allclose(scores, model.decision_function(X), 0, 1e-9)


@all_formats
def test_regression_label_is_the_prediction(format_name):
    X, y = create_table(50)
    model = boostkit.fit(X, y + 0.5, algorithm="l2", n_rounds=40)
    if format_name == "onnx":
        outputs = run_onnx(model, X)
        assert list(outputs) == ["scores", "label"]
        actual = outputs["label"]
    else:
        with open_table(model, X, format_name) as db:
            actual = query_output(db, model, format_name, "label")
    np.testing.assert_allclose(actual, model.predict(X), 0, 1e-9)


@all_formats
@pytest.mark.parametrize("n_rounds", [6, 120])
def test_ties_that_rounding_decides_match(format_name, n_rounds):
    model = model_factories.create_model_from_trees(
        [create_stump(index % 3, index % 2 + 0.5) for index in range(n_rounds)]
    )
    alphas = np.resize([0.1, 0.2, 0.3, 0.3, 0.2, 0.1], n_rounds)
    model = add_calibration(replace(model, ensemble=replace(model.ensemble, alphas=alphas)))
    X = np.array(list(itertools.product([0.0, 1.0, 2.0], repeat=3)) * 4)
    scores = np.abs(model.decision_function(X))
    assert ((scores > 0) & (scores < 1e-12)).any()
    assert_outputs_match(model, X, format_name)


@all_formats
@pytest.mark.parametrize("n_rounds", [0, 1, 2])
def test_tied_classes_give_the_first_label(format_name, n_rounds):
    X, y = create_table(4)
    model = boostkit.fit(X, y, n_rounds=2)[:n_rounds]
    assert (np.diff(np.sort(model.decision_function(X))[:, -2:]) == 0).any()
    assert_outputs_match(add_calibration(model), X, format_name)


@all_formats
@pytest.mark.parametrize(("algorithm", "n_classes"), [("real", 2), ("real", 3), ("logit", 3)])
def test_extreme_scores_do_not_overflow(format_name, algorithm, n_classes):
    model = model_factories.fit_model("stump", algorithm, n_classes, n_rounds=40)
    model = replace(model, ensemble=replace(model.ensemble, alphas=model.alphas * 1e3))
    assert_outputs_match(model, create_table()[0], format_name)


def fit_labels(labels):
    X = np.repeat(np.arange(len(labels), dtype=float), 5)[:, None]
    return boostkit.fit(X, np.repeat(labels, 5), algorithm="samme", n_rounds=8), X[::5]


@pytest.mark.parametrize("output", ["label", "probability"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_sqlite_gives_null_for_a_value_that_it_would_misread(output, n_classes):
    model = add_calibration(fit_labels(list(range(n_classes)))[0])
    with open_table(model, pd.DataFrame({"x0": ["1,5"]}), "sqlite") as db:
        assert set(np.ravel(query_output(db, model, "sqlite", output))) == {None}


@all_dialects
def test_column_names_do_not_collide_with_stage_names(dialect):
    X, y = create_table(3)
    X = X.rename(columns={"size": "_bk", "age": "v0", "grade": "column1"})
    assert_outputs_match(boostkit.fit(X, y, n_rounds=40), X, dialect)


@pytest.mark.parametrize("output", ["score", "probability", "label"])
def test_one_column_trees_become_one_case_per_column(output):
    rng = np.random.default_rng(0)
    trees = [large_models.create_full_tree(rng, 3, 1, [column], 0) for column in range(3)]
    small, large = (model_factories.create_model_from_trees(trees * n) for n in (1, 200))
    assert to_sql(large, "duckdb", output).count("CASE") == 3 + (output == "label")
    assert len(to_sql(large, "duckdb", output)) < 1.1 * len(to_sql(small, "duckdb", output))
    assert to_onnx(large).ByteSize() < 1.1 * to_onnx(small).ByteSize()
    for format_name in ("onnx", "sqlite"):
        assert_outputs_match(large, rng.choice([np.nan, *rng.normal(size=9)], (50, 3)), format_name)


def test_nonlinear_link_is_exported_only_if_calibrated():
    algorithm = boostkit.create_algorithm(
        lambda y, scores: np.maximum(1 - y * scores, 0) ** 2,
        lambda y, scores: -2 * y * np.maximum(1 - y * scores, 0),
    )
    X, y = create_table()
    with contextlib.ExitStack() as stack:
        boostkit.register("squared_hinge", algorithm)
        stack.callback(boostkit.unregister, "squared_hinge")
        model = boostkit.fit(X, y, algorithm="squared_hinge", n_rounds=5)
        with pytest.raises(ValueError, match="fit with calibrate=True"):
            to_sql(model, output="probability")
        assert list(run_onnx(model, X)) == ["scores", "label"]
        assert_outputs_match(add_calibration(model), X, "sqlite")


def test_invalid_output_error_names_cause():
    X = np.arange(8.0)[:, None]
    with pytest.raises(ValueError, match="output must be one of score, probability, label"):
        to_sql(model_factories.fit_model(), output="proba")
    with pytest.raises(ValueError, match="needs classes"):
        to_sql(boostkit.fit(X, X[:, 0], algorithm="l2"), output="probability")
    with pytest.raises(ValueError, match="cannot export the label"):
        to_sql(fit_labels(np.array([1, 2**63], np.uint64))[0], output="label")
