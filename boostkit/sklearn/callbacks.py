"""Report a fit to the callbacks of scikit-learn's `set_callbacks`."""

from collections.abc import Mapping
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import process_routing

from boostkit.training.callbacks import ModelCallback


class TaskReporter(ModelCallback):
    """Reports a root task for the fit, and one subtask per round.

    A round's task begins when the previous one ends. If the fit stops by itself, the last task
    is therefore empty, as with scikit-learn's own iterative solvers.
    """

    def __init__(
        self, estimator: Any, X: Any, y: Any, rounds: range, metadata: dict[str, Any]
    ) -> None:
        self._estimator, self._rounds = estimator, rounds
        self._arguments = {"estimator": estimator, "X": X, "y": y}
        self._root = estimator._init_callback_context(max_subtasks=len(rounds))
        if get_config()["enable_metadata_routing"] and estimator._has_sklearn_callbacks:
            self._metadata = process_routing(estimator, "fit", **metadata).callback
        else:
            self._metadata = estimator._get_manual_callback_params(metadata["sample_weight"])
        self._sample_weight = metadata["sample_weight"]
        self._round_context: Any = None

    def begin_fit(self) -> None:
        self._begin_task(self._root, None)
        if self._rounds:
            self._begin_round(None)

    def __call__(self, n_rounds: int, metrics: Mapping[str, Any]) -> bool:
        def build_attributes() -> dict[str, Any]:
            model, y = self.build_model()[:n_rounds], self._arguments["y"]
            return self._estimator._get_model_attributes(model, y, self._sample_weight)

        should_stop = self._end_task(self._round_context, build_attributes)
        self._round_context = None
        if not should_stop and n_rounds < self._rounds.stop:
            self._begin_round(build_attributes)
        return should_stop

    def end_fit(self) -> None:
        if self._round_context is not None:
            self._round_context.call_on_fit_task_end(estimator=self._estimator)
        self._end_task(self._root, {})

    def _begin_round(self, attributes: Any) -> None:
        self._round_context = self._root.subcontext(task_name="round")
        self._begin_task(self._round_context, attributes)

    def _begin_task(self, context: Any, attributes: Any) -> None:
        context.call_on_fit_task_begin(
            **self._arguments,
            metadata=self._metadata["on_fit_task_begin"],
            reconstruction_attributes=attributes,
        )

    def _end_task(self, context: Any, attributes: Any) -> bool:
        return context.call_on_fit_task_end(
            **self._arguments,
            metadata=self._metadata["on_fit_task_end"],
            reconstruction_attributes=attributes,
        )
