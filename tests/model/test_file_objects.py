"""`save` and `load` with file objects."""

import gzip
import io
import tempfile

import pytest

import boostkit
from tests.support import model_factories


@pytest.mark.parametrize(
    ("open_file", "options"),
    [
        (io.BytesIO, {}),
        (io.StringIO, {}),
        (tempfile.NamedTemporaryFile, {"mode": "w+b"}),
        (tempfile.NamedTemporaryFile, {"mode": "w+", "encoding": "ascii"}),
        (tempfile.SpooledTemporaryFile, {"mode": "w+", "encoding": "utf-16"}),
    ],
)
def test_round_trip_leaves_the_file_open(open_file, options):
    model, X = model_factories.fit_model(), model_factories.create_table()[0]
    assert "Zürich" in model.schema.categories[2]
    with open_file(**options) as file:
        model.save(file)
        file.seek(0)
        loaded = boostkit.load(file)
        assert not file.closed
    assert (loaded.decision_function(X) == model.decision_function(X)).all()


def test_binary_file_gets_the_bytes_of_a_path(tmp_path):
    model = model_factories.fit_model()
    model.save(tmp_path / "model.json")
    with gzip.open(tmp_path / "model.gz", "wb") as file:
        model.save(file)
    data = gzip.decompress((tmp_path / "model.gz").read_bytes())
    assert data == (tmp_path / "model.json").read_bytes()


def test_failed_save_writes_nothing():
    (model, _), file = next(model_factories.iter_unexportable_models()), io.BytesIO()
    with pytest.raises((TypeError, ValueError), match="mine"):
        model.save(file)
    assert file.getvalue() == b""


def test_invalid_argument_error_names_cause():
    with pytest.raises(TypeError, match=r"path or a file object with write\(\), got int"):
        model_factories.fit_model().save(3)
    with pytest.raises(TypeError, match=r"with read\(\), got bytes"):
        boostkit.load(b"{}")
    with pytest.raises(ValueError, match="cannot load"):
        boostkit.load(io.StringIO("{"))
