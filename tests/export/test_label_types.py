"""An exported label has the type of y."""

import datetime
from decimal import Decimal

import numpy as np
import pytest

from tests.export.test_outputs import all_dialects, fit_labels, query_output, run_onnx
from tests.export.test_sql import open_table


@all_dialects
@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        [-1, 2**60, 2**60 + 1],
        [-2.0, 1e22],
        ["it's", "back\\slash'); --", "Zürich"],
        [b"a'", b"\xff"],
        [datetime.date(2024, 1, 2), datetime.date(2024, 1, 3)],
        np.array(["2024-01-02T05:00:00.25", "2024-01-03"], "datetime64[ns]"),
        [datetime.time(5), datetime.time(6, 0, 1)],
        [datetime.timedelta(-1, 5), datetime.timedelta(2, 43_200)],
        [Decimal("1"), Decimal("20")],
    ],
    ids=lambda labels: type(labels[0]).__name__,
)
def test_sql_label_has_the_type_of_y(dialect, labels):
    model, X = fit_labels(labels)
    expected = labels.astype("M8[us]").tolist() if isinstance(labels, np.ndarray) else labels
    with open_table(model, X, dialect) as db:
        actual = query_output(db, model, dialect, "label")
    if dialect == "sqlite" and isinstance(expected[0], datetime.date | datetime.time):
        expected = list(map(str, expected))
    elif dialect == "sqlite" and isinstance(expected[0], datetime.timedelta):
        expected = [value / datetime.timedelta(1) for value in expected]
    assert actual == expected
    if dialect != "sqlite" and not isinstance(expected[0], Decimal):
        assert type(actual[0]) is type(expected[0])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (np.array([False, True]), None),
        (np.array([-1, 3, 7], np.int8), None),
        (np.array([-2, 3], np.float32), None),
        (np.array([1, 2], object), np.array([1, 2])),
        (np.array(["Zürich", "a'b"]), np.array(["Zürich", "a'b"], object)),
        (np.array(["2024-01-02", "2025-01-02"], "M8[D]"), ["2024-01-02", "2025-01-02"]),
    ],
)
def test_onnx_label_has_the_type_of_y(labels, expected):
    expected = labels if expected is None else expected
    actual = run_onnx(*fit_labels(labels))["label"]
    assert actual.tolist() == list(expected)
    assert actual.dtype.kind in "OU" or actual.dtype == expected.dtype
