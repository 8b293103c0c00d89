import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from boostkit.inputs.conversion import prepare_prediction_data
from tests.support.conversion import convert_training_data
from tests.support.public_datasets import CLASSIFICATION_TABLES, read_frame

FLOATS = [f"{value:.4f}" for value in np.random.default_rng(0).normal(size=300)]
INTEGERS = [str(value) for value in range(300)]
DATES = np.arange("2021-01-01", "2021-12-31", dtype="M8[D]").astype(str).tolist()


@pytest.fixture(params=["pandas", "polars"])
def read_column(request):
    def read_csv(values):
        data = io.BytesIO("\n".join(["x", *(f'"{value}"' for value in values)]).encode())
        if request.param == "pandas":
            return pd.read_csv(data)
        return pl.read_csv(data, infer_schema_length=None)

    return read_csv


@pytest.mark.parametrize("numbers", [FLOATS, INTEGERS])
@pytest.mark.parametrize(
    "cell", ["?", "1,234.5", "3,5", "#N/A!", "12%", "-", "12kg", "Q1", "10-20", "x1"]
)
def test_error_names_the_cell_that_made_numbers_text(read_column, numbers, cell):
    frame = read_column([*numbers, cell])
    with pytest.raises(ValueError, match=r"column 'x'.*categorical=") as error:
        convert_training_data(frame)
    assert repr(cell) in str(error.value)
    assert 0 in convert_training_data(frame, ["x"])[1].categories
    with pytest.raises(TypeError, match="column 'x' held numbers") as error:
        prepare_prediction_data(frame, convert_training_data(read_column(numbers))[1])
    assert repr(cell) in str(error.value)


@pytest.mark.parametrize(
    "values",
    [
        [value.replace(".", ",") for value in FLOATS],
        [f"{value}%" for value in FLOATS],
        [f"${1000.5 * value:,}" for value in range(300)],
        DATES,
        [*FLOATS, "007", "?"],
        [f"({value.lstrip('-')})" for value in FLOATS],
        [value.replace("-", "\N{MINUS SIGN}") for value in FLOATS],
        [f"{value} kg" for value in FLOATS],
        [f"101 {value:03}.30" for value in range(300)],
        [f"10.125.{value:03}" for value in range(300)],
        *(
            pd.to_datetime(DATES).strftime(form)
            for form in ("%m/%d/%y", "%d-%b-%y", "%d-%m-%Y", "%b %d, %Y", "%d %B %Y")
        ),
        *(pd.to_datetime(DATES).strftime(form) for form in ("%m/%d/%Y %I:%M %p", "%F %T UTC")),
        *(pd.to_datetime(DATES).strftime(form) for form in ("%m/%d/%Y", "%d.%m.%Y", "%d %b %Y")),
        [f"{date} 10:30:00+01:00" for date in DATES],
    ],
)
def test_formatted_numbers_and_dates_are_rejected(read_column, values):
    with pytest.raises(ValueError, match="column 'x' holds numbers or dates as text"):
        convert_training_data(read_column(values))


@pytest.mark.parametrize(
    "values",
    [
        INTEGERS,
        [f"{value:05}" for value in range(300)] + ["unknown"],
        [*INTEGERS, *(f"12345-678{digit}" for digit in range(5))],
        [*FLOATS, *(f"V5{digit}" for digit in range(5))],
        [f"SKU-{value}" for value in INTEGERS],
        [f"{value}_{value}" for value in INTEGERS],
        [f"10.0.0.{value}" for value in INTEGERS],
        [*INTEGERS[:10], "10+"],
        pd.Categorical([*FLOATS, "?"]),
    ],
)
def test_codes_are_categories(values):
    assert 0 in convert_training_data(pd.DataFrame({"x": values}))[1].categories


@pytest.mark.parametrize("name", [*CLASSIFICATION_TABLES, "chem97", "ames_housing", "diamonds"])
def test_public_tables_are_accepted(name):
    frame, _ = read_frame(name)
    assert convert_training_data(frame)[0].shape == frame.shape
