"""The text of `repr(model)`."""

from collections.abc import Sequence
from typing import Any

from boostkit.model.ensemble import TreeEnsemble
from boostkit.model.model_data import ModelData

_MAX_LISTED_ITEMS = 6
_IGNORED_REASONS = {
    "ids": "each level is one row or its copies: ids",
    "mostly_ids": "in most rows, which are pooled as ids",
    "constant": "constant",
    "missing": "all missing",
    "unused": "used by no split",
}


def format_model(model: ModelData) -> str:
    lines = _format_candidates(model) if model.candidates else _format_learner(model)
    lines.append(f"rounds:  {model.n_rounds:,} (stop_reason={model.stop_reason!r})")
    if model.n_averaged > 1:
        lines.append(f"average: {model.n_averaged} folds")
    lines.append(f"columns: {_format_items(model.feature_names)}")
    lines += [
        f"ignored: {_format_items(names)} ({_IGNORED_REASONS[reason]})"
        for reason, names in _group_ignored_columns(model).items()
    ]
    if model.classes is not None:
        heading = "labels: " if model.is_multi_label else "classes:"
        lines.append(f"{heading} {_format_items(model.classes.tolist())}")
    history = model.history
    errors = {"training": history.train_error, "bound": history.bound, "eval": history.eval_error}
    if model.is_average:
        # The training metrics are those of single folds, and in a blend, all are of one candidate.
        errors = {} if model.candidates else {"out-of-fold": history.eval_error}
    if model.n_rounds and any(values is not None for values in errors.values()):
        final_errors = (
            f"{name} {values[-1]:.4g}" for name, values in errors.items() if values is not None
        )
        lines.append(f"error:   {', '.join(final_errors)}")
    if model.calibration is not None:
        lines.append(f"probabilities: {model.calibration}")
    return "\n  ".join(lines)


def _format_learner(model: ModelData) -> list[str]:
    options = ", ".join(f"{name}={value!r}" for name, value in model.learner.options.items())
    return [
        f"Model(algorithm={model.algorithm!r}, learning_rate={model.learning_rate:g})",
        f"learner: {model.learner.name}" + (f"({options})" if options else ""),
    ]


def _format_candidates(model: ModelData) -> list[str]:
    rows = [("candidate", "out-of-fold loss", "weight", "rounds")] + [
        (entry.name, f"{entry.loss:#.5g}".rstrip("."), f"{entry.weight:.3f}", f"{entry.n_rounds:,}")
        for entry in model.candidates
    ]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return [f"Model(algorithm={model.algorithm!r})"] + [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:], strict=True)])
        for name, *numbers in rows
    ]


def _group_ignored_columns(model: ModelData) -> dict[str, list[str]]:
    """Return the names of the columns that do not affect the scores, by reason."""
    reasons = dict(model.schema.ignored)
    if isinstance(model.ensemble, TreeEnsemble):
        forest = model.ensemble.forest
        used = {*forest.column.tolist(), *forest.terms[:, 0].astype(int).tolist()}
        # A split on the few repeated levels, or on missing values, leaves the ids ignored.
        used -= {i for i, reason in reasons.items() if reason in ("ids", "mostly_ids")}
        reasons = {
            i: reasons.get(i, "unused") for i in range(model.schema.n_columns) if i not in used
        }
    groups: dict[str, list[str]] = {reason: [] for reason in _IGNORED_REASONS}
    for index in sorted(reasons):
        groups[reasons[index]].append(model.feature_names[index])
    return {reason: names for reason, names in groups.items() if names}


def _format_items(items: Sequence[Any]) -> str:
    text = ", ".join(map(repr, items[:_MAX_LISTED_ITEMS]))
    return text if len(items) <= _MAX_LISTED_ITEMS else f"{text}, ... ({len(items):,} in all)"
