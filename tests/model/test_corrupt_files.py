"""However a saved file is damaged, it either loads and predicts, or raises ValueError."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import boostkit

FILES = sorted((Path(__file__).parents[1] / "fixtures" / "format1").glob("*.json"))
EDGE_CASE_VALUES = [
    *(None, True, "", "inf", "nan", "r2", "tree", "|O", "<U1", "<M8[D]", "<i3", [], {}, [[]]),
    *(-3, 255, 256, 2**31 - 1, 2**63, 10**400, 0.5, 1e308, -1e308, 5e-324, float("nan")),
    *({"float": "nan"}, {"tuple": [[]]}, {"dict": [1]}, {"date": "x"}, {"decimal": "sNaN"}),
]
values = st.integers(-2, 8) | st.sampled_from(EDGE_CASE_VALUES).map(
    lambda v: json.loads(json.dumps(v))
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "model.json"


def create_rows(schema):
    rng = np.random.default_rng(0)
    columns = {name: np.append(rng.normal(size=39), np.nan) for name in schema.names}
    for column, kind in schema.temporal.items():
        columns[schema.names[column]] = (
            pd.date_range("2024", periods=40) if kind == "datetime" else None
        )
    for column, categories in schema.categories.items():
        columns[schema.names[column]] = pd.Series([*categories, None] * 40, dtype=object)[:40]
    return pd.DataFrame(columns)


def assert_predicts_or_raises(path, data):
    path.write_bytes(data)
    try:
        model = boostkit.load(path)
    except ValueError as error:
        message = str(error)
    else:
        X = create_rows(model.schema)
        assert np.isfinite(model.decision_function(X)).all()
        assert len(model.predict(X)) == len(X)
        assert len(model.hypotheses) == len(model.history) == model.n_rounds
        return
    assert message.startswith("cannot load")


def iter_containers(container):
    if isinstance(container, dict | list) and container:
        yield container
        for child in container.values() if isinstance(container, dict) else container:
            yield from iter_containers(child)


@settings(max_examples=400)
@given(file=st.sampled_from(FILES), data=st.data())
def test_mutated_values_load_or_raise(path, file, data):
    content = json.loads(file.read_bytes())
    for _ in range(data.draw(st.integers(1, 2))):
        containers = list(iter_containers(content))
        container = containers[data.draw(st.integers(0, len(containers) - 1))]
        keys = st.sampled_from(
            list(container) if isinstance(container, dict) else range(len(container))
        )
        key, other = data.draw(keys), data.draw(keys)
        match data.draw(st.sampled_from(["replace", "swap", "delete"])):
            case "replace":
                container[key] = data.draw(values)
            case "swap":
                container[key], container[other] = container[other], container[key]
            case "delete":
                del container[key]
    assert_predicts_or_raises(path, json.dumps(content).encode())


@settings(max_examples=200)
@given(file=st.sampled_from(FILES), data=st.data())
def test_mutated_bytes_load_or_raise(path, file, data):
    original = file.read_bytes()
    start = data.draw(st.integers(0, len(original)))
    stop = start + data.draw(st.sampled_from([0, 1, 8, len(original)]))
    patch = data.draw(
        st.binary(max_size=2) | st.text('0123456789-e,"[', max_size=2).map(str.encode)
    )
    assert_predicts_or_raises(path, original[:start] + patch + original[stop:])
