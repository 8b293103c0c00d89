"""Export a model's scores, labels and probabilities to SQL or ONNX. See docs/exporting.md."""

from typing import TYPE_CHECKING, Any

from boostkit.export.sql import to_sql

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["to_onnx", "to_sql"]


def to_onnx(model: Any) -> ModelProto:
    """Export a model as a double-precision ONNX graph. Requires the `onnx` extra.

    Args:
        model: A `boostkit.Model` or a fitted `boostkit.sklearn` estimator.

    Returns:
        A graph whose outputs "scores", "label" and "probabilities" equal `decision_function`,
            `predict` and `predict_proba`. The input "X" holds the numeric columns and "text" the
            string categories; an input without columns is omitted.

    Raises:
        TypeError: If `model` is not a boostkit model or estimator.
        ValueError: If `model` is unfitted or not a sum of trees.
    """
    from boostkit.export.onnx_graph import build_onnx_model

    return build_onnx_model(model)
