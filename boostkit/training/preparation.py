"""Validate the data and the model options of a fit, and create the model that it starts from."""

from dataclasses import replace
from typing import Any

from boostkit.data.targets import (
    ClassWeight,
    Targets,
    has_non_unit_weights,
    validate_targets,
    zero_weights_for_labels,
)
from boostkit.data.validation import require_aligned_index
from boostkit.inputs.conversion import prepare_prediction_data
from boostkit.learners.adapters import bind_learner
from boostkit.learners.builtin import bind_forest, has_threshold_limit
from boostkit.learners.settings import reads_only_bins
from boostkit.model.ensemble import TreeEnsemble
from boostkit.model.model import Model
from boostkit.model.parameters import validate_calibrate, validate_parameters
from boostkit.runtime.array_types import Flags
from boostkit.runtime.thread_pool import Team, create_thread_pool
from boostkit.training.dataset import (
    Dataset,
    TrainingRows,
    create_training_rows,
    prepare_training_rows,
    reject_dataset_arguments,
)
from boostkit.training.deadline import Deadline
from boostkit.training.resume import (
    add_new_categories,
    check_categorical_unchanged,
    check_sample_weight_given,
    drop_zero_weight_labels,
    validate_resume_parameters,
)
from boostkit.training.trainer import Trainer, create_empty_model

# A round of stumps visits about one in this many of the matrix's values.
_VALUES_PER_COST_UNIT = 4


def prepare_fit(
    X: Any,
    y: Any,
    *,
    learner: Any,
    algorithm: str,
    learning_rate: float,
    loss: str | None,
    subsample: float | str,
    categorical: Any,
    sample_weight: Any,
    class_weight: ClassWeight,
    calibrate: bool | None,
    resume: Model | None,
    n_threads: int | None,
) -> tuple[Model, TrainingRows]:
    """Return the model that training starts from, and its rows. The arguments are as in `fit`."""
    if resume is None:
        parameters = validate_parameters(learner, algorithm, learning_rate, loss, subsample)
    else:
        parameters = validate_resume_parameters(
            resume, learner, algorithm, learning_rate, loss, subsample
        )
    calibrate = validate_calibrate(calibrate, parameters.is_regression)
    given_weights = X.sample_weight if isinstance(X, Dataset) else sample_weight
    if resume is None:
        rows = prepare_training_rows(
            X,
            y,
            sample_weight,
            categorical,
            regression=parameters.is_regression,
            class_weight=class_weight,
        )
        initial_model = create_empty_model(rows.table.schema, rows.targets, *parameters)
    else:
        if isinstance(X, Dataset):
            reject_dataset_arguments(y=y, sample_weight=sample_weight, categorical=categorical)
            X, y, sample_weight = X._decode_rows()
        check_categorical_unchanged(resume.schema, categorical)
        check_sample_weight_given(resume, sample_weight)
        calibrate = resume.calibrate if calibrate is None else calibrate
        matrix, targets = encode_rows(resume, X, y, sample_weight, class_weight)
        resume, matrix = add_new_categories(resume, X, matrix, targets)
        rows = create_training_rows(matrix, resume.schema, targets)
        initial_model = replace(resume, class_weights=targets.class_weights)
        n_threads = resume.n_threads if n_threads is None else n_threads
    parameters.check_algorithm_supported(rows.targets.n_classes, rows.targets.is_multi_label)
    initial_model = replace(
        initial_model,
        **parameters._asdict(),
        n_threads=n_threads,
        calibrate=calibrate,
        has_sample_weight=has_non_unit_weights(given_weights),
    )
    return initial_model, rows


def estimate_fit_cost(initial_model: Model, rows: TrainingRows, n_rounds: int) -> int:
    n_values = rows.table.n_stored * initial_model.ensemble.n_outputs
    return n_values * (20 + n_rounds) // _VALUES_PER_COST_UNIT


def select_training_rows(initial_model: Model, rows: TrainingRows, row_mask: Flags) -> TrainingRows:
    """Return a subset of `rows`, without a copy of the matrix if the fit reads only its bins."""
    is_new_sum = initial_model.is_additive and initial_model.n_rounds == 0
    needs_values = not (is_new_sum and reads_only_bins(initial_model.learner))
    return rows.select_rows(row_mask, has_values=needs_values)


def create_trainer(initial_model: Model, rows: TrainingRows, seed: int, team: Team) -> Trainer:
    state = initial_model.restore_state(rows.table.matrix, rows.targets, team)
    learner, ensemble = initial_model.learner, initial_model.ensemble
    if initial_model.n_rounds and has_threshold_limit(learner):
        assert isinstance(ensemble, TreeEnsemble)
        learner = bind_forest(learner, ensemble.forest)
    bound_learner = bind_learner(learner, rows.table, state.task, initial_model.subsample)
    return Trainer(initial_model, state, bound_learner, seed)


def train_model(
    initial_model: Model, rows: TrainingRows, n_rounds: int, seed: int, deadline: float
) -> Model:
    """Train as a fold does, with no validation, callbacks or calibration."""
    cost = estimate_fit_cost(initial_model, rows, n_rounds)
    with create_thread_pool(initial_model.n_threads, cost) as team:
        trainer = create_trainer(initial_model, rows, seed, team)
        trainer.disable_perfect_stop()
        model = trainer.run(n_rounds, [Deadline(deadline)])
    is_timed_out = model.stop_reason == "n_rounds" and model.n_rounds < n_rounds
    return replace(model, stop_reason="time_limit") if is_timed_out else model


def encode_rows(
    model: Model, X: Any, y: Any, sample_weight: Any = None, class_weight: ClassWeight = None
) -> tuple[Any, Targets]:
    """Encode the rows with positive weight as for `model`, unless `class_weight` overrides it."""
    require_aligned_index(X, y, sample_weight)
    matrix = prepare_prediction_data(X, model.schema)
    n_rows, classes = matrix.shape[0], model.classes
    if class_weight is None:
        targets = model.validate_targets(y, sample_weight, n_rows)
    else:
        weights = zero_weights_for_labels(model.schema.zero_weight_labels, y, sample_weight, n_rows)
        class_weight = drop_zero_weight_labels(class_weight, model.schema.zero_weight_labels)
        targets = validate_targets(
            y,
            weights,
            n_rows,
            regression=classes is None,
            class_weight=class_weight,
            classes=classes,
            multi_label=model.is_multi_label,
        )
    return targets.drop_zero_weight_rows(matrix), targets
