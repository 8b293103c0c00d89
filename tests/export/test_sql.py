import contextlib
import datetime
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import boostkit
from boostkit.export import to_sql
from boostkit.sklearn import AdaBoostClassifier
from tests.support import model_factories
from tests.support.databases import connect_postgresql, create_postgresql_table, query_scores

embedded_dialects = pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
all_dialects = pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgresql"])


def connect_database(dialect):
    if dialect == "postgresql":
        return connect_postgresql()
    return (sqlite3 if dialect == "sqlite" else duckdb).connect(":memory:")


@contextlib.contextmanager
def open_table(model, X, dialect):
    """Yield a connection whose table `data` holds X."""
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, columns=model.feature_names)
    with contextlib.closing(connect_database(dialect)) as db:
        if dialect == "sqlite":
            # pandas would store numbered categories as text.
            object_dtypes = dict.fromkeys(frame.select_dtypes("category"), object)
            frame.astype(object_dtypes).to_sql("data", db, index=False)
        elif dialect == "postgresql":
            create_postgresql_table(db, frame)
        else:
            db.register("data", frame)
        yield db


def compute_sql_scores(model, X, dialect):
    with open_table(model, X, dialect) as db:
        return query_scores(db, model, dialect)


def assert_scores_match(model, X, dialect):
    np.testing.assert_allclose(
        compute_sql_scores(model, X, dialect), model.decision_function(X), 0, 1e-9
    )


@all_dialects
@model_factories.parametrize_methods("samme", "real")
def test_exported_scores_match_decision_function(dialect, learner, algorithm, n_classes):
    model = model_factories.fit_model(learner, algorithm, n_classes)
    assert_scores_match(model, model_factories.create_edge_case_rows(model), dialect)


@all_dialects
@pytest.mark.parametrize(
    "create_model",
    [
        model_factories.create_extreme_model,
        model_factories.create_deep_model,
        model_factories.create_deep_two_column_model,
    ],
)
def test_scores_match_for_extreme_thresholds_and_depth(dialect, create_model):
    assert_scores_match(*create_model(), dialect)


@all_dialects
def test_numeric_split_on_category_codes(dialect):
    assert_scores_match(
        model_factories.create_numeric_code_model(), model_factories.create_table()[0], dialect
    )


@all_dialects
def test_scores_match_after_five_thousand_rounds(dialect):
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = boostkit.fit(X, np.arange(40) % 2, n_rounds=5000)
    assert model.n_rounds == 5000
    assert_scores_match(model, X, dialect)


@all_dialects
@pytest.mark.parametrize("n_classes", [2, 3])
def test_model_without_rounds_exports_matching_scores(dialect, n_classes):
    assert_scores_match(
        model_factories.fit_model(n_classes=n_classes)[:0],
        model_factories.create_table()[0],
        dialect,
    )


@all_dialects
@pytest.mark.parametrize(
    "values",
    [
        [datetime.date(1969, 12, 28) + datetime.timedelta(day) for day in range(9)],
        [datetime.datetime(2024, 1, 1, 0, 7 * step) for step in range(9)],
        [datetime.time(hour, 20) for hour in range(9)],
        np.linspace(0, 1, 9, dtype=np.float32),
        [False, False, True, True, False, False, True, True, False],
        pd.Categorical([2**60 + step // 2 for step in range(9)]),
        pd.Categorical([0.1 * (step // 2) for step in range(9)]),
    ],
)
def test_scores_match_for_each_column_type(dialect, values):
    frame = pd.DataFrame({"value": values})
    model = boostkit.fit(frame[::2], [0, 1, 0, 1, 0], sample_weight=[9] * 5, n_rounds=8)
    assert model.n_rounds
    assert_scores_match(model, frame, dialect)


@all_dialects
def test_scores_match_for_timestamp_categories(dialect):
    assert_scores_match(*model_factories.create_timestamp_model(), dialect)


@all_dialects
@pytest.mark.parametrize("other", ["2024-02-30", "2024-01-01T00:00"])
def test_invalid_or_duplicate_timestamp_strings_stay_text(dialect, other):
    frame = pd.DataFrame({"text": ["2024-01-01", other, "2024-01-02"] * 20})
    assert_scores_match(boostkit.fit(frame, [0, 1, 1] * 20), frame, dialect)


@embedded_dialects
def test_categories_are_case_sensitive_under_nocase_collation(dialect):
    frame = pd.DataFrame({"grade": list("aAbB") * 20})
    model = boostkit.fit(frame, [0, 1] * 40)
    with contextlib.closing(connect_database(dialect)) as db:
        db.execute("CREATE TABLE data (grade TEXT COLLATE NOCASE)")
        db.execute("INSERT INTO data VALUES ('a'), ('A'), ('b'), ('B')")
        scores = db.execute(f"SELECT {to_sql(model, dialect)} FROM data").fetchall()
    np.testing.assert_allclose(np.ravel(scores), model.decision_function(frame[:4]), 0, 1e-9)


@all_dialects
def test_stump_expression_size_is_bounded_by_distinct_thresholds(dialect):
    rng = np.random.default_rng(0)
    trees = [
        model_factories.create_stump(index % 3, rng.integers(5) + 0.5, index % 2)
        for index in range(5000)
    ]
    model = model_factories.create_model_from_trees(trees)
    assert len(to_sql(model, dialect)) < 1.1 * len(to_sql(model[:200], dialect))
    assert_scores_match(model, rng.choice([np.nan, *np.arange(0, 6, 0.5)], (50, 3)), dialect)


@all_dialects
def test_thousands_of_thresholds_on_one_column(dialect):
    thresholds = np.random.default_rng(0).normal(size=3000)
    model = model_factories.create_model_from_trees(
        [model_factories.create_stump(0, threshold) for threshold in thresholds]
    )
    assert_scores_match(
        model, np.tile(model_factories.get_neighboring_floats(thresholds[:20])[:, None], 3), dialect
    )


@all_dialects
@pytest.mark.parametrize(("n_classes", "class_weight"), model_factories.ESTIMATOR_CASES)
def test_estimator_exports_its_decision_function(dialect, n_classes, class_weight):
    assert_scores_match(*model_factories.fit_estimator(n_classes, class_weight), dialect)


@pytest.mark.parametrize("categorical", [None, ["value"]])
@pytest.mark.parametrize("learner", ["stump", "tree"])
def test_sqlite_scores_non_numeric_text_as_null(categorical, learner):
    frame = pd.DataFrame({"value": [True, False] * 20})
    model = boostkit.fit(frame, [1, 0] * 20, categorical=categorical, learner=learner)
    stored = pd.DataFrame({"value": ["1", "0.0", "", None, "True", "false", "1,5"]})
    expected = model.decision_function(pd.DataFrame({"value": [True, False, None, None]}))
    np.testing.assert_allclose(
        compute_sql_scores(model, stored, "sqlite"), [*expected, *[np.nan] * 3], 0, 1e-9
    )


def test_sqlite_scores_malformed_dates_as_null():
    frame = pd.DataFrame({"value": pd.to_datetime(["2024-01-01", "2024-03-01"] * 10)})
    model = boostkit.fit(frame, [0, 1] * 10)
    for value in ("01/03/2024", 1709251200):
        assert np.isnan(compute_sql_scores(model, pd.DataFrame({"value": [value]}), "sqlite")).all()


def test_nan_is_missing_in_duckdb():
    model, X = model_factories.create_extreme_model()
    rows = pa.table(dict(zip(model.feature_names, X.T, strict=True)))
    assert rows["x0"].null_count == 0
    scores = duckdb.from_arrow(rows).select(to_sql(model, "duckdb")).fetchall()
    np.testing.assert_allclose(np.ravel(scores), model.decision_function(X), 0, 1e-9)


def test_missing_column_raises_in_sqlite():
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        compute_sql_scores(model_factories.fit_model(), pd.DataFrame({"other": [1.0]}), "sqlite")


def test_postgresql_escapes_quotes_and_backslashes():
    frame = pd.DataFrame({'a"b': ["x\\'", "y\\'"] * 10})
    sql = to_sql(boostkit.fit(frame, [0, 1] * 10), "postgresql")
    assert 'CAST("a""b" AS TEXT) COLLATE "C" IN (E\'' in sql
    assert "\\\\''')" in sql


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": [0, 1] * 10, "A": [0] * 20}, "'A' and 'a'"),
        ({"a\0": [0, 1] * 10}, "NUL"),
        ({"a": pd.Categorical([1, "1"] * 10)}, "differ only in type"),
    ],
)
def test_ambiguous_names_and_categories_are_rejected(columns, message):
    with pytest.raises(ValueError, match=message):
        to_sql(boostkit.fit(pd.DataFrame(columns), [0, 1] * 10))


def test_unexportable_model_error_names_cause():
    for model, cause in model_factories.iter_unexportable_models():
        with pytest.raises(ValueError, match=cause):
            to_sql(model)
    with pytest.raises(ValueError, match="dialect must be one of"):
        to_sql(model_factories.fit_model(), "oracle")
    with pytest.raises(ValueError, match="unfitted AdaBoostClassifier"):
        to_sql(AdaBoostClassifier())
