"""The inputs of the ONNX graph, and their encoding as one numeric matrix."""

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper
from onnx.numpy_helper import from_array

from boostkit.data.schema import OTHER_CODE, Schema
from boostkit.export import validation
from boostkit.export.category_strings import get_category_strings
from boostkit.export.onnx_builder import ML_DOMAIN, GraphBuilder
from boostkit.export.onnx_trees import FIRST_CODE
from boostkit.runtime.array_types import Ints
from boostkit.trees.category_routing import is_other_missing

ROW_DIMENSION = "rows"
# An ONNX string tensor has no null. These are empty text, and `str` of Python's missing values.
_MISSING_STRINGS = ("", "nan", "None", "<NA>", "NaT")


def create_input(name: str, width: int) -> ValueInfoProto:
    kind = TensorProto.STRING if name == "text" else TensorProto.DOUBLE
    return helper.make_tensor_value_info(name, kind, [ROW_DIMENSION, width])


def group_columns_by_input(schema: Schema) -> dict[str, list[int]]:
    """Return each input's columns. Integer categories that float64 would round go in "text"."""
    text = {
        column
        for column, categories in schema.categories.items()
        if not categories
        or validation.has_text(categories)
        or any(2**53 <= abs(value) < np.inf for value in categories)
    }
    input_columns = {
        "X": [index for index in range(schema.n_columns) if index not in text],
        "text": sorted(text),
    }
    return {name: columns for name, columns in input_columns.items() if columns}


def encode_categories(
    graph: GraphBuilder,
    schema: Schema,
    input_columns: dict[str, list[int]],
    used_columns: list[int],
) -> tuple[str, Ints, int]:
    """Append category codes to X. Return that tensor, each column's index in it, and its width."""
    numeric = input_columns.get("X", [])
    blocks, width = ["X"] if numeric else [], len(numeric)
    feature_indices = np.zeros(schema.n_columns, np.int64)
    feature_indices[numeric] = np.arange(width)
    for column in [index for index in used_columns if index in schema.categories] or (
        [] if numeric else [0]
    ):
        blocks.append(_add_category_codes(graph, schema, input_columns, column))
        feature_indices[column], width = width, width + 1
    return (
        graph.add_node("Concat", *blocks, axis=1) if len(blocks) > 1 else blocks[0],
        feature_indices,
        width,
    )


def _add_category_codes(
    graph: GraphBuilder, schema: Schema, input_columns: dict[str, list[int]], column: int
) -> str:
    """Encode `column` as its category code plus FIRST_CODE, or NaN where it is missing."""
    input_name = "X" if column in input_columns.get("X", []) else "text"
    values = graph.gather_columns(input_name, [input_columns[input_name].index(column)])
    if input_name == "X":
        keys = np.array(schema.categories[column], np.float64)
        codes = np.arange(len(keys), dtype=np.float64)
    else:
        code_by_string = dict.fromkeys(_MISSING_STRINGS, np.nan)
        for code, strings in enumerate(get_category_strings(schema, column)):
            code_by_string |= dict.fromkeys(strings, code)
        keys = np.array(list(code_by_string), object)
        codes = np.array(list(code_by_string.values()), np.float64)
    other_code = np.nan if is_other_missing(schema, column) else OTHER_CODE
    encoded = graph.add_node(
        "LabelEncoder",
        values,
        domain=ML_DOMAIN,
        keys_tensor=from_array(keys),
        values_tensor=from_array(codes + FIRST_CODE),
        default_tensor=from_array(np.array([other_code + FIRST_CODE])),
    )
    if input_name == "text":
        return encoded
    return graph.add_node("Where", graph.add_node("IsNaN", values), np.nan, encoded)
