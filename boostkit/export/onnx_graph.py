"""Assemble the ONNX model: its inputs, scores, labels, probabilities and metadata."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, helper

from boostkit.core.calibration import MIN_LOGIT_GAP
from boostkit.core.link_functions import SIGMOID_TAIL
from boostkit.export import onnx_inputs, validation
from boostkit.export.links import MAX_EXPONENT, Link, find_link
from boostkit.export.onnx_builder import AXIS_1, ML_DOMAIN, GraphBuilder
from boostkit.export.onnx_scores import InputMatrix, add_scores
from boostkit.export.score_terms import build_score_terms
from boostkit.model.model import Model

_OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid(ML_DOMAIN, 5)]
# A tensor's name, its element type, and its dimensions after the rows.
type _Output = tuple[str, int, list[int]]


def build_onnx_model(model_or_estimator: Any) -> ModelProto:
    model, classes = validation.unwrap_estimator(model_or_estimator)
    forest, schema = validation.get_exportable_forest(model, "ONNX"), model.schema
    graph, input_columns = GraphBuilder(), onnx_inputs.group_columns_by_input(schema)
    encoded = onnx_inputs.encode_categories(
        graph, schema, input_columns, validation.get_used_columns(forest)
    )
    terms = build_score_terms(model, forest, preserve_ties=True)
    scores = add_scores(graph, terms, InputMatrix(*encoded, schema))
    indices = validation.get_output_indices(model, classes)
    tensors = {"scores": _add_score_output(graph, scores, model.ensemble.n_outputs, indices)}
    tensors["label"] = (
        tensors["scores"] if classes is None else _add_label_output(graph, scores, model)
    )
    if classes is not None and (link := find_link(model)):
        probabilities = _add_probabilities(graph, scores, link)
        if indices:
            padded = graph.add_node("Pad", probabilities, np.array([0, 0, 0, 1], np.int64))
            probabilities = graph.gather_columns(padded, indices)
        tensors["probabilities"] = probabilities, TensorProto.DOUBLE, [len(classes)]

    outputs = []
    for name, (tensor, element_type, shape) in tensors.items():
        graph.nodes.append(helper.make_node("Identity", [tensor], [name]))
        outputs.append(
            helper.make_tensor_value_info(name, element_type, [onnx_inputs.ROW_DIMENSION, *shape])
        )
    inputs = [onnx_inputs.create_input(name, len(input_columns[name])) for name in input_columns]
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "boostkit", inputs, outputs, graph.constants),
        producer_name="boostkit",
        opset_imports=_OPSETS,
        ir_version=helper.find_min_ir_version_for(_OPSETS),
    )
    metadata = {
        name: [schema.names[column] for column in columns]
        for name, columns in input_columns.items()
    }
    if classes is not None:
        metadata["classes"] = classes.tolist()
    helper.set_model_props(proto, {key: json.dumps(metadata[key], default=str) for key in metadata})
    return proto


def _add_score_output(
    graph: GraphBuilder, scores: str, n_outputs: int, indices: list[int] | None
) -> _Output:
    if indices:
        if n_outputs == 1:
            scores = graph.add_node("Concat", graph.add_node("Neg", scores), scores, axis=1)
        minimum = graph.add_node("ReduceMin", scores, AXIS_1)
        scores = graph.add_node("Concat", scores, graph.add_node("Sub", minimum, 1.0), axis=1)
        return graph.gather_columns(scores, indices), TensorProto.DOUBLE, [len(indices)]
    if n_outputs == 1:
        return graph.add_node("Squeeze", scores, AXIS_1), TensorProto.DOUBLE, []
    return scores, TensorProto.DOUBLE, [n_outputs]


def _add_label_output(graph: GraphBuilder, scores: str, model: Model) -> _Output:
    assert model.classes is not None
    n_outputs = model.ensemble.n_outputs
    if n_outputs > 1 and not model.is_multi_label:
        indices = graph.add_node("ArgMax", scores, axis=1)
    else:
        indices = graph.cast_to_int64(graph.add_node("Greater", scores, 0.0))
    if model.is_multi_label:
        return indices, TensorProto.INT64, [n_outputs]
    labels = _convert_labels(model.classes)
    tensor = graph.add_node("Gather", labels, graph.add_node("Squeeze", indices, AXIS_1))
    return tensor, helper.np_dtype_to_tensor_dtype(labels.dtype), []


def _convert_labels(classes: NDArray[Any]) -> NDArray[Any]:
    """Keep numbers and booleans, and convert every other label to a string."""
    if classes.dtype.kind in "biuf":
        return classes
    values = classes.tolist()
    if classes.dtype.kind == "O" and all(isinstance(value, int | float) for value in values):
        numbers = np.array(values)
        if numbers.dtype.kind != "O" and numbers.tolist() == values:
            return numbers
    texts = [
        label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
        for label in classes
    ]
    return np.array(texts, object)


def _add_probabilities(graph: GraphBuilder, scores: str, link: Link) -> str:
    add = graph.add_node
    if link.kind == "softmax":
        weights = add("Exp", _add_softmax_logits(graph, scores, link))
        return add("Div", weights, add("ReduceSum", weights, AXIS_1))
    logits = add("Add", add("Mul", scores, link.scale), link.offsets)
    if link.kind == "normalized_sigmoid":
        shift = add("Max", add("Sub", SIGMOID_TAIL, add("ReduceMax", logits, AXIS_1)), 0.0)
        weights = _add_sigmoid(graph, add("Add", logits, shift))
        return add("Div", weights, add("ReduceSum", weights, AXIS_1))
    if link.is_calibrated:
        if_positive, otherwise = add("Max", logits, 2 * MIN_LOGIT_GAP), add("Min", logits, 0.0)
        logits = add("Where", add("Greater", scores, 0.0), if_positive, otherwise)
    if len(link.offsets) == 1:
        logits = add("Concat", add("Neg", logits), logits, axis=1)
    return _add_sigmoid(graph, logits)


def _add_softmax_logits(graph: GraphBuilder, scores: str, link: Link) -> str:
    """Return logits whose maximum in each row is 0."""
    add = graph.add_node
    logits = add("Mul", add("Sub", scores, add("ReduceMax", scores, AXIS_1)), link.scale)
    if not link.is_calibrated:
        return logits
    logits, predicted = add("Add", logits, link.offsets), add("ArgMax", scores, axis=1)
    total = add("Add", add("Gather", link.offsets, predicted), add("ReduceMax", logits, AXIS_1))
    logits = add("Min", add("Sub", logits, add("Mul", total, 0.5)), -MIN_LOGIT_GAP)
    return add("Where", add("Equal", predicted, np.arange(len(link.offsets))), 0.0, logits)


def _add_sigmoid(graph: GraphBuilder, logits: str) -> str:
    odds = graph.add_node("Exp", graph.add_node("Min", graph.add_node("Neg", logits), MAX_EXPONENT))
    return graph.add_node("Reciprocal", graph.add_node("Add", odds, 1.0))
