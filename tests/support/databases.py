"""Database access for the tests of the SQL export."""

import os

import numpy as np
import psycopg
import pyarrow as pa
import pytest
from psycopg import sql

from boostkit.export import to_sql

POSTGRESQL_TYPES = {
    "double": "float8",
    "float": "real",
    "int64": "bigint",
    "bool": "boolean",
    "string": "text",
    "large_string": "text",
    "date32": "date",
    "time64": "time",
    "timestamp": "timestamp",
}


def connect_postgresql():
    """Nothing is committed, so closing the connection discards every table."""
    if not (url := os.environ.get("BOOSTKIT_POSTGRES_URL")):
        pytest.skip("BOOSTKIT_POSTGRES_URL is not set")
    return psycopg.connect(url, options="-c jit=off")


def create_postgresql_table(connection, frame):
    table, definitions = pa.Table.from_pandas(frame, preserve_index=False), []
    for field in table.schema:
        arrow_type = getattr(field.type, "value_type", field.type)
        type_name = POSTGRESQL_TYPES[str(arrow_type).partition("[")[0]]
        definitions.append(f"{sql.Identifier(field.name).as_string()} {type_name}")
    connection.execute(f"CREATE TEMPORARY TABLE data ({', '.join(definitions)})")
    with connection.cursor().copy("COPY data FROM STDIN") as copy:
        for row in table.to_pylist():
            copy.write_row(list(row.values()))


def query_scores(connection, model, dialect):
    """F for every row of the table `data`, with NaN for NULL."""
    expressions = to_sql(model, dialect)
    is_binary = isinstance(expressions, str)
    query = f"SELECT {expressions if is_binary else ', '.join(expressions)} FROM data"
    scores = np.array(connection.execute(query).fetchall(), float)
    return scores[:, 0] if is_binary else scores
