"""Export a large blend, and check it in one engine: python -m tests.benchmarks.exports --help"""

import argparse
import resource
import time

import numpy as np

from boostkit.export import to_onnx, to_sql
from tests.export.test_onnx import create_input_feed
from tests.export.test_sql import open_table
from tests.support.large_models import create_blend
from tests.support.model_factories import create_table


def compute_onnx_labels(model, X):
    import onnxruntime

    proto = to_onnx(model)
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    (labels,) = session.run(["label"], create_input_feed(proto, X))
    return labels, proto.ByteSize(), time.perf_counter() - start


def compute_sql_labels(model, X, dialect):
    sql = to_sql(model, dialect, "label")
    with open_table(model, X, dialect) as db:
        start = time.perf_counter()
        labels = np.ravel(db.execute(f"SELECT {sql} FROM data").fetchall())
        return labels, len(sql), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=["onnx", "sqlite", "duckdb", "postgresql"])
    parser.add_argument("--trees", type=int, default=3000)
    parser.add_argument("--classes", type=int, default=10)
    parser.add_argument("--rows", type=int, default=300)
    options = parser.parse_args()
    model = create_blend(options.classes, options.trees)
    X = create_table(n_rows=options.rows, seed=1)[0]
    labels, size, seconds = (
        compute_onnx_labels(model, X)
        if options.engine == "onnx"
        else compute_sql_labels(model, X, options.engine)
    )
    np.testing.assert_array_equal(labels, model.predict(X))
    peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{options}: {size / 1e6:.0f} MB, {seconds:.1f} s, peak {peak_memory:.1f} GB")


if __name__ == "__main__":
    main()
