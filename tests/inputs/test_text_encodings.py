"""Text that UTF-8 cannot encode, and Arrow's dictionary encoding."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import boostkit

SURROGATE = "caf\udce9"


@pytest.mark.parametrize("row_count", [40, 4000])
@pytest.mark.parametrize(
    ("name", "category", "label", "message"),
    [
        ("shop", SURROGATE, "yes", "categories of 'shop'"),
        (SURROGATE, "b", "yes", "column names"),
        ("shop", "b", SURROGATE, "labels"),
    ],
    ids=["category", "name", "label"],
)
def test_lone_surrogate_is_named_at_save(tmp_path, name, category, label, message, row_count):
    values = np.array([["a"], [category]] * (row_count // 2), object)
    X = pd.DataFrame(values, columns=pd.Index([name], dtype=object), dtype=object)
    y = ["no", label] * (row_count // 2)
    model = boostkit.fit(X, y)
    assert model.predict(X).tolist() == y
    path = tmp_path / "model.json"
    path.write_text("earlier")
    with pytest.raises(ValueError, match=rf"{message}: 'caf\\udce9' has a lone surrogate"):
        model.save(path)
    assert path.read_text() == "earlier"


@pytest.mark.parametrize("is_pandas", [False, True])
@pytest.mark.parametrize("levels", [("a", "b"), (1, 2)])
def test_chunked_dictionaries_with_nulls_equal_plain_values(levels, is_pandas):
    first, second = levels
    chunks = [
        pa.DictionaryArray.from_arrays(pa.array(indices * 20, pa.uint8()), dictionary)
        for indices, dictionary in [
            ([0, 1, 2], [first, None, second]),
            ([], [first]),
            ([0, 1, 2, 3, None], [None, second, first, second]),
        ]
    ]
    encoded = pa.table({"shop": pa.chunked_array(chunks)})
    values = encoded["shop"].to_pylist()
    plain, y = pa.table({"shop": values}), [value == second for value in values]
    X = encoded.to_pandas(types_mapper=pd.ArrowDtype) if is_pandas else encoded
    model, expected = boostkit.fit(X, y), boostkit.fit(plain, y, categorical=["shop"])
    assert model.schema == expected.schema
    assert_array_equal(model.predict(X), y)
