"""The fitted model. SHAP and serialization are imported on first use, to keep imports fast."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.core import link_functions
from boostkit.core.algorithm_registry import create_initial_state
from boostkit.core.calibration import Calibration
from boostkit.core.state import BoostingState
from boostkit.data.targets import (
    FittedClassWeights,
    Targets,
    validate_targets,
    zero_weights_for_labels,
)
from boostkit.data.validation import require_aligned_index
from boostkit.inputs.conversion import add_feature_name_warning, prepare_prediction_data
from boostkit.model.decoding import decode_scores
from boostkit.model.ensemble import TreeEnsemble
from boostkit.model.margins import compute_margins
from boostkit.model.model_data import ModelData
from boostkit.model.serialization import files
from boostkit.model.summary import format_model
from boostkit.prediction.predict_small_batch import ArrayPredictor
from boostkit.runtime.array_types import Floats, Floats2D
from boostkit.runtime.thread_pool import Team, create_thread_pool


@dataclass(frozen=True, eq=False, repr=False)
class Model(ModelData):
    """F(x) = Σ α h(x), or for "r2" the α-weighted median of the h(x). It is immutable.

    Attributes:
        algorithm, learner, learning_rate, loss, subsample, calibrate: as given to `fit`.
        classes: the sorted labels with a positive weight, or the column names of multi-label y;
            None for regression.
        class_weights: each class's factor in the initial weights, or None.
        baseline: the prediction of a regression model with no rounds; for "l2", the mean of y.
        history: the metrics of each round.
        stop_reason: "n_rounds", "perfect", "no_edge", "early_stopping", "callback" or "time_limit".
        n_threads: the maximum number of prediction threads; None for the default of `fit`.
        calibration: the Platt scaling that `predict_proba` applies, if any.
        validation_split: the `validation_fraction` and `seed` with which `fit` held out rows.
        n_averaged: how many folds' models `cross_validate` averaged into this one; otherwise 1.
        candidates: the learners that `fit_auto` tried, with their losses and weights; else empty.
        fold_indices: in an average, each round's fold. A round with −1, or beyond the
            end, belongs to every fold.
        column_scales: the columns' standard deviations, if `fit_auto` stored them for importances.
        has_sample_weight: whether the fit had unequal sample weights, which `resume` needs again.
    """

    def __repr__(self) -> str:
        return format_model(self)

    @property
    def feature_importances(self) -> Floats:
        """Each feature's α-weighted share of the output changes. They sum to 1, or are all 0."""
        from boostkit.model.feature_importance import compute_feature_importances

        return compute_feature_importances(self)

    def __getitem__(self, rounds: slice) -> Model:
        """`model[:k]` is the model after k rounds."""
        if not isinstance(rounds, slice) or rounds.start or rounds.step not in (None, 1):
            raise TypeError("slice a model as model[:k]; for one round, see model.hypotheses[k]")
        n_rounds = rounds.indices(self.n_rounds)[1]
        if n_rounds == self.n_rounds:
            return self
        ensemble, history = self.ensemble.truncate(n_rounds), self.history.truncate(n_rounds)
        model = replace(self, ensemble=ensemble, history=history, stop_reason="n_rounds")
        calibration, fold_indices = self._get_calibration(n_rounds), self.fold_indices[:n_rounds]
        return replace(model, calibration=calibration, fold_indices=fold_indices)

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return the scores F of `X`: (n,) for two classes and regression, otherwise (n, K)."""
        if (scores := self._array_predictor(X)) is not None:
            return scores
        return _squeeze_outputs(self._predict_scores(self.ensemble.convert_input(X)))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the labels, of the type given to `fit`, or the regression values: shape (n,).

        A multi-label model returns 0 or 1 for each label: shape (n, L).

        Args:
            X: rows with the columns of the training data.
        """
        return decode_scores(self, _expand_outputs(self.decision_function(X)))

    def predict_proba(self, X: Any) -> Floats2D:
        """Return (n, K) probabilities in the order of `classes`, with `calibration` applied.

        Those of a multi-label model are independent, so a row need not sum to 1.

        Args:
            X: rows with the columns of the training data.

        Raises:
            TypeError: the model is a regression model.
        """
        self._require_classes("predict_proba")
        return self._compute_probabilities(
            _expand_outputs(self.decision_function(X)), self.calibration
        )

    def staged_decision_function(self, X: Any) -> Iterator[NDArray[np.float64]]:
        """Yield `decision_function(X)` after each round, in one pass."""
        return map(_squeeze_outputs, self.iter_scores(prepare_prediction_data(X, self.schema)))

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """Yield `predict(X)` after each round, in one pass."""
        staged_scores = self.iter_scores(prepare_prediction_data(X, self.schema))
        return (decode_scores(self, scores) for scores in staged_scores)

    def staged_predict_proba(self, X: Any) -> Iterator[Floats2D]:
        """Yield `predict_proba(X)` after each round, in one pass."""
        self._require_classes("staged_predict_proba")
        calibrations = map(self._get_calibration, range(1, self.n_rounds + 1))
        staged_scores = self.iter_scores(prepare_prediction_data(X, self.schema))
        return map(self._compute_probabilities, staged_scores, calibrations, strict=True)

    def weights(self, X: Any, y: Any, sample_weight: Any = None) -> NDArray[np.float64]:
        """Return the next round's boosting weights: (n,), or (n, K) if they are per class.

        Args:
            X: rows with the columns of the training data.
            y: the label or regression target of each row.
            sample_weight: as in `fit`.
        """
        matrix = prepare_prediction_data(X, self.schema)
        require_aligned_index(X, y, sample_weight)
        targets = self.validate_targets(y, sample_weight, matrix.shape[0])
        rows = targets.weighted_rows
        with create_thread_pool(1, 0) as team:
            state = self.restore_state(matrix[rows], targets, team)
        weights = np.zeros((matrix.shape[0], state.weights.shape[1]))
        weights[rows] = state.weights
        return _squeeze_outputs(weights)

    def margins(self, X: Any, y: Any) -> Floats:
        """Return each row's margin, normalized to [−1, 1] by the largest that F could give.

        Args:
            X: rows with the columns of the training data.
            y: the label of each row. Rows of a class with zero weight get NaN. Multi-label y gives
                one margin for each row and label.
        """
        self._require_classes("margins")
        matrix = prepare_prediction_data(X, self.schema)
        require_aligned_index(X, y)
        targets = self.validate_targets(y, None, matrix.shape[0])
        return compute_margins(self.ensemble, matrix, self._predict_scores(matrix), targets)

    def contributions(self, X: Any) -> NDArray[np.float64]:
        """Return exact SHAP values of F, intercept last: (n, d + 1), or (n, d + 1, K) for K > 2.

        Args:
            X: rows with the columns of the training data.

        Raises:
            NotExplainableError: the model is not a sum of trees.
        """
        from boostkit.model.tree_shap import compute_contributions

        return compute_contributions(self, X)

    def save(self, path: files.PathOrFile) -> None:
        """Write the model as versioned JSON, which `boostkit.load` reads.

        Args:
            path: a path, whose file is unchanged if saving fails; or a text or binary file object.

        Raises:
            TypeError: the learner, one of its options or a label has no JSON form.
            ValueError: the learner is not registered, so `load` could not find it.
        """
        from boostkit.model.serialization import models, schema

        files.write_document(path, schema.encode(models.to_document(self)))

    def validate_targets(self, y: Any, sample_weight: Any, n_rows: int) -> Targets:
        """Encode `y` and `sample_weight` with this model's classes and class weights."""
        weights = self.class_weights
        return validate_targets(
            y,
            zero_weights_for_labels(self.schema.zero_weight_labels, y, sample_weight, n_rows),
            n_rows,
            regression=self.classes is None,
            class_weight=None if weights is None else FittedClassWeights(weights),
            classes=self.classes,
            multi_label=self.is_multi_label,
        )

    def restore_state(
        self,
        matrix: Any,
        targets: Targets,
        team: Team,
        row_chunks: Iterable[tuple[slice, Any]] | None = None,
    ) -> BoostingState:
        """Recompute the boosting state after this model's rounds, on the rows of `matrix`.

        Rows that are too many for one matrix can come as `row_chunks` of (rows, their matrix).
        """
        algorithm = self.algorithm_spec
        state = create_initial_state(algorithm, targets, self.learning_rate, self.loss, team)
        if self.n_rounds == 0:
            return state
        if algorithm.replay_rounds is not None:
            round_outputs = self.ensemble.iter_outputs(matrix, self.n_threads)
            algorithm.replay_rounds(state, zip(self.alphas, round_outputs, strict=True))
        else:
            for rows, chunk in row_chunks or [(slice(None), matrix)]:
                state.scores[rows] = self._predict_scores(chunk)
            state.max_abs_score = self.ensemble.compute_max_abs_terms(matrix).sum()
        algorithm.recompute_weights(state)
        return state

    def iter_scores(self, matrix: Any) -> Iterator[Floats2D]:
        """Yield (n, n_outputs) scores after each round, for a `prepare_prediction_data` matrix."""
        if not self.is_additive:
            return self.ensemble.iter_medians(matrix, self.n_threads)
        return map(np.copy, self.ensemble.iter_scores(matrix, self.n_threads))

    @functools.cached_property
    def _array_predictor(self) -> ArrayPredictor:
        """The fast path from an array to F. It returns None for input that needs conversion."""
        is_numeric = not (self.schema.categories or self.schema.temporal)
        is_sum = self.is_additive and self.n_rounds > 0
        if is_numeric and is_sum and isinstance(self.ensemble, TreeEnsemble):
            return add_feature_name_warning(self.ensemble.array_predictor, self.schema)
        return lambda X: None

    def _predict_scores(self, matrix: Any) -> Floats2D:
        if self.n_rounds == 0:
            return np.full((matrix.shape[0], self.ensemble.n_outputs), self.baseline)
        if self.is_additive:
            return self.ensemble.predict_scores(matrix, self.n_threads)
        return self.ensemble.predict_medians(matrix, self.n_threads)

    def _get_calibration(self, n_rounds: int) -> Calibration | None:
        return self.calibration.truncate(n_rounds) if self.calibration and n_rounds else None

    def _compute_probabilities(self, scores: Floats2D, calibration: Calibration | None) -> Floats2D:
        if self.is_multi_label and scores.shape[1] > 1:
            pairs = self._compute_probabilities(scores.reshape(-1, 1), calibration)
            return pairs[:, 1].reshape(scores.shape)
        if calibration is not None:
            return calibration.compute_probabilities(scores)
        if self.algorithm_spec.transform_scores is not None:
            scores = self.algorithm_spec.transform_scores(scores)
        if scores.shape[1] == 1:
            return link_functions.compute_binary_probabilities(scores)
        assert self.algorithm_spec.compute_probabilities is not None
        return self.algorithm_spec.compute_probabilities(scores)

    def _require_classes(self, method: str) -> NDArray[Any]:
        if self.classes is None:
            raise TypeError(
                f'{method} needs classes, but "{self.algorithm}" is a regression algorithm'
            )
        return self.classes


def load(path: files.PathOrFile) -> Model:
    """Read a saved model. The whole file is validated, and no code in it is run.

    Args:
        path: the path, or a text or binary file object, of JSON that `Model.save` wrote.

    Raises:
        ValueError: the file is corrupt, has a newer format, or needs a plugin that is missing.
    """
    from boostkit.model.serialization import models, schema

    data = files.read_document(path)
    try:
        return models.from_document(schema.decode(data), Model)
    except RecursionError:
        raise ValueError(f"cannot load {path}: it is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from error


def _squeeze_outputs(scores: Floats2D) -> NDArray[np.float64]:
    return scores[:, 0] if scores.shape[1] == 1 else scores


def _expand_outputs(scores: NDArray[np.float64]) -> Floats2D:
    return scores[:, None] if scores.ndim == 1 else scores
