"""Exports of many categories, other values, missing values and ordered categories."""

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import boostkit
from boostkit.export import to_onnx, to_sql
from tests.export import test_onnx, test_sql
from tests.support import category_models

all_formats = pytest.mark.parametrize("format_name", ["onnx", "sqlite", "duckdb", "postgresql"])


def assert_scores_match(model, X, format_name):
    if format_name == "onnx":
        test_onnx.assert_scores_match(model, X)
    else:
        test_sql.assert_scores_match(model, X, format_name)


@all_formats
@pytest.mark.parametrize(
    ("n_levels", "other_is_missing"), [(300, False), (300, True), (5000, False)]
)
def test_every_default_side_and_missing_side(format_name, n_levels, other_is_missing):
    model, X = category_models.create_listed_model(n_levels, other_is_missing)
    assert_scores_match(model, X, format_name)


@all_formats
@pytest.mark.parametrize("learner", ["stump", "tree"])
def test_fitted_model_with_thousands_of_categories(format_name, learner):
    model = category_models.fit_category_model(learner)
    assert len(model.schema.categories[0]) > 1000
    X = category_models.create_category_table(n_rows=500, seed=1)[0]
    assert_scores_match(model, X.astype({"size": "str"}), format_name)


@all_formats
@pytest.mark.parametrize("learner", ["stump", "tree"])
@pytest.mark.parametrize("values", [[f"id{row}" for row in range(40)], list(range(40))])
def test_column_that_matters_only_when_missing(format_name, learner, values):
    X = pd.DataFrame({"id": values + [None] * 40})
    model = boostkit.fit(X, [0] * 40 + [1] * 40, categorical=["id"], learner=learner)
    assert model.predict(X).tolist() == [0] * 40 + [1] * 40
    assert_scores_match(model, X, format_name)


def test_export_size_is_linear_in_listed_codes():
    small, large = (category_models.create_listed_model(size)[0] for size in (1000, 10_000))
    assert len(to_sql(large)) < 13 * len(to_sql(small))
    assert to_onnx(large).ByteSize() < 13 * to_onnx(small).ByteSize()


def test_nan_in_integer_categories_is_missing_in_duckdb():
    model, X = category_models.create_listed_model(300)
    rows = pa.Table.from_pandas(X).set_column(1, "number", pa.array(np.full(len(X), np.nan)))
    scores = duckdb.from_arrow(rows).select(to_sql(model, "duckdb")).fetchall()
    expected = model.decision_function(X.assign(number=np.nan))
    np.testing.assert_allclose(np.ravel(scores), expected, 0, 1e-9)


@pytest.mark.parametrize("missing_value", [None, np.nan, pd.NA, pd.NaT])
def test_onnx_reads_the_string_of_a_missing_value_as_missing(missing_value):
    model, X = category_models.create_listed_model(300)
    assert_scores_match(
        model, X.assign(text=pd.Series([missing_value] * len(X), dtype=object)), "onnx"
    )
