"""A scorecard's SQL gives `card.score` in each database."""

import duckdb
import numpy as np
import pandas as pd

import boostkit
from boostkit import explain
from boostkit.export import to_sql
from tests.export.test_sql import all_dialects, compute_sql_scores
from tests.support.scorecard_models import iter_edge_case_models


@all_dialects
def test_sql_matches_card_score(dialect):
    for model, X in iter_edge_case_models(size=9):
        card = explain.scorecard(model, base_score=600 if len(model.classes) == 2 else None)
        X = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, columns=model.feature_names)
        np.testing.assert_allclose(compute_sql_scores(card, X, dialect), card.score(X), 0, 1e-9)


def test_sql_has_the_points_of_the_card_and_an_integer_type():
    X, y = np.repeat([[0.0], [1.0]], 5, axis=0), [0, 0, 0, 0, 1, 0, 1, 1, 1, 1]
    card = explain.scorecard(boostkit.fit(X, y, n_rounds=1), base_score=500, base_odds=1)
    sql = to_sql(card, "duckdb")
    assert all(text in sql for text in ("500 + ", "THEN -40", "THEN 40"))
    rows = duckdb.sql(f"SELECT {sql} FROM (VALUES (0), (1)) AS data (x0)")
    assert (rows.fetchall(), rows.types) == ([(460,), (540,)], ["BIGINT"])


def test_sql_has_one_branch_for_each_rule_and_no_infinite_bound():
    X, y = np.repeat([[0.0], [1.0]], 5, axis=0), [0, 0, 0, 0, 1, 0, 1, 1, 1, 1]
    card = explain.scorecard(boostkit.fit(X, y, n_rounds=1), base_score=500, base_odds=1)
    sql = card.to_sql("duckdb")
    assert sql.count("WHEN") == 2
    assert "inf" not in sql.lower()
    rows = duckdb.sql(f"SELECT {sql} FROM (VALUES ('-inf'::DOUBLE), ('inf')) AS data (x0)")
    assert rows.fetchall() == [(460,), (540,)]
