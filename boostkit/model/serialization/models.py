"""Conversion between a model and a `Document`, with consistency checks across sections."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from boostkit.core.algorithm_registry import get_output_count
from boostkit.core.calibration import Calibration
from boostkit.data.schema import Schema
from boostkit.learners.registry import get_algorithm
from boostkit.model.category_recoding import prune_categories
from boostkit.model.ensemble import Ensemble
from boostkit.model.history import History
from boostkit.model.model_data import Candidate, ModelData
from boostkit.model.parameters import validate_calibrate, validate_parameters
from boostkit.model.serialization import ensembles, learners, typed_values
from boostkit.model.serialization.schema import (
    FORMAT,
    VERSION,
    CalibrationSection,
    CandidateSection,
    Classes,
    Columns,
    Document,
    HistorySection,
    require,
    to_array_of_length,
    to_numbers,
)
from boostkit.runtime.array_types import Floats


def to_document(model: ModelData) -> Document:
    ensemble, classes = prune_categories(model.ensemble), None
    if model.classes is not None:
        weights = None if model.class_weights is None else model.class_weights.tolist()
        zero_weight_labels = typed_values.to_json(
            list(model.schema.zero_weight_labels), "the labels"
        )
        dtype, labels = typed_values.labels_to_json(model.classes)
        classes = Classes(dtype, labels, weights, zero_weight_labels, model.is_multi_label)
    metrics: dict[str, Any] = {
        name: None if array is None else to_numbers(array)
        for name, array in model.history.get_arrays().items()
    }
    metrics["metrics"] = {name: to_numbers(array) for name, array in model.history.metrics.items()}
    return Document(
        format=FORMAT,
        version=VERSION,
        algorithm=model.algorithm,
        learner=learners.to_section(model.learner),
        learning_rate=model.learning_rate,
        loss=model.loss and "".join(model.loss),
        stop_reason=model.stop_reason,  # type: ignore[arg-type]
        classes=classes,
        baseline=model.baseline,
        columns=_write_columns(ensemble.schema),
        alphas=model.alphas.tolist(),
        history=HistorySection(**metrics),
        **ensembles.to_fields(ensemble),
        calibrate=model.calibrate,
        calibration=_write_calibration(model.calibration) if model.calibration else None,
        has_sample_weight=model.has_sample_weight,
        subsample=model.subsample,
        validation_split=model.validation_split,
        n_averaged=model.n_averaged,
        column_scales=list(model.column_scales),
        candidates=list(map(_write_candidate, model.candidates)),
        fold_indices=tuple(map(int, model.fold_indices)),
    )


def from_document[M: ModelData](document: Document, model_class: type[M]) -> M:
    learner = learners.from_section(document.learner)
    parameters = validate_parameters(
        learner, document.algorithm, document.learning_rate, document.loss, document.subsample
    )
    is_regression = parameters.is_regression
    require(
        (document.classes is None) == is_regression == (document.history.bound is None),
        "classes and history.bound must be null for a regression algorithm, and only for one",
    )
    require(
        len(document.fold_indices) <= len(document.alphas)
        and max(document.fold_indices, default=0) < document.n_averaged,
        "fold_indices must have at most one entry for each round, each less than n_averaged",
    )
    classes, class_weights = _read_classes(document.classes)
    n_classes = 0 if classes is None else len(classes)
    is_multi_label = document.classes is not None and document.classes.multi_label
    parameters.check_algorithm_supported(n_classes, is_multi_label)
    schema = _read_schema(document.columns, document.classes)
    n_outputs = get_output_count(n_classes, is_multi_label)
    ensemble = ensembles.from_document(document, learner, schema, n_outputs)
    ensembles.require_finite_sums(ensemble, get_algorithm(parameters.algorithm))
    require(
        len(document.column_scales) in (0, schema.n_columns),
        "column_scales must be empty or have one entry for each column",
    )
    return model_class(
        **parameters._asdict(),
        classes=classes,
        class_weights=class_weights,
        baseline=document.baseline,
        ensemble=ensemble,
        history=_read_history(document.history, len(document.alphas)),
        stop_reason=document.stop_reason,
        calibrate=validate_calibrate(document.calibrate, is_regression),
        calibration=_read_calibration(document, ensemble),
        has_sample_weight=document.has_sample_weight,
        validation_split=document.validation_split,
        n_averaged=document.n_averaged,
        column_scales=tuple(document.column_scales),
        candidates=tuple(
            Candidate(entry.name, float(entry.loss), entry.weight, entry.n_rounds)
            for entry in document.candidates
        ),
        fold_indices=document.fold_indices,
    )


def _write_candidate(entry: Candidate) -> CandidateSection:
    [loss] = to_numbers(np.array([entry.loss], np.float64))
    return CandidateSection(entry.name, loss, float(entry.weight), int(entry.n_rounds))


def _write_calibration(calibration: Calibration) -> CalibrationSection:
    return CalibrationSection(*(array.ravel().tolist() for array in vars(calibration).values()))


def _read_calibration(document: Document, ensemble: Ensemble) -> Calibration | None:
    if (section := document.calibration) is None:
        return None
    require(document.classes is not None, "calibration must be null for regression")
    rounds = np.array(section.rounds, np.int64)
    require(
        rounds[0] == 1 and (np.diff(rounds) > 0).all() and rounds[-1] <= len(ensemble.alphas),
        "calibration.rounds must increase from 1 to at most the number of alphas",
    )
    scales = to_array_of_length("calibration.scales", section.scales, len(rounds))
    n_offsets = 1 if ensemble.schema.is_multi_label else ensemble.n_outputs
    offsets = to_array_of_length("calibration.offsets", section.offsets, len(rounds) * n_offsets)
    return Calibration(rounds, scales, offsets.reshape(len(rounds), -1))


def _write_columns(schema: Schema) -> Columns:
    return Columns(
        count=schema.n_columns,
        names=typed_values.to_json(
            schema.given_names and list(schema.given_names), "the column names"
        ),
        categories={
            int(column): typed_values.to_json(
                list(values), f"the categories of {schema.names[column]!r}"
            )
            for column, values in schema.categories.items()
        },
        temporal={int(column): kind for column, kind in schema.temporal.items()},  # type: ignore[misc]
        ordered=sorted(map(int, schema.ordered)),
        other_is_missing=schema.other_is_missing,
        exact_match=sorted(schema.exact_match),
        low_cardinality=sorted(schema.low_cardinality),
        high_coverage=sorted(schema.high_coverage),
        ignored=dict(schema.ignored),  # type: ignore[arg-type]
    )


def _read_schema(columns: Columns, classes: Classes | None) -> Schema:
    names = columns.names
    if names is not None:
        require(len(names) == columns.count, "columns.names must have one name for each column")
        typed_values.require_distinct(names, "columns.names")
    typed_columns = [*columns.categories, *columns.temporal, *columns.ignored]
    require(
        max(typed_columns, default=0) < columns.count, "columns describes a column beyond its count"
    )
    for field in ("ordered", "exact_match", "low_cardinality", "high_coverage"):
        typed_values.require_distinct(getattr(columns, field), f"columns.{field}")
        require(
            set(getattr(columns, field)) <= columns.categories.keys(),
            f"columns.{field} names a column that has no categories",
        )
    categories = {
        column: typed_values.from_json(values) for column, values in columns.categories.items()
    }
    for column, values in categories.items():
        typed_values.require_distinct(values, f"the categories of column {column}")
        require(None not in values, f"a category of column {column} is null")
    zero_weight_labels = typed_values.from_json(classes.weightless) if classes else []
    typed_values.require_distinct(zero_weight_labels, "classes.weightless")
    return Schema(
        columns.count,
        None if names is None else tuple(names),
        {column: tuple(values) for column, values in categories.items()},
        columns.temporal,
        tuple(zero_weight_labels),
        frozenset(columns.ordered),
        columns.other_is_missing,
        frozenset(columns.exact_match),
        frozenset(columns.low_cardinality),
        columns.ignored,
        classes is not None and classes.multi_label,
        high_coverage=frozenset(columns.high_coverage),
    )


def _read_classes(section: Classes | None) -> tuple[NDArray[Any] | None, Floats | None]:
    if section is None:
        return None, None
    classes = typed_values.labels_from_json(
        section.dtype, section.labels, is_sorted=not section.multi_label
    )
    if section.weights is None:
        return classes, None
    require(not section.multi_label, "classes.weights must be null for a multi-label model")
    return classes, to_array_of_length("classes.weights", section.weights, len(classes))


def _read_history(metrics: HistorySection, n_rounds: int) -> History:
    require(
        (metrics.eval_error is None) == (metrics.eval_loss is None),
        "history must have both eval_error and eval_loss, or neither",
    )
    arrays: dict[str, Any] = {
        name: None if numbers is None else to_array_of_length(f"history.{name}", numbers, n_rounds)
        for name, numbers in msgspec.structs.asdict(metrics).items()
        if name != "metrics"
    }
    arrays["metrics"] = {
        name: to_array_of_length(f"history.metrics[{name!r}]", numbers, n_rounds)
        for name, numbers in metrics.metrics.items()
    }
    return History(**arrays)
