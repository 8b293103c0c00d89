"""Export a model's scores, probabilities or labels as SQL expressions."""

from typing import Any

from boostkit.export import validation
from boostkit.export.links import Link, find_link
from boostkit.export.score_terms import build_score_terms
from boostkit.export.sql_dialects import DIALECTS, Dialect
from boostkit.export.sql_outputs import OutputBuilder, build_extremum, format_label
from boostkit.export.sql_scores import ScoreBuilder
from boostkit.export.sql_stages import EXPRESSION_TYPES
from boostkit.model.model import Model

_OUTPUTS = ("score", "probability", "label")


def to_sql(
    model: Any, dialect: str = "sqlite", output: str = "score", *, as_array: bool = False
) -> str | list[str]:
    """Export a model's `decision_function`, `predict_proba` or `predict` as SQL.

    Args:
        model: A `boostkit.Model` or a fitted `boostkit.sklearn` estimator.
        dialect: "sqlite", "duckdb" or "postgresql".
        output: "score" for F, "label" for the prediction, or "probability", which with two classes
            is that of `classes[1]`.
        as_array: Whether to return one array-valued expression instead of a list. It evaluates the
            model once, whereas each probability in a list needs the scores of all classes.

    Returns:
        An expression over columns named as in `model.feature_names`. If a row has a value for each
            class, a list of expressions in the order of `model.classes`.

    Raises:
        TypeError: If `model` is not a boostkit model or estimator.
        ValueError: If `dialect` or `output` is unknown; if `model` is unfitted, is not a sum of
            trees, or has no probabilities that SQL can compute; or if SQL cannot represent its
            column names, categories or labels.
    """
    for name, value, choices in (("dialect", dialect, DIALECTS), ("output", output, _OUTPUTS)):
        if not isinstance(value, str) or value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    if type(model).__module__ == "boostkit.explain.scorecards":
        if output != "score" or as_array:
            raise ValueError(
                f"a scorecard exports only its points, got {output=} and {as_array=}; "
                "export the model for the others"
            )
        return model.to_sql(dialect)
    model, classes = validation.unwrap_estimator(model)
    forest, sql_dialect = validation.get_exportable_forest(model, "SQL"), DIALECTS[dialect]
    link = _require_link(model) if output == "probability" else None
    terms = build_score_terms(model, forest, preserve_ties=output != "score")
    score_builder = ScoreBuilder(terms, model.schema, sql_dialect)
    class_indices = validation.get_output_indices(model, classes)

    outputs = list(range(model.ensemble.n_outputs))
    is_independent = model.is_multi_label or (output == "score" and not class_indices)
    results: list[str] = []
    for group in [[index] for index in outputs] if is_independent and not as_array else [outputs]:
        expression = EXPRESSION_TYPES[dialect]()
        values = score_builder.build_scores(expression, group)
        output_builder = OutputBuilder(expression, sql_dialect)
        if link is not None:
            values = output_builder.build_probabilities(values, link)
            values = _pad_probabilities(values, class_indices, sql_dialect)
        elif output == "label":
            values = _build_labels(output_builder, values, model, sql_dialect)
        else:
            values = _pad_scores(values, class_indices, sql_dialect)
        if as_array and len(values) > 1:
            values = [expression.build_array(values)]
        results += map(expression.build, values)
    return results[0] if len(results) == 1 else results


def _require_link(model: Model) -> Link:
    if model.classes is None:
        raise ValueError(
            f'output="probability" needs classes, but algorithm={model.algorithm!r} is for '
            'regression; its prediction is output="score"'
        )
    if (link := find_link(model)) is None:
        raise ValueError(
            f"cannot export the probabilities of algorithm={model.algorithm!r}: they come from its "
            "Python gradient, and their log odds are not linear in F; fit with calibrate=True"
        )
    return link


def _build_labels(
    builder: OutputBuilder, scores: list[str], model: Model, dialect: Dialect
) -> list[str]:
    if model.classes is None:
        return scores
    if model.is_multi_label:
        return builder.build_sign_labels(scores, "0", "1")
    labels = [format_label(label, dialect) for label in model.classes]
    if len(scores) == 1:
        return builder.build_sign_labels(scores, *labels)
    return [builder.build_argmax_label(scores, labels)]


def _pad_scores(scores: list[str], indices: list[int] | None, dialect: Dialect) -> list[str]:
    """Insert the scores of an estimator's zero-weight classes; see `get_output_indices`."""
    if not indices:
        return scores
    scores = [f"(-{scores[0]})", scores[0]] if len(scores) == 1 else scores
    padded = [*scores, f"({build_extremum(dialect.minimum_function, scores)} - 1)"]
    return [padded[index] for index in indices]


def _pad_probabilities(values: list[str], indices: list[int] | None, dialect: Dialect) -> list[str]:
    if not indices:
        return values
    values = [f"(1 - {values[0]})", values[0]] if len(values) == 1 else values
    padded = [*values, dialect.format_number(0)]
    return [padded[index] for index in indices]
