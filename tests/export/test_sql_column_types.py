"""Fit on a table as the database's Python driver reads it, then score it in the database."""

import contextlib

import duckdb
import numpy as np
import pandas as pd
import pytest

import boostkit
from tests.support.databases import connect_postgresql, create_postgresql_table, query_scores

TIMESTAMPS = ["2024-01-02", "2024-02-01 05:00", "2024-07-01 05:30:07.25", "2024-07-01 05:30:08"]
NUMBERS = ["0.1", "0.2", "0.3", "1.7"]
LITERALS = {
    "boolean": ["true", "false"],
    "real": NUMBERS,
    "float8": NUMBERS,
    "numeric(4, 2)": NUMBERS,
    "smallint": ["-1", "0", "1", "7"],
    "date": ["1969-12-31", "2024-01-02", "2024-02-01", "2024-03-04"],
    "timestamp": TIMESTAMPS,
    "timestamptz": TIMESTAMPS,
    "time": ["05:30:00", "05:30:07.25", "05:30:07.5", "15:00:00.000125"],
    "timetz": ["05:00:00+02", "06:00:00.25-08", "07:00:00+05:30", "08:00:00+00"],
    "interval": [
        "-1 year",
        "02:00:00.5",
        "1 year",
        "365 days 02:00:00",
        "14 months",
        "425 days 01:00:00",
    ],
    "uuid": [f"00000000-0000-0000-0000-00000000000{digit}" for digit in "12ab"],
    "char(4)": ["a", "ab", "abcd", ""],
    "text": ["a", "a ", "", "A"],
    "inet": ["10.0.0.1", "10.0.0.2/24", "::1", "2001:db8::2"],
    "cidr": ["10.0.0.1/32", "10.0.0.0/24", "10.1.0.0/16", "::1/128"],
}
# DuckDB has no network types, and its driver needs pytz for timestamptz.
POSTGRESQL_ONLY = {"inet", "cidr", "timestamptz"}
CATEGORICAL_ONLY = {"uuid", "inet", "cidr"}
CASES = [
    (dialect, type_name, categorical)
    for dialect in ("duckdb", "postgresql")
    for type_name in LITERALS
    for categorical in (None, ["value"])
    if dialect == "postgresql" or type_name not in POSTGRESQL_ONLY
    if categorical or type_name not in CATEGORICAL_ONLY
]


def read_table(connection):
    rows = connection.execute("SELECT value FROM data").fetchall()
    return pd.DataFrame({"value": pd.Series([value for (value,) in rows], dtype=object)})


@pytest.mark.parametrize(("dialect", "type_name", "categorical"), CASES, ids=str)
def test_column_type_scores_match_decision_function(dialect, type_name, categorical):
    is_postgresql, literals = dialect == "postgresql", LITERALS[type_name]
    with contextlib.closing(connect_postgresql() if is_postgresql else duckdb.connect()) as db:
        db.execute(f"CREATE TEMPORARY TABLE data (value {type_name})")
        rows = [*[f"('{literal}')" for literal in literals], "(NULL)"]
        db.execute(f"INSERT INTO data VALUES {', '.join(rows * 20)}")
        frame = read_table(db)
        labels = np.tile(np.arange(len(rows)), 20)
        model = boostkit.fit(frame, labels, categorical=categorical, n_rounds=30)
        expected = model.decision_function(frame)
        assert len(np.unique(expected, axis=0)) >= len(literals)
        if is_postgresql:
            db.execute("SET DateStyle = 'SQL, DMY'; SET IntervalStyle = iso_8601")
            db.execute("SET TimeZone = 'Asia/Kolkata'")
        np.testing.assert_allclose(query_scores(db, model, dialect), expected, 0, 1e-9)


def test_duckdb_timestamptz_categories_do_not_depend_on_the_time_zone():
    timestamps = pd.to_datetime(TIMESTAMPS * 20, format="ISO8601", utc=True)
    frame = pd.DataFrame({"value": timestamps})
    model = boostkit.fit(frame, [0, 1] * 40, categorical=["value"])
    with duckdb.connect() as db:
        db.execute("SET TimeZone = 'Asia/Kolkata'")
        db.register("data", frame)
        scores = query_scores(db, model, "duckdb")
    np.testing.assert_allclose(scores, model.decision_function(frame), 0, 1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_postgresql_real_at_a_threshold_is_read_as_in_training(dtype):
    frame = pd.DataFrame({"value": (np.arange(41) / 20).astype(dtype)})
    model = boostkit.fit(frame[::2], np.arange(21) % 2, n_rounds=60)
    with contextlib.closing(connect_postgresql()) as db:
        create_postgresql_table(db, frame.astype(np.float32))
        scores = query_scores(db, model, "postgresql")
    np.testing.assert_allclose(scores, model.decision_function(frame), 0, 1e-9)
